"""The curiosity task: tests whether an agent keeps exploring after a first, small reward."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from verve_py.core.chance import Key
from verve_py.task import Tick
from verve_tasks.grid import Board, GridState, GridTask, create_border_walls


@dataclass(frozen=True)
class Curiosity(GridTask):
    """Find a large distant reward instead of settling for small nearby ones."""

    time_limit = 100
    episodes = 81
    optimum = 87.2  # Two small rewards on the way, then steps 14 to 100 on the large one.

    @cached_property
    def board(self) -> Board:
        rewards = np.zeros((1, 10, 10), np.float32)
        rewards[0, [1, 4, 4], [4, 1, 4]] = 0.1
        rewards[0, 8, 8] = 1.0
        return Board(
            rewards, goals=np.zeros(rewards.shape, bool), walls=create_border_walls(10, 10)
        )

    def reset(self, key: Key) -> tuple[GridState, Tick]:
        return self.move_to(1, 1)
