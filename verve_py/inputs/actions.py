"""Validates an action that the game applied, and converts it to the pure step's numbers."""

from typing import Any

from verve_py.inputs.values import ValueParser
from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import ScalarSpace

_BOUND_TOLERANCE = 1e-6  # Relative. A float32 copy of a bound may lie just outside it.


class ActionParser(ValueParser):
    """The inverse of `action_decoding.create_decoder`."""

    noun, root = "Action", "action"

    def parse(self, action: Any) -> list[float]:
        """Return one number per head: an index from 0, or a value within the head's range."""
        heads = zip(self.labels, self.scalars, self.parse_raw(action), strict=True)
        return [_convert_value(label, head, float(value)) for label, head, value in heads]


def _convert_value(label: str, head: ScalarSpace, value: float) -> float:
    if isinstance(head.spec, Discrete):
        return value - head.start
    low, high = head.spec.low, head.spec.high
    assert low is not None
    assert high is not None
    clipped = min(high, max(low, value))
    if abs(value - clipped) <= _BOUND_TOLERANCE * max(abs(low), abs(high)):
        return clipped
    if head.spec.circular:
        return low + (value - low) % (high - low)
    raise ValueError(f"Action {label!r} must be from {low:g} to {high:g}, got {value!r}.")
