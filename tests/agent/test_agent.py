"""The public `Agent` class. All tests use one static configuration, so it compiles once."""

import dataclasses
import json
import math
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import verve_py as verve
from verve_py import agent as functional_api

pytestmark = pytest.mark.slow


def create_agent(seed=0, **settings):
    sensors = {
        "angle": verve.Continuous(-math.pi, math.pi, circular=True),
        "speed": verve.Continuous(),
        "door": verve.Discrete(3),
    }
    return verve.Agent(sensors, ["left", "stay", "right"], seed=seed, **settings)


def run_frames(agent, frame_indices):
    """Run a fixed sequence of frames, and return the actions."""
    return [
        agent.update([math.sin(t), t % 7, t % 3], math.cos(t), terminated=t % 50 == 49)
        for t in frame_indices
    ]


def are_trees_equal(first, second):
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, first, second)))


def test_agent_saved_mid_episode_resumes_bit_identically_in_new_process(tmp_path):
    agent = create_agent()
    run_frames(agent, range(620))
    agent.save(tmp_path / "before.xml")
    program = (
        "import json, sys, verve_py, test_agent; agent = verve_py.load(sys.argv[1]);"
        "print(json.dumps(test_agent.run_frames(agent, range(620, 1620)))); agent.save(sys.argv[2])"
    )
    command = [sys.executable, "-c", program, tmp_path / "before.xml", tmp_path / "there.xml"]
    process = subprocess.run(command, cwd=Path(__file__).parent, check=True, capture_output=True)
    assert json.loads(process.stdout) == run_frames(agent, range(620, 1620))
    agent.save(tmp_path / "here.xml")
    assert (tmp_path / "here.xml").read_bytes() == (tmp_path / "there.xml").read_bytes()


def test_inconsistent_state_raises_value_error():
    agent = create_agent()
    state = agent.state
    with pytest.raises(ValueError, match="action_index"):
        agent.state = state._replace(episode=state.episode._replace(action_index=jnp.float32([3])))


def test_act_and_frozen_update_leave_learner_unchanged():
    agent = create_agent()
    run_frames(agent, range(100))
    before = agent.state
    greedy_actions = [agent.act([math.sin(t), t % 7, t % 3]) for t in range(100, 160)]
    agent.value([0, 0, 0])
    assert are_trees_equal(before, agent.state)
    agent.learning = False
    assert run_frames(agent, range(100, 160)) == greedy_actions
    assert are_trees_equal((before.learner, before.stats), (agent.state.learner, agent.state.stats))

    agent.learning = True
    run_frames(agent, [160])  # No transition into this frame was recorded.
    assert agent.stats.steps == before.stats.steps


def test_action_repeats_between_decisions_unless_masked():
    agent = create_agent()
    actions = [agent.update([0, t, 0], 1.0, dt=0.01) for t in range(21)]
    assert agent.stats.steps == 4
    assert all(len(set(actions[start : start + 5])) == 1 for start in range(0, 20, 5))
    # Each decision sums five frames' rewards.
    assert agent.state.learner.statistics.mean_abs_reward == pytest.approx(5)
    for _ in range(50):
        assert agent.update([0, 0, 0], dt=0) == actions[-1]
    mask = [name != actions[-1] for name in ("left", "stay", "right")]
    assert agent.update([0, 0, 0], dt=0.001, mask=mask) != actions[-1]


def test_frozen_agent_with_dt_serves_several_characters():
    agent = create_agent()
    run_frames(agent, range(100))
    agent.learning = False
    observations = [[math.sin(t), t % 7, t % 3] for t in range(60)]
    expected = [agent.act(obs) for obs in observations]
    assert len(set(expected)) > 1
    assert [agent.update(obs, dt=0.001) for obs in observations] == expected


def test_action_is_final_before_the_update():
    agent = create_agent()
    run_frames(agent, range(100))
    state, actions = agent.state, []
    for planning_steps in (0, 960):
        agent.state = state
        agent.settings = dataclasses.replace(agent.settings, planning_steps=planning_steps)
        run_frames(agent, [100])
        actions.append((agent.state.episode, agent.state.learner.approximator.update_count))
    assert are_trees_equal(actions[0][0], actions[1][0])
    assert actions[1][1] - actions[0][1] == 5


