"""Parses and formats grid worlds written as text."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from verve_py.spaces.tree import check_count
from verve_py.storage.text import read_text
from verve_py.tabular.arrays import BoolArray, FloatArray, IntArray
from verve_py.tabular.mdp.moves import ARROWS, MOVES

MAX_CELLS = 25_000_000
MAX_ROWS = 1_000_000
MAX_CHARACTERS = 2 * MAX_CELLS

_ROW_PATTERN = re.compile(r"[^/\s](?:[^/\r\n]*[^/\s])?")
_UNKNOWN_SYMBOL_PATTERN = re.compile("[^*ORpS]")
_CANONICAL_SYMBOLS = str.maketrans("oOrRpPsS#.gG", "OORRppSSO*RR")
_LEGEND = "* or . (free), O or # (wall), R or G (reward, +1), p (penalty, -1) or S (start)"


@dataclass(frozen=True, eq=False)
class GridMap:
    """A rectangular grid world. The cells that are not walls are the states, in row-major order."""

    cells: npt.NDArray[np.str_]  # (rows, columns) of "*", "O", "R", "p" and "S".

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Parse the text file at `path`. Invalid content raises a ValueError that names `path`."""
        try:
            return cls.parse(read_text(path, MAX_CHARACTERS))
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse rows that are separated by newlines or slashes, as in `***R / *O*p / ****`."""
        check_count("characters in the map", len(text), MAX_CHARACTERS)
        text = text.removeprefix("\ufeff").translate(_CANONICAL_SYMBOLS)
        rows: list[str] = []
        for row_match in _ROW_PATTERN.finditer(text):
            row, offset = row_match[0], row_match.start()
            if unknown := _UNKNOWN_SYMBOL_PATTERN.search(row):
                message = f"unknown character {unknown[0]!r}. Use {_LEGEND}."
                raise _build_parse_error(text, offset + unknown.start(), message)
            if rows and len(row) != len(rows[0]):
                message = f"this row has {len(row)} cells, but the first has {len(rows[0])}."
                raise _build_parse_error(text, offset + min(len(row), len(rows[0])), message)
            rows.append(row)
            check_count("rows in the map", len(rows), MAX_ROWS)
            check_count("cells in the map", len(rows) * len(row), MAX_CELLS)
        if (second_start := text.find("S", text.find("S") + 1)) >= 0:
            raise _build_parse_error(text, second_start, "the map already has a start.")
        if not any(row.strip("O") for row in rows):
            raise ValueError(f"The map has no free cell. Use {_LEGEND}.")
        return cls(np.array(rows).view("U1").reshape(len(rows), -1))

    @cached_property
    def passable(self) -> BoolArray:
        """(rows, columns): whether each cell is not a wall."""
        return np.asarray(self.cells != "O")

    @cached_property
    def terminal_rewards(self) -> FloatArray:
        """(states,): +1 or -1 where the episode terminates, otherwise 0."""
        symbols = self.cells[self.passable]
        return np.asarray((symbols == "R").astype(float) - (symbols == "p"))

    @cached_property
    def start(self) -> int:
        """The state marked S, or else the first free cell of the lowest row that has one."""
        symbols, rows = self.cells[self.passable], np.nonzero(self.passable)[0]
        return int(np.argmax(np.where(symbols == "S", np.inf, (symbols == "*") * (rows + 1))))

    def compute_next_states(self) -> IntArray:
        """Return the (states, 4) result of each move. A blocked move keeps the state."""
        states = np.arange(np.count_nonzero(self.passable), dtype=np.int32)
        state_grid = np.pad(self.spread(states, fill=-1).astype(np.int32), 1, constant_values=-1)
        rows, columns = np.nonzero(self.passable)
        neighbours = [state_grid[rows + 1 + down, columns + 1 + right] for down, right in MOVES]
        return np.stack([np.where(state < 0, states, state) for state in neighbours], axis=1)

    def spread(self, per_state: npt.ArrayLike, fill: float | str = np.nan) -> npt.NDArray[Any]:
        """Scatter one entry per state into a (rows, columns) array, with `fill` on the walls."""
        entries = np.asarray(per_state)
        grid = np.full(self.cells.shape, fill, np.result_type(entries, np.asarray(fill).dtype))
        grid[self.passable] = entries
        return grid

    def format_policy(self, policy: npt.ArrayLike) -> str:
        """Return the map with the arrow of `policy` on each free cell."""
        arrows = np.array(list(ARROWS))[np.asarray(policy)]
        symbols = np.where(self.terminal_rewards == 0, arrows, self.cells[self.passable])
        return "\n".join(map("".join, self.spread(symbols, fill="O")))

    def format_values(self, values: npt.ArrayLike, digits: int = 3) -> str:
        """Return `values` in aligned columns, with O for a wall."""
        labels = self.spread(np.char.mod(f"%.{digits}f", np.asarray(values)), fill="O")
        return "\n".join(map("  ".join, np.char.rjust(labels, np.char.str_len(labels).max())))


def _build_parse_error(text: str, offset: int, message: str) -> ValueError:
    prefix = text[:offset].replace("\r\n", "\n").replace("\r", "\n")
    line, column = prefix.count("\n") + 1, len(prefix) - prefix.rfind("\n")
    return ValueError(f"Line {line}, column {column}: {message}")
