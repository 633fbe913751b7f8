"""Fills the value table from format 1's actor-critic and outcome counts."""

from typing import Any

import numpy as np

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.table import table_model
from verve_py.agent.table.value_table import ValueTable
from verve_py.agent.upgrade import features, format_1
from verve_py.features.tabular import TabularFeatures
from verve_py.runtime.algorithm import check_bounds
from verve_py.runtime.packing import NamedArrays


def convert_table(blueprint: Blueprint, old: NamedArrays, initial: ValueTable) -> ValueTable:
    heads, state_count = blueprint.heads, blueprint.features.size
    weights = np.vstack([old["brain.weights.values"][:1], old["brain.weights.preferences"]])
    if not isinstance(blueprint.features, TabularFeatures):
        if old["brain.units.taken"] == state_count:  # Then the table is never used again.
            return initial
        weights = features.evaluate_at_centers(blueprint, old, weights)
    joint_options = heads.starts + heads.joint_action_indices.astype(int)
    values, advantages = weights[0], weights[1:].T[:, joint_options].sum(-1)

    visit_counts = format_1.get_visit_counts(old)
    is_visited = visit_counts > 0
    action_mask = np.ones((state_count, heads.action_count), bool)
    fields: dict[str, Any] = {}
    if initial.model is None:  # Actions were not counted.
        counts = np.ceil(visit_counts[:, None] / heads.joint_action_count) * np.ones_like(
            advantages
        )
    else:
        entries, outcomes = _read_table_model(blueprint, old)
        fields["model"] = initial.model._replace(
            entries=_convert_entries(entries, outcomes, old["brain.period"]),
            randomness=old["brain.model.recall.randomness"],  # type: ignore[arg-type]
        )
        counts = entries["counts"].sum(-1)
        is_entered = (entries["counts"] > 0) & (outcomes["terminated"][..., 0] == 0)
        action_mask[outcomes["unit"][is_entered, 0].astype(int)] = (
            outcomes["legal"][is_entered] != 0
        )
    joint_mask = np.asarray(action_mask[:, joint_options].all(-1))
    if initial.model is not None:
        joint_mask |= counts > 0

    candidates = joint_mask | ~joint_mask.any(1, keepdims=True)
    best = advantages.max(1, keepdims=True, where=candidates, initial=-np.inf)
    action_values = values[:, None] + (advantages - best)
    # Rounding must not tie the best action with one that format 1 ranked below it.
    is_tied = (advantages < best) & (action_values == values[:, None])
    action_values[is_tied] = np.nextafter(action_values[is_tied], -np.inf) - np.finfo("f").tiny
    # The frozen policy takes only tried actions, but format 1's could prefer an untried one.
    best_tried = advantages.max(1, keepdims=True, where=counts > 0, initial=-np.inf)
    is_preferred = (advantages >= best_tried) & counts.any(1, keepdims=True)
    visited_states = np.flatnonzero(is_visited)
    fields |= {
        "action_values": action_values,
        "action_counts": np.maximum(counts, is_preferred),
        "action_mask": joint_mask & is_visited[:, None],
        "state_values": np.stack([values, values], axis=1),
        "visit_counts": visit_counts,
        "visited_states": np.pad(visited_states, (0, state_count - len(visited_states))),
        "visited_count": len(visited_states),
        "mean_abs_td_error": old["brain.surprise"],
    }
    return initial._replace(**fields)


def _read_table_model(blueprint: Blueprint, old: NamedArrays) -> tuple[NamedArrays, NamedArrays]:
    """Return the fields by (state, action), and the outcomes by (state, action, outcome)."""
    shape = blueprint.features.size, blueprint.heads.joint_action_count
    rows = old["brain.model.recall.table"].reshape(*shape, -1)
    entries = format_1.split_columns(rows, format_1.get_entry_columns(blueprint))
    outcomes = format_1.split_columns(
        entries["outcomes"].reshape(*shape, format_1.OUTCOME_COUNT, -1),
        format_1.get_outcome_columns(blueprint),
    )
    check_bounds("a successor in recall.table", outcomes["unit"], 0, blueprint.features.size - 1)
    return entries, outcomes


def _convert_entries(entries: Any, outcomes: Any, mean_interval: Any) -> Any:
    counts = entries["counts"]
    reward_sum = (counts * outcomes["reward"][..., 0]).sum(-1, keepdims=True)
    entry = table_model.Entry(
        successors=outcomes["unit"][..., 0],
        terminated=outcomes["terminated"][..., 0],
        counts=counts,
        reward=reward_sum / np.maximum(counts.sum(-1, keepdims=True), 1),
        last_outcome=entries["last"],
        run_log_odds=entries["run"],
        duration=np.full_like(entries["run"], mean_interval),
    )
    return np.concatenate(entry, axis=-1)
