"""The C interface of an export: input validation, constants, stored states and export options."""

import copy
import dataclasses
import re
import subprocess
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import verve_py as verve
from benchmarks import native
from benchmarks.native import STRICT_FLAGS, NativeAgent
from tests.export.agents import flatten_action, generate_steps
from verve_py import Discrete
from verve_py.export import UnsupportedError, restore, to_c
from verve_py.spaces.tree import ScalarSpace

pytestmark = pytest.mark.slow

OBS = np.array([0.5, -1, 100_050, 10], np.float32)
NULL, STATE, SENSOR, REWARD, END, DT, MASK, ACT_ONLY, SIZE, OTHER_AGENT, DAMAGED = range(1, 12)


def run_updates(npc, count=30):
    return [npc.update(obs, reward) for obs, reward in generate_steps(count, seed=1)]


@pytest.fixture
def agent(model_free_agent):
    return model_free_agent


@pytest.fixture
def library(model_free_library):
    return model_free_library


@pytest.fixture(scope="module")
def tabular_agent():
    return verve.QLearningAgent([Discrete(3)], 2, seed=0)


def test_initial_state_equals_the_exported_state(npc, agent):
    jax.tree.map(
        np.testing.assert_array_equal, restore(agent, npc.store_state()).state, agent.state
    )
    stats = np.zeros(len(agent.stats), np.float32)
    assert npc.call_function("stats", stats) == 0
    assert stats.tolist() == list(agent.stats)


def test_origins_discrete_starts_and_head_order_match_python(npc, agent):
    python_agent = copy.copy(agent)
    for obs, reward in generate_steps(50, seed=2):
        assert npc.value(obs) == pytest.approx(python_agent.value(obs), abs=1e-3)
        assert npc.act(obs) == pytest.approx(flatten_action(python_agent.act(obs)), abs=1e-3)
        action = npc.update(obs, reward)
        assert action == pytest.approx(flatten_action(python_agent.update(obs, reward)), abs=1e-3)
        assert -0.1 <= action[1] <= 0.1


def test_state_can_move_to_any_float_aligned_address(npc, library, agent):
    moved, size = NativeAgent(library, agent), len(npc.state_buffer)
    for shift, frame in enumerate(generate_steps(40)):
        buffer = np.full(size + 160, 0xFF, np.uint8)[4 * shift :][:size]
        buffer[:], moved.state_buffer = moved.state_buffer, buffer
        assert moved.store_state() == npc.store_state()
        assert moved.update(*frame) == npc.update(*frame)


def test_act_and_value_leave_the_state_unchanged(npc):
    before = npc.store_state()
    npc.act(OBS), npc.value(OBS)
    assert npc.store_state() == before


def test_masked_actions_are_never_selected(npc):
    for step, (obs, reward) in enumerate(generate_steps(300)):
        z, m = step % 3, step % 2
        mask = [*(255 * (np.arange(3) == z)), *(np.arange(2) == m)]
        assert npc.update(obs, reward, mask=mask)[::2] == [z, 5 + m]
        assert npc.act(obs, mask=mask)[::2] == [z, 5 + m]
    npc.update(OBS, terminated=True, mask=[0] * 5)  # The last step needs no legal action.


def replace_sensor_value(sensor, value):
    return np.where(np.arange(4) == sensor, np.float32(value), OBS)


@pytest.mark.parametrize(
    ("overrides", "code"),
    [
        *(
            ({"obs": replace_sensor_value(sensor, invalid)}, SENSOR)
            for sensor in range(4)
            for invalid in (np.nan, np.inf)
        ),
        *(
            ({"obs": replace_sensor_value(1, invalid)}, SENSOR)
            for invalid in (-2, 2, 0.5, 1e-30, 3e38)
        ),
        *(({"reward": invalid}, REWARD) for invalid in (np.nan, -np.inf)),
        *(({"end": invalid}, END) for invalid in (-1, 3)),
        *(({"dt": invalid}, DT) for invalid in (-1, -1e-9, np.nan, np.inf)),
        *(
            ({"mask": np.array(invalid, np.uint8)}, MASK)
            for invalid in ([0, 0, 0, 1, 1], [1, 1, 1, 0, 0])
        ),
        ({"obs": None}, NULL),
        ({"action": None}, NULL),
    ],
)
def test_invalid_input_returns_an_error_code_and_changes_nothing(npc, overrides, code):
    action, before = np.full(3, 9, np.float32), npc.state_buffer.copy()
    frame = {
        "obs": OBS,
        "reward": 1.0,
        "end": 0,
        "dt": 0.1,
        "mask": None,
        "action": action,
    } | overrides
    assert npc.call_function("update_timed", *frame.values()) == code
    if overrides.keys() & {"obs", "mask", "action"}:
        for name in ("act", "value"):
            assert npc.call_function(name, frame["obs"], frame["mask"], frame["action"]) == code
    assert (npc.state_buffer == before).all()
    assert (action == 9).all()


