"""Parses the `env_info` message: the scene's bodies, their policies and their spaces."""

import dataclasses
import math
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from verve_py.agent.blueprint import MAX_INPUTS
from verve_py.agent.crowd.crowd import MAX_SLOTS
from verve_py.server.connection import Message
from verve_py.spaces.declarations import Pixels
from verve_py.spaces.specs import MAX_VALUES, Continuous, Discrete, parse_integer
from verve_py.spaces.tree import (
    MAX_HEADS,
    MAX_SENSORS,
    ArraySpace,
    CompositeSpace,
    ScalarSpace,
    Space,
    check_count,
)

MAX_POLICIES = 16
_MAX_AXES = 8
_MAX_CHANNELS = 4
_MAX_POLICY_NAME_BYTES = 64


class PolicySpec(NamedTuple):
    """A group of bodies that share one agent."""

    name: str
    body_indices: list[int]  # Into the per-body lists of a message.
    observation_space: CompositeSpace
    action_space: CompositeSpace


def parse_env_info(message: Message) -> list[PolicySpec]:
    """Return the scene's policies. Raise ValueError if the scene is invalid or unsupported."""
    body_count = _parse_integer("n_agents", message.get("n_agents"), 1, MAX_SLOTS)
    policy_names = message.get("agent_policy_names", ["shared_policy"] * body_count)
    validate_body_list(policy_names, "agent_policy_names", body_count)
    observation_spaces = _get_body_spaces(message, "observation_space", body_count)
    action_spaces = _get_body_spaces(message, "action_space", body_count)
    declared_spaces = list(zip(observation_spaces, action_spaces, strict=True))
    policies = []
    for name, (first, *others) in _group_bodies_by_policy(policy_names).items():
        observation_space = _parse_space(
            observation_spaces[first], "observation", _parse_observation_entry, MAX_INPUTS
        )
        action_space = _parse_space(action_spaces[first], "action", _parse_action_entry, MAX_HEADS)
        for body_index in others:
            if declared_spaces[body_index] != declared_spaces[first]:
                raise ValueError(
                    f"Bodies {first} and {body_index} declare different spaces, so they cannot "
                    f"share the policy {name!r}. Give each type of body its own policy_name."
                )
        policies.append(PolicySpec(name, [first, *others], observation_space, action_space))
    return policies


def validate_body_list(entries: Any, field: str, body_count: int) -> list[Any]:
    """Return `entries`, or raise ValueError unless it is a list of length `body_count`."""
    if not isinstance(entries, list) or len(entries) != body_count:
        actual = (
            f"it has {len(entries)}"
            if isinstance(entries, list)
            else f"got {reprlib.repr(entries)}"
        )
        raise ValueError(f"{field!r} must list an entry for each of {body_count} bodies; {actual}.")
    return entries


def is_image(entry: Space) -> bool:
    return isinstance(entry, ArraySpace) and entry.dtype == "uint8"


def count_scalars(entry: Space) -> int:
    return 1 if isinstance(entry, ScalarSpace) else len(entry.parts)


