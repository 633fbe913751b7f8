"""Branches, loops and matrix products in the forms that XLA compiles well in a CPU kernel."""

import contextlib
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

State = TypeVar("State")

# Relies on XLA's size limit for emitting a matrix product as tiled vector code. A larger product
# runs 15 times slower.
TILE_ROWS, _TILE_INNER, _TILE_COLUMNS = 32, 128, 128
_MAX_UNROLLED_LENGTH = 512  # The tiles of a longer axis form a loop, which compiles only once.

_IS_TRACING_KERNEL = ContextVar("is_tracing_kernel", default=False)


def apply_if(condition: jax.Array | bool, update: Callable[[State], State], state: State) -> State:
    """Return `update(state)` if `condition`, else `state`.

    Relies on XLA updating a while loop's carry in place, where `lax.cond` would copy large arrays.
    """
    if isinstance(condition, bool):
        return update(state) if condition else state
    update = keep_in_kernel(update)
    _, state = jax.lax.while_loop(
        lambda carry: carry[0],
        lambda carry: (jnp.bool_(False), update(carry[1])),
        (condition, state),
    )
    return state


@contextlib.contextmanager
def trace_as_kernel() -> Iterator[None]:
    """Tell `keep_in_kernel` that the code traced in this context becomes a single kernel."""
    token = _IS_TRACING_KERNEL.set(True)
    try:
        yield
    finally:
        _IS_TRACING_KERNEL.reset(token)


def keep_in_kernel(body: Callable[..., State]) -> Callable[..., State]:
    """Wrap a loop `body` so that it stays inside the kernel being traced, if there is one.

    JAX 0.12 would split the kernel to run the body's operations on several threads, at a tenth to
    a half of the speed. It does not split a call that is itself marked as a kernel.
    """
    if jax.__version_info__ < (0, 11) or not _IS_TRACING_KERNEL.get():
        return body
    # Relies on `jax.experimental.xla_metadata`, and on XLA's frontend attributes
    # `xla_cpu_small_call` and `inlineable`.
    from jax.experimental.xla_metadata import set_xla_metadata

    def call_with_metadata(*arguments: Any) -> State:
        with set_xla_metadata(xla_cpu_small_call="true", inlineable="false"):  # type: ignore[no-untyped-call]
            result: State = jax.jit(call_without_metadata)(*arguments)
        return result

    def call_without_metadata(*arguments: Any) -> State:
        with set_xla_metadata(xla_cpu_small_call=None, inlineable=None):  # type: ignore[no-untyped-call]
            return body(*arguments)

    return call_with_metadata


def select_tree(condition: jax.Array, on_true: State, on_false: State) -> State:
    """Apply `jnp.where` to each pair of leaves of two small pytrees."""
    selected: State = jax.tree.map(partial(jnp.where, condition), on_true, on_false)
    return selected


def map_row_blocks(function: Callable[[jax.Array], jax.Array], rows: jax.Array) -> jax.Array:
    """Apply a row-wise `function` to one tile of rows at a time, which compiles it only once."""
    if len(rows) <= TILE_ROWS or len(rows) % TILE_ROWS:
        return function(rows)
    blocks = rows.reshape(len(rows) // TILE_ROWS, TILE_ROWS, rows.shape[1])
    results = jax.lax.map(keep_in_kernel(function), blocks)
    return jnp.reshape(results, (len(rows), results.shape[2]))


def _multiply_tiles(left: jax.Array, right: jax.Array) -> jax.Array:
    if len(right) > _MAX_UNROLLED_LENGTH:
        return _loop_over_inner_tiles(left, right)
    if right.shape[1] > _MAX_UNROLLED_LENGTH:
        return _loop_over_output_tiles(left, right, axis=1)
    if len(left) > _MAX_UNROLLED_LENGTH:
        return _loop_over_output_tiles(left, right, axis=0)
    if len(left) >= 4 * TILE_ROWS and len(left) % TILE_ROWS == 0:
        return map_row_blocks(lambda block: _multiply_tiles(block, right), left)
    if len(left) > TILE_ROWS:
        top, bottom = slice(TILE_ROWS), slice(TILE_ROWS, None)
        return jnp.concatenate([_multiply_tiles(left[rows], right) for rows in (top, bottom)])
    if right.shape[1] > _TILE_COLUMNS:
        column_ranges = slice(_TILE_COLUMNS), slice(_TILE_COLUMNS, None)
        return jnp.hstack([_multiply_tiles(left, right[:, columns]) for columns in column_ranges])
    if len(right) > _TILE_INNER:
        first_tile = left[:, :_TILE_INNER] @ right[:_TILE_INNER]
        return first_tile + _multiply_tiles(left[:, _TILE_INNER:], right[_TILE_INNER:])
    return left @ right


def _loop_over_inner_tiles(left: jax.Array, right: jax.Array) -> jax.Array:
    tile_count = (len(right) - 1) // _TILE_INNER

    def add_tile(index: jax.Array, total: jax.Array) -> jax.Array:
        read_tile = partial(_read_tile, start=index * _TILE_INNER, size=_TILE_INNER)
        return total + _multiply_tiles(read_tile(left, axis=1), read_tile(right, axis=0))

    last = slice(tile_count * _TILE_INNER, None)  # The only tile that may be partial.
    return _run_loop(tile_count, add_tile, _multiply_tiles(left[:, last], right[last]))


def _loop_over_output_tiles(left: jax.Array, right: jax.Array, axis: int) -> jax.Array:
    shape, size = (len(left), right.shape[1]), (TILE_ROWS, _TILE_COLUMNS)[axis]

    def write_tile(index: jax.Array, product: jax.Array) -> jax.Array:
        start = jnp.minimum(index * size, shape[axis] - size)  # The last two tiles may overlap.
        operands = [left, right]
        operands[axis] = _read_tile(operands[axis], start=start, size=size, axis=axis)
        return jax.lax.dynamic_update_slice_in_dim(product, _multiply_tiles(*operands), start, axis)

    return _run_loop(math.ceil(shape[axis] / size), write_tile, jnp.zeros(shape, left.dtype))


def _read_tile(matrix: jax.Array, *, start: jax.Array, size: int, axis: int) -> jax.Array:
    return jax.lax.dynamic_slice_in_dim(matrix, start, size, axis)


def _run_loop(count: int, body: Callable[..., jax.Array], initial: jax.Array) -> jax.Array:
    return jnp.asarray(
        jax.lax.fori_loop(jnp.uint32(0), jnp.uint32(count), keep_in_kernel(body), initial)
    )


def transpose_matrix(matrix: jax.Array) -> jax.Array:
    """Return `matrix.T`. The barrier stops XLA from folding it into an untiled matrix product."""
    return jnp.asarray(jax.lax.optimization_barrier(matrix.T))  # type: ignore[no-untyped-call]


@jax.custom_vjp
def tiled_matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    """Return `left @ right` for two matrices, computed in tiles, as are its gradients."""
    return _multiply_tiles(left, right)


def _compute_matmul_gradients(
    operands: tuple[jax.Array, jax.Array], cotangent: jax.Array
) -> tuple[jax.Array, jax.Array]:
    left_transposed, right_transposed = map(transpose_matrix, operands)
    return _multiply_tiles(cotangent, right_transposed), _multiply_tiles(left_transposed, cotangent)


tiled_matmul.defvjp(
    lambda left, right: (_multiply_tiles(left, right), (left, right)), _compute_matmul_gradients
)
