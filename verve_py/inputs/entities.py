"""Reads an entity list in each form that a game or Gymnasium may pass it."""

import reprlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from verve_py.spaces.offsets import get_declared_offset
from verve_py.spaces.tree import CompositeSpace, EntitySpace, Space


class FlatValues(np.ndarray[Any, Any]):
    """An observation that is already flattened. A plain array could be a list of entities."""


def create_padding(space: EntitySpace) -> list[float]:
    """Return valid values for all the slots of `space`, which fill the unused ones."""
    return list(map(get_declared_offset, space.fields.values())) * space.max_count


def list_entities(space: EntitySpace, value: Any, field: str) -> Collection[Any]:
    """Return the entities in `value`, unvalidated, or raise a ValueError that names `field`."""
    entities = _unstack_columns(space.entity, value, is_stacked=space.is_stacked)
    if entities is None:
        raise ValueError(
            f"{field} must be a list of entities, or a column of equal length for each field, "
            f"got {reprlib.repr(value)}."
        )
    if len(entities) > space.max_count:
        raise ValueError(
            f"{field} has {len(entities)} entities, which exceeds max_count={space.max_count}. "
            "Declare a larger max_count, or pass fewer entities."
        )
    return entities


def _unstack_columns(entity: Space, value: Any, *, is_stacked: bool) -> Collection[Any] | None:
    """Return one item per entity, or None if `value` holds neither entities nor their columns."""
    if type(value) is list:
        return value
    if isinstance(value, Mapping):
        keys: list[Any] = [part.name for part in getattr(entity, "parts", ())]
        if not isinstance(entity, CompositeSpace) or value.keys() != set(keys):
            return None
    elif is_stacked and isinstance(value, tuple) and value and _is_tuple_space(entity):
        assert isinstance(entity, CompositeSpace)
        keys = list(range(len(value)))
    else:
        is_collection = isinstance(value, Collection) and getattr(value, "ndim", 1) > 0
        return value if is_collection and not isinstance(value, str | bytes) else None
    columns: list[Any] = [
        _unstack_columns(part, value[key], is_stacked=is_stacked)
        for key, part in zip(keys, entity.parts, strict=False)
    ]
    if len(keys) != len(entity.parts) or any(column is None for column in columns):
        return None
    return list(zip(*columns, strict=True)) if len(set(map(len, columns))) == 1 else None


def _is_tuple_space(space: Space) -> bool:
    return isinstance(space, CompositeSpace) and not space.is_dict
