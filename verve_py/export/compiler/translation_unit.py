"""A C file of translated functions, whose arrays have fixed offsets in two memory pools.

Each function takes the pools `float *f` and `uint32_t *w`. Reserved slots come first in each pool,
followed by scratch space that all the functions share.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from verve_py.export.compiler import codegen, control_flow, memory, schedule, simd, tensors
from verve_py.export.compiler.builder import Builder
from verve_py.export.compiler.expressions import Buffer, Shape
from verve_py.export.compiler.operations import DType
from verve_py.export.compiler.tensors import Tensor
from verve_py.export.compiler.translate import check_dtype, translate_jaxpr
from verve_py.xla.aot import override_jax_config


@dataclass(frozen=True)
class Slot:
    """An array's reserved location in its pool."""

    shape: Shape
    dtype: DType
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def pool(self) -> str:
        return memory.get_pool_name(self.dtype)


class TranslationUnit:
    """Collects slots and functions. Reserve every slot before defining the first function."""

    def __init__(self) -> None:
        self.reserved_sizes = {"f": 0, "w": 0}
        self.pool_sizes = dict(self.reserved_sizes)
        self._tables = codegen.ConstantTables()
        self._functions: list[str] = []

    def reserve_slot(self, shape: Shape, dtype: Any) -> Slot:
        assert not self._functions
        dtype = check_dtype(dtype)
        slot = Slot(shape, dtype, self.reserved_sizes[memory.get_pool_name(dtype)])
        self.pool_sizes[slot.pool] = self.reserved_sizes[slot.pool] = slot.offset + slot.size
        return slot

    def define_function(
        self, name: str, jaxpr: Any, inputs: Sequence[Any], outputs: Sequence[Slot | None]
    ) -> None:
        """Translate `jaxpr`. `inputs` are slots or constant arrays; a None output is discarded."""
        slots = dict.fromkeys(slot for slot in (*inputs, *outputs) if isinstance(slot, Slot))
        buffers = {slot: Buffer(slot.size, slot.dtype, offset=slot.offset) for slot in slots}
        builder = Builder()
        arguments = [
            tensors.from_buffer(builder, source.shape, buffers[source])
            if isinstance(source, Slot)
            else tensors.from_array(builder, source, check_dtype(source.dtype))
            for source in inputs
        ]
        results = translate_jaxpr(builder, jaxpr, arguments)
        assignments = []
        for slot, result in zip(outputs, results, strict=True):
            if slot is None:
                continue
            if (slot.shape, slot.dtype) != (result.shape, result.dtype):
                raise TypeError(f"{name} returns {result.dtype}{list(result.shape)} for {slot}.")
            if slot.size:
                assignments.append((buffers[slot], result.materialize_buffer()))
        control_flow.assign_in_parallel(builder, assignments)
        statements = schedule.optimize_statements(builder.block.statements, buffers.values())
        sizes = memory.allocate_buffers(statements, buffers.values(), self.reserved_sizes)
        self.pool_sizes = {pool: max(size, self.pool_sizes[pool]) for pool, size in sizes.items()}
        self._functions.append(codegen.generate_function(name, statements, self._tables))

    def generate_source(self) -> str:
        return "\n\n".join([simd.generate_prelude(), *self._tables.definitions, *self._functions])


def trace_function(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the jaxpr for the shapes and dtypes of `arguments`, independent of JAX's config."""

    def describe_array(array: Any) -> Any:
        return jax.ShapeDtypeStruct(array.shape, array.dtype)  # type: ignore[no-untyped-call]

    with override_jax_config():
        return jax.make_jaxpr(function)(*jax.tree.map(describe_array, arguments))


def find_unchanged_outputs(jaxpr: Any) -> list[bool]:
    """Return, for each output of `jaxpr`, whether it always equals the input at the same index."""
    builder = Builder()

    def create_argument(aval: Any) -> Tensor:
        buffer = Buffer(math.prod(aval.shape), check_dtype(aval.dtype))
        return tensors.from_buffer(builder, aval.shape, buffer)

    arguments = [create_argument(aval) for aval in jaxpr.in_avals]
    return [
        output.materialize_buffer() is argument.buffer or not output.size
        for argument, output in zip(
            arguments, translate_jaxpr(builder, jaxpr, arguments), strict=False
        )
    ]
