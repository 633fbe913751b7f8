"""Each component of the agent, against values that can be computed by hand."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import verve_py as verve
from verve_py import Continuous, Discrete
from verve_py.agent import Blueprint, actor_critic, init, replay
from verve_py.agent.action_heads import ActionHeads
from verve_py.agent.table import q_lambda, table_model, value_table
from verve_py.agent.transitions import MaskedObservation, Transition
from verve_py.core import idle
from verve_py.features.normalization import init_normalizer

pytestmark = pytest.mark.unoptimized


def create_blueprint(sensors, heads=(), **settings):
    heads = heads or (Discrete(2),)
    return Blueprint.of(verve.Layout(tuple(sensors), heads), verve.Settings(**settings))


TABULAR = create_blueprint([Discrete(8)])
CONTINUOUS = create_blueprint([Continuous()], units=8)


def create_transition(start, end, reward, terminated=False):
    before, after = (MaskedObservation(jnp.float32([x]), jnp.ones(2, bool)) for x in (start, end))
    one_second = jnp.float32(1)
    return Transition(
        before, jnp.zeros(1), jnp.float32(reward), after, jnp.bool_(terminated), one_second
    )


def test_replay_follows_each_interleaved_episode_to_its_end():
    buffer, add = (
        replay.init_buffer(CONTINUOUS),
        jax.jit(partial(replay.add_transition, CONTINUOUS)),
    )
    for step in range(4):  # Two episodes alternate; the second terminates on its last step.
        for slot, base in enumerate((0, 10)):
            terminated = (slot, step) == (1, 3)
            transition = create_transition(base + step, base + step + 1, 2**step, terminated)
            buffer = add(buffer, transition, 2 * (step - 1) + slot if step else -1)
    batch = replay.sample_batch(CONTINUOUS, buffer, 200, 1 / math.log(2), jnp.uint32(0))
    columns = batch.transition.before.vector[:, 0], *batch[2:4], batch.bootstrap_vector[:, 0]
    # The discount is 1/2 and rewards double, so each step adds the first reward again.
    expected = [(0, 4, 1 / 16, 4), (1, 6, 1 / 8, 4), (2, 8, 1 / 4, 4), (3, 8, 1 / 2, 4)]
    expected += [(10, 4, 0, 14), (11, 6, 0, 14), (12, 8, 0, 14), (13, 8, 0, 14)]
    np.testing.assert_allclose(np.unique(np.transpose(columns), axis=0), expected, rtol=1e-5)


def test_replay_ignores_a_link_from_an_overwritten_row():
    buffer = replay.init_buffer(CONTINUOUS)
    buffer = replay.add_transition(CONTINUOUS, buffer, create_transition(0, 1, 1), -1)
    buffer = replay.add_transition(CONTINUOUS, buffer, create_transition(5, 6, 1), 0)
    assert set(
        replay.sample_batch(CONTINUOUS, buffer, 16, 1, jnp.uint32(0)).reward_sum.tolist()
    ) == {1}


@pytest.mark.slow
def test_rescaling_preserves_outputs_in_reward_units():
    critic = actor_critic.init_actor_critic(CONTINUOUS, jnp.uint32(0))
    noise = jnp.sin(jnp.arange(len(critic.averaged), dtype=jnp.float32))
    critic = critic._replace(averaged=critic.averaged + 0.1 * noise)
    rescaled = actor_critic.rescale_values(CONTINUOUS, critic, jnp.float32(40))
    unpack = actor_critic.get_layout(CONTINUOUS).codec.unpack
    normalizer = init_normalizer(CONTINUOUS.encoder)
    before, after = (
        actor_critic.apply_network(CONTINUOUS, unpack(item.averaged), normalizer, jnp.ones((1, 1)))
        for item in (critic, rescaled)
    )
    for old, new in zip(before, after, strict=True):
        np.testing.assert_allclose(new[:, 0] * rescaled.value_unit, old[:, 0], rtol=1e-3)
        np.testing.assert_array_equal(new[:, 1], old[:, 1])


@pytest.mark.slow
def test_frozen_policy_ignores_the_intrinsic_stream():
    state = init(CONTINUOUS, 0)
    approximator = state.learner.approximator
    # The extrinsic stream's outputs come first in each layer.
    biases = {"values": [3, 500] + [0] * 6, "advantages": [0, 0.01, 500, 0] + [0] * 4}
    layout = actor_critic.get_layout(CONTINUOUS)
    averaged = layout.fill_vector({name: (0, bias) for name, bias in biases.items()})
    critic = approximator.actor_critic._replace(averaged=averaged)
    learner = state.learner._replace(approximator=approximator._replace(actor_critic=critic))
    evaluate = jax.jit(partial(verve.agent.evaluate, CONTINUOUS))
    action, value = evaluate(state._replace(learner=learner), jnp.zeros(1))
    assert (action.tolist(), value) == ([1], pytest.approx(3))


def test_state_at_32_sensors_is_under_32_megabytes():
    blueprint = create_blueprint([Continuous()] * 32, (Continuous(-1, 1), Discrete(5), Discrete(3)))
    leaves = jax.tree.leaves(jax.eval_shape(partial(init, blueprint), 0))
    assert sum(4 * leaf.size for leaf in leaves) < 32e6


def test_trace_decays_and_is_replaced_on_a_second_visit():
    values, trace = value_table.init_table(TABULAR), q_lambda.init_trace()
    for state, td_error in ((0, 0), (1, 0), (0, 0), (2, 8)):
        values, trace = q_lambda.apply_td_error(
            values, trace, jnp.int32(state), 0, td_error=td_error, decay=0.5 / q_lambda.TRACE_DECAY
        )
    # State 0 was last seen one step ago and state 1 two, so an error of 8 gives them 4 and 2.
    np.testing.assert_allclose(values.action_values[:3, 0], [4, 2, 8], rtol=1e-6)


def estimate_successor_probabilities(successors):
    def record_outcome(model, step):
        successor, key = step
        outcome = {
            "reward": 0.0,
            "duration": 0.05,
            "successor": successor,
            "terminated": jnp.bool_(False),
        }
        return table_model.record_outcome(model, jnp.int32(0), 0, key=key, **outcome), None

    steps = jnp.int32(successors), jnp.arange(len(successors), dtype=jnp.uint32)
    model, _ = jax.lax.scan(record_outcome, table_model.init_model(TABULAR), steps)
    entry = table_model.ENTRY_CODEC.unpack(model.entries[0, 0])
    return np.bincount(np.int32(entry.successors), entry.counts / entry.counts.sum(), 4)


def test_table_model_counts_outcomes():
    probabilities = estimate_successor_probabilities([1, 2, 1, 3, 1, 2, 1, 1])
    np.testing.assert_allclose(probabilities, [0, 5 / 8, 2 / 8, 1 / 8])


def test_table_model_resets_counts_only_after_improbable_run():
    assert estimate_successor_probabilities([1] * 200 + [2])[1] == pytest.approx(200 / 201)
    np.testing.assert_allclose(estimate_successor_probabilities([1] * 200 + [2] * 3), [0, 0, 1, 0])


@pytest.mark.parametrize(
    ("static_rate", "step_count", "expected"),
    [(0, 1, False), (0, 2, True), (0.5, 10, False), (0.5, 11, True), (1, 1e6, False)],
)
def test_static_run_is_idle_once_improbable(static_rate, step_count, expected):
    # 2**-11 < exp(-7) < 2**-10
    assert idle.is_improbable_run(jnp.float32(static_rate), step_count) == expected


@pytest.mark.parametrize("peak", [-1.9, -0.3, 0.0, 1.2, 2.0])
def test_continuous_head_interpolates_maximum_between_levels(peak):
    heads = ActionHeads((Discrete(2), Continuous(-2, 2)))
    advantages = jnp.concatenate([jnp.array([0.0, 1]), -((jnp.linspace(-2, 2, 5) - peak) ** 2)])
    action_index = jax.jit(heads.select_greedy)(advantages, jnp.ones(7, bool))
    np.testing.assert_allclose(heads.decode_action(action_index), [1, peak], atol=1e-5)
    assert heads.compute_action_weights(action_index) @ advantages == pytest.approx(1, abs=1e-5)


def test_counterfactual_is_legal_in_range_and_different():
    heads, action_index = (
        ActionHeads((Discrete(4), Continuous(0, 1), Discrete(2))),
        jnp.float32([1, 4, 0]),
    )
    action_mask = jnp.array([1, 1, 0, 1] + [1] * 7, bool)
    sample = jax.jit(jax.vmap(partial(heads.sample_alternative, action_index, action_mask)))
    alternatives = np.asarray(sample(jnp.arange(300, dtype=jnp.uint32)))
    assert (alternatives != action_index).any(axis=1).all()
    assert set(alternatives[:, 0]) == {0, 1, 3}
    assert 0 <= alternatives[:, 1].min() < 3 < alternatives[:, 1].max() == 4


def test_joint_actions_combine_the_masks_of_their_heads():
    heads = ActionHeads((Discrete(2), Discrete(3)))
    is_legal = heads.get_joint_mask(jnp.array([0, 1, 1, 0, 1], bool))
    assert heads.joint_action_indices[is_legal].tolist() == [[1, 0], [1, 2]]


@pytest.mark.parametrize(
    "overrides",
    [{"architecture": "deep"}, {"units": 2.5}, {"horizon": 0}, {"curiosity": float("nan")}],
    ids=str,
)
def test_invalid_setting_raises_value_error_with_its_name(overrides):
    with pytest.raises(ValueError, match=next(iter(overrides))):
        verve.Settings(**overrides)


@pytest.mark.slow
def test_program_at_the_input_and_action_limits_is_not_much_larger_than_a_small_one():
    """Compilation time follows the program's size, which is repeatable where timing is not."""

    def count_operations(sensor_count, action_count):
        blueprint = create_blueprint([Continuous()] * sensor_count, (Discrete(action_count),))
        state = jax.eval_shape(partial(init, blueprint), 0)
        step = jax.jit(partial(verve.agent.step, blueprint, verve.Settings().rates()))
        return step.lower(state, verve.Frame(np.zeros(sensor_count))).as_text().count("stablehlo.")

    assert count_operations(512, 512) < 2 * count_operations(4, 2)


def test_million_sensors_raise_value_error():
    with pytest.raises(ValueError, match="131,072"):
        verve.Agent([Continuous()] * 10**6, 2)


def test_too_many_inputs_or_actions_raise_value_error():
    with pytest.raises(ValueError, match="at most 4096"):
        verve.Agent([Continuous()] * 4097, 2)
    with pytest.raises(ValueError, match="at least 4128 inputs"):
        verve.Agent([Discrete(32)] * 129, 2)
    with pytest.raises(ValueError, match="several heads"):
        verve.Agent(Continuous(), 600)
