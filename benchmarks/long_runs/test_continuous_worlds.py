"""Learning runs on perturbed continuous tasks."""

import random
import statistics

import gymnasium as gym
import numpy as np
import pytest

import verve_py as verve
from benchmarks import perturbed
from benchmarks.evaluation import evaluate_frozen_copy
from benchmarks.harness import (
    collect_episodes,
    compute_mean_return,
    create_agent_for_env,
    generate_episodes,
    make_return_criterion,
)
from benchmarks.perturbed.pendulum import StallingPendulum
from tests.agent.test_disruptions import create_paddle_agent

SWING_UP_RETURN = -350  # A random policy scores about -1,200, and an optimal one about -150.


def measure_late_return(env, seed=0, *, warm_up_count=3, scored_count=5, **settings):
    episodes = generate_episodes(env, create_agent_for_env(env, seed, **settings), seed)
    return compute_mean_return(
        [next(episodes) for _ in range(warm_up_count + scored_count)][warm_up_count:]
    )


@pytest.mark.parametrize(
    "perturb",
    [
        perturbed.declare_unbounded_range,
        perturbed.declare_wide_range,
        perturbed.declare_narrow_range,
        perturbed.offset_observations,
    ],
    ids=lambda perturb: perturb.__name__,
)
def test_learns_with_misdeclared_sensor_ranges(perturb):
    assert measure_late_return(perturb(perturbed.Pendulum())) > SWING_UP_RETURN


@pytest.mark.parametrize("factor", [0.001, 1000])
def test_learns_at_any_reward_scale(factor):
    assert (
        measure_late_return(perturbed.scale_rewards(perturbed.Pendulum(), factor)) / factor
        > SWING_UP_RETURN
    )


@pytest.mark.parametrize(
    "env",
    [
        perturbed.Pendulum(30),
        perturbed.Pendulum(144),
        perturbed.Pendulum(60, jitter=0.5),
        StallingPendulum(60),
    ],
    ids=["30 Hz", "144 Hz", "jitter", "stutter"],
)
def test_learns_at_any_frame_rate(env):
    assert measure_late_return(env) > SWING_UP_RETURN


def test_learning_is_slower_without_planning():
    assert measure_late_return(perturbed.Pendulum(), planning_steps=0) < 2 * SWING_UP_RETURN


def test_recovers_after_torque_is_reversed():
    env = perturbed.Pendulum()
    episodes = generate_episodes(env, create_agent_for_env(env, 0), 0)
    collect_episodes(episodes, 2000)
    env.reverse_torque()
    assert make_return_criterion(SWING_UP_RETURN, 3000, window=5).count_steps(episodes) <= 3000


def test_curiosity_overcomes_action_cost():
    env = gym.make("MountainCarContinuous-v0")  # About one seed in five never finds the goal.
    assert statistics.median(measure_late_return(env, seed) for seed in range(5)) > 80


def test_every_head_learns_its_optimal_bandit_action():
    env = perturbed.MultiHeadBandit()
    collect_episodes(generate_episodes(env, agent := create_agent_for_env(env, 0), 0), 1000)
    first, second, continuous_action = agent.act(0)
    assert (first, second) == env.OPTIMAL_ACTION[:2]
    np.testing.assert_allclose(
        continuous_action / (1, 5), env.OPTIMAL_ACTION[2] / (1, 5), atol=0.15
    )


def test_every_action_is_explored_before_any_reward():
    env = perturbed.MultiHeadBandit()
    agent = create_agent_for_env(env, 0)
    actions = [agent.update(0)[1] for _ in range(1500)]
    assert np.bincount(actions[500:], minlength=5).min() >= 20


def test_curious_agent_outperforms_random_policy():
    """Hold a noisy integer temperature in [37, 39]. Optimal return 60; random about -31."""
    rng, returns = np.random.default_rng(0), np.zeros(50)
    agent = verve.Agent([verve.Continuous(0, 100)], 3, seed=0)
    for episode in range(50):
        temperature, reward = 38 + rng.integers(-1, 2), 0.0
        for _ in range(60):
            temperature += agent.update([temperature], reward) - 1
            reward = 1.0 if 37 <= temperature <= 39 else -1.0
            temperature += rng.integers(-1, 2)
            returns[episode] += reward
        agent.update([temperature], reward, truncated=True)
    assert returns[25:].mean() > 30


def test_fixed_steps_without_episodes_learn_like_noisy_steps():
    def count_catches(seed, noise):
        agent, rng, gap, catch_count = create_paddle_agent(seed), random.Random(seed), 7.0, 0
        noise_rng = random.Random(9)
        for _ in range(2000):
            caught, lost = abs(gap) < 1, abs(gap) > 12
            action = agent.update({"gap": gap + noise_rng.uniform(-noise, noise)}, float(caught))
            catch_count += caught
            step = 0.5 if action == "left" else -0.5
            gap = rng.uniform(-10, 10) if caught or lost else gap + step
        return catch_count

    exact, noisy = (
        statistics.median(count_catches(seed, noise) for seed in range(3)) for noise in (0, 1e-3)
    )
    assert exact >= 0.7 * noisy


@pytest.mark.parametrize("reward", [0.0, -1.0])
def test_menu_screen_preserves_the_policy(reward):
    env = gym.make("CartPole-v1")
    collect_episodes(generate_episodes(env, agent := create_agent_for_env(env, 0), 0), 2500)
    before, (menu_obs, _) = np.mean(evaluate_frozen_copy(env, agent)), env.reset(seed=3)
    for frame in range(3000):
        agent.update(menu_obs, reward, dt=1 / 60, truncated=frame == 2999)
    assert agent.stats.discarded > 990
    assert np.mean(evaluate_frozen_copy(env, agent)) >= 0.9 * before > 200
