"""The four hot plates: reward -1 per step until a goal edge, from a uniformly random cell."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from verve_py.core import chance
from verve_py.core.chance import Key
from verve_py.task import Tick
from verve_tasks.grid import Board, GridState, GridTask, create_border_walls

_SIDE_LENGTH = 20


@dataclass(frozen=True)
class HotPlate(GridTask):
    """Reach the nearer end of a strip of 20 cells."""

    row_count: ClassVar[int] = 1
    is_signaled: ClassVar[bool] = False  # If true, only the edge with index `cue` is a goal.

    time_limit = 200
    episodes = 31
    measure = "steps"
    optimum = 4.5

    @cached_property
    def board(self) -> Board:
        y, x = np.indices((self.row_count, _SIDE_LENGTH))
        edges = np.stack([x == 0, x == _SIDE_LENGTH - 1, y == 0, y == _SIDE_LENGTH - 1])
        edges = edges if self.row_count > 1 else edges[:2]
        goals = edges if self.is_signaled else np.any(edges, axis=0, keepdims=True)
        return Board.from_goals(goals, create_border_walls(self.row_count, _SIDE_LENGTH))

    def reset(self, key: Key) -> tuple[GridState, Tick]:
        cue, y, x = (
            chance.below(chance.fold(key, axis), size)
            for axis, size in enumerate(self.board.goals.shape)
        )
        return self.move_to(x, y, cue)


class SignaledHotPlate(HotPlate):
    """Reach the end of a strip that a cue sensor indicates."""

    is_signaled = True
    episodes = 81
    optimum = 9.5


class HotPlate2D(HotPlate):
    """Reach the nearest edge of a 20x20 grid."""

    row_count = _SIDE_LENGTH
    episodes = 301
    optimum = 2.85


class SignaledHotPlate2D(HotPlate):
    """Reach the edge of a 20x20 grid that a cue sensor indicates."""

    row_count = _SIDE_LENGTH
    is_signaled = True
    episodes = 1601
    optimum = 9.5
