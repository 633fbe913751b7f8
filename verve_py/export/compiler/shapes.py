"""Lowers the primitives that only rearrange elements. Most become views, with no runtime cost."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from verve_py.export.compiler import loops, tensors
from verve_py.export.compiler.expressions import (
    Buffer,
    Expr,
    Index,
    Position,
    Shape,
    flatten_position,
)
from verve_py.export.compiler.statements import Copy
from verve_py.export.compiler.tensors import Concatenation, Tensor, replace_item


def broadcast_in_dim(
    x: Tensor, shape: Shape, broadcast_dimensions: Iterable[int], **_: Any
) -> Tensor:
    if x.shape == shape:
        return x
    if math.prod(shape) > x.size:
        x.prepare_reuse()
    pairs = list(zip(broadcast_dimensions, x.shape, strict=True))
    return x.create_view(
        shape, lambda position: [position[axis] if size > 1 else Index() for axis, size in pairs]
    )


def transpose_axes(x: Tensor, permutation: Sequence[int]) -> Tensor:
    if list(permutation) == sorted(permutation):
        return x
    shape, inverse = [x.shape[axis] for axis in permutation], np.argsort(permutation)
    return x.create_view(shape, lambda position: [position[axis] for axis in inverse])


def reshape_tensor(
    x: Tensor, new_sizes: Shape, dimensions: Shape | None = None, **_: Any
) -> Tensor:
    x = transpose_axes(x, dimensions) if dimensions else x
    if x.shape == new_sizes:
        return x
    old_axes = [axis for axis, size in enumerate(x.shape) if size > 1]
    new_axes = [axis for axis, size in enumerate(new_sizes) if size > 1]
    # Whether the shapes differ only in axes of size 1.
    is_trivial = [x.shape[axis] for axis in old_axes] == [new_sizes[axis] for axis in new_axes]

    def compute_element(position: Position) -> Expr:
        flat_index = flatten_position(position, new_sizes)
        if not flat_index.terms:
            coordinates = np.unravel_index(flat_index.offset, x.shape)
            return x.get_element(tuple(Index(int(coordinate)) for coordinate in coordinates))
        if not is_trivial and len(old_axes) > 1:  # Unflattening the index would need a division.
            return x.builder.load_element(x.materialize_buffer(), flat_index)
        indices = [position[axis] for axis in new_axes] if is_trivial else [flat_index]
        by_axis = dict(zip(old_axes, indices, strict=True))
        return x.get_element(tuple(by_axis.get(axis, Index()) for axis in range(len(x.shape))))

    if x.fill_value:
        return tensors.from_fill_value(x.builder, new_sizes, x.fill_value)
    return Tensor(x.builder, new_sizes, x.dtype, compute_element, [x])


def slice_axis(x: Tensor, axis: int, start: int, stop: int, step: int = 1) -> Tensor:
    size = len(range(start, stop, step))
    if size == x.shape[axis] and step > 0:
        return x
    return x.create_view(
        replace_item(x.shape, axis, size),
        lambda position: replace_item(position, axis, position[axis] * step + start),
    )


def take_index(x: Tensor, index: Index, axis: int = 0) -> Tensor:
    """Return the slice of `x` at `index` along `axis`, without that axis."""
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return x.create_view(shape, lambda position: (*position[:axis], index, *position[axis:]))


def concatenate_tensors(*parts: Tensor, dimension: int) -> Tensor:
    nonempty = [part for part in parts if part.shape[dimension]] or parts[:1]
    return nonempty[0] if len(nonempty) == 1 else Concatenation(nonempty, dimension)


def stack_tensors(*parts: Tensor, axis: int) -> Tensor:
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return concatenate_tensors(*(reshape_tensor(part, shape) for part in parts), dimension=axis)


def copy_to_buffer(x: Tensor) -> Buffer:
    """Return a writable copy of `x`. `memory` elides the copy if `x` is dead afterwards."""
    buffer = Buffer(x.size, x.dtype)
    x.builder.add_statement(Copy(buffer, x.materialize_buffer()))
    return buffer


def overwrite_elements(
    x: Tensor, update: Tensor, map_position: Callable[[Position], Sequence[Index]]
) -> Tensor:
    """Return `x` with each element of `update` stored at `map_position(position)`."""
    fill_loops = update.build_fill_loops(
        lambda position: flatten_position(tuple(map_position(position)), x.shape)
    )
    buffer = copy_to_buffer(x)
    for fill_loop in fill_loops:
        loops.emit_fill_loop(x.builder, buffer, fill_loop)
    return tensors.from_buffer(x.builder, x.shape, buffer)


def _lower_slice(
    x: Tensor, start_indices: Shape, limit_indices: Shape, strides: Shape | None
) -> Tensor:
    for axis, (start, stop) in enumerate(zip(start_indices, limit_indices, strict=True)):
        x = slice_axis(x, axis, start, stop, strides[axis] if strides else 1)
    return x


def _lower_split(x: Tensor, sizes: Shape, axis: int) -> list[Tensor]:
    boundaries = itertools.accumulate(sizes, initial=0)
    return [slice_axis(x, axis, start, stop) for start, stop in itertools.pairwise(boundaries)]


def _lower_unstack(x: Tensor, axis: int) -> list[Tensor]:
    return [take_index(x, Index(index), axis) for index in range(x.shape[axis])]


def _lower_rev(x: Tensor, dimensions: Shape) -> Tensor:
    for axis in dimensions:
        x = slice_axis(x, axis, x.shape[axis] - 1, -1, -1)
    return x


def _lower_pad(x: Tensor, value: Tensor, padding_config: Sequence[Shape]) -> Tensor:
    def create_padding(axis: int, size: int) -> Tensor:
        shape = replace_item(x.shape, axis, max(size, 0))
        return tensors.from_fill_value(x.builder, shape, value.get_scalar())

    def dilate_axis(axis: int, step: int) -> Tensor:
        padding = create_padding(axis, (x.shape[axis] - 1) * step + 1)
        return overwrite_elements(
            padding, x, lambda position: replace_item(position, axis, position[axis] * step)
        )

    for axis, (low, high, interior) in enumerate(padding_config):
        if interior:
            x = dilate_axis(axis, interior + 1)
        parts = create_padding(axis, low), x, create_padding(axis, high)
        x = concatenate_tensors(*parts, dimension=axis)
        x = slice_axis(x, axis, max(-low, 0), x.shape[axis] - max(-high, 0))
    return x


def _lower_squeeze(x: Tensor, dimensions: Shape) -> Tensor:
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in dimensions)
    return reshape_tensor(x, shape)


def _lower_tile(x: Tensor, reps: Shape) -> Tensor:
    shape = tuple(size for pair in zip(reps, x.shape, strict=True) for size in pair)
    repeated = broadcast_in_dim(x, shape, range(1, len(shape), 2))
    return reshape_tensor(repeated, tuple(map(int, np.multiply(reps, x.shape))))


RULES: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {
    "broadcast_in_dim": broadcast_in_dim,
    "concatenate": concatenate_tensors,
    "copy": lambda x: x,
    "optimization_barrier": lambda *operands: operands,
    "pad": _lower_pad,
    "reshape": reshape_tensor,
    "rev": _lower_rev,
    "slice": _lower_slice,
    "split": _lower_split,
    "squeeze": _lower_squeeze,
    "stack": stack_tensors,
    "stop_gradient": lambda x: x,
    "tile": _lower_tile,
    "transpose": transpose_axes,
    "unstack": _lower_unstack,
}
