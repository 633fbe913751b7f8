"""The public form of a rule, in the user's names and units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Condition = int | tuple[float | None, float | None]


@dataclass(frozen=True)
class Rule:
    """Adds `weight` to the value of `action` wherever all the conditions in `when` hold.

    `when` maps a sensor's name to `(low, high)`, with None for an open end. A continuous sensor
    matches above `low` and up to `high`. A discrete one matches both ends too, or may be given one
    value. `action` is one that `update` could return, `{head: option}` for an agent with several
    heads, or None for every action.

    The other fields are statistics that the agent reports, and are ignored in initial rules.
    """

    when: Mapping[str, Condition] = field(default_factory=dict)
    action: Any = None
    weight: float = 0.0
    updates: int = 0  # While it was the most specific rule, replays included.
    variance: float = 0.0  # Of its TD errors.
    influence: float = 0.0  # The summed discounted count of tied decisions that led to it.


def format_condition(name: str, condition: Condition, *, is_discrete: bool) -> str:
    """Return `condition` as text, such as `-0.1 < angle <= 0.2`."""
    if not isinstance(condition, tuple):
        return f"{name} = {condition}"
    low, high = condition
    if is_discrete:
        return f"{low} <= {name} <= {high}"
    digits = 3
    if low is not None and high is not None:  # Enough to tell the two ends apart.
        digits += max(0, int(math.log10(max(abs(low), abs(high)) / (high - low))))
        return f"{low:.{digits}g} < {name} <= {high:.{digits}g}"
    end, operator = (high, "<=") if low is None else (low, ">")
    assert end is not None
    digits = 3 if abs(end) < 100 else min(12, int(math.log10(abs(end))) + 3)
    return f"{name} {operator} {end:.{digits}g}"
