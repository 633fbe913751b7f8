"""`Agent.change_spaces` through the public interface."""

import copy
import itertools
import math
import random

import jax
import numpy as np
import pytest

import verve_py as verve
from verve_py import Continuous, Discrete

pytestmark = pytest.mark.slow

OPTIONS = ["left", "stay", "right"]
ANGLE = Continuous(-math.pi, math.pi, circular=True)
DOOR = {"door": Discrete(3)}
# Both have the shape that other tests compile.
SENSORS = {"angle": ANGLE, "speed": Continuous(), **DOOR}
CUE_SENSORS = {"angle": ANGLE, "cue": Continuous(), **DOOR}
ALTITUDE = 6_371_000


def sample_state(rng):
    return {
        "angle": rng.uniform(-3, 3),
        "speed": ALTITUDE + rng.random(),
        "cue": 500 + rng.choice([-1, 1]) * rng.uniform(20, 100),
        "door": rng.randrange(3),
        "key": rng.randrange(2),
    }


def observe_state(agent, state):
    return {name: state[name] for name in agent.sensors}


def reward_door(state, action):
    return float(action == OPTIONS[state["door"]])


def reward_cue(state, action):
    """The door decides, except that behind door 1 the cue does."""
    if state["door"] != 1:
        return reward_door(state, action)
    return float(action == ("left" if state["cue"] < 500 else "right"))


def reward_jump(state, action):
    return 2.0 * (state["door"] == 2) if action == "jump" else reward_door(state, action)


def train_agent(agent, compute_reward, episode_count):
    """Play episodes of one step."""
    rng = random.Random(episode_count)
    for _ in range(episode_count):
        state = sample_state(rng)
        obs = observe_state(agent, state)
        agent.update(obs, compute_reward(state, agent.update(obs)), terminated=True)
    return agent


def list_states():
    rng = random.Random(0)
    return [sample_state(rng) for _ in range(90)]


def list_actions(agent):
    return [agent.act(observe_state(agent, state)) for state in list_states()]


def compute_mean_reward(agent, compute_reward):
    return np.mean(list(map(compute_reward, list_states(), list_actions(agent))))


def get_state_bytes(agent):
    return [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(agent.state)]


@pytest.fixture(scope="module")
def network_agent():
    return train_agent(verve.Agent(SENSORS, OPTIONS, seed=0, horizon=3.0), reward_door, 600)


@pytest.fixture(scope="module")
def table_agent():
    return train_agent(verve.Agent(DOOR, OPTIONS, seed=0), reward_door, 100)


def test_reordering_keeps_actions_settings_and_offsets(network_agent):
    original = get_state_bytes(network_agent)
    changed = network_agent.change_spaces(actions=OPTIONS[::-1])
    assert list_actions(changed) == list_actions(network_agent)
    assert compute_mean_reward(changed, reward_door) == 1
    assert changed.settings == network_agent.settings
    assert changed.stats == network_agent.stats
    assert changed.origin.tolist() == network_agent.origin.tolist()
    assert changed.origin[1] == pytest.approx(ALTITUDE, abs=1)
    assert get_state_bytes(network_agent) == original


def test_frozen_agent_stays_frozen(table_agent):
    frozen = copy.deepcopy(table_agent)
    frozen.learning = False
    assert not frozen.change_spaces().learning
    assert table_agent.change_spaces().learning


def test_added_sensor_is_ignored_at_first_and_then_used():
    blind = train_agent(verve.Agent(SENSORS, OPTIONS, seed=0), reward_cue, 600)
    changed = blind.change_spaces(CUE_SENSORS)
    for door, cue in itertools.product((0, 2), (-1e30, 0, 500, 1e9)):
        assert changed.act({"angle": 0, "cue": cue, "door": door}) == OPTIONS[door]
    assert compute_mean_reward(changed, reward_cue) < 0.9
    assert compute_mean_reward(train_agent(changed, reward_cue, 300), reward_cue) > 0.97


def test_added_option_is_avoided_at_first_and_then_used(network_agent):
    mature, state = copy.deepcopy(network_agent), network_agent.state
    approximator = state.learner.approximator._replace(update_count=np.int32(10**6))
    mature.state = state._replace(learner=state.learner._replace(approximator=approximator))
    changed = mature.change_spaces(actions=["jump", "stay", "left"])
    for state, action in zip(list_states(), list_actions(changed), strict=True):
        assert action == network_agent.act(observe_state(changed, state), mask=[True, True, False])
    train_agent(changed, reward_jump, 1000)
    assert list_actions(changed) == [("left", "stay", "jump")[s["door"]] for s in list_states()]


def test_changed_agent_survives_save_and_load(network_agent, tmp_path):
    changed = network_agent.change_spaces(CUE_SENSORS)
    changed.save(tmp_path / "agent.xml")
    loaded = verve.load(tmp_path / "agent.xml")
    for agent in (changed, loaded):
        train_agent(agent, reward_cue, 20)
    assert get_state_bytes(loaded) == get_state_bytes(changed)


def test_table_gains_and_loses_a_sensor_and_an_option(table_agent):
    def reward_key(state, action):
        return 2.0 * state["key"] if action == "jump" else reward_door(state, action)

    changed = table_agent.change_spaces({"key": Discrete(2), **DOOR}, ["jump", *OPTIONS[::-1]])
    assert list_actions(changed) == list_actions(table_agent)
    assert list_actions(changed.change_spaces(DOOR, OPTIONS)) == list_actions(table_agent)
    train_agent(changed, reward_key, 40)
    expected = ["jump" if state["key"] else OPTIONS[state["door"]] for state in list_states()]
    assert list_actions(changed) == expected


def test_table_hands_its_policy_to_the_network(table_agent):
    changed = table_agent.change_spaces(CUE_SENSORS)
    assert list_actions(changed) == list_actions(table_agent)
    assert list_actions(changed.change_spaces(actions=OPTIONS[::-1])) == list_actions(table_agent)
    assert changed.value({"angle": 1, "cue": 7, "door": 2}) == pytest.approx(1, abs=0.01)
    assert compute_mean_reward(train_agent(changed, reward_cue, 500), reward_cue) > 0.95


def test_network_agent_becomes_tabular(network_agent):
    changed = network_agent.change_spaces(DOOR)
    assert compute_mean_reward(changed, reward_door) == 1
    assert changed.value({"door": 1}) == pytest.approx(1)


@pytest.mark.parametrize(
    ("spaces", "message"),
    [
        ({"sensors": {"door": Continuous()}}, "'door' was discrete and cannot become continuous"),
        ({"sensors": {"dor": Discrete(3)}}, "No sensor keeps its name.*'door'"),
        ({"actions": ["up", "down"]}, "'action' keeps none of its values"),
        ({"actions": []}, "actions is empty"),
        ({"sensors": {**DOOR, "fuel": 3}}, r"sensors\['fuel'\] must be"),
    ],
)
def test_invalid_spaces_raise_and_change_nothing(table_agent, spaces, message):
    original = get_state_bytes(table_agent)
    with pytest.raises(ValueError, match=message):
        table_agent.change_spaces(**spaces)
    assert get_state_bytes(table_agent) == original
