"""Evaluation of a policy on held-out towers, and the random and scripted baselines."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core import chance
from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.chance import Key
from verve_py.task import Tick
from verve_tasks.tower.rooms import MOVES, NO_CELL, ROOM_SIZE, Cell, is_same_cell
from verve_tasks.tower.rules import TowerState, is_walkable
from verve_tasks.tower.task import Tower

# (policy state, tower state, time step) -> (policy state, action). Also called on terminal steps.
Policy = Callable[[Any, TowerState, Tick], tuple[Any, PerHead]]

_TEST_SEED = 0x7E57  # No training run uses the keys derived from this seed.
_UNREACHABLE = ROOM_SIZE**2


def evaluate_policy(policy: Policy, policy_state: Any, tower_count: int) -> jax.Array:
    """Return the final floor in each of `tower_count` fixed test towers. Pure and jittable."""
    task = Tower()

    def run_step(
        carry: tuple[Any, TowerState, Tick, Scalar],
    ) -> tuple[Any, TowerState, Tick, Scalar]:
        policy_state, state, time_step, _ = carry
        policy_state, action = policy(policy_state, state, time_step)
        next_state, next_time_step = task.step(state.seed, state, action)
        floor = jnp.where(time_step.terminated, state.floor, 0)
        return policy_state, next_state, next_time_step, floor

    def run_episode(policy_state: Any, tower_index: Scalar) -> tuple[Any, Scalar]:
        start = task.reset(chance.fold(chance.create_key(_TEST_SEED), tower_index))
        policy_state, *_, floor = jax.lax.while_loop(
            lambda carry: carry[3] == 0, run_step, (policy_state, *start, jnp.int32(0))
        )
        return policy_state, floor

    return jax.lax.scan(run_episode, policy_state, jnp.arange(tower_count))[1]


def select_random_action(key: Key, state: TowerState, time_step: Tick) -> tuple[Key, PerHead]:
    return key + 1, chance.below(chance.hash_uint32(key), len(MOVES), (1,)).astype(jnp.float32)


def select_scripted_action(
    policy_state: None, state: TowerState, time_step: Tick
) -> tuple[None, PerHead]:
    """Follow a shortest path to the key, orb, block or exit, using the state and not pixels."""
    room = state.room
    row_sign, column_sign = jnp.sign(room.plate - room.block)
    push_direction = jnp.stack([row_sign, column_sign * (row_sign == 0)])
    push_cell = room.block - push_direction
    goal = jnp.where(is_same_cell(state.position, push_cell), room.block, push_cell)
    goal = jnp.where(state.is_exit_blocked, goal, room.exit)
    for item in (room.orb, room.key):
        goal = jnp.where(is_same_cell(item, NO_CELL), goal, item)
    neighbors = state.position + MOVES
    distances = _compute_distances(state, goal)[neighbors[:, 0], neighbors[:, 1]]
    return policy_state, jnp.argmin(distances)[None].astype(jnp.float32)


def _compute_distances(state: TowerState, goal: Cell) -> jax.Array:
    """Return the shortest-path distance from each cell to `goal`."""
    cells = jnp.asarray(np.indices((ROOM_SIZE, ROOM_SIZE), np.int32).transpose(1, 2, 0))
    walkable = is_walkable(state.room, cells)
    start = jnp.where(is_same_cell(cells, goal), 0, _UNREACHABLE)

    def relax_distances(_: Any, distances: jax.Array) -> jax.Array:
        nearest = jnp.stack(
            [jnp.roll(distances, direction, (0, 1)) for direction in MOVES.tolist()]
        ).min(0)
        return jnp.where(walkable, jnp.minimum(distances, nearest + 1), distances)

    distances: jax.Array = jax.lax.fori_loop(0, 2 * ROOM_SIZE, relax_distances, start)
    return distances
