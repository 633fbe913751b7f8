"""Lowers reductions, argmax, iota and matrix products."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from verve_py.export.compiler import elementwise, loops, operations, shapes, tensors
from verve_py.export.compiler.builder import Builder
from verve_py.export.compiler.expressions import (
    MAX_LANES,
    Expr,
    Index,
    LoopRange,
    Position,
    Shape,
    can_vectorize,
    flatten_position,
)
from verve_py.export.compiler.loops import FillLoop, LoopNest
from verve_py.export.compiler.operations import DType
from verve_py.export.compiler.tensors import ElementFunction, Tensor

MAX_IOTA_TABLE_SIZE = 1024  # Up to this size, loading from a table is faster than computing.
ACCUMULATOR_COUNT = 8  # Enough to hide an addition's latency, and few enough for 16 registers.


def build_iota(builder: Builder, dtype: DType, shape: Shape, dimension: int, **_: Any) -> Tensor:
    def compute_element(position: Position) -> Expr:
        index = builder.evaluate_index(position[dimension])
        return elementwise.convert_dtype(builder, index, dtype)

    iota = Tensor(builder, shape, dtype, compute_element, op_count=1)
    iota.is_static = True
    if iota.size <= MAX_IOTA_TABLE_SIZE:
        iota.prepare_reuse()
    return iota


def reduce_axes(op: str, x: Tensor, axes: Shape, **_: Any) -> Tensor:
    builder, op = x.builder, elementwise.resolve_op(op, x.dtype)
    kept_axes = [axis for axis in range(len(x.shape)) if axis not in axes]
    x = shapes.transpose_axes(x, [*kept_axes, *axes])
    shape, reduced_shape = x.shape[: len(kept_axes)], x.shape[len(kept_axes) :]
    if not x.size:
        identity = builder.get_constant(operations.get_identity(op, x.dtype), x.dtype)
        return tensors.from_fill_value(builder, shape, identity)
    has_scalar_results = math.prod(shape) < MAX_LANES
    depth = 0 if has_scalar_results else len(shape)
    counters, inner_positions = loops.build_loop_nest(builder, reduced_shape, depth)
    has_one_inner_loop = len(reduced_shape) == len(counters) == 1
    if shape == (MAX_LANES,) and has_one_inner_loop and reduced_shape[0] % 4 == 0:
        # Unroll by 4 to shorten the accumulator's dependency chain. The terms are a quarter of
        # the axis apart, so that the loop can still be vectorized along it.
        quarter = reduced_shape[0] // 4
        counters = (builder.get_counter(LoopRange(1, quarter)),)
        inner_positions = [(Index.from_expr(counters[0]) + part * quarter,) for part in range(4)]

    def compute_term(position: Position) -> Expr:
        elements = [x.get_element(position + inner) for inner in inner_positions]
        return _reduce_pairwise(builder, op, elements)

    def compute_result(position: Position) -> Expr:
        return builder.build_reduction(op, compute_term(position), counters)

    if not counters:
        op_count = len(inner_positions) * max(x.expression_size, 1)
        return Tensor(builder, shape, x.dtype, compute_term, [x], op_count)
    if has_scalar_results:
        terms = list(map(compute_term, loops.build_loop_nest(builder, shape).positions))
        results = loops.emit_reductions(builder, op, counters, terms)
        return tensors.from_scalars(builder, shape, x.dtype, results)
    fill_loop = _build_tiled_loop(builder, shape, compute_result, counters)
    buffer = loops.create_buffer(builder, math.prod(shape), x.dtype, [fill_loop])
    return tensors.from_buffer(builder, shape, buffer)


def _reduce_pairwise(builder: Builder, op: str, terms: list[Expr]) -> Expr:
    """Combine `terms` as a balanced tree, for instruction-level parallelism."""
    if len(terms) == 1:
        return terms[0]
    middle = len(terms) // 2
    halves = terms[:middle], terms[middle:]
    return builder.apply_op(op, *(_reduce_pairwise(builder, op, half) for half in halves))


def _build_tiled_loop(
    builder: Builder,
    shape: Shape,
    compute_result: ElementFunction,
    inner_counters: tuple[Expr, ...],
) -> FillLoop:
    """Return loops that compute a register tile of results per iteration, to reuse each load."""

    def build_tile_nest(row_count: int, column_count: int, column_stride: Index) -> LoopNest:
        steps = [*[1] * len(shape), row_count, column_count][-len(shape) :]
        counters = tuple(map(builder.get_counter, map(LoopRange, itertools.count(), shape, steps)))
        strides = [*[Index(1)] * (len(shape) - 1), column_stride]
        indices_by_axis = [
            [Index.from_expr(counter) + stride * offset for offset in range(step)]
            for counter, step, stride in zip(counters, steps, strides, strict=True)
        ]
        return LoopNest(counters, list(itertools.product(*indices_by_axis)))

    height, width = (1, *shape)[-2:]
    counters, (position,) = build_tile_nest(1, 1, Index(1))
    has_vector_columns = can_vectorize([compute_result(position)], counters[-1])
    if has_vector_columns:
        vector_count = width // MAX_LANES if width % MAX_LANES == 0 else 1
        # Four rows share each loaded vector. With fewer, the cache's bandwidth is the limit.
        max_column_count = ACCUMULATOR_COUNT // _find_largest_divisor(height, 4)
        column_count = _find_largest_divisor(vector_count, max_column_count)
        column_stride = Index.from_expr(builder.lane_count)
    else:
        column_count, column_stride = _find_largest_divisor(width, 4), Index(1)
    row_count = _find_largest_divisor(height, ACCUMULATOR_COUNT // column_count)
    counters, positions = build_tile_nest(row_count, column_count, column_stride)
    elements = tuple(
        (flatten_position(position, shape), compute_result(position)) for position in positions
    )
    if has_vector_columns:
        return FillLoop(counters, elements, counters[-1])
    values = [value for _, value in elements]
    return FillLoop(counters, elements, loops.find_vector_counter(inner_counters, values))


def _find_largest_divisor(number: int, limit: int) -> int:
    return max(divisor for divisor in range(1, limit + 1) if number % divisor == 0)


def _lower_arg_extremum(op: str, x: Tensor, axes: Shape, index_dtype: DType) -> Tensor:
    """Lower argmax or argmin. A tie gives the first index."""
    builder, (axis,) = x.builder, axes
    x.prepare_reuse()
    kept_axes = [other for other in range(len(x.shape)) if other != axis]
    extrema = shapes.broadcast_in_dim(reduce_axes(op, x, axes), x.shape, kept_axes)

    def select_index(value: Expr, extremum: Expr, index: Expr) -> Expr:
        is_extremum = elementwise.compare_values("eq", builder, value, extremum)
        return builder.apply_op("select", is_extremum, index, x.shape[axis] - 1)

    operands = [x, extrema, build_iota(builder, index_dtype, x.shape, axis)]
    return reduce_axes("min", elementwise.map_elements(select_index, operands, index_dtype), axes)


def _lower_dot_general(
    left: Tensor,
    right: Tensor,
    dimension_numbers: Sequence[Sequence[Shape]],
    preferred_element_type: DType | None,
    **_: Any,
) -> Tensor:
    builder, dtype = left.builder, preferred_element_type or left.dtype
    contracted_axes, batch_axes = dimension_numbers
    convert_element = functools.partial(elementwise.convert_dtype, builder, new_dtype=dtype)

    def prepare_operand(x: Tensor, side: int) -> Tensor:
        """Convert `x` to `dtype`, with its axes ordered as batch, contracted, free."""
        leading_axes = [*batch_axes[side], *contracted_axes[side]]
        free_axes = [axis for axis in range(len(x.shape)) if axis not in leading_axes]
        x = shapes.transpose_axes(x, leading_axes + free_axes)
        return x if x.dtype == dtype else elementwise.map_elements(convert_element, [x], dtype)

    left, right = prepare_operand(left, 0), prepare_operand(right, 1)
    batch_rank, left_rank = len(batch_axes[0]), len(left.shape)
    shared_rank = batch_rank + len(contracted_axes[0])
    if math.prod(left.shape[shared_rank:]) > 1 and len(right.shape) > shared_rank:
        _make_rows_contiguous(right)
    shape = left.shape + right.shape[shared_rank:]
    right_axes = [*range(shared_rank), *range(left_rank, len(shape))]
    factors = [
        shapes.broadcast_in_dim(left, shape, range(left_rank)),
        shapes.broadcast_in_dim(right, shape, right_axes),
    ]

    def multiply_elements(position: Position) -> Expr:
        elements = (factor.get_element(position) for factor in factors)
        return builder.apply_op(elementwise.resolve_op("mul", dtype), *elements)

    # With an op_count of 0, this is never materialized, even if both factors are constant.
    products = Tensor(builder, shape, dtype, multiply_elements, factors)
    return reduce_axes("add", products, tuple(range(batch_rank, shared_rank)))


def _make_rows_contiguous(x: Tensor) -> None:
    """Materialize a transposed matrix, since a product reads it repeatedly with vector loads."""
    x.prepare_reuse()
    if x.size and x.shape[-1] >= MAX_LANES:
        counter = x.builder.get_counter(LoopRange(0, x.shape[-1]))
        element = x.get_element((*[Index()] * (len(x.shape) - 1), Index.from_expr(counter)))
        if not can_vectorize([element], counter):
            x.materialize_buffer()


RULES: dict[str, Callable[..., Tensor]] = {
    "argmax": functools.partial(_lower_arg_extremum, "max"),
    "argmin": functools.partial(_lower_arg_extremum, "min"),
    "dot_general": _lower_dot_general,
    "reduce_prod": functools.partial(reduce_axes, "mul"),
    "reduce_sum": functools.partial(reduce_axes, "add"),
    **{
        f"reduce_{op}": functools.partial(reduce_axes, op)
        for op in ("max", "min", "and", "or", "xor")
    },
}
