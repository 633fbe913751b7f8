"""Builds branches, loops and scans over tensors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from verve_py.export.compiler import loops, shapes, tensors
from verve_py.export.compiler.builder import Block, Builder
from verve_py.export.compiler.expressions import Buffer, Expr, Index, flatten_position
from verve_py.export.compiler.loops import MAX_UNROLLED_SIZE
from verve_py.export.compiler.operations import INT
from verve_py.export.compiler.statements import ControlFlow, Copy, Kernel, Value
from verve_py.export.compiler.tensors import Tensor

Tensors = list[Tensor]
Assignment = tuple[Value, Value]  # The target and the source.


class Arm(NamedTuple):
    """One side of a branch."""

    block: Block
    results: Tensors


class MutableArray:
    """An array that branches or iterations assign: scalar variables if small, or else a buffer."""

    def __init__(self, template: Tensor) -> None:
        self._template = template
        size, dtype = template.size, template.dtype
        self._buffer = Buffer(size, dtype) if size > MAX_UNROLLED_SIZE else None
        self._variables = [] if self._buffer else [Expr("variable", dtype) for _ in range(size)]

    def read_tensor(self) -> Tensor:
        builder, shape = self._template.builder, self._template.shape
        if self._buffer:
            return tensors.from_buffer(builder, shape, self._buffer)
        return tensors.from_scalars(builder, shape, self._template.dtype, self._variables)

    def list_assignments(self, value: Tensor) -> list[Assignment]:
        if self._buffer:
            return [(self._buffer, value.materialize_buffer())]
        return list(zip(self._variables, value.scalars or [], strict=True))


def assign_in_parallel(builder: Builder, assignments: Sequence[Assignment]) -> None:
    """Copy each source to its target, as if all sources were read first."""
    assignments = [(target, source) for target, source in assignments if target is not source]
    targets, copies = {target for target, _ in assignments}, []
    for target, source in assignments:
        if source in targets:
            temporary: Value = Expr("variable", source.dtype)
            if isinstance(source, Buffer):
                temporary = Buffer(source.size, source.dtype)
            builder.add_statement(Copy(temporary, source))
            source = temporary
        copies.append(Copy(target, source))
    for copy in copies:
        builder.add_statement(copy)


def _assign_arrays(builder: Builder, arrays: Sequence[MutableArray], values: Tensors) -> None:
    pairs = zip(arrays, values, strict=True)
    assignments = [item for array, value in pairs for item in array.list_assignments(value)]
    assign_in_parallel(builder, assignments)


def build_arm(builder: Builder, build_results: Callable[[], Tensors]) -> Arm:
    with builder.enter_block() as block:
        return Arm(block, build_results())


def build_branch(builder: Builder, condition: Expr, true_arm: Arm, false_arm: Arm) -> Tensors:
    results = list(true_arm.results)
    differing_indices = []
    for index, (result, other) in enumerate(zip(true_arm.results, false_arm.results, strict=True)):
        if result is other:
            continue
        if result.scalars is not None and result.scalars == other.scalars:
            # A flag that is constant in both arms stays constant, so later branches on it fold.
            results[index] = tensors.from_scalars(
                builder, result.shape, result.dtype, result.scalars
            )
        else:
            differing_indices.append(index)
    arrays = [MutableArray(results[index]) for index in differing_indices]
    for block, values in (true_arm, false_arm):
        with builder.enter_block(block):
            _assign_arrays(builder, arrays, [values[index] for index in differing_indices])
    blocks = true_arm.block.statements, false_arm.block.statements
    builder.add_statement(ControlFlow(condition, blocks, is_loop=False))
    for index, array in zip(differing_indices, arrays, strict=True):
        results[index] = array.read_tensor()
    return results


def build_loop(
    builder: Builder,
    build_condition: Callable[[Tensors], Expr],
    build_body: Callable[[Tensors], Tensors],
    initial_carry: Tensors,
) -> Tensors:
    carry = [MutableArray(value) for value in initial_carry]
    _assign_arrays(builder, carry, initial_carry)
    with builder.enter_block() as header:
        condition = build_condition([array.read_tensor() for array in carry])
    with builder.enter_block() as body:
        _assign_arrays(builder, carry, build_body([array.read_tensor() for array in carry]))
    blocks = header.statements, body.statements
    builder.add_statement(ControlFlow(condition, blocks, is_loop=True))
    return [array.read_tensor() for array in carry]


def build_scan(
    builder: Builder,
    build_body: Callable[[Tensors], Tensors],
    carry: Tensors,
    inputs: Tensors,
    indices: range,
    *,
    unroll: bool,
) -> Tensors:
    """Return the final carry and the stacked outputs of a scan over `indices` of `inputs`.

    `build_body` maps the carry and one row of each input to the next carry and the output rows.
    """
    carry_count, length = len(carry), len(indices)
    if unroll:
        output_rows = {}
        for index in indices:
            results = build_body(carry + [shapes.take_index(x, Index(index)) for x in inputs])
            carry, output_rows[index] = results[:carry_count], results[carry_count:]
        rows_by_output = zip(*(output_rows[index] for index in range(length)), strict=True)
        return carry + [shapes.stack_tensors(*rows, axis=0) for rows in rows_by_output]

    outer_block, outputs = builder.block, []

    def store_output_row(row: Tensor, index: Index) -> None:
        shape, buffer = (length, *row.shape), Buffer(length * row.size, row.dtype)
        outer_block.statements.append(Kernel(defines=frozenset([buffer])))
        for fill_loop in row.build_fill_loops(lambda rest: flatten_position((index, *rest), shape)):
            loops.emit_fill_loop(builder, buffer, fill_loop)
        outputs.append((shape, buffer))

    def build_counted_body(values: Tensors) -> Tensors:
        iteration = values[0].get_scalar()
        index = Index.from_expr(iteration) * indices.step + indices.start
        results = build_body(values[1:] + [shapes.take_index(x, index) for x in inputs])
        for row in results[carry_count:]:
            store_output_row(row, index)
        next_iteration = tensors.from_fill_value(builder, (), builder.apply_op("add", iteration, 1))
        return [next_iteration, *results[:carry_count]]

    def build_condition(values: Tensors) -> Expr:
        return builder.apply_op("lt", values[0].get_scalar(), length)

    initial_carry = [tensors.from_array(builder, 0, INT), *carry]
    _, *carry = build_loop(builder, build_condition, build_counted_body, initial_carry)
    return carry + [tensors.from_buffer(builder, shape, buffer) for shape, buffer in outputs]
