"""Observation offsets, which keep a value such as 1e7 + 0.01 from losing precision in float32.

The agent subtracts each sensor's offset in float64. It is zero for an ordinary sensor. The public
API and the XML format call an offset an `origin`.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from verve_py.spaces.specs import Continuous, Discrete, Spec
from verve_py.spaces.tree import ScalarSpace

PROVISIONAL_STEPS = 100  # An offset taken from an observation may be discarded for this long.
_MIN_OFFSET = 1e4  # From this magnitude on, float32 cannot resolve a change of 0.001.
_MAX_OFFSET = 1e13  # Larger than a timestamp in milliseconds: an outlier or a sentinel.
_DOMINANCE_RATIO = 100  # A magnitude this many times smaller than another is negligible.


class ObservationOffsets(NamedTuple):
    values: tuple[float, ...]  # One per sensor.
    step_count: int = 0  # Learning steps so far; the offsets are final at `PROVISIONAL_STEPS`.


def get_declared_offset(sensor: ScalarSpace) -> float:
    """Return a discrete sensor's first value, or the nearer bound of a range far from zero."""
    spec = sensor.spec
    if isinstance(spec, Discrete):
        return float(sensor.start)
    bounds = [bound for bound in (spec.low, spec.high) if bound is not None]
    if len(bounds) == 2:
        nearest = min(bounds, key=abs)
        return nearest if abs(nearest) > _DOMINANCE_RATIO * (bounds[1] - bounds[0]) else 0.0
    if spec.low is not None and spec.low >= _MIN_OFFSET:
        return spec.low
    return spec.high if spec.high is not None and spec.high <= -_MIN_OFFSET else 0.0


def get_shifted_spec(sensor: ScalarSpace) -> Spec:
    """Return the spec that a pure step sees, with the declared offset subtracted."""
    spec, offset = sensor.spec, get_declared_offset(sensor)
    if isinstance(spec, Discrete) or not offset:
        return spec
    low, high = (None if bound is None else bound - offset for bound in (spec.low, spec.high))
    return dataclasses.replace(spec, low=low, high=high)


def update_offsets(
    offsets: ObservationOffsets, sensors: Sequence[ScalarSpace], observation: Sequence[float]
) -> ObservationOffsets:
    """Use a large first value as its sensor's offset, and discard one that proves an outlier.

    Steps that only repeat the offsets are not counted, since a sentinel can last indefinitely.
    """
    values = list(offsets.values)
    is_provisional, should_count = False, offsets.step_count == 0
    for index, (sensor, observed) in enumerate(zip(sensors, observation, strict=True)):
        if offsets.step_count == 0:
            if not _is_usable_offset(sensor, observed):
                continue
            values[index] = float(observed)
        elif values[index] == get_declared_offset(sensor):
            continue
        if abs(float(observed)) * _DOMINANCE_RATIO < abs(values[index]):
            values[index] = 0.0
        else:
            is_provisional, should_count = True, should_count or float(observed) != values[index]
    step_count = offsets.step_count + should_count if is_provisional else PROVISIONAL_STEPS
    return ObservationOffsets(tuple(values), step_count)


def _is_usable_offset(sensor: ScalarSpace, value: float) -> bool:
    spec, magnitude = sensor.spec, abs(float(value))
    if not (_MIN_OFFSET <= magnitude <= _MAX_OFFSET and isinstance(spec, Continuous)):
        return False
    if spec.circular or sensor.has_fixed_offset or get_declared_offset(sensor):
        return False
    if spec.low is None or spec.high is None:
        return True
    # The pure step keeps the declared range, so the offset must be negligible relative to it.
    return magnitude * _DOMINANCE_RATIO <= spec.high - spec.low
