"""The public solvers. Each returns a `Solution` with an a posteriori error bound."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import numpy as np
import numpy.typing as npt

from verve_py.spaces.specs import parse_integer
from verve_py.tabular.arrays import MAX_INT32, CSRArray, FloatArray, IntArray
from verve_py.tabular.mdp.model import MDP
from verve_py.tabular.solvers.bounds import Estimate, estimate_optimum
from verve_py.tabular.solvers.gauss_seidel import (
    compute_value_lower_bound,
    has_terminal_goal,
    run_gauss_seidel,
)
from verve_py.tabular.solvers.krylov import can_run_krylov, run_krylov
from verve_py.tabular.solvers.policy_iteration import (
    ImproperPolicyError,
    PolicyEvaluator,
    make_policy_proper,
    run_policy_iteration,
)
from verve_py.tabular.solvers.refinement import break_ties, refine_policy, zero_insignificant
from verve_py.tabular.solvers.undiscounted import reduce_to_ssp
from verve_py.tabular.solvers.value_iteration import (
    IterationResult,
    compute_myopic_values,
    run_value_iteration,
)

_MAX_POLICY_ITERATIONS = 1_000
_MIN_STATES_TO_COMPILE = 4_096  # Fewer are solved in less time than compiled code takes to load.

# Takes an MDP, a previous result to resume from (or None), and a target Bellman residual.
_SolverMethod = Callable[[MDP, IterationResult | None, float], IterationResult]


class ConvergenceWarning(RuntimeWarning):
    """A solver returned values whose error bound exceeds the tolerance."""


@dataclass(frozen=True, eq=False)
class Solution:
    """Every finite entry of `values` is within `error_bound` of the exact value.

    If `converged`, `policy` is optimal up to rounding error, and breaks ties towards a goal.

    The bound is inf when none could be proved. With discount 1, a state from which no policy
    terminates with probability 1, such as an enclosed cell, has the value -inf.
    """

    values: FloatArray  # (states,)
    policy: IntArray  # (states,)
    q: FloatArray  # (states, actions)
    error_bound: float
    converged: bool  # Whether the bound is within the tolerance. If not, a warning was issued.
    iterations: int  # Sweeps and policy improvement steps until the tolerance was met.


def solve(mdp: MDP, tolerance: float = 1e-6) -> Solution:
    """Return optimal values within `tolerance`, and a policy, by the fastest method for `mdp`."""
    return _run_solver(mdp, _run_fastest_method, tolerance)


def value_iteration(
    mdp: MDP, tolerance: float = 1e-6, *, max_iterations: int = 100_000
) -> Solution:
    """Solve `mdp` by synchronous value iteration (Bellman 1957)."""
    return _run_solver(mdp, _build_sweep_method(max_iterations, evaluation_sweeps=0), tolerance)


def modified_policy_iteration(
    mdp: MDP,
    tolerance: float = 1e-6,
    *,
    evaluation_sweeps: int = 100,
    initial_policy: npt.ArrayLike | None = None,
    max_iterations: int = 100_000,
) -> Solution:
    """Solve `mdp` by policy iteration with at most `evaluation_sweeps` sweeps per evaluation."""
    sweep_count = parse_integer("evaluation_sweeps", evaluation_sweeps, 0, MAX_INT32)
    policy = _parse_initial_policy(mdp, initial_policy)
    return _run_solver(mdp, _build_sweep_method(max_iterations, sweep_count, policy), tolerance)


def policy_iteration(
    mdp: MDP,
    tolerance: float = 1e-6,
    *,
    initial_policy: npt.ArrayLike | None = None,
    max_iterations: int = _MAX_POLICY_ITERATIONS,
) -> Solution:
    """Solve `mdp` by exact policy iteration. `iterations` includes the last, unchanged one."""
    parse_integer("max_iterations", max_iterations, 1, MAX_INT32)
    requested_policy = _parse_initial_policy(mdp, initial_policy)

    def run_method(mdp: MDP, previous: IterationResult | None, target: float) -> IterationResult:
        if previous is None:
            policy = _select_initial_policy(mdp, requested_policy)
            return _start_policy_iteration(mdp, policy, target, max_iterations)
        return _resume_policy_iteration(mdp, previous, target, max_iterations - previous.iterations)

    return _run_solver(mdp, run_method, tolerance)


def evaluate_policy(mdp: MDP, policy: npt.ArrayLike, tolerance: float = 1e-6) -> Solution:
    """Return the values of `policy`: one action per state, or (states, actions) probabilities.

    The solution's `policy` holds the most probable action of the argument.
    """
    probabilities = mdp.parse_policy(policy)
    solution = _run_solver(mdp.apply_policy(probabilities), _run_fastest_method, tolerance)
    if mdp.discount == 1:  # A dense product would turn a value of -inf into NaN.
        mdp = replace(mdp, transitions=mdp.sparse_transitions)
    q = mdp.compute_q_values(solution.values)
    return replace(solution, policy=probabilities.argmax(axis=1), q=q)


def _run_solver(mdp: MDP, method: _SolverMethod, tolerance: float) -> Solution:
    """Run `method`, lowering its target residual until the error bound is within `tolerance`."""
    if not isinstance(mdp, MDP):
        raise ValueError(f"mdp must be an MDP, got {type(mdp).__name__}. See MDP.from_dense.")
    if not isinstance(tolerance, (float, Real)) or not 0 < tolerance < np.inf:
        raise ValueError(f"tolerance must be a positive number, got {tolerance!r}.")
    reduction = mdp.get_cached(reduce_to_ssp) if mdp.discount == 1 else None
    reduced_mdp = reduction.mdp if reduction else mdp

    # With discount 1, the ratio of error to residual is known only afterwards, so 1e4 is assumed.
    target = tolerance * (1e-4 if reduction else 1 - mdp.discount) / (2 if mdp.can_terminate else 1)
    result = method(reduced_mdp, None, target)
    best = estimate_optimum(reduced_mdp, result.values, result.q, tolerance=tolerance)
    for _ in range(3):
        if best.error_bound <= tolerance or not result.converged or best.residual > 8 * target:
            break
        target = min(target, best.residual) * max(tolerance / best.error_bound / 4, 1e-4)
        result = method(reduced_mdp, result, target)
        latest = estimate_optimum(reduced_mdp, result.values, result.q, tolerance=tolerance)
        best = min(latest, best, key=lambda estimate: (estimate.error_bound, estimate.residual))

    if best.error_bound <= tolerance:
        best = refine_policy(reduced_mdp, best, tolerance, partial(_converge_fully, reduced_mdp))

    values, policy, q = best.values, best.policy, best.q.copy()
    if reduction:
        values, policy = reduction.restore_solution(mdp, values, policy)
        q = replace(mdp, transitions=mdp.sparse_transitions).compute_q_values(values)
    converged = bool(best.error_bound <= tolerance)
    if not converged:
        message = _format_convergence_warning(result, best.error_bound, tolerance)
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return Solution(values, policy, q, float(best.error_bound), converged, result.iterations)


def _converge_fully(mdp: MDP, estimate: Estimate) -> FloatArray:
    """Continue from `estimate` until only the rounding error of the largest value remains."""
    if _is_large_and_sparse(mdp) and _may_mix_slowly(mdp):
        initial_values = zero_insignificant(estimate.values, estimate.error_bound)
        result = _run_compiled_methods(mdp, 0, initial_values)
        if result.converged:
            return result.values
    # From a policy that loops, each iteration would extend the paths to a goal by only one step.
    policy = break_ties(mdp, estimate.q, 2 * estimate.error_bound)
    result = _start_policy_iteration(mdp, policy, 0, _MAX_POLICY_ITERATIONS)
    improved = estimate_optimum(mdp, result.values, result.q, tolerance=np.inf)
    error_bound = improved.error_bound if mdp.discount < 1 else improved.residual
    return zero_insignificant(improved.values, error_bound)


def _format_convergence_warning(result: IterationResult, bound: float, tolerance: float) -> str:
    cause = (
        "Double precision allows no tighter error bound for this MDP"
        if result.converged
        else f"The solver stopped at its limit of {result.iterations:,} iterations"
    )
    error = f"an error bound of {bound:.3g}" if bound < np.inf else "no error bound"
    return f"{cause}: the values have {error}, and the tolerance is {tolerance:g}."


def _is_large_and_sparse(mdp: MDP) -> bool:
    return isinstance(mdp.transitions, CSRArray) and mdp.num_states >= _MIN_STATES_TO_COMPILE


def _may_mix_slowly(mdp: MDP) -> bool:
    """Return whether `mdp` is sparse, and terminates or has a banded matrix as a grid does."""
    if not isinstance(mdp.transitions, CSRArray):
        return False
    if mdp.can_terminate:
        return True
    rows = np.arange(0, mdp.rewards.size, mdp.rewards.size // 32 | 1)
    next_states = mdp.transitions.indices.take(mdp.transitions.indptr[rows], mode="clip")
    is_near = np.abs(next_states - rows // mdp.num_actions) <= mdp.num_states // 8
    return bool(2 * np.count_nonzero(is_near) > len(rows))


def _run_fastest_method(
    mdp: MDP, previous: IterationResult | None, target: float
) -> IterationResult:
    """Try modified policy iteration, the compiled methods, then exact policy iteration."""
    if previous is not None:
        return _resume_policy_iteration(mdp, previous, target, _MAX_POLICY_ITERATIONS)
    can_compile, may_mix_slowly, iterations = _is_large_and_sparse(mdp), _may_mix_slowly(mdp), 0
    if not (can_compile and may_mix_slowly):
        if mdp.can_terminate:
            initial_values = _compute_initial_values(mdp, None)
        else:
            initial_values = mdp.get_cached(compute_myopic_values)
        # In a fast-mixing MDP the residual's span contracts within a few sweeps. In a grid world
        # it hardly contracts until a goal's value has propagated to every state.
        result = run_value_iteration(
            mdp,
            initial_values,
            target_residual=target,
            max_iterations=50,
            evaluation_sweeps=30,
            min_span_reduction=0 if may_mix_slowly else 2,
        )
        if result.converged:
            return result
        iterations = result.iterations
    if can_compile:
        result = _run_compiled_methods(mdp, target, None)
        result = result._replace(iterations=result.iterations + iterations)
    if result.converged:
        return result
    return _resume_policy_iteration(mdp, result, target, _MAX_POLICY_ITERATIONS)


def _run_compiled_methods(
    mdp: MDP, target: float, initial_values: FloatArray | None
) -> IterationResult:
    """Sweep outwards from terminal goals. Without any, or if that is slow, use `run_krylov`."""
    iterations = 0
    if not can_run_krylov(mdp) or mdp.get_cached(has_terminal_goal):
        result = run_gauss_seidel(mdp, target_residual=target, initial_values=initial_values)
        if result.converged or not can_run_krylov(mdp):
            return result
        initial_values, iterations = result.values, result.iterations
    result = run_krylov(mdp, target_residual=target, initial_values=initial_values)
    return result._replace(iterations=result.iterations + iterations)


def _compute_initial_values(mdp: MDP, policy: IntArray | None) -> FloatArray:
    """Return values from which backups increase monotonically: those of `policy`, if given."""
    if policy is None and mdp.discount < 1:
        return np.full(mdp.num_states, mdp.get_cached(compute_value_lower_bound))
    # With discount 1, convergence is guaranteed only from the values of a proper policy.
    proper_policy = make_policy_proper(mdp, _select_initial_policy(mdp, policy))
    return PolicyEvaluator(mdp).compute_values(proper_policy)


def _build_sweep_method(
    max_iterations: int, evaluation_sweeps: int, policy: IntArray | None = None
) -> _SolverMethod:
    """Return modified policy iteration, which is value iteration if `evaluation_sweeps` is 0."""
    parse_integer("max_iterations", max_iterations, 1, MAX_INT32)

    def run_method(mdp: MDP, previous: IterationResult | None, target: float) -> IterationResult:
        completed_iterations = previous.iterations if previous else 0
        if previous and completed_iterations == max_iterations:
            return previous._replace(converged=False)
        if previous:
            initial_values = previous.values
        elif evaluation_sweeps or policy is not None or mdp.discount < 1:
            initial_values = _compute_initial_values(mdp, policy)
        else:
            initial_values = np.zeros(mdp.num_states)
        result = run_value_iteration(
            mdp,
            initial_values,
            target_residual=target,
            max_iterations=max_iterations - completed_iterations,
            evaluation_sweeps=evaluation_sweeps,
        )
        return result._replace(iterations=completed_iterations + result.iterations)

    return run_method


def _start_policy_iteration(
    mdp: MDP, policy: IntArray, target: float, max_iterations: int
) -> IterationResult:
    policy = make_policy_proper(mdp, policy)
    try:
        return run_policy_iteration(
            mdp, policy, target_residual=target, max_iterations=max_iterations
        )
    except ImproperPolicyError:
        # After `reduce_to_ssp`, only rounding causes this. The error bound reports the effect.
        values = PolicyEvaluator(mdp).compute_values(policy)
        return IterationResult(values, mdp.compute_q_values(values), 1, converged=True)


def _resume_policy_iteration(
    mdp: MDP, previous: IterationResult, target: float, max_iterations: int
) -> IterationResult:
    if max_iterations == 0:
        return previous._replace(converged=False)
    result = _start_policy_iteration(mdp, previous.q.argmax(axis=1), target, max_iterations)
    return result._replace(iterations=previous.iterations + result.iterations)


def _parse_initial_policy(mdp: MDP, policy: npt.ArrayLike | None) -> IntArray | None:
    return None if policy is None else mdp.parse_policy(policy).argmax(axis=1)


def _select_initial_policy(mdp: MDP, requested_policy: IntArray | None) -> IntArray:
    """Return `requested_policy` where the reduced `mdp` allows it, and else the myopic policy."""
    myopic_policy = np.asarray(mdp.rewards.argmax(axis=1))
    if requested_policy is None:
        return myopic_policy
    is_available = mdp.action_mask[np.arange(mdp.num_states), requested_policy]
    return np.where(is_available, requested_policy, myopic_policy)
