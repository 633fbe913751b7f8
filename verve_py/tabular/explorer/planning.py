"""Value iteration on an occupancy grid, in which every unknown cell is a terminal state."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from verve_py.core.selection import select_greedy
from verve_py.core.td import compute_td_target
from verve_py.tabular.arrays import IntArray
from verve_py.tabular.compilation import Kernel
from verve_py.tabular.explorer.occupancy import Cell, OccupancyGrid, Position
from verve_py.tabular.mdp.moves import MOVES

NO_MOVE = -1

_DIAGONALS = ((-1, -1), (-1, 1), (1, -1), (1, 1))
_TRAP_COST = 1000.0  # In steps. At a slip probability of 0.1, it equals a detour of 100 steps.
_TOLERANCE = 0.05  # A cell's residual is about the probability that its path has not yet ended.

_SweepCarry = tuple[jax.Array, jax.Array, jax.Array]  # The sweep count, old values and new values.


class LocalPolicy(NamedTuple):
    """The best moves in a window of the grid, with NO_MOVE where the value has not converged."""

    top_left: Position
    moves: IntArray
    grid_version: int

    def get_move(self, position: Position) -> int:
        row, column = position[0] - self.top_left[0], position[1] - self.top_left[1]
        row_count, column_count = self.moves.shape
        is_inside = 0 <= row < row_count and 0 <= column < column_count
        return int(self.moves[row, column]) if is_inside else NO_MOVE


def plan_policy(
    grid: OccupancyGrid,
    move_probabilities: jax.Array,
    position: Position,
    *,
    radius: int,
    max_sweeps: int,
    converge_all: bool,
) -> LocalPolicy:
    """Sweep the cells within `radius` until the value at `position`, or every value, converges."""
    shape = grid.cells.shape
    height, width = (min(2 * radius + 1, length) for length in shape)
    top, left = (
        min(max(centre - radius, 0), length - size)
        for centre, length, size in zip(position, shape, (height, width), strict=True)
    )
    window = slice(top, top + height), slice(left, left + width)
    flat_index = (position[0] - top) * width + position[1] - left
    layers = np.stack([grid.cells[window], grid.wall_evidence[window]])
    parameters = np.array([flat_index, max_sweeps, converge_all], np.int32)
    moves = _solve_window(move_probabilities, layers, parameters)
    return LocalPolicy((top, left), moves, grid.version)


def _sum_neighbours(array: jax.Array, offsets: Iterable[tuple[int, int]]) -> jax.Array:
    """Return, for each cell, the sum of `array` at `offsets` from it, of at most 3 cells."""
    (height, width), padded = array.shape, jnp.pad(array.astype(jnp.float32), 3)
    terms = [padded[3 + down :][:height, 3 + right :][:, :width] for down, right in offsets]
    return sum(terms[1:], terms[0])


def _compute_frontier_rewards(cells: jax.Array, wall_evidence: jax.Array) -> jax.Array:
    """Return each frontier cell's terminal reward, in steps saved, shifted so that the best is 0.

    A skipped cell costs a return trip later, so cells beside walls and in gaps have priority. The
    weights were tuned by search on generated levels.
    """
    unknown = cells == Cell.UNKNOWN
    probable_wall = unknown & (wall_evidence > 1)
    beside_visited = _sum_neighbours(cells == Cell.VISITED, MOVES) > 0
    untested, walls = unknown & ~probable_wall, probable_wall | (cells == Cell.WALL)
    untested_diagonal_count = _sum_neighbours(untested & beside_visited, _DIAGONALS)
    row_wall_count = _sum_neighbours(walls, ((0, offset) for offset in range(-3, 4)))
    nearby_wall_count = _sum_neighbours(row_wall_count, ((offset, 0) for offset in range(-3, 4)))
    rewards = (
        1.1 * _sum_neighbours(walls, MOVES)
        + 0.19 * nearby_wall_count
        - 0.8 * _sum_neighbours(untested, MOVES)
        - 0.3 * untested_diagonal_count
    )
    # Visiting the cells around a probable wall confirms it at no cost. If none remain, test it now.
    rewards = jnp.where(probable_wall, jnp.where(untested_diagonal_count > 0, -10, 5), rewards)
    frontier = unknown & beside_visited
    max_reward = jnp.where(frontier, rewards, -100).max()
    return jnp.where(frontier, rewards - max_reward, 0)


@Kernel
def _solve_window(
    move_probabilities: jax.Array, layers: jax.Array, parameters: jax.Array
) -> jax.Array:
    """Return the greedy moves for `layers`, which stacks the cell types and the wall evidence."""
    flat_index, max_sweeps, converge_all = parameters
    _, height, width = layers.shape
    terminal_rewards = _compute_frontier_rewards(*layers).ravel()
    # In flat arrays each neighbour is a contiguous slice. The window's border counts as wall.
    cells = jnp.pad(layers[0, 1:-1, 1:-1], 1, constant_values=float(Cell.WALL)).ravel()
    interior = slice(width, -width)
    visited, blocked, trap = cells == Cell.VISITED, cells >= Cell.WALL, cells == Cell.TRAP

    def get_neighbours(flat_array: jax.Array, move: tuple[int, int]) -> jax.Array:
        return flat_array[width + move[0] * width + move[1] :][: (height - 2) * width]

    # A trap is modelled as a collision with a high cost, because the respawn cell is unknown.
    entry_rewards = jnp.where(trap, np.float32(-_TRAP_COST), np.float32(-1))

    def compute_q_values(values: jax.Array) -> list[jax.Array]:
        move_values = [
            compute_td_target(
                reward=get_neighbours(entry_rewards, move),
                discount=1,
                next_value=jnp.where(
                    get_neighbours(blocked, move), values[interior], get_neighbours(values, move)
                ),
            )
            for move in MOVES
        ]
        return [
            sum(map(jnp.multiply, row[1:], move_values[1:]), row[0] * move_values[0])
            for row in move_probabilities
        ]

    def run_sweep(values: jax.Array, output_buffer: jax.Array) -> jax.Array:
        max_q = functools.reduce(jnp.maximum, compute_q_values(values))
        new_values = jnp.where(visited[interior], max_q, terminal_rewards[interior])
        return lax.dynamic_update_slice(output_buffer, new_values, [width])

    def should_continue(carry: _SweepCarry) -> jax.Array:
        sweep_count, old_values, new_values = carry
        residual: jax.Array = lax.cond(
            converge_all > 0,
            lambda: jnp.abs(new_values - old_values).max(),
            lambda: jnp.abs(new_values[flat_index] - old_values[flat_index]),
        )
        return jnp.logical_and(
            sweep_count < max_sweeps, (residual > _TOLERANCE) | (sweep_count == 0)
        )

    def run_two_sweeps(carry: _SweepCarry) -> _SweepCarry:
        sweep_count, old_values, new_values = carry  # Double buffering: neither array is copied.
        old_values = run_sweep(new_values, old_values)
        return sweep_count + 2, old_values, run_sweep(old_values, new_values)

    sweep_count, old_values, new_values = lax.while_loop(
        should_continue, run_two_sweeps, (jnp.int32(0), terminal_rewards, terminal_rewards)
    )
    converged = visited & (jnp.abs(new_values - old_values) <= _TOLERANCE) & (sweep_count > 0)
    moves = jnp.pad(select_greedy(jnp.stack(compute_q_values(new_values), axis=-1)), width)
    return jnp.where(converged, moves, NO_MOVE).reshape(height, width)
