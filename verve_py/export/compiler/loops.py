"""Builds loop nests over shapes, and emits their values as kernels or as constant tables."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from verve_py.export.compiler import operations
from verve_py.export.compiler.builder import Builder
from verve_py.export.compiler.expressions import (
    MAX_LANES,
    Buffer,
    Expr,
    Index,
    LoopRange,
    Position,
    Shape,
    can_vectorize,
)
from verve_py.export.compiler.operations import DType
from verve_py.export.compiler.statements import Kernel, Reduction, Store

MAX_UNROLLED_SIZE = 8  # Short axes are unrolled up to this many elements in total.
MAX_FOLDED_SIZE = 2**16  # A larger constant table is not worth its code size.


class LoopNest(NamedTuple):
    """Loops over a shape, and the unrolled positions that one iteration covers."""

    counters: tuple[Expr, ...]
    positions: list[Position]


class FillLoop(NamedTuple):
    """A loop nest whose iterations store each (index, value) pair of `elements` in a buffer."""

    counters: tuple[Expr, ...]
    elements: tuple[tuple[Index, Expr], ...]
    vector_counter: Expr | None


def find_looped_axes(shape: Shape) -> list[int]:
    """Return the axes that get a loop. The shortest ones are unrolled instead."""
    by_size = sorted(range(len(shape)), key=shape.__getitem__)
    products = itertools.accumulate((shape[axis] for axis in by_size), operator.mul)
    pairs = zip(by_size, products, strict=True)
    return sorted(axis for axis, product in pairs if product > MAX_UNROLLED_SIZE)


def build_loop_nest(builder: Builder, shape: Shape, depth: int = 0) -> LoopNest:
    indices_by_axis = [list(map(Index, range(min(size, MAX_UNROLLED_SIZE)))) for size in shape]
    counters: list[Expr] = []
    for axis in find_looped_axes(shape):
        counters.append(builder.get_counter(LoopRange(depth + len(counters), shape[axis])))
        indices_by_axis[axis] = [Index.from_expr(counters[-1])]
    return LoopNest(tuple(counters), list(itertools.product(*indices_by_axis)))


def block_transposition(builder: Builder, nest: LoopNest, element: Expr) -> LoopNest:
    """If the two loops of `nest` load `element` by columns, copy several columns per iteration.

    A single column would use one element of each cache line that it loads.
    """
    (row_counter, column_counter), ((_, column),) = nest
    depth, row_count, _ = row_counter.payload
    if element.op != "load" or row_count % MAX_LANES or can_vectorize([element], column_counter):
        return nest
    if not can_vectorize([element], row_counter):
        return nest
    block_counter = builder.get_counter(LoopRange(depth, row_count, MAX_LANES))
    positions: list[Position] = [
        (Index.from_expr(block_counter) + row, column) for row in range(MAX_LANES)
    ]
    return LoopNest((block_counter, column_counter), positions)


def find_vector_counter(counters: Sequence[Expr], roots: Sequence[Expr]) -> Expr | None:
    """Return the innermost counter if `roots` can be vectorized along it, or else None."""
    return counters[-1] if counters and can_vectorize(roots, counters[-1]) else None


def build_fill_loop(
    builder: Builder, counters: tuple[Expr, ...], elements: list[tuple[Index, Expr]]
) -> FillLoop:
    placeholder = Buffer(0, operations.FLOAT)  # Only the strides of the addresses matter.
    roots = []
    for index, value in elements:
        roots += [builder.build_address(placeholder, index), value]
    return FillLoop(counters, tuple(elements), find_vector_counter(counters, roots))


def emit_fill_loop(
    builder: Builder, buffer: Buffer, fill_loop: FillLoop, *, defines_buffer: bool = False
) -> None:
    counters, elements, vector_counter = fill_loop
    stores = tuple(Store(builder.build_address(buffer, index), value) for index, value in elements)
    defines = frozenset([buffer] if defines_buffer else [])
    builder.add_statement(Kernel(counters, vector_counter, stores, defines=defines))


def create_buffer(
    builder: Builder, size: int, dtype: DType, fill_loops: Sequence[FillLoop]
) -> Buffer:
    """Return a buffer filled by `fill_loops`. It may be shared, so it must not be written again."""
    key, cache = (size, *fill_loops), builder.block.cache
    if key not in cache:
        buffer = _find_copy_source(builder, size, fill_loops)
        buffer = buffer or _fold_to_table(size, dtype, fill_loops)
        if buffer is None:
            buffer = Buffer(size, dtype)
            for fill_loop in fill_loops:
                is_first = fill_loop is fill_loops[0]
                emit_fill_loop(builder, buffer, fill_loop, defines_buffer=is_first)
        cache[key] = buffer
    cached_buffer: Buffer = cache[key]
    return cached_buffer


def emit_reductions(
    builder: Builder, op: str, counters: tuple[Expr, ...], terms: list[Expr]
) -> list[Expr]:
    """Reduce each of `terms` with `op` over `counters`, and return the scalar results."""
    cache, reductions = builder.block.cache, []
    for term in terms:
        if (op, counters, term) in cache:
            continue
        if term.is_static:
            value = _evaluate_static([builder.build_reduction(op, term, counters)])[0]
            cache[op, counters, term] = builder.get_constant(value.item(), term.dtype)
        else:
            cache[op, counters, term] = result = Expr("variable", term.dtype)
            reductions.append(Reduction(result, op, term))
    vector_counter = find_vector_counter(counters, terms)
    builder.add_statement(Kernel(counters, vector_counter, reductions=tuple(reductions)))
    return [cache[op, counters, term] for term in terms]


def _find_copy_source(builder: Builder, size: int, fill_loops: Sequence[FillLoop]) -> Buffer | None:
    """Return the buffer that `fill_loops` would copy unchanged, or None."""
    sources = set()
    for index, value in (element for loop in fill_loops for element in loop.elements):
        if value.op != "load":
            return None
        if value.index_key != builder.build_address(value.payload.buffer, index).index_key:
            return None
        sources.add(value.payload.buffer)
    return next((source for source in sources if len(sources) == 1 and source.size == size), None)


def _fold_to_table(size: int, dtype: DType, fill_loops: Sequence[FillLoop]) -> Buffer | None:
    """Evaluate `fill_loops` into a constant table. Return None if they should run at runtime."""
    values = [value for loop in fill_loops for _, value in loop.elements]
    is_uniform = all(value.is_constant for value in values) and len(set(values)) == 1
    max_size = MAX_UNROLLED_SIZE if is_uniform else MAX_FOLDED_SIZE
    if size > max_size or not all(value.is_static for value in values):
        return None
    data = np.empty(size, dtype)
    indices = [index for loop in fill_loops for index, _ in loop.elements]
    for index, value in zip(indices, _evaluate_static(values), strict=True):
        offsets = index.offset + sum(_evaluate_leaf(term) * stride for term, stride in index.terms)
        flat_indices, elements = np.broadcast_arrays(offsets, value)
        data[flat_indices] = elements
    return Buffer(size, dtype, data)


def _evaluate_static(roots: list[Expr]) -> list[Any]:
    """Evaluate `roots` in NumPy for all iterations. The loop at depth d is axis -1 - d."""
    values: dict[Expr, Any] = {}

    def evaluate_node(node: Expr) -> Any:
        if node in values or not node.operands:
            return values[node] if node.operands else _evaluate_leaf(node)
        operands = [evaluate_node(operand) for operand in node.operands]
        if node.op == "load":
            buffer, offset, strides = node.payload
            values[node] = buffer.data[offset + sum(map(np.multiply, operands, strides))]
        elif node.op == "reduce":
            values[node] = _evaluate_reduction(operands[0], *node.payload)
        else:
            values[node] = operations.evaluate_op(node.op, operands, node.dtype)
        return values[node]

    return [evaluate_node(root) for root in roots]


def _evaluate_reduction(terms: Any, op: str, counters: tuple[Expr, ...]) -> Any:
    terms, *_ = np.broadcast_arrays(terms, *map(_evaluate_leaf, counters))
    for counter in counters:
        slices = np.split(terms, len(_evaluate_leaf(counter)), axis=-1 - counter.payload.depth)
        terms = functools.reduce(lambda a, b: operations.evaluate_op(op, [a, b], a.dtype), slices)
    return terms


def _evaluate_leaf(node: Expr) -> Any:
    if node.op == "counter":
        depth, stop, step = node.payload
        return np.arange(0, stop, step, dtype=np.int32).reshape(-1, *[1] * depth)
    return np.int32(1) if node.op == "lanes" else node.payload
