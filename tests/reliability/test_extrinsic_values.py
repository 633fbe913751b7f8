"""`value` is the expected return of the game's rewards, without any novelty bonus."""

import math
import random

import numpy as np
import pytest

from tests.reliability import kinds

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("reward", [0.0, 1.0, -1.0])
def test_curious_rainbow_value_excludes_the_intrinsic_reward(reward):
    agent, rng = (
        kinds.create_agent("rainbow", discount=0.8, target_lag=10, curiosity=3),
        np.random.default_rng(0),
    )
    images = rng.integers(256, size=(820, 10, 10, 2), dtype=np.uint8)  # Each one is novel.
    for image in images[:800]:
        agent.update(image, reward)
    assert agent.stats.novelty > 0.1
    values = [agent.value(image) for image in images[800:]]
    assert np.mean(values) == pytest.approx(reward / (1 - 0.8), rel=0.05)
    assert agent.stats.value == pytest.approx(reward / (1 - 0.8), rel=0.05)


@pytest.mark.parametrize("step_count", [1500, 4000])  # The replay buffer fills in between.
def test_searching_revising_value_excludes_the_bonus(step_count):
    agent, rng, position = kinds.create_agent("revising", horizon=1.0), random.Random(0), 0.0
    for _ in range(step_count):
        action = agent.update([position, rng.random(), 0], -1.0)
        position = np.clip(0.98 * position + (0.1 if action == "left" else -0.1), -4, 4)
    assert agent.stats.searching
    assert np.ptp(agent.state.regions.bonus_values) > 5
    values = [agent.value([position, 0.5, 0]) for position in (-3, -1, 0, 1, 3)]
    assert values == pytest.approx([-1 / (1 - math.exp(-0.05))] * 5, rel=0.02)
