import copy
import dataclasses
import math
import pickle
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from tests.runtime import toy
from tests.runtime.toy import ToyAgent
from verve_py import Continuous, Discrete, Frame

SENSORS = {"speed": Continuous(), "door": Discrete(3)}


def create_agent(seed=0, **keywords):
    return ToyAgent(SENSORS, 3, seed=seed, **keywords)


def run_steps(agent, step_count=30):
    return [agent.update([step / 7, step % 3], step / 3) for step in range(step_count)]


def assert_same_state(actual, expected):
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


def test_the_step_receives_the_frame():
    agent = create_agent()
    assert agent.update([0.5, 2], 3, truncated=np.True_, dt=0.25, mask=[0, 0, 1]) == 2
    expected = Frame(np.array([0.5, 2]), 3, False, True, 0.25, np.array([0, 0, 1]), True)
    assert_same_state(agent.state.frame, expected)
    agent.learning = False
    agent.update([0, 0], 8, terminated=True)
    assert_same_state(agent.state.frame, Frame(np.zeros(2), 8, True, False, -1, np.ones(3), False))
    assert agent.stats == (2, 0.5 * 3, True)
    assert [type(value) for value in agent.stats] == [int, float, bool]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"reward": math.nan}, "reward"),
        ({"reward": 1e39}, "reward"),
        ({"reward": None}, "reward"),
        ({"dt": -0.1}, "dt"),
        ({"dt": math.inf}, "dt"),
        ({"terminated": "no"}, "terminated"),
        ({"truncated": np.array([True, False])}, "truncated"),
        ({"mask": [0, 0, 0]}, "mask"),
        ({"obs": [1e7, 5]}, "door"),
    ],
)
def test_invalid_argument_is_named_and_leaves_the_state_unchanged(keywords, message):
    agent = create_agent()
    with pytest.raises(ValueError, match=message):
        agent.update(**{"obs": [1e7, 0]} | keywords)
    assert_same_state(agent.state, create_agent().state)
    assert not agent.origin.any()


def test_act_and_value_change_nothing():
    agent = create_agent()
    assert agent.act([0, 0], mask=[False, True, True]) == 1
    assert agent.value([1e7, 2]) == 1e7 + 2
    assert run_steps(agent) == run_steps(create_agent())


def test_large_offset_is_subtracted_without_losing_precision():
    agent = ToyAgent([Continuous(), Continuous(1e7, 1e7 + 1)], 2)
    agent.update([1e9, 1e7])
    agent.update([1e9 + 0.125, 1e7 + 0.25])
    assert agent.state.frame.observation.tolist() == [0.125, 0.25]
    assert agent.layout.sensors == (Continuous(), Continuous(0, 1))
    assert agent.sensors["obs[1]"] == Continuous(1e7, 1e7 + 1)


def test_seed_determines_the_actions():
    assert run_steps(create_agent(1)) == run_steps(create_agent(1)) != run_steps(create_agent(2))
    assert run_steps(create_agent(None)) != run_steps(create_agent(None))
    with pytest.raises(ValueError, match="seed"):
        create_agent(-1)


def test_hyperparameters_can_change_but_static_settings_cannot():
    agent = create_agent(step_size=0.25)
    agent.update([0, 0], 1)
    agent.settings = dataclasses.replace(agent.settings, step_size=1)
    agent.update([0, 0], 1)
    assert agent.stats.reward_sum == 0.25 + 1
    with pytest.raises(ValueError, match="Changing rows changes the agent's shape"):
        agent.settings = dataclasses.replace(agent.settings, rows=5)
    with pytest.raises(ValueError, match="Did you mean 'step_size'"):
        create_agent(stepsize=1)


def test_setting_unknown_attribute_raises_attribute_error():
    with pytest.raises(AttributeError, match="no 'training' to set"):
        create_agent().training = False


def test_dt_in_milliseconds_warns_but_pauses_do_not():
    agent = create_agent()
    with warnings.catch_warnings(action="error"):
        for dt in [0.016, 60] * 30:
            agent.update([0, 0], dt=dt)
    with pytest.warns(UserWarning, match="not milliseconds") as caught:
        [agent.update([0, 0], dt=16) for _ in range(60)]
    assert [warning.filename for warning in caught] == [__file__]


def test_value_names_are_saved_and_loaded(tmp_path):
    ToyAgent({"door": ["open", "shut"]}, 2).save(tmp_path / "a.xml")
    assert ToyAgent.load(tmp_path / "a.xml").value("shut") == 1


def test_scan_of_the_pure_step_equals_calls_to_update():
    scanned, updated = create_agent(), create_agent()
    rewards = np.arange(5, dtype=np.float32)

    def scan_step(state, reward):
        frame = Frame(np.ones(2, np.float32), reward, mask=np.ones(3, bool))
        return toy.step(scanned.blueprint, scanned.settings.rates(), state, frame)

    state, actions = jax.lax.scan(scan_step, scanned.state, rewards)
    scanned.state = state
    assert actions[:, 0].tolist() == [updated.update([1, 1], reward) for reward in rewards]
    assert_same_state(scanned.state, updated.state)
    assert run_steps(scanned) == run_steps(updated)
    assert state.stats.step_count == 5  # The agent made a copy.


def test_invalid_state_is_rejected():
    agent = create_agent()
    valid_state = agent.state
    for invalid_state, message in [
        (valid_state._replace(table=np.zeros(3, np.float32)), r"'table' is float32\[3\]"),
        (
            valid_state._replace(table=valid_state.table + np.inf),
            "'table' holds a number that is not finite",
        ),
        (valid_state._replace(row=np.int32(-1)), "outside the table"),
    ]:
        with pytest.raises(ValueError, match=message):
            agent.state = invalid_state
    assert_same_state(agent.state, valid_state)


@pytest.mark.parametrize(
    "copy_agent", [copy.copy, copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))]
)
def test_copy_continues_identically_and_independently(copy_agent):
    agent = create_agent()
    agent.update([1e7, 0])
    copied = copy_agent(agent)
    assert run_steps(agent) == run_steps(copied)
    assert_same_state(agent.state, copied.state)


def test_update_is_thread_safe():
    shared_agent = create_agent()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_steps, [shared_agent] * 4, [500] * 4))
        separate_results = list(pool.map(run_steps, [create_agent(1), create_agent(2)], [500] * 2))
    assert shared_agent.stats.step_count == 2000
    assert separate_results == [run_steps(create_agent(1), 500), run_steps(create_agent(2), 500)]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_keyboard_interrupt_in_update_leaves_a_consistent_state(tmp_path):
    agent = create_agent(step_size=1)
    is_armed, interrupt_count = False, 0

    def raise_interrupt(*_):
        nonlocal is_armed
        if is_armed:
            is_armed = False
            raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGALRM, raise_interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 3e-4, 3e-4)
        for _ in range(10_000):
            try:
                is_armed = True
                agent.update([0, 0], 1.0)
                is_armed = False
            except KeyboardInterrupt:
                interrupt_count += 1
    finally:
        is_armed = False
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
    agent.save(tmp_path / "a.xml")
    assert interrupt_count > 0
    assert agent.stats.step_count == agent.state.table.sum() > 0
