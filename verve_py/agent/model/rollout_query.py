"""The query behind `Agent.imagine`: the frozen policy's rollout in the learned model."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.agent import actor_critic, policy, stepping
from verve_py.agent.actor_critic import EXTRINSIC
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.exploration import intrinsic_reward
from verve_py.agent.model import dynamics, rollouts
from verve_py.agent.policy import EncodedObservation
from verve_py.agent.settings import Rates
from verve_py.agent.state import LearnerState, State
from verve_py.agent.table import value_iteration, value_table
from verve_py.agent.transitions import MaskedObservation
from verve_py.core import chance
from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.chance import Key
from verve_py.features import normalization
from verve_py.runtime.packing import Buffers
from verve_py.runtime.program import Program
from verve_py.spaces.frame import Frame
from verve_py.xla import aot
from verve_py.xla.kernels import select_tree


class RolloutStep(NamedTuple):
    """One predicted step of a rollout."""

    action: Any
    obs: dict[str, float]  # The next observation, by sensor name.
    reward: float
    value: float  # Of `obs`, in reward units.
    uncertainty: float  # Of this step, from 0 to 1.


class _PredictedStep(NamedTuple):
    action_index: PerHead
    reward: Scalar
    uncertainty: Scalar
    terminated: Scalar
    observation: MaskedObservation  # The next one.


def predict_rollout(blueprint: Blueprint, rates: Rates, state: State, frame: Frame) -> jax.Array:
    """Return one row per step: is_valid, reward, value, uncertainty, action, next observation."""
    learner = state.learner
    basis = policy.precompute_basis(blueprint, learner)
    encode = functools.partial(policy.encode_observation, blueprint, learner, basis)
    Carry = tuple[EncodedObservation, Scalar, Scalar]  # noqa: N806

    def take_step(carry: Carry, length: Scalar) -> tuple[Carry, jax.Array]:
        encoded, total_uncertainty, is_valid = carry
        key, steps = chance.fold(state.key, length), []
        if learner.approximator is not None:
            steps.append(_predict_by_network(blueprint, learner, basis, encoded, key))
        if learner.table is not None:
            steps.append(_predict_by_table(blueprint, learner, encoded, key))
        is_exact = jnp.asarray(policy.uses_table(blueprint, learner, encoded.location))
        step = select_tree(is_exact, steps[-1], steps[0])
        total_uncertainty += jnp.where(
            is_exact, step.uncertainty, rollouts.compute_step_uncertainty(step.uncertainty)
        )
        encoded = encode(step.observation)
        value = policy.estimate_greedy(blueprint, learner, basis, encoded).value
        scalars = jnp.stack([is_valid, step.reward, value, step.uncertainty])
        sensor_values = blueprint.sensor_encoder.decode_observation(step.observation.vector)
        row = jnp.concatenate(
            [scalars, blueprint.heads.decode_action(step.action_index), sensor_values]
        )
        continues = (
            is_valid & ~step.terminated & rollouts.can_continue(rates, length, total_uncertainty)
        )
        return (encoded, total_uncertainty, continues), row

    start = encode(stepping.parse_query(blueprint, state, frame.observation, frame.mask))
    lengths = 1 + jnp.arange(rollouts.MAX_ROLLOUT_LENGTH, dtype=jnp.int32)
    return jax.lax.scan(take_step, (start, jnp.float32(0), jnp.bool_(True)), lengths)[1]


def _predict_by_network(
    blueprint: Blueprint, learner: LearnerState, basis: Any, encoded: EncodedObservation, key: Key
) -> _PredictedStep:
    assert learner.approximator is not None
    normalizer, critic, _, planner, *_ = learner.approximator
    assert planner is not None
    heads, inputs = blueprint.heads, encoded.inputs[None]
    estimates, (counts,) = actor_critic.compute_estimates(
        blueprint, critic, critic.averaged, normalizer, basis, inputs
    )
    prior = policy.compute_prior(blueprint, learner.approximator, encoded)
    action_index = heads.select_greedy(
        estimates.advantages[0, EXTRINSIC] + prior, encoded.observation.action_mask
    )
    layers = dynamics.get_layout(blueprint).codec.unpack(planner.model.network.parameters)
    outputs = dynamics.apply_network(blueprint, layers, normalizer, inputs, action_index[None])
    prediction = dynamics.build_prediction(
        blueprint, planner.model, learner.statistics, inputs, outputs, key[None]
    )
    next_inputs, action_mask, reward, smooth_probability, *_ = (rows[0] for rows in prediction)
    vector = normalization.denormalize_inputs(blueprint.encoder, normalizer, next_inputs)
    # A dimension that has never varied has no scale to denormalise with.
    has_varied = blueprint.encoder.scatter_continuous(normalizer.scale == 0) == 0
    vector = jnp.where(has_varied, vector, encoded.observation.vector)
    uncertainty = intrinsic_reward.compute_uncertainty(
        blueprint, counts, heads.compute_action_weights(action_index)
    )
    return _PredictedStep(
        action_index,
        reward,
        uncertainty,
        smooth_probability < 0.5,
        MaskedObservation(vector, action_mask),
    )


def _predict_by_table(
    blueprint: Blueprint, learner: LearnerState, encoded: EncodedObservation, key: Key
) -> _PredictedStep:
    assert learner.table is not None
    heads, unit_index = blueprint.heads, encoded.location.unit_index
    action_mask = heads.get_joint_mask(encoded.observation.action_mask)
    action, _ = value_table.select_greedy(learner.table, unit_index, action_mask)
    scores = jax.nn.one_hot(action, heads.joint_action_count, dtype=jnp.float32)
    step = value_iteration.sample_step(learner.table, unit_index, scores, action_mask, key)
    joint_options = jax.vmap(heads.get_selection_mask)(jnp.asarray(heads.joint_action_indices))
    next_action_mask = (learner.table.action_mask[step.successor][:, None] * joint_options).any(0)
    vector = blueprint.features.get_center(learner.units, step.successor)
    observation = MaskedObservation(vector, next_action_mask | ~next_action_mask.any())
    action_index = jnp.asarray(heads.joint_action_indices)[step.action]
    return _PredictedStep(action_index, step.reward, step.uncertainty, step.terminated, observation)


@functools.lru_cache(maxsize=16)
def compile_rollout_query(program: Program) -> Any:
    """Compile `predict_rollout` as a function of an agent's state buffers and input array."""

    def run_query(buffers: Buffers, inputs: jax.Array) -> jax.Array:
        blueprint: Any = program.blueprint
        state = program.packing.unpack(buffers)
        return predict_rollout(
            blueprint, program.unpack_rates(inputs), state, program.unpack_frame(inputs)
        )

    examples = program.packing.zeros(), np.zeros(program.sizes.rates_slice.stop, np.float32)
    static = program.blueprint, program.sizes
    compiled = aot.compile_functions(
        [aot.CompileRequest(run_query, examples)], source=predict_rollout, static=static
    )
    return compiled.functions[0]
