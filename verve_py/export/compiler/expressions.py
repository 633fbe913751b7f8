"""The scalar expression graph, and the buffers that it loads from."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Union

import numpy.typing as npt

from verve_py.export.compiler.operations import OPERATIONS, DType

MAX_LANES = 8  # The C may be built with vectors of 1, 4 or 8 lanes.

_serial_numbers = itertools.count()  # A sort key that makes the generated code deterministic.


@dataclass(eq=False)
class Buffer:
    """A flat array: a constant table if it has `data`, otherwise part of its dtype's pool."""

    size: int
    dtype: DType
    data: npt.NDArray[Any] | None = None
    offset: int | None = None  # In the pool. `memory` assigns it for scratch buffers.
    serial_number: int = field(default_factory=_serial_numbers.__next__)


class LoopRange(NamedTuple):
    """A loop counter's nesting depth and range. A vectorized loop's `step` counts vectors."""

    depth: int
    stop: int
    step: int = 1


class Address(NamedTuple):
    """The element of `buffer` at `offset` plus the dot product of `strides` and load operands."""

    buffer: Buffer
    offset: int
    strides: tuple[int, ...]


@dataclass(eq=False)
class Expr:
    """One of the `OPERATIONS` on `operands`, or one of these ops, with its `payload`:

    constant  a NumPy scalar
    variable  none; statements assign its value
    counter   a `LoopRange`
    lanes     none; its value is the lane count of a vector
    load      an `Address`
    reduce    the operation, and the counters over which it reduces its operand
    """

    op: str
    dtype: DType
    operands: tuple["Expr", ...] = ()
    payload: Any = None
    counters: frozenset["Expr"] = frozenset()  # The loop counters that it depends on.
    is_static: bool = False  # Whether it can be evaluated at export time.
    serial_number: int = field(default_factory=_serial_numbers.__next__)

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    @property
    def is_in_loop(self) -> bool:
        """Whether a kernel computes it. Any other expression is a variable before the kernel."""
        return bool(self.counters) or self.op == "reduce"

    @property
    def index_key(self) -> tuple[Any, ...]:
        """A key that is equal for two loads at the same index, even from different buffers."""
        return self.operands, self.payload.offset, self.payload.strides


@dataclass(frozen=True)
class Index:
    """An affine index: `offset` plus a sum of (integer expression, stride) products."""

    offset: int = 0
    terms: tuple[tuple[Expr, int], ...] = ()

    @staticmethod
    def from_expr(value: Expr) -> "Index":
        return Index(int(value.payload)) if value.is_constant else Index(0, ((value, 1),))

    def __add__(self, other: Union["Index", int]) -> "Index":
        if not isinstance(other, Index):
            return Index(self.offset + int(other), self.terms)
        strides = dict(self.terms)
        for term, stride in other.terms:
            strides[term] = strides.get(term, 0) + stride
        terms = sorted(strides.items(), key=lambda pair: pair[0].serial_number)
        return Index(self.offset + other.offset, tuple(pair for pair in terms if pair[1]))

    def __mul__(self, factor: int) -> "Index":
        terms = tuple((term, stride * int(factor)) for term, stride in self.terms if factor)
        return Index(self.offset * int(factor), terms)


Position = tuple[Index, ...]  # One index per axis.
Shape = tuple[int, ...]


def flatten_position(position: Position, shape: Shape) -> Index:
    """Return the row-major index of `position` in an array of `shape`."""
    flat_index = Index()
    for index, size in zip(position, shape, strict=True):
        flat_index = flat_index * size + index
    return flat_index


def list_loop_nodes(roots: Iterable[Expr]) -> list[Expr]:
    """Return the expressions that a kernel computes for `roots`, in topological order."""
    visited: dict[Expr, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, is_expanded = stack.pop()
        if is_expanded:
            visited[node] = None
        elif node.is_in_loop and node not in visited:
            stack += [(node, True), *((operand, False) for operand in node.operands[::-1])]
    return list(visited)


def can_vectorize(roots: Iterable[Expr], counter: Expr) -> bool:
    """Return whether consecutive iterations of `counter` can compute `roots` as one vector."""

    def has_vector_form(node: Expr) -> bool:
        if node.op == "load":
            terms = zip(node.operands, node.payload.strides, strict=True)
            return [term for term in terms if counter in term[0].counters] == [(counter, 1)]
        if node.op in ("counter", "reduce"):
            return True
        return OPERATIONS[node.op, node.operands[-1].dtype.kind].vector_format is not None

    varying = (node for node in list_loop_nodes(roots) if counter in node.counters)
    return counter.payload.stop >= MAX_LANES and all(map(has_vector_form, varying))
