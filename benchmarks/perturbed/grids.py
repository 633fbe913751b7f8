"""Grid worlds that test exploration. Cells are complex numbers, x + yj."""

import random
from collections import deque

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete, Tuple

from benchmarks.games.base import DIRECTIONS, BaseEnv, make_array, make_box, to_xy


class Grid(BaseEnv):
    """Move in four directions from `start_cell` to the far corner, which gives reward 1.

    Every other step gives `step_reward`. The observation is (x, y): integers, or with `continuous`
    the cell's center as floats.
    """

    width: int
    height: int
    start_cell = 0j
    action_space = Discrete(4)

    def __init__(self, *, continuous: bool = False, step_reward: float = 0.0) -> None:
        self.observation_space = (
            make_box((0, self.width), (0, self.height))
            if continuous
            else MultiDiscrete([self.width, self.height])
        )
        super().__init__()
        self.continuous, self.step_reward = continuous, step_reward
        self.cells = {complex(x, y) for x in range(self.width) for y in range(self.height)}
        self.goal = complex(self.width - 1, self.height - 1)

    def can_move(self, cell: complex, next_cell: complex) -> bool:
        return next_cell in self.cells

    def find_shortest_path(self) -> list[int]:
        """Return the actions of a shortest path from `start_cell` to the goal."""
        paths, frontier = {self.start_cell: []}, deque([self.start_cell])
        while self.goal not in paths:
            cell = frontier.popleft()
            for action, move in enumerate(DIRECTIONS):
                if cell + move not in paths and self.can_move(cell, cell + move):
                    paths[cell + move] = [*paths[cell], action]
                    frontier.append(cell + move)
        return paths[self.goal]

    def reset_state(self) -> None:
        self.cell = self.start_cell

    def apply_action(self, action: int) -> tuple[float, bool]:
        if self.can_move(self.cell, next_cell := self.cell + DIRECTIONS[action]):
            self.cell = next_cell
        return (1, True) if self.cell == self.goal else (self.step_reward, False)

    def get_observation(self) -> np.ndarray:
        if self.continuous:
            return make_array(*to_xy(self.cell + 0.5 + 0.5j))
        return np.array(to_xy(self.cell), np.int64)


class Maze(Grid):
    """A 20x20 maze, seeded by `layout`, whose only path to the goal is over 100 steps long."""

    width = height = 20
    time_limit = 2000

    def __init__(
        self, layout: int = 0, *, continuous: bool = False, step_reward: float = 0.0
    ) -> None:
        super().__init__(continuous=continuous, step_reward=step_reward)
        layout_rng = random.Random(layout)
        self._carve_passages(layout_rng)
        while len(self.find_shortest_path()) <= 100:
            self._carve_passages(layout_rng)

    def _carve_passages(self, layout_rng: random.Random) -> None:
        """Generate the passages by randomized depth-first search, which gives long corridors."""
        self.passages: set[tuple[complex, complex]] = set()
        path, unvisited = [self.start_cell], self.cells - {self.start_cell}
        while unvisited:
            cell = path[-1]
            if neighbors := [cell + move for move in DIRECTIONS if cell + move in unvisited]:
                path.append(next_cell := layout_rng.choice(neighbors))
                unvisited.remove(next_cell)
                self.passages |= {(cell, next_cell), (next_cell, cell)}
            else:
                path.pop()

    def can_move(self, cell: complex, next_cell: complex) -> bool:
        return (cell, next_cell) in self.passages


class BlockableMaze(Grid):
    """A wall with a gap at each end: 10 steps through the near one, 16 through the far one.

    After the blocking maze of Sutton (1990).
    """

    width, height, start_cell = 9, 6, 3 + 0j

    def __init__(self, *, continuous: bool = False, step_reward: float = 0.0) -> None:
        super().__init__(continuous=continuous, step_reward=step_reward)
        self.cells -= {complex(x, 2) for x in range(1, 8)}

    def block_short_path(self) -> None:
        """Close the near gap permanently. An agent that is in it can still leave."""
        self.cells.discard(8 + 2j)


class NoisyCorner(Grid):
    """The noisy-TV problem: an open 15x15 grid with a noisy 3x3 corner near the start.

    Four extra sensors are 0.5, except in that corner, where they are uniform in [0, 1].
    `noisy=False` keeps them constant there too, as a control.
    """

    width, height, start_cell = 15, 15, 3 + 1j

    def __init__(
        self, *, noisy: bool = True, continuous: bool = False, step_reward: float = 0.0
    ) -> None:
        super().__init__(continuous=continuous, step_reward=step_reward)
        self.observation_space = Tuple((self.observation_space, make_box(*[(0, 1)] * 4)))
        self.noisy = noisy

    def is_in_corner(self) -> bool:
        return max(to_xy(self.cell)) < 3

    def get_observation(self) -> tuple[np.ndarray, np.ndarray]:
        is_noisy = self.noisy and self.is_in_corner()
        return super().get_observation(), make_array(
            *[self.rng.random() if is_noisy else 0.5 for _ in range(4)]
        )
