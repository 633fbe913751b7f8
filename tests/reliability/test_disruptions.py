"""Menu screens, bad observations, stalls and huge penalties, for all kinds but the main agent."""

import copy
import functools
import random
import sys

import numpy as np
import pytest

import verve_py as verve

pytestmark = pytest.mark.slow

ACTIONS = ["left", "right"]
# benchmarks/long_runs runs these tests for Rainbow.
TABULAR_KINDS, APPROXIMATING_KINDS = ["q-learning", "sarsa"], ["revising"]
TESTED_KINDS = TABULAR_KINDS + APPROXIMATING_KINDS
TRAINING_FRAMES = {"q-learning": 30_000, "sarsa": 30_000, "revising": 4000, "rainbow": 2000}
AGENT_TYPES = {
    agent_type.kind: agent_type
    for agent_type in (
        verve.QLearningAgent,
        verve.SarsaAgent,
        verve.RevisingAgent,
        verve.RainbowAgent,
    )
}


def create_agent(kind):
    sensor = verve.Discrete(61) if kind in TABULAR_KINDS else verve.Continuous()
    return AGENT_TYPES[kind]({"gap": sensor}, ACTIONS, seed=0)


def encode_gap(agent, gap):
    return {"gap": round(2 * gap) + 30 if agent.kind in TABULAR_KINDS else gap}


def train_paddle(agent, frame_count, get_dt=lambda is_caught: None):
    """An action changes the gap by 0.5. A gap below 1 gives a reward of 1 and terminates."""
    rng, gap = random.Random(0), 7.0
    for frame in range(1, frame_count + 1):
        is_caught, is_lost = abs(gap) < 1, abs(gap) > 12
        action = agent.update(
            encode_gap(agent, gap),
            float(is_caught),
            terminated=is_caught,
            truncated=not is_caught and (is_lost or frame == frame_count),
            dt=get_dt(is_caught),
        )
        gap += 0.5 if action == "left" else -0.5
        if is_caught or is_lost:
            gap = rng.uniform(-10, 10)


def measure_accuracy(agent):
    gaps = [sign * size for sign in (-1, 1) for size in np.linspace(1.5, 10, 18)]
    return np.mean([agent.act(encode_gap(agent, gap)) == ACTIONS[int(gap > 0)] for gap in gaps])


def run_idle_frames(agent, reward):
    obs = encode_gap(agent, 3.0)
    return [agent.update(obs, reward, truncated=frame == 599) for frame in range(600)]


@pytest.fixture(scope="module")
def copy_trained_agent():
    @functools.cache
    def train_agent(kind):
        agent = create_agent(kind)
        train_paddle(agent, TRAINING_FRAMES[kind])
        assert (measure_accuracy(agent), agent.stats.discarded) == (1, 0)
        return agent

    return lambda kind: copy.deepcopy(train_agent(kind))


@pytest.mark.parametrize("reward", [0.0, -1.0])
@pytest.mark.parametrize("kind", TESTED_KINDS)
def test_idle_frames_are_skipped_and_counted(copy_trained_agent, kind, reward):
    agent = copy_trained_agent(kind)
    actions = run_idle_frames(agent, reward)
    assert 599 - (51 if kind == "rainbow" else 3) <= agent.stats.discarded < 599
    assert 0.4 < actions.count("left") / 600 < 0.6
    assert measure_accuracy(agent) >= 0.9
    discarded_count = int(agent.stats.discarded)
    train_paddle(agent, 1000)
    assert measure_accuracy(agent) >= 0.9
    assert agent.stats.discarded == discarded_count


@pytest.mark.parametrize("kind", TESTED_KINDS)
def test_usual_self_transitions_are_not_idle(kind):
    agent, rng, gap = create_agent(kind), random.Random(0), 0.0
    for _ in range(3000):
        agent.update(encode_gap(agent, gap), -1.0)
        gap = 1 - gap if rng.random() < 0.1 else gap
    assert agent.stats.discarded < 30  # About exp(-7) of the steps, once the rate is known.


@pytest.mark.parametrize("kind", APPROXIMATING_KINDS)
def test_out_of_range_episode_preserves_the_policy(copy_trained_agent, kind):
    agent = copy_trained_agent(kind)
    for frame in range(50):  # A fall through the floor.
        agent.update({"gap": 10 + 5.0 * frame**2}, truncated=frame == 49)
    assert measure_accuracy(agent) >= 0.9
    train_paddle(agent, 1000)
    assert measure_accuracy(agent) >= 0.9


@pytest.mark.parametrize("sentinel", [1e9, -9999.0])
@pytest.mark.parametrize("kind", APPROXIMATING_KINDS)
def test_sensor_is_learned_after_initial_sentinel_values(kind, sentinel):
    agent = create_agent(kind)
    for frame in range(120):
        agent.update({"gap": sentinel}, truncated=frame == 119)
    train_paddle(agent, TRAINING_FRAMES[kind])
    assert measure_accuracy(agent) >= 0.9


@pytest.mark.parametrize("slow_dt", [0.3, 2.0])
@pytest.mark.parametrize("kind", TESTED_KINDS)
def test_reward_on_a_slow_frame_is_learned(kind, slow_dt):
    agent = create_agent(kind)
    train_paddle(agent, 6000, lambda is_caught: slow_dt if is_caught else 1 / 60)
    assert agent.value(encode_gap(agent, 2.0)) > 0.3


@pytest.mark.parametrize("kind", TESTED_KINDS)
def test_huge_penalty_is_avoided_and_counted(kind):
    agent, rng, reward, actions = create_agent(kind), random.Random(0), 0.0, []
    for frame in range(1000 if kind == "rainbow" else 3000):
        gap = rng.random() + 2 * (frame % 2)  # It never repeats, so no step is idle.
        actions.append(agent.update(encode_gap(agent, gap), reward))
        reward = -sys.maxsize if actions[-1] == "left" else -1.0
    assert actions[-300:].count("left") < 45
    assert agent.stats.discarded == actions[:-1].count("left")
