import re

import numpy as np
import pytest

import verve_py as verve
from verve_py.tabular import QLearningAgent, SarsaAgent
from verve_py.xla import aot

pytestmark = pytest.mark.slow
parametrize_agent_types = pytest.mark.parametrize("agent_type", [QLearningAgent, SarsaAgent])
SENSORS = {"x": verve.Discrete(5), "y": verve.Discrete(2)}


def run_corridor(agent, step_count, x=0, reward=0.0):
    """Return the actions, final position and reward. The right end terminates with reward 1."""
    actions = []
    for _ in range(step_count):
        actions.append(agent.update([x, 1], reward, terminated=x == 4))
        x = 0 if x == 4 else max(x + (1 if actions[-1] == "right" else -1), 0)
        reward = float(x == 4)
    return actions, x, reward


def create_agent(agent_type, **settings):
    return agent_type(SENSORS, ["left", "right"], seed=0, **settings)


@parametrize_agent_types
def test_agent_learns_corridor(agent_type):
    agent = create_agent(agent_type, discount=0.9, n0=5)
    run_corridor(agent, 4000)
    assert [agent.act([x, 1]) for x in range(4)] == ["right"] * 4
    assert agent.value([0, 1]) == pytest.approx(0.9**3, abs=0.02)
    assert agent.q.shape == (5, 2, 2)
    assert not agent.q[:, 0].any()


@pytest.mark.parametrize(("agent_type", "expected"), [(QLearningAgent, {4}), (SarsaAgent, {2, 4})])
def test_bootstrap_value_is_off_policy_or_on_policy(agent_type, expected):
    agent, observed_values = create_agent(agent_type, step_size=1, discount=0.5, n0=1e9), set()
    agent.update([1, 0], mask=[True, False])
    agent.update([4, 0], 4.0, terminated=True)
    for _ in range(20):
        agent.update([0, 0], 99.0, mask=[False, True])  # A first reward is ignored.
        agent.update([1, 0], 2.0, truncated=True)
        observed_values.add(agent.q[0, 0, 1])
    # 2 + 0.5 * 4 if the next action is the best one, and 2 + 0.5 * 0 if it explores.
    assert observed_values == expected


@parametrize_agent_types
def test_termination_and_action_mask_determine_td_target(agent_type):
    agent = create_agent(agent_type, step_size=1, discount=0.5)
    for done_flag, mask, value in [
        ("terminated", None, 1),
        ("truncated", [True, False], 1 + 0.5 * 1),
        ("truncated", [False, True], 1 + 0.5 * 0),
        ("terminated", [True, False], 1),
    ]:
        assert agent.update([0, 0], mask=[True, False]) == "left"
        agent.update([0, 0], 1.0, mask=mask, **{done_flag: True})
        assert agent.value([0, 0]) == value


@parametrize_agent_types
def test_disabled_learning_acts_greedily_without_updates(agent_type):
    agent = create_agent(agent_type)
    run_corridor(agent, 500)
    agent.learning, initial_q = False, agent.q
    assert set(run_corridor(agent, 4)[0]) == {"right"}
    np.testing.assert_array_equal(agent.q, initial_q)


@parametrize_agent_types
def test_agent_saved_mid_episode_resumes_identically(agent_type, tmp_path):
    agent = create_agent(agent_type, step_size=0.3)
    _, x, reward = run_corridor(agent, 102)
    agent.save(tmp_path / "agent.xml")
    loaded = verve.load(tmp_path / "agent.xml")
    assert (type(loaded), loaded.settings) == (agent_type, agent.settings)
    assert run_corridor(loaded, 300, x, reward) == run_corridor(agent, 300, x, reward)
    np.testing.assert_array_equal(loaded.q, agent.q)


@parametrize_agent_types
def test_terminal_outlier_is_clipped_to_twice_the_largest_reward(agent_type):
    agent, values = create_agent(agent_type, step_size=1), []
    for reward in (2.0, -1e30, 1e30):
        agent.update([0, 0], 50.0, mask=[True, False])  # A first reward does not set the scale.
        agent.update([0, 0], reward, terminated=True)
        values.append(agent.q[0, 0, 0])
    assert values == [2, -4, 4]


@parametrize_agent_types
def test_step_does_not_copy_q_table(agent_type):
    job = agent_type(verve.Discrete(5000), 3)._runner.program.create_request("step")
    lines = aot.lower_request(job).compile().as_text().splitlines()
    assert any("f32[5000,3]" in line for line in lines)
    assert not [line for line in lines if re.search(r"= \w+\[5000\S* copy\(", line)]


def test_rewards_near_float32_limit_keep_q_finite(tmp_path):
    agent = create_agent(QLearningAgent, step_size=1, discount=1)
    for _ in range(100):
        agent.update([0, 0], 9e14)
        agent.update([0, 0], 1e38)
    assert np.isfinite(agent.q).all()
    agent.save(tmp_path / "agent.xml")


@pytest.mark.parametrize(
    ("sensors", "actions", "settings", "message"),
    [
        ([verve.Continuous(0, 1)], 2, {}, "Discrete sensors"),
        (SENSORS, verve.Continuous(0, 1), {}, "discrete actions"),
        ([verve.Discrete(10_000)] * 2, 2, {}, "200,000,000 values"),
        (SENSORS, 2, {"n0": 0}, "n0"),
        (SENSORS, 2, {"step_size": 2}, "step_size"),
    ],
)
def test_unsupported_spaces_and_settings_raise_value_error(sensors, actions, settings, message):
    with pytest.raises(ValueError, match=message):
        QLearningAgent(sensors, actions, **settings)
