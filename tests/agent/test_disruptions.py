"""Robustness to idle screens, outliers, slow frames, huge penalties and aliased states."""

import random
import sys

import numpy as np
import pytest

import verve_py as verve
from benchmarks import perturbed
from benchmarks.evaluation import evaluate_frozen_copy
from benchmarks.harness import (
    collect_episodes,
    create_agent_for_env,
    generate_episodes,
)

pytestmark = pytest.mark.slow


def create_paddle_agent(seed=0):
    return verve.Agent({"gap": verve.Continuous()}, ["left", "right"], seed=seed)


def train_paddle(agent, frame_count, get_dt=lambda caught: None):
    rng, gap = random.Random(0), 7.0
    for frame in range(1, frame_count + 1):
        caught, lost = abs(gap) < 1, abs(gap) > 12
        truncated = not caught and (lost or frame == frame_count)
        action = agent.update(
            {"gap": gap}, float(caught), terminated=caught, truncated=truncated, dt=get_dt(caught)
        )
        gap = rng.uniform(-10, 10) if caught or lost else gap + (0.5 if action == "left" else -0.5)


def measure_paddle_accuracy(agent):
    gaps = [sign * size for sign in (-1, 1) for size in np.linspace(1.5, 10, 18)]
    return np.mean([agent.act({"gap": gap}) == ("left" if gap < 0 else "right") for gap in gaps])


def test_menu_screen_preserves_tabular_values():
    env = perturbed.BlockableMaze()
    collect_episodes(generate_episodes(env, agent := create_agent_for_env(env, 0), 0), 3000)
    menu_obs, _ = env.reset()
    before = agent.value(menu_obs)
    for frame in range(600):
        agent.update(menu_obs, truncated=frame == 599)
    assert agent.value(menu_obs) == pytest.approx(before, rel=0.01)
    assert np.mean(evaluate_frozen_copy(env, agent)) == 1


def test_out_of_range_episode_preserves_the_policy():
    train_paddle(agent := create_paddle_agent(), 1500)
    for frame in range(50):  # A fall through the floor.
        agent.update({"gap": 10 + 5.0 * frame**2}, truncated=frame == 49)
    assert agent.stats.discarded == 49
    assert measure_paddle_accuracy(agent) >= 0.9
    train_paddle(agent, 1000)
    assert measure_paddle_accuracy(agent) >= 0.9
    # Steps out of range are recorded once they last, since the range may really have changed.
    for frame in range(150):
        agent.update({"gap": 1000.0 + frame})
    assert 95 <= agent.stats.discarded <= 105


@pytest.mark.parametrize("sentinel", [1e9, -9999, 1e14, 1e30])
def test_learns_after_initial_sentinel_values(sentinel):
    agent = create_paddle_agent()
    for frame in range(120):
        agent.update({"gap": sentinel}, truncated=frame == 119)
    train_paddle(agent, 2000)
    assert measure_paddle_accuracy(agent) >= 0.9


def test_reward_on_a_slow_frame_is_learned():
    train_paddle(agent := create_paddle_agent(), 4000, lambda caught: 0.3 if caught else 1 / 60)
    assert agent.value({"gap": 2}) > 0.3


@pytest.mark.parametrize("penalty", [-sys.maxsize, -1e30, -1e9])
def test_huge_penalty_is_avoided(penalty):
    agent, rng, reward, penalized_count = create_paddle_agent(), random.Random(0), 0.0, 0
    for frame in range(1000):
        action = agent.update({"gap": rng.random()}, reward)
        reward = penalty if action == "left" else -1.0
        penalized_count += frame >= 700 and action == "left"
    assert penalized_count < 45


def test_frozen_policy_prefers_known_goal_to_unvisited_states():
    agent, cell = verve.Agent(verve.Discrete(200), ["left", "right"], seed=0), 3
    for frame in range(1000):
        truncated = frame % 100 == 99
        action = agent.update(cell, float(cell == 0), terminated=cell == 0, truncated=truncated)
        cell = 3 if cell == 0 or truncated else cell + (-1 if action == "left" else 1)
    assert [agent.act(cell) for cell in (1, 2, 3)] == ["left"] * 3
