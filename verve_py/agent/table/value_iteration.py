"""Planning in the tabular model: optimistic value iteration, and backups along rollouts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.model import rollouts
from verve_py.agent.settings import Rates
from verve_py.agent.table import table_model
from verve_py.agent.table.table_model import Entry
from verve_py.agent.table.value_table import (
    BackupParameters,
    ValueTable,
    compute_ucb_bonus,
    compute_uncertainty,
    sample_action,
)
from verve_py.agent.transitions import MIN_REWARD_SCALE, Statistics
from verve_py.core import chance, clock, pace, selection
from verve_py.core.arrays import Scalar
from verve_py.core.chance import Key
from verve_py.core.reductions import reduce_sum
from verve_py.xla.kernels import keep_in_kernel

BLOCK_ENTRIES = 512  # The state-action pairs that are backed up at once.
BACKUPS_PER_PLANNING_STEP = 40
OPTIMISM = 1.0  # The bonus of an untried action, in returns of the mean absolute reward.
UCB_SCALE = 1.0
# A mean of n durations is jitter if it is within these fractions of the mean interval, over n.
SHORT_JITTER, LONG_JITTER = 0.5, pace.STALL_PERIODS - 1


def compute_backup_parameters(
    blueprint: Blueprint, rates: Rates, statistics: Statistics, table: ValueTable
) -> BackupParameters:
    discount = rates.compute_discount(statistics.mean_interval)
    effective_horizon = 1 / (1 - discount * (1 - statistics.termination_rate))
    typical_return = (statistics.mean_abs_reward + MIN_REWARD_SCALE) * effective_horizon
    return BackupParameters(
        discount=discount,
        mean_interval=statistics.mean_interval,
        horizon=rates.horizon,
        optimism=blueprint.uses_curiosity * rates.curiosity * OPTIMISM * typical_return,
        unknown_value=jnp.minimum(statistics.mean_reward, 0) * effective_horizon,
        noise_scale=rates.exploration * UCB_SCALE * table.mean_abs_td_error,
    )


def back_up_states(
    table: ValueTable, parameters: BackupParameters, states: jax.Array
) -> tuple[ValueTable, jax.Array]:
    """Apply a full Bellman backup to `states`. Also return their optimistic action values."""
    assert table.model is not None
    entries, action_mask = (
        table_model.read_entries(table.model, states),
        table.action_mask[states] > 0,
    )
    counts = reduce_sum(entries.counts)
    extrinsic, optimistic = _compute_expectations(table, parameters, entries)
    best = selection.get_best_score(extrinsic, action_mask & (counts > 0))
    value = jnp.where(best > -jnp.inf, best, parameters.unknown_value)

    # As in R-max (Brafman and Tennenholtz 2002), untried actions score above tried ones. Bonuses
    # are not summed along a path, so they are bounded and never reward postponing a goal.
    untried_score = jnp.maximum(value, 0) + parameters.optimism
    bonus = parameters.optimism * compute_uncertainty(table, counts)
    upper_bounds = extrinsic + bonus + compute_ucb_bonus(parameters, counts)
    scores = jnp.maximum(optimistic, upper_bounds)
    # Even without curiosity, an untried action ties with the best, so it is eventually selected.
    untried_score = jnp.maximum(
        untried_score, selection.get_best_score(scores, action_mask & (counts > 0))
    )
    scores = jnp.where(counts == 0, untried_score[:, None], scores)
    optimistic_value = jnp.maximum(selection.get_best_score(scores, action_mask), value)
    return table._replace(
        action_values=table.action_values.at[states].set(extrinsic),
        state_values=table.state_values.at[states].set(jnp.stack([value, optimistic_value], 1)),
    ), scores


def sweep_states(
    blueprint: Blueprint, rates: Rates, table: ValueTable, parameters: BackupParameters
) -> ValueTable:
    """Run value iteration over the visited states, resuming from `table.sweep_cursor`."""
    block_size = min(BLOCK_ENTRIES // blueprint.heads.joint_action_count, blueprint.features.size)
    visited_count = jnp.maximum(table.visited_count, 1)

    def back_up_block(_: Scalar, table: ValueTable) -> ValueTable:
        positions = (table.sweep_cursor + jnp.arange(block_size, dtype=jnp.int32)) % visited_count
        table, _ = back_up_states(table, parameters, table.visited_states[positions])
        return table._replace(sweep_cursor=(table.sweep_cursor + block_size) % visited_count)

    block_count = jnp.ceil(rates.planning_steps * BACKUPS_PER_PLANNING_STEP / BLOCK_ENTRIES)
    updated: ValueTable = jax.lax.fori_loop(
        jnp.int32(0), block_count.astype(jnp.int32), keep_in_kernel(back_up_block), table
    )
    return updated


class TableStep(NamedTuple):
    """One step of a rollout in the tabular model."""

    action: Scalar
    reward: Scalar
    successor: Scalar
    terminated: Scalar
    uncertainty: Scalar


def sample_step(
    table: ValueTable, state: Scalar, scores: jax.Array, action_mask: jax.Array, key: Key
) -> TableStep:
    """Take the highest-scoring action and sample its outcome. An untried one stays at `state`."""
    assert table.model is not None
    action = sample_action(scores, action_mask, chance.fold(key, 0))
    entry = table_model.ENTRY_CODEC.unpack(table.model.entries[state, action])
    noise = -jnp.log(chance.uniform(chance.fold(key, 1), entry.counts.shape))
    outcome, count = selection.select_greedy(entry.counts / noise), reduce_sum(entry.counts)
    successor = jnp.where(count > 0, entry.successors[outcome].astype(jnp.int32), state)
    terminated = entry.terminated[outcome] > 0
    return TableStep(action, entry.reward, successor, terminated, compute_uncertainty(table, count))


def back_up_rollout(
    rates: Rates, table: ValueTable, parameters: BackupParameters, start: Scalar, key: Key
) -> tuple[ValueTable, Scalar]:
    """Back up the states along a rollout from `start`. Also return the rollout's length.

    In a large table, the sweep may not reach these states before the agent does.
    """
    Carry = tuple[ValueTable, Scalar, Scalar, Scalar, Scalar]  # noqa: N806

    def take_step(carry: Carry) -> Carry:
        table, state, length, uncertainty, _ = carry
        table, (scores,) = back_up_states(table, parameters, state[None])
        step = sample_step(
            table, state, scores, table.action_mask[state] > 0, chance.fold(key, length)
        )
        length, uncertainty = length + 1, uncertainty + step.uncertainty
        continues = rollouts.can_continue(rates, length, uncertainty) & ~step.terminated
        return table, step.successor, length, uncertainty, continues

    zero = jnp.float32(0)
    initial = table, start, zero, zero, jnp.asarray(rates.planning_steps > 0)
    table, _, length, _, _ = jax.lax.while_loop(
        lambda carry: carry[-1], keep_in_kernel(take_step), initial
    )
    return table, length


def _compute_discounts(parameters: BackupParameters, entries: Entry) -> jax.Array:
    """Return the discount of each entry, for its own duration unless that is about the mean."""
    excess = reduce_sum(entries.counts) * (entries.duration / parameters.mean_interval - 1)
    is_jitter = (excess > -SHORT_JITTER) & (excess < LONG_JITTER)
    own_discounts = clock.compute_discount(entries.duration, parameters.horizon)
    return jnp.where(is_jitter, parameters.discount, own_discounts)


def _compute_expectations(
    table: ValueTable, parameters: BackupParameters, entries: Entry
) -> tuple[jax.Array, jax.Array]:
    """Return each entry's one-step return under the extrinsic and the optimistic state values."""
    successors, counts = entries.successors.astype(jnp.int32), reduce_sum(entries.counts)[..., None]
    discounts = _compute_discounts(parameters, entries)[..., None]
    weights = discounts * (1 - entries.terminated) * entries.counts / jnp.maximum(counts, 1)
    extrinsic, optimistic = jnp.moveaxis(table.state_values[successors], -1, 0)
    # If an action keeps reaching states seen only once, they are noise and get no optimism.
    is_noise = (counts > 2) & (table.visit_counts[successors] < 2)
    optimistic = jnp.where(is_noise, extrinsic, optimistic)
    return entries.reward + reduce_sum(weights * extrinsic), entries.reward + reduce_sum(
        weights * optimistic
    )
