import itertools
import tracemalloc
from unittest import mock

import gymnasium
import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import linalg

from benchmarks.tabular.problems import generate_dense_mdp, generate_sparse_mdp
from tests.tabular.solvers import (
    ALL_SOLVERS,
    COMPILED_SOLVER,
    TEXTBOOK_SOLVERS,
    UNCOMPILED_SOLVERS,
    parametrize_solvers,
)
from verve_py import tabular
from verve_py.tabular import MDP
from verve_tasks.levels import generate_open_map

pytestmark = pytest.mark.filterwarnings("error")

GRID_4X3 = "***R / *O*p / ****"


def compute_dense_policy_values(transitions, rewards, discount, policy):
    states = np.arange(len(rewards))
    system = np.eye(len(states)) - discount * transitions[states, policy]
    return np.linalg.solve(system, rewards[states, policy])


def compute_policy_values(mdp, policy):
    row_indices = np.arange(mdp.num_states) * mdp.num_actions + policy
    system = sparse.eye_array(mdp.num_states) - mdp.discount * mdp.sparse_transitions[row_indices]
    return linalg.spsolve(system.tocsc(), mdp.rewards.ravel()[row_indices])


def assert_optimal(mdp, solution):
    """Assert that the reported values are those of the policy, and that no action improves them."""
    true_values = compute_policy_values(mdp, solution.policy)
    assert solution.converged
    assert np.abs(solution.values - true_values).max() <= 1e-6
    assert (mdp.compute_q_values(true_values).max(axis=1) - true_values).max() <= 1e-7


@parametrize_solvers
def test_4x3_grid_matches_russell_and_norvig(solver):
    grid = tabular.GridMap.parse(GRID_4X3)
    solution = solver(MDP.from_map(grid))
    expected = [
        [0.811558, 0.867808, 0.917808, 1],
        [0.761558, np.nan, 0.660274, -1],
        [0.705308, 0.655308, 0.611416, 0.387925],
    ]
    np.testing.assert_allclose(grid.spread(solution.values), expected, atol=1e-6)
    assert grid.format_policy(solution.policy) == ">>>R\n^O^p\n^<<<"
    assert solution.error_bound <= 1e-6


@pytest.mark.slow
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    discount=st.sampled_from([0, 0.3, 0.9, 0.99, 0.999]),
    scale=st.sampled_from([1e-3, 1, 30]),
    successor_count=st.sampled_from([1, 2, 5]),
    absorbing=st.booleans(),
    as_sparse=st.booleans(),
)
def test_error_bound_holds_against_exhaustive_policy_search(
    seed, discount, scale, successor_count, absorbing, as_sparse
):
    matrix, rewards = generate_sparse_mdp(5, 3, successor_count, seed)
    transitions, rewards = matrix.toarray().reshape(5, 3, 5), scale * rewards
    if absorbing:
        transitions[2], rewards[2] = np.eye(5)[2], 0
    policies = itertools.product(range(3), repeat=5)
    optimal_values = np.max(
        [
            compute_dense_policy_values(transitions, rewards, discount, policy)
            for policy in policies
        ],
        axis=0,
    )
    if as_sparse:
        mdp = MDP.from_sparse(sparse.coo_matrix(transitions.reshape(15, 5)), rewards, discount)
    else:
        mdp = MDP.from_dense(transitions, rewards, discount)
    reference_error = (
        1e-15 * np.abs(optimal_values).max() / (1 - discount)
    )  # The linear solve rounds too.
    for solver in ALL_SOLVERS:
        solution = solver(mdp)
        assert (
            np.abs(solution.values - optimal_values).max() - reference_error
            <= solution.error_bound
            <= 1e-6
        )
        np.testing.assert_allclose(
            solution.q, rewards + discount * transitions @ optimal_values, atol=1e-6
        )
        policy_values = compute_dense_policy_values(transitions, rewards, discount, solution.policy)
        np.testing.assert_allclose(policy_values, optimal_values, atol=1e-6, rtol=0)

    probabilities = np.random.default_rng(seed).dirichlet(np.ones(3), 5)
    chain = np.einsum("sa,sat->st", probabilities, transitions)
    true_values = np.linalg.solve(
        np.eye(5) - discount * chain, (probabilities * rewards).sum(axis=1)
    )
    evaluation = tabular.evaluate_policy(mdp, probabilities)
    assert (
        np.abs(evaluation.values - true_values).max() - reference_error
        <= evaluation.error_bound
        <= 1e-6
    )
    np.testing.assert_allclose(
        evaluation.q, rewards + discount * transitions @ true_values, atol=1e-6
    )


@parametrize_solvers
@pytest.mark.parametrize(
    "build_mdp",
    [
        lambda: MDP.from_map(generate_open_map(40, 3), 0.99),
        lambda: MDP.from_map("*" * 400 + "R", 0.999, slip=tabular.Slip(0.1, 0.1, 0.3)),
        lambda: MDP.from_sparse(*generate_sparse_mdp(300, 3, 21, 0), 0.99),
        lambda: MDP.from_dense(*generate_dense_mdp(40, 3, 0), 0.9999),
    ],
    ids=["world", "corridor", "wide rows", "dense"],
)
def test_solution_is_optimal_on_larger_mdps(solver, build_mdp):
    mdp = build_mdp()
    assert_optimal(mdp, solver(mdp))


@pytest.mark.slow
def test_gauss_seidel_needs_under_a_third_of_value_iteration_sweeps():
    mdp = MDP.from_map(generate_open_map(150, 0), 0.99)
    assert tabular.solve(mdp).iterations < tabular.value_iteration(mdp).iterations / 3


