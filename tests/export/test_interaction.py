"""Overrides, demonstrations, action values and the skill level, through the C interface."""

import copy
import dataclasses
import re
import struct
import zlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import verve_py as verve
from benchmarks.native import NativeAgent
from tests.export.agents import flatten_action, generate_steps
from verve_py import Continuous, Discrete
from verve_py.export import restore, to_c
from verve_py.runtime.algorithm import Algorithm
from verve_py.runtime.base_agent import BaseAgent

pytestmark = pytest.mark.slow

OBS = np.array([0.5, -1, 100_050, 10], np.float32)
APPLIED = [2, 0.05, 5]
NULL, STATE, SENSOR, MASK, DAMAGED = 1, 2, 3, 7, 11
ACTION, SKILL_LEVEL, UNSUPPORTED = 12, 13, 14


class EchoRates(NamedTuple):
    skill_level: Any


@dataclasses.dataclass(frozen=True)
class EchoSettings:
    skill_level: float = 1.0

    def rates(self):
        return EchoRates(self.skill_level)


class EchoStats(NamedTuple):
    applied: Any


class EchoState(NamedTuple):
    stats: EchoStats


class EchoAgent(BaseAgent):
    """Has one head. Its action is its skill level, and its one statistic the last override."""

    kind = "echo"
    learner = Algorithm(
        EchoSettings,
        blueprint=lambda layout, settings: layout,
        init=lambda layout, seed: EchoState(EchoStats(jnp.float32(0))),
        step=lambda layout, rates, state, frame: (state, rates.skill_level[None]),
        evaluate=lambda *_, rates: (rates.skill_level[None], rates.skill_level),
        override=lambda layout, state, action, _: EchoState(EchoStats(action[0])),
        evaluation_takes_rates=True,
    )


def create_echo_agent(skill_level):
    return EchoAgent(Discrete(1), Continuous(-2, 2, circular=True), skill_level=skill_level)


@pytest.fixture(scope="module")
def build_npc(build_export):
    return lambda agent, **options: NativeAgent(build_export(to_c(agent, **options)), agent)


@pytest.fixture
def agent(model_free_agent):
    return model_free_agent


@pytest.fixture(scope="module")
def demonstrated_agent(model_free_agent):
    agent = copy.copy(model_free_agent)
    demonstrate_action(agent)
    return agent


def demonstrate_action(player):
    for obs, _ in generate_steps(200, seed=3):
        player.update(obs)
        player.override_action(APPLIED, demonstration=True)


def read_action_values(npc, obs, mask=None):
    values = np.zeros(3 + 5 + 2, np.float32)
    assert npc.call_function("get_action_values", obs, mask, values) == 0
    return values


def test_demonstrated_action_is_imitated(npc):
    observations = [obs for obs, _ in generate_steps(20, seed=4)]
    expected = [pytest.approx(APPLIED, abs=0.02)] * len(observations)
    assert list(map(npc.act, observations)) != expected
    demonstrate_action(npc)
    assert list(map(npc.act, observations)) == expected


def test_pending_override_survives_store_and_restore(npc, agent):
    npc.update(OBS)
    npc.override_action(APPLIED, demonstration=True)
    restored = restore(agent, npc.store_state())
    assert restored.state.episode.is_demonstration
    assert flatten_action(restored.update(OBS, dt=0.001)) == pytest.approx(APPLIED)


@pytest.mark.parametrize(
    ("head", "value"),
    [
        *((head, value) for head in range(3) for value in (np.nan, np.inf, -3e38)),
        *((0, value) for value in (-1, 3, 0.5)),
        *((1, value) for value in (-0.1001, 0.1001)),
        *((2, value) for value in (0, 4, 7, 5.5)),
    ],
)
def test_invalid_action_is_rejected_by_c_and_python(npc, agent, head, value):
    applied, before = np.array(APPLIED, np.float32), npc.state_buffer.copy()
    applied[head] = value
    assert npc.call_function("override_action", applied, 1) == ACTION
    assert (npc.state_buffer == before).all()
    with pytest.raises(ValueError, match="Action"):
        agent.override_action(applied)


@pytest.mark.parametrize("bound", [-0.1, 0.1])
def test_bound_that_float32_rounds_outward_is_accepted(npc, bound):
    npc.update(OBS)
    npc.override_action([0, bound, 6])
    assert npc.update(OBS, dt=0.001) == pytest.approx([0, bound, 6])


def test_applied_angle_wraps_as_in_python(build_npc):
    agent, stats = create_echo_agent(1), np.zeros(1, np.float32)
    npc = build_npc(agent)
    for angle, expected in [(0.5, 0.5), (2, 2), (-2, -2), (2.5, -1.5), (-11, 1), (400.25, 0.25)]:
        npc.override_action([angle]), agent.override_action(angle)
        assert npc.call_function("stats", stats) == 0
        assert stats.item() == agent.stats.applied == expected


def test_null_pointer_and_uninitialized_state_are_rejected(npc):
    values, applied = np.zeros(10, np.float32), np.array(APPLIED, np.float32)
    assert npc.call_function("override_action", None, 0) == NULL
    assert npc.call_function("get_action_values", OBS, None, None) == NULL
    npc.state_buffer[:] = 0
    assert npc.call_function("override_action", applied, 0) == STATE
    assert npc.call_function("get_action_values", OBS, None, values) == STATE
    assert npc.call_function("set_skill_level", 0.5) == STATE


