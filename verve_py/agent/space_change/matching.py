"""Pairs the sensors, heads and discrete values of two declarations, by name or else by position."""

from typing import NamedTuple

import numpy as np

from verve_py.agent.blueprint import Blueprint
from verve_py.runtime.definition import AgentDefinition
from verve_py.spaces.offsets import PROVISIONAL_STEPS, ObservationOffsets, get_declared_offset
from verve_py.spaces.specs import Continuous, Discrete, Spec
from verve_py.spaces.tree import ScalarSpace, Space, iter_labelled_scalars


class Match(NamedTuple):
    """A sensor or a head that both agents have."""

    old_index: int
    new_index: int
    old_spec: Spec
    new_spec: Spec
    values: np.ndarray  # The new index of each old discrete value, or -1. Empty if continuous.

    @property
    def has_same_values(self) -> bool:
        """Whether the spec is unchanged, and discrete values are at most reordered."""
        return self.old_spec == self.new_spec and bool((self.values >= 0).all())


class SpaceChange(NamedTuple):
    old: Blueprint
    new: Blueprint
    sensors: list[Match]
    heads: list[Match]
    shifts: list[float]  # The old offset minus the new one, for each of `sensors`.
    offsets: ObservationOffsets

    @property
    def adds_sensors(self) -> bool:
        return len(self.sensors) < len(self.new.layout.sensors)

    @property
    def changes_heads(self) -> bool:
        """Whether a head is added or removed."""
        return len(self.heads) < max(len(self.old.heads), len(self.new.heads))

    @property
    def changes_task(self) -> bool:
        """Whether the agent can sense or do anything other than before."""
        matches = self.heads + [match for match in self.sensors if len(match.values)]
        return (
            len(self.sensors) < max(len(self.old.layout.sensors), len(self.new.layout.sensors))
            or self.changes_heads
            or not all(match.has_same_values for match in matches)
        )


def match_spaces(old: AgentDefinition, new: AgentDefinition) -> SpaceChange:
    """Raises ValueError if a match is impossible, or would keep nothing."""
    before, after = old.description, new.description
    sensors = _match_scalars(
        *({each.label: each.scalar for each in side.summary_sensors} for side in (old, new)),
        by_name=all(map(_has_names, (before.sensors, after.sensors))),
        noun="sensor",
    )
    heads = _match_scalars(
        *(dict(iter_labelled_scalars(side.actions, "action")) for side in (before, after)),
        by_name=all(map(_has_names, (before.actions, after.actions))),
        noun="action head",
    )
    old_offsets = old.get_summary_offsets()
    offsets = after.offsets
    if before.offsets.step_count > 0:
        # A provisional offset would move under the learned weights, so all become final.
        values = list(offsets.values)
        for match in sensors:
            _, sensor, _, index = new.summary_sensors[match.new_index]
            is_fixed = sensor.has_fixed_offset or get_declared_offset(sensor)
            if _get_kind(sensor.spec) == "continuous" and not is_fixed and index is not None:
                values[index] = old_offsets[match.old_index]
        offsets = ObservationOffsets(tuple(values), PROVISIONAL_STEPS)
    blueprints: list[Blueprint] = [each.program.blueprint for each in (old, new)]  # type: ignore[misc]
    new_offsets = [sensor.get_offset(offsets.values) for sensor in new.summary_sensors]
    shifts = [old_offsets[each.old_index] - new_offsets[each.new_index] for each in sensors]
    return SpaceChange(blueprints[0], blueprints[1], sensors, heads, shifts, offsets)


def get_bounds(spec: Spec) -> tuple[float, float]:
    """Return the range of a continuous head or a circular sensor."""
    assert isinstance(spec, Continuous)
    assert spec.low is not None
    assert spec.high is not None
    return spec.low, spec.high


def _match_scalars(*scalars: dict[str, ScalarSpace], by_name: bool, noun: str) -> list[Match]:
    old_scalars, new_scalars = scalars
    old_labels, new_labels = list(old_scalars), list(new_scalars)
    pairs = [(label, label) for label in new_labels if label in old_scalars]
    # Index labels still match if parts were only appended, as to one array of a tuple.
    if len(pairs) < min(len(old_labels), len(new_labels)) and not by_name:
        pairs = list(zip(old_labels, new_labels, strict=False))
    if old_labels and new_labels and not pairs:
        raise ValueError(
            f"No {noun} keeps its name, so nothing learned would be kept. The agent has "
            f"{', '.join(map(repr, old_labels[:8]))}."
        )
    matches = []
    for old_label, new_label in pairs:
        before, after = old_scalars[old_label], new_scalars[new_label]
        if _get_kind(before.spec) != _get_kind(after.spec):
            raise ValueError(
                f"The {noun} {new_label!r} was {_get_kind(before.spec)} and cannot become "
                f"{_get_kind(after.spec)}. Remove it, and add one with another name."
            )
        values = _match_values(before, after)
        if len(values) and values.max() < 0:
            raise ValueError(
                f"The {noun} {new_label!r} keeps none of its values. Remove it, and add one with "
                "another name."
            )
        indices = old_labels.index(old_label), new_labels.index(new_label)
        matches.append(Match(*indices, before.spec, after.spec, values))
    return matches


def _match_values(old: ScalarSpace, new: ScalarSpace) -> np.ndarray:
    if not (isinstance(old.spec, Discrete) and isinstance(new.spec, Discrete)):
        return np.zeros(0, int)
    if old.value_names and new.value_names:
        indices = {name: index for index, name in enumerate(new.value_names)}
        return np.array([indices.get(name, -1) for name in old.value_names])
    shift = 0 if old.value_names or new.value_names else int(old.start - new.start)
    values = np.arange(old.spec.size) + shift
    return np.where((values >= 0) & (values < new.spec.size), values, -1)


def _has_names(space: Space) -> bool:
    parts = () if isinstance(space, ScalarSpace) else space.parts
    return any(part.name is not None or _has_names(part) for part in parts)


def _get_kind(spec: Spec) -> str:
    if isinstance(spec, Discrete):
        return "discrete"
    return "circular" if spec.circular else "continuous"