def test_uninitialized_state_is_rejected(npc, library):
    action = np.zeros(3, np.float32)
    library.npc_init(None)
    assert library.npc_update(None, OBS.ctypes.data, 0, 0, action.ctypes.data) == NULL
    npc.state_buffer[:] = 0
    assert npc.call_function("update", OBS, 0, 0, action) == STATE
    assert b"npc_init" in library.npc_error_text(STATE)


def test_update_with_learning_off_equals_act(npc, agent):
    npc.call_function("set_learning", 0)
    value = npc.value(OBS)
    for obs, reward in generate_steps(20):
        assert npc.update(obs, reward) == npc.act(obs)
    for obs, reward in generate_steps(20):  # Shorter than the decision interval.
        assert npc.update(obs, reward, dt=0.001) == npc.act(obs)
    assert npc.value(OBS) == value
    assert not restore(agent, npc.store_state()).learning
    npc.call_function("set_learning", 1)
    run_updates(npc)
    assert npc.value(OBS) != value


def test_seed_determines_exploration(library, agent):
    def run_with_seed(seed):
        npc = NativeAgent(library, agent)
        assert npc.call_function("reseed", seed) == 0
        return run_updates(npc, 100)

    assert run_with_seed(1) == run_with_seed(1) != run_with_seed(2)


def test_restored_state_continues_identically(npc, library, agent):
    run_updates(npc)
    other, stored = NativeAgent(library, agent), npc.store_state()
    other.state_buffer[:] = 0xFF
    assert other.call_function("restore", stored, len(stored)) == 0
    assert run_updates(other) == run_updates(npc)
    assert other.store_state() == npc.store_state()
    assert npc.call_function("store", np.zeros(len(stored), np.uint8), len(stored) - 1) == SIZE


