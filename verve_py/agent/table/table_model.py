"""The tabular model: outcome counts for each state and action.

It assumes no smoothness, so it is exact for walls, arbitrary rules and stochastic transitions.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.record_codec import RecordCodec, describe_floats
from verve_py.core import chance, tables
from verve_py.core.arrays import Scalar
from verve_py.core.averages import compute_ema_rate, lerp
from verve_py.core.chance import Key
from verve_py.core.reductions import argmax, reduce_sum

OUTCOME_COUNT = 4
MAX_COUNT = 1000
CHANGE_LOG_ODDS = 12.0  # A run of one outcome with probability below exp(-12) is a change point.
CHANGE_RANDOMNESS = 20.0


class Entry(NamedTuple):
    """The statistics of one state-action pair. The first three fields are per outcome."""

    successors: jax.Array
    terminated: jax.Array
    counts: jax.Array
    reward: Scalar  # The mean.
    last_outcome: Scalar
    run_log_odds: Scalar  # Minus the log probability of the last outcome's current run.
    duration: Scalar  # The mean, in seconds.


class TableModel(NamedTuple):
    entries: jax.Array  # (states, joint actions, entry width)
    randomness: Scalar  # The fraction of repeated actions that have an unlikely outcome.


ENTRY_CODEC = RecordCodec(Entry(*[describe_floats(OUTCOME_COUNT)] * 3, *[describe_floats()] * 4))


def init_model(blueprint: Blueprint) -> TableModel:
    shape = blueprint.features.size, blueprint.heads.joint_action_count, ENTRY_CODEC.width
    return TableModel(jnp.zeros(shape, jnp.float32), jnp.float32(0))


def read_entries(model: TableModel, states: jax.Array) -> Entry:
    """Return the entries of `states`. Each field has leading axes (states, joint actions)."""
    return jax.vmap(jax.vmap(ENTRY_CODEC.unpack))(model.entries[states])


def record_outcome(
    model: TableModel,
    state: Scalar,
    action: Scalar,
    *,
    reward: Scalar,
    duration: Scalar,
    successor: Scalar,
    terminated: Scalar,
    key: Key,
) -> TableModel:
    entry = ENTRY_CODEC.unpack(tables.read_row_before_write(model.entries, state, action))
    visit_count = reduce_sum(entry.counts)
    matches = (entry.terminated == terminated) & (entry.counts > 0)
    matches &= terminated | (entry.successors == successor)
    is_known, outcome = matches.any(), argmax(jnp.where(matches, 1, -entry.counts))
    is_outcome = np.arange(OUTCOME_COUNT) == outcome
    count = reduce_sum(is_outcome * entry.counts)

    probability = (is_known * count + 0.5) / (visit_count + 1)
    run_log_odds = (is_known & (entry.last_outcome == outcome)) * entry.run_log_odds - jnp.log(
        probability
    )
    run_log_odds = jnp.where(probability > 0.5, 0, run_log_odds)
    # With aliased states, outcomes come in runs although nothing has changed.
    has_changed = run_log_odds > CHANGE_LOG_ODDS * (1 + CHANGE_RANDOMNESS * model.randomness**2)

    # Unbiased Space-Saving (Ting 2018): a new outcome inherits the rarest one's count, and replaces
    # it with probability 1 / (count + 1).
    is_written = is_outcome & (is_known | (chance.uniform(key) * (count + 1) < 1))
    counts = entry.counts * jnp.where(visit_count > MAX_COUNT, 1 - 1 / MAX_COUNT, 1) + is_outcome
    rate = jnp.where(
        has_changed, 1, compute_ema_rate(visit_count, 0.02 - 0.019 * (count < visit_count))
    )
    entry = Entry(
        successors=jnp.where(is_written, successor, entry.successors),
        terminated=jnp.where(is_written, terminated, entry.terminated),
        counts=jnp.where(has_changed, 2.0 * is_outcome, counts),
        reward=lerp(entry.reward, reward, rate),
        last_outcome=outcome,
        run_log_odds=jnp.where(has_changed, 0, run_log_odds),
        duration=lerp(entry.duration, duration, rate),
    )
    return TableModel(
        tables.write_slice(model.entries, ENTRY_CODEC.pack(entry), state, action),
        lerp(model.randomness, probability < 0.7, jnp.where(visit_count > 0, 0.01, 0)),
    )
