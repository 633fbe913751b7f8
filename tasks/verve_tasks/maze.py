"""Maze tasks: the two of the original Verve, and mazes parsed from text."""

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from verve_py.core.chance import Key
from verve_py.task import Tick
from verve_tasks import maze_parser
from verve_tasks.grid import MOVES, Board, GridState, GridTask
from verve_tasks.maze_parser import MazeError

_MAZE_1 = """
    rows 10
    columns 10

    e   e   e   e   e   e   e | e   e   e
    e   S   e   e   e   e   e | G   e   e
    e   e   e   e   e   e   e | e   e   e
    e   e   e   e   e   e   e | e   e   e
    e   e   e   e   e   e   e | e   e   e
    e   e   e   e   e   e   e | e   e   e
    e   e   e   e   e   e   e | e   e   e
    e   e   e   e   e   e   e | e   e   e
    e   e   e   e   e   e   e | e   e   e
    e   e   e   e   e   e   e   e   e   e
"""

_MAZE_2 = """
    rows 10
    columns 10

    e   e   e   e   e   e | e   e | e   e
    e   S   e   e | e   e | e   e | G   e
    e   e   e   e | e   e | e   e | e   e
    e   e   e   e | e   e | e   e | e   e
    e   e   e   e | e   e | e   e | e   e
    e   e   e   e | e   e | e   e | e   e
    e   e   e   e | e   e | e   e | e   e
    e   e   e   e | e   e | e   e | e   e
    e   e   e   e | e   e | e   e | e   e
    e   e   e   e | e   e   e   e   e   e
"""


@dataclass(frozen=True)
class Maze(GridTask):
    """Find the shortest path from S to G in a maze given as text."""

    drawing: str = field(repr=False)

    episodes = 51
    measure = "steps"
    goal = "reached the goal"

    def __post_init__(self) -> None:
        if self.optimum is None:
            x, y = self._parsed.start
            raise MazeError(f"no path leads from S (row {y + 1}, cell {x + 1}) to a G")

    @staticmethod
    def from_file(path: str | Path, *, continuous: bool = False) -> "Maze":
        """Read a maze file. Raises `MazeError` with the line and column of any error."""
        try:
            return Maze(maze_parser.read_maze_text(Path(path)), continuous=continuous)
        except MazeError as error:
            raise MazeError(f"{path}: {error}") from None

    @cached_property
    def _parsed(self) -> maze_parser.ParsedMaze:
        return maze_parser.parse_maze(self.drawing)

    @cached_property
    def board(self) -> Board:
        return Board.from_goals(self._parsed.goals[None], self._parsed.walls)

    @property
    def time_limit(self) -> int:
        return max(10_000, 4 * self._parsed.goals.size)  # Enough to visit every cell.

    @cached_property
    def optimum(self) -> int | None:
        """The length of the shortest path, by breadth-first search."""
        start, goals, walls = self._parsed
        distances, frontier = {start: 0}, deque([start])
        while frontier:
            x, y = frontier.popleft()
            if goals[y, x]:
                return distances[x, y]
            for dx, dy in MOVES.values():
                if not walls[2 * y + 1 + dy, 2 * x + 1 + dx] and (x + dx, y + dy) not in distances:
                    distances[x + dx, y + dy] = distances[x, y] + 1
                    frontier.append((x + dx, y + dy))
        return None

    def reset(self, key: Key) -> tuple[GridState, Tick]:
        return self.move_to(*self._parsed.start)


@dataclass(frozen=True)
class Maze1(Maze):
    """Find the shortest path around one long wall."""

    drawing: str = field(default=_MAZE_1, repr=False)


@dataclass(frozen=True)
class Maze2(Maze):
    """Find the shortest path around three long walls."""

    drawing: str = field(default=_MAZE_2, repr=False)
