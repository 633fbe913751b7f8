"""The specs that declare one scalar sensor or one action head."""

import math
import numbers
from dataclasses import dataclass, fields, replace
from typing import Any

MAX_VALUES = 2**24  # float32 represents every integer up to this.
OPEN_BOUND = 1e30  # A bound of this magnitude, such as infinity or the maximum float, means none.


@dataclass(frozen=True)
class Continuous:
    """A real number. A sensor may be unbounded; an action or a circular sensor may not.

    `resolution` is the number of values that the agent should distinguish across the range.
    """

    low: float | None = None
    high: float | None = None
    circular: bool = False
    resolution: int | None = None

    def __post_init__(self) -> None:
        low, high = _parse_bound("low", self.low, -1), _parse_bound("high", self.high, 1)
        if low is not None and high is not None and low >= high:
            raise ValueError(f"low must be below high, got low={low} and high={high}.")
        if self.circular not in (False, True):
            raise ValueError(f"circular must be True or False, got {self.circular!r}.")
        if self.circular and (low is None or high is None):
            raise ValueError("A circular range needs both low and high, the ends that meet.")
        object.__setattr__(self, "low", low)
        object.__setattr__(self, "high", high)
        object.__setattr__(self, "circular", bool(self.circular))
        if self.resolution is not None:
            resolution = parse_integer("resolution", self.resolution, 1, MAX_VALUES)
            object.__setattr__(self, "resolution", resolution)

    def __repr__(self) -> str:
        arguments = (
            f"{field.name}={value}"
            for field in fields(self)
            if (value := getattr(self, field.name)) is not field.default
        )
        return f"Continuous({', '.join(arguments)})"


@dataclass(frozen=True)
class Discrete:
    """A categorical value: one of `size` unordered values, numbered from 0."""

    size: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", parse_integer("size", self.size, 1, MAX_VALUES))


Spec = Continuous | Discrete


def remove_bounds(sensor: Spec) -> Spec:
    """Drop the bounds for an agent that learns them, so that editing one needs no recompilation."""
    if isinstance(sensor, Discrete) or sensor.circular:
        return sensor
    return replace(sensor, low=None, high=None)


def parse_integer(field: str, value: Any, minimum: int, maximum: int) -> int:
    """Return `value` as a plain int, or raise a ValueError that names `field`."""
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (is_integer and minimum <= value <= maximum):
        raise ValueError(
            f"{field} must be a whole number from {minimum} to {maximum:,}, got {value!r}."
        )
    return int(value)


def _parse_bound(field: str, value: float | None, sign: int) -> float | None:
    """Return the bound, or None if it is open. `sign` is -1 for low and 1 for high."""
    if value is None:
        return None
    try:
        number = math.fsum([value])  # Unlike float(), this rejects strings.
    except (TypeError, OverflowError):
        number = math.nan
    if number * sign >= OPEN_BOUND:
        return None
    if not abs(number) < OPEN_BOUND:
        raise ValueError(f"{field} must be a number within ±{OPEN_BOUND} or None, got {value!r}.")
    return number
