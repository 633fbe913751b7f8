"""Converts a value table to a new one, or builds one from replayed transitions."""

from typing import Any

import jax
import numpy as np

from verve_py.agent.action_heads import ActionHeads
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.space_change import units
from verve_py.agent.space_change.actions import ActionConverter
from verve_py.agent.space_change.arrays import pack_records, select_group_maxima, unpack_records
from verve_py.agent.space_change.matching import SpaceChange
from verve_py.agent.space_change.sensors import SensorConverter
from verve_py.agent.space_change.units import UnitMap
from verve_py.agent.table.table_model import ENTRY_CODEC, OUTCOME_COUNT, Entry
from verve_py.core.outliers import MAX_MAGNITUDE

# Where states are split or merged, old experience counts as at most this many samples.
MAX_PRIOR_COUNT = 4.0
MAX_SWEEPS = 500


def get_joint_options(heads: ActionHeads) -> np.ndarray:
    """Return (joint actions, options) flags: whether the joint action takes the option."""
    return np.asarray(heads.joint_action_indices[:, heads.head_indices] == heads.index_in_head)


def get_option_masks(heads: ActionHeads, joint_masks: np.ndarray) -> np.ndarray:
    return np.asarray((joint_masks > 0) @ get_joint_options(heads))


def convert_table(
    change: SpaceChange, old: Any, initial: Any, unit_map: UnitMap, actions: ActionConverter
) -> Any:
    """An added option is untried, so the frozen policy avoids it and the learning one takes it."""
    old_heads, heads = change.old.heads, change.new.heads
    action_indices, is_valid = actions.convert_indices(old_heads.joint_action_indices)
    joint_targets = np.where(is_valid, _get_joint_indices(heads, action_indices), -1)
    masks = actions.convert_masks(get_option_masks(old_heads, old.action_mask))
    old = old._replace(action_mask=_get_joint_masks(heads, masks))
    return _copy_rows(old, initial, unit_map, joint_targets)


def build_table(
    change: SpaceChange, initial: Any, transitions: Any, sensors: SensorConverter, discount: float
) -> Any:
    """Return the table of the empirical model of `transitions`, solved by value iteration."""
    blueprint = change.new
    vectors = np.stack([transitions.before.vector, transitions.after.vector]) * ~sensors.is_added
    is_complete = (vectors <= MAX_MAGNITUDE).all((0, 2))
    transitions = jax.tree.map(lambda field: field[is_complete], transitions)
    states, successors = units.get_state_indices(blueprint, vectors[:, is_complete])
    entries = _count_outcomes(blueprint, transitions, states, successors)
    action_counts, shape = entries.counts.sum(1), initial.action_values.shape
    weights = discount * (1 - entries.terminated) * entries.counts
    weights /= np.maximum(action_counts, 1)[:, None]
    is_tried, state_values = action_counts.reshape(shape) > 0, np.zeros(shape[0])
    for _ in range(MAX_SWEEPS):
        next_values = (weights * state_values[entries.successors]).sum(1)
        action_values = (entries.reward + next_values).reshape(shape)
        best = np.where(is_tried, action_values, -np.inf).max(1)
        state_values = np.where(is_tried.any(1), best, 0)

    action_mask = np.zeros(shape)
    action_mask[successors] = _get_joint_masks(blueprint.heads, transitions.after.action_mask)
    action_mask[states] = _get_joint_masks(blueprint.heads, transitions.before.action_mask)
    visited = np.union1d(states, successors)
    table = initial._replace(
        action_values=action_values,
        action_counts=action_counts.reshape(shape),
        action_mask=action_mask,
        state_values=np.column_stack([state_values] * 2),
        visit_counts=np.maximum(np.bincount(states, minlength=shape[0]), 1),
        visited_states=visited,
        visited_count=len(visited),
        model=initial.model
        and initial.model._replace(entries=pack_records(entries).reshape(*shape, -1)),
    )
    shifts = units.get_state_indices(blueprint, units.list_variants(change, sensors))
    rows, variants = np.divmod(np.arange(len(visited) * len(shifts)), len(shifts))
    unit_map = UnitMap(visited[rows], variants, visited[rows] + shifts[variants])
    return _copy_rows(table, initial, unit_map, np.arange(shape[1]))


