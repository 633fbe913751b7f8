"""Policy iteration (Howard 1960), with each policy evaluated by a linear solve.

A policy is proper if it terminates with probability 1 from every state.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from verve_py.tabular.arrays import MACHINE_EPSILON, BoolArray, CSRArray, FloatArray, IntArray
from verve_py.tabular.mdp.graph import build_shortest_path_policy, compute_termination_distances
from verve_py.tabular.mdp.model import MDP
from verve_py.tabular.solvers.value_iteration import IterationResult

_MAX_DENSE_STATES = 200  # Up to this, a dense factorisation is faster than a sparse one's setup.
_MAX_EPISODE_LENGTH = 1e10  # Expected steps. Beyond it, float64 cannot evaluate a policy.


class ImproperPolicyError(ArithmeticError):
    """With discount 1, policy improvement gave a policy that never terminates from `state`."""

    def __init__(self, state: int) -> None:
        super().__init__(state)
        self.state = state


class PolicyEvaluator:
    """Solves the Bellman equations of successive policies in one MDP."""

    def __init__(self, mdp: MDP) -> None:
        self._mdp = mdp
        # LU factors stay sparse for grids and chains, but fill in for fast-mixing MDPs. Krylov
        # methods converge quickly on those, so BiCGSTAB is used until its first failure.
        self._use_krylov = True

    def compute_values(self, policy: IntArray, rewards: FloatArray | None = None) -> FloatArray:
        """Return the values of `policy`, or NaN if its system is singular.

        `rewards`, one per state, replaces the MDP's own.
        """
        mdp, state_count = self._mdp, self._mdp.num_states
        rows = np.arange(state_count) * mdp.num_actions + policy
        policy_rewards = mdp.rewards.ravel()[rows] if rewards is None else rewards
        chain = mdp.transitions[rows]
        try:
            if isinstance(chain, CSRArray) and state_count > _MAX_DENSE_STATES:
                identity = sparse.eye_array(state_count, format="csr")
                return self._solve_sparse(CSRArray(identity - mdp.discount * chain), policy_rewards)
            dense_chain = chain.toarray() if isinstance(chain, CSRArray) else chain
            system = np.eye(state_count) - mdp.discount * dense_chain
            return np.asarray(np.linalg.solve(system, policy_rewards), float)
        except (np.linalg.LinAlgError, RuntimeError):
            return np.full(state_count, np.nan)

    def _solve_sparse(self, system: CSRArray, rewards: FloatArray) -> FloatArray:
        """Solve by BiCGSTAB with iterative refinement, or else by sparse LU factorisation."""
        values = np.zeros(len(rewards))
        while self._use_krylov:
            residual = rewards - system @ values
            norm = np.abs(residual).max()
            if norm <= 16 * MACHINE_EPSILON * np.abs(values).max():
                return values
            with np.errstate(all="ignore"):
                correction, _ = linalg.bicgstab(system, residual / norm, rtol=1e-9, maxiter=60)
                relative_residual = np.abs(residual / norm - system @ correction).max()
            self._use_krylov = bool(relative_residual < 0.1)
            values += correction * norm
        return np.asarray(linalg.splu(system.tocsc()).solve(rewards))


def make_policy_proper(mdp: MDP, policy: IntArray) -> IntArray:
    """Return `policy`, modified if the discount is 1 so that it is proper and can be evaluated."""
    if mdp.discount < 1:
        return policy
    distances = compute_termination_distances(mdp, mdp.action_mask)
    shortest_path_policy = build_shortest_path_policy(mdp, mdp.action_mask, distances)
    policy = np.where(_find_nonterminating_states(mdp, policy), shortest_path_policy, policy)
    episode_lengths = PolicyEvaluator(mdp).compute_values(policy, np.ones(mdp.num_states))
    is_well_conditioned = ((episode_lengths > 0.5) & (episode_lengths < _MAX_EPISODE_LENGTH)).all()
    return policy if is_well_conditioned else shortest_path_policy


def run_policy_iteration(
    mdp: MDP, policy: IntArray, *, target_residual: float, max_iterations: int
) -> IterationResult:
    """Improve a proper `policy` until no advantage exceeds `target_residual`.

    Ties keep the current action.
    """
    evaluator, states = PolicyEvaluator(mdp), np.arange(mdp.num_states)
    policy_hashes: set[int] = set()
    values = np.zeros(mdp.num_states)
    q = mdp.compute_q_values(values)
    for iteration in range(1, max_iterations + 1):
        policy_hashes.add(hash(policy.tobytes()))
        if not np.isfinite(policy_values := evaluator.compute_values(policy)).all():
            return IterationResult(values, q, iteration, converged=True)
        values = policy_values if mdp.can_terminate else policy_values - policy_values[0]
        q = mdp.compute_q_values(values)
        min_advantage = max(target_residual / 4, 32 * MACHINE_EPSILON * np.abs(policy_values).max())
        greedy_policy = q.argmax(axis=1)
        is_improved = q[states, greedy_policy] > q[states, policy] + min_advantage
        policy = np.where(is_improved, greedy_policy, policy)
        if hash(policy.tobytes()) in policy_hashes:  # Unchanged, or cycling due to rounding.
            return IterationResult(values, q, iteration, converged=True)
        if mdp.discount == 1 and (is_improper := _find_nonterminating_states(mdp, policy)).any():
            raise ImproperPolicyError(int(is_improper.argmax()))
    return IterationResult(values, q, max_iterations, converged=False)


def _find_nonterminating_states(mdp: MDP, policy: IntArray) -> BoolArray:
    action_mask = policy[:, None] == np.arange(mdp.num_actions)
    return np.isinf(compute_termination_distances(mdp, action_mask))