def _group_bodies_by_policy(policy_names: list[Any]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for body_index, name in enumerate(policy_names):
        if not isinstance(name, str) or len(name.encode()) > _MAX_POLICY_NAME_BYTES:
            raise ValueError(
                f"A policy name must be a string of at most {_MAX_POLICY_NAME_BYTES} bytes, "
                f"got {reprlib.repr(name)}."
            )
        groups.setdefault(name, []).append(body_index)
    check_count("policies", len(groups), MAX_POLICIES)
    # On a case-insensitive file system, such policies would share one checkpoint.
    if len({name.lower() for name in groups}) < len(groups):
        raise ValueError(f"Two of the policies {list(groups)} differ only in letter case.")
    return groups


def _get_body_spaces(message: Message, field: str, body_count: int) -> list[Any]:
    spaces = message.get(field)
    if isinstance(spaces, dict):  # Older plugin versions send one space for all bodies.
        return [spaces] * body_count
    return validate_body_list(spaces, field, body_count)


def _parse_space(
    space: Any, label: str, parse_entry: Callable[[str, Message], Space], max_scalars: int
) -> CompositeSpace:
    if not isinstance(space, dict) or not all(isinstance(entry, dict) for entry in space.values()):
        raise ValueError(f"An {label} space must be a dict of dicts, got {reprlib.repr(space)}.")
    subspaces, scalar_count, pixel_count = [], 0, 0
    for name, entry in space.items():
        try:
            subspaces.append(parse_entry(name, entry))
        except ValueError as error:
            raise ValueError(f"The {label} {reprlib.repr(name)}: {error}") from None
        if is_image(subspaces[-1]):
            pixel_count += count_scalars(subspaces[-1])
            check_count(f"image bytes in an {label}", pixel_count, MAX_SENSORS)
        scalar_count += 1 if is_image(subspaces[-1]) else max(count_scalars(subspaces[-1]), 1)
        check_count(f"numbers in an {label}", scalar_count, max_scalars)
    return CompositeSpace(tuple(subspaces), is_dict=True)


def _parse_observation_entry(name: str, entry: Message) -> Space:
    space_type, size = entry.get("space"), entry.get("size")
    if space_type == "discrete":
        return ScalarSpace(Discrete(_parse_integer("size", size, 1, MAX_VALUES)), name)
    if space_type != "box":
        raise ValueError(f"space must be 'box' or 'discrete', got {reprlib.repr(space_type)}.")
    lengths = size if isinstance(size, list) else [size]
    check_count("axes", len(lengths), _MAX_AXES)
    if "2d" in name and len(lengths) > 1:
        return _parse_image_entry(name, lengths)
    shape = tuple(_parse_integer("size", length, 0, MAX_INPUTS) for length in lengths)
    check_count("numbers", math.prod(shape), MAX_INPUTS)
    # The plugin defaults to [-1, 1], which scenes often exceed. Here a missing bound is learned.
    lows, highs = _parse_bounds(entry, "low", shape), _parse_bounds(entry, "high", shape)
    specs = (
        Continuous() if low == high else Continuous(low, high)
        for low, high in zip(lows, highs, strict=True)
    )
    return ArraySpace(tuple(map(ScalarSpace, specs)), shape, "float64", name)


def _parse_image_entry(name: str, lengths: list[Any]) -> ArraySpace:
    check_count("axes of an image", len(lengths), 3)
    shape = [_parse_integer("size", length, 1, MAX_SENSORS) for length in lengths]
    # Some plugin versions declare the channels first, but all send Godot's interleaved pixels.
    if len(shape) == 3 and shape[0] <= _MAX_CHANNELS < shape[2]:
        shape = [*shape[1:], shape[0]]
    return dataclasses.replace(Pixels(*shape), name=name)


def _parse_bounds(entry: Message, field: str, shape: tuple[int, ...]) -> list[Any]:
    """Return `entry[field]` for each scalar, with None for a missing or infinite bound."""
    try:
        bounds = np.broadcast_to(np.array(entry.get(field), object), shape)
    except (ValueError, RuntimeError):
        raise ValueError(f"{field} must be one number, or an array of shape {shape}.") from None
    return [None if bound in ("inf", "-inf") else bound for bound in bounds.flat]


def _parse_action_entry(name: str, entry: Message) -> Space:
    action_type, size = entry.get("action_type"), entry.get("size")
    if action_type == "discrete":
        return ScalarSpace(Discrete(_parse_integer("size", size, 1, MAX_VALUES)), name)
    if action_type != "continuous":
        raise ValueError(
            f"action_type must be 'discrete' or 'continuous', got {reprlib.repr(action_type)}."
        )
    length = _parse_integer("size", size, 1, MAX_HEADS)
    return ArraySpace((ScalarSpace(Continuous(-1, 1)),) * length, (length,), "float64", name)


def _parse_integer(field: str, value: Any, minimum: int, maximum: int) -> int:
    """JSON has a single number type, so 4.0 is accepted as 4."""
    is_integral_float = isinstance(value, float) and value.is_integer()
    return parse_integer(field, int(value) if is_integral_float else value, minimum, maximum)