def _count_outcomes(
    blueprint: Blueprint, transitions: Any, states: np.ndarray, successors: np.ndarray
) -> Any:
    """Return one entry per state and joint action, with its most frequent outcomes."""
    heads = blueprint.heads
    pair_count = blueprint.features.size * heads.joint_action_count
    pairs = states * heads.joint_action_count + _get_joint_indices(heads, transitions.action_index)
    visit_counts = np.maximum(np.bincount(pairs, minlength=pair_count), 1)
    rewards, durations = (
        np.bincount(pairs, field, pair_count) / visit_counts
        for field in (transitions.reward, transitions.duration)
    )
    terminated = transitions.terminated > 0
    outcomes, counts = np.unique(
        np.stack([pairs, successors * ~terminated, terminated]), axis=1, return_counts=True
    )
    outcomes = np.vstack([outcomes, counts])[:, np.lexsort((-counts, outcomes[0]))]
    ranks = np.arange(len(counts)) - np.searchsorted(outcomes[0], outcomes[0])
    outcomes, ranks = outcomes[:, ranks < OUTCOME_COUNT], ranks[ranks < OUTCOME_COUNT]
    fields = np.zeros((3, pair_count, OUTCOME_COUNT), int)
    fields[:, outcomes[0], ranks] = outcomes[1:]
    return Entry._make([*fields, rewards, *np.zeros((2, pair_count)), durations])


def _copy_rows(old: Any, initial: Any, unit_map: UnitMap, joint_targets: np.ndarray) -> Any:
    """Copy to each new state and action from its most visited source.

    `old.action_mask` already has the new joint actions.
    """
    sources, variants, targets = unit_map
    pairs, actions = np.nonzero(np.tile(joint_targets >= 0, (len(sources), 1)))
    keys = targets[pairs] * initial.action_values.shape[1] + joint_targets[actions]
    selected = select_group_maxima(keys, old.action_counts[sources[pairs], actions])
    max_count = MAX_PRIOR_COUNT if variants.any() or len(selected) < len(keys) else np.inf
    pairs, actions = pairs[selected], actions[selected]
    old_cells, cells = (sources[pairs], actions), (targets[pairs], joint_targets[actions])

    fields = {}
    for name in ("action_values", "action_counts", "demonstration_counts"):
        fields[name] = getattr(initial, name).copy()
        fields[name][cells] = getattr(old, name)[old_cells]
    fields["action_counts"] = np.minimum(fields["action_counts"], max_count)
    states = select_group_maxima(targets, old.visit_counts[sources])
    states = states[old.visit_counts[sources[states]] > 0]
    for name in ("action_mask", "state_values", "visit_counts"):
        fields[name] = getattr(initial, name).copy()
        fields[name][targets[states]] = getattr(old, name)[sources[states]]
    ranks = np.zeros(len(old.visit_counts), int)
    ranks[old.visited_states[: old.visited_count]] = np.arange(old.visited_count)
    visited = targets[states[np.argsort(ranks[sources[states]], kind="stable")]]
    fields["visited_states"] = np.pad(visited, (0, len(initial.visited_states) - len(visited)))

    if old.model is not None:
        entry = unpack_records(ENTRY_CODEC, old.model.entries[old_cells])
        # An added sensor is assumed to keep its value, until real transitions show otherwise.
        successors = _find_targets(unit_map, entry.successors.astype(int), variants[pairs, None])
        counts = entry.counts * ((successors >= 0) | (entry.terminated > 0))
        counts *= np.minimum(max_count / np.maximum(counts.sum(1, keepdims=True), 1), 1)
        entries = initial.model.entries.copy()
        entries[cells] = pack_records(
            entry._replace(successors=np.maximum(successors, 0) * (counts > 0), counts=counts)
        )
        fields["model"] = old.model._replace(entries=entries)
    return old._replace(**fields, visited_count=len(visited))


def _find_targets(unit_map: UnitMap, sources: np.ndarray, variants: np.ndarray) -> np.ndarray:
    """Return the new unit of each pair of `sources` and `variants`, or -1."""
    variant_count = unit_map.variants.max(initial=0) + 1
    # A `UnitMap` is sorted by source, and then by variant.
    keys = unit_map.sources * variant_count + unit_map.variants
    queries = sources * variant_count + variants
    positions = np.minimum(np.searchsorted(keys, queries), len(keys) - 1)
    return np.where(keys[positions] == queries, unit_map.targets[positions], -1)


def _get_joint_indices(heads: ActionHeads, action_indices: np.ndarray) -> np.ndarray:
    indices = tuple(action_indices.astype(int).T)
    return np.asarray(np.ravel_multi_index(indices, heads.sizes.tolist(), order="F"))


def _get_joint_masks(heads: ActionHeads, option_masks: np.ndarray) -> np.ndarray:
    return np.asarray(~((option_masks == 0) @ get_joint_options(heads).T))
