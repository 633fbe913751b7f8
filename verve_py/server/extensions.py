"""Parses the optional fields that extend the protocol: overrides, action values and skill level.

They are in a body's entry of `info`, which the stock plugin fills from `get_info()`. They have a
key of their own there, so that a scene's other entries are never mistaken for them.
"""

import reprlib
from typing import Any, NamedTuple

from verve_py.inputs.array_parser import Array
from verve_py.inputs.scalars import parse_bool
from verve_py.server.connection import Message
from verve_py.server.spaces import PolicySpec
from verve_py.server.transitions import flatten_entries, select_entries

INFO_KEY = "verve"
_FIELDS = ("applied_action", "demonstration", "action_values", "skill_level")


class Extensions(NamedTuple):
    """The optional fields of one message for one policy. A slot indexes that policy's bodies."""

    applied_actions: dict[int, Array]  # One number per head, by slot.
    demonstration_slots: set[int]
    action_value_slots: list[int]
    skill_level: float | None


def parse_extensions(message: Message, policy: PolicySpec, body_count: int) -> Extensions | None:
    """Return None if no body sends any field. `body_count` is that of the whole scene."""
    infos = message.get("info")
    if type(infos) is not list or not any(map(_has_fields, filter(None, infos))):
        return None
    applied_entries, demonstration_slots, action_value_slots = {}, set(), []
    skill_levels: set[float] = set()
    for slot, info in enumerate(select_entries(message, "info", policy, body_count)):
        if not _has_fields(info):
            continue
        try:
            applied, demonstration, action_values, skill_level = _parse_fields(info[INFO_KEY])
        except ValueError as error:
            raise ValueError(f"Body {policy.body_indices[slot]}: {error}") from None
        if applied is not None:
            applied_entries[slot] = applied
        if demonstration:
            demonstration_slots.add(slot)
        if action_values:
            action_value_slots.append(slot)
        if skill_level is not None:
            skill_levels.add(skill_level)
    if len(skill_levels) > 1:
        raise ValueError(
            f"The bodies of the policy {policy.name!r} share one skill_level, but sent "
            f"{reprlib.repr(sorted(skill_levels))}. Give each level its own policy_name."
        )
    applied_actions = {}
    if applied_entries:
        body_indices = [policy.body_indices[slot] for slot in applied_entries]
        entries = list(applied_entries.values())
        rows = flatten_entries(entries, policy.action_space, body_indices, "applied_action")
        applied_actions = dict(zip(applied_entries, rows, strict=True))
    skill_level = next(iter(skill_levels), None)
    return Extensions(applied_actions, demonstration_slots, action_value_slots, skill_level)


def _has_fields(info: Any) -> bool:
    return type(info) is dict and info.get(INFO_KEY) is not None


def _parse_fields(fields: Any) -> tuple[Any, bool, bool, float | None]:
    """Return the values of `_FIELDS`. A null field is the same as an absent one."""
    if type(fields) is not dict:
        raise ValueError(f"info[{INFO_KEY!r}] must be an object, got {reprlib.repr(fields)}.")
    for name in fields:
        if name not in _FIELDS:
            raise ValueError(
                f"info[{INFO_KEY!r}] has the unknown field {reprlib.repr(name)}. "
                f"The fields are {', '.join(_FIELDS)}."
            )
    applied, skill_level = fields.get("applied_action"), fields.get("skill_level")
    demonstration, action_values = (
        fields.get(name) is not None and parse_bool(name, fields[name])
        for name in ("demonstration", "action_values")
    )
    if demonstration and applied is None:
        raise ValueError("demonstration is true, but applied_action is missing.")
    if skill_level is not None and not (
        type(skill_level) in (int, float) and 0 <= skill_level <= 1
    ):
        raise ValueError(
            f"skill_level must be a number from 0 to 1, got {reprlib.repr(skill_level)}."
        )
    return applied, demonstration, action_values, skill_level
