"""A posteriori error bounds, which hold for any values and include rounding error."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from verve_py.tabular.arrays import (
    MACHINE_EPSILON,
    CSRArray,
    FloatArray,
    IntArray,
    compute_max_norm,
    find_extremes,
)
from verve_py.tabular.mdp.model import MDP
from verve_py.tabular.solvers.policy_iteration import (
    ImproperPolicyError,
    make_policy_proper,
    run_policy_iteration,
)

_UNIT_ROUNDOFF = MACHINE_EPSILON / 2


class Estimate(NamedTuple):
    values: FloatArray
    q: FloatArray
    policy: IntArray
    error_bound: float
    residual: float  # The norm of the Bellman residual from which the bound was derived.


def estimate_optimum(mdp: MDP, values: FloatArray, q: FloatArray, *, tolerance: float) -> Estimate:
    """Return an estimate of the optimal values and its bound, from `values` and their backup `q`.

    With discount 1, a slower and tighter bound is tried if the first exceeds `tolerance`.
    """
    policy = q.argmax(axis=1)
    new_values = q.take(np.arange(0, q.size, q.shape[1]) + policy)
    change = new_values - values
    min_change, max_change = find_extremes(change)
    max_abs_change = max(max_change, -min_change)
    rounding_error = _compute_rounding_error(mdp, values, max_abs_change)
    if mdp.discount == 1:
        residual = max_abs_change + rounding_error
        bound = _compute_step_cost_bound(mdp, values, residual)
        if not bound <= tolerance:
            bound = min(bound, _compute_episode_length_bound(mdp, q - values[:, None], residual))
        return Estimate(new_values, q, policy, bound + rounding_error, residual)

    # The discounted sums of `min_change` and `max_change` bracket the optimum (MacQueen 1966).
    horizon = 1 / (1 - mdp.discount)
    if mdp.can_terminate or max_abs_change <= rounding_error:
        # A shift would add error to the many values that are already exact.
        residual, shift = max_abs_change, 0.0
    else:
        residual = (max_change - min_change) / 2
        shift = mdp.discount * horizon * (max_change + min_change) / 2
        q, new_values = q + shift, new_values + shift
    bound = horizon * (mdp.discount * residual + rounding_error + 4 * _UNIT_ROUNDOFF * abs(shift))
    return Estimate(new_values, q, policy, bound if bound < np.inf else np.inf, residual)


def _compute_rounding_error(mdp: MDP, values: FloatArray, max_abs_change: float) -> float:
    """Return a bound on the rounding error of one backup, including that of the probabilities."""
    row_length = mdp.get_cached(get_max_row_length)
    operation_count = 2 * row_length + row_length // 4 + 8  # `normalise_rows` allows the quarter.
    return _UNIT_ROUNDOFF * (operation_count * compute_max_norm(values) + 4 * max_abs_change)


def get_max_row_length(mdp: MDP) -> int:
    if isinstance(mdp.transitions, CSRArray):
        return int(np.diff(mdp.transitions.indptr).max())
    return mdp.num_states


# With discount 1, a margin m >= 0 for each state is an error bound if every action has
#     m >= advantage + 2 * residual + expected next m.
# Then no proper policy's value exceeds values + m, and the greedy policy is proper, with a value
# of at least values - m. The two functions below each find such a margin.


def _compute_step_cost_bound(mdp: MDP, values: FloatArray, residual: float) -> float:
    """If every step has a cost, the range of `values` bounds the episode length (Hansen 2011)."""
    termination = mdp.termination_probabilities
    terminating = mdp.action_mask & (termination > 0)
    continuing = mdp.action_mask & (termination == 0)
    min_cost = -mdp.rewards[continuing].max() if continuing.any() else 1.0
    if not min_cost > 3 * residual:
        return np.inf
    terminal_values = (mdp.rewards[terminating] + min_cost) / termination[terminating]
    max_value = max(values.max(), terminal_values.max())
    return float(3 * residual / min_cost * (max_value - values.min()))


def _compute_episode_length_bound(mdp: MDP, advantages: FloatArray, residual: float) -> float:
    """Solve for the margin, as the values of an MDP whose rewards are `advantages` plus a bonus."""
    if residual == 0:
        return 0.0
    margin_mdp = replace(mdp, rewards=advantages / residual + 3)
    try:
        policy = make_policy_proper(margin_mdp, advantages.argmax(axis=1))
        margins, q, _, _ = run_policy_iteration(
            margin_mdp, policy, target_residual=1.0, max_iterations=100
        )
    except ImproperPolicyError:
        return np.inf
    change = q.max(axis=1) - margins
    rounding_error = _compute_rounding_error(mdp, margins, np.abs(change).max())
    is_valid = margins.min() >= 0 and change.max() + rounding_error <= 1
    return float(margins.max() * residual) if is_valid else np.inf
