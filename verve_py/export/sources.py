"""Renders the C templates with an agent's translated functions, spaces and initial state."""

from importlib import resources
from itertools import chain, repeat
from string import Template
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from verve_py.export import identifiers, stored
from verve_py.export.compiler.c_syntax import format_initializer
from verve_py.export.compiler.memory import align_offset
from verve_py.export.compiler.operations import BOOL
from verve_py.export.compiler.translate import UnsupportedError
from verve_py.export.program import UNSET_SKILL_LEVEL, TranslatedAgent, translate_agent
from verve_py.export.snapshot import AnyAgent, Snapshot
from verve_py.inputs.scalars import FLOAT32_MAX
from verve_py.runtime.packing import NamedArrays
from verve_py.spaces.entity_layout import EntityLayout
from verve_py.spaces.entity_summary import list_flat_sensors
from verve_py.spaces.offsets import PROVISIONAL_STEPS, get_declared_offset
from verve_py.spaces.specs import MAX_VALUES, Discrete
from verve_py.spaces.tree import ScalarSpace, iter_labelled_scalars
from verve_py.storage.record import AgentDescription

MAX_NONZERO_COUNT = 2**22  # Each nonzero element costs the C compiler time and memory.
MIN_FLOATS_IN_RANGE = 32  # A range with fewer float32 values needs doubles.
MAX_ORIGIN = 1e13  # A larger first observation is an outlier or a sentinel for infinity.


class Sources(NamedTuple):
    header: str
    code: str


def to_c(
    agent: AnyAgent | Snapshot, name: str = "npc", *, act_only: bool = False, double: bool = False
) -> Sources:
    """Return the text of `name`.h and `name`.c. Raises ValueError if `agent` cannot be exported.

    `act_only` exports only the frozen policy, which is far smaller. `double` passes observations
    and actions as doubles, for values that need more precision than float32 has.
    """
    identifiers.check_name(name)
    agent = agent if isinstance(agent, Snapshot) else Snapshot.from_agent(agent)
    description, arrays, layout = agent.description, agent.arrays, agent.definition.layout
    algorithm, stat_names = agent.definition.algorithm, agent.state.stats._fields
    if not act_only:
        _check_state_size(arrays)
    if not double:
        _check_float_precision(description)
    try:
        translated = translate_agent(agent, act_only=act_only)
    except UnsupportedError as error:
        raise UnsupportedError(
            f"A {description.kind!r} agent cannot be exported. {error}"
        ) from None
    *signature, _ = stored.build_header(description, translated.state_slots, name)
    fields = {
        "name": name,
        "NAME": name.upper(),
        "real": "double" if double else "float",
        "can_learn": int(not act_only),
        "can_override": int(algorithm.override is not None),
        "can_imitate": int(algorithm.can_imitate),
        "has_skill_level": int(agent.has_skill_level),
        "unset_skill_level": UNSET_SKILL_LEVEL,
        "sensor_count": len(layout.sensors),
        "head_count": len(layout.heads),
        "mask_size": layout.mask_size,
        "action_value_count": sum(agent.action_value_counts),
        "stat_count": len(stat_names),
        "constants": identifiers.generate_constants(
            name.upper(), description, stat_names, agent.action_value_counts
        ),
        "sensors": _format_sensor_table(description, layout.entities),
        "heads": _format_head_table(description, np.float64 if double else np.float32),
        **_build_memory_fields(translated, arrays),
        "signature": format_initializer(map(hex, signature)),
        "initial_learning": int(description.learning and not act_only),
        "provisional_steps": PROVISIONAL_STEPS,
        "initial_origin_steps": min(description.offsets.step_count, PROVISIONAL_STEPS),
        "stored_origin_words": stored.count_origin_words(description),
        "crc_table": format_initializer(f"{_compute_crc_entry(byte):#010x}" for byte in range(256)),
        "functions": translated.unit.generate_source(),
    }
    directory = resources.files(__package__) / "templates"
    templates = ((directory / filename).read_text("utf-8") for filename in ("agent.h", "agent.c"))
    return Sources(*(Template(template).substitute(fields) for template in templates))


def _check_state_size(arrays: NamedArrays) -> None:
    if (count := sum(map(np.count_nonzero, arrays.values()))) > MAX_NONZERO_COUNT:
        raise ValueError(
            f"The agent's state has {count:,} nonzero elements; the maximum for an export is "
            f"{MAX_NONZERO_COUNT:,}."
        )


