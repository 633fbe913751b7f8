"""Chooses the fixed set of values that stands for an entity list, from its declaration.

The summary holds the nearest entities of each kind, the entity at each extreme of a field, counts
and means. A saved agent's weights depend on it, so changing it needs a new file format.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from verve_py.spaces.entity_layout import Coordinate, EntityLayout, Feature, Output, Selector
from verve_py.spaces.entity_position import Reference, infer_position, is_velocity
from verve_py.spaces.offsets import get_declared_offset, get_shifted_spec
from verve_py.spaces.specs import Continuous, Discrete, remove_bounds
from verve_py.spaces.tree import (
    EntitySpace,
    ScalarSpace,
    Space,
    check_unique_names,
    has_entities,
    iter_labelled_sensors,
    list_scalars,
)

MAX_KIND_COUNT = 8  # A discrete field with at most this many values gets entities for each.
MAX_COUNTED_VALUES = 64  # If entities have no position, one with this many gets a count for each.
MAX_OPTIONAL_OUTPUTS = 64  # Each input slows learning, so the last of many fields select nothing.
_NEAREST_COUNTS = {1: 3, 2: 2, 3: 2}  # By the number of kinds; 1 if there are more.

_NUMBER = ScalarSpace(Continuous())


class SummarySensor(NamedTuple):
    """A value that the learner observes."""

    label: str
    scalar: ScalarSpace
    source: str  # The label of the declared sensor or entity list.
    flat_index: int | None = None  # In an observation, for a sensor outside entity lists.

    def get_offset(self, flat_offsets: Sequence[float]) -> float:
        if self.flat_index is None:
            return get_declared_offset(self.scalar)
        return flat_offsets[self.flat_index]


def find_entity_layouts(space: Space) -> tuple[EntityLayout, ...]:
    """Return the layout of each entity list in `space`. Raises ValueError if one is invalid."""
    return tuple(summary.layout for summary in _plan_summaries(space))


def list_flat_sensors(space: Space) -> tuple[ScalarSpace, ...]:
    """Return `list_scalars(space)`, with fixed offsets where a summary compares values."""
    scalars = list(list_scalars(space))
    for summary in _plan_summaries(space):
        layout = summary.layout
        for index in (*range(layout.start, layout.count_index), *summary.reference_indices):
            scalars[index] = replace(scalars[index], has_fixed_offset=True)
    return tuple(scalars)


def list_summary_sensors(space: Space) -> list[SummarySensor]:
    """Return the sensors outside entity lists, and then the summary of each list."""
    flat_sensors = list_flat_sensors(space)
    sensors = [
        SummarySensor(label, flat_sensors[index], label, index)
        for label, (index, sensor) in _locate_sensors(space).items()
        if isinstance(sensor, ScalarSpace)
    ]
    for summary in _plan_summaries(space):
        sensors += [
            SummarySensor(f"{summary.label}.{label}", scalar, summary.label)
            for label, scalar, _ in summary.entries
        ]
    return sensors


def _locate_sensors(space: Space) -> dict[str, tuple[int, ScalarSpace | EntitySpace]]:
    """Return each sensor or entity list with its flat start index."""
    located, start = {}, 0
    for label, sensor in iter_labelled_sensors(space):
        if label in located:
            raise ValueError(f"The name {label!r} is used twice.")
        located[label] = start, sensor
        start += 1 if isinstance(sensor, ScalarSpace) else len(list_scalars(sensor))
    return located


def _plan_summaries(space: Space) -> list["_Summary"]:
    located = _locate_sensors(space) if has_entities(space) else {}
    sensors = {label: each for label, (_, each) in located.items() if isinstance(each, ScalarSpace)}
    indices = {label: index for label, (index, _) in located.items()}
    return [
        _Summary(label, each, sensors, indices)
        for label, (_, each) in located.items()
        if isinstance(each, EntitySpace)
    ]


class _Column(NamedTuple):
    """A feature that describes a selected entity."""

    label: str
    scalar: ScalarSpace
    feature: Feature


class _Entry(NamedTuple):
    label: str
    scalar: ScalarSpace
    output: Output


class _Summary:
    """The summary of the entity list `label`. `indices` has the flat index of each sensor."""

    def __init__(
        self,
        label: str,
        space: EntitySpace,
        sensors: Mapping[str, ScalarSpace],
        indices: Mapping[str, int],
    ) -> None:
        self.label, self._space, self._sensors, self._indices = label, space, sensors, indices
        self._field_indices = {field: index for index, field in enumerate(space.fields)}
        self._position = position = infer_position(space, sensors)
        self.reference_indices = [
            indices[sensor] for reference in position.references for sensor in reference if sensor
        ]
        self._distance, position_columns = self._describe_position(position.references[0])
        self._columns = [*position_columns, *self._describe_other_fields()]
        kind_fields = [field for field in space.fields if self._is_kind(field, MAX_KIND_COUNT)]
        self._kind_field = kind_fields[0] if kind_fields else None
        self.entries = [*self._iter_nearest_entries(), *self._iter_mean_entries()]
        remaining_count = MAX_OPTIONAL_OUTPUTS
        for entries in self._iter_optional_entries():
            if len(entries) <= remaining_count:
                self.entries += entries
                remaining_count -= len(entries)
        check_unique_names([entry.label for entry in self.entries])
        specs = tuple(remove_bounds(get_shifted_spec(field)) for field in space.fields.values())
        outputs = tuple(entry.output for entry in self.entries)
        self.layout = EntityLayout(indices[label], space.max_count, specs, outputs)

    def _describe_position(self, reference: Reference) -> tuple[Feature, list[_Column]]:
        """Return the distance, and the columns that give the position.

        An offset becomes a direction and a distance, from which an agent learns much sooner.
        """
        fields = self._position.fields
        coordinates = tuple(map(self._create_coordinate, fields, reference))
        distance = Feature("distance", coordinates=coordinates)
        if not (self._position.centered_fields or any(reference)):
            return distance, [
                _Column(field, _NUMBER, Feature("offset", index, coordinates))
                for index, field in enumerate(fields)
            ]
        directions = [
            _Column(f"direction({field})", _NUMBER, Feature("direction", index, coordinates))
            for index, field in enumerate(fields)
        ]
        return distance, [*directions, _Column("sqrt(distance)", _NUMBER, distance)]

    def _create_coordinate(self, field: str, sensor: str | None) -> Coordinate:
        index, shift = self._field_indices[field], get_declared_offset(self._space.fields[field])
        if sensor is None:
            return Coordinate(index, None, shift)
        shift -= get_declared_offset(self._sensors[sensor])
        return Coordinate(index, self._indices[sensor], shift)

    def _describe_other_fields(self) -> Iterator[_Column]:
        for index, (field, scalar) in enumerate(self._space.fields.items()):
            if field in self._position.fields:
                continue
            if _is_circular(scalar):
                yield _Column(f"cos({field})", _NUMBER, Feature("cos", index))
                yield _Column(f"sin({field})", _NUMBER, Feature("sin", index))
            else:
                yield _Column(field, scalar, Feature("value", index))

    def _is_kind(self, field: str, max_size: int) -> bool:
        spec = self._space.fields[field].spec
        is_position = field in self._position.fields
        return isinstance(spec, Discrete) and 1 < spec.size <= max_size and not is_position

    def _list_kinds(self, field: str | None, distance: Feature) -> dict[str, Selector]:
        """Return a selector for each value of the discrete `field`, or one for all entities."""
        if field is None:
            return {"": Selector(distance)}
        scalar, key = self._space.fields[field], Feature("value", self._field_indices[field])
        assert isinstance(scalar.spec, Discrete)
        names = scalar.value_names or [int(scalar.start) + i for i in range(scalar.spec.size)]
        return {
            f"{field or 'value'}={name}": Selector(distance, "equal", key, value)
            for value, name in enumerate(names)
        }

    def _iter_nearest_entries(self) -> Iterator[_Entry]:
        kinds = self._list_kinds(self._kind_field, self._distance)
        count = self._space.nearest_count or _NEAREST_COUNTS.get(len(kinds), 1)
        for kind, selector in kinds.items():
            yield _create_count_entry(kind, selector)
            for rank in range(count):
                prefix = _join_labels(kind, f"nearest[{rank}]")
                yield from _create_entries(prefix, selector, rank, self._columns)
        for reference in self._position.references[1:]:
            distance, columns = self._describe_position(reference)
            for kind, selector in self._list_kinds(self._kind_field, distance).items():
                yield from _create_entries(_join_labels(kind, "alternative"), selector, 0, columns)

    def _iter_mean_entries(self) -> Iterator[_Entry]:
        columns = [
            column
            for column in self._columns
            if isinstance(column.scalar.spec, Continuous) and column.feature != self._distance
        ]
        yield from _create_entries("mean", Selector(self._distance), "mean", columns)

    def _iter_optional_entries(self) -> Iterator[list[_Entry]]:
        """Yield the entries that each field adds, of which only some may fit."""
        position = self._position
        # Nothing is gained from the extremes of an offset, or of the distance itself.
        skipped = position.fields if len(position.fields) == 1 else position.centered_fields
        for index, (field, scalar) in enumerate(self._space.fields.items()):
            if field in skipped or field == self._kind_field or is_velocity(field):
                continue
            if _is_circular(scalar):
                yield self._create_extreme_entries("max", f"cos({field})", Feature("cos", index))
            elif isinstance(scalar.spec, Continuous):
                key = Feature("value", index)
                yield self._create_extreme_entries("min", field, key)
                yield self._create_extreme_entries("max", field, key)
            elif self._is_kind(field, MAX_KIND_COUNT):
                for kind, selector in self._list_kinds(field, self._distance).items():
                    nearest = _create_entries(f"{kind}.nearest[0]", selector, 0, self._columns)
                    yield [_create_count_entry(kind, selector), *nearest]
            elif self._is_kind(field, MAX_COUNTED_VALUES) and not position.fields:
                kinds = self._list_kinds(field, self._distance)
                yield [_create_count_entry(*item) for item in kinds.items()]

    def _create_extreme_entries(
        self, criterion: Literal["min", "max"], field: str, key: Feature
    ) -> list[_Entry]:
        selector = Selector(self._distance, criterion, key)
        return _create_entries(f"{criterion}({field})", selector, 0, self._columns)


def _create_entries(
    prefix: str, selector: Selector, statistic: int | Literal["mean"], columns: list[_Column]
) -> list[_Entry]:
    return [
        _Entry(
            _join_labels(prefix, label),
            scalar,
            Output(selector, statistic, feature, remove_bounds(scalar.spec)),
        )
        for label, scalar, feature in columns
        if not (selector.criterion == "equal" and feature == selector.key)  # It is constant.
    ]


def _create_count_entry(kind: str, selector: Selector) -> _Entry:
    output = Output(selector, "log_count", selector.distance, _NUMBER.spec)
    return _Entry(_join_labels(kind, "log1p(count)"), _NUMBER, output)


def _join_labels(prefix: str, label: str) -> str:
    return prefix + label if not prefix or label[:1] in ("", "[") else f"{prefix}.{label}"


def _is_circular(scalar: ScalarSpace) -> bool:
    return isinstance(scalar.spec, Continuous) and scalar.spec.circular
