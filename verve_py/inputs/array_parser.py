"""Vectorised parsing of large observations and batches, with no Python object per element."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from verve_py.inputs.observations import ObservationParser
from verve_py.inputs.scalars import FLOAT32_MAX
from verve_py.inputs.values import is_bare_array
from verve_py.spaces.offsets import ObservationOffsets, update_offsets
from verve_py.spaces.tree import ArraySpace, CompositeSpace, Space, find_arrays

Array = npt.NDArray[Any]


class ObservationValidator:
    """Checks flattened observations: floats must be finite, and discrete values in range."""

    def __init__(self, parser: ObservationParser) -> None:
        indices, self._starts, self._stops = np.array(parser.discrete_ranges).reshape(-1, 3).T
        self._discrete_indices = indices.astype(np.intp)

    def is_valid(self, values: Array) -> bool:
        """Return whether all `values`, of shape (..., sensors), are valid."""
        is_float = values.dtype.kind == "f"
        if is_float and not float(np.abs(values).max(initial=0)) <= FLOAT32_MAX:
            return False
        if not self._discrete_indices.size:
            return True
        discrete_values = values[..., self._discrete_indices]
        in_range = (self._starts <= discrete_values) & (discrete_values < self._stops)
        return bool(in_range.all() and not (is_float and (discrete_values % 1).any()))


def try_flatten(space: Space, value: Any, batch_shape: tuple[int, ...] = ()) -> Array | None:
    """Flatten `value` to (*batch_shape, sensors), or return None if it does not match `space`."""
    try:
        return np.concatenate(list(_iter_flat_arrays(space, value, batch_shape)), axis=-1)
    except (TypeError, ValueError, LookupError):
        return None


def to_numeric_array(values: Any) -> Array | None:
    """Return `values` as an array, or None if they are ragged or not numeric."""
    try:
        array = np.asarray(values)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


class ArrayObservationParser(ObservationParser):
    """Returns NumPy arrays. Input that fails the vectorised check is parsed elementwise."""

    def __init__(self, space: Space, offsets: ObservationOffsets | None = None) -> None:
        super().__init__(space, offsets)
        self._validator = ObservationValidator(self)
        is_outside_arrays = np.ones(len(self.sensors), bool)
        for start, shape in find_arrays(space):
            is_outside_arrays[start : start + math.prod(shape)] = False
        self._non_image_indices = np.flatnonzero(is_outside_arrays)

    def parse(self, obs: Any, learning: bool = False) -> Any:
        values = self.parse_raw(obs)
        if learning and self.has_provisional_offsets:
            self.update_offsets(values)
        return values - self._offset_array if self._has_offsets else values

    def parse_raw(self, obs: Any) -> Any:
        values = try_flatten(self.space, obs)
        if values is not None and self._validator.is_valid(values):
            return values
        return np.array(self._parse_elementwise(obs))

    def update_offsets(self, raw_values: Any) -> None:
        indices, offsets = self._non_image_indices, self._offset_array.copy()
        previous = ObservationOffsets(tuple(offsets[indices].tolist()), self.offsets.step_count)
        sensors = [self.sensors[index] for index in indices]
        updated = update_offsets(previous, sensors, raw_values[indices])
        offsets[indices] = updated.values
        self._set_offsets(ObservationOffsets(tuple(offsets.tolist()), updated.step_count))

    def _set_offsets(self, offsets: ObservationOffsets) -> None:
        super()._set_offsets(offsets)
        self._offset_array = np.array(offsets.values, np.float64)


def _iter_flat_arrays(space: Space, value: Any, batch_shape: tuple[int, ...]) -> Iterator[Array]:
    # In a batch, a list has one entry per environment, so only a tuple holds a space's parts.
    sequence_type = tuple if batch_shape else list | tuple
    if not isinstance(space, CompositeSpace):
        shape, array = space.shape if isinstance(space, ArraySpace) else (), to_numeric_array(value)
        if array is None or array.shape != batch_shape + shape:
            raise ValueError
        yield array.reshape(*batch_shape, math.prod(shape))
    elif not batch_shape and is_bare_array(space, value):
        yield from _iter_flat_arrays(space.parts[0], value, batch_shape)
    elif isinstance(value, Mapping if space.is_dict else sequence_type):
        if len(value) != len(space.parts):
            raise ValueError
        for index, part in enumerate(space.parts):
            key: Any = part.name if space.is_dict else index
            yield from _iter_flat_arrays(part, value[key], batch_shape)
    else:
        raise ValueError
