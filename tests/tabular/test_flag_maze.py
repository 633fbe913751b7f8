"""The exercise of Chen and Jeong, against values computed independently of this library."""

import gymnasium
import numpy as np
import pytest

from verve_py import tabular
from verve_tasks import FlagMaze

MAZE = FlagMaze().mdp
UP, DOWN, LEFT, RIGHT = range(4)


@pytest.fixture(scope="module")
def optimum():
    return tabular.solve(MAZE, tolerance=1e-10)


def test_optimal_values_match_reference(optimum):
    assert optimum.values[0] == pytest.approx(1.110927560, abs=1e-9)
    assert optimum.values.sum() == pytest.approx(187.261745, abs=1e-6)
    np.testing.assert_allclose(optimum.q[0], [1.055381, 1.110928, 1.055381, 1.061553], atol=1e-6)
    states = np.array([1, 30, 65, 95, 112]) - 1
    expected = [1.110928, 1.751688, 1.251969, 1.972625, 2.983425]
    np.testing.assert_allclose(optimum.values[states], expected, atol=1e-6)
    assert list(optimum.policy[states]) == [DOWN, DOWN, LEFT, UP, UP]


@pytest.mark.parametrize(("action", "iterations"), [(UP, 6), (DOWN, 13), (LEFT, 10), (RIGHT, 9)])
def test_policy_iteration_count_matches_reference(action, iterations):
    assert (
        tabular.policy_iteration(MAZE, initial_policy=np.full(112, action)).iterations == iterations
    )


def test_state_numbering_round_trips():
    assert FlagMaze.state(0, 4) == 96
    assert FlagMaze.state(1, 0, "ca") == 8 + 5
    assert [FlagMaze.state(*FlagMaze.describe(state)) for state in range(112)] == list(range(112))
    # Eight states are on the goal, and twelve on a flag that is not held.
    assert tabular.reachable_states(MAZE).sum() == 112 - 8 - 12
    with pytest.raises(ValueError, match="no state at row 0, column 1"):
        FlagMaze.state(0, 1)


@pytest.mark.slow
def test_metrics_of_optimal_and_zero_q_match_reference(optimum):
    assert tabular.semi_greedy(MAZE, optimum.q) == pytest.approx((22.36, 2.949), abs=5e-3)
    assert tabular.rmse(np.zeros((112, 4)), optimum.q) == pytest.approx(1.691, abs=5e-4)
    reachable = tabular.reachable_states(MAZE)
    reachable_q = optimum.q * reachable[:, None]
    assert tabular.rmse(reachable_q, optimum.q) == pytest.approx(0.532, abs=1e-3)
    assert tabular.rmse(reachable_q, optimum.q, reachable) == 0


@pytest.mark.parametrize(
    ("learner", "keywords", "expected_rmse", "reward"),
    [
        (tabular.q_learning, {"step_size": 0.1}, (1.572, 0.026), (1.10, 0.28)),
        (tabular.q_learning, {"step_size": 0.2}, (1.437, 0.045), (1.93, 0.31)),
        (tabular.q_learning, {"step_size": 0.3}, (1.329, 0.061), (2.03, 0.20)),
        (tabular.q_learning, {"step_size": 0.3, "n0": 1000}, (0.565, 0.027), (2.93, 0.14)),
        (tabular.monte_carlo_control, {"n0": 10}, (1.330, 0.079), (1.56, 0.50)),
        (tabular.monte_carlo_control, {"n0": 100}, (1.211, 0.049), (1.37, 0.39)),
        (tabular.monte_carlo_control, {"n0": 1000}, (1.240, 0.024), (1.23, 0.17)),
        (tabular.monte_carlo_control, {"first_visit": True}, (1.209, 0.057), (1.58, 0.41)),
    ],
)
@pytest.mark.slow
def test_learner_is_within_one_standard_deviation_of_reference(
    optimum, learner, keywords, expected_rmse, reward
):
    """Each reference is the mean and standard deviation over 100 seeds."""
    q = learner(MAZE, 1000, seeds=48, **keywords).final
    assert tabular.rmse(q, optimum.q).mean() == pytest.approx(
        expected_rmse[0], abs=expected_rmse[1]
    )
    assert tabular.semi_greedy(MAZE, q).reward.mean() == pytest.approx(reward[0], abs=reward[1])


@pytest.mark.slow
def test_active_adp_collects_all_three_flags():
    q = tabular.active_adp(MAZE, 300, seeds=4).final
    assert tabular.semi_greedy(MAZE, q).reward.min() > 2.8


@pytest.mark.parametrize(("name", "expected_return"), [("flag-maze", 3), ("grid-4x3", 0.705)])
@pytest.mark.slow
def test_environment_return_matches_mdp_value(name, expected_return):
    env = gymnasium.make(f"verve/{name}-v0")
    task = env.unwrapped.task
    policy, total_reward = tabular.solve(task.mdp).policy, 0
    if name == "grid-4x3":
        policy = task.grid.spread(policy, fill=0).T  # Its sensors are x and y.
    for seed in range(100):
        (observation, _), terminated = env.reset(seed=seed), False
        while not terminated:
            observation, reward, terminated, _, _ = env.step(
                policy[tuple(np.atleast_1d(observation))]
            )
            total_reward += reward
    assert total_reward / 100 == pytest.approx(expected_return, abs=0.1)
    assert task.optimum == pytest.approx(expected_return, abs=1e-3)
