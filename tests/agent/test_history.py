"""An agent with `use_history`, through the public interfaces. All tests share one shape."""

import copy
import dataclasses

import numpy as np
import pytest

import verve_py as verve
from benchmarks import native
from benchmarks.evaluation import Trainer
from benchmarks.history import DelayedCue
from tests.export.agents import disable_xla_optimizations
from tests.server import client
from verve_py.agent.history import MIN_IDLE_DECISIONS
from verve_py.cli.app import main
from verve_py.export import to_c
from verve_py.server.policy_handler import PolicyHandler
from verve_py.server.spaces import parse_env_info

pytestmark = pytest.mark.slow

BLANK, QUERY, DELAY = 0, 3, 6  # The delay exceeds the number of lags.
C_ERROR_HISTORY = 16


def create_agent():
    """Model-free, which compiles in half the time. It has the spaces of the server's tests."""
    return verve.Agent(
        {"room": verve.Discrete(8)}, {"move": 2}, architecture="rl", use_history=True, seed=0
    )


class NamedCue(DelayedCue):
    def step(self, action):
        return super().step(action["move"])


@pytest.fixture(scope="module")
def trained_agent():
    agent = create_agent()
    Trainer(NamedCue(DELAY), agent, seed=0).train_until(600 * (DELAY + 1))
    agent.learning = False
    return agent


@pytest.fixture
def agent(trained_agent):
    return copy.deepcopy(trained_agent)


def show_cue(player, cue):
    """Play the steps before the query."""
    for observation in [1 + cue] + [BLANK] * (DELAY - 1):
        player.update([observation])


def get_sections(agent):
    return agent.blueprint.history_encoder.split_vector(agent.state.episode.history.vector)


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_frozen_agent_recalls_cue_of_current_episode(agent, ending):
    for cue in (0, 1, 1, 0):
        show_cue(agent, cue)
        assert agent.update([QUERY]) == {"move": cue}
        agent.update([BLANK], **{ending: True})


def test_queries_use_history_and_change_nothing(agent):
    show_cue(agent, 1)
    vector = agent.state.episode.history.vector
    next_values = agent.get_action_values([QUERY])
    assert next_values[1] > next_values[0] + 0.3
    np.testing.assert_array_equal(agent.state.episode.history.vector, vector)
    action = agent.update([QUERY])
    assert agent.act([QUERY]) == action
    assert agent.act([QUERY], mask=[True, False]) == {"move": 0}
    assert agent.get_action_values([QUERY]) == pytest.approx(next_values)
    assert agent.value([QUERY]) == pytest.approx(next_values[1])


def test_act_without_update_raises_error_that_names_remedy(agent):
    for player, observation in ((agent, 1), (create_agent(), 0)):
        with pytest.raises(ValueError, match=r"agent\.learning = False and call update"):
            player.act([observation])


def test_history_survives_save_and_load(agent, tmp_path):
    show_cue(agent, 1)
    agent.save(tmp_path / "agent.xml")
    loaded = verve.load(tmp_path / "agent.xml")
    assert loaded.settings.use_history
    assert loaded.value([QUERY]) == agent.value([QUERY])
    assert loaded.update([QUERY]) == {"move": 1}


def test_frozen_history_advances_per_decision_as_in_training(agent):
    learning_agent = create_agent()
    for player in (agent, learning_agent):
        for frame in range(7):
            player.update([frame], dt=1 / 60)
    assert get_sections(agent).lags.tolist() == [3, 0, 0, 0]
    assert get_sections(learning_agent).lags.tolist() == [3, 0, 0, 0]


@pytest.mark.parametrize("learning", [False, True])
def test_history_records_applied_action(agent, learning):
    agent.learning = learning
    applied = 1 - agent.update([1])["move"]
    agent.override_action({"move": applied})
    agent.update([BLANK])
    assert get_sections(agent).action.tolist() == [applied]


