"""An agent that maps an unknown level (Ganzhorn and de Beaumont 2004)."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import numpy.typing as npt
import scipy  # `scipy.ndimage` then loads on first use, which keeps this import fast.

from verve_py.spaces.specs import parse_integer
from verve_py.tabular.arrays import IntArray
from verve_py.tabular.compilation import put_on_device
from verve_py.tabular.explorer.occupancy import Cell, OccupancyGrid, Position, list_neighbours
from verve_py.tabular.explorer.planning import NO_MOVE, LocalPolicy, plan_policy
from verve_py.tabular.explorer.slip_estimator import SlipEstimator
from verve_py.tabular.mdp.moves import ARROWS, Slip

MAX_SIDE_LENGTH = 2_000

_MIN_PLANNING_RADIUS = 10
_CELL_SYMBOLS = "+*OX"  # In the order of `Cell`.
_ORIGIN = (1, 1)  # The level's cell (0, 0), in the coordinates of the occupancy grid.


class Explorer:
    """Visits every reachable cell of a grid of `shape` (rows, columns). Call `update` once a move.

    `slip` is the initial model of the game's movement. It is re-estimated if moves contradict it.
    """

    def __init__(self, shape: tuple[int, int], *, slip: float | Slip = 0.2) -> None:
        if np.shape(shape) != (2,):
            raise ValueError(f"shape must be (rows, columns), got {shape!r}.")
        row_count, column_count = (
            parse_integer("Each entry of shape", length, 1, MAX_SIDE_LENGTH) for length in shape
        )
        self.shape = row_count, column_count
        slip = Slip.from_value(slip)
        self._grid = OccupancyGrid(self.shape, slip)
        self._move_probabilities = put_on_device(slip.move_probabilities.astype(np.float32))
        self._slip_estimator = SlipEstimator(slip)
        self._position: Position | None = None
        self._move: int | None = None
        # The frontier is usually close, so the planning window grows only if it contains none.
        self._radii = [_MIN_PLANNING_RADIUS]
        while 2 * self._radii[-1] <= max(self.shape):
            self._radii.append(3 * self._radii[-1])
        # Import and compile now, so that `update` never does.
        self._has_frontier(_ORIGIN)
        for radius in self._radii:
            self._local_policy = self._plan_policy(_ORIGIN, radius, max_sweeps=0)

    def update(
        self,
        position: Sequence[int],
        *,
        hit: Sequence[int] | None = None,
        trap: Sequence[int] | None = None,
    ) -> int | None:
        """Take the (row, column) where the last move ended, and return the next move.

        Moves 0 to 3 are up, down, left and right. None means that exploration is complete.
        An unchanged `position` indicates a collision; passing the wall cell as `hit` saves steps.
        If the move entered a trap, pass that cell as `trap` and the respawn cell as `position`.
        """
        current = self._parse_position("position", position)
        reported = {
            Cell.WALL: None if hit is None else self._parse_position("hit", hit, margin=1),
            Cell.TRAP: None if trap is None else self._parse_position("trap", trap),
        }
        if current in reported.values():
            raise ValueError(f"position {tuple(position)} must differ from hit and trap.")
        self._update_slip(reported[Cell.TRAP] or current)
        for cell_type, cell in reported.items():
            if cell:
                self._grid.mark_cell(cell, cell_type)
        if current == self._position and self._move is not None and not any(reported.values()):
            self._grid.record_collision(current, self._move)
        else:
            self._grid.mark_cell(current, Cell.VISITED)
        self._position, self._move = current, self._select_move(current)
        # Beside a trap, cells are probed by slipping. If that slip never occurs, they are falsely
        # marked as walls, so they must be probed directly before exploration ends.
        should_verify = self._move is None and (self._grid.cells == Cell.TRAP).any()
        if should_verify and (slip := self._slip_estimator.cap_unobserved_slips()):
            self._set_slip(slip)
            self._move = self._select_move(current)
        return self._move

    @property
    def cells(self) -> npt.NDArray[np.int8]:
        """A copy of the occupancy grid, as `Cell` values."""
        return self._grid.cells[1:-1, 1:-1].copy()

    def policy(self) -> IntArray:
        """Plan over the whole level. Return the best move from each visited cell, and else -1."""
        max_sweeps = 0
        if self._position is not None and self._has_frontier(self._position):
            max_sweeps = 4 * int((self._grid.cells == Cell.VISITED).sum()) + 1000
        policy = self._plan_policy(_ORIGIN, self._radii[-1], max_sweeps, converge_all=True)
        return policy.moves[1:-1, 1:-1].copy()

    def text(self) -> str:
        """Format the map beside the policy: + unknown, * visited, O wall, X trap, @ explorer."""
        symbols, moves = np.array(list(_CELL_SYMBOLS))[self.cells], self.policy()
        arrows = np.where(moves == NO_MOVE, symbols, np.array(list(ARROWS))[moves])
        if self._position is not None:
            symbols[self._position[0] - 1, self._position[1] - 1] = "@"
        return "\n".join(
            f"{''.join(map_row)}  {''.join(policy_row)}"
            for map_row, policy_row in zip(symbols, arrows, strict=True)
        )

    def _update_slip(self, destination: Position) -> None:
        """Record that the last move ended at `destination`, and adopt any new slip estimate."""
        if self._position is None or self._move is None:
            return
        neighbours = list_neighbours(self._position)
        actual_move = neighbours.index(destination) if destination in neighbours else None
        if actual_move is None and destination != self._position:
            return  # A teleport is not the outcome of a move.
        is_free = [self._grid.cells.item(cell) == Cell.VISITED for cell in neighbours]
        if slip := self._slip_estimator.record_move(self._move, actual_move, is_free):
            self._set_slip(slip)

    def _set_slip(self, slip: Slip) -> None:
        self._grid.set_slip(slip)
        self._move_probabilities = put_on_device(slip.move_probabilities.astype(np.float32))

    def _select_move(self, position: Position) -> int | None:
        is_current = self._local_policy.grid_version == self._grid.version
        if is_current and (move := self._local_policy.get_move(position)) != NO_MOVE:
            return move
        for radius in self._radii:
            covers_level = radius == self._radii[-1]
            if covers_level and not self._has_frontier(position):
                break
            max_sweeps = 2**24 if covers_level else 2 * radius
            self._local_policy = self._plan_policy(position, radius, max_sweeps)
            if (move := self._local_policy.get_move(position)) != NO_MOVE:
                return move
        return None

    def _plan_policy(
        self, position: Position, radius: int, max_sweeps: int, *, converge_all: bool = False
    ) -> LocalPolicy:
        return plan_policy(
            self._grid,
            self._move_probabilities,
            position,
            radius=radius,
            max_sweeps=max_sweeps,
            converge_all=converge_all,
        )

    def _has_frontier(self, position: Position) -> bool:
        """Return whether an unknown cell is reachable from `position`."""
        cells = self._grid.cells
        labels, _ = scipy.ndimage.label(cells <= Cell.VISITED)
        return bool(((labels == labels[position]) & (cells == Cell.UNKNOWN)).any())

    def _parse_position(self, name: str, cell: Sequence[int], margin: int = 0) -> Position:
        """Validate a cell of the level, and return it in the coordinates of the occupancy grid."""
        indices = list(cell) if np.iterable(cell) else []
        if len(indices) != 2 or not all(
            isinstance(index, Real) and -margin <= index < length + margin and index % 1 == 0
            for index, length in zip(indices, self.shape, strict=True)
        ):
            raise ValueError(
                f"{name} must be an integer (row, column) from (0, 0) to "
                f"({self.shape[0] - 1}, {self.shape[1] - 1}), got {cell!r}."
            )
        return int(indices[0]) + 1, int(indices[1]) + 1
