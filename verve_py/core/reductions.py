"""Reductions over the last axis that add no overhead to a compiled call.

On every call, XLA's CPU runtime allocates a buffer for each scalar inside each `reduce` operation:
about 0.5 µs for a sum and 3 µs for an argmax. Short axes are therefore unrolled, and float axes of
up to `MAX_FOLDED_LENGTH` are folded into two unrolled axes.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import Scalar

MAX_UNROLLED_LENGTH = 8
MAX_FOLDED_LENGTH = MAX_UNROLLED_LENGTH**2


def reduce_sum(values: jax.Array) -> jax.Array:
    """Return the sum over the last axis."""
    width = MAX_UNROLLED_LENGTH
    if values.ndim == 1 and len(values) > 2 * width and len(values) % width == 0:
        values = jnp.ones(len(values) // width, values.dtype) @ values.reshape(-1, width)
    return _reduce(values, jnp.add, jnp.sum)


def reduce_sum_folded(values: jax.Array) -> jax.Array:
    """Return `reduce_sum` with the axis folded. It adds in another order, so rounds differently."""
    return reduce_sum(reduce_sum(_fold_axis(values, 0)) if _can_fold(values) else values)


def reduce_max(values: jax.Array) -> jax.Array:
    """Return the maximum over the last axis, or -inf if that axis is empty."""
    if _can_fold(values):
        values = reduce_max(_fold_axis(values, -np.inf))
    # Only an empty axis gets an initial value, since -inf would be True for a boolean array.
    initial = None if values.shape[-1] else -np.inf
    return _reduce(values, jnp.maximum, functools.partial(jnp.max, initial=initial))


def reduce_all(flags: jax.Array) -> jax.Array:
    """Return the logical AND over the last axis."""
    return _reduce(flags, jnp.logical_and, jnp.all)


def reduce_any(flags: jax.Array) -> jax.Array:
    """Return the logical OR over the last axis."""
    return reduce_max(flags.astype(jnp.float32)) > 0


def argmax(values: jax.Array) -> jax.Array:
    """Return the int32 index of the maximum over the last axis; the first one in a tie."""
    if _can_fold(values):
        rows = _fold_axis(values, -np.inf)
        row_starts = jnp.arange(MAX_UNROLLED_LENGTH, dtype=jnp.int32) * rows.shape[-1]
        return _select_at_max(reduce_max(rows), row_starts + argmax(rows))
    if values.shape[-1] > MAX_UNROLLED_LENGTH:
        return values.argmax(axis=-1).astype(jnp.int32)
    return _select_at_max(values, np.arange(values.shape[-1], dtype=np.int32))


def min_and_argmin(values: jax.Array) -> tuple[Scalar, Scalar]:
    """Return the minimum of a long vector, and the first index that holds it."""
    minimum, indices = _reduce_min_in_rounds(values), jnp.arange(len(values), dtype=jnp.int32)
    return minimum, _reduce_min_in_rounds(jnp.where(values == minimum, indices, len(values) - 1))


def group_segments(values: jax.Array, sizes: np.ndarray, padding: float | bool) -> jax.Array:
    """Reshape a vector of consecutive segments of `sizes` to (segments, largest size)."""
    max_size = int(sizes.max())
    if sizes.min() == max_size:
        return values.reshape(len(sizes), max_size)
    is_valid = np.arange(max_size) < sizes[:, None]
    return jnp.where(is_valid, values[is_valid.cumsum().reshape(is_valid.shape) - 1], padding)


def _reduce(
    values: jax.Array,
    combine: Callable[[jax.Array, jax.Array], jax.Array],
    reduce_long_axis: Callable[..., jax.Array],
) -> jax.Array:
    if 0 < values.shape[-1] <= MAX_UNROLLED_LENGTH:
        return functools.reduce(combine, (values[..., index] for index in range(values.shape[-1])))
    return reduce_long_axis(values, axis=-1)


def _can_fold(values: jax.Array) -> bool:
    return MAX_UNROLLED_LENGTH < values.shape[-1] <= MAX_FOLDED_LENGTH and values.dtype.kind == "f"


def _fold_axis(values: jax.Array, padding: float) -> jax.Array:
    """Pad the last axis and split it into `MAX_UNROLLED_LENGTH` rows."""
    *batch_shape, length = values.shape
    pad_widths = [(0, 0)] * len(batch_shape) + [(0, -length % MAX_UNROLLED_LENGTH)]
    padded = jnp.pad(values, pad_widths, constant_values=padding)
    return padded.reshape(*batch_shape, MAX_UNROLLED_LENGTH, -1)


def _select_at_max(values: jax.Array, indices: jax.Array | np.ndarray) -> jax.Array:
    """Return the element of `indices` that corresponds to the first maximum of `values`."""
    maximum, selected = values[..., 0], jnp.broadcast_to(indices[..., 0], values.shape[:-1])
    for column in range(1, values.shape[-1]):
        selected = jnp.where(values[..., column] > maximum, indices[..., column], selected)
        maximum = jnp.maximum(maximum, values[..., column])
    return selected


def _reduce_min_in_rounds(values: jax.Array) -> Scalar:
    while len(values) > 1:
        width = math.ceil(len(values) / MAX_UNROLLED_LENGTH)
        starts = [min(start, len(values) - width) for start in range(0, len(values), width)]
        # Without the barrier, XLA would fuse all the rounds into one huge scalar expression.
        values = jax.lax.optimization_barrier(values)  # type: ignore[no-untyped-call]
        values = functools.reduce(jnp.minimum, (values[start : start + width] for start in starts))
    return values[0]
