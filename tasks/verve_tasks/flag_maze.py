"""The flag maze of Chen and Jeong's reinforcement learning exercise (2017)."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import numpy.typing as npt

from verve_tasks.finite import FiniteTask

if TYPE_CHECKING:
    from verve_py.tabular import MDP

_MAP = ("S#A#G", ".....", "#...#", "B.#C#")
_FLAG_SETS = ("", "A", "B", "C", "AB", "AC", "BC", "ABC")
# The (row, column) of each open cell, in column-major order.
_CELLS = [(row, column) for column in range(5) for row in range(4) if _MAP[row][column] != "#"]


@dataclass(frozen=True)
class FlagMaze(FiniteTask):
    """Collect three flags on a slippery floor; the exit rewards 1 for each."""

    time_limit = 1_000
    episodes = 300
    optimum = 3.0
    seconds_per_step = 0.2

    @staticmethod
    def state(row: int, column: int, flags: str = "") -> int:
        """Return the state index: 8 * the cell index + the index of `flags`, such as "AC"."""
        flag_set = "".join(sorted(set(flags.upper())))
        if (row, column) not in _CELLS or flag_set not in _FLAG_SETS:
            raise ValueError(
                f"There is no state at row {row}, column {column} with the flags {flags!r}."
            )
        return len(_FLAG_SETS) * _CELLS.index((row, column)) + _FLAG_SETS.index(flag_set)

    @staticmethod
    def describe(state: int) -> tuple[int, int, str]:
        """Return the (row, column, flags) of a state index. The inverse of `state`."""
        if state not in range(len(_CELLS) * len(_FLAG_SETS)):
            raise ValueError(f"state must be from 0 to 111, got {state!r}.")
        cell_index, flag_index = divmod(int(state), len(_FLAG_SETS))
        return *_CELLS[cell_index], _FLAG_SETS[flag_index]

    @cached_property
    def mdp(self) -> "MDP":
        from verve_py.tabular import MDP, MOVES, Outcomes, Slip

        probabilities = Slip(left=0, right=0.1).move_probabilities
        state_count = len(_CELLS) * len(_FLAG_SETS)
        transitions = [
            (
                state,
                action,
                probabilities[action, direction],
                *self._compute_transition(state, *MOVES[direction]),
            )
            for state in range(state_count)
            for action, direction in np.argwhere(probabilities)
        ]
        outcomes = Outcomes(*map(np.array, zip(*transitions, strict=True)))
        return MDP.from_outcomes(outcomes, (state_count, len(MOVES)), 0.95, start=self.state(0, 0))

    def render_cells(self, state: int) -> npt.NDArray[np.str_]:
        row, column, flags = self.describe(state)
        cells = np.array([list(line) for line in _MAP])
        cells[np.isin(cells, ["S", *flags])] = "."
        cells[row, column] = "@"
        return cells

    def _compute_transition(
        self, state: int, row_delta: int, column_delta: int
    ) -> tuple[int, float, bool]:
        """Return (next state, reward, terminated) for one move without slip."""
        row, column, flags = self.describe(state)
        if _MAP[row][column] == "G":
            return state, 0.0, True
        if (row + row_delta, column + column_delta) not in _CELLS:
            return state, 0.0, False
        target = _MAP[row + row_delta][column + column_delta]
        next_state = self.state(
            row + row_delta, column + column_delta, flags + (target if target in "ABC" else "")
        )
        return next_state, float(len(flags) * (target == "G")), target == "G"
