"""Action values and sensor importances."""

import math
import random
import re
from pathlib import Path

import numpy as np
import pytest

import verve_py as verve
from tests.reliability.kinds import Game, create_agent, get_state_bytes
from verve_py.agent import explanation, importances
from verve_py.cli import main
from verve_py.runtime.definition import AgentDefinition
from verve_py.runtime.runner import Runner
from verve_py.storage.reader import read

pytestmark = pytest.mark.slow

DISCOUNT = math.exp(-0.05 / 5)


def create_corridor_agent():
    return verve.Agent({"cell": verve.Discrete(5)}, ["left", "right"], seed=0)


def create_two_head_agent():
    sensors = {"noise": verve.Discrete(3), "cue": verve.Discrete(2), "constant": verve.Discrete(2)}
    actions = {"side": ["left", "right"], "gear": 3}
    return verve.Agent(sensors, actions, architecture="rl", seed=0)


def run_episode(agent, obs, action, reward, *, demonstration=False):
    agent.update(obs)
    agent.override_action(action, demonstration=demonstration)
    agent.update(obs, reward, terminated=True)


def get_best_option(values):
    return max(values, key=values.get)


@pytest.fixture(scope="module")
def two_head_agent():
    """The correct side earns 1, and each gear costs 0.25."""
    agent, generator = create_two_head_agent(), random.Random(0)
    for _ in range(600):
        cue, side, gear = (generator.randrange(size) for size in (2, 2, 3))
        action = {"side": ["left", "right"][side], "gear": gear}
        run_episode(agent, [generator.randrange(3), cue, 0], action, (side == cue) - gear / 4)
    return agent


@pytest.fixture(scope="module")
def network_agent():
    """Its first sensor, which is circular, encodes the correct side."""
    agent = create_agent("curious")
    Game(agent).run_steps(agent, 900)
    return agent


def test_table_values_are_discounted_returns():
    agent, cell = create_corridor_agent(), 0
    for _ in range(200):
        action = agent.update(cell, float(cell == 4), terminated=cell == 4)
        cell = 0 if cell == 4 else max(cell + (1 if action == "right" else -1), 0)
    # From cell 2, the goal is two steps away, or four after a step to the left.
    assert agent.get_action_values(2) == pytest.approx({"left": DISCOUNT**3, "right": DISCOUNT})
    assert agent.get_action_values(2, ["left"]) == pytest.approx({"left": DISCOUNT**3})


@pytest.mark.parametrize("reward", [-1e6, -1.0, 0.0, 1.0])
def test_untried_action_is_ranked_below_tried_one(reward):
    agent = create_corridor_agent()
    assert agent.get_action_values(0) == {"left": 0, "right": 0}
    run_episode(agent, 0, "right", reward)
    values = agent.get_action_values(0)
    assert -math.inf < values["left"] < values["right"] == pytest.approx(reward)


def test_imitated_action_is_ranked_first_in_table():
    agent = create_corridor_agent()
    run_episode(agent, 0, "left", 2.0)
    run_episode(agent, 0, "right", 1.0, demonstration=True)
    values = agent.get_action_values(0)
    assert agent.act(0) == "right"
    assert values["left"] < values["right"] == pytest.approx(1)


def test_table_values_hold_other_heads_greedy(two_head_agent):
    values = two_head_agent.get_action_values([0, 1, 0])
    assert list(values) == ["side", "gear"]
    assert values["side"] == pytest.approx({"left": 0, "right": 1}, abs=0.01)
    assert values["gear"] == pytest.approx({0: 1, 1: 0.75, 2: 0.5}, abs=0.01)
    masked = two_head_agent.get_action_values([0, 1, 0], mask={"gear": [False, True, True]})
    assert masked["side"] == pytest.approx({"left": -0.25, "right": 0.75}, abs=0.01)
    assert masked["gear"] == pytest.approx({1: 0.75, 2: 0.5}, abs=0.01)


def test_network_values_match_act_value_and_reward(network_agent):
    game, before = Game(network_agent), get_state_bytes(network_agent)
    gaps = []
    for side, obs in map(game.generate_observation, range(10**9, 10**9 + 30)):
        for mask in (["left", "up"], None):
            values = network_agent.get_action_values(obs, mask=mask)
            assert list(values) == (mask or ["left", "right", "up"])
            assert get_best_option(values) == network_agent.act(obs, mask=mask)
            assert max(values.values()) == pytest.approx(network_agent.value(obs, mask=mask))
        gaps.append(values[side] - values["up"])
    assert np.mean(gaps) == pytest.approx(1, abs=0.25)  # The reward for the correct side.
    assert get_state_bytes(network_agent) == before


