"""Slots that become inactive on the frame in which their episode ends."""

import copy

import numpy as np
import pytest

from tests.agent.test_crowd import are_states_equal, create_tabular_crowd, get_states_with_value

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("last_room", [1, np.nan])
def test_fatal_action_is_avoided(last_room):
    crowd = create_tabular_crowd()
    for _ in range(20):
        died = crowd.update(np.zeros(2)) == "go"
        rooms, rewards = np.where(died, last_room, 2), np.where(died, -10, -1)
        crowd.update(rooms, rewards, terminated=died, active=~died)
        crowd.update([3, 3], terminated=True, active=~died)
    assert crowd.act(0) == "stay"
    assert crowd.stats.episodes == 40


@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_inactive_ending_slot_matches_active_one(flag):
    crowd, expected, rng = create_tabular_crowd(), create_tabular_crowd(), np.random.default_rng(0)
    ended = np.ones(2, bool)
    for _ in range(200):
        ended = ~ended & (rng.random(2) < 0.3)
        arguments = {"observations": rng.integers(8, size=2), "rewards": rng.normal(size=2)}
        arguments |= {flag: ended, "dt": rng.random(2) / 10, "mask": [[True, False], None]}
        assert (crowd.update(**arguments, active=~ended) == expected.update(**arguments)).all()
    assert are_states_equal(crowd.agent, expected.agent)


def test_ending_slot_is_learned_from_once_in_a_copied_crowd():
    crowd = create_tabular_crowd()
    crowd.update([0, None], active=[True, False])
    crowd = copy.deepcopy(crowd)
    for _ in range(3):  # Slot 1 was never in an episode.
        crowd.update([1, 5], [1, 7], terminated=True, active=False)
    assert get_states_with_value(crowd) == [0]
    assert (crowd.stats.steps, crowd.stats.episodes, crowd.stats.last_return) == (1, 1, 1)


@pytest.mark.parametrize(
    ("arguments", "step_count"),
    [
        ({"terminated": [1, None]}, 1),
        ({"terminated": [True, False], "rewards": [None, None], "dt": np.full(2, np.nan)}, 1),
        ({"terminated": [np.nan, "unknown"]}, 0),
        ({"truncated": True}, 0),
        ({"truncated": True, "observations": [2, 99], "mask": [[0, 0], "unknown"]}, 1),
        ({"truncated": True, "final_observations": [2, None]}, 1),
    ],
)
def test_invalid_values_in_inactive_rows_raise_no_error(arguments, step_count):
    crowd = create_tabular_crowd()
    crowd.update([0, 4])
    crowd.update(**{"observations": [None, None], "active": False, **arguments})
    crowd.update([1, 5], 1)  # Both slots start new episodes, so this reward is ignored.
    assert crowd.stats.steps == crowd.stats.episodes == step_count
    assert get_states_with_value(crowd) == []
