"""Generators of text maps: open maps for the solvers, and dungeons for the explorer."""

import numpy as np

from verve_py.spaces.specs import parse_integer

MIN_SIZE, MAX_SIZE = 12, 500

_CELLS_PER_TRAP = 2_000


def generate_open_map(size: int, seed: int) -> str:
    """Return a square map with 20% walls and three terminal cells each of reward +1 and -1."""
    rng = np.random.default_rng(seed)
    cells = np.where(rng.random(size * size) < 0.2, "O", "*")
    cells[rng.choice(np.flatnonzero(cells == "*"), 6, replace=False)] = list("RRRppp")
    return "\n".join(map("".join, cells.reshape(size, size)))


def generate_dungeon_map(size: int, seed: int, room_size: int | None = None) -> str:
    """Return a square text map (O wall, * floor, p trap, S start) whose floor is connected.

    It uses binary space partitioning: each leaf contains a room, and a corridor one or two cells
    wide joins the halves of each split. Rooms are about `room_size` cells wide: by default 20, like
    the first room of the explorer's paper, and down to 10 in a small map.
    """
    size = parse_integer("size", size, MIN_SIZE, MAX_SIZE)
    min_leaf_size = max(7, round(0.7 * (room_size or min(size // 6, 20))))
    rng, is_floor = np.random.default_rng(seed), np.zeros((size, size), bool)

    def partition_region(low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
        """Carve the rooms and corridors from `low` to `high`. Return one cell of each room."""
        sides = high - low
        axis = sides.argmax()
        if sides[axis] <= rng.integers(2 * min_leaf_size, round(3.4 * min_leaf_size) + 1):
            room_start = low + 1 + rng.integers(sides // 5 + 1)
            room_stop = high - 1 - rng.integers(sides // 5 + 1)
            is_floor[room_start[0] : room_stop[0], room_start[1] : room_stop[1]] = True
            return [rng.integers(room_start, room_stop - 1)]
        split = rng.integers(low[axis] + min_leaf_size, high[axis] - min_leaf_size + 1)
        is_split_axis = np.arange(2) == axis
        halves = (
            partition_region(low, np.where(is_split_axis, split, high)),
            partition_region(np.where(is_split_axis, split, low), high),
        )
        distances = np.abs(np.array(halves[0])[:, None] - np.array(halves[1])).sum(axis=2)
        index, other_index = np.unravel_index(distances.argmin(), distances.shape)
        (row, column), (other_row, other_column) = halves[0][index], halves[1][other_index]
        width = rng.integers(1, 3)
        (top, bottom), (left, right) = sorted((row, other_row)), sorted((column, other_column))
        is_floor[row : row + width, left : right + width] = True
        is_floor[top : bottom + 1, other_column : other_column + width] = True
        return halves[0] + halves[1]

    start = partition_region(np.zeros(2, int), np.full(2, size))[0]
    cells = np.where(is_floor, "*", "O")
    cells[tuple(start)] = "S"
    remaining_traps = max(is_floor.sum() // _CELLS_PER_TRAP, 1)
    for row, column in rng.permutation(np.argwhere(is_floor)):
        # A trap whose eight neighbors are floor cannot disconnect the map.
        if remaining_traps and (cells[row - 1 : row + 2, column - 1 : column + 2] == "*").all():
            cells[row, column], remaining_traps = "p", remaining_traps - 1
    return "\n".join(map("".join, cells))
