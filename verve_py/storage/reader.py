"""Reads an agent's XML, without JAX. It runs no code and opens nothing but the file."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from verve_py.spaces.declarations import parse_actions, parse_sensors
from verve_py.spaces.entity_summary import list_flat_sensors
from verve_py.spaces.offsets import ObservationOffsets, get_declared_offset
from verve_py.spaces.specs import OPEN_BOUND, Continuous, Discrete
from verve_py.spaces.tree import (
    MAX_DEPTH,
    MAX_SENSORS,
    ArraySpace,
    CompositeSpace,
    EntitySpace,
    ScalarSpace,
    Space,
    check_count,
    iter_leaf_spaces,
)
from verve_py.storage.arrays import StoredArray
from verve_py.storage.record import AgentDescription, SavedAgent, check_limit, wrap_file_errors
from verve_py.storage.upgrades import get_newest_format, upgrade_saved_agent

Element = etree._Element

# To report an error's line, lxml traverses all preceding elements. A file with more elements than
# this is validated as a stream, which gives no line numbers.
_MAX_ELEMENTS_WITH_LINE_NUMBERS = 5000


def read(path: str | os.PathLike[str]) -> SavedAgent:
    """Parse and upgrade the file at `path`; its arrays stay compressed. Raises AgentFileError."""
    with wrap_file_errors(path, "load"):
        root = _parse_xml(Path(path))
        settings, sensors, actions, state = root[:4]
        sensor_parser = _SpaceParser()
        observation_space = parse_sensors(sensor_parser.parse_space(sensors[0]))
        description = AgentDescription(
            kind=root.attrib["kind"],
            settings={
                name: element.attrib["value"] for name, element in _iter_named_children(settings)
            },
            sensors=observation_space,
            actions=parse_actions(_SpaceParser().parse_space(actions[0])),
            offsets=ObservationOffsets(tuple(sensor_parser.offsets), int(sensors.attrib["seen"])),
            learning=_parse_bool(root.attrib["learning"]),
        )
        _check_spaces(description)
        arrays, bodies = _parse_arrays(state), _parse_arrays(root.findall("bodies/*"))
        state_bytes = sum(array.nbytes for array in (*arrays.values(), *bodies.values()))
        check_limit("bytes of state", state_bytes)
        saved = SavedAgent(os.fspath(path), description, arrays, bodies, int(root.attrib["format"]))
        return upgrade_saved_agent(saved)


def _parse_xml(path: Path) -> Element:
    check_limit("bytes in the file", path.stat().st_size)
    with path.open("rb") as file:
        events = etree.iterparse(
            file,
            events=("start",),
            resolve_entities=False,
            load_dtd=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
        )
        try:
            root: Element = next(events)[1]
            _check_header(root)
            for count, _ in enumerate(events, start=2):
                check_limit("XML elements", count)
        except etree.XMLSyntaxError as error:
            raise ValueError(f"It is truncated, corrupt or not XML: {error.msg}.") from None
    _check_schema(root)
    return root


def _check_header(root: Element) -> None:
    if root.getroottree().docinfo.doctype:
        raise ValueError("It has a DOCTYPE, which agent files may not use.")
    if root.tag != "verve":
        raise ValueError(f"It is not an agent file: its root is <{root.tag!s:.60}>, not <verve>.")
    version = root.get("format", "")
    if not re.fullmatch("[1-9][0-9]{0,8}", version):
        raise ValueError(f"Its format must be a version such as 1, got {version!r:.60}.")
    if int(version) > get_newest_format():
        raise ValueError(
            f"It has format version {version}, newer than the {get_newest_format()} that this "
            "verve_py reads. Upgrade verve_py."
        )


def _check_schema(root: Element) -> None:
    source = resources.files(__package__).joinpath("agent.xsd").read_bytes()
    schema = etree.XMLSchema(etree.fromstring(source))
    if sum(1 for _ in root.iter()) <= _MAX_ELEMENTS_WITH_LINE_NUMBERS:
        if not schema.validate(root):
            first_error = schema.error_log[0]
            raise ValueError(f"Line {first_error.line}: {first_error.message:.300}")
        return
    try:
        etree.parse(io.BytesIO(etree.tostring(root)), etree.XMLParser(schema=schema))
    except etree.XMLSyntaxError as error:
        raise ValueError(f"{error.msg:.300}") from None


def _check_spaces(description: AgentDescription) -> None:
    """Reject an edited file whose sensors accept no value or whose actions overflow a dtype."""
    sensors = list_flat_sensors(description.sensors)
    for sensor, offset in zip(sensors, description.offsets.values, strict=True):
        if sensor.start % 1:
            raise ValueError("A discrete sensor's start must be a whole number.")
        if sensor.has_fixed_offset and offset != get_declared_offset(sensor):
            raise ValueError(
                f"Remove origin={offset}: an entity's field, or a sensor that its position is "
                "relative to, takes its origin from its range."
            )
    for leaf in iter_leaf_spaces(description.actions):
        if isinstance(leaf, ArraySpace):
            minimum, maximum = _get_dtype_limits(np.dtype(leaf.dtype))
            bounds = (bound for head in leaf.parts for bound in _get_bounds(head))
            if not all(minimum <= bound <= maximum for bound in bounds):
                raise ValueError(f"An action's range exceeds what its type {leaf.dtype} holds.")


def _get_dtype_limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "b":
        return 0, 1
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return float(limits.min), float(limits.max)


def _get_bounds(scalar: ScalarSpace) -> list[float]:
    if isinstance(scalar.spec, Discrete):
        return [scalar.start, scalar.start + scalar.spec.size - 1]
    return [bound for bound in (scalar.spec.low, scalar.spec.high) if bound is not None]


def _iter_named_children(parent: Iterable[Element]) -> Iterator[tuple[str, Element]]:
    return ((child.attrib["name"], child) for child in parent)


def _parse_arrays(elements: Iterable[Element]) -> dict[str, StoredArray]:
    return {name: _parse_array(name, element) for name, element in _iter_named_children(elements)}


def _parse_array(name: str, element: Element) -> StoredArray:
    chunks = tuple(data.text or "" for data in element)
    dtype = np.dtype(element.attrib["type"])
    return StoredArray(name, _parse_shape(element), dtype, chunks, element.get("value"))


def _parse_shape(element: Element) -> tuple[int, ...]:
    return tuple(map(int, element.get("shape", "").split()))


def _parse_bool(text: str) -> bool:
    return text.strip() in ("true", "1")


class _SpaceParser:
    """Parses a space, and collects the offsets (`origin` attributes) of its scalars in order."""

    def __init__(self) -> None:
        self.offsets: list[float] = []

    def parse_space(self, element: Element, depth: int = 0) -> Space:
        name = element.get("name")
        if element.tag == "box":
            scalars = tuple(
                scalar for child in element for scalar in self._parse_repeated_scalar(child)
            )
            return ArraySpace(scalars, _parse_shape(element), element.attrib["type"], name)
        if element.tag in ("dict", "tuple"):
            check_count("levels of nesting", depth + 1, MAX_DEPTH)
            parts = tuple(self.parse_space(child, depth + 1) for child in element)
            return CompositeSpace(parts, element.tag == "dict", name)
        if element.tag == "entities":
            check_count("levels of nesting", depth + 1, MAX_DEPTH)
            return self._parse_entities(element, depth)
        if "repeat" in element.attrib:
            raise ValueError(f"Line {element.sourceline}: repeat is allowed only inside a <box>.")
        return self._parse_repeated_scalar(element)[0]

    def _parse_entities(self, element: Element, depth: int) -> EntitySpace:
        start, nearest_count = len(self.offsets), element.get("nearest_count")
        labels = {
            child.tag: tuple(label for label, _ in _iter_named_children(child))
            for child in element[1:]
        }
        space = EntitySpace(
            self.parse_space(element[0], depth + 1),
            int(element.attrib["max_count"]),
            labels.get("position"),
            labels.get("relative_to"),
            None if nearest_count is None else int(nearest_count),
            _parse_bool(element.get("stacked", "false")),
            element.get("name"),
        )
        self.offsets[start:] = [*self.offsets[start:] * space.max_count, 0.0]
        check_count("sensors or heads", len(self.offsets), MAX_SENSORS)
        return space

    def _parse_repeated_scalar(self, element: Element) -> list[ScalarSpace]:
        count = int(element.get("repeat", "1"))
        check_count("sensors or heads", len(self.offsets) + count, MAX_SENSORS)
        try:
            scalar = _parse_scalar(element)
            offset = float(element.get("origin", get_declared_offset(scalar)))
            if not abs(offset) < OPEN_BOUND:
                raise ValueError(f"origin must lie within ±{OPEN_BOUND}, got {offset}.")
            if get_declared_offset(scalar) not in (0, offset):
                raise ValueError("origin must be the bound nearest to zero; change or remove it.")
        except ValueError as error:
            raise ValueError(f"Line {element.sourceline}: {error}") from None
        self.offsets += [offset] * count
        return [scalar] * count


def _parse_scalar(element: Element) -> ScalarSpace:
    name = element.get("name")
    if element.tag == "discrete":
        start = float(element.get("start", "0"))
        value_names = tuple(value_name for value_name, _ in _iter_named_children(element))
        spec = Discrete(int(element.attrib["size"]))
        start = int(start) if start.is_integer() else start
        return ScalarSpace(spec, name, start, value_names, element.get("type"))
    parsers = {"low": float, "high": float, "circular": _parse_bool, "resolution": int}
    fields: dict[str, Any] = {
        key: parse(element.attrib[key]) for key, parse in parsers.items() if key in element.attrib
    }
    return ScalarSpace(Continuous(**fields), name)
