"""The four moves on a grid, and their stochastic deviation."""

from dataclasses import dataclass

import numpy as np

from verve_py.tabular.arrays import FloatArray, parse_fraction

MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))  # Up, down, left, right, as (row, column) offsets.
ARROWS = "^v<>"

_CLOCKWISE = np.array([3, 2, 0, 1])  # Each move, rotated by 90 degrees.


@dataclass(frozen=True)
class Slip:
    """The probabilities that a move goes left, right or back, relative to its direction."""

    left: float = 0.1
    right: float = 0.1
    back: float = 0.0

    def __post_init__(self) -> None:
        total = sum(parse_fraction(f"slip.{name}", value) for name, value in vars(self).items())
        if total > 1 + 1e-9:
            raise ValueError(f"The slip probabilities sum to {total:g}, which is more than 1.")

    @classmethod
    def from_value(cls, slip: "float | Slip") -> "Slip":
        """Accept a `Slip`, or a probability that is split evenly between left and right."""
        if isinstance(slip, Slip):
            return slip
        side_probability = parse_fraction("slip", slip) / 2
        return cls(left=side_probability, right=side_probability)

    @property
    def move_probabilities(self) -> FloatArray:
        """(4, 4): the probability of each actual move, indexed by [intended, actual]."""
        quarter_turn = np.eye(4)[_CLOCKWISE]
        forward = max(1 - self.left - self.right - self.back, 0.0)
        rotations = [np.linalg.matrix_power(quarter_turn, turn_count) for turn_count in range(4)]
        return np.tensordot((forward, self.right, self.back, self.left), rotations, axes=1)
