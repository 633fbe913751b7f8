"""Validates an observation or an action, and flattens it to one number per scalar."""

import contextlib
import reprlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import hypot
from typing import Any, ClassVar

import numpy as np

from verve_py.inputs.entities import FlatValues, create_padding, list_entities
from verve_py.inputs.scalars import FLOAT32_MAX, parse_number
from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import (
    ArraySpace,
    CompositeSpace,
    EntitySpace,
    ScalarSpace,
    Space,
    has_entities,
    iter_labelled_parts,
    iter_labelled_scalars,
    list_scalars,
)


class ValueParser:
    """Flattens and validates the values of one space."""

    # What error messages call a scalar and the whole value.
    noun: ClassVar[str]
    root: ClassVar[str]

    def __init__(self, space: Space) -> None:
        self.space, self.scalars = space, list_scalars(space)
        self.discrete_ranges = [
            (index, scalar.start, scalar.start + scalar.spec.size)
            for index, scalar in enumerate(self.scalars)
            if isinstance(scalar.spec, Discrete)
        ]
        self.has_entities = has_entities(space)
        # The type of an array that holds one number per scalar.
        self.flat_type = FlatValues if self.has_entities else np.ndarray
        self._is_flat = _is_flat(space)
        self._flatten_fast = _create_fast_flattener(space)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(label for label, _ in iter_labelled_scalars(self.space, self.root))

    def parse_raw(self, value: Any) -> Sequence[float]:
        """Return one validated number per scalar."""
        try:
            # The fast path, for common types. The slow one handles the rest and reports errors.
            value_type = type(value)
            if value_type is self.flat_type and value.ndim == 1:
                values = value.tolist()
            elif self._is_flat and (value_type is list or value_type is tuple):
                values = value
            else:
                values = self._flatten_fast(value)
            is_valid = len(values) == len(self.scalars) and hypot(*values) <= FLOAT32_MAX
            for index, start, stop in self.discrete_ranges:
                if not (start <= values[index] < stop and values[index] % 1 == 0):
                    is_valid = False
        except (TypeError, ValueError, LookupError, OverflowError, AttributeError):
            is_valid = False
        return values if is_valid else self._parse_elementwise(value)

    def _parse_elementwise(self, value: Any) -> list[float]:
        if value is None and not self.scalars:
            return []
        accepts_flat = not self.has_entities or type(value) is FlatValues
        is_flat = accepts_flat and _is_scalar_sequence(value, len(self.scalars))
        values = list(value) if is_flat else _flatten_value(self, self.space, value, "")
        return [
            _parse_scalar(f"{self.noun} {label!r}", scalar, entry)
            for label, scalar, entry in zip(self.labels, self.scalars, values, strict=True)
        ]


def _is_flat(space: Space) -> bool:
    """Return whether a list of numbers is already a flattened value of `space`."""
    parts = [space] if isinstance(space, ScalarSpace | EntitySpace) else space.parts
    return all(isinstance(part, ScalarSpace) and not part.value_names for part in parts)


def _is_scalar_sequence(value: Any, length: int) -> bool:
    return _is_sequence(value) and len(value) == length and all(map(np.isscalar, value))


def _parse_scalar(field: str, scalar: ScalarSpace, value: Any) -> float:
    if not isinstance(scalar.spec, Discrete):
        return parse_number(field, value)
    if isinstance(value, str) and value in scalar.value_names:
        return float(scalar.value_names.index(value))
    with contextlib.suppress(ValueError):
        number = parse_number(field, value)
        if scalar.start <= number < scalar.start + scalar.spec.size and number.is_integer():
            return number
    expected = f"a whole number from {scalar.start} to {scalar.start + scalar.spec.size - 1}"
    if scalar.value_names:
        expected = f"one of {reprlib.repr(list(scalar.value_names))}, or {expected}"
    actual = value.item() if isinstance(value, np.generic) else value
    raise ValueError(f"{field} must be {expected}, got {reprlib.repr(actual)}.")


def is_bare_array(space: CompositeSpace, value: Any) -> bool:
    """Return whether `value` is the only array of `space`, without its enclosing dict or list."""
    only_part = space.parts[0] if len(space.parts) == 1 else None
    if not isinstance(only_part, ArraySpace):
        return False
    return getattr(value, "ndim", None) == len(only_part.shape)


