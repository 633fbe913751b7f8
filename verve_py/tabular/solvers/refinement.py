"""Determines the optimal action where a solver's error bound exceeds the gap between actions.

Values within the tolerance do not imply a good policy: far from a goal, the regret of a policy
that never reaches it is below any tolerance.
"""

from collections.abc import Callable

import numpy as np

from verve_py.tabular.arrays import (
    MACHINE_EPSILON,
    FloatArray,
    IntArray,
    any_over_actions,
    max_over_actions,
)
from verve_py.tabular.mdp.graph import build_shortest_path_policy, compute_distances
from verve_py.tabular.mdp.model import MDP
from verve_py.tabular.solvers.bounds import Estimate, estimate_optimum, get_max_row_length

_MAX_SWEEPS = 10_000
_MIN_MAGNITUDE = (
    float(np.finfo(float).tiny) / MACHINE_EPSILON
)  # Smaller values lose bits to underflow.


def refine_policy(
    mdp: MDP,
    estimate: Estimate,
    tolerance: float,
    converge_values: Callable[[Estimate], FloatArray],
) -> Estimate:
    """Return `estimate` with a policy that is optimal up to rounding error.

    `converge_values` continues until the residual is the rounding error of the largest value.
    """
    ambiguous_states = _find_ambiguous_states(mdp, estimate)
    if not len(ambiguous_states):
        return estimate
    values, q, residual = _converge_per_state(mdp, converge_values(estimate), ambiguous_states)
    refined = estimate_optimum(mdp, values, q, tolerance=tolerance)
    if refined.error_bound > tolerance:
        return estimate._replace(policy=break_ties(mdp, estimate.q, 2 * estimate.error_bound))
    value_error = residual / (1 - mdp.discount) if mdp.discount < 1 else residual
    return refined._replace(policy=break_ties(mdp, q, value_error))


def zero_insignificant(values: FloatArray, error_bound: float) -> FloatArray:
    """Return `values` with 0 for each entry that `error_bound` cannot distinguish from 0."""
    return np.where(np.abs(values) <= error_bound, 0, values)


def _find_ambiguous_states(mdp: MDP, estimate: Estimate) -> IntArray:
    """Return the states in which the error bound allows more than one optimal action."""
    candidates = estimate.q >= (estimate.values - 2 * estimate.error_bound)[:, None]
    if np.count_nonzero(candidates) == mdp.num_states:
        return np.zeros(0, int)
    # The value of an action that always terminates is its reward, which has no error.
    is_inexact = any_over_actions(candidates & (mdp.termination_probabilities < 1))
    candidates[np.arange(mdp.num_states), estimate.policy] = False
    return np.flatnonzero(is_inexact & any_over_actions(candidates))


def _converge_per_state(
    mdp: MDP, values: FloatArray, states: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Back up until the residual of each of `states` is the rounding error of its own value.

    Without step rewards, values span hundreds of orders of magnitude. Returns the values, their
    action values, and a bound on each state's residual.
    """
    relative_error = (12 + mdp.get_cached(get_max_row_length)) * MACHINE_EPSILON
    row_offsets = np.arange(0, mdp.rewards.size, mdp.num_actions)
    next_values = values
    for _ in range(min(mdp.num_states + 100, _MAX_SWEEPS)):
        values = next_values
        q = mdp.compute_q_values(values)
        rows = row_offsets + q.argmax(axis=1)
        next_values = q.take(rows)
        magnitude = np.abs(mdp.rewards.take(rows)) + (mdp.transitions @ np.abs(values))[rows]
        rounding_error = relative_error * np.maximum(magnitude, _MIN_MAGNITUDE)
        change = np.abs(next_values - values)
        if (change[states] <= rounding_error[states]).all():
            break
    return values, q, rounding_error + change


def break_ties(mdp: MDP, q: FloatArray, value_error: FloatArray | float) -> IntArray:
    """Return the greedy policy, except that states on a value plateau move towards a goal.

    A state is on a plateau if its value equals, within `value_error`, that of receiving its reward
    indefinitely. Its tied actions may then form a loop.
    """
    policy: IntArray = q.argmax(axis=1)
    if mdp.discount == 1:  # The error bound already proves that a greedy policy terminates.
        return policy
    values = max_over_actions(q)
    excess = values - mdp.rewards[np.arange(mdp.num_states), policy] / (1 - mdp.discount)
    on_plateau = np.abs(excess) <= value_error
    if not on_plateau.any():
        return policy
    is_tied = q >= (values - 2 * value_error)[:, None]
    can_terminate = mdp.termination_probabilities > 0
    is_target = (excess > value_error) | any_over_actions(is_tied & can_terminate)
    # Paths stay on the plateau, since a tied action never leads through states of lower value.
    action_mask = is_tied & on_plateau[:, None]
    reaches_target = (mdp.transitions @ is_target.astype(float)).reshape(q.shape) > 0
    if not (action_mask & (reaches_target | can_terminate)).any():  # As in an enclosed room.
        return policy
    distances = compute_distances(mdp, action_mask, np.where(is_target, 0, np.inf))
    is_routed = on_plateau & np.isfinite(distances)
    return np.where(is_routed, build_shortest_path_policy(mdp, action_mask, distances), policy)
