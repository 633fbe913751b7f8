"""Procedural generation of rooms. A room is a pure function of the seed, so none is stored.

A floor is a chain of rooms. Pillars, blocks and plates are never adjacent to a wall, so every door
and item is reachable, and a block can be pushed from any side.
"""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.chance import Key
from verve_py.xla.barrier import prevent_fusion

Cell = Annotated[jax.Array, "(2,)"]  # Row and column. The walls are at 0 and at ROOM_SIZE - 1.

ROOM_SIZE = 7
FLOOR_COUNT, FIRST_LOCK_FLOOR, FIRST_PILLAR_FLOOR, FIRST_PUZZLE_FLOOR = 25, 5, 7, 10
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)], np.int32)  # Up, right, down and left.
NO_CELL = np.full(2, -99, np.int32)

_MAX_ROOMS = 4  # A fifth room could overlap the first.
_SAMPLE_RANGE = 1800  # Divisible by every modulus below, so there is no modulo bias.


class Room(NamedTuple):
    """The layout of one room. An absent object is at `NO_CELL`."""

    entrance: Cell
    spawn_cell: Cell  # Inside the entrance, or the arrival cell in a floor's first room.
    exit: Cell
    exit_approach: Cell  # The floor cell adjacent to the exit.
    is_last: Scalar  # If true, the exit is the stairs.
    is_locked: Scalar
    key: Cell
    orb: Cell
    block: Cell
    plate: Cell
    pillars: jax.Array  # (2, 2)


def is_same_cell(first: jax.Array, second: jax.typing.ArrayLike) -> jax.Array:
    """Return whether cells are equal, comparing along the last axis."""
    equal = first == second
    return equal[..., 0] & equal[..., 1]


def generate_room(seed: Key, floor: Scalar, room_index: Scalar) -> Room:
    """Return the initial layout of room `room_index` (from 0) on `floor` (from 1)."""
    key = chance.fold(seed, floor)
    room_count = 2 + (floor >= 3).astype(jnp.int32) + (floor >= FIRST_PUZZLE_FLOOR)
    is_last, has_lock = room_index == room_count - 1, floor >= FIRST_LOCK_FLOOR
    first_heading, lock_sample, key_sample = _sample_integers(key, 0, 3)
    locked_room = 1 + lock_sample % 2 * (room_count == _MAX_ROOMS)
    key_room = locked_room - key_sample % 2  # The locked room or the one before it.

    # Door 0 is the arrival from the stairs, and door i + 1 is the exit of room i.
    turns, offsets = _sample_integers(key, 1, 2, _MAX_ROOMS + 1)

    def get_door(door_index: Scalar) -> tuple[Cell, Cell]:
        """Return the door's heading and its lateral offset from the room's center."""
        total_turn = jnp.where(np.arange(len(turns)) <= door_index, turns % 3 - 1, 0).sum(
            dtype=jnp.int32
        )
        heading = jnp.asarray(MOVES)[(first_heading + total_turn) % 4]
        return heading, (1 - jnp.abs(heading)) * (offsets[door_index] % 5 - 2)

    entrance_heading, entrance = get_door(room_index)
    exit_heading, exit_ = get_door(room_index + 1)
    entrance = ROOM_SIZE // 2 + entrance - 3 * entrance_heading
    exit_ = ROOM_SIZE // 2 + exit_ + 3 * exit_heading

    samples = _sample_integers(key, 2 + room_index, 6)
    has_puzzle = is_last & (floor >= FIRST_PUZZLE_FLOOR)
    key_cell = _mask_cell(
        has_lock & (room_index == key_room), _select_central_cell(samples[0], side=5)
    )
    orb = _select_central_cell(samples[1], side=5)
    orb = _mask_cell((samples[2] % 3 == 0) & ~has_puzzle & ~is_same_cell(orb, key_cell), orb)
    inner_cells = jnp.stack(
        [
            _select_central_cell(samples[3], side=3),
            _select_central_cell(samples[3] + 1 + samples[4] % 8, side=3),
        ]
    )
    pillar_count = jnp.where((floor >= FIRST_PILLAR_FLOOR) & ~has_puzzle, samples[5] % 3, 0)
    has_pillar = (
        (pillar_count > np.arange(2))
        & ~is_same_cell(inner_cells, key_cell)
        & ~is_same_cell(inner_cells, orb)
    )
    return Room(
        entrance=_mask_cell(room_index > 0, entrance),
        spawn_cell=entrance + entrance_heading,
        exit=exit_,
        exit_approach=exit_ - exit_heading,
        is_last=is_last,
        is_locked=has_lock & (room_index == locked_room),
        key=key_cell,
        orb=orb,
        block=_mask_cell(has_puzzle, inner_cells[0]),
        plate=_mask_cell(has_puzzle, inner_cells[1]),
        pillars=_mask_cell(has_pillar[:, None], inner_cells),
    )


def _sample_integers(key: Key, stream: jax.typing.ArrayLike, *shape: int) -> jax.Array:
    return prevent_fusion(chance.below(chance.fold(key, stream), _SAMPLE_RANGE, shape))


def _select_central_cell(sample: Scalar, *, side: int) -> Cell:
    """Map `sample` to a cell of the centered square of width `side`."""
    return (ROOM_SIZE - side) // 2 + jnp.stack([sample // side % side, sample % side])


def _mask_cell(is_present: jax.Array, cell: Cell) -> Cell:
    return jnp.where(is_present, cell, NO_CELL)
