"""The structure of an observation or an action, as a tree whose leaves are scalars.

A pure step sees only the flat vector of the tree's scalars.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from typing import TypeAlias

import numpy as np

from verve_py.spaces.specs import Discrete, Spec, parse_integer

MAX_SENSORS = 2**17  # A 210x160 RGB image fits.
MAX_HEADS = 256
MAX_DISCRETE_ACTIONS = 2**16  # Summed over all discrete heads.
MAX_DEPTH = 16
MAX_NAME_LENGTH = 1000
MAX_ENTITIES = 256  # Ordering a list takes time quadratic in this.
MAX_ENTITY_FIELDS = 64
DEFAULT_MAX_COUNT = 64

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class ScalarSpace:
    """One sensor or action head. Discrete values count from `start`, or have `value_names`."""

    spec: Spec
    name: str | None = None
    start: float = 0
    value_names: tuple[str, ...] = ()
    dtype: str | None = None  # Of a batch of this discrete action, if that is not int64.
    has_fixed_offset: bool = False  # Whether no observation may become this sensor's offset.

    def __post_init__(self) -> None:
        if self.dtype is not None:
            limits = np.iinfo(self.dtype) if np.dtype(self.dtype).kind in "iu" else None
            size = self.spec.size if isinstance(self.spec, Discrete) else math.inf
            if limits is None or not limits.min <= self.start <= limits.max - size + 1:
                raise ValueError(f"type {self.dtype} must be an integer that holds every value.")
        if not abs(self.start) <= 2**53:
            raise ValueError(f"start must lie within ±2**53, got {self.start}.")
        if self.value_names:
            _check_names(self.value_names)
            if self.spec != Discrete(len(self.value_names)):
                raise ValueError(f"{len(self.value_names)} option names do not match {self.spec}.")


@dataclass(frozen=True)
class ArraySpace:
    """A NumPy array, with one scalar space per element in row-major order."""

    parts: tuple[ScalarSpace, ...]
    shape: tuple[int, ...]
    dtype: str
    name: str | None = None

    def __post_init__(self) -> None:
        check_count("values along one axis", max(self.shape, default=0), MAX_SENSORS)
        if any(part.value_names for part in self.parts):
            raise ValueError("An array holds numbers, so its values cannot have names.")
        if len(self.parts) != math.prod(self.shape):
            raise ValueError(f"{len(self.parts)} values do not match the shape {self.shape}.")


@dataclass(frozen=True)
class CompositeSpace:
    """A dict of named parts if `is_dict`, or else a tuple."""

    parts: tuple["Space", ...]
    is_dict: bool = False
    name: str | None = None

    def __post_init__(self) -> None:
        if self.is_dict:
            _check_names([part.name for part in self.parts])


@dataclass(frozen=True)
class EntitySpace:
    """An unordered list of values of `entity`. Its flat form is `max_count` slots, then a count."""

    entity: "Space"
    max_count: int
    position: tuple[str, ...] | None = None  # Labels of fields; None infers them.
    relative_to: tuple[str, ...] | None = None  # A sensor's label for each; None infers them.
    nearest_count: int | None = None
    is_stacked: bool = False  # Whether a tuple holds a column per field, as Gymnasium stacks them.
    name: str | None = None

    def __post_init__(self) -> None:
        max_count = parse_integer("max_count", self.max_count, 1, MAX_ENTITIES)
        object.__setattr__(self, "max_count", max_count)
        if self.nearest_count is not None:
            nearest_count = parse_integer("nearest_count", self.nearest_count, 1, max_count)
            object.__setattr__(self, "nearest_count", nearest_count)
        if has_entities(self.entity):
            raise ValueError("An entity cannot hold another entity list. Declare two lists.")
        if self.entity.name is not None:
            raise ValueError(f"An entity has no name, got {self.entity.name!r}. Name its list.")
        scalar_count = len(list_scalars(self.entity))
        if not scalar_count:
            raise ValueError("fields is empty; an entity needs at least one field.")
        check_count("fields in one entity", scalar_count, MAX_ENTITY_FIELDS)
        check_unique_names([label for label, _ in iter_labelled_scalars(self.entity, "")])
        check_unique_names(self.position or ())
        for label in self.position or ():
            if label not in self.fields:
                raise ValueError(f"position names {label!r}; the fields are {list(self.fields)}.")
        if self.relative_to and len(self.relative_to) != len(self.position or ()):
            raise ValueError(
                "relative_to must name one sensor for each field in position, got "
                f"relative_to={self.relative_to} and position={self.position}."
            )

    @cached_property
    def fields(self) -> dict[str, ScalarSpace]:
        """Each scalar of an entity, by a label such as `dx`, `position[1]` or `[2]`."""
        return dict(iter_labelled_scalars(self.entity, ""))

    @cached_property
    def parts(self) -> tuple["Space", ...]:
        return (self.entity,) * self.max_count + (
            ScalarSpace(Discrete(self.max_count + 1), "count"),
        )

    def __repr__(self) -> str:
        specs = {label: scalar.spec for label, scalar in self.fields.items()}
        options = {key: getattr(self, key) for key in ("position", "relative_to", "nearest_count")}
        text = "".join(f", {key}={value}" for key, value in options.items() if value is not None)
        return f"Entities({specs}, max_count={self.max_count}{text})"


Space: TypeAlias = ScalarSpace | ArraySpace | CompositeSpace | EntitySpace


def has_entities(space: Space) -> bool:
    """Return whether `space` is or contains an entity list."""
    if isinstance(space, CompositeSpace):
        return any(map(has_entities, space.parts))
    return isinstance(space, EntitySpace)


def iter_labelled_sensors(
    space: Space, root: str = "obs", label: str = ""
) -> Iterator[tuple[str, ScalarSpace | EntitySpace]]:
    """Like `iter_labelled_scalars`, but yield each entity list whole."""
    if isinstance(space, ScalarSpace | EntitySpace):
        yield label or space.name or root, space
    elif isinstance(space, ArraySpace):
        yield from iter_labelled_scalars(space, root, label)
    else:
        for part_label, part in iter_labelled_parts(space, root, label):
            yield from iter_labelled_sensors(part, root, part_label)


def iter_labelled_scalars(
    space: Space, root: str = "obs", label: str = ""
) -> Iterator[tuple[str, ScalarSpace]]:
    """Yield each scalar in flat order, with a label such as `speed`, `obs[2]` or `rays[0, 3]`."""
    if isinstance(space, ScalarSpace):
        yield label or space.name or root, space
        return
    for part_label, part in iter_labelled_parts(space, root, label):
        if isinstance(part, ScalarSpace):  # Avoids creating a generator for each pixel.
            yield part_label, part
        else:
            yield from iter_labelled_scalars(part, root, part_label)


def iter_labelled_parts(
    space: ArraySpace | CompositeSpace | EntitySpace, root: str, label: str
) -> Iterator[tuple[str, Space]]:
    """Yield the direct parts of `space`, each with a label that extends `label`."""
    if not space.parts:
        return  # An empty array may still have long axes, which `product` would materialise.
    shape = space.shape if isinstance(space, ArraySpace) else (len(space.parts),)
    indices = product(*(map(str, range(length)) for length in shape))
    for index, part in zip(indices, space.parts, strict=True):
        if part.name is not None:
            yield f"{label}.{part.name}" if label else part.name, part
        else:
            yield (label or root) + (f"[{', '.join(index)}]" if index else ""), part


def iter_leaf_spaces(space: Space) -> Iterator[ScalarSpace | ArraySpace]:
    """Yield each array, and each scalar outside an array, in flat order."""
    if isinstance(space, CompositeSpace | EntitySpace):
        for part in space.parts:
            yield from iter_leaf_spaces(part)
    else:
        yield space


def list_scalars(space: Space) -> tuple[ScalarSpace, ...]:
    """Return each scalar in flat order. Much faster than `iter_labelled_scalars` on an image."""
    leaves = iter_leaf_spaces(space)
    scalars = (leaf.parts if isinstance(leaf, ArraySpace) else (leaf,) for leaf in leaves)
    return tuple(chain.from_iterable(scalars))


def find_arrays(space: Space) -> tuple[tuple[int, tuple[int, ...]], ...]:
    """Return the flat start index and the shape of each non-empty multidimensional array."""
    arrays, start = [], 0
    for leaf in iter_leaf_spaces(space):
        shape = leaf.shape if isinstance(leaf, ArraySpace) else ()
        if len(shape) > 1 and all(shape):
            arrays.append((start, shape))
        start += math.prod(shape)
    return tuple(arrays)


def check_count(quantity: str, count: int, limit: int) -> None:
    """Raise a ValueError that names `quantity` if `count` exceeds `limit`."""
    if count > limit:
        raise ValueError(f"Too many {quantity}: the limit is {limit:,}.")


def check_unique_names(names: Sequence[object]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"The name {name!r} is used {count} times.")


def _check_names(names: Sequence[object]) -> None:
    for name in names:
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
            raise ValueError(
                f"A name must be text of 1 to {MAX_NAME_LENGTH} characters, got {name!r:.60}."
            )
        if _INVALID_XML_CHARACTER.search(name):
            raise ValueError(f"The name {name!r} holds a character that XML cannot store.")
    check_unique_names(names)
