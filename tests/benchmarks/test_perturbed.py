import gymnasium as gym
import numpy as np
import pytest

from benchmarks import perturbed
from benchmarks.games import evaluate_policy


def sample_observations(env, step_count=200):
    """Return the observations of a seeded random policy."""
    env.action_space.seed(0)
    observations = [env.reset(seed=0)[0]]
    while len(observations) < step_count:
        obs, _, terminated, truncated, _ = env.step(env.action_space.sample())
        observations.append(env.reset()[0] if terminated or truncated else obs)
    return observations


def apply_actions(env, actions):
    """Reset `env`, and return the reward of each action and whether the last one terminated."""
    env.reset(seed=0)
    results = [env.step(action) for action in actions]
    return [result[1] for result in results], results[-1][2]


def make_cart_pole():
    return gym.make("CartPole-v1")


@pytest.mark.parametrize(
    "make_env",
    [
        perturbed.MultiHeadBandit,
        perturbed.CombinationLock,
        perturbed.Maze,
        lambda: perturbed.Maze(continuous=True),
        perturbed.BlockableMaze,
        perturbed.NoisyCorner,
        lambda: perturbed.discretize_torque(perturbed.Pendulum(hz=60, jitter=0.5)),
        lambda: perturbed.offset_observations(make_cart_pole()),
        lambda: perturbed.NoiseSensors(make_cart_pole()),
    ],
)
def test_observations_fit_space_and_depend_only_on_seed(make_env):
    env = make_env()
    observations = sample_observations(env)
    assert all(obs in env.observation_space for obs in observations)
    np.testing.assert_equal(observations, sample_observations(env))


@pytest.mark.parametrize(
    ("wrap", "high"),
    [
        (perturbed.declare_unbounded_range, [np.inf] * 4),
        (perturbed.declare_wide_range, [1e6] * 4),
        (perturbed.declare_narrow_range, [4.8 / 4, 1 / 4, np.radians(24) / 4, 1 / 4]),
    ],
)
def test_declared_range_does_not_change_observations(wrap, high):
    env = wrap(make_cart_pole())
    np.testing.assert_allclose(env.observation_space.high, high, rtol=1e-6)
    np.testing.assert_allclose(-env.observation_space.low, high, rtol=1e-6)
    observations = sample_observations(env)
    np.testing.assert_equal(observations, sample_observations(make_cart_pole()))
    assert all(obs in env.observation_space for obs in observations) == (
        wrap is not perturbed.declare_narrow_range
    )


def test_offset_loses_precision_only_in_float32():
    plain = sample_observations(make_cart_pole())
    shifted = np.array(sample_observations(perturbed.offset_observations(make_cart_pole())))
    assert abs(shifted - 1e6 - plain).max() < 1e-9
    assert abs(shifted.astype(np.float32) - 1e6 - plain).max() > 0.02


@pytest.mark.parametrize("factor", [0.001, 1000])
def test_rewards_are_scaled(factor):
    assert apply_actions(perturbed.scale_rewards(make_cart_pole(), factor), [0, 1])[0] == [
        factor,
        factor,
    ]


@pytest.mark.parametrize("persistence", [0, 0.99])
def test_noise_sensors_have_given_autocorrelation_and_keep_other_sensors(persistence):
    observations = np.array(
        sample_observations(perturbed.NoiseSensors(make_cart_pole(), persistence=persistence))
    )
    np.testing.assert_equal(observations[:, :4], sample_observations(make_cart_pole()))
    one_episode = sample_observations(
        perturbed.NoiseSensors(perturbed.Pendulum(hz=300), 8, persistence), 3000
    )
    noise = np.array(one_episode)[:, 3:]
    assert noise.std() == pytest.approx(1, abs=0.15)
    assert np.corrcoef(noise[1:].flat, noise[:-1].flat)[0, 1] == pytest.approx(
        persistence, abs=0.02 if persistence == 0 else 0.004
    )


def test_discretized_torques_are_minus_two_zero_and_two():
    env = perturbed.discretize_torque(gym.make("Pendulum-v1"))
    assert [env.action(index).item() for index in range(env.action_space.n)] == [-2, 0, 2]


def test_bandit_optimal_action_has_highest_reward():
    bandit = perturbed.MultiHeadBandit()
    assert bandit.OPTIMAL_ACTION in bandit.action_space
    assert evaluate_policy(bandit, lambda _: bandit.OPTIMAL_ACTION) == pytest.approx(4, abs=0.05)
    bandit.action_space.seed(0)
    assert (
        3.8
        < max(bandit.compute_expected_reward(bandit.action_space.sample()) for _ in range(2000))
        < 4
    )


def test_lock_opens_only_for_its_combination():
    lock = perturbed.CombinationLock()
    assert apply_actions(lock, lock.combination) == ([0] * 19 + [1], True)
    assert apply_actions(lock, [*lock.combination[:-1], 1 - lock.combination[-1]]) == (
        [0] * 20,
        False,
    )
    assert lock.get_observation() == 0
    assert perturbed.CombinationLock(layout=1).combination != lock.combination


