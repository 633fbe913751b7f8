"""The disruptions of tests/, for a crowd and for Rainbow, which take longest to learn."""

import numpy as np
import pytest

from tests.agent import test_crowd_disruptions as crowd_tests
from tests.reliability import test_disruptions as kind_tests

copy_trained_agent = kind_tests.copy_trained_agent


@pytest.mark.parametrize("sentinel", [-9999, 1e14, 1e30])
def test_crowd_learns_after_initial_sentinel_values(sentinel):
    crowds = list(map(crowd_tests.create_crowd, range(3)))
    for crowd in crowds:
        for frame in range(120):
            crowd.update(crowd_tests.create_observations(sentinel), truncated=frame == 119)
        crowd_tests.train_paddle(crowd, 500)
    assert np.median(list(map(crowd_tests.measure_accuracy, crowds))) >= 0.9


@pytest.mark.parametrize("reward", [0.0, -1.0])
def test_rainbow_skips_idle_frames(copy_trained_agent, reward):
    kind_tests.test_idle_frames_are_skipped_and_counted(copy_trained_agent, "rainbow", reward)


def test_rainbow_keeps_its_policy_after_an_out_of_range_episode(copy_trained_agent):
    kind_tests.test_out_of_range_episode_preserves_the_policy(copy_trained_agent, "rainbow")


@pytest.mark.parametrize("sentinel", [1e9, -9999.0])
def test_rainbow_learns_after_initial_sentinel_values(sentinel):
    kind_tests.test_sensor_is_learned_after_initial_sentinel_values("rainbow", sentinel)


def test_rainbow_avoids_a_huge_penalty():
    kind_tests.test_huge_penalty_is_avoided_and_counted("rainbow")
