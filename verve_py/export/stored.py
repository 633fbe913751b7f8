"""The binary format of an exported agent's stored state, which `templates/agent.c` also implements.

It is little-endian 32-bit words: a `Header`, the state's floats, its integers and booleans, the
origins if `FLAG_ORIGINS` is set, the skill level if `FLAG_SKILL_LEVEL` is set, and the CRC-32 of
the preceding bytes. The origins are a step count and one float64 per sensor. The skill level is a
float32, which is `UNSET_SKILL_LEVEL` unless the game has set one.
"""

import dataclasses
import hashlib
import json
import math
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from verve_py.export.compiler.operations import BOOL
from verve_py.export.compiler.translation_unit import Slot, TranslationUnit
from verve_py.export.program import UNSET_SKILL_LEVEL, reserve_state_slots
from verve_py.export.snapshot import AnyAgent, Snapshot
from verve_py.runtime.algorithm import Migration
from verve_py.runtime.packing import NamedArrays, get_named_leaves
from verve_py.spaces.offsets import PROVISIONAL_STEPS, ObservationOffsets
from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import (
    EntitySpace,
    ScalarSpace,
    iter_labelled_scalars,
    iter_labelled_sensors,
)
from verve_py.storage.record import AgentDescription

_MAGIC = b"VRV1"
FLAG_LEARNING, FLAG_ORIGINS, FLAG_SKILL_LEVEL = 1, 2, 4

AgentT = TypeVar("AgentT", bound=AnyAgent)


class Header(NamedTuple):
    magic: int
    layout_hash_low: int
    layout_hash_high: int
    name_hash: int  # Distinguishes exports that have the same layout.
    flags: int


_HEADER = struct.Struct(f"<{len(Header._fields)}I")


def build_header(description: AgentDescription, slots: dict[str, Slot], name: str) -> Header:
    """Return the header of a stored state. Training and hyperparameters do not affect its hash."""

    def describe_item(label: str, item: ScalarSpace) -> list[Any]:
        spec = [getattr(item.spec, field, None) for field in ("size", "low", "high", "circular")]
        return [label, *spec, float(item.start), item.value_names]

    definition = [
        description.kind,
        [describe_item(*entry) for entry in iter_labelled_scalars(description.sensors)],
        [describe_item(*entry) for entry in iter_labelled_scalars(description.actions, "action")],
        [float(origin) for origin in description.offsets.values],
        [[leaf, slot.shape, slot.dtype.name] for leaf, slot in slots.items()],
    ]
    for _, sensor in iter_labelled_sensors(description.sensors):
        if isinstance(sensor, EntitySpace):
            definition.append([sensor.position, sensor.relative_to])
    low, high = struct.unpack_from("<2I", hashlib.sha256(json.dumps(definition).encode()).digest())
    magic = int.from_bytes(_MAGIC, "little")
    return Header(magic, low, high, zlib.crc32(name.encode()), flags=0)


def count_origin_words(description: AgentDescription) -> int:
    """Return the number of words that store the origins: 0 if every sensor is discrete."""
    specs = [item.spec for _, item in iter_labelled_scalars(description.sensors)]
    return 0 if all(isinstance(spec, Discrete) for spec in specs) else 1 + 2 * len(specs)


def get_max_size(agent: Snapshot) -> int:
    """Return the maximum size in bytes of a stored state of `agent`, over all formats."""
    offset = max(_compute_origins_offset(arrays) for _, arrays in _iterate_layouts(agent))
    return offset + 4 * (count_origin_words(agent.description) + agent.has_skill_level + 1)


def restore(agent: AgentT, stored: bytes) -> AgentT:
    """Return a copy of `agent` with the state that its C export stored. Raises ValueError."""
    snapshot = Snapshot.from_agent(agent)
    description, state = parse_stored_state(snapshot, stored)
    arrays = get_named_leaves(snapshot.definition.validate_state(get_named_leaves(state)))
    restored = object.__new__(type(agent))
    restored.__setstate__((description, arrays))
    return restored


