"""Passes a table's policy and model to the networks, for an agent that stops being tabular."""

from typing import Any

import jax
import numpy as np

from verve_py.agent import actor_critic
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.space_change import units
from verve_py.agent.space_change.actions import ActionConverter
from verve_py.agent.space_change.arrays import unpack_records
from verve_py.agent.space_change.matching import SpaceChange
from verve_py.agent.space_change.networks import ADVANTAGE_PENALTY
from verve_py.agent.space_change.table import get_joint_options, get_option_masks
from verve_py.agent.space_change.units import UnitMap
from verve_py.agent.table import value_table
from verve_py.agent.table.table_model import ENTRY_CODEC
from verve_py.agent.transitions import MIN_REWARD_SCALE, MaskedObservation, Transition
from verve_py.xla import aot, cpu

LOCAL_DECAY_UPDATES = 2000  # The table's values decay over this many updates.
MAX_REPEATS = 8  # The replay rows per state and action.

_select_greedy_actions = jax.jit(jax.vmap(value_table.select_greedy, (None, 0, 0)))


def sample_transitions(blueprint: Blueprint, learner: Any) -> Any:
    """Return the outcomes in a tabular agent's model as shuffled transitions; none without one."""
    table, heads = learner.table, blueprint.heads
    rows = np.zeros((0, 0, ENTRY_CODEC.width)) if table.model is None else table.model.entries
    entries = unpack_records(ENTRY_CODEC, rows)
    totals = np.maximum(entries.counts.sum(2, keepdims=True), MAX_REPEATS)
    repeats = np.ceil(entries.counts * MAX_REPEATS / totals).astype(int)
    indices = np.repeat(np.arange(repeats.size), repeats.ravel())
    outcomes = np.unravel_index(np.random.default_rng(0).permutation(indices), repeats.shape)
    centers, masks = units.get_centers(blueprint, None), get_option_masks(heads, table.action_mask)
    before, after = (
        MaskedObservation._make((centers[states], masks[states]))
        for states in (outcomes[0], entries.successors[outcomes].astype(int))
    )
    action_indices, rewards = heads.joint_action_indices[outcomes[1]], entries.reward[outcomes[:2]]
    durations = entries.duration[outcomes[:2]]
    return Transition._make(
        (before, action_indices, rewards, after, entries.terminated[outcomes], durations)
    )


def adopt_table_policy(
    change: SpaceChange, learner: Any, critic: Any, unit_map: UnitMap, actions: ActionConverter
) -> Any:
    """Return `critic` with the old table's values as its local weights, and no other output."""
    table, statistics = learner.table, learner.statistics
    reward_scale = max(float(statistics.mean_squared_reward) ** 0.5, MIN_REWARD_SCALE)
    value_unit = actor_critic.VALUE_UNIT * reward_scale
    values, advantages = _compute_advantages(change.old, table, ADVANTAGE_PENALTY * value_unit)
    advantages = advantages @ actions.selection - ADVANTAGE_PENALTY * value_unit * actions.penalties
    outputs = np.column_stack([values - critic.value_offset, advantages])
    local_weights = np.zeros(critic.local_weights.shape)
    order = np.argsort(table.visit_counts[unit_map.sources], kind="stable")  # The last one wins.
    local_weights[:, unit_map.targets[order]] = outputs[unit_map.sources[order]].T

    layout = actor_critic.get_layout(change.new)
    is_hidden = layout.fill_vector({"hidden": (1, 1), "scores": (1, 1)})
    return critic._replace(
        online=critic.online._replace(parameters=critic.online.parameters * is_hidden),
        target=critic.target * is_hidden,
        averaged=critic.averaged * is_hidden,
        value_unit=value_unit,
        local_weights=local_weights,
        local_updates_left=LOCAL_DECAY_UPDATES,
    )


def _compute_advantages(
    blueprint: Blueprint, table: Any, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each state's value and its options' advantages, ranked as `select_greedy` does."""
    is_legal, action_values = table.action_mask > 0, table.action_values
    is_tried = is_legal & (table.action_counts > 0)
    with jax.default_device(cpu.get_device()), aot.override_jax_config():
        greedy = np.asarray(_select_greedy_actions(table, np.arange(len(is_legal)), is_legal)[0])
    values = action_values[np.arange(len(greedy)), greedy]
    gaps = np.minimum(action_values - values[:, None], 0) * is_tried
    # An untried action ranks last, and a tie is broken by more than the units' overlap.
    gaps = np.where(is_tried, gaps, gaps.min(1, keepdims=True) - margin) - margin
    gaps[np.arange(len(greedy)), greedy] = 0
    return values, np.where(get_joint_options(blueprint.heads), gaps[..., None], -np.inf).max(1)
