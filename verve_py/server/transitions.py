"""Parses `reset` and `step` messages into validated arrays."""

import array
import contextlib
import itertools
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from verve_py.inputs.array_parser import Array
from verve_py.server.connection import Message
from verve_py.server.spaces import PolicySpec, count_scalars, is_image, validate_body_list
from verve_py.spaces.tree import CompositeSpace


class StepBatch(NamedTuple):
    """One step of one policy's bodies. Each field has a row per body."""

    observations: Array
    rewards: Array
    done: Array
    # These come from the optional `info` field.
    truncated: Array
    has_final_observation: Array
    final_observations: Array  # `terminal_observation` where given, and otherwise `observations`.


def parse_observations(message: Message, policy: PolicySpec, body_count: int) -> Array:
    """Return a row for each body of `policy`. `body_count` is that of the whole scene."""
    observations = select_entries(message, "obs", policy, body_count)
    return flatten_entries(observations, policy.observation_space, policy.body_indices)


def parse_step(message: Message, policy: PolicySpec, body_count: int) -> StepBatch:
    body_indices = policy.body_indices
    observations = parse_observations(message, policy, body_count)
    reward_entries = select_entries(message, "reward", policy, body_count)
    rewards = _parse_matrix(reward_entries, 1, "reward", body_indices)[:, 0]
    done_flags = select_entries(message, "done", policy, body_count)
    for body_index, flag in zip(body_indices, done_flags, strict=True):
        if flag not in (False, True):
            raise ValueError(
                f"Body {body_index}: done must be true or false, got {reprlib.repr(flag)}."
            )
    done = np.array(done_flags, bool)
    truncated, has_final = np.zeros((2, len(body_indices)), bool)
    final_observations = observations.copy()
    if message.get("info") and any(done_flags):
        infos = select_entries(message, "info", policy, body_count)
        for slot in np.flatnonzero(done):
            info = infos[slot] if isinstance(infos[slot], dict) else {}
            truncated[slot] = info.get("TimeLimit.truncated") is True
            if (final_observation := info.get("terminal_observation")) is not None:
                final_observations[slot] = flatten_entries(
                    [final_observation], policy.observation_space, [body_indices[slot]]
                )[0]
                has_final[slot] = True
    return StepBatch(observations, rewards, done, truncated, has_final, final_observations)


def select_entries(message: Message, field: str, policy: PolicySpec, body_count: int) -> list[Any]:
    """Return the entries of `message[field]` that belong to the bodies of `policy`."""
    entries = validate_body_list(message.get(field), field, body_count)
    if len(policy.body_indices) == body_count:
        return entries
    return [entries[index] for index in policy.body_indices]


def flatten_entries(
    entries: list[Any],
    space: CompositeSpace,
    body_indices: Sequence[int],
    noun: str = "observation",
) -> Array:
    """Return a row for each observation or action in `entries`.

    Undeclared keys are ignored, because the plugin's default controller sends some.
    """
    matrices = [np.empty((len(body_indices), 0))]
    for subspace in space.parts:
        rows = [entry.get(subspace.name) if type(entry) is dict else None for entry in entries]
        label = f"the {noun} {subspace.name!r}"
        parse_rows = _parse_images if is_image(subspace) else _parse_matrix
        matrices.append(parse_rows(rows, count_scalars(subspace), label, body_indices))
    return np.concatenate(matrices, axis=1)


def _parse_images(
    rows: list[Any], column_count: int, label: str, body_indices: Sequence[int]
) -> Array:
    """Return `rows`, each a string of two hexadecimal digits per byte, as a uint8 matrix."""
    images = []
    for body_index, row in zip(body_indices, rows, strict=True):
        try:
            images.append(np.frombuffer(bytes.fromhex(row), np.uint8))
        except (TypeError, ValueError):
            raise ValueError(
                f"Body {body_index}: {label} must be an image as a hexadecimal string, as the "
                f"camera sensor sends in training_mode; got {reprlib.repr(row)}."
            ) from None
        if len(images[-1]) != column_count:
            raise ValueError(
                f"Body {body_index}: {label} has {len(images[-1]):,} bytes; "
                f"expected {column_count:,}."
            )
    return np.stack(images)


def _parse_matrix(
    rows: list[Any], column_count: int, label: str, body_indices: Sequence[int]
) -> Array:
    """Return `rows` as a float64 matrix. A row may be a number or nested lists of numbers."""
    values = _flatten_lists(rows)
    if len(values) == len(rows) * column_count:
        with contextlib.suppress(TypeError):  # Unlike NumPy, `array` rejects strings and None.
            return np.array(array.array("d", values)).reshape(len(rows), column_count)
    # The slow path, which can name the invalid value.
    parsed_rows = [
        _parse_row(row, column_count, f"Body {body_index}: {label}")
        for body_index, row in zip(body_indices, rows, strict=True)
    ]
    return np.array(parsed_rows, np.float64)


def _parse_row(row: Any, expected_length: int, label: str) -> list[Any]:
    if row is None:
        raise ValueError(f"{label} is missing or null.")
    values = _flatten_lists([row])
    for index, value in enumerate(values):
        if not isinstance(value, int | float):
            location = f" at index {index}" if isinstance(row, list) else ""
            raise ValueError(
                f"{label} has {reprlib.repr(value)}{location}; expected a finite number."
            )
    if len(values) != expected_length:
        raise ValueError(f"{label} has {len(values)} values; expected {expected_length}.")
    return values


def _flatten_lists(values: list[Any]) -> list[Any]:
    """Flatten nested lists, stopping at the first ragged level."""
    while values and type(values[0]) is list:
        if set(map(type, values)) != {list} or len(set(map(len, values))) > 1:
            break
        values = list(itertools.chain.from_iterable(values))
    return values
