"""The dynamics model: a network that predicts the outcome of an action in any state.

It separates three outcomes. A *smooth* step is a small change, learned with a Huber loss. A *jump*
is a discontinuity that this regression cannot fit, such as a respawn or a bounce, and has a
regression of its own. A *termination* ends the episode.
"""

from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.parameters import ParameterLayout, Trainable, apply_gradients
from verve_py.agent.record_codec import RecordCodec, describe_floats
from verve_py.agent.transitions import Statistics, Transition
from verve_py.core import chance, pace
from verve_py.core.arrays import PerAction, Scalar
from verve_py.core.averages import lerp
from verve_py.core.chance import Key
from verve_py.core.reductions import reduce_max, reduce_sum
from verve_py.features import normalization, proximity
from verve_py.features.normalization import MAX_INPUT, ONE_HOT_SCALE, Normalizer
from verve_py.features.representation import Inputs
from verve_py.xla.kernels import map_row_blocks

WIDTH = 64
MAX_DIRECT_INPUTS = 128  # The linear path's cost is quadratic in the inputs.
ACTION_SCALE = 1.5
LOGIT_SCALE = 2.0
EVENT_PRIOR = -3.5  # The initial log odds of a jump or a termination.
JUMP_ERROR = 4.0  # A residual of this many mean changes is a jump.
REWARDED_JUMP_FACTOR = 0.3
JUMP_SCALE = 8.0  # The unit of `Outputs.jump_change`, in mean changes.
REVERSION_PRIOR = 0.5
HUBER_DELTA = 0.3
MIN_CHANGE_SCALE = 0.01
LEARNING_RATE = 0.007
MIN_LEARNING_RATE = 3e-4
WEIGHT_DECAY = 0.01
EVENT_WEIGHT = 2.0  # Of the losses of an event's probability and value.
JUMP_CHANGE_WEIGHT = 0.1  # Lets a predictable jump become a smooth step.
STALENESS_SCALE = 0.3
STALENESS_STEPS = 1000.0


class Model(NamedTuple):
    network: Trainable
    mean_change: jax.Array  # The scale of a step's change in each continuous input.


class Outputs(NamedTuple):
    """The network's outputs, each scaled to about 1."""

    change: jax.Array
    jump_change: jax.Array
    reward: Scalar
    event_logit: Scalar  # Of a jump or a termination.
    termination_logit: Scalar  # Given an event.
    jump_reward: Scalar
    jump_value_offset: Scalar  # For this and the next, see `predict_jump_correction`.
    jump_reversion: Scalar
    terminal_reward: Scalar
    log_duration: Scalar  # Relative to the mean interval, and 0 within its jitter.
    masked_probability: PerAction


class Prediction(NamedTuple):
    """One entry per row, with rewards in the environment's units."""

    next_inputs: Inputs  # After a smooth step.
    next_action_mask: jax.Array
    reward: jax.Array  # The mean over the three outcomes.
    smooth_probability: jax.Array
    jump_probability: jax.Array
    jump_inputs: Inputs  # The median next inputs after a jump.
    duration: jax.Array  # In seconds.


class Labels(NamedTuple):
    """The supervised targets of real transitions."""

    change: jax.Array
    is_smooth: jax.Array
    is_jump: jax.Array


def get_output_codec(blueprint: Blueprint) -> RecordCodec[Outputs]:
    change, masked_probability = (
        describe_floats(blueprint.encoder.input_count),
        describe_floats(blueprint.heads.action_count),
    )
    return RecordCodec(Outputs(change, change, *[describe_floats()] * 8, masked_probability))  # type: ignore[call-arg]


@cache
def get_layout(blueprint: Blueprint) -> ParameterLayout:
    from verve_py.agent.networks import MultilayerPerceptron  # A cached start does not need flax.

    input_size = blueprint.encoder.input_count + blueprint.heads.encoded_size + 2
    feature_count = proximity.count_features(blueprint.encoder)
    output_count = get_output_codec(blueprint).width
    network = MultilayerPerceptron(WIDTH, output_count, MAX_DIRECT_INPUTS, feature_count)
    return ParameterLayout(network, input_size + feature_count)


def init_model(blueprint: Blueprint, key: Key) -> Model:
    mean_change = jnp.zeros(blueprint.encoder.continuous_count, jnp.float32)
    network = get_layout(blueprint).init_trainable(key, bias_stds={"first": 0.5, "second": 0})
    return Model(network, mean_change)


