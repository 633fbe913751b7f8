"""Lowers gather, scatter and dynamic slices. Every index is clamped to its array's bounds."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from verve_py.export.compiler import elementwise, loops, shapes, tensors
from verve_py.export.compiler.expressions import Expr, Index, Position, Shape, flatten_position
from verve_py.export.compiler.operations import BOOL, INT
from verve_py.export.compiler.statements import Kernel, Store
from verve_py.export.compiler.tensors import Tensor

Mode = jax.lax.GatherScatterMode


class _DimensionNumbers(NamedTuple):
    """The fields of JAX's gather and scatter dimension numbers, which share this order."""

    window_axes: Shape  # Of the result or the updates. Their other axes select a window.
    collapsed_axes: Shape  # Of the operand: absent from a window.
    indexed_axes: Shape  # Of the operand: the indices give a start on each.
    operand_batch_axes: Shape
    index_batch_axes: Shape

    def pair_window_axes(self, x: Tensor) -> list[tuple[int, int]]:
        """Return each axis of `x` that a window spans, with its entry of `window_axes`."""
        excluded = self.collapsed_axes + self.operand_batch_axes
        axes = [axis for axis in range(len(x.shape)) if axis not in excluded]
        return list(zip(axes, self.window_axes, strict=True))

    def locate_element(
        self, x: Tensor, indices: Tensor, window_shape: Shape, position: Position
    ) -> tuple[Position, Expr]:
        """Return the position in `x`, and whether its window was in bounds before clamping."""
        builder, result = x.builder, [Index()] * len(x.shape)
        batch = [index for axis, index in enumerate(position) if axis not in self.window_axes]
        in_bounds = builder.get_constant(True, BOOL)
        for component, axis in enumerate(self.indexed_axes):
            requested = indices.get_element((*batch, Index(component)))
            max_start = x.shape[axis] - window_shape[axis]
            start = elementwise.clamp_value(builder, 0, requested, max_start)
            in_bounds = builder.apply_op("and", in_bounds, builder.apply_op("eq", start, requested))
            result[axis] = Index.from_expr(elementwise.convert_dtype(builder, start, INT))
        for axis, index_axis in zip(self.operand_batch_axes, self.index_batch_axes, strict=True):
            result[axis] = batch[index_axis]
        for axis, window_axis in self.pair_window_axes(x):
            result[axis] += position[window_axis]
        return tuple(result), in_bounds


def _lower_gather(
    x: Tensor,
    indices: Tensor,
    dimension_numbers: Sequence[Shape],
    slice_sizes: Shape,
    mode: Mode,
    fill_value: Any,
    **_: Any,
) -> Tensor:
    builder, dimensions = x.builder, _DimensionNumbers(*dimension_numbers)
    shape = list(indices.shape[:-1])
    for axis, window_axis in dimensions.pair_window_axes(x):
        shape.insert(window_axis, slice_sizes[axis])

    def compute_element(position: Position) -> Expr:
        source_position, in_bounds = dimensions.locate_element(x, indices, slice_sizes, position)
        element = x.get_element(source_position)
        if mode != Mode.FILL_OR_DROP:
            return element
        return builder.apply_op("select", in_bounds, element, fill_value)

    x.prepare_reuse()
    indices.prepare_reuse()
    result = Tensor(builder, shape, x.dtype, compute_element, [x, indices], op_count=1)
    return _materialize_window(result)


def _lower_scatter(
    combine_op: str | None,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    dimension_numbers: Sequence[Shape],
    mode: Mode,
    update_jaxpr: Any,
    **_: Any,
) -> Tensor:
    if combine_op is None and update_jaxpr is not None and update_jaxpr.eqns:
        raise NotImplementedError("with a function to apply")
    builder, dimensions = x.builder, _DimensionNumbers(*dimension_numbers)
    sizes = [1] * len(x.shape)
    for axis, window_axis in dimensions.pair_window_axes(x):
        sizes[axis] = updates.shape[window_axis]
    indices.prepare_reuse()
    buffer, stores = shapes.copy_to_buffer(x), []
    combine_op = combine_op and elementwise.resolve_op(combine_op, x.dtype)
    counters, positions = loops.build_loop_nest(builder, updates.shape)
    for position in positions:
        target_position, in_bounds = dimensions.locate_element(x, indices, tuple(sizes), position)
        target = builder.build_address(buffer, flatten_position(target_position, x.shape))
        is_unconditional = mode == Mode.CLIP or (in_bounds.is_constant and in_bounds.payload)
        guard = None if is_unconditional else in_bounds
        stores.append(Store(target, updates.get_element(position), combine_op, guard))
    builder.add_statement(Kernel(counters, stores=tuple(stores)))
    return tensors.from_buffer(builder, x.shape, buffer)


def _build_window_mapping(
    x: Tensor, starts: Sequence[Tensor], window_shape: Shape
) -> Callable[[Position], list[Index]]:
    """Return a function from a position in the window at `starts` to the position in `x`."""
    builder, offsets = x.builder, []
    for start, axis_size, window_size in zip(starts, x.shape, window_shape, strict=True):
        clamped = elementwise.clamp_value(builder, 0, start.get_scalar(), axis_size - window_size)
        offset = elementwise.convert_dtype(builder, clamped, INT)
        offsets.append(Index.from_expr(offset) if window_size < axis_size else Index())
    return lambda position: [a + b for a, b in zip(offsets, position, strict=True)]


def _lower_dynamic_slice(x: Tensor, *starts: Tensor, slice_sizes: Shape) -> Tensor:
    map_position = _build_window_mapping(x, starts, slice_sizes)
    return _materialize_window(x.create_view(slice_sizes, map_position))


def _lower_dynamic_update_slice(x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    return shapes.overwrite_elements(x, update, _build_window_mapping(x, starts, update.shape))


def _materialize_window(window: Tensor) -> Tensor:
    """Read `window` now. A lazy read after a write to its source would force a copy of that."""
    if window.scalars is None and not window.fill_value:
        window.materialize_buffer()
    return window


RULES: dict[str, Callable[..., Tensor]] = {
    "dynamic_slice": _lower_dynamic_slice,
    "dynamic_update_slice": _lower_dynamic_update_slice,
    "gather": _lower_gather,
    "scatter": functools.partial(_lower_scatter, None),
    **{
        f"scatter-{op}": functools.partial(_lower_scatter, op)
        for op in ("add", "sub", "mul", "min", "max")
    },
}