def test_delay_is_learned_from_but_menu_is_not():
    agent = create_agent()
    for step in range(500):
        agent.update([step % 8])
    for _ in range(MIN_IDLE_DECISIONS + 1):
        agent.update([BLANK])
    assert agent.stats.discarded == 0
    for _ in range(50):
        agent.update([BLANK])
    assert agent.stats.discarded == 50


def test_recorded_episodes_teach_recall_and_keep_current_history():
    agent = create_agent()
    episodes = [
        {
            "observations": [[each] for each in [1 + cue, *[BLANK] * (DELAY - 1), QUERY, BLANK]],
            "actions": [{"move": 0}] * DELAY + [{"move": cue}],
            "rewards": [0] * DELAY + [1],
            "terminations": [False] * DELAY + [True],
        }
        for cue in (0, 1) * 5
    ]
    agent.learning = False
    show_cue(agent, 0)
    agent.learn_from_episodes(episodes)
    assert agent.update([QUERY]) == {"move": 0}
    agent.update([BLANK], terminated=True)
    show_cue(agent, 1)
    assert agent.update([QUERY]) == {"move": 1}


def test_crowd_keeps_one_history_per_slot(agent, tmp_path):
    with disable_xla_optimizations():
        crowd = verve.Crowd(agent, 2)
    crowd.update([[2], [1]])
    crowd.update([[1], [BLANK]], terminated=[True, False], final_observations=[[BLANK], None])
    crowd.update([[BLANK], [BLANK]], active=[True, False])
    crowd.update([[BLANK], [2]])
    crowd.save(tmp_path / "crowd.xml")
    crowd = verve.load(tmp_path / "crowd.xml")
    for _ in range(DELAY - 3):
        crowd.update([[BLANK], [BLANK]])
    assert crowd.update([[QUERY], [BLANK]])[0] == {"move": 0}
    crowd.update([[BLANK], [BLANK]])
    assert crowd.update([[BLANK], [QUERY]])[1] == {"move": 1}
    for query in (crowd.act, crowd.value, crowd.get_action_values):
        with pytest.raises(ValueError, match="which slot's history"):
            query([QUERY])


def test_server_recalls_cue_in_reset_message(agent, tmp_path):
    agent.learning, agent.settings = True, dataclasses.replace(agent.settings, exploration=0)
    agent.save(path := tmp_path / "npc.xml")
    (policy,) = parse_env_info(client.make_env_info())
    handler = PolicyHandler(policy, 2, path, client.make_options(path, use_history=True))
    handler.handle_reset({"obs": client.make_observations(2, 1)})
    for room in [BLANK] * (DELAY - 1) + [QUERY]:
        reply = handler.handle_step(client.make_step(client.make_observations(room, room)))
    assert reply.actions == [{"move": 1}, {"move": 0}]
    assert handler.agent.learning


def test_act_only_export_keeps_history(agent, find_program, tmp_path):
    library = native.build_library(to_c(agent, act_only=True), tmp_path, [find_program("clang")])
    npc, action = native.NativeAgent(library, agent), np.float32([7])
    assert npc.call_function("act", np.float32([1]), None, action) == C_ERROR_HISTORY
    assert action == 7
    for cue in (1, 0):
        for player in (npc, agent):
            show_cue(player, cue)
            player.override_action([cue])
        assert npc.value([QUERY]) == pytest.approx(agent.value([QUERY]), abs=1e-4)
        assert npc.update([QUERY]) == npc.act([QUERY]) == cue
        for player in (npc, agent):
            player.update([BLANK], terminated=True)


def test_changing_spaces_or_use_history_raises_value_error(agent):
    with pytest.raises(ValueError, match="change_spaces does not support use_history"):
        agent.change_spaces(actions={"move": 3})
    with pytest.raises(ValueError, match="Changing use_history"):
        agent.settings = dataclasses.replace(agent.settings, use_history=False)


def test_run_command_rejects_history_for_other_kinds(capsys):
    assert main(["run", "bandit", "--agent", "q-learning", "--use-history"]) != 0
    assert "omit --use-history" in capsys.readouterr().err
