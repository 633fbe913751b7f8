"""Validates an observation and flattens it to one number per sensor."""

from collections.abc import Sequence
from operator import sub
from typing import Any

from verve_py.inputs.values import ValueParser
from verve_py.spaces.entity_summary import list_flat_sensors
from verve_py.spaces.offsets import (
    PROVISIONAL_STEPS,
    ObservationOffsets,
    get_declared_offset,
    update_offsets,
)
from verve_py.spaces.tree import (
    Space,
)


class ObservationParser(ValueParser):
    """Flattens and validates observations of one space, and subtracts their offsets."""

    noun, root = "Sensor", "obs"

    def __init__(self, space: Space, offsets: ObservationOffsets | None = None) -> None:
        super().__init__(space)
        self.sensors = list_flat_sensors(space) if self.has_entities else self.scalars
        self._set_offsets(
            offsets or ObservationOffsets(tuple(map(get_declared_offset, self.sensors)))
        )

    def parse(self, obs: Any, learning: bool = False) -> Sequence[float]:
        """Return `parse_raw(obs)` minus the offsets. With `learning`, update provisional ones."""
        values = self.parse_raw(obs)
        if learning and self.has_provisional_offsets:
            self.update_offsets(values)
        if self._has_offsets:
            return list(map(sub, map(float, values), self.offsets.values))
        return values

    def update_offsets(self, raw_values: Sequence[float]) -> None:
        """Set or discard provisional offsets, given the result of `parse_raw`."""
        self._set_offsets(update_offsets(self.offsets, self.sensors, raw_values))

    def freeze_offsets(self) -> None:
        """Make the current offsets final."""
        self._set_offsets(self.offsets._replace(step_count=PROVISIONAL_STEPS))

    def _set_offsets(self, offsets: ObservationOffsets) -> None:
        self._has_offsets, self.offsets = any(offsets.values), offsets
        self.has_provisional_offsets = offsets.step_count < PROVISIONAL_STEPS
