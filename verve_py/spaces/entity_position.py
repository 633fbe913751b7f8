"""Infers which fields of an entity are its position, and which sensors give the observer's.

A saved agent's weights depend on these rules, so changing one needs a new file format.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from verve_py.spaces.specs import Continuous, Spec
from verve_py.spaces.tree import EntitySpace, ScalarSpace

_AXIS_INDICES = {"x": "0", "y": "1", "z": "2"}
_AXIS_WORDS = {*_AXIS_INDICES, "row", "col", "column"}
_POINT_WORDS = {"pos", "position", "location", "xy", "xyz"}
_OFFSET_WORDS = {"dx", "dy", "dz", "offset", "rel", "relative", "delta"}
_COORDINATE_WORDS = _AXIS_WORDS | _POINT_WORDS | _OFFSET_WORDS
_DISTANCE_WORDS = {"distance", "dist"}
_VELOCITY_WORDS = {"v", "vx", "vy", "vz", "dvx", "dvy", "dvz", "vel", "velocity"}
_OBSERVER_WORDS = {"player", "agent", "self", "own", "my", "me", "ego"}

# For each field of a position, the label of the sensor to subtract from it, or None.
Reference = tuple[str | None, ...]


class Position(NamedTuple):
    fields: tuple[str, ...]
    references: tuple[Reference, ...]  # Two if the declaration is ambiguous, the likelier first.
    centered_fields: tuple[str, ...]  # Those that are 0 at the observer, after the subtraction.


def infer_position(space: EntitySpace, sensors: Mapping[str, ScalarSpace]) -> Position:
    """Return the position of an entity of `space`, given the `sensors` outside entity lists."""
    labels = _infer_fields(space.fields) if space.position is None else space.position
    fields = {label: space.fields[label] for label in labels}
    words = {word for label in labels for word in _list_words(label)}
    # Fields with other names, such as `health` and `armor`, only serve to order the entities.
    is_spatial = space.position is not None or words <= _COORDINATE_WORDS
    references: tuple[Reference, ...] = ((None,) * len(labels),)
    if space.relative_to:
        _check_sensor_labels(space.relative_to, sensors)
        references = (space.relative_to,)
    elif space.relative_to is None and is_spatial and words.isdisjoint(_OFFSET_WORDS):
        references = _infer_references(fields, sensors)
    is_relative = any(references[0])
    centered_fields = tuple(
        label
        for label, sensor in zip(labels, references[0], strict=True)
        if sensor or (is_spatial and not is_relative and _is_signed(fields[label]))
    )
    return Position(labels, references, centered_fields)


def is_velocity(label: str) -> bool:
    return not _VELOCITY_WORDS.isdisjoint(_list_words(label))


def _infer_fields(fields: Mapping[str, ScalarSpace]) -> tuple[str, ...]:
    specs = {
        label: scalar.spec
        for label, scalar in fields.items()
        if not (getattr(scalar.spec, "circular", False) or scalar.value_names or is_velocity(label))
    }
    words = {label: _list_words(label) for label in specs}
    # A coordinate's name has no other word: `pos_x` is one, and `size_x` is not.
    coordinates = [label for label in specs if words[label] and words[label] <= _COORDINATE_WORDS]
    offsets = [label for label in coordinates if words[label] & _OFFSET_WORDS]
    distances = [label for label in specs if words[label] & _DISTANCE_WORDS]
    points = [label for label in coordinates if label not in offsets]
    if coordinates:  # Beside `x` and `y`, the fields `dx` and `dy` are a velocity.
        larger_set = offsets if len(offsets) > len(points) else points
        return tuple(larger_set if len(coordinates) > 2 else coordinates)
    if distances:
        return (distances[0],)
    labels = [label for label in specs if isinstance(specs[label], Continuous)]
    skips_first = len(labels) > 2 and specs[labels[0]] != specs[labels[1]] == specs[labels[2]]
    return tuple(labels[1:3] if skips_first else labels[:2])


def _infer_references(
    fields: Mapping[str, ScalarSpace], sensors: Mapping[str, ScalarSpace]
) -> tuple[Reference, ...]:
    candidates = {label: each.spec for label, each in sensors.items() if not is_velocity(label)}
    by_name = tuple(_match_name(label, list(candidates)) for label in fields)
    specs = [field.spec for field in fields.values()]
    matches = by_name if any(by_name) else _match_ranges(specs, candidates)
    no_reference = (None,) * len(specs)
    if not any(matches):
        return (no_reference,)
    if not any(map(_is_signed, fields.values())):  # So they are not offsets.
        return (matches,)
    return (matches, no_reference) if any(by_name) else (no_reference, matches)


def _match_name(field: str, sensors: list[str]) -> str | None:
    """Return the observer's coordinate, such as `player_x` or `position[0]` for the field `x`."""

    def get_axis(label: str) -> str:
        last = "".join(_split_label(label)[-1:])
        return _AXIS_INDICES.get(last, last)

    if not _list_words(field):
        return None
    matches = [label for label in sensors if get_axis(label) == get_axis(field)]
    vocabulary = _OBSERVER_WORDS | _POINT_WORDS | _AXIS_WORDS
    preferred = [label for label in matches if _list_words(label) <= vocabulary]
    others = [label for label in matches if _list_words(label) & _AXIS_WORDS]
    return next(iter(preferred + others), None)


def _match_ranges(expected: list[Spec], sensors: Mapping[str, Spec]) -> Reference:
    """Return the first consecutive `sensors` whose specs are `expected`."""
    labels, specs = list(sensors), list(sensors.values())
    for start in range(len(labels)):
        if specs[start : start + len(expected)] == expected:
            return tuple(labels[start : start + len(expected)])
    return ()


def _check_sensor_labels(labels: tuple[str, ...], sensors: Mapping[str, ScalarSpace]) -> None:
    for label in labels:
        if label not in sensors:
            raise ValueError(
                f"relative_to names {label!r}; the sensors outside entity lists are "
                f"{list(sensors)!s:.200}."
            )


def _is_signed(scalar: ScalarSpace) -> bool:
    """Return whether `scalar` allows values on both sides of 0."""
    spec = scalar.spec
    if not isinstance(spec, Continuous):
        return scalar.start < 0 < scalar.start + spec.size - 1
    return (spec.low is None or spec.low < 0) and (spec.high is None or spec.high > 0)


def _list_words(label: str) -> set[str]:
    return set(filter(str.isalpha, _split_label(label)))


def _split_label(label: str) -> list[str]:
    """Return the lower-case words and numbers of a label such as `relPos.x` or `rel_pos[0]`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+", label)]
