"""Model-free tabular learning by Watkins's Q(λ), with replacing eligibility traces."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from verve_py.agent.table.value_table import (
    BackupParameters,
    ValueTable,
    compute_ucb_bonus,
)
from verve_py.core.arrays import Scalar
from verve_py.core.reductions import reduce_max

TRACE_LENGTH, TRACE_DECAY = 12, 0.8
MIN_STEP_SIZE = 0.1


class Trace(NamedTuple):
    """An eligibility trace over the episode's latest steps, newest first."""

    states: jax.Array
    actions: jax.Array
    eligibility: jax.Array


def init_trace() -> Trace:
    indices = jnp.zeros(TRACE_LENGTH, jnp.int32)
    return Trace(indices, indices, jnp.zeros(TRACE_LENGTH, jnp.float32))


def apply_td_error(
    table: ValueTable,
    trace: Trace,
    state: Scalar,
    action: Scalar,
    *,
    td_error: Scalar,
    decay: Scalar,
) -> tuple[ValueTable, Trace]:
    """Apply one Q(λ) update with replacing traces. `decay` is the discount, or 0 to cut them."""
    decayed = trace.eligibility * TRACE_DECAY * decay * (trace.states != state)
    trace = Trace(
        jnp.append(state, trace.states[:-1]),
        jnp.append(action, trace.actions[:-1]),
        jnp.append(jnp.float32(1), decayed[:-1]),
    )
    counts = jnp.maximum(table.action_counts[trace.states, trace.actions], 1)
    increments = jnp.maximum(jax.lax.rsqrt(counts), MIN_STEP_SIZE) * trace.eligibility * td_error
    values = table.action_values.at[trace.states, trace.actions].add(increments)
    return table._replace(action_values=values), trace


def score_actions(table: ValueTable, parameters: BackupParameters, state: Scalar) -> jax.Array:
    """Return the UCB action values at `state`. An untried action ties with the best."""
    values, counts = table.action_values[state], table.action_counts[state]
    scores = values + compute_ucb_bonus(parameters, counts)
    return jnp.where(counts == 0, jnp.maximum(reduce_max(scores), 0), scores)
