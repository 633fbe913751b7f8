"""Synchronous sweeps: value iteration and modified policy iteration.

One matrix product takes nearly all of their time, and compiling would hardly speed it up. They use
NumPy and SciPy, so the first call has no compilation cost.
"""

from typing import Any, NamedTuple

import numpy as np

from verve_py.core.td import compute_td_target
from verve_py.tabular.arrays import (
    MACHINE_EPSILON,
    CSRArray,
    FloatArray,
    IntArray,
    find_extremes,
    max_over_actions,
)
from verve_py.tabular.mdp.model import MDP

_MAX_DENSE_STATES, _MAX_DENSE_SIZE = 160, 300_000  # Up to these, SciPy's call overhead dominates.


class IterationResult(NamedTuple):
    values: FloatArray
    q: FloatArray  # The one-step backup of `values`.
    iterations: int
    converged: bool  # To the target residual or to rounding error; False if stopped early.


def run_value_iteration(
    mdp: MDP,
    values: FloatArray,
    *,
    target_residual: float,
    max_iterations: int,
    evaluation_sweeps: int,
    min_span_reduction: float = 0.0,
) -> IterationResult:
    """Back up `values` until the residual's span is within `target_residual` or rounding error.

    After each backup, up to `evaluation_sweeps` cheaper ones evaluate the greedy policy (Puterman
    and Shin 1978). Stops early if the span shrinks by a factor of less than `min_span_reduction`
    per iteration.
    """
    row_offsets = np.arange(0, mdp.rewards.size, mdp.num_actions)
    policy_rows, iterations, max_span = row_offsets - 1, 0, np.inf
    while True:
        # Without termination only differences matter, and small values round less (White 1963).
        values = values if mdp.can_terminate else values - values[0]
        q, iterations, previous_rows = mdp.compute_q_values(values), iterations + 1, policy_rows
        if evaluation_sweeps:
            policy_rows = row_offsets + q.argmax(axis=1)
        new_values = q.take(policy_rows) if evaluation_sweeps else max_over_actions(q)
        span = _compute_span(mdp, new_values - values)
        if min_span_reduction:
            max_span = (
                span * min_span_reduction**3 if iterations == 1 else max_span / min_span_reduction
            )
        converged = bool(span <= target_residual or span <= compute_rounding_floor(values))
        if converged or iterations == max_iterations or span > max_span:
            return IterationResult(values, q, iterations, converged)
        values = new_values
        if evaluation_sweeps:
            # The fewer actions have changed, the more precisely the policy is evaluated.
            changed_fraction = np.count_nonzero(policy_rows != previous_rows) / len(policy_rows)
            values = _run_evaluation_sweeps(
                mdp,
                policy_rows,
                values,
                evaluation_sweeps,
                coarse_span=0.03 * span * changed_fraction,
                fine_span=target_residual / 2,
            )


def compute_myopic_values(mdp: MDP) -> FloatArray:
    """Return the two-step return of the myopic policy. As initial values, it saves an iteration."""
    policy_rows = np.arange(0, mdp.rewards.size, mdp.num_actions) + mdp.rewards.argmax(axis=1)
    return _run_evaluation_sweeps(mdp, policy_rows, mdp.rewards.take(policy_rows), max_sweeps=1)


def compute_rounding_floor(values: Any) -> Any:
    """Return the residual that rounding alone can sustain, for NumPy or JAX `values`."""
    return 8 * MACHINE_EPSILON * abs(values).max()


def _run_evaluation_sweeps(
    mdp: MDP,
    policy_rows: IntArray,
    values: FloatArray,
    max_sweeps: int,
    *,
    coarse_span: float = 0,
    fine_span: float = 0,
) -> FloatArray:
    """Back up the policy that selects `policy_rows` until the residual's span is `coarse_span`.

    While each sweep still divides the span by 4, continue until it is `fine_span`.
    """
    # The backup is plain arithmetic, so it accepts NumPy arrays.
    chain: Any = mdp.get_cached(_convert_small_matrix)[policy_rows]
    rewards: Any = mdp.rewards.take(policy_rows)
    # A convergence check costs about as much as a sweep of this many entries.
    sweeps_per_check = 3 if chain.size < 4_000 + 4 * len(policy_rows) else 1
    span = np.inf
    for sweep_count in range(1, max_sweeps + 1):
        new_values: Any = compute_td_target(
            reward=rewards, discount=mdp.discount, next_value=chain @ values
        )
        old_values, values = values, new_values
        if sweep_count % sweeps_per_check == 0:
            span_if_fast = span / 4**sweeps_per_check
            span = _compute_span(mdp, values - old_values)
            if span <= fine_span or span_if_fast < span <= coarse_span:
                break
    return values


def _convert_small_matrix(mdp: MDP) -> CSRArray | FloatArray:
    """Return the transitions, as a dense array if that is faster for their size."""
    is_small = mdp.num_states <= min(_MAX_DENSE_STATES, _MAX_DENSE_SIZE // mdp.rewards.size)
    if is_small and isinstance(mdp.transitions, CSRArray):
        return np.asarray(mdp.transitions.toarray())
    return mdp.transitions


def _compute_span(mdp: MDP, change: FloatArray) -> float:
    """Return the span seminorm of `change`. The implicit terminal state's change is 0."""
    low, high = find_extremes(change)
    return max(high, 0) - min(low, 0) if mdp.can_terminate else high - low
