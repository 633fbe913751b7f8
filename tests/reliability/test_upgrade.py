"""What the upgrade from format 1 preserves, beyond the actions and values of test_saved_files.py.

`rl.state` was stored by release 0.1.0's C export of `rl.xml`, after 90 more steps with a reward of
3. `rl.state.json` holds the actions and values that the C code then returned.
`predictions.json` holds that release's model predictions for the first 8 transitions in its replay
buffer, without reward clipping.
"""

import json
import re
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import verve_py as verve
from tests.reliability.fuzzing import call_or_reject, configure_fuzzing, get_extreme_values
from tests.reliability.kinds import Game
from verve_py import AgentFileError
from verve_py.agent import replay
from verve_py.agent.model import dynamics
from verve_py.agent.table import table_model, value_iteration
from verve_py.cli import main
from verve_py.export import restore
from verve_py.features.normalization import normalize_vector
from verve_py.runtime.definition import AgentDefinition
from verve_py.storage.reader import read
from verve_py.storage.writer import write_agent

pytestmark = pytest.mark.slow

FORMAT_1 = Path(__file__).with_name("saved") / "format-1"
KINDS = ["curious", "model-table", "model-heads", "rl", "crowd", "crowd-table"]


def load_state(path):
    """Return (agent definition, upgraded state), without compiling the step."""
    return AgentDefinition.load_with_state("agent", verve.Agent.learner, read(path))


def read_arrays(section):
    return {name: array.read() for name, array in section.items()}


def write_format_1(path, description, state_arrays, slot_arrays):
    write_agent(path, description, state_arrays, slot_arrays)
    path.write_text(re.sub(r'format="\d+"', 'format="1"', path.read_text(), count=1))


def read_transitions(blueprint, buffer):
    return jax.vmap(replay.get_codec(blueprint).unpack)(buffer.rows[: buffer.size])


def assert_matches_c_export(agent):
    expected = json.loads((FORMAT_1 / "rl.state.json").read_text())
    for step_index, (action, value) in expected["answers"].items():
        _, obs = Game(agent).generate_observation(int(step_index))
        assert agent.act(obs) == action
        assert agent.value(obs) == pytest.approx(value, abs=1e-3)


@pytest.mark.parametrize("is_resaved", [False, True])
def test_export_command_loads_format_1_c_state(is_resaved, tmp_path):
    source_path, output_path = FORMAT_1 / "rl.xml", tmp_path / "learned.xml"
    if is_resaved:
        verve.load(source_path).save(source_path := tmp_path / "resaved.xml")
    options = ["--state", str(FORMAT_1 / "rl.state"), "--out", str(output_path)]
    assert main(["export", str(source_path), *options]) == 0
    assert_matches_c_export(verve.load(output_path))


def test_restored_format_1_c_state_keeps_learning():
    agent = restore(verve.load(FORMAT_1 / "rl.xml"), (FORMAT_1 / "rl.state").read_bytes())
    assert_matches_c_export(agent)
    game = Game(agent, json.loads((FORMAT_1 / "rl.state.json").read_text())["turn"], reward=12.0)
    observations = [game.generate_observation(step_index)[1] for step_index in range(0, 60, 3)]
    old_mean_value = np.mean([agent.value(obs) for obs in observations])
    game.run_steps(agent, 150)
    assert np.mean([agent.value(obs) for obs in observations]) > 1.3 * old_mean_value
    assert game.measure_accuracy(agent) > 0.7


def test_corrupt_or_mismatched_format_1_c_state_is_rejected():
    agent, stored = verve.load(FORMAT_1 / "rl.xml"), (FORMAT_1 / "rl.state").read_bytes()
    for corrupt in (stored[:-9], stored[:99] + bytes([stored[99] ^ 1]) + stored[100:]):
        with pytest.raises(ValueError, match="checksum"):
            restore(agent, corrupt)
    with pytest.raises(ValueError, match="other sensors"):
        restore(verve.load(FORMAT_1 / "crowd-table.xml").agent, stored)


@pytest.mark.parametrize("kind", KINDS)
def test_upgrade_preserves_prng_key_statistics_and_episode(kind):
    _, state = load_state(FORMAT_1 / f"{kind}.xml")
    old, statistics = read_arrays(read(FORMAT_1 / f"{kind}.xml").arrays), state.learner.statistics
    assert (state.key, state.stats.steps) == (old["key"], old["stats.steps"])
    assert statistics.mean_interval == old["brain.period"]
    assert statistics.mean_abs_reward == old["brain.rewards.typical"]
    assert statistics.termination_rate == pytest.approx(1 / 2, abs=0.1)
    assert state.episode.has_decision == (old["body.decisions"] > 0)
    np.testing.assert_array_equal(state.episode.observation.vector, old["body.situation.point"])
    np.testing.assert_array_equal(state.episode.action_index, old["body.choice"])