def apply_network(
    blueprint: Blueprint,
    layers: Any,
    normalizer: Normalizer,
    inputs: Inputs,
    action_indices: jax.Array,
    context: jax.Array | None = None,
) -> Outputs:
    """Run the network. Without `context`, predict a step of mean duration at the present time."""
    network = get_layout(blueprint).network

    def apply_block(block: jax.Array) -> jax.Array:
        inputs, action_indices, context = jnp.split(
            block, [blueprint.encoder.input_count, block.shape[1] - 2], axis=1
        )
        actions = ACTION_SCALE * jax.vmap(blueprint.heads.encode_action)(action_indices)
        rows = jnp.hstack([inputs, actions, context])
        features = proximity.append_features(blueprint.encoder, normalizer, rows)
        return jnp.asarray(network.apply({"params": layers}, features))

    context = jnp.zeros((len(inputs), 2), jnp.float32) if context is None else context
    outputs = map_row_blocks(apply_block, jnp.hstack([inputs, action_indices, context]))
    codec = get_output_codec(blueprint)
    return jax.vmap(codec.unpack)(outputs[:, : codec.width])


def encode_context(relative_duration: jax.Array, age: jax.Array) -> jax.Array:
    """Encode duration and `age`, which lets the model fit the present in a nonstationary task."""
    staleness = STALENESS_SCALE * (1 - jnp.exp(-age / STALENESS_STEPS))
    # Only jitter is an input, or the cost of a long action would be attributed to its duration.
    jitter = (relative_duration - 1) * pace.is_usual_interval(relative_duration)
    return jnp.stack([jitter, staleness], axis=1)


def get_change_scale(blueprint: Blueprint, model: Model) -> jax.Array:
    one_hot_count = blueprint.encoder.input_count - blueprint.encoder.continuous_count
    scale = model.mean_change + MIN_CHANGE_SCALE
    return jnp.pad(scale, (0, one_hot_count), constant_values=ONE_HOT_SCALE / 2)


def update_change_scale(model: Model, changes: jax.Array, update_count: Scalar) -> Model:
    magnitudes = (
        jnp.abs(changes[:, : len(model.mean_change)]).mean(0) * normalization.DEVIATION_TO_STD
    )
    rate = normalization.compute_update_rate(update_count)
    return model._replace(mean_change=lerp(model.mean_change, magnitudes, rate))


def build_prediction(
    blueprint: Blueprint,
    model: Model,
    statistics: Statistics,
    inputs: Inputs,
    outputs: Outputs,
    keys: Key,
) -> Prediction:
    """Decode `outputs`. Rows with equal `keys` share the random numbers for discrete sensors."""
    encoder = blueprint.encoder

    def sample_digits(probabilities: jax.Array, key: Key) -> jax.Array:
        # The argmax of p / Exp(1) samples from p. Small values are regression error.
        scores = probabilities / -jnp.log(chance.uniform(key, probabilities.shape))
        return encoder.select_digits(jnp.where(probabilities > 0.15, scores, probabilities * 1e-3))

    def apply_change(change: jax.Array) -> Inputs:
        predicted = inputs + change * get_change_scale(blueprint, model)
        continuous, one_hot = jnp.split(predicted, [encoder.continuous_count], axis=1)
        if encoder.digits:
            one_hot = ONE_HOT_SCALE * jax.vmap(sample_digits)(one_hot / ONE_HOT_SCALE, keys)
        return jnp.hstack([jnp.clip(continuous, -MAX_INPUT, MAX_INPUT), one_hot])

    event = jax.nn.sigmoid(LOGIT_SCALE * outputs.event_logit + EVENT_PRIOR)
    termination = event * jax.nn.sigmoid(LOGIT_SCALE * outputs.termination_logit)
    event_reward = (event - termination) * outputs.jump_reward
    event_reward += termination * outputs.terminal_reward
    smooth_reward = (1 - event) * outputs.reward * statistics.reward_scale
    return Prediction(
        next_inputs=apply_change(outputs.change),
        next_action_mask=outputs.masked_probability < 0.5,
        reward=smooth_reward + event_reward * statistics.max_abs_reward,
        smooth_probability=1 - event,
        jump_probability=event - termination,
        jump_inputs=apply_change(outputs.jump_change * _get_jump_scale(blueprint)),
        duration=statistics.mean_interval * jnp.exp(outputs.log_duration),
    )