def test_corrupt_state_is_rejected_by_c_and_python(npc, agent):
    stored, before = npc.store_state(), npc.state_buffer.copy()
    offsets = [*range(24), *range(24, len(stored), len(stored) // 100 | 1), len(stored) - 1]
    flipped = [stored[:i] + bytes([stored[i] ^ 4]) + stored[i + 1 :] for i in offsets]
    with_nan = stored[:20] + np.float32(np.nan).tobytes() + stored[24:-4]
    with_nan += zlib.crc32(with_nan).to_bytes(4, "little")
    for invalid in [*flipped, with_nan, b"", stored[:10], stored[:-1]]:
        assert npc.call_function("restore", invalid, len(invalid)) in (DAMAGED, OTHER_AGENT)
        with pytest.raises(ValueError, match=r"not a state|damaged|other sensors|not finite"):
            restore(agent, invalid)
    assert (npc.state_buffer == before).all()


def test_restore_checks_definition_and_name_but_not_training(build_export, tabular_agent):
    def restore_into(agent, name="npc"):
        sources = to_c(agent, name)
        renamed = [re.sub(r"\bsecond", "npc", text) for text in sources]
        return NativeAgent(build_export(type(sources)(*renamed)), agent).call_function(
            "restore", stored, len(stored)
        )

    stored, trained = (
        NativeAgent(build_export(to_c(tabular_agent)), tabular_agent).store_state(),
        copy.copy(tabular_agent),
    )
    trained.update(0), trained.update(1, 1.0)
    assert restore_into(trained) == 0
    assert restore_into(tabular_agent, "second") == OTHER_AGENT
    for other_agent in (
        verve.SarsaAgent([Discrete(3)], 2),
        verve.QLearningAgent({"a": Discrete(3)}, 2),
    ):
        assert restore_into(other_agent) == OTHER_AGENT
        with pytest.raises(ValueError, match="other sensors"):
            restore(other_agent, stored)


def test_act_only_export_is_small_and_matches_python(build_export, agent, npc):
    act_only_npc = NativeAgent(build_export(to_c(agent, act_only=True)), agent)
    assert len(act_only_npc.state_buffer) < len(npc.state_buffer) / 5
    assert act_only_npc.call_function("set_learning", 1) == ACT_ONLY
    for obs, reward in generate_steps(50):
        assert act_only_npc.update(obs, reward) == pytest.approx(
            flatten_action(agent.act(obs)), abs=1e-3
        )
        assert act_only_npc.value(obs) == pytest.approx(agent.value(obs), abs=1e-3)
    with pytest.raises(ValueError, match="act-only"):
        restore(agent, act_only_npc.store_state())


def test_values_beyond_float_precision_require_double(build_export):
    agent = verve.QLearningAgent(
        ScalarSpace(Discrete(3), "id", start=2**40), ScalarSpace(Discrete(2), start=2**30 + 1)
    )
    with pytest.raises(ValueError, match=r"'id'.*--double"):
        to_c(agent)
    npc = NativeAgent(build_export(to_c(agent, double=True)), agent, np.float64)
    for frame in range(50):
        assert npc.update([2**40 + frame % 3], 1.0) == agent.update(2**40 + frame % 3, 1.0)
    with pytest.raises(ValueError, match="discrete sensor"):
        npc.update([2**40 + 3])


def test_names_become_constants_usable_from_cpp(model_free_sources, find_program, tmp_path):
    sources = model_free_sources
    expected = {
        "SENSOR_ERROR_NO_NAME_E": 0,
        "SENSOR_FAR_AWAY": 2,
        "SENSOR_FAR_AWAY_2": 3,
        "ACTION_Z": 0,
        "ACTION_M": 2,
        "MASK_M": 3,
        "OPTION_Z_LEFT": 0,
        "OPTION_Z_LEFT_2": 1,
        "ERROR_DAMAGED": DAMAGED,
    }
    checks = "".join(f'static_assert(NPC_{name} == {n}, "");\n' for name, n in expected.items())
    code = native.write_sources(sources, tmp_path)
    (tmp_path / "game.cpp").write_text(f'#include "npc.h"\n{checks}int main() {{ npc_init(0); }}\n')
    subprocess.run([find_program("gcc"), *STRICT_FLAGS, "-c", code], cwd=tmp_path, check=True)
    command = [find_program("g++"), "-std=c++11", *STRICT_FLAGS[1:], "game.cpp", "npc.o"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (sources.header + sources.code).isascii()

    # The object has no mutable globals, and calls only <math.h> and <string.h>.
    symbols = subprocess.check_output([find_program("nm"), "npc.o"], cwd=tmp_path, text=True)
    for kind, name in re.findall(r" (\w) (\S+)$", symbols, re.MULTILINE):
        allowed = {
            "T": "npc_.*",
            "t": ".*",
            "r": ".*",
            "U": r"mem(cpy|set|move)|[a-z0-9]+f|floor|_[_G].*",
        }
        assert re.fullmatch(allowed.get(kind, ""), name)


@pytest.mark.parametrize(
    "name", ["", "9", "a b", "a-b", "../a", "_a", "a__b", "é", "a\n", "Math", "a" * 33]
)
def test_invalid_name_is_rejected(tabular_agent, name):
    with pytest.raises(ValueError, match="The name"):
        to_c(tabular_agent, name)


def test_export_is_deterministic_and_ignores_jax_config(agent, model_free_sources):
    with jax.enable_x64(True):
        assert to_c(agent) == model_free_sources


def test_algorithm_with_unsupported_primitive_is_rejected(tabular_agent):
    def step_with_sort(*arguments):
        state, action = tabular_agent.learner.step(*arguments)
        return state, jnp.sort(jnp.append(action, 0))[1:]

    class SortingAgent(verve.QLearningAgent):
        learner = dataclasses.replace(tabular_agent.learner, step=step_with_sort, one_kernel=False)

    with pytest.raises(UnsupportedError, match=r"cannot be exported.*'sort'"):
        to_c(SortingAgent([Discrete(3)], 2))


def test_rainbow_algorithm_is_rejected(tabular_agent, monkeypatch):
    monkeypatch.setattr(tabular_agent, "learner", verve.RainbowAgent.learner)
    with pytest.raises(UnsupportedError, match="too large"):
        to_c(tabular_agent)