def test_call_that_the_kind_lacks_is_rejected(build_npc):
    echo_npc, numbers = build_npc(create_echo_agent(1)), np.zeros(1, np.float32)
    assert echo_npc.call_function("override_action", numbers, 1) == UNSUPPORTED
    assert echo_npc.call_function("get_action_values", numbers, None, numbers) == UNSUPPORTED
    tabular_npc = build_npc(verve.QLearningAgent([Discrete(3)], 2))
    assert tabular_npc.call_function("set_skill_level", 0.5) == UNSUPPORTED


def test_action_values_match_python_and_illegal_options_are_negative_infinity(npc, agent):
    compute_values = jax.jit(lambda *inputs: agent.learner.action_values(agent.blueprint, *inputs))
    state, before = agent.state, npc.store_state()
    for step, (obs, _) in enumerate(generate_steps(12, seed=5)):
        mask = np.arange(5) != step % 6
        is_legal = np.insert(mask, 3, [True] * 5)  # The continuous head has five levels.
        expected = compute_values(state, np.float32(obs - agent.origin), mask)
        actual = read_action_values(npc, obs, mask.astype(np.uint8))
        np.testing.assert_allclose(actual, np.where(is_legal, expected, -np.inf), atol=1e-3)
    assert npc.store_state() == before


def test_action_values_reject_invalid_input(npc):
    values = np.full(10, 9, np.float32)
    assert npc.call_function("get_action_values", OBS * np.nan, None, values) == SENSOR
    assert npc.call_function("get_action_values", OBS, np.zeros(5, np.uint8), values) == MASK
    assert (values == 9).all()


def test_header_locates_each_heads_action_values(model_free_sources):
    constants = dict(re.findall(r"NPC_((?:VALUE|LEVELS)\w+) = (\d+)", model_free_sources.header))
    expected = {"VALUE_Z": 0, "VALUE_A": 3, "LEVELS_A": 5, "VALUE_M": 8, "VALUES": 10}
    assert {name: int(value) for name, value in constants.items()} == expected


@pytest.mark.parametrize("act_only", [False, True])
def test_skill_level_starts_as_exported_and_reaches_step_and_evaluation(build_npc, act_only):
    npc = build_npc(create_echo_agent(0.75), act_only=act_only)
    assert npc.update([0]) == npc.act([0]) == 0.75
    for skill_level in (0, 1, 0.25):
        assert npc.call_function("set_skill_level", skill_level) == 0
        assert npc.update([0]) == npc.act([0]) == skill_level


@pytest.mark.parametrize("skill_level", [-1, -1e-6, 1.000001, np.nan, np.inf])
def test_invalid_skill_level_is_rejected(npc, skill_level):
    before = npc.state_buffer.copy()
    assert npc.call_function("set_skill_level", skill_level) == SKILL_LEVEL
    assert (npc.state_buffer == before).all()


def test_frozen_play_at_a_lower_skill_level_matches_python(npc, agent):
    python_agent = copy.copy(agent)
    python_agent.settings = dataclasses.replace(agent.settings, skill_level=0.25)
    python_agent.learning = False
    npc.call_function("set_skill_level", 0.25), npc.call_function("set_learning", 0)
    for obs, _ in generate_steps(40, seed=6):
        assert npc.update(obs) == pytest.approx(flatten_action(python_agent.update(obs)), abs=1e-3)
        assert npc.act(obs) == pytest.approx(flatten_action(python_agent.act(obs)), abs=1e-3)


def test_stored_state_keeps_only_a_skill_level_that_the_game_set(build_npc):
    npc, patched_agent = build_npc(create_echo_agent(0.75)), create_echo_agent(0.5)
    patched_npc, stored_without_level = build_npc(patched_agent), npc.store_state()
    npc.call_function("set_skill_level", 0.3)
    for stored, expected in [(npc.store_state(), 0.3), (stored_without_level, 0.5)]:
        assert patched_npc.call_function("restore", stored, len(stored)) == 0
        assert patched_npc.act([0]) == np.float32(expected)
        assert restore(patched_agent, stored).settings.skill_level == expected


@pytest.mark.parametrize("skill_level", [np.nan, 2, -0.5])
def test_stored_skill_level_out_of_range_is_rejected(npc, agent, skill_level):
    stored = npc.store_state()[:-8] + struct.pack("<f", skill_level)
    stored += struct.pack("<I", zlib.crc32(stored))
    assert npc.call_function("restore", stored, len(stored)) == DAMAGED
    with pytest.raises(ValueError, match="skill_level"):
        restore(agent, stored)


def test_act_only_export_keeps_imitation_and_ignores_overrides(build_npc, demonstrated_agent):
    act_only_npc = build_npc(demonstrated_agent, act_only=True)
    for obs, _ in generate_steps(20, seed=4):
        expected = flatten_action(demonstrated_agent.act(obs))
        assert act_only_npc.update(obs, dt=0.001) == pytest.approx(expected, abs=1e-3)
        assert np.isfinite(read_action_values(act_only_npc, obs)).all()
        act_only_npc.override_action([0, 0, 6], demonstration=True)


def test_act_only_export_contains_only_the_networks_that_act(agent, demonstrated_agent):
    def count_networks(agent):
        """Return the number of constants, in units of one network's parameter count."""
        code, approximator = to_c(agent, act_only=True).code, agent.state.learner.approximator
        tables = re.findall(
            r"static const \w+ (?:ALIGNED )?(?:table\d+|initial_\w)\[\] = \{(.*?)\}", code, re.S
        )
        assert int(re.search(r"float f\[(\d+)\]", code)[1]) < 2000  # The state and scratch space.
        return sum(table.count(",") for table in tables) / approximator.imitation.averaged.size

    assert round(count_networks(agent)) == 1
    assert round(count_networks(demonstrated_agent)) == 2