def predict_jump_correction(outputs: Outputs, value_deviations: jax.Array) -> jax.Array:
    """Return what to add to the discounted value of `jump_inputs`, in the critic's units.

    A random jump's mean value is not that of its median state. It reverts to the mean over states,
    by a learned fraction of `value_deviations`. Without that term, a state that predicts a jump to
    itself would accumulate the model's error without bound.
    """
    reversion = REVERSION_PRIOR + outputs.jump_reversion
    return outputs.jump_value_offset - reversion * value_deviations


def label_transitions(
    blueprint: Blueprint,
    model: Model,
    statistics: Statistics,
    outputs: Outputs,
    transition: Transition,
    changes: jax.Array,
) -> Labels:
    change = changes / get_change_scale(blueprint, model)
    residuals = jnp.abs(outputs.change - change)[:, : blueprint.encoder.continuous_count]
    # An unexpected reward lowers the threshold, to detect a respawn at a nearby state.
    has_reward_error = jnp.abs(outputs.reward - transition.reward / statistics.reward_scale) > 2
    has_large_residual = reduce_max(residuals) > JUMP_ERROR * jnp.where(
        has_reward_error, REWARDED_JUMP_FACTOR, 1
    )
    return Labels(
        change,
        ~has_large_residual & ~transition.terminated,
        has_large_residual & ~transition.terminated,
    )


def compute_loss(
    blueprint: Blueprint,
    statistics: Statistics,
    outputs: Outputs,
    transition: Transition,
    labels: Labels,
    *,
    value_deviations: jax.Array,
    jump_corrections: jax.Array,
) -> Scalar:
    """Return the mean loss over a batch of real transitions."""
    is_continuous = blueprint.encoder.is_continuous_input

    def compute_change_loss(errors: jax.Array) -> jax.Array:
        # A squared loss makes the one-hot outputs probabilities.
        huber_losses = optax.huber_loss(errors, delta=HUBER_DELTA) / HUBER_DELTA
        return reduce_sum(jnp.where(is_continuous, huber_losses, errors**2 / 2))

    change_loss = compute_change_loss(outputs.change - labels.change)
    reward_loss = (outputs.reward - transition.reward / statistics.reward_scale) ** 2
    event_reward = transition.reward / statistics.max_abs_reward
    # The jump reward is output in units of the largest reward; this rescales its error.
    reward_weight = jnp.maximum(4, (statistics.max_abs_reward / statistics.reward_scale) ** 2)
    jump_loss = reward_weight * (outputs.jump_reward - event_reward) ** 2
    jump_loss += JUMP_CHANGE_WEIGHT * change_loss
    jump_loss += compute_change_loss(
        outputs.jump_change - labels.change / _get_jump_scale(blueprint)
    )
    predicted_corrections = predict_jump_correction(outputs, value_deviations)
    jump_loss += EVENT_WEIGHT * optax.huber_loss(predicted_corrections, jump_corrections)
    relative_duration = jnp.maximum(transition.duration / statistics.mean_interval, 0.01)
    log_duration = jnp.log(relative_duration) * ~pace.is_usual_interval(relative_duration)

    def compute_cross_entropy(logits: jax.Array, targets: jax.Array) -> jax.Array:
        loss = optax.sigmoid_binary_cross_entropy(logits, targets.astype(jnp.float32))
        return EVENT_WEIGHT * jnp.asarray(loss)

    is_event, terminated = ~labels.is_smooth, transition.terminated
    losses: jax.Array = (
        labels.is_smooth * (change_loss + reward_loss)
        + labels.is_jump * jump_loss
        + ~terminated * (outputs.log_duration - log_duration) ** 2
        + terminated * 4 * (outputs.terminal_reward - event_reward) ** 2
        + compute_cross_entropy(LOGIT_SCALE * outputs.event_logit + EVENT_PRIOR, is_event)
        + is_event * compute_cross_entropy(LOGIT_SCALE * outputs.termination_logit, terminated)
        + ~terminated
        * reduce_sum((outputs.masked_probability - ~transition.after.action_mask) ** 2)
    )
    return losses.mean()


def update_network(
    blueprint: Blueprint, model: Model, gradients: Any, update_count: Scalar
) -> Model:
    network = apply_gradients(
        model.network,
        get_layout(blueprint).codec.pack(gradients),
        learning_rate=LEARNING_RATE * jax.lax.rsqrt(1 + update_count / 300) + MIN_LEARNING_RATE,
        weight_decay=WEIGHT_DECAY,
    )
    return model._replace(network=network)


def _get_jump_scale(blueprint: Blueprint) -> np.ndarray:
    return np.where(blueprint.encoder.is_continuous_input, JUMP_SCALE, 1).astype(np.float32)
