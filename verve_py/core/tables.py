"""Array reads and writes that compile to plain loads and in-place stores.

JAX's own indexing also wraps negative indices, and writes with a scatter.
"""

from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from verve_py.xla.kernels import TILE_ROWS, apply_if, keep_in_kernel


def read_slice(table: jax.Array, *index: ArrayLike) -> jax.Array:
    """Return `table[index]`."""
    shape, starts = table.shape[len(index) :], _get_start_indices(table, index)
    return lax.dynamic_slice(table, starts, (1,) * len(index) + shape).reshape(shape)


def read_row_before_write(table: jax.Array, row_index: jax.Array, *index: ArrayLike) -> jax.Array:
    """Return `table[row_index, *index]`, for a row that is about to be written.

    XLA duplicates a plain read into each consumer, and copies the whole table if one of them may
    run after the write. It cannot move a read out of a branch.
    """

    def read_row(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        return ~carry[0], read_slice(table, carry[0], *index)

    zeros = jnp.zeros(table.shape[1 + len(index) :], table.dtype)
    return apply_if(row_index >= 0, read_row, (row_index, zeros))[1]


def write_slice(table: jax.Array, values: ArrayLike, *index: ArrayLike) -> jax.Array:
    """Return `table` with `table[index]` set to `values`."""
    update = jnp.asarray(values, table.dtype)[(None,) * len(index)]
    return lax.dynamic_update_slice(table, update, _get_start_indices(table, index))


def add_to_slice(table: jax.Array, amount: ArrayLike, *index: ArrayLike) -> jax.Array:
    """Return `table` with `amount` added to `table[index]`."""
    return write_slice(table, read_slice(table, *index) + amount, *index)


def map_selected_rows(
    function: Callable[[jax.Array], jax.Array], rows: jax.Array, is_selected: jax.Array
) -> jax.Array:
    """Apply a row-wise `function` to the selected `rows` alone. The other results are arbitrary.

    The number of rows must be a multiple of `TILE_ROWS`.
    """
    Carry = tuple[jax.Array, jax.Array, jax.Array]  # noqa: N806

    def add_row(index: jax.Array, carry: Carry) -> Carry:
        count, sources, destinations = carry
        return (
            count + read_slice(is_selected, index),
            write_slice(sources, index, count),
            write_slice(destinations, count, index),
        )

    zeros = jnp.zeros(len(rows), jnp.int32)
    count, sources, destinations = lax.fori_loop(
        jnp.int32(0), jnp.int32(len(rows)), keep_in_kernel(add_row), (jnp.int32(0), zeros, zeros)
    )
    tiles = rows[sources].reshape(len(rows) // TILE_ROWS, TILE_ROWS, rows.shape[1])
    function = jax.jit(function)  # Traced once, for its shape and for the loop.

    def apply_tile(index: jax.Array, results: jax.Array) -> jax.Array:
        return write_slice(results, function(read_slice(tiles, index)), index)

    width = jax.eval_shape(function, tiles[0]).shape[1]
    results: jax.Array = lax.fori_loop(
        jnp.int32(0),
        (count + TILE_ROWS - 1) // TILE_ROWS,
        keep_in_kernel(apply_tile),
        jnp.zeros((len(tiles), TILE_ROWS, width), jnp.float32),
    )
    return results.reshape(len(rows), width)[destinations]


def stack_fields(record: Iterable[ArrayLike]) -> jax.Array:
    """Stack a record's fields, which have equal shapes, into one float32 row."""
    return jnp.stack([jnp.asarray(field, jnp.float32) for field in record])


def concatenate_fields(record: Iterable[ArrayLike]) -> jax.Array:
    """Flatten a record's fields, which may have any shapes, into one float32 row."""
    return jnp.concatenate([jnp.asarray(field, jnp.float32).ravel() for field in record])


def _get_start_indices(table: jax.Array, index: tuple[ArrayLike, ...]) -> list[jax.Array]:
    return [jnp.uint32(start) for start in (*index, *[0] * (table.ndim - len(index)))]
