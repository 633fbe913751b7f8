"""The tower's state and transition function."""

from typing import NamedTuple

import jax.numpy as jnp

from verve_py.core.arrays import Scalar
from verve_py.core.chance import Key
from verve_py.xla.barrier import prevent_fusion
from verve_py.xla.kernels import select_tree
from verve_tasks.tower import rooms
from verve_tasks.tower.rooms import FLOOR_COUNT, MOVES, NO_CELL, ROOM_SIZE, Cell, Room, is_same_cell

MAX_TIME, FLOOR_TIME_BONUS, ORB_TIME_BONUS = 200, 25, 15  # In steps.
FLOOR_REWARD, SUBGOAL_REWARD = 1.0, 0.1


class FloorProgress(NamedTuple):
    """The subgoals completed on the current floor."""

    max_room_index: Scalar
    collected_orbs: Scalar  # A bit mask, by room index.
    found_key: Scalar
    unlocked: Scalar
    solved: Scalar


class TowerState(NamedTuple):
    seed: Key
    floor: Scalar
    room_index: Scalar
    room: Room  # The current room, after any pushes and pickups.
    position: Cell
    progress: FloorProgress
    time_left: Scalar  # In steps.

    @property
    def has_key(self) -> Scalar:
        return self.progress.found_key & ~self.progress.unlocked

    @property
    def is_exit_blocked(self) -> Scalar:
        """Whether the room has a block that is not on its plate."""
        return ~is_same_cell(self.room.block, self.room.plate)

    @property
    def is_terminal(self) -> Scalar:
        return (self.time_left <= 0) | (self.floor > FLOOR_COUNT)


def init_state(seed: Key, floor: Scalar) -> TowerState:
    """Return the state at the start of `floor`, with `MAX_TIME` steps left."""
    return _enter_floor(seed, floor, rooms.generate_room(seed, floor, jnp.int32(0)))


def apply_action(state: TowerState, action: Scalar) -> tuple[TowerState, Scalar]:
    """Return the next state and the reward."""
    room, direction = state.room, jnp.asarray(MOVES)[action]
    target_cell = state.position + direction
    is_forward = (
        is_same_cell(target_cell, room.exit)
        & ~state.is_exit_blocked
        & (~room.is_locked | state.has_key)
    )
    is_backward, takes_stairs = is_same_cell(target_cell, room.entrance), is_forward & room.is_last
    room_index = jnp.where(
        takes_stairs, 0, jnp.where(is_forward, state.room_index + 1, state.room_index - 1)
    )
    floor, room_index = prevent_fusion(jnp.stack([state.floor + takes_stairs, room_index]))
    next_room = rooms.generate_room(state.seed, floor, room_index)

    changes_room = is_forward | is_backward
    entered, moved = _enter_room(state, room_index, next_room), _move_within_room(state, direction)
    next_state = _collect_items(select_tree(changes_room, entered, moved))
    old_progress, new_progress = state.progress, next_state.progress
    found_orb = new_progress.collected_orbs != old_progress.collected_orbs
    subgoals = (
        new_progress.max_room_index > old_progress.max_room_index,
        new_progress.found_key & ~old_progress.found_key,
        new_progress.solved & ~old_progress.solved,
    )
    reward = SUBGOAL_REWARD * jnp.stack([*subgoals, found_orb]).sum(dtype=jnp.float32)
    time_bonus = jnp.where(
        takes_stairs, FLOOR_TIME_BONUS, ORB_TIME_BONUS * found_orb.astype(jnp.int32)
    )
    next_state = select_tree(takes_stairs, _enter_floor(state.seed, floor, next_room), next_state)
    next_state = next_state._replace(
        time_left=jnp.minimum(state.time_left - 1 + time_bonus, MAX_TIME)
    )
    return next_state, jnp.where(takes_stairs, FLOOR_REWARD, reward)


def is_walkable(room: Room, cells: Cell) -> Scalar:
    """Return whether each of `cells` is inside the room and has no pillar or block."""
    is_inside = (cells > 0) & (cells < ROOM_SIZE - 1)
    is_occupied = (
        is_same_cell(cells, room.pillars[0])
        | is_same_cell(cells, room.pillars[1])
        | is_same_cell(cells, room.block)
    )
    return is_inside[..., 0] & is_inside[..., 1] & ~is_occupied


def _move_within_room(state: TowerState, direction: Cell) -> TowerState:
    """Move by one cell, pushing the block unless it is already on its plate."""
    room, target_cell = state.room, state.position + direction
    pushes = (
        is_same_cell(target_cell, room.block)
        & is_walkable(room, target_cell + direction)
        & state.is_exit_blocked
    )
    block = jnp.where(pushes, target_cell + direction, room.block)
    solved = state.progress.solved | (pushes & is_same_cell(block, room.plate))
    return state._replace(
        room=room._replace(block=block),
        position=jnp.where(pushes | is_walkable(room, target_cell), target_cell, state.position),
        progress=state.progress._replace(solved=solved),
    )


def _enter_floor(seed: Key, floor: Scalar, first_room: Room) -> TowerState:
    zero, false = jnp.int32(0), jnp.bool_(False)
    progress = FloorProgress(zero, zero, false, false, false)
    return TowerState(
        seed, floor, zero, first_room, first_room.spawn_cell, progress, jnp.int32(MAX_TIME)
    )


def _enter_room(state: TowerState, room_index: Scalar, room: Room) -> TowerState:
    """Enter the next or the previous room. An unsolved block returns to its initial cell."""
    is_forward = room_index > state.room_index
    progress = state.progress._replace(
        max_room_index=jnp.maximum(state.progress.max_room_index, room_index),
        unlocked=state.progress.unlocked | (is_forward & state.room.is_locked),
    )
    room = room._replace(
        is_locked=room.is_locked & ~progress.unlocked,
        key=jnp.where(progress.found_key, NO_CELL, room.key),
        orb=jnp.where(progress.collected_orbs >> room_index & 1, NO_CELL, room.orb),
        block=jnp.where(progress.solved, room.plate, room.block),
    )
    position = jnp.where(is_forward, room.spawn_cell, room.exit_approach)
    return state._replace(room_index=room_index, room=room, position=position, progress=progress)


def _collect_items(state: TowerState) -> TowerState:
    room, progress = state.room, state.progress
    on_key, on_orb = is_same_cell(state.position, room.key), is_same_cell(state.position, room.orb)
    return state._replace(
        room=room._replace(
            key=jnp.where(on_key, NO_CELL, room.key), orb=jnp.where(on_orb, NO_CELL, room.orb)
        ),
        progress=progress._replace(
            found_key=progress.found_key | on_key,
            collected_orbs=progress.collected_orbs | on_orb.astype(jnp.int32) << state.room_index,
        ),
    )