@pytest.mark.parametrize("layout", range(5))
def test_maze_has_unique_path_of_over_100_steps(layout):
    maze = perturbed.Maze(layout)
    path = maze.find_shortest_path()
    assert len(path) > 100
    assert apply_actions(maze, path) == ([0] * (len(path) - 1) + [1], True)
    assert len(maze.passages) == 2 * 399  # A tree over 400 cells, in both directions.
    assert (
        path
        == perturbed.Maze(layout).find_shortest_path()
        != perturbed.Maze(layout + 1).find_shortest_path()
    )


def test_blocking_maze_lengthens_shortest_path():
    maze = perturbed.BlockableMaze(step_reward=-1)
    short_path = maze.find_shortest_path()
    assert apply_actions(maze, short_path) == ([-1] * 9 + [1], True)
    maze.block_short_path()
    assert apply_actions(maze, short_path) == ([-1] * 10, False)
    assert apply_actions(maze, maze.find_shortest_path()) == ([-1] * 15 + [1], True)


@pytest.mark.parametrize("noisy", [True, False])
def test_only_corner_is_noisy(noisy):
    grid = perturbed.NoisyCorner(noisy=noisy)
    assert len(grid.find_shortest_path()) == 11 + 13
    observations = {
        (bool(max(cell) < 3), bool(np.ptp(noise)))
        for cell, noise in sample_observations(grid, 1000)
    }
    assert observations == {(True, noisy), (False, False)}


def test_frozen_lake_exact_rate_matches_sampled_rate():
    policy = [
        0,
        3,
        3,
        3,
        0,
        0,
        0,
        0,
        3,
        1,
        0,
        0,
        0,
        2,
        1,
        0,
    ].__getitem__  # Optimal without a time limit.
    exact = perturbed.evaluate_frozen_lake_policy(policy)
    sampled = evaluate_policy(gym.make("FrozenLake-v1"), policy, 1000)
    assert sampled == pytest.approx(exact, abs=0.04)  # Three standard errors.
    assert exact < perturbed.compute_frozen_lake_optimum() < exact + 0.01
    # Going up never leaves the top row.
    assert perturbed.evaluate_frozen_lake_policy(lambda _: 3) == 0


def test_pendulum_at_20_hz_matches_gymnasium():
    env, reference_env = perturbed.Pendulum(), gym.make("Pendulum-v1")
    env.reset(seed=0)
    reference_env.reset(seed=0)
    for torque in np.random.default_rng(0).uniform(-3, 3, (200, 1)):
        reference_env.unwrapped.state = np.array([env.angle, env.angular_velocity])
        actual, expected = env.step(torque), reference_env.step(torque)
        np.testing.assert_allclose(np.hstack(actual[:4]), np.hstack(expected[:4]), atol=1e-6)


@pytest.mark.parametrize(("hz", "jitter"), [(30, 0), (60, 0), (144, 0), (60, 0.5)])
def test_pendulum_duration_and_return_are_independent_of_frame_rate(hz, jitter):
    env, durations, truncated = perturbed.Pendulum(hz, jitter), [], False
    env.reset(seed=0)
    while not truncated:
        *_, truncated, info = env.step([0])
        durations.append(info["dt"])
    assert sum(durations) == pytest.approx(10, abs=1e-6 + 3 * jitter / hz)
    assert np.ptp(durations) * hz == pytest.approx(2 * jitter, abs=0.02)
    expected_return = evaluate_policy(perturbed.Pendulum(), lambda _: [0], 5)
    assert evaluate_policy(env, lambda _: [0], 5) == pytest.approx(expected_return, rel=0.03)


def test_dt_override_lasts_one_frame():
    env = perturbed.Pendulum()
    start, _ = env.reset(seed=0)
    env.set_next_dt(0)
    obs, reward, *_, info = env.step([2])
    assert (obs.tolist(), reward, info["dt"]) == (start.tolist(), 0, 0)
    env.set_next_dt(5)
    assert env.step([2])[1] == pytest.approx(
        sum(apply_actions(perturbed.Pendulum(), [[2]] * 100)[0])
    )
    assert env.step([2])[4]["dt"] == 0.05


def test_reversed_torque_persists_across_resets():
    env = perturbed.Pendulum()
    left, right = apply_actions(env, [[-2]] * 5), apply_actions(env, [[2]] * 5)
    env.reverse_torque()
    assert apply_actions(env, [[2]] * 5) == left != right


def test_stalling_pendulum_reports_two_empty_frames_and_one_stall():
    env = perturbed.StallingPendulum()
    env.reset(seed=0)
    durations = [env.step([0])[4]["dt"] for _ in range(100)]
    assert {index: dt for index, dt in enumerate(durations) if dt != 0.05} == {20: 0, 40: 0, 59: 5}


def test_drop_action_mask_clears_mask_on_reset_and_step():
    env = perturbed.DropActionMask(gym.make("Taxi-v4"))
    assert env.reset(seed=0)[1]["action_mask"] is None
    assert env.step(0)[4]["action_mask"] is None
