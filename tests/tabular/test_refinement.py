"""Policies where the values of different actions differ by less than the tolerance."""

import numpy as np
import pytest
from scipy import sparse

from tests.tabular.solvers import parametrize_solvers
from verve_py import tabular
from verve_py.tabular import MDP, GridMap
from verve_tasks.levels import generate_open_map

RIGHT = 3


@parametrize_solvers
@pytest.mark.parametrize(
    ("length", "discount", "step_reward", "slip"),
    [
        (200, 0.9, -0.04, 0.0),  # The gaps are below the tolerance.
        (200, 0.5, -0.04, 0.0),  # The gaps are below the rounding error.
        (200, 0.5, -0.04, 0.2),
        (200, 0.01, 0.0, 0.0),  # The values underflow.
        (200, 1.0, -1e-9, 0.0),
    ],
)
def test_policy_reaches_distant_goal(solver, length, discount, step_reward, slip):
    mdp = MDP.from_map("*" * length + "R", discount, slip=slip, step_reward=step_reward)
    solution = solver(mdp)
    assert solution.converged
    assert (solution.policy[:length] == RIGHT).all()


@parametrize_solvers
def test_tie_breaking_avoids_nearer_trap(solver):
    solution = solver(MDP.from_map("p" + "*" * 199 + "R", 0.5, slip=0.0, step_reward=-0.04))
    assert (solution.policy[1:200] == RIGHT).all()


@parametrize_solvers
def test_policy_reaches_goal_that_does_not_terminate(solver):
    states = np.arange(201)
    stay, advance = (
        np.eye(201)[next_states] for next_states in (states, np.minimum(states + 1, 200))
    )
    mdp = MDP.from_sparse([sparse.csr_array(stay), advance], np.where(states == 200, 1, -1), 0.5)
    assert (solver(mdp).policy[:200] == 1).all()


@pytest.mark.parametrize("solver", [tabular.solve, tabular.value_iteration])
@pytest.mark.parametrize("step_reward", [-0.04, 0.0])
def test_policy_is_optimal_within_rounding_error(solver, step_reward):
    mdp = MDP.from_map(GridMap.parse(generate_open_map(24, seed=1)), 0.3, step_reward=step_reward)
    values = np.zeros(mdp.num_states)
    for _ in range(700):  # 0.3 ** 700 underflows, so no error remains.
        values = mdp.compute_q_values(values).max(axis=1)
    policy_q_values = mdp.compute_q_values(values)[np.arange(mdp.num_states), solver(mdp).policy]
    np.testing.assert_allclose(policy_q_values, values, rtol=1e-13)
