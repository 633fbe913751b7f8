"""An agent with entity lists, through each public feature."""

import copy

import numpy as np
import pytest

import verve_py as verve
from benchmarks import native
from tests.export.agents import disable_xla_optimizations
from verve_py import Continuous, Entities
from verve_py.cli import main
from verve_py.export import to_c
from verve_py.export.csharp import to_csharp

pytestmark = pytest.mark.slow

SENSORS = {
    "noise": Continuous(),
    "foes": Entities({"dx": Continuous(), "kind": ["orc", "elf"]}, max_count=4),
    "coins": Entities(Continuous(), max_count=2, nearest_count=1),
}


def sample_observation(rng):
    count = rng.integers(5)
    foes = list(zip(rng.normal(size=count), rng.integers(2, size=count).tolist(), strict=True))
    return {"noise": rng.normal(), "foes": foes, "coins": rng.normal(size=rng.integers(3))}


def shuffle_lists(rng, obs):
    foes = [obs["foes"][index] for index in rng.permutation(len(obs["foes"]))]
    return obs | {"foes": foes, "coins": rng.permutation(obs["coins"])}


def get_best_action(obs):
    """Return 1 if the nearest orc is on the right, and otherwise 0."""
    return int(min((dx for dx, kind in obs["foes"] if kind == 0), key=abs, default=0) > 0)


@pytest.fixture(scope="module")
def agent():
    """A model-free agent, which compiles sooner, trained by demonstrations."""
    with disable_xla_optimizations():
        agent = verve.Agent(SENSORS, 2, architecture="rl", units=16, seed=0)
        rng = np.random.default_rng(0)
        observations = [sample_observation(rng) for _ in range(60)]
        agent.learn_from_episodes([[(obs, get_best_action(obs), 1.0) for obs in observations]])
    return agent


def test_recorded_episodes_teach_the_policy(agent):
    rng = np.random.default_rng(1)
    observations = [sample_observation(rng) for _ in range(100)]
    assert sum(agent.act(obs) == get_best_action(obs) for obs in observations) >= 90


def test_order_changes_neither_actions_nor_learning_after_a_load(agent, tmp_path):
    agent.save(tmp_path / "npc.xml")
    first, second, rng = (
        copy.deepcopy(agent),
        verve.load(tmp_path / "npc.xml"),
        np.random.default_rng(2),
    )
    assert second.sensors == agent.sensors
    for step in range(20):
        obs, keywords = sample_observation(rng), {"dt": 0.1, "mask": [1, step % 2]}
        assert first.update(obs, 1.0, **keywords) == second.update(
            shuffle_lists(rng, obs), 1.0, **keywords
        )
    with pytest.raises(ValueError, match="max_count=4"):
        second.update(obs | {"foes": [(0, 0)] * 5})
    for each, path in ((first, tmp_path / "first.xml"), (second, tmp_path / "second.xml")):
        each.save(path)
    assert (tmp_path / "first.xml").read_bytes() == (tmp_path / "second.xml").read_bytes()


def test_frozen_crowd_acts_like_the_agent(agent):
    with disable_xla_optimizations():
        crowd = verve.Crowd(copy.deepcopy(agent), 8)
    crowd.learning, rng = False, np.random.default_rng(3)
    observations = [sample_observation(rng) for _ in range(8)]
    expected = list(map(agent.act, observations))
    assert set(expected) == {0, 1}
    assert crowd.update(observations) == expected


def test_inspect_shows_each_list_and_its_importance(agent, tmp_path, capsys):
    agent.save(tmp_path / "npc.xml")
    with disable_xla_optimizations():
        assert main(["inspect", str(tmp_path / "npc.xml")]) == 0
        importances = agent.get_sensor_importances()
    assert "a list of up to 4 entities" in capsys.readouterr().out
    assert list(importances) == list(SENSORS)
    assert importances["foes"] > 0.8


def test_export_ignores_unused_slots_and_checks_the_count(agent, find_program, tmp_path):
    sources = to_c(agent, act_only=True)
    npc = native.NativeAgent(
        native.build_library(sources, tmp_path, [find_program("clang")]), agent
    )
    for constant in ("SENSOR_FOES = 1", "COUNT_FOES = 9", "STRIDE_FOES = 2", "FIELD_FOES_KIND = 1"):
        assert f"NPC_{constant}," in sources.header
        assert f"public const int {constant};" in to_csharp(sources.header)

    def flatten_observation(obs):
        values, foe_count, coin_count = np.full(13, np.nan), len(obs["foes"]), len(obs["coins"])
        values[[0, 9, 12]] = obs["noise"], foe_count, coin_count
        values[1 : 1 + 2 * foe_count] = np.ravel(obs["foes"])
        values[10 : 10 + coin_count] = obs["coins"]
        return values

    rng = np.random.default_rng(4)
    for obs in (sample_observation(rng) for _ in range(30)):
        values = flatten_observation(obs)
        assert npc.act(values) == agent.act(obs)
        assert npc.value(values) == pytest.approx(agent.value(obs), rel=1e-4)
        assert npc.value(values) == npc.value(flatten_observation(shuffle_lists(rng, obs)))
    for count in (5, -1, 0.5, np.nan):
        with pytest.raises(ValueError, match="count of entities"):
            npc.act([0] * 9 + [count, 0, 0, 0])