def _create_fast_flattener(space: Space) -> Callable[[Any], list[Any]]:
    """Return a flattener for exactly this structure. On others it raises or omits values."""
    if isinstance(space, ScalarSpace):
        indices = {name: index for index, name in enumerate(space.value_names)}
        return (lambda value: [indices.get(value, value)]) if indices else lambda value: [value]
    if isinstance(space, ArraySpace):
        shape = space.shape
        return lambda value: value.ravel().tolist() if value.shape == shape else []
    if isinstance(space, EntitySpace):
        return _create_entity_flattener(space)
    keys = [part.name if space.is_dict else index for index, part in enumerate(space.parts)]
    flatteners = list(zip(keys, map(_create_fast_flattener, space.parts), strict=True))
    container_types = (dict,) if space.is_dict else (list, tuple)

    def flatten_composite(value: Any) -> list[Any]:
        values = []
        if type(value) in container_types and len(value) == len(flatteners):
            for key, flatten_part in flatteners:
                values += flatten_part(value[key])
        return values

    return flatten_composite


def _create_entity_flattener(space: EntitySpace) -> Callable[[Any], list[Any]]:
    flatten_entity, is_flat = _create_fast_flattener(space.entity), _is_flat(space.entity)
    field_count, padding = len(space.fields), create_padding(space)

    def flatten_entities(value: Any) -> list[Any]:
        entities, values = list_entities(space, value, ""), []
        for entity in entities:
            entity_type = type(entity)
            if entity_type is np.ndarray and entity.ndim == 1:
                row = entity.tolist()
            elif is_flat and (entity_type is list or entity_type is tuple):
                row = entity
            else:
                row = flatten_entity(entity)
            if len(row) != field_count:
                return []
            values += row
        return [*values, *padding[len(values) :], len(entities)]

    return flatten_entities


def _is_sequence(value: Any) -> bool:
    if hasattr(value, "ndim"):
        return bool(value.ndim)
    # The vector types of game engines seldom register as a Sequence.
    is_indexable = hasattr(value, "__len__") and hasattr(value, "__getitem__")
    return is_indexable and not isinstance(value, str | bytes | Mapping)


def _flatten_value(parser: ValueParser, space: Space, value: Any, label: str) -> list[Any]:
    """Return the scalars of `value`, or raise ValueError if its structure differs from `space`."""
    if isinstance(space, ScalarSpace):
        return [value[0] if _is_sequence(value) and len(value) == 1 else value]
    field = f"{parser.noun} {label!r}" if label else parser.root
    if isinstance(space, EntitySpace):
        entities, values = list_entities(space, value, field), []
        for index, entity in enumerate(entities):
            is_row = _is_scalar_sequence(entity, len(space.fields))
            entity_label = f"{label or parser.root}[{index}]"
            values += (
                list(entity)
                if is_row
                else _flatten_value(parser, space.entity, entity, entity_label)
            )
        return [*values, *create_padding(space)[len(values) :], len(entities)]
    if isinstance(space, ArraySpace):
        array = np.asarray(value, dtype=object)
        if array.shape != space.shape and not (array.size == len(space.parts) == 1):
            raise ValueError(f"{field} must have shape {space.shape}, got shape {array.shape}.")
        return list(array.flat)
    if isinstance(value, Mapping) and (space.is_dict or not space.parts):
        names = [part.name for part in space.parts]
        errors = [
            f"lacks the {parser.noun.lower()} {name!r}" for name in names if name not in value
        ]
        known_names = set(names)
        errors += [
            f"has the unknown {parser.noun.lower()} {name!r}"
            for name in value
            if name not in known_names
        ]
        if errors:
            raise ValueError(f"{field} {' and '.join(errors[:4])}.")
        value = [value[name] for name in names]
    elif len(space.parts) == 1 and (not _is_sequence(value) or is_bare_array(space, value)):
        value = [value]
    parts = list(iter_labelled_parts(space, parser.root, label))
    if not _is_sequence(value) or len(value) != len(parts):
        expected = reprlib.repr([part_label for part_label, _ in parts])
        raise ValueError(
            f"{field} must hold {len(parts)} values, {expected}, got {reprlib.repr(value)}."
        )
    return [
        scalar
        for (part_label, part), entry in zip(parts, value, strict=True)
        for scalar in _flatten_value(parser, part, entry, part_label)
    ]
