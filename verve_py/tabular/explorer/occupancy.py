"""The explorer's occupancy grid, inferred from the positions at which its moves end.

A move that leaves the position unchanged hit a wall, but it may have slipped, so the wall's
direction is uncertain. Each collision adds a log-likelihood ratio, the evidence, to every cell that
it could have hit. This is Wald's sequential probability ratio test, so a free cell reaches the
threshold with a probability of at most `FALSE_WALL_PROBABILITY`.
"""

import math
from enum import IntEnum

import numpy as np

from verve_py.tabular.mdp.moves import MOVES, Slip

FALSE_WALL_PROBABILITY = 1e-7
_EVIDENCE_THRESHOLD = -math.log(FALSE_WALL_PROBABILITY)

Position = tuple[int, int]


class Cell(IntEnum):
    UNKNOWN = 0
    VISITED = 1
    WALL = 2
    TRAP = 3


class OccupancyGrid:
    """Its arrays have a border of walls, so the level's cell (0, 0) has the index (1, 1)."""

    def __init__(self, shape: tuple[int, int], slip: Slip) -> None:
        self.cells = np.pad(np.zeros(shape, np.int8), 1, constant_values=Cell.WALL)
        self.wall_evidence = np.zeros(self.cells.shape, np.float32)
        self.version = 0  # Incremented on every change to either array.
        self._move_probabilities: list[list[float]] = slip.move_probabilities.tolist()
        self._collision_counts: dict[Position, list[int]] = {}  # By source cell, then by move.
        self._evidence_by_source: dict[Position, list[float]] = {}  # Then by the wall's direction.
        # The latest move, and its consecutive collisions' evidence against a visited cell.
        self._blocked_move, self._blocked_evidence = 0, 0.0
        self._inferred_walls: dict[Position, Cell] = {}  # With the type that each cell had before.

    def set_slip(self, slip: Slip) -> None:
        """Replace the slip model, and infer the walls again from the recorded collisions."""
        self._move_probabilities = slip.move_probabilities.tolist()
        for position, previous_type in self._inferred_walls.items():
            self.cells[position] = previous_type
        self._inferred_walls.clear()
        self._evidence_by_source.clear()
        self._blocked_evidence = 0.0
        self.version += 1
        for position in self._collision_counts:
            self._update_evidence(position)

    def mark_cell(self, position: Position, cell_type: Cell) -> None:
        """Record an observed `cell_type`, which overrides any inferred one."""
        self._blocked_evidence = 0.0
        self._inferred_walls.pop(position, None)
        if self.cells[position] != cell_type:
            self.cells[position] = cell_type
            self.version += 1
            for neighbour in list_neighbours(position):
                if neighbour in self._collision_counts:
                    self._update_evidence(neighbour)

    def record_collision(self, position: Position, move: int) -> None:
        """Record that `move` left `position` unchanged."""
        self._collision_counts.setdefault(position, [0] * 4)[move] += 1
        self._update_evidence(position)
        target = list_neighbours(position)[move]
        if self.cells[target] == Cell.VISITED:
            # The cell was free, but a door may have closed, so only consecutive collisions count.
            previous = self._blocked_evidence if self._blocked_move == move else 0.0
            evidence = min(self._compute_evidence(position, move, move), _EVIDENCE_THRESHOLD / 3)
            self._blocked_move, self._blocked_evidence = move, previous + evidence
            if self._blocked_evidence > _EVIDENCE_THRESHOLD:
                self.cells[target], self._inferred_walls[target] = Cell.WALL, Cell.VISITED
                self.version += 1

    def _compute_evidence(self, position: Position, move: int, direction: int) -> float:
        """Return one collision's log-likelihood ratio for a wall in `direction`."""
        probabilities = self._move_probabilities[move]
        other_wall_probability = sum(
            probabilities[other]
            for other, neighbour in enumerate(list_neighbours(position))
            if other != direction and self.cells.item(neighbour) in (Cell.UNKNOWN, Cell.WALL)
        )
        if not probabilities[direction]:
            return 0.0
        if not other_wall_probability:
            return _EVIDENCE_THRESHOLD
        return math.log1p(probabilities[direction] / other_wall_probability)

    def _update_evidence(self, position: Position) -> None:
        """Recompute the evidence that the collisions at `position` give its unknown neighbours."""
        collision_counts = self._collision_counts[position]
        evidence = self._evidence_by_source.setdefault(position, [0.0] * 4)
        for direction, candidate in enumerate(list_neighbours(position)):
            if self.cells.item(candidate) != Cell.UNKNOWN:
                continue
            evidence[direction] = sum(
                count * self._compute_evidence(position, move, direction)
                for move, count in enumerate(collision_counts)
                if count
            )
            total_evidence = sum(
                self._evidence_by_source[source][move ^ 1]  # Opposite moves differ in the low bit.
                for move, source in enumerate(list_neighbours(candidate))
                if source in self._evidence_by_source
            )
            self.wall_evidence[candidate] = total_evidence
            self.version += 1
            if total_evidence >= _EVIDENCE_THRESHOLD:
                self.cells[candidate], self._inferred_walls[candidate] = Cell.WALL, Cell.UNKNOWN


def list_neighbours(position: Position) -> list[Position]:
    """Return the adjacent cells, in the order of `MOVES`."""
    return [(position[0] + down, position[1] + right) for down, right in MOVES]
