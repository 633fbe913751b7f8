"""Writes an agent as XML."""

import itertools
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy.typing as npt
from lxml import etree

from verve_py.atomic import replace_file
from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import ArraySpace, CompositeSpace, EntitySpace, ScalarSpace, Space
from verve_py.storage.arrays import StoredArray
from verve_py.storage.record import AgentDescription, check_limit
from verve_py.storage.upgrades import get_newest_format

Element = etree._Element


def write_agent(
    path: str | os.PathLike[str],
    description: AgentDescription,
    arrays: Mapping[str, npt.NDArray[Any]],
    bodies: Mapping[str, npt.NDArray[Any]],
) -> None:
    """Replace the file at `path`. Raises ValueError if the agent exceeds `record.LIMITS`."""
    state_bytes = sum(array.nbytes for array in (*arrays.values(), *bodies.values()))
    check_limit("bytes of state", state_bytes)
    root = etree.Element("verve")
    _set_attributes(
        root, format=get_newest_format(), kind=description.kind, learning=description.learning
    )
    settings = _add_element(root, "settings")
    for name, text in description.settings.items():
        _add_element(settings, "setting", name=name, value=text)
    sensors = _add_element(root, "sensors", seen=description.offsets.step_count)
    _add_space(sensors, description.sensors, iter(description.offsets.values))
    _add_space(_add_element(root, "actions"), description.actions, itertools.repeat(0.0))
    _add_arrays(_add_element(root, "state"), arrays)
    if bodies:
        _add_arrays(_add_element(root, "bodies"), bodies)
    content = etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)
    check_limit("XML elements", sum(1 for _ in root.iter()))
    check_limit("bytes in the file", len(content))
    replace_file(path, content)


def _add_space(parent: Element, space: Space, offsets: Iterator[float]) -> None:
    if isinstance(space, CompositeSpace):
        element = _add_element(parent, "dict" if space.is_dict else "tuple", name=space.name)
        for part in space.parts:
            _add_space(element, part, offsets)
    elif isinstance(space, ArraySpace):
        element = _add_element(parent, "box", name=space.name, type=space.dtype, shape=space.shape)
        for (scalar, offset), repeats in itertools.groupby(zip(space.parts, offsets, strict=False)):
            count = len(list(repeats))
            _set_attributes(
                _add_scalar(element, scalar, offset), repeat=count if count > 1 else None
            )
    elif isinstance(space, EntitySpace):
        _add_entities(parent, space, offsets)
    else:
        _add_scalar(parent, space, next(offsets))


def _add_entities(parent: Element, space: EntitySpace, offsets: Iterator[float]) -> None:
    element = _add_element(parent, "entities", name=space.name, max_count=space.max_count)
    _set_attributes(element, nearest_count=space.nearest_count, stacked=space.is_stacked or None)
    # Every slot has the same offsets, so only those of the first are written.
    slot_offsets = list(itertools.islice(offsets, space.max_count * len(space.fields) + 1))
    _add_space(element, space.entity, iter(slot_offsets))
    for tag, labels in (("position", space.position), ("relative_to", space.relative_to)):
        if labels is not None:
            child = _add_element(element, tag)
            for label in labels:
                _add_element(child, "sensor", name=label)


def _add_scalar(parent: Element, scalar: ScalarSpace, offset: float) -> Element:
    spec = scalar.spec
    if isinstance(spec, Discrete):
        element = _add_element(
            parent, "discrete", name=scalar.name, size=spec.size, start=scalar.start or None
        )
        _set_attributes(element, type=scalar.dtype)
        for value_name in scalar.value_names:
            _add_element(element, "option", name=value_name)
        return element
    element = _add_element(parent, "continuous", name=scalar.name, low=spec.low, high=spec.high)
    _set_attributes(
        element, circular=spec.circular or None, resolution=spec.resolution, origin=offset or None
    )
    return element


def _add_arrays(parent: Element, arrays: Mapping[str, npt.NDArray[Any]]) -> None:
    for name, array in arrays.items():
        stored = StoredArray.from_array(name, array)
        element = _add_element(parent, "array" if stored.shape else "scalar", name=name)
        _set_attributes(
            element, type=stored.dtype.name, shape=stored.shape or None, value=stored.value
        )
        for text in stored.chunks:
            _add_element(element, "data").text = text


def _add_element(parent: Element, tag: str, /, **attributes: object) -> Element:
    element = etree.SubElement(parent, tag)
    _set_attributes(element, **attributes)
    return element


def _set_attributes(element: Element, /, **attributes: object) -> None:
    for key, value in attributes.items():
        if isinstance(value, bool):
            value = str(value).lower()
        elif isinstance(value, tuple):
            value = " ".join(map(str, value))
        if value is not None:
            element.set(key, value if isinstance(value, str) else str(value))