def test_recurring_states_use_table_beside_network():
    agent, obs = create_agent("curious"), [0.5, 1.0, 0]
    for _ in range(30):
        run_episode(agent, obs, "right", -2.0)
        run_episode(agent, obs, "up", -1.0)
    values = agent.get_action_values(obs)
    assert values.pop("left") < -2
    assert values == pytest.approx({"right": -2, "up": -1})
    unseen = [0.6, 1.0, 0]
    assert max(agent.get_action_values(unseen).values()) == pytest.approx(agent.value(unseen))


def test_imitation_without_rewards_sets_ranking_and_importances():
    agent = create_agent("curious")
    samples = list(map(Game(agent).generate_observation, range(150)))
    for side, obs in samples:
        run_episode(agent, obs, side, 0.0, demonstration=True)
    for side, obs in samples[:20]:
        assert get_best_option(agent.get_action_values(obs)) == side
    assert agent.get_sensor_importances()["angle"] > 0.9


def test_continuous_head_is_keyed_by_level():
    agent = create_agent("model-heads")
    game = Game(agent)
    game.run_steps(agent, 100)
    _, obs = game.generate_observation(0)
    mask = {"z": ["right", "j"]}
    values, action = agent.get_action_values(obs, mask), agent.act(obs, mask=mask)
    assert list(values["z"]) == ["right", "j"]
    assert list(values["a"]) == [-2, -1, 0, 1, 2]
    assert get_best_option(values["z"]) == action["z"]
    assert abs(get_best_option(values["a"]) - action["a"]) <= 0.5


def test_action_values_are_not_traced_after_wait_until_ready(monkeypatch):
    agent = verve.Agent({"room": verve.Discrete(8)}, ["stay", "go"], architecture="rl")
    agent.wait_until_ready()
    monkeypatch.setattr(explanation, "estimate_options", lambda *_: pytest.fail("It was traced."))
    assert agent.get_action_values(0) == {"stay": 0, "go": 0}


def test_invalid_query_raises_value_error(two_head_agent):
    with pytest.raises(ValueError, match="cue"):
        two_head_agent.get_action_values([0, 7, 0])
    with pytest.raises(ValueError, match="no legal option for 'side'"):
        two_head_agent.get_action_values([0, 0, 0], mask={"side": [False, False]})


def test_table_importances_identify_cue(two_head_agent):
    assert two_head_agent.get_sensor_importances() == {"noise": 0, "cue": 1, "constant": 0}


def test_network_importances_identify_cue_and_change_nothing(network_agent):
    before, fractions = get_state_bytes(network_agent), network_agent.get_sensor_importances()
    assert list(fractions) == ["angle", "altitude", "door"]
    assert fractions["angle"] > 0.9
    assert sum(fractions.values()) == pytest.approx(1)
    assert network_agent.get_sensor_importances() == fractions
    assert get_state_bytes(network_agent) == before


@pytest.mark.parametrize("create", [create_two_head_agent, lambda: create_agent("curious")])
def test_untrained_agent_has_equal_importances(create):
    assert list(create().get_sensor_importances().values()) == pytest.approx([1 / 3] * 3)


def test_agent_without_sensors_has_no_importances():
    assert verve.Agent(actions=["a", "b", "c"], seed=0).get_sensor_importances() == {}


def test_upgraded_agent_with_empty_replay_buffer_has_importances():
    saved = read(Path(__file__).parents[1] / "reliability/saved/format-1/rl.xml")
    definition, state = AgentDefinition.load_with_state("agent", verve.Agent.learner, saved)
    assert state.learner.approximator.replay.size == 0
    assert importances.measure_importances(definition, state)["obs[0]"] > 0.9


def test_inspect_prints_importances_and_returns_without_compiling_learner(
    two_head_agent, tmp_path, monkeypatch, capsys
):
    two_head_agent.save(tmp_path / "a.xml")
    monkeypatch.setattr(Runner, "__init__", lambda *_: pytest.fail("The step was compiled."))
    assert main(["inspect", str(tmp_path / "a.xml")]) == 0
    output = re.sub(r"\s+", " ", capsys.readouterr().out)
    assert "Sensor importances cue 100.0% noise 0.0% constant 0.0%" in output
    stats = two_head_agent.stats
    assert f"last_return {stats.last_return:.4g} mean_return {stats.mean_return:.4g}" in output
