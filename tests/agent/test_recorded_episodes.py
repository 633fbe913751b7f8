"""`Agent.learn_from_episodes`, on shapes that other tests compile too."""

import jax
import numpy as np
import pytest

import verve_py as verve
from tests.reliability.kinds import create_agent
from verve_py.runtime.split_runner import SplitRunner

pytestmark = pytest.mark.slow

# "go" in rooms 0 to 2, and a reward at the end.
CORRIDOR = {"observations": [0, 1, 2, 3], "actions": ["go"] * 3, "rewards": [0, 0, 1], "done": True}


def create_table_agent():
    return verve.Agent({"room": verve.Discrete(8)}, ["stay", "go"], architecture="rl", seed=0)


def get_state_bytes(tree):
    return [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree)]


def test_replay_equals_live_demonstration():
    agent, live = create_table_agent(), create_table_agent()
    agent.learn_from_episodes([{**CORRIDOR, "dt": 0.2, "masks": [["go"], None, None]}])
    live.update(0, mask=["go"])
    for room in (1, 2, 3):
        live.override_action("go", demonstration=True)
        live.update(room, float(room == 3), terminated=room == 3, dt=0.2)
    assert get_state_bytes(agent.state.learner) == get_state_bytes(live.state.learner)
    assert [agent.act(room) for room in range(3)] == ["go"] * 3
    assert (agent.stats.steps, agent.stats.episodes) == (3, 1)


def test_own_episode_continues_and_is_not_spliced():
    agent = create_table_agent()
    agent.update(5)
    agent.update(6, 2.0)
    agent.override_action("stay")
    agent.learn_from_episodes([CORRIDOR])
    assert not agent.state.learner.table.action_counts[6].any()
    agent.update(7, 3.0, terminated=True)
    assert agent.state.learner.table.action_counts[6].tolist() == [1, 0]
    assert (agent.stats.steps, agent.stats.last_return) == (2 + 3, 2.0 + 3.0)


def test_invalid_or_empty_episodes_change_nothing():
    agent = create_table_agent()
    agent.update(5)
    expected = get_state_bytes(agent.state)
    with pytest.raises(ValueError, match=r"Episode 1, step 3: Sensor 'room' .* got 8"):
        agent.learn_from_episodes(iter([CORRIDOR, {**CORRIDOR, "observations": [0, 1, 2, 8]}]))
    agent.learn_from_episodes([])
    assert get_state_bytes(agent.state) == expected


def test_frozen_agent_learns_and_stays_frozen():
    agent = create_table_agent()
    agent.learning = False
    agent.learn_from_episodes([CORRIDOR])
    assert (agent.stats.steps, agent.learning) == (3, False)


# Five recorded steps take six calls, and the seventh runs the additional updates.
@pytest.mark.parametrize(("call_count", "learning"), [(3, False), (6, True)])
def test_interrupt_restores_the_flag_and_the_episode(call_count, learning, monkeypatch, tmp_path):
    agent, calls, run_step = create_agent("curious"), iter(range(call_count)), SplitRunner.step
    agent.update([1, 2, 0])
    agent.learning = learning
    expected = get_state_bytes(agent.state.episode)

    def step_until_interrupt(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return run_step(*arguments)

    monkeypatch.setattr(SplitRunner, "step", step_until_interrupt)
    with pytest.raises(KeyboardInterrupt):
        agent.learn_from_episodes([[([index, 2, 0], "left", 0.0) for index in range(5)]])
    assert (agent.stats.steps, agent.learning) == (call_count - 1, learning)
    assert get_state_bytes(agent.state.episode) == expected
    agent.save(tmp_path / "agent.xml")  # Saving validates the state.
