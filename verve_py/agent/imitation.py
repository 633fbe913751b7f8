"""Imitation of demonstrated actions, as a prior on the actor that fades with the agent's own play.

A separate network is trained by behaviour cloning (Pomerleau 1989). Its log probabilities are added
to the advantages wherever an action is selected, so the critic evaluates the imitating policy and
never bootstraps from an action that was not demonstrated (Fujimoto et al. 2019). The networks
run only from the first demonstration until the prior has faded.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.agent import replay
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.parameters import ParameterLayout, Trainable, apply_gradients
from verve_py.agent.replay import ReplayBuffer
from verve_py.agent.transitions import Transition
from verve_py.core import chance, tables
from verve_py.core.arrays import PerAction, PerHead, Scalar
from verve_py.core.averages import compute_ema_rate, lerp
from verve_py.core.chance import Key
from verve_py.core.reductions import reduce_max, reduce_sum
from verve_py.features import proximity
from verve_py.features.normalization import Normalizer
from verve_py.features.representation import Inputs
from verve_py.xla.kernels import apply_if, keep_in_kernel

WIDTH = 128
BLOCK_ROWS = 32
DEMONSTRATION_ROWS = 2 * BLOCK_ROWS  # Per update.
LEARNING_RATE = 0.008
WEIGHT_DECAY = 0.02
L1_DECAY = 0.04  # Sparse weights generalise from the few episodes that a player demonstrates.
AVERAGING_RATE = 0.01
# A label's weight is its likelihood to this power. That slows the first fit, so it starts
# after `PLAIN_UPDATES`. The minimum keeps a changed demonstration policy learnable.
LIKELIHOOD_EXPONENT, PLAIN_UPDATES, MIN_LABEL_WEIGHT = 0.7, 2000, 0.05
LEVEL_STD = 0.6  # Of the Gaussian label of a continuous head, in levels.
# The weight of the prior, in the critic's units per nat, halves with each `FADE_STEPS`.
PRIOR_WEIGHT = 5.0
FADE_STEPS = 1000.0
MAX_FADE_COUNT = 16 * FADE_STEPS
RENEWAL_FACTOR = 0.9  # A demonstrated step multiplies `fade_count` by this.
# The fade reverses while the recent return is this fraction below the long-term one, unless the
# actor overrules the prior too rarely to be the cause.
RETURN_TOLERANCE, MIN_OVERRULE_RATE = 0.05, 0.01
RETURN_EMA_RATES = np.array([1e-3, 1e-4], np.float32)
MAX_PENALTY = 5.0  # In nats. A deterministic demonstrator's logits would grow without bound.
DEAD_ZONE = 1.0  # In nats, times `own_fraction`.


class Imitation(NamedTuple):
    network: Trainable
    averaged: jax.Array  # A moving average of the parameters.
    indices: jax.Array  # A ring of the replay indices of demonstrated transitions.
    cursor: Scalar  # Where the next index is written.
    size: Scalar
    fade_count: Scalar  # Steps of the agent's own play that have weakened the prior.
    own_fraction: Scalar  # Of the replay buffer, not demonstrated, at the latest demonstration.
    overrule_rate: Scalar  # Of replayed states whose greedy action is a nat below the prior's best.
    # Recent and long-term moving averages, one per entry of `RETURN_EMA_RATES`.
    mean_rewards: jax.Array
    termination_rates: jax.Array

    @property
    def weight(self) -> Scalar:
        return PRIOR_WEIGHT * jnp.exp(-math.log(2) / FADE_STEPS * self.fade_count)

    @property
    def is_active(self) -> Scalar:
        return (self.size > 0) | (self.fade_count < MAX_FADE_COUNT)


@cache
def get_layout(blueprint: Blueprint) -> ParameterLayout:
    from verve_py.agent.networks import MultilayerPerceptron  # A cached start does not need flax.

    feature_count = proximity.count_features(blueprint.encoder)
    network = MultilayerPerceptron(WIDTH, blueprint.heads.action_count, WIDTH, feature_count)
    return ParameterLayout(network, blueprint.encoder.input_count + feature_count)


def init_imitation(blueprint: Blueprint, key: Key) -> Imitation:
    network = get_layout(blueprint).init_trainable(key, bias_stds={"first": 0.5, "second": 0})
    indices = jnp.zeros(replay.get_capacity(blueprint), jnp.int32)
    zero, averages = jnp.int32(0), jnp.zeros(len(RETURN_EMA_RATES), jnp.float32)
    return Imitation(
        network=network,
        averaged=network.parameters,
        indices=indices,
        cursor=zero,
        size=zero,
        fade_count=jnp.float32(MAX_FADE_COUNT),
        own_fraction=jnp.float32(0),
        overrule_rate=jnp.float32(0),
        mean_rewards=averages,
        termination_rates=averages,
    )


def record_transition(
    imitation: Imitation,
    transition: Transition,
    buffer: ReplayBuffer,
    *,
    is_demonstration: Scalar,
    step_count: Scalar,
    discount: Scalar,
) -> Imitation:
    """Account for `transition`, which is about to be added to `buffer`."""
    capacity, cursor, size = len(imitation.indices), imitation.cursor, imitation.size
    replay_index = buffer.cursor
    # The slot at `cursor` is unused, or holds the oldest index, whose row is then `replay_index`.
    indices = tables.write_slice(imitation.indices, replay_index, cursor)
    is_evicted = (size > 0) & (indices[(cursor - size) % capacity] == replay_index)
    ema_rates = compute_ema_rate(step_count, RETURN_EMA_RATES)
    mean_rewards = lerp(imitation.mean_rewards, transition.reward, ema_rates)
    termination_rates = lerp(imitation.termination_rates, transition.terminated, ema_rates)
    recent, long_term = mean_rewards / (1 - discount * (1 - termination_rates))
    is_worse = recent < long_term - RETURN_TOLERANCE * jnp.abs(long_term)
    is_worse &= imitation.is_active & (imitation.overrule_rate > MIN_OVERRULE_RATE)
    faded = jnp.clip(imitation.fade_count + jnp.where(is_worse, -1, 1), 0, MAX_FADE_COUNT)
    size += is_demonstration - is_evicted.astype(jnp.int32)
    own_fraction = 1 - size / jnp.minimum(buffer.size + 1, capacity)
    return imitation._replace(
        indices=indices,
        cursor=(cursor + is_demonstration) % capacity,
        size=size,
        own_fraction=jnp.where(is_demonstration, own_fraction, imitation.own_fraction),
        fade_count=jnp.where(is_demonstration, RENEWAL_FACTOR * imitation.fade_count, faded),
        mean_rewards=mean_rewards,
        termination_rates=termination_rates,
    )


def compute_prior(
    blueprint: Blueprint,
    imitation: Imitation,
    normalizer: Normalizer,
    inputs: jax.Array,
    action_mask: PerAction,
) -> PerAction:
    """Return the term to add to the extrinsic advantages at one state: 0 with no demonstrations."""

    def evaluate_prior(_: PerAction) -> PerAction:
        layers = get_layout(blueprint).codec.unpack(imitation.averaged)
        (logits,) = _apply_network(blueprint, layers, normalizer, inputs[None])
        return _convert_to_prior(blueprint, imitation, logits, action_mask)

    return apply_if(imitation.is_active, evaluate_prior, jnp.zeros(action_mask.shape, jnp.float32))


def sample_indices(imitation: Imitation, key: Key) -> jax.Array:
    """Return the replay indices of `DEMONSTRATION_ROWS` random demonstrated transitions."""
    ages = chance.below(key, imitation.size, (DEMONSTRATION_ROWS,))
    return imitation.indices[(imitation.cursor - 1 - ages) % len(imitation.indices)]


def update_imitation(
    blueprint: Blueprint,
    imitation: Imitation,
    normalizer: Normalizer,
    *,
    inputs: Inputs,
    action_mask: jax.Array,
    demonstrated_actions: jax.Array,
) -> tuple[Imitation, jax.Array]:
    """Take one gradient step. Also return the prior of each row after the demonstrated ones.

    The first `DEMONSTRATION_ROWS` rows are demonstrated. The next block is a sample of the replay
    buffer, and is labelled uniform, so that a few corrections leave the prior flat elsewhere.
    """
    layout, row_count = get_layout(blueprint), len(inputs)
    labels = jnp.vstack(
        [
            jax.vmap(lambda action: _create_label(blueprint, action))(demonstrated_actions),
            action_mask[DEMONSTRATION_ROWS:].astype(jnp.float32),
        ]
    )
    block_indices = np.arange(row_count) // BLOCK_ROWS - DEMONSTRATION_ROWS // BLOCK_ROWS
    weights = (block_indices < 0) + (block_indices == 0) * imitation.own_fraction
    layers = layout.codec.unpack(imitation.network.parameters)
    update_count = imitation.network.optimizer.count.astype(jnp.float32)

    def differentiate_loss(logits: PerAction, label: PerAction, mask: PerAction) -> PerAction:
        """Return the gradient of each head's generalised cross entropy (Zhang and Sabuncu 2018).

        It discounts an improbable label, so the network does not memorise random actions.
        """
        probabilities = _normalize_heads(
            blueprint, mask * jnp.exp(_subtract_head_maximum(blueprint, logits, mask))
        )
        label = _normalize_heads(blueprint, label)
        likelihood = blueprint.heads.sum_within_heads(probabilities * label)
        weight = jnp.maximum(likelihood**LIKELIHOOD_EXPONENT, MIN_LABEL_WEIGHT)
        weight = jnp.where(update_count < PLAIN_UPDATES, 1, weight)
        # A demonstrated action that the mask forbids gives no label.
        return (
            (probabilities - label) * weight * (blueprint.heads.sum_within_heads(label * mask) > 0)
        )

    def add_block_gradients(gradients: jax.Array, block: Any) -> tuple[jax.Array, jax.Array]:
        inputs, labels, action_mask, weights = block
        logits, backpropagate = jax.vjp(
            lambda old: _apply_network(blueprint, old, normalizer, inputs), layers
        )
        errors = jax.vmap(differentiate_loss)(logits, labels, action_mask)
        (new,) = backpropagate(errors * weights[:, None] / DEMONSTRATION_ROWS)
        return gradients + layout.codec.pack(new), logits

    # A loop over blocks compiles the network once.
    blocks = jax.tree.map(
        lambda rows: rows.reshape(row_count // BLOCK_ROWS, BLOCK_ROWS, *rows.shape[1:]),
        (inputs, labels, action_mask, weights),
    )
    gradients, logits = jax.lax.scan(
        keep_in_kernel(add_block_gradients), jnp.zeros_like(imitation.averaged), blocks
    )
    learning_rate = LEARNING_RATE * jnp.maximum(jax.lax.rsqrt(1 + update_count / 1000), 0.1)
    network = apply_gradients(
        imitation.network,
        gradients,
        # The policy is constant once the last demonstration has left the replay buffer.
        learning_rate=learning_rate * (imitation.size > 0),
        weight_decay=WEIGHT_DECAY,
        l1_decay=layout.fill_vector(dict.fromkeys(layout.layers.keys() - {"last"}, (L1_DECAY, 0))),
    )
    averaging_rate = jnp.maximum(10 / (update_count + 10), AVERAGING_RATE)
    priors = jax.vmap(lambda *row: _convert_to_prior(blueprint, imitation, *row))(
        logits.reshape(action_mask.shape)[DEMONSTRATION_ROWS:], action_mask[DEMONSTRATION_ROWS:]
    )
    averaged = lerp(imitation.averaged, network.parameters, averaging_rate)
    return imitation._replace(network=network, averaged=averaged), priors


def update_overrule_rate(
    blueprint: Blueprint,
    imitation: Imitation,
    priors: jax.Array,
    advantages: jax.Array,
    action_mask: jax.Array,
) -> Imitation:
    """Each array has one row per replayed state. `advantages` are the extrinsic ones."""
    heads = blueprint.heads
    greedy = jax.vmap(heads.select_greedy)(advantages + priors, action_mask)
    greedy_priors = reduce_sum(priors * jax.vmap(heads.compute_action_weights)(greedy))
    rate = (greedy_priors < -imitation.weight).astype(jnp.float32).mean()
    return imitation._replace(overrule_rate=lerp(imitation.overrule_rate, rate, AVERAGING_RATE))


def _apply_network(
    blueprint: Blueprint, layers: Any, normalizer: Normalizer, inputs: Inputs
) -> jax.Array:
    features = proximity.append_features(blueprint.encoder, normalizer, inputs)
    logits = jnp.asarray(get_layout(blueprint).network.apply({"params": layers}, features))
    return logits[:, : blueprint.heads.action_count]


def _convert_to_prior(
    blueprint: Blueprint,
    imitation: Imitation,
    logits: PerAction,
    action_mask: PerAction,
) -> PerAction:
    # The dead zone keeps the network's noise from overruling the actor where the prior is flat.
    dead_zone = DEAD_ZONE * imitation.own_fraction
    penalties = _subtract_head_maximum(blueprint, logits, action_mask) + dead_zone
    return imitation.weight * jnp.clip(penalties, -MAX_PENALTY, 0)


def _create_label(blueprint: Blueprint, action_index: PerHead) -> PerAction:
    """Return unnormalised target probabilities: one-hot, or Gaussian for a continuous head.

    The log of a Gaussian is a parabola, so `select_greedy` recovers the action between levels.
    """
    heads = blueprint.heads
    stds = np.where(heads.continuous, LEVEL_STD, 0.01).astype(np.float32)[heads.head_indices]
    offsets = heads.index_in_head - heads.expand_to_actions(action_index)
    return jnp.exp(-0.5 * (offsets / stds) ** 2)


def _subtract_head_maximum(blueprint: Blueprint, logits: PerAction, mask: PerAction) -> PerAction:
    """Return `logits` relative to the largest legal one of their head, and 0 where illegal."""
    heads = blueprint.heads
    maxima = reduce_max(heads.group_by_head(jnp.where(mask, logits, -1e30), -1e30))
    return jnp.where(mask, logits - heads.expand_to_actions(maxima), 0)


def _normalize_heads(blueprint: Blueprint, values: PerAction) -> PerAction:
    return values / jnp.maximum(blueprint.heads.sum_within_heads(values), 1e-30)
