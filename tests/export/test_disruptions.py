"""The exported C under idle frames, out-of-range and sentinel values, slow frames and outliers."""

import copy
import random
import re
import sys

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.harness import collect_episodes, generate_episodes

pytestmark = pytest.mark.slow


@pytest.fixture
def get_discarded_count(default_npc, default_sources):
    """Return a function that reads the count as a C caller does, by the header's constants."""
    constants = dict(re.findall(r"(NPC_\w+) = (\d+)", default_sources.header))

    def get_count():
        stats = np.zeros(int(constants["NPC_STATS"]), np.float32)
        assert default_npc.call_function("stats", stats) == 0
        return stats[int(constants["NPC_STAT_DISCARDED"])]

    return get_count


def observe_gap(gap):
    """The paddle game needs one sensor, so the shared export's other three are constant."""
    return [gap, 0, 0, 0]


def train_paddle(agent, frame_count, get_dt=lambda caught: None, offset=0):
    rng, gap = random.Random(0), 7.0
    for frame in range(1, frame_count + 1):
        caught, lost = abs(gap) < 1, abs(gap) > 12
        action = agent.update(
            observe_gap(offset + gap),
            float(caught),
            terminated=caught,
            truncated=not caught and (lost or frame == frame_count),
            dt=get_dt(caught),
        )
        gap = rng.uniform(-10, 10) if caught or lost else gap + (0.5 if action == 0 else -0.5)


def measure_paddle_accuracy(agent, offset=0):
    gaps = [sign * size for sign in (-1, 1) for size in np.linspace(1.5, 10, 18)]
    return np.mean([agent.act(observe_gap(offset + gap)) == (gap > 0) for gap in gaps])


def evaluate_greedy_policy(env, agent):
    total_reward, seeds = 0, range(100, 110)
    for seed in seeds:
        (obs, _), terminated, truncated = env.reset(seed=seed), False, False
        while not (terminated or truncated):
            obs, reward, terminated, truncated, _ = env.step(agent.act(obs))
            total_reward += reward
    return total_reward / len(seeds)


def test_idle_frames_are_counted_and_preserve_the_policy(default_npc, get_discarded_count):
    env = gym.make("CartPole-v1")
    collect_episodes(generate_episodes(env, default_npc, 0), 2500)
    before, (menu_obs, _) = evaluate_greedy_policy(env, default_npc), env.reset(seed=3)
    assert get_discarded_count() == 0
    for frame in range(3000):
        default_npc.update(menu_obs, 0.0, dt=1 / 60, truncated=frame == 2999)
    assert get_discarded_count() > 990
    assert evaluate_greedy_policy(env, default_npc) >= 0.9 * before > 200


def test_out_of_range_episode_preserves_the_policy(default_npc):
    train_paddle(default_npc, 1500)
    for frame in range(50):
        default_npc.update(observe_gap(10 + 5.0 * frame**2), truncated=frame == 49)
    assert measure_paddle_accuracy(default_npc) >= 0.9
    train_paddle(default_npc, 1000)
    assert measure_paddle_accuracy(default_npc) >= 0.9


@pytest.mark.parametrize("sentinel", [1e9, -9999, 1e30])
def test_initial_sentinel_values_do_not_prevent_learning(default_npc, sentinel):
    for frame in range(120):
        default_npc.update(observe_gap(sentinel), truncated=frame == 119)
    train_paddle(default_npc, 2000)
    assert measure_paddle_accuracy(default_npc) >= 0.9


def test_untrained_export_learns_from_values_far_from_zero(default_npc):
    train_paddle(default_npc, 1500, offset=1e6)
    assert measure_paddle_accuracy(default_npc, offset=1e6) >= 0.9


def test_reward_on_a_slow_frame_is_learned(default_npc):
    train_paddle(default_npc, 4000, lambda caught: 0.3 if caught else 1 / 60)
    assert default_npc.value(observe_gap(2)) > 0.3


def test_huge_penalty_is_avoided_and_counted(default_npc, get_discarded_count):
    rng, reward, is_penalized = random.Random(0), 0.0, []
    for _ in range(1000):
        is_penalized.append(default_npc.update(observe_gap(rng.random()), reward) == 0)
        reward = -float(sys.maxsize) if is_penalized[-1] else -1.0
    assert sum(is_penalized[700:]) < 45
    assert get_discarded_count() == sum(is_penalized[:-1])


def test_discarded_count_equals_pythons(default_npc, default_agent, get_discarded_count):
    agent, rng = copy.copy(default_agent), random.Random(0)
    for frame in range(200):
        obs = observe_gap(rng.random() if frame < 100 else 0.5)
        reward = 1e30 if frame == 50 else float(frame < 100)  # Idle frames have no positive reward.
        for player in (default_npc, agent):
            player.update(obs, reward)
    assert get_discarded_count() == agent.stats.discarded > 50
