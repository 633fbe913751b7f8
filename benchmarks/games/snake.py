"""Snake on a 10x10 grid, with egocentric sensors and relative turns."""

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from benchmarks.games.base import Game, make_array, make_box, to_xy

GRID_SIZE = 10
CELLS = [complex(x, y) for x in range(GRID_SIZE) for y in range(GRID_SIZE)]
TURNS = (1j, 1, -1j)  # Left, straight, right.


class Snake(Game):
    """Food gives reward 1. A collision gives -1 and terminates the episode.

    With `discrete=True` the sensors are three free-cell flags and the signs of the food offset
    plus 1, so many states share one observation.
    """

    # Free cells in each direction of `TURNS`, the food offset (ahead, left), and the length.
    observation_space = make_box(*[(0, 9)] * 3, *[(-9, 9)] * 2, (3, GRID_SIZE**2))
    action_space = Discrete(3)

    def __init__(self, discrete: bool = False) -> None:
        self.discrete = discrete
        if discrete:
            self.observation_space = MultiDiscrete([2, 2, 2, 3, 3])
        super().__init__()

    def reset_state(self) -> None:
        self.body, self.direction = [5 + 5j, 4 + 5j, 3 + 5j], 1 + 0j
        self._spawn_food()

    def _spawn_food(self) -> None:
        self.food = self.rng.choice([cell for cell in CELLS if cell not in self.body])

    def _is_blocked(self, cell: complex) -> bool:
        is_inside = 0 <= cell.real < GRID_SIZE and 0 <= cell.imag < GRID_SIZE
        return not is_inside or cell in self.body[:-1]  # The tail vacates its cell.

    def _count_free_cells(self, direction: complex) -> int:
        cell_count = 0
        while not self._is_blocked(self.body[0] + (cell_count + 1) * direction):
            cell_count += 1
        return cell_count

    def apply_action(self, action: int) -> tuple[float, bool]:
        self.direction *= TURNS[action]
        head = self.body[0] + self.direction
        if self._is_blocked(head):
            return -1, True
        self.body.insert(0, head)
        if head == self.food:
            self._spawn_food()
            return 1, False
        self.body.pop()
        return 0, False

    def get_observation(self) -> np.ndarray:
        free_counts = [self._count_free_cells(self.direction * turn) for turn in TURNS]
        food = to_xy((self.food - self.body[0]) / self.direction)
        if self.discrete:
            return np.sign([*free_counts, *food]).astype(np.int64) + np.array([0, 0, 0, 1, 1])
        return make_array(*free_counts, *food, len(self.body))

    def get_scripted_action(self, obs: np.ndarray) -> int:
        """Return the unblocked move that ends nearest to the food."""
        food = complex(*obs[3:5]) - (1 + 1j if self.discrete else 0)
        return min(range(3), key=lambda index: (obs[index] == 0, abs(food - TURNS[index])))