def _check_float_precision(description: AgentDescription) -> None:
    items = [
        *iter_labelled_scalars(description.sensors),
        *iter_labelled_scalars(description.actions, "action"),
    ]
    origins = chain(description.offsets.values, repeat(0.0))
    for (label, item), origin in zip(items, origins, strict=False):
        spec = item.spec
        if isinstance(spec, Discrete):
            needs_double = max(-item.start, item.start + spec.size - 1) > MAX_VALUES
        elif spec.low is None or spec.high is None:
            needs_double = abs(origin) > MAX_VALUES
        else:
            spacing = float(np.spacing(np.float32(max(-spec.low, spec.high))))
            needs_double = spec.high - spec.low < MIN_FLOATS_IN_RANGE * spacing
        if needs_double:
            raise ValueError(
                f"The values of {label!r} need more precision than a float has. "
                "Export with --double."
            )


def _format_sensor_table(description: AgentDescription, entities: tuple[EntityLayout, ...]) -> str:
    slots = {
        index: f"{each.count_index}, {(index - each.start) // len(each.fields) + 1}"
        for each in entities
        for index in range(each.start, each.count_index)
    }
    rows, sensors = [], list_flat_sensors(description.sensors)
    for index, (item, origin) in enumerate(zip(sensors, description.offsets.values, strict=True)):
        size = item.spec.size if isinstance(item.spec, Discrete) else 0
        slot = slots.get(index, "0, 0")
        rows.append(f"{{{float(origin)!r}, {_compute_max_origin(item)!r}, {size}, {slot}}}")
    return format_initializer(rows or ["{0, 0, 0, 0, 0}"], items_per_line=3)


def _compute_max_origin(item: ScalarSpace) -> float:
    """Return the largest first observation that becomes the sensor's origin, or 0 if none does."""
    spec = item.spec
    if isinstance(spec, Discrete) or spec.circular or get_declared_offset(item):
        return 0.0
    if item.has_fixed_offset:
        return 0.0
    if spec.low is None or spec.high is None:
        return MAX_ORIGIN
    return min(float(spec.high - spec.low) / 100, MAX_ORIGIN)


def _format_head_table(description: AgentDescription, real_type: Any) -> str:
    def round_inward(bound: float | None, direction: float) -> float:
        """Round `bound` to `real_type` toward `direction`, so that it stays within the range."""
        assert bound is not None
        rounded = real_type(bound)
        if (float(rounded) - bound) * direction < 0:
            rounded = np.nextafter(rounded, real_type(direction * FLOAT32_MAX))
        return float(rounded)

    def format_row(item: ScalarSpace) -> str:
        spec = item.spec
        if isinstance(spec, Discrete):
            return f"{{{float(item.start)!r}, 0, {spec.size}, 0}}"
        low, high = round_inward(spec.low, 1), round_inward(spec.high, -1)
        return f"{{{low!r}, {high!r}, 0, {spec.circular:d}}}"

    rows = (format_row(item) for _, item in iter_labelled_scalars(description.actions))
    return format_initializer(rows, items_per_line=4)


def _build_memory_fields(translated: TranslatedAgent, arrays: NamedArrays) -> dict[str, Any]:
    """Return the template fields for the I/O slots, and for each pool's sizes and initial data."""
    unit, state_slots, io_slots = translated
    fields: dict[str, Any] = {name: f"{x.pool}[{x.offset}]" for name, x in io_slots.items()}
    for pool in "fw":
        leaves = [arrays[name].ravel() for name, slot in state_slots.items() if slot.pool == pool]
        parts = [x.astype(np.uint32) if x.dtype == BOOL else x.view(np.uint32) for x in leaves]
        words = np.concatenate([np.zeros(0, np.uint32), *parts])
        fields[f"{pool}_size"] = align_offset(unit.pool_sizes[pool])
        fields[f"{pool}_state_size"] = len(words)
        encoded = map(hex, _encode_nonzero_runs(words))
        fields[f"{pool}_initial"] = format_initializer(encoded, items_per_line=10)
    return fields


def _encode_nonzero_runs(words: npt.NDArray[np.uint32]) -> list[int]:
    """Return the length, offset and words of each mostly nonzero run, and a terminating 0."""
    indices = np.flatnonzero(words)
    encoded: list[int] = []
    for run in np.split(indices, np.flatnonzero(np.diff(indices) > 4) + 1) if len(indices) else ():
        run_words = words[run[0] : run[-1] + 1].tolist()
        encoded += [len(run_words), int(run[0]), *run_words]
    return [*encoded, 0]


def _compute_crc_entry(byte: int) -> int:
    remainder = byte
    for _ in range(8):
        remainder = remainder >> 1 ^ 0xEDB88320 * (remainder & 1)
    return remainder
