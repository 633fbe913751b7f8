"""NumPy array types, fast reductions over the action axis, and validation of fractions."""

from numbers import Real
from typing import Any

import numpy as np
import numpy.typing as npt
from scipy import sparse

FloatArray = npt.NDArray[np.float64]
IntArray = npt.NDArray[np.integer[Any]]
BoolArray = npt.NDArray[np.bool_]
CSRArray = sparse.csr_array

MACHINE_EPSILON = float(np.finfo(float).eps)
MAX_INT32 = 2**31 - 1


def find_extremes(array: FloatArray) -> tuple[float, float]:
    """Return the minimum and the maximum, with a third of the call overhead of NumPy's own."""
    return array.item(array.argmin()), array.item(array.argmax())


def compute_max_norm(array: FloatArray) -> float:
    low, high = find_extremes(array)
    return max(high, -low)


def max_over_actions(per_action: FloatArray) -> FloatArray:
    """Return `per_action.max(axis=1)`, several times faster than NumPy does for short rows."""
    return np.asarray(np.ascontiguousarray(per_action.T).max(axis=0))


def any_over_actions(per_action: BoolArray) -> BoolArray:
    return np.asarray(np.ascontiguousarray(per_action.T).any(axis=0))


def parse_fraction(name: str, value: object) -> float:
    """Return `value` as a float, or raise ValueError unless it is a number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, got {value!r}.")
    return float(value)