def test_only_large_terminating_mdps_use_compiled_sweeps():
    with mock.patch(
        "verve_py.tabular.solvers.gauss_seidel._run_window_sweeps", side_effect=AssertionError
    ):
        for mdp in (
            MDP.from_map(generate_open_map(60, 0)),
            MDP.from_sparse(*generate_sparse_mdp(5_000, 3, 4, 0), 0.99),
        ):
            assert tabular.solve(mdp).converged
        with pytest.raises(AssertionError):
            tabular.solve(MDP.from_map(generate_open_map(80, 0), 0.99))


@pytest.mark.parametrize("solver", [tabular.solve, COMPILED_SOLVER])
def test_slow_mixing_cycle_is_solved(solver):
    states = np.arange(500)
    cycle = sparse.csr_array((np.ones(500), (states, (states + 1) % 500)))
    solution = solver(MDP.from_sparse(cycle, states == 499, 0.9999))
    expected = 0.9999 ** (499 - states) / (1 - 0.9999**500)
    assert np.abs(solution.values - expected).max() <= solution.error_bound <= 1e-6


@parametrize_solvers
@pytest.mark.parametrize("terminates", [False, True])
def test_one_dense_row_does_not_densify_the_matrix(solver, terminates):
    state_count = 3_000
    forward = sparse.lil_array(sparse.eye_array(state_count, k=-1))
    forward[0, 0] = 1
    stay = sparse.lil_array(sparse.eye_array(state_count))
    stay[state_count - 1] = 1 / state_count
    matrix = sparse.hstack([forward, stay]).reshape(2 * state_count, state_count)
    rewards = np.full((state_count, 2), -1.0)
    rewards[0] = 0 if terminates else 1
    tracemalloc.start()
    mdp = MDP.from_sparse(matrix, rewards, 0.9)
    solution = solver(mdp)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 8 * state_count**2 / 4  # A quarter of one dense float64 matrix.
    assert solution.policy[-1] == 1
    assert_optimal(mdp, solution)


@parametrize_solvers
def test_unavailable_actions_are_never_chosen(solver):
    transitions = np.array([[[0, 0], [0, 1]], [[1, 0], [0, 1]]])
    solution = solver(MDP.from_dense(transitions, [[-np.inf, -5], [-np.inf, -1]], 0.5))
    np.testing.assert_allclose(solution.values, [-5 + 0.5 * -2, -2], atol=1e-6)
    assert list(solution.policy) == [1, 1]


@parametrize_solvers
def test_single_state_value_is_geometric_sum(solver):
    assert solver(MDP.from_dense([[[1]]], [[2]], 0.75)).values == pytest.approx([8])


@pytest.mark.parametrize("solver", TEXTBOOK_SOLVERS)
@pytest.mark.parametrize("discount", [0.99, 1])
def test_max_iterations_warns_and_returns_valid_bound(solver, discount):
    mdp = MDP.from_map("*****R / *O*O*p / ****** / *pO***", discount)
    with pytest.warns(tabular.ConvergenceWarning, match="limit of 1 iterations"):
        solution = solver(mdp, max_iterations=1)
    assert not solution.converged
    assert 1e-3 < np.abs(solution.values - tabular.solve(mdp).values).max() <= solution.error_bound


def test_tolerance_below_rounding_error_warns():
    transitions, rewards = generate_dense_mdp(40, 3, 0)
    with pytest.warns(tabular.ConvergenceWarning, match="Double precision"):
        solution = tabular.solve(MDP.from_dense(transitions, 1e12 * rewards, 0.99))
    assert 1e-6 < solution.error_bound < 1e-10 * solution.values.max()


def test_solve_uses_float64_without_changing_jax_config():
    initial_setting = jax.config.jax_enable_x64
    solution = tabular.solve(MDP.from_dense([[[1]]], [[1 + 1e-10]], 0.5), tolerance=1e-13)
    assert solution.values[0] == pytest.approx(2 + 2e-10, abs=1e-13)
    assert jax.config.jax_enable_x64 == initial_setting


@parametrize_solvers
@pytest.mark.parametrize(
    ("name", "discount", "start_value"),
    [
        ("CliffWalking-v1", 1, -13),  # Up, eleven steps along the cliff, down.
        ("CliffWalking-v1", 0.9, -(1 - 0.9**13) / 0.1),
        ("FrozenLake-v1", 1, 14 / 17),
        ("FrozenLake8x8-v1", 1, 1),  # The path along the top and right edges has no risk.
    ],
)
def test_gymnasium_toy_text_start_values(solver, name, discount, start_value):
    mdp = MDP.from_gymnasium(gymnasium.make(name), discount)
    solution = solver(mdp)
    assert mdp.start @ solution.values == pytest.approx(start_value, abs=1e-6)
    policy_values = tabular.evaluate_policy(mdp, solution.policy)
    np.testing.assert_allclose(policy_values.values, solution.values, atol=2e-6)


@pytest.mark.parametrize("discount", [0.99, 1])
@pytest.mark.parametrize("solver", UNCOMPILED_SOLVERS)
def test_tied_actions_in_taxi_do_not_delay_convergence(solver, discount):
    name = max(name for name in gymnasium.registry if name.startswith("Taxi"))
    mdp = MDP.from_gymnasium(gymnasium.make(name), discount)
    solution = solver(mdp)
    assert_optimal(mdp, solution)
    assert solution.iterations < 30


@pytest.mark.parametrize("tolerance", [0, -1, np.nan, "small"])
def test_invalid_tolerance_raises_value_error(tolerance):
    with pytest.raises(ValueError, match="tolerance"):
        tabular.solve(MDP.from_map(GRID_4X3), tolerance)
