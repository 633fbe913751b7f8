"""The static description, without names, of how a pure step summarises an entity list."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from verve_py.spaces.specs import Spec


class Coordinate(NamedTuple):
    """One component of an entity's offset: its field, minus a sensor if any, plus `shift`."""

    field_index: int
    sensor_index: int | None = None
    shift: float = 0.0  # Restores the declared offsets that were subtracted from both values.


class Feature(NamedTuple):
    """A number that is computed for each entity."""

    kind: Literal["value", "cos", "sin", "offset", "direction", "distance"]
    component: int = 0  # An index in `coordinates` for an offset or a direction, else a field's.
    coordinates: tuple[Coordinate, ...] = ()


class Selector(NamedTuple):
    """The entities whose `key` meets `criterion`, in order of `distance`."""

    distance: Feature
    criterion: Literal["any", "equal", "min", "max"] = "any"
    key: Feature = Feature("value")
    value: int = 0  # For "equal".


class Output(NamedTuple):
    """One value of the summary: `feature` of the selected entity with this rank, or a statistic."""

    selector: Selector
    statistic: int | Literal["mean", "log_count"]
    feature: Feature
    spec: Spec


@dataclass(frozen=True)
class EntityLayout:
    """From index `start`, an observation holds `max_count` slots of `fields`, then the count."""

    start: int
    max_count: int
    fields: tuple[Spec, ...]
    outputs: tuple[Output, ...]

    @property
    def count_index(self) -> int:
        return self.start + self.max_count * len(self.fields)


def list_plain_indices(sensor_count: int, entities: tuple[EntityLayout, ...]) -> list[int]:
    """Return the indices of the sensors that belong to no entity list."""
    excluded = {index for each in entities for index in range(each.start, each.count_index + 1)}
    return [index for index in range(sensor_count) if index not in excluded]
