"""Converts the replay buffer, and every index into it."""

from typing import Any

import jax
import numpy as np

from verve_py.agent import replay
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.space_change.actions import ActionConverter
from verve_py.agent.space_change.arrays import pack_records, unpack_records
from verve_py.agent.space_change.sensors import SensorConverter


def read_transitions(blueprint: Blueprint, buffer: Any) -> Any:
    """Return the stored transitions, oldest first."""
    rows = buffer.rows[_get_ring_positions(buffer.cursor, buffer.size, len(buffer.rows))]
    return unpack_records(replay.get_codec(blueprint), rows)


def convert_transitions(
    old: Any, sensors: SensorConverter, actions: ActionConverter
) -> tuple[Any, np.ndarray]:
    """Return the transitions whose action the new agent has, and their indices in `old`."""
    action_indices, is_valid = actions.convert_indices(old.action_index)
    before, after = (
        observation._replace(
            vector=sensors.convert_vectors(observation.vector),
            action_mask=actions.convert_masks(observation.action_mask),
        )
        for observation in (old.before, old.after)
    )
    converted = old._replace(before=before, action_index=action_indices, after=after)
    return jax.tree.map(lambda field: field[is_valid], converted), np.flatnonzero(is_valid)


def fill_buffer(initial: Any, transitions: Any) -> Any:
    """Return the empty buffer `initial` with the newest `transitions` that fit, and no links."""
    rows, capacity = initial.rows.copy(), len(initial.rows)
    newest = pack_records(transitions)[-capacity:]
    rows[: len(newest)] = newest
    return initial._replace(
        rows=rows, successors=np.arange(capacity), cursor=len(newest) % capacity, size=len(newest)
    )


def convert_indices(old: Any, buffer: Any, sources: np.ndarray) -> tuple[Any, Any]:
    """Return the replay buffer and the demonstration ring of the approximator `old`, reindexed.

    `buffer` is the result of `fill_buffer`, and `sources` are those of `convert_transitions`.
    """
    size, capacity, sources = buffer.size, len(buffer.rows), sources[len(sources) - buffer.size :]
    old_capacity = len(old.replay.rows)
    positions = _get_ring_positions(old.replay.cursor, old.replay.size, old_capacity)[sources]
    targets = np.full(old_capacity, -1)
    targets[positions] = np.arange(size)
    successors, linked = np.arange(capacity), targets[old.replay.successors[positions]]
    successors[:size] = np.where(linked < 0, successors[:size], linked)
    buffer = old.replay._replace(
        rows=buffer.rows,
        successors=successors,
        cursor=buffer.cursor,
        size=size,
        stale_count=(sources < old.replay.stale_count).sum(),
    )
    ring = _get_ring_positions(old.imitation.cursor, old.imitation.size, old_capacity)
    kept = targets[old.imitation.indices[ring]]
    count = int((kept >= 0).sum())
    indices = np.pad(kept[kept >= 0], (0, capacity - count))
    return buffer, old.imitation._replace(indices=indices, cursor=count % capacity, size=count)


def _get_ring_positions(cursor: int, size: int, capacity: int) -> np.ndarray:
    return np.arange(cursor - size, cursor) % capacity
