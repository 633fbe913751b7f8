import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import csgraph

from tests.tabular.solvers import ALL_SOLVERS, POLICY_SOLVERS, parametrize_solvers
from verve_py import tabular
from verve_py.tabular import MDP

pytestmark = pytest.mark.filterwarnings("error")


def compute_chain_values(chain, rewards):
    """Return the chain's values, or None if a recurrent class's return is +inf or undefined."""
    reaches = np.isfinite(csgraph.shortest_path(chain > 0))
    recurrent = (reaches <= reaches.T).all(axis=1)
    is_unbounded = np.zeros(len(rewards), bool)
    for state in np.flatnonzero(recurrent):
        members = reaches[state]
        if rewards[members].any():
            class_chain = chain[np.ix_(members, members)]
            limit_matrix = np.linalg.matrix_power(
                (class_chain + np.eye(len(class_chain))) / 2, 4096
            )
            if limit_matrix[0] @ rewards[members] > -1e-9:
                return None
            is_unbounded |= reaches[:, state]
    values, is_transient = np.where(is_unbounded, -np.inf, 0), ~recurrent & ~is_unbounded
    system = np.eye(is_transient.sum()) - chain[np.ix_(is_transient, is_transient)]
    values[is_transient] = np.linalg.solve(system, rewards[is_transient])
    return values


def assert_matches_exhaustive_search(seed, state_count=5, action_count=2):
    rng = np.random.default_rng(seed)
    successors = np.eye(state_count)[rng.integers(state_count, size=(2, state_count, action_count))]
    transitions = np.where(
        rng.random((state_count, action_count, 1)) < 0.6, successors[0], successors.mean(axis=0)
    )
    rewards = rng.choice([-2.0, -1, 0, 1], (state_count, action_count), p=[0.15, 0.25, 0.45, 0.15])
    transitions[0], rewards[0] = np.eye(state_count)[0], 0 if rng.random() < 0.9 else -1
    state_indices = np.arange(state_count)
    values_by_policy = {
        policy: compute_chain_values(
            transitions[state_indices, policy], rewards[state_indices, policy]
        )
        for policy in itertools.product(range(action_count), repeat=state_count)
    }
    mdp = MDP.from_dense(transitions, rewards, 1)
    if (
        any(values is None for values in values_by_policy.values())
        or np.isinf(list(values_by_policy.values())).all()
    ):
        with pytest.raises(tabular.NoFiniteAnswerError):
            tabular.solve(mdp)
        return
    optimal_values = np.max(list(values_by_policy.values()), axis=0)
    for solver in ALL_SOLVERS:
        solution = solver(mdp)
        np.testing.assert_allclose(
            solution.values, optimal_values, atol=solution.error_bound + 1e-14, rtol=0
        )
        np.testing.assert_allclose(
            values_by_policy[tuple(solution.policy)], optimal_values, atol=1e-6
        )
        np.testing.assert_allclose(solution.q.max(axis=1), optimal_values, atol=2e-6)


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32 - 1))
def test_solvers_match_exhaustive_policy_search(seed):
    assert_matches_exhaustive_search(seed)


@parametrize_solvers
def test_dead_ends_have_value_minus_infinity_and_others_are_solved(solver):
    solution = solver(MDP.from_map("**O*R", slip=0))
    np.testing.assert_allclose(solution.values, [-np.inf, -np.inf, 0.96, 1], atol=1e-6)
    assert solution.converged


def test_enclosed_cells_have_value_zero_without_step_cost():
    solution = tabular.solve(MDP.from_map("**O*R", step_reward=0))
    np.testing.assert_allclose(solution.values, [0, 0, 1, 1], atol=1e-6)


@pytest.mark.parametrize("solver", POLICY_SOLVERS)
def test_any_initial_policy_converges(solver):
    mdp = MDP.from_map("***R / *O*p / ****")
    optimal_values = tabular.solve(mdp).values
    improper_policy = np.full(11, 2)  # Always left.
    assert np.isinf(tabular.evaluate_policy(mdp, improper_policy).values[0])
    for policy in [improper_policy, *np.random.default_rng(0).integers(4, size=(20, 11))]:
        np.testing.assert_allclose(
            solver(mdp, initial_policy=policy).values, optimal_values, atol=2e-6
        )


@pytest.mark.parametrize("solver", POLICY_SOLVERS)
def test_initial_policy_with_exponential_episode_length_converges(solver):
    # Always left reaches the goal by 60 backward slips in a row: with odds of 1 in 9**60.
    mdp = MDP.from_map("*" * 60 + "R", slip=tabular.Slip(0, 0, 0.1))
    solution = solver(mdp, initial_policy=np.full(61, 2))
    assert solution.converged
    assert solution.values[-2] == pytest.approx(1 - 0.04 / 0.8, abs=1e-6)


def test_gamblers_problem_matches_bold_play():
    # With an unfair coin bold play is best, and from half the goal it wins with one toss.
    transitions, rewards = np.zeros((101, 51, 101)), np.full((101, 51), -np.inf)
    for capital in range(101):
        for stake in range(min(capital, 100 - capital) + 1):
            transitions[capital, stake, capital + stake] += 0.4
            transitions[capital, stake, capital - stake] += 0.6
            rewards[capital, stake] = 0.4 * (stake > 0 and capital + stake == 100)
    mdp = MDP.from_sparse(sparse.csr_array(transitions.reshape(-1, 101)), rewards, 1)
    solution = tabular.solve(mdp)
    np.testing.assert_allclose(solution.values[[25, 50, 75]], [0.16, 0.4, 0.64], atol=1e-6)
    assert (solution.policy[1:100] > 0).all()  # Staking nothing ties, but never wins.


@parametrize_solvers
@pytest.mark.parametrize(
    ("mdp", "cause"),
    [
        (MDP.from_map("**R", step_reward=0.1), "collect reward for ever"),
        (MDP.from_map("***"), "no policy terminates"),
        (MDP.from_dense([[[0, 1]], [[1, 0]]], [1, -1], 1), "cancel out"),
    ],
)
def test_no_finite_answer_error_names_state_and_cause(solver, mdp, cause):
    with pytest.raises(tabular.NoFiniteAnswerError, match=rf"State \d .*{cause}"):
        solver(mdp)
