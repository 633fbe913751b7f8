"""Tabular action values and visit counts, for states that recur.

They are learned by `value_iteration` with a model, and by `q_lambda` without one.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.table import table_model
from verve_py.agent.table.table_model import TableModel
from verve_py.core import chance, selection, tables
from verve_py.core.arrays import Scalar
from verve_py.core.averages import lerp
from verve_py.core.chance import Key
from verve_py.core.reductions import reduce_max, reduce_sum

RETRY_SCALE = 0.4
TIE_TOLERANCE = 1e-5
# Each of the agent's own steps from a state multiplies its demonstration counts by the decay. The
# most demonstrated action is imitated while its count is above the minimum.
DEMONSTRATION_DECAY, MIN_DEMONSTRATION_COUNT = 0.8, 0.3


class ValueTable(NamedTuple):
    """One row per unit, and one column per joint action."""

    action_values: jax.Array
    action_counts: jax.Array
    demonstration_counts: jax.Array
    action_mask: jax.Array  # 1 or 0, on the latest visit.
    # (states, 2): the value of the best tried action, and the optimistic value.
    state_values: jax.Array
    visit_counts: jax.Array
    visited_states: jax.Array  # In order of discovery.
    visited_count: Scalar
    sweep_cursor: Scalar
    mean_abs_td_error: Scalar
    rollout_length: Scalar  # Of the latest planning rollout.
    model: TableModel | None


class BackupParameters(NamedTuple):
    """The scalars that every backup uses."""

    discount: Scalar  # Of a step of `mean_interval` seconds.
    mean_interval: Scalar
    horizon: Scalar
    optimism: Scalar  # In reward units; 0 without curiosity.
    unknown_value: Scalar  # The extrinsic value of a state with no tried action.
    noise_scale: Scalar  # Of the upper confidence bound.


def init_table(blueprint: Blueprint) -> ValueTable:
    state_count = blueprint.features.size
    zeros = jnp.zeros((state_count, blueprint.heads.joint_action_count), jnp.float32)
    return ValueTable(
        action_values=zeros,
        action_counts=zeros,
        demonstration_counts=zeros,
        action_mask=zeros,
        state_values=jnp.zeros((state_count, 2), jnp.float32),
        visit_counts=jnp.zeros(state_count, jnp.float32),
        visited_states=jnp.zeros(state_count, jnp.int32),
        visited_count=jnp.int32(0),
        sweep_cursor=jnp.int32(0),
        mean_abs_td_error=jnp.float32(0),
        rollout_length=jnp.float32(0),
        model=table_model.init_model(blueprint) if blueprint.uses_model else None,
    )


def select_greedy(
    table: ValueTable, state: Scalar, action_mask: jax.Array
) -> tuple[Scalar, Scalar]:
    """Return the greedy legal action and its value. Untried actions count only if all are."""
    action_mask = restrict_to_demonstrated(table, state, action_mask)
    is_tried = action_mask & (table.action_counts[state] > 0)
    candidates, values = (
        jnp.where(is_tried.any(), is_tried, action_mask),
        table.action_values[state],
    )
    return selection.select_greedy(values, candidates), selection.get_best_score(values, candidates)


def restrict_to_demonstrated(table: ValueTable, state: Scalar, action_mask: jax.Array) -> jax.Array:
    """Return `action_mask`, with only the most demonstrated action while `state` is imitated."""
    counts = table.demonstration_counts[state] * action_mask
    max_count = reduce_max(counts)
    return action_mask & ((counts == max_count) | (max_count < MIN_DEMONSTRATION_COUNT))


def update_demonstrations(
    table: ValueTable, state: Scalar, action: Scalar, is_demonstration: Scalar
) -> ValueTable:
    old = tables.read_slice(table.demonstration_counts, state)
    new = jnp.where(
        is_demonstration, old + (jnp.arange(len(old)) == action), DEMONSTRATION_DECAY * old
    )
    return table._replace(
        demonstration_counts=tables.write_slice(table.demonstration_counts, new, state)
    )


def compute_uncertainty(table: ValueTable, counts: jax.Array) -> jax.Array:
    """Return 1 for an untried action, and else 0 unless the environment is stochastic."""
    randomness = 0 if table.model is None else table.model.randomness
    return jnp.where(counts > 0, RETRY_SCALE * randomness / jnp.maximum(counts, 1), 1)


def record_visit(table: ValueTable, state: Scalar, action_mask: jax.Array) -> ValueTable:
    visit_counts = table.visit_counts.at[state].add(1)
    is_first = visit_counts[state] == 1
    # Once every state is listed, the index is out of bounds and the write is dropped.
    index = jnp.where(is_first, table.visited_count, len(visit_counts))
    return table._replace(
        action_mask=table.action_mask.at[state].set(action_mask.astype(jnp.float32)),
        visit_counts=visit_counts,
        visited_states=table.visited_states.at[index].set(state, mode="drop"),
        visited_count=table.visited_count + is_first,
    )


def record_action(table: ValueTable, state: Scalar, action: Scalar, td_error: Scalar) -> ValueTable:
    counts = table.action_counts.at[state, action].add(1)
    rate = 0.01 * (counts[state, action] > 1)  # The first TD error of an action is uninformative.
    return table._replace(
        action_counts=counts,
        mean_abs_td_error=lerp(table.mean_abs_td_error, jnp.abs(td_error), rate),
    )


def sample_action(scores: jax.Array, action_mask: jax.Array, key: Key) -> Scalar:
    """Return the highest-scoring legal action, with ties broken at random."""
    # XLA may recompute `scores` with other rounding, so ties cannot be found by equality.
    tolerance = TIE_TOLERANCE * reduce_max(jnp.abs(scores) * action_mask) + 1e-30
    return selection.select_greedy(
        scores + tolerance * chance.uniform(key, scores.shape), action_mask
    )


def compute_ucb_bonus(parameters: BackupParameters, counts: jax.Array) -> jax.Array:
    """Return the width of the UCB1 confidence bound (Auer et al. 2002)."""
    log_visits = jnp.log(reduce_sum(counts) + 1)[..., None]
    return parameters.noise_scale * jnp.sqrt(2 * log_visits / jnp.maximum(counts, 1))
