"""Large MDPs whose episodes never end, which `solve` gives to the compiled Krylov method."""

from unittest import mock

import numpy as np
import pytest
from scipy import sparse

from benchmarks.tabular.problems import generate_windy_mdp
from tests.tabular.test_solvers import assert_optimal
from verve_py import tabular
from verve_py.tabular import MDP

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

SHAPE = (60, 70)  # With six successors per action in every test, so that it compiles once.


def solve_by_krylov_alone(mdp):
    with mock.patch.multiple(
        "verve_py.tabular.solvers.api",
        run_gauss_seidel=mock.Mock(side_effect=AssertionError),
        run_policy_iteration=mock.Mock(side_effect=AssertionError),
    ):
        return tabular.solve(mdp)


@pytest.mark.parametrize("discount", [0.9, 0.999])
@pytest.mark.parametrize(("reward_density", "torus"), [(0.01, False), (1, True)])
def test_windy_world_is_solved_without_factorisation(discount, reward_density, torus):
    mdp = MDP.from_sparse(*generate_windy_mdp(SHAPE, reward_density, 0, torus=torus), discount)
    assert_optimal(mdp, solve_by_krylov_alone(mdp))


@pytest.mark.parametrize("step_reward", [-0.04, 0.0])
def test_policy_is_optimal_within_rounding_error_far_from_rewards(step_reward):
    transitions, rewards = generate_windy_mdp(SHAPE, 0.001, 1)
    mdp = MDP.from_sparse(transitions, (rewards != 0) + step_reward, 0.5)
    values = np.zeros(mdp.num_states)
    for _ in range(300):  # The error is then 0.5 ** 300, far below the smallest value.
        values = mdp.compute_q_values(values).max(axis=1)
    policy = solve_by_krylov_alone(mdp).policy
    policy_q_values = mdp.compute_q_values(values)[np.arange(mdp.num_states), policy]
    np.testing.assert_allclose(policy_q_values, values, rtol=1e-13)


def test_pits_and_unavailable_actions_are_solved_by_krylov_method():
    transitions, rewards = generate_windy_mdp(SHAPE, 0.01, 2)
    is_pit = np.repeat(np.arange(len(rewards)) % 97 == 0, 4)
    pit_rows = np.flatnonzero(is_pit)
    self_loops = sparse.csr_array(
        (np.ones(len(pit_rows)), (pit_rows, pit_rows // 4)), transitions.shape
    )
    rewards[::97], rewards[1::5, 2] = 0, -np.inf
    mdp = MDP.from_sparse(transitions.multiply(~is_pit[:, None]) + self_loops, rewards, 0.99)
    assert mdp.can_terminate
    assert_optimal(mdp, solve_by_krylov_alone(mdp))


def test_shuffled_states_give_the_same_values():
    transitions, rewards = generate_windy_mdp(SHAPE, 0.01, 3)
    order = np.random.default_rng(0).permutation(len(rewards))
    rows = (4 * order[:, None] + np.arange(4)).ravel()
    shuffled = tabular.solve(MDP.from_sparse(transitions[rows][:, order], rewards[order], 0.99))
    expected = tabular.solve(MDP.from_sparse(transitions, rewards, 0.99))
    np.testing.assert_allclose(shuffled.values, expected.values[order], atol=2e-6, rtol=0)
