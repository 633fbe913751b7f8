"""Validates the scalar arguments of a step: reward, termination flags and `dt`."""

import reprlib
from math import fsum, nan
from typing import Any

import numpy as np

FLOAT32_MAX = float(np.finfo(np.float32).max)


def parse_number(field: str, value: Any) -> float:
    """Return `value` as a float in float32's range, or raise a ValueError that names `field`."""
    try:
        number = fsum((value,))  # Unlike float(), this rejects strings.
    except (TypeError, ValueError, OverflowError):
        number = nan
    if not -FLOAT32_MAX <= number <= FLOAT32_MAX:
        raise ValueError(
            f"{field} must be a finite number within ±3.4e38, got {reprlib.repr(value)}."
        )
    return number


def parse_bool(field: str, value: Any) -> bool:
    """Return `value` as a bool, or raise a ValueError that names `field`."""
    if not (type(value) is np.bool_ or (getattr(value, "ndim", 0) == 0 and value in (0, 1))):
        raise ValueError(f"{field} must be True or False, got {reprlib.repr(value)}.")
    return bool(value)


def parse_dt(dt: Any) -> float:
    """Return the step duration `dt` as a non-negative float, or raise ValueError."""
    seconds = parse_number("dt", dt)
    if seconds < 0:
        raise ValueError(f"dt must be 0 or more seconds, got {dt}.")
    return seconds
