"""Tests whether a delay depends on the state or the action that precedes it.

A stall of the game or a menu screen is independent of both, whereas a long action or a waiting
state is not. So delays are counted by *context*: a state, or the action of one head.
"""

from collections.abc import Sequence
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core import chance
from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.reductions import MAX_UNROLLED_LENGTH, reduce_max
from verve_py.core.tables import add_to_slice, read_slice, stack_fields

# One row for each context, and a last row of totals. The columns are the number of steps, the
# number of delays, and the sum of the logarithms of their lengths.
DelayCounts = Annotated[jax.Array, "(STATE_ROWS + ACTION_ROWS + 1, 3)"]
Contexts = Annotated[jax.Array, "int32 (state keys + heads,)"]  # Rows of `DelayCounts`.

STATE_ROWS, ACTION_ROWS = 256, 128  # Powers of two. Further states or actions share rows.
COUNTS_SHAPE = STATE_ROWS + ACTION_ROWS + 1, 3
# An independent delay exceeds this log likelihood ratio in under 1% of tests.
MIN_LOG_LIKELIHOOD_RATIO = 4.0
_TOTAL_ROW = STATE_ROWS + ACTION_ROWS
_MAX_STEP_COUNT = 2.0**23  # Counting pauses here, and the next delay halves all counts.


def init_counts() -> DelayCounts:
    return jnp.zeros(COUNTS_SHAPE, jnp.float32)


def hash_values(values: jax.Array) -> chance.Key:
    """Return a state key that is equal for equal vectors `values`."""
    bits = jax.lax.bitcast_convert_type(values.astype(jnp.float32), jnp.uint32)
    multipliers = chance.fold(jnp.uint32(0), jnp.arange(len(values), dtype=jnp.uint32)) | 1
    return chance.hash_uint32(((bits ^ (bits >> 16)) * multipliers).sum(dtype=jnp.uint32))


def get_contexts(state_keys: Sequence[Scalar], action_indices: PerHead) -> Contexts:
    """Return the contexts of a step. `action_indices` count through the actions of all heads."""
    state_rows = jnp.stack([(key & (STATE_ROWS - 1)).astype(jnp.int32) for key in state_keys])
    action_rows = STATE_ROWS + (action_indices.astype(jnp.int32) & (ACTION_ROWS - 1))
    return jnp.concatenate([state_rows, action_rows])


def count_step(counts: DelayCounts, contexts: Contexts, is_counted: Scalar) -> DelayCounts:
    is_counted &= counts[_TOTAL_ROW, 0] < _MAX_STEP_COUNT
    return _add_to_rows(counts, contexts, stack_fields((is_counted, 0, 0)))


def count_delay(
    counts: DelayCounts, contexts: Contexts, length: Scalar, environment_count: Scalar | int
) -> DelayCounts:
    """Count a delay of positive `length`, after a step that `count_step` has counted.

    One delay can reach every environment of a crowd, so those of a frame add up to one sample.
    """
    increment = stack_fields((0, 1, jnp.log(length))) / environment_count
    counts *= jnp.where(counts[_TOTAL_ROW, 0] < _MAX_STEP_COUNT, 1, np.float32(0.5))
    return _add_to_rows(counts, contexts, increment)


def predict_delay(counts: DelayCounts, contexts: Contexts) -> Scalar:
    """Return the geometric mean length of the delays that depend on one of `contexts`, or 0.

    They do if a G-test finds that its fraction of all delays exceeds its fraction of all steps.
    """
    step_counts, delay_counts, log_sums = counts[contexts].T
    step_total, delay_total, _ = read_slice(counts, _TOTAL_ROW)
    expected_counts = delay_total * step_counts / jnp.maximum(step_total, 1)

    def compute_term(observed: jax.Array, expected: jax.Array) -> jax.Array:
        return observed * jnp.log(jnp.maximum(observed, 1e-6) / jnp.maximum(expected, 1e-6))

    log_ratios = compute_term(delay_counts, expected_counts)
    log_ratios += compute_term(delay_total - delay_counts, delay_total - expected_counts)
    is_dependent = (log_ratios > MIN_LOG_LIKELIHOOD_RATIO) & (delay_counts > expected_counts)
    is_dependent &= delay_counts > 0.999  # One whole sample, up to rounding.
    return reduce_max(jnp.where(is_dependent, jnp.exp(log_sums / delay_counts), 0))


def _add_to_rows(counts: DelayCounts, contexts: Contexts, increment: jax.Array) -> DelayCounts:
    counts = add_to_slice(counts, increment, _TOTAL_ROW)
    if len(contexts) > MAX_UNROLLED_LENGTH:
        return counts.at[contexts].add(increment)
    for row in contexts:  # XLA compiles a scatter to a loop.
        counts = add_to_slice(counts, increment, row)
    return counts
