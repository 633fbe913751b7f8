"""Robustness of a crowd to disruptions that reach all of its slots on the same frame."""

import copy
import sys

import numpy as np
import pytest

import verve_py as verve

pytestmark = pytest.mark.slow

SLOT_COUNT = 16


def create_crowd(seed=0):
    return verve.Crowd(verve.Agent([verve.Continuous()] * 4, 2, seed=seed), SLOT_COUNT)


def create_large_tabular_crowd():
    agent = verve.Agent({"room": verve.Discrete(8)}, ["stay", "go"], architecture="rl", seed=0)
    return verve.Crowd(agent, 256)


def create_observations(gaps):
    return np.outer(np.broadcast_to(gaps, SLOT_COUNT), [1, 0, 0, 0])


def train_paddle(crowd, frame_count, get_dt=lambda caught: None):
    """Action 0 adds 0.5 to the gap and action 1 subtracts it. A gap below 1 gives reward 1."""
    rng = np.random.default_rng(0)
    gaps = rng.uniform(-10, 10, SLOT_COUNT)
    for frame in range(1, frame_count + 1):
        caught, lost = abs(gaps) < 1, abs(gaps) > 12
        actions = crowd.update(
            create_observations(gaps),
            caught.astype(float),
            terminated=caught,
            truncated=~caught & (lost | (frame == frame_count)),
            dt=get_dt(caught),
        )
        gaps = np.where(caught | lost, rng.uniform(-10, 10, SLOT_COUNT), gaps + 0.5 - actions)


def measure_accuracy(crowd):
    gaps = [sign * size for sign in (-1, 1) for size in np.linspace(1.5, 10, 18)]
    return np.mean([crowd.act([gap, 0, 0, 0]) == (gap > 0) for gap in gaps])


def run_random_rooms(crowd, frame_count, **keywords):
    rng = np.random.default_rng(0)
    for _ in range(frame_count):
        crowd.update(rng.integers(8, size=crowd.size), rng.random(crowd.size), **keywords)


@pytest.fixture(scope="module")
def trained_templates():
    crowds = list(map(create_crowd, range(3)))
    for crowd in crowds:
        train_paddle(crowd, 400)
        assert measure_accuracy(crowd) >= 0.9
    return crowds


@pytest.fixture
def trained_crowd(trained_templates):
    return copy.deepcopy(trained_templates[0])


@pytest.mark.parametrize("reward", [0.0, -1.0])
def test_menu_screen_is_discarded_and_preserves_the_policy(trained_crowd, reward):
    for frame in range(300):
        trained_crowd.update(create_observations(5), reward, truncated=frame == 299)
    assert trained_crowd.stats.discarded >= 295 * SLOT_COUNT
    assert measure_accuracy(trained_crowd) >= 0.9


def test_menu_screen_is_discarded_in_a_large_crowd():
    run_random_rooms(crowd := create_large_tabular_crowd(), 200)
    for _ in range(100):
        crowd.update(np.zeros(crowd.size))
    assert crowd.stats.discarded >= 95 * crowd.size


def run_out_of_range_episodes(crowd, active):
    for frame in range(50):  # A fall through the floor.
        gaps = 10 + 5.0 * frame**2 + np.arange(SLOT_COUNT)
        crowd.update(create_observations(gaps), truncated=frame == 49, active=active)


def test_out_of_range_episode_in_one_slot_preserves_the_policy(trained_crowd):
    run_out_of_range_episodes(trained_crowd, active=np.arange(SLOT_COUNT) == 0)
    assert measure_accuracy(trained_crowd) >= 0.9


def test_out_of_range_episodes_in_every_slot_preserve_the_policy(trained_crowd):
    run_out_of_range_episodes(trained_crowd, active=True)
    assert trained_crowd.stats.discarded > 35 * SLOT_COUNT
    for _ in range(5):
        assert measure_accuracy(trained_crowd) >= 0.9
        train_paddle(trained_crowd, 20)


def test_usual_respawns_are_recorded():
    crowd, rng = create_crowd(), np.random.default_rng(0)
    gaps = np.zeros(SLOT_COUNT)
    for frame in range(300):
        if frame == 150:
            discarded_count = crowd.stats.discarded
        respawns = (rng.random(SLOT_COUNT) < 0.02) | (frame % 50 == 49)
        gaps = np.where(respawns, rng.uniform(-10, 10, SLOT_COUNT), gaps + 0.1)
        crowd.update(create_observations(gaps), respawns.astype(float))
    assert crowd.stats.discarded == discarded_count


def test_lasting_change_of_range_is_learned_and_no_longer_thinned(trained_templates):
    has_learned = []
    for crowd in copy.deepcopy(trained_templates):
        rng, rewards = np.random.default_rng(0), 0.0
        for frame in range(600):
            if frame == 200:
                has_learned.append([crowd.act([gap, 0, 0, 0]) for gap in (-500, 500)] == [1, 0])
            if frame == 500:
                discarded_count = crowd.stats.discarded
            gaps = rng.choice([-1, 1], SLOT_COUNT) * rng.uniform(100, 1000, SLOT_COUNT)
            actions = crowd.update(create_observations(gaps), rewards)
            rewards = (actions == (gaps < 0)).astype(float)
        assert crowd.stats.discarded == discarded_count
    assert np.median(has_learned) == 1


def test_reward_on_a_slow_frame_is_learned():
    train_paddle(crowd := create_crowd(), 1000, lambda caught: np.where(caught, 0.3, 1 / 60))
    assert crowd.value([2, 0, 0, 0]) > 0.3


def test_stall_is_shortened_in_every_slot_of_a_large_crowd():
    run_random_rooms(crowd := create_large_tabular_crowd(), 5, dt=0.05)
    run_random_rooms(crowd, 1, dt=2.0)
    # As for one agent, a stall counts as 4 intervals, at an averaging rate of 0.005.
    mean_interval = crowd.agent.state.learner.statistics.mean_interval
    assert mean_interval == pytest.approx(0.05 * 1.015, rel=0.01)


@pytest.mark.parametrize("penalty", [-sys.maxsize, -1e30, -1e9])
def test_huge_penalty_is_avoided(penalty):
    crowd, rng, rewards, actions = create_crowd(), np.random.default_rng(0), 0.0, []
    for _ in range(300):
        actions.append(crowd.update(create_observations(rng.random(SLOT_COUNT)), rewards))
        rewards = np.where(actions[-1] == 0, float(penalty), -1.0)
    assert np.mean(np.equal(actions[200:], 0)) < 0.15


@pytest.mark.parametrize("outlier", [1e9, 1e30])
def test_reward_outlier_on_one_frame_is_discarded_in_every_slot(trained_templates, outlier):
    crowds = copy.deepcopy(trained_templates)
    for crowd in crowds:
        crowd.update(create_observations(5))
        crowd.update(create_observations(5.5), outlier, truncated=True)
        assert crowd.stats.discarded == SLOT_COUNT
        train_paddle(crowd, 100)
        assert crowd.value([3, 0, 0, 0]) == pytest.approx(1, abs=0.3)
    assert np.median(list(map(measure_accuracy, crowds))) >= 0.9
