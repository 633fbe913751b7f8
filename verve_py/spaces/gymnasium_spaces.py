"""Converts Gymnasium spaces to `Space` trees."""

import functools
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from verve_py.spaces.specs import Continuous, Discrete
from verve_py.spaces.tree import (
    DEFAULT_MAX_COUNT,
    MAX_DEPTH,
    MAX_SENSORS,
    ArraySpace,
    CompositeSpace,
    EntitySpace,
    ScalarSpace,
    Space,
    check_count,
)

_MAX_ENUMERATED_VALUES = 32  # An integer range up to this long resolves every value.


def convert_gymnasium_space(
    space: Any,
    *,
    is_action: bool,
    max_count: int = DEFAULT_MAX_COUNT,
    name: str | None = None,
    depth: int = 0,
) -> Space:
    """Convert an action space if `is_action`, or else an observation space.

    A `Sequence` becomes a list of up to `max_count` entities.
    """
    convert_part = functools.partial(
        convert_gymnasium_space, is_action=is_action, max_count=max_count, depth=depth + 1
    )
    if isinstance(space, spaces.Sequence) and not is_action:
        check_count("levels of nesting", depth + 1, MAX_DEPTH)
        _check_value_count(space.feature_space)
        entity = convert_part(space.feature_space)
        return EntitySpace(entity, max_count, is_stacked=bool(space.stack), name=name)
    if isinstance(space, spaces.Discrete):
        dtype_name = np.dtype(space.dtype).name if is_action and space.dtype != np.int64 else None
        return ScalarSpace(Discrete(int(space.n)), name, start=int(space.start), dtype=dtype_name)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        check_count("levels of nesting", depth + 1, MAX_DEPTH)
        if depth == 0:
            _check_value_count(space)
        entries = (
            space.items() if isinstance(space, spaces.Dict) else ((None, part) for part in space)
        )
        parts = (convert_part(part, name=key) for key, part in entries)
        return CompositeSpace(tuple(parts), isinstance(space, spaces.Dict), name)
    if not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        raise ValueError(
            f"{'action' if is_action else 'observation'}_space holds {space!r}; only Box, "
            "Discrete, MultiDiscrete, MultiBinary, Tuple and Dict spaces are supported, and "
            "Sequence in an observation."
        )
    size, dtype = math.prod(space.shape), np.dtype(space.dtype)
    check_count("values in one space", size, MAX_SENSORS)
    if isinstance(space, spaces.MultiBinary):
        scalars = [ScalarSpace(Discrete(2))] * size
    elif isinstance(space, spaces.MultiDiscrete):
        ranges = zip(space.nvec.ravel().tolist(), space.start.ravel().tolist(), strict=True)
        scalars = [ScalarSpace(Discrete(count), start=start) for count, start in ranges]
    else:
        bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
        scalars = [_convert_box_element(low, high, dtype, is_action) for low, high in bounds]
    return ArraySpace(tuple(scalars), tuple(map(int, space.shape)), dtype.name, name)


def _check_value_count(space: Any) -> None:
    """Reject an oversized Dict or Tuple before a `ScalarSpace` is built for each of its values."""
    value_count, pending = 0, [space]
    while pending:
        part = pending.pop()
        if isinstance(part, spaces.Dict | spaces.Tuple) and len(part):
            pending += part.values() if isinstance(part, spaces.Dict) else part.spaces
        else:
            value_count += math.prod(getattr(part, "shape", None) or ())
            check_count("values in one space", value_count, MAX_SENSORS)


@functools.lru_cache(maxsize=16)  # All the pixels of an image share one result.
def _convert_box_element(
    low: float, high: float, dtype: np.dtype[Any], is_action: bool
) -> ScalarSpace:
    if low == high and (is_action or dtype.kind == "f"):
        return ScalarSpace(Discrete(1), start=low) if is_action else ScalarSpace(Continuous())
    if dtype.kind == "f":
        open_bound = float(np.finfo(dtype).max)
    else:
        value_count = int(high - low + 1)
        if value_count <= (_MAX_ENUMERATED_VALUES if is_action else 2):
            return ScalarSpace(Discrete(value_count), start=int(low))
        if value_count <= _MAX_ENUMERATED_VALUES:
            return ScalarSpace(Continuous(low, high, resolution=value_count))
        # Gymnasium stores an infinite integer bound as the dtype's limit, but 255 is a real bound.
        open_bound = np.iinfo(dtype).max if dtype.itemsize >= 4 else math.inf
    return ScalarSpace(
        Continuous(None if low <= -open_bound else low, None if high >= open_bound else high)
    )