def test_upgrade_preserves_crowd_episodes(tmp_path):
    verve.load(FORMAT_1 / "crowd-table.xml").save(tmp_path / "resaved.xml")
    old = read_arrays(read(FORMAT_1 / "crowd-table.xml").bodies)
    new = read_arrays(read(tmp_path / "resaved.xml").bodies)
    assert new["slots.has_decision"].any()
    np.testing.assert_array_equal(new["slots.has_decision"], old["slots.decisions"] > 0)
    np.testing.assert_array_equal(new["slots.observation.vector"], old["slots.situation.point"])
    np.testing.assert_array_equal(new["slots.location.unit_index"], old["slots.unit"])
    np.testing.assert_array_equal(new["slots.action_index"], old["slots.choice"])


def test_upgraded_replay_buffer_holds_each_transition_once_in_order():
    definition, state = load_state(FORMAT_1 / "curious.xml")
    buffer = state.learner.approximator.replay
    assert buffer.size == buffer.cursor == state.stats.steps
    transitions = read_transitions(definition.program.blueprint, buffer)
    # An episode has two transitions, so each one that does not terminate has a successor.
    has_successor = ~np.asarray(transitions.terminated)
    has_successor[-1] = False
    expected = np.arange(buffer.size) + has_successor
    np.testing.assert_array_equal(buffer.successors[: buffer.size], expected)


@pytest.mark.parametrize("kind", ["curious", "model-heads"])
def test_upgraded_model_matches_recorded_predictions(kind):
    definition, state = load_state(FORMAT_1 / f"{kind}.xml")
    blueprint, approximator = definition.program.blueprint, state.learner.approximator
    model = approximator.planner.model
    transitions = read_transitions(blueprint, approximator.replay)

    @jax.jit
    def predict_transitions(points, actions):
        inputs = jax.vmap(partial(normalize_vector, blueprint.encoder, approximator.normalizer))(
            points
        )
        layers = dynamics.get_layout(blueprint).codec.unpack(model.network.parameters)
        outputs = dynamics.apply_network(
            blueprint, layers, approximator.normalizer, inputs, actions
        )
        keys = np.zeros(len(points), np.uint32)
        statistics = state.learner.statistics
        prediction = dynamics.build_prediction(blueprint, model, statistics, inputs, outputs, keys)
        change = outputs.change * dynamics.get_change_scale(blueprint, model)
        return {
            "change": change[:, : blueprint.encoder.continuous_count]
            * approximator.normalizer.scale,
            "reward": prediction.reward,
            "termination": 1 - prediction.smooth_probability - prediction.jump_probability,
        }

    predicted = predict_transitions(transitions.before.vector[:8], transitions.action_index[:8])
    recorded = json.loads((FORMAT_1 / "predictions.json").read_text())[kind]
    for name, expected in recorded.items():
        np.testing.assert_allclose(predicted[name], expected, atol=1e-4, err_msg=name)


def test_upgraded_tabular_model_holds_every_transition_and_gives_same_policy():
    definition, state = load_state(FORMAT_1 / "model-table.xml")
    old, hyperparameters = state.learner.table, definition.settings.rates()
    states = old.visited_states[: old.visited_count]
    assert table_model.read_entries(old.model, states).counts.sum() == state.stats.steps
    planning = value_iteration.compute_backup_parameters(
        definition.program.blueprint, hyperparameters, state.learner.statistics, old
    )
    new, _ = jax.jit(value_iteration.back_up_states)(old, planning, states)
    np.testing.assert_array_equal(new.action_values[states].argmax(1), states % 2)


def test_setting_that_changes_an_array_shape_raises_with_array_name(tmp_path):
    text = (FORMAT_1 / "rl.xml").read_text().replace('"units" value="512"', '"units" value="9"')
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(AgentFileError, match=r"'body\.traces\.actor' is float32\[2, 512\], but"):
        verve.load(tmp_path / "a.xml")


@cache
def read_and_compile(kind):
    """Compile in advance, since that would exceed the resource limits of `call_or_reject`."""
    verve.load(path := FORMAT_1 / f"{kind}.xml")
    return read(path)


@pytest.mark.parametrize("kind", ["curious", "model-table", "crowd-table"])
@configure_fuzzing(15)
@given(data=st.data())
def test_fuzzed_format_1_state_is_rejected_or_runs(kind, tmp_path_factory, data):
    path, saved = tmp_path_factory.getbasetemp() / "upgrade.xml", read_and_compile(kind)
    state_arrays, slot_arrays = read_arrays(saved.arrays), read_arrays(saved.bodies)
    arrays = {name: array for name, array in (state_arrays | slot_arrays).items() if array.size}
    array = arrays[data.draw(st.sampled_from(list(arrays)))]
    index = data.draw(st.sampled_from([slice(None), 0]))
    array.flat[index] = data.draw(st.sampled_from(get_extreme_values(array.dtype)))
    write_format_1(path, saved.description, state_arrays, slot_arrays)
    if agent := call_or_reject(verve.load, path, error_type=AgentFileError):
        Game(agent).run_steps(agent, 3)