def test_counters_saturate_and_learning_continues():
    agent, limit = create_agent(), np.int32(2**31 - 1)
    run_frames(agent, range(10))
    learner, _, _, stats = state = agent.state
    approximator = learner.approximator._replace(update_count=limit - 1)
    agent.state = state._replace(
        learner=learner._replace(approximator=approximator),
        stats=stats._replace(steps=limit - 1, episodes=limit - 1, discarded=limit - 1),
    )
    for _ in range(400):
        agent.update([0, 0, 0])
        agent.update([0, 1, 0], 2.0, terminated=True)
    assert agent.value([0, 0, 0]) == pytest.approx(2, rel=0.3)
    for _ in range(3):
        agent.update([0, 0, 0], 1e30)
    stats = agent.stats
    assert (stats.steps, stats.episodes, stats.discarded) == (limit, limit, limit)


@pytest.mark.parametrize("hertz", [30, 60, 144])
def test_horizon_is_in_seconds_at_any_frame_rate(hertz):
    agent = create_agent(horizon=1.0)
    for _ in range(40 * hertz):
        agent.update([0, 0, 0], 1 / hertz, dt=1 / hertz)
    agent.update([0, 0, 0], 5.0, dt=5.0)
    # A reward of 1 per second, discounted by exp(-t), has a return of 1.
    assert agent.value([0, 0, 0]) == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("agent_class", [verve.Agent, verve.RevisingAgent])
def test_changing_sensor_range_recompiles_only_if_circular(agent_class):
    angle, door = verve.Continuous(-math.pi, math.pi, circular=True), verve.Discrete(3)
    first = agent_class([angle, verve.Continuous(), door], 3)
    second = agent_class([angle, verve.Continuous(-5, 5), door], 3)
    assert second._runner.program is first._runner.program
    assert second.layout.sensors[1] == verve.Continuous(-5, 5)
    degrees = (verve.Continuous(-180, 180, circular=True), *first.layout.sensors[1:])
    layout = dataclasses.replace(first.layout, sensors=degrees)
    assert agent_class.learner.blueprint(layout, first.settings) != first.blueprint


def test_nothing_compiles_after_wait_until_ready(tmp_path, caplog):
    agent = create_agent()
    assert agent.wait_until_ready()
    agent.save(tmp_path / "agent.xml")
    assert agent._runner.program.functions.one_kernel
    with jax.log_compiles():
        for candidate in (agent, create_agent(seed=1), verve.Agent.load(tmp_path / "agent.xml")):
            candidate.update(np.zeros(3), 1)
            candidate.update(
                {"angle": 1, "speed": 2, "door": 0}, np.float32(1), dt=1, mask=[1, 0, 1]
            )
            candidate.settings = dataclasses.replace(
                candidate.settings, planning_steps=9, horizon=2
            )
            candidate.act([0, 0, 0])
            candidate.learning = False
            candidate.update([0, 0, 0], 0.5, truncated=True)
    assert not [record for record in caplog.records if "ompil" in record.getMessage()]


@pytest.mark.parametrize("interval", [0, 0.05])
def test_extreme_valid_input_keeps_state_finite(interval):
    agent, rng = create_agent(decision_interval=interval), np.random.default_rng(0)
    extremes = [0, 0, 1, -1, 1e-30, 1e30, -1e30]
    for _ in range(1500):
        angle, speed, reward = rng.choice(extremes, 3)
        dt, terminated = abs(rng.choice([0.05] * 9 + extremes)), bool(rng.random() < 0.2)
        agent.update([angle, speed, 0], reward, dt=dt, terminated=terminated)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(agent.state))


def test_pure_step_keeps_its_dtypes_under_scan_and_x64():
    agent = create_agent()
    blueprint, rates = agent.blueprint, agent.settings.rates()

    def step_agent(state, t):
        frame = verve.Frame(jnp.stack([jnp.sin(t), t % 7, t % 3]), jnp.cos(t))
        return functional_api.step(blueprint, rates, state, frame)

    def run_agent(seed):
        return jax.lax.scan(step_agent, functional_api.init(blueprint, seed), jnp.arange(8.0))

    with jax.enable_x64(True):  # The stricter mode, in which a dtype could widen.
        state, actions = jax.eval_shape(run_agent, jnp.uint32(0))
    assert (actions.shape, actions.dtype) == ((8, 1), np.float32)
    expected = [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(agent.state)]
    assert [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(state)] == expected
