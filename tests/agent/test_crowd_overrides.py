import jax
import numpy as np
import pytest

import verve_py as verve
from tests.agent.test_crowd import are_states_equal, create_tabular_crowd

pytestmark = pytest.mark.slow


def get_slot_arrays(crowd):
    return {name: array.tolist() for name, array in crowd.__getstate__()[2].items()}


def test_overridden_slot_matches_overridden_agent():
    crowd, agent = create_tabular_crowd(), create_tabular_crowd().agent
    rng = np.random.default_rng(0)
    for _ in range(300):
        room, reward, ended = int(rng.integers(8)), rng.normal(), rng.random() < 0.1
        actions = crowd.update([None, room], reward, truncated=ended, dt=0.02, active=[False, True])
        assert actions[1] == agent.update(room, reward, truncated=ended, dt=0.02)
        if rng.random() < 0.5:
            applied, is_demonstration = str(rng.choice(["stay", "go"])), rng.random() < 0.3
            crowd.override_action([None, applied], demonstration=[None, is_demonstration])
            agent.override_action(applied, demonstration=is_demonstration)
    expected = [agent.value(room) for room in range(8)]
    assert [crowd.value(room) for room in range(8)] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("applied", "overridden"),
    [
        ([None, "go"], True),
        (np.array([None, "go"]), True),
        (np.array(["unknown", "go"], object), [False, True]),
        (np.array([np.nan, 1]), np.array([False, True])),
    ],
)
def test_only_overridden_slots_change(applied, overridden):
    crowd = create_tabular_crowd()
    crowd.update([0, 1], mask=np.array([[0, 1], [1, 0]]))
    crowd.override_action(applied, overridden=overridden, demonstration=True)
    slots = get_slot_arrays(crowd)
    assert slots["slots.action_index"] == [[1], [1]]
    assert slots["slots.is_overridden"] == slots["slots.is_demonstration"] == [False, True]


def test_learns_from_applied_actions_without_compiling(caplog):
    crowd, rooms = create_tabular_crowd(256), np.arange(256) % 2
    crowd.wait_until_ready()
    with jax.log_compiles():
        for _ in range(5):
            applied = np.where(crowd.update(rooms) == "go", "stay", "go")
            crowd.override_action(applied)
            crowd.update(rooms + 2, (applied == "go") == rooms, terminated=True)
    assert not caplog.records
    assert [crowd.act(0), crowd.act(1)] == ["stay", "go"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"applied": ["go", "jump"]}, "Body 1: Action .* got 'jump'"),
        ({"applied": [None]}, "applied must have an entry for each of 2 bodies"),
        ({"applied": "go"}, "applied must have an entry"),
        ({"demonstration": [True, "yes"]}, "Body 1: demonstration must be True or False"),
        ({"overridden": [True]}, "overridden must have an entry"),
    ],
)
def test_invalid_override_raises_value_error_and_changes_no_state(arguments, message):
    crowd = create_tabular_crowd()
    crowd.update([0, 1], mask=np.array([[1, 0], [1, 0]]))
    expected = get_slot_arrays(crowd)
    with pytest.raises(ValueError, match=message):
        crowd.override_action(**{"applied": ["go", "go"], **arguments})
    assert get_slot_arrays(crowd) == expected


def test_pending_override_survives_save_and_load(tmp_path):
    crowd = create_tabular_crowd()
    crowd.update([0, 1], mask=np.array([[1, 0], [1, 0]]))
    crowd.override_action(["go", None])
    crowd.save(tmp_path / "crowd.xml")
    loaded = verve.load(tmp_path / "crowd.xml")
    for each in (crowd, loaded):
        each.update([2, 3], 1, terminated=True)
    assert are_states_equal(loaded.agent, crowd.agent)
    assert [loaded.act(0), loaded.act(1)] == ["go", "stay"]


@pytest.mark.parametrize(
    ("method", "arguments", "keywords"),
    [("get_action_values", [3], {"mask": [True, False]}), ("get_sensor_importances", [], {})],
)
def test_explanations_are_forwarded_to_agent(method, arguments, keywords, monkeypatch):
    def echo_call(agent, *arguments, **keywords):
        return agent, list(arguments), keywords

    monkeypatch.setattr(verve.Agent, method, echo_call, raising=False)
    crowd = create_tabular_crowd()
    assert getattr(crowd, method)(*arguments, **keywords) == (crowd.agent, arguments, keywords)
