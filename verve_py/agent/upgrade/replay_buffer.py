"""Fills the replay buffer from format 1's three ring buffers."""

from typing import Any

import jax
import numpy as np

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.replay import ReplayBuffer
from verve_py.agent.transitions import MaskedObservation, Transition
from verve_py.agent.upgrade import format_1
from verve_py.runtime.packing import NamedArrays


def read_transitions(blueprint: Blueprint, old: NamedArrays) -> NamedArrays:
    """Return the columns of the distinct stored transitions, oldest first."""
    table, capacities = old["brain.model.memory.table"], format_1.get_ring_capacities(blueprint)
    cursors, sizes = old["brain.model.memory.cursor"], old["brain.model.memory.filled"]
    rings = np.split(table, capacities.cumsum()[:-1])
    rows = np.vstack(
        [
            ring[np.arange(cursor - size, cursor) % len(ring)]
            for ring, cursor, size in zip(rings, cursors, sizes, strict=True)
        ]
    )
    rows = rows[sorted({row.tobytes(): index for index, row in enumerate(rows)}.values())]
    rows = rows[np.argsort(rows[:, -1], kind="stable")]
    return format_1.split_columns(rows, format_1.get_transition_columns(blueprint))


def fill_buffer(columns: NamedArrays, initial: ReplayBuffer) -> ReplayBuffer:
    capacity = len(initial.rows)
    newest: dict[str, Any] = {name: column[-capacity:] for name, column in columns.items()}
    transitions = Transition(
        before=MaskedObservation(newest["point"], newest["legal"]),
        action_index=newest["choice"],
        reward=newest["reward"],
        after=MaskedObservation(newest["next_point"], newest["next_legal"]),
        terminated=newest["terminated"],
        duration=newest["seconds"],
    )
    size = len(newest["number"])
    is_linked = (np.diff(newest["number"][:, 0]) <= 1) & (newest["terminated"][:-1, 0] == 0)
    is_linked &= (newest["next_point"][:-1] == newest["point"][1:]).all(1)
    rows, successors = np.array(initial.rows), np.array(initial.successors)
    rows[:size] = np.hstack(jax.tree.leaves(transitions))
    successors[:size] = np.arange(size)
    successors[: len(is_linked)] += is_linked
    fields: dict[str, Any] = {
        "rows": rows,
        "successors": successors,
        "cursor": size % capacity,
        "size": size,
    }
    return initial._replace(**fields)
