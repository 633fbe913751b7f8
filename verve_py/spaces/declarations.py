"""Parses and validates the `sensors` and `actions` that a user declares."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from verve_py.spaces.specs import Continuous, Discrete, Spec, parse_integer
from verve_py.spaces.tree import (
    DEFAULT_MAX_COUNT,
    MAX_DEPTH,
    MAX_DISCRETE_ACTIONS,
    MAX_ENTITY_FIELDS,
    MAX_HEADS,
    MAX_SENSORS,
    ArraySpace,
    CompositeSpace,
    EntitySpace,
    ScalarSpace,
    Space,
    check_count,
    check_unique_names,
    has_entities,
    iter_labelled_scalars,
)

SensorDeclaration: TypeAlias = Spec | Space | Mapping[str, Any] | Sequence[Any] | None
ActionDeclaration: TypeAlias = int | Spec | Space | Mapping[str, Any] | Sequence[Any]


def Pixels(height: int, width: int, channels: int = 3) -> ArraySpace:  # noqa: N802
    """Declare an image sensor: an array of shape (height, width, channels), from 0 to 255."""
    lengths = {"height": height, "width": width, "channels": channels}
    shape = tuple(parse_integer(name, length, 1, MAX_SENSORS) for name, length in lengths.items())
    check_count("values in one image", math.prod(shape), MAX_SENSORS)
    return ArraySpace((ScalarSpace(Continuous(0, 255)),) * math.prod(shape), shape, "uint8")


def Entities(  # noqa: N802
    fields: SensorDeclaration,
    max_count: int = DEFAULT_MAX_COUNT,
    *,
    position: str | Sequence[str | int] | None = None,
    relative_to: str | Sequence[str] | None = None,
    nearest_count: int | None = None,
) -> EntitySpace:
    """Declare a list of up to `max_count` entities in any order, each with these `fields`.

    `position` names the fields that give an entity's distance, and `relative_to` the sensors that
    are first subtracted from them. `nearest_count` is how many of the nearest entities the agent
    observes individually. Each of these three is inferred from the declaration if it is None.
    """
    _check_declared_size(fields, "fields in one entity", MAX_ENTITY_FIELDS, is_action=False)
    labels = _parse_labels("position", position), _parse_labels("relative_to", relative_to)
    return EntitySpace(
        _parse_space(fields, "fields", is_action=False), max_count, *labels, nearest_count
    )


def _parse_labels(parameter: str, labels: Any) -> tuple[str, ...] | None:
    """Return `labels` as a tuple. An integer is the index of an unnamed field."""
    if labels is None:
        return None
    labels = labels if isinstance(labels, list | tuple) else [labels]
    if not all(isinstance(label, str) or type(label) is int for label in labels):
        raise ValueError(f"{parameter} must be a list of names, got {reprlib.repr(labels)}.")
    return tuple(label if isinstance(label, str) else f"[{label}]" for label in labels)


def parse_sensors(declaration: SensorDeclaration) -> Space:
    """Return the observation space for `declaration`, or raise ValueError."""
    _check_declared_size(declaration, "sensors", MAX_SENSORS, is_action=False)
    space = _parse_space(() if declaration is None else declaration, "sensors", is_action=False)
    labels = [label for label, _ in islice(iter_labelled_scalars(space), MAX_SENSORS + 1)]
    check_count("sensors", len(labels), MAX_SENSORS)
    check_unique_names(labels)
    return space


def parse_actions(declaration: ActionDeclaration) -> Space:
    """Return the action space for `declaration`, or raise ValueError."""
    _check_declared_size(declaration, "action heads", MAX_HEADS, is_action=True)
    space = _parse_space(declaration, "actions", is_action=True)
    if has_entities(space):
        raise ValueError("actions holds an entity list, which can only be a sensor.")
    heads = list(islice(iter_labelled_scalars(space, "action"), MAX_HEADS + 1))
    if not heads:
        raise ValueError("actions is empty; an agent needs at least one action.")
    check_count("action heads", len(heads), MAX_HEADS)
    check_unique_names([label for label, _ in heads])
    sizes = [head.spec.size for _, head in heads if isinstance(head.spec, Discrete)]
    check_count("discrete action options", sum(sizes), MAX_DISCRETE_ACTIONS)
    for label, head in heads:
        if isinstance(head.spec, Continuous):
            low, high = head.spec.low, head.spec.high
            if low is None or high is None:
                raise ValueError(f"Action {label!r} needs a finite low and high.")
            if np.float32(low) == np.float32(high):
                raise ValueError(
                    f"Action {label!r} has a range too narrow for float32, {low} to {high}. "
                    "Declare it around zero and add the offset in the game."
                )
    return space


def _check_declared_size(declaration: Any, quantity: str, limit: int, *, is_action: bool) -> None:
    """Reject more than `limit` scalars in time proportional to `limit`, before any is parsed."""
    scalar_count, empty_count, pending = 0, 0, [(declaration, 0)]
    while pending:
        node, depth = pending.pop()
        if isinstance(node, list | tuple) and node and isinstance(node[0], str):
            if is_action:
                check_count("discrete action options", len(node), MAX_DISCRETE_ACTIONS)
            scalar_count += 1
        elif isinstance(node, Mapping | list | tuple):
            check_count("levels of nesting", depth + 1, MAX_DEPTH)
            empty_count += not node
            check_count(quantity, max(len(node), empty_count), limit)
            children = node.values() if isinstance(node, Mapping) else node
            pending += [(child, depth + 1) for child in children]
        else:
            scalar_count += len(node.parts) if isinstance(node, ArraySpace) else 1
        check_count(quantity, scalar_count, limit)


def _parse_space(
    node: Any, path: str, *, is_action: bool, name: str | None = None, depth: int = 0
) -> Space:
    """Parse one `node` of a declaration. `path` locates it in error messages."""

    def parse_composite(entries: Mapping[Any, Any], is_dict: bool) -> CompositeSpace:
        parts = (
            _parse_space(
                part,
                f"{path}[{key!r}]",
                is_action=is_action,
                name=key if is_dict else None,
                depth=depth + 1,
            )
            for key, part in entries.items()
        )
        return CompositeSpace(tuple(parts), is_dict, name)

    if isinstance(node, Space) and depth == 0:
        return node
    if isinstance(node, ArraySpace | EntitySpace):
        return replace(node, name=name)
    if isinstance(node, Spec):
        return ScalarSpace(node, name)
    if isinstance(node, Mapping):
        return parse_composite(node, is_dict=True)
    is_list = isinstance(node, list | tuple)
    try:
        if is_action and isinstance(node, int | np.integer):
            return ScalarSpace(Discrete(node), name)  # type: ignore[arg-type]
        # A top-level list of strings is more likely sensor names than one sensor's value names.
        if (is_action or depth) and is_list and any(isinstance(part, str) for part in node):
            return ScalarSpace(Discrete(len(node)), name, value_names=tuple(node))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if is_action and is_list and any(isinstance(part, int | float | np.number) for part in node):
        raise ValueError(
            f"{path} is a list of numbers or booleans, which could mean actions or heads. Give the "
            "number of actions, their names, or a dict of heads."
        )
    if is_list and not any(isinstance(part, str | int | float) for part in node):
        return parse_composite(dict(enumerate(node)), is_dict=False)
    raise ValueError(_format_type_error(node, path, is_action=is_action))


def _format_type_error(node: Any, path: str, *, is_action: bool) -> str:
    if type(node).__module__.startswith("gym"):
        return f"{path} is a Gymnasium space. Build the agent with from_spaces."
    if is_action:
        expected = "a number of actions, a list of their names, Continuous(low, high)"
        example = '{"move": ["left", "right"], "throttle": Continuous(0, 1)}'
    else:
        expected = "Continuous(), Discrete(size)"
        example = '{"health": Continuous(0, 100), "door": ["open", "shut"]}'
    return (
        f"{path} must be {expected}, or a dict or list of them, such as {example}; "
        f"got {reprlib.repr(node)}."
    )