def parse_stored_state(agent: Snapshot, stored: bytes) -> tuple[AgentDescription, Any]:
    """Return the description with the stored origins, learning flag and skill level, and the state.

    Raises ValueError if `stored` is damaged or belongs to another agent.
    """
    if len(stored) < _HEADER.size or not stored.startswith(_MAGIC):
        raise ValueError("This is not a state that an exported agent has stored.")
    header = Header(*_HEADER.unpack_from(stored))
    migration, arrays = _find_layout(agent, header)
    origins_offset = _compute_origins_offset(arrays)
    origin_word_count = count_origin_words(agent.description) if header.flags & FLAG_ORIGINS else 0
    skill_offset = origins_offset + 4 * origin_word_count
    crc_offset = skill_offset + 4 * (agent.has_skill_level and header.flags & FLAG_SKILL_LEVEL > 0)
    expected_crc = zlib.crc32(stored[:crc_offset]).to_bytes(4, "little")
    if stored[crc_offset : crc_offset + 4] != expected_crc:
        raise ValueError("This state is damaged or incomplete: its checksum does not match.")
    description = dataclasses.replace(
        agent.description,
        settings=_decode_settings(stored[skill_offset:crc_offset], agent.description.settings),
        offsets=_decode_origins(stored[origins_offset:skill_offset], agent.description.offsets),
        learning=bool(header.flags & FLAG_LEARNING),
    )
    if migration is None:
        return description, decode_state(stored, agent.state)
    return description, agent.definition.migrate_state(migration, decode_state(stored, arrays))


def decode_state(stored: bytes, template: Any) -> Any:
    """Return the state in `stored`, without validation, as a pytree shaped like `template`."""
    unit, arrays = TranslationUnit(), get_named_leaves(template)
    slots = reserve_state_slots(unit, arrays)
    word_count = sum(unit.reserved_sizes.values())
    words = np.frombuffer(stored, "<u4", word_count, _HEADER.size).astype(np.uint32)
    pools = {"f": words, "w": words[unit.reserved_sizes["f"] :]}
    for name, slot in slots.items():
        leaf_words = pools[slot.pool][slot.offset : slot.offset + slot.size].reshape(slot.shape)
        arrays[name] = leaf_words != 0 if slot.dtype == BOOL else leaf_words.view(slot.dtype)
    return jax.tree.unflatten(jax.tree.structure(template), arrays.values())


def _decode_origins(encoded: bytes, exported: ObservationOffsets) -> ObservationOffsets:
    if not encoded:  # The state was learned relative to the exported origins, so they are final.
        return ObservationOffsets(exported.values, PROVISIONAL_STEPS)
    step_count, *values = struct.unpack(f"<I{len(exported.values)}d", encoded)
    if not all(map(math.isfinite, values)):
        raise ValueError("This state is damaged: a sensor's origin is not finite.")
    return ObservationOffsets(tuple(values), min(step_count, PROVISIONAL_STEPS))


def _decode_settings(encoded: bytes, exported: Mapping[str, str]) -> dict[str, str]:
    """Return `exported` with the skill level in `encoded`, if the game set one."""
    skill_level = np.frombuffer(encoded, "<f4")[0] if encoded else UNSET_SKILL_LEVEL
    if skill_level == UNSET_SKILL_LEVEL:
        return dict(exported)
    if not 0 <= skill_level <= 1:
        raise ValueError(f"This state is damaged: its skill_level is {skill_level}.")
    return {**exported, "skill_level": str(skill_level)}


def _iterate_layouts(agent: Snapshot) -> Iterator[tuple[Migration | None, NamedArrays]]:
    """Yield the migration and example leaves of the current format, then of each earlier one."""
    yield None, agent.arrays
    for migration in agent.definition.algorithm.migrations:
        template = migration.describe_state(agent.definition.program.blueprint)
        yield migration, {name: np.zeros(leaf.shape, leaf.dtype) for name, leaf in template.items()}


def _find_layout(agent: Snapshot, header: Header) -> tuple[Migration | None, NamedArrays]:
    for migration, arrays in _iterate_layouts(agent):
        slots = reserve_state_slots(TranslationUnit(), arrays)
        if header[:3] == build_header(agent.description, slots, "")[:3]:
            return migration, arrays
    raise ValueError(
        "This state belongs to an agent with other sensors, actions or architecture, or to an "
        "act-only export, which has learned nothing."
    )


def _compute_origins_offset(arrays: NamedArrays) -> int:
    return _HEADER.size + 4 * sum(array.size for array in arrays.values())
