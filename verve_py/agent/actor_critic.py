"""The actor-critic, which is linear in learned RBF features.

The actor outputs advantages (Baird 1993): Q(s, a) = V(s) + A(s, a) - A(s, greedy action). Each
output has an extrinsic stream, for the environment's reward, and an intrinsic one for curiosity.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.parameters import ParameterLayout, Trainable, apply_gradients
from verve_py.core import tables
from verve_py.core.arrays import Scalar
from verve_py.core.averages import lerp
from verve_py.core.chance import Key
from verve_py.features import proximity
from verve_py.features.normalization import Normalizer
from verve_py.features.representation import Inputs, Weights
from verve_py.xla.kernels import apply_if, map_row_blocks

EXTRINSIC, INTRINSIC = 0, 1
WIDTH = 128
VALUE_UNIT = 5.0  # The unit of the extrinsic outputs, as a multiple of the reward scale.
# Each rate starts at 1 + its boost times its final value, and the boost halves in `BOOST_UPDATES`.
LEARNING_RATE = 2.2e-4
LEARNING_RATE_BOOST = 18.0
TARGET_RATE = 0.06
TARGET_RATE_BOOST = 2.5
BOOST_UPDATES = 1000.0
AVERAGING_DIVISOR = 20.0  # The frozen policy averages the latest twentieth of the updates,
MIN_AVERAGING_RATE = 5e-4  # and at most 2,000 of them.
WEIGHT_DECAY = 0.03
INPUT_L1_DECAY = 0.04  # Lets each hidden unit drop the sensors that it does not need.


class ActorCritic(NamedTuple):
    online: Trainable
    target: jax.Array  # A fast moving average of the online parameters, for bootstrapping.
    averaged: jax.Array  # A slow one, for the frozen policy.
    value_unit: Scalar
    value_offset: Scalar
    value_spread: Scalar  # The mean absolute deviation of replayed states' values.
    reward_gap: Scalar  # The mean absolute effect of the action on the immediate reward.
    # Linear weights from a format-1 agent: the value, then the advantages, in reward units.
    local_weights: Weights
    local_updates_left: Scalar  # Updates until `local_weights` have decayed to 0 and are skipped.
    action_counts: Weights  # The count of each discrete action at each RBF unit.

    @property
    def has_local_weights(self) -> Scalar | bool:
        return self.local_updates_left > 0


class Estimates(NamedTuple):
    """Network outputs. An extrinsic value in reward units is value * value_unit + value_offset."""

    values: jax.Array  # (rows, streams)
    advantages: jax.Array  # (rows, streams, options)


@cache
def get_layout(blueprint: Blueprint) -> ParameterLayout:
    from verve_py.agent.networks import ActorCriticNetwork  # A cached start does not need flax.

    stream_count = blueprint.stream_count
    network = ActorCriticNetwork(WIDTH, stream_count, stream_count * blueprint.heads.action_count)
    encoder = blueprint.encoder
    return ParameterLayout(network, encoder.input_count + proximity.count_features(encoder))


def init_actor_critic(blueprint: Blueprint, key: Key) -> ActorCritic:
    online = get_layout(blueprint).init_trainable(key, bias_stds={"hidden": 0.5, "scores": 0})
    option_count, unit_count = blueprint.heads.action_count, blueprint.features.size
    return ActorCritic(
        online=online,
        target=online.parameters,
        averaged=online.parameters,
        value_unit=jnp.float32(1),
        value_offset=jnp.float32(0),
        value_spread=jnp.float32(0),
        reward_gap=jnp.float32(0),
        local_weights=jnp.zeros((1 + option_count, unit_count), jnp.float32),
        local_updates_left=jnp.float32(0),
        action_counts=jnp.zeros((option_count, unit_count), jnp.float32),
    )


def get_acting_parameters(actor_critic: ActorCritic, update_count: Scalar) -> jax.Array:
    """Return the behaviour policy's parameters, between the online and the averaged ones.

    Early in training the average explores more consistently; later the online parameters lag less.
    """
    return lerp(
        actor_critic.online.parameters, actor_critic.averaged, 0.5 / (1 + update_count / 3000)
    )


def apply_network(
    blueprint: Blueprint, layers: Any, normalizer: Normalizer, inputs: Inputs
) -> Estimates:
    features = proximity.append_features(blueprint.encoder, normalizer, inputs)
    outputs: Any = get_layout(blueprint).network.apply({"params": layers}, features)
    values, advantages = outputs
    advantages *= len(blueprint.heads) ** -0.5
    return Estimates(values, advantages.reshape(len(inputs), blueprint.stream_count, -1))


def count_visits(
    blueprint: Blueprint, actor_critic: ActorCritic, activations: jax.Array
) -> jax.Array:
    """Return (rows, options) kernel estimates of each action's count near each row's state."""
    return blueprint.features.sum_weights(actor_critic.action_counts, activations)[0]


def add_local_estimates(
    blueprint: Blueprint,
    actor_critic: ActorCritic,
    activations: jax.Array,
    network_estimates: Estimates,
) -> Estimates:
    def add_outputs(old: Estimates) -> Estimates:
        sums, totals = blueprint.features.sum_weights(actor_critic.local_weights, activations)
        outputs = sums / totals[:, None] / actor_critic.value_unit
        is_extrinsic = np.arange(blueprint.stream_count) == EXTRINSIC
        return Estimates(
            old.values + outputs[:, :1] * is_extrinsic,
            old.advantages + outputs[:, None, 1:] * is_extrinsic[:, None],
        )

    return apply_if(actor_critic.has_local_weights, add_outputs, network_estimates)


def compute_estimates(
    blueprint: Blueprint,
    actor_critic: ActorCritic,
    parameters: jax.Array,
    normalizer: Normalizer,
    basis: Any,
    inputs: Inputs,
) -> tuple[Estimates, jax.Array]:
    """Return the estimates under the network `parameters`, and the visit counts."""
    activations = blueprint.features.compute_activations(basis, inputs)
    network_estimates = apply_network(
        blueprint, get_layout(blueprint).codec.unpack(parameters), normalizer, inputs
    )
    estimates = add_local_estimates(blueprint, actor_critic, activations, network_estimates)
    return estimates, count_visits(blueprint, actor_critic, activations)


def compute_target_values(
    blueprint: Blueprint,
    actor_critic: ActorCritic,
    normalizer: Normalizer,
    basis: Any,
    inputs: Inputs,
    is_needed: jax.Array | None,
) -> jax.Array:
    """Return the target network's (rows, streams) state values for `inputs`.

    A row where `is_needed` is False gets an arbitrary value. None evaluates every row.
    """
    features, layers = blueprint.features, get_layout(blueprint).codec.unpack(actor_critic.target)
    is_extrinsic = np.arange(blueprint.stream_count) == EXTRINSIC

    def compute_network_values(block: Inputs) -> jax.Array:
        return apply_network(blueprint, layers, normalizer, block).values

    def compute_local_values(block: Inputs) -> jax.Array:
        activations = features.compute_activations(basis, block)
        sums, totals = features.sum_weights(actor_critic.local_weights[:1], activations)
        return sums / totals[:, None] / actor_critic.value_unit

    return apply_if(
        actor_critic.has_local_weights,
        lambda values: values + map_row_blocks(compute_local_values, inputs) * is_extrinsic,
        compute_network_values(inputs)
        if is_needed is None
        else tables.map_selected_rows(compute_network_values, inputs, is_needed),
    )


def rescale_values(
    blueprint: Blueprint, actor_critic: ActorCritic, reward_scale: Scalar
) -> ActorCritic:
    """Adopt `reward_scale`, preserving outputs in reward units (van Hasselt et al. 2016)."""
    layout, value_unit = get_layout(blueprint), VALUE_UNIT * reward_scale
    columns = {
        name: np.arange(layout.layers[name]["bias"].size) < count
        for name, count in (("values", 1), ("advantages", blueprint.heads.action_count))
    }
    is_extrinsic = layout.fill_vector({name: (item, item) for name, item in columns.items()}) > 0
    factors = jnp.where(is_extrinsic, actor_critic.value_unit / value_unit, 1)
    return actor_critic._replace(
        online=actor_critic.online._replace(parameters=actor_critic.online.parameters * factors),
        target=actor_critic.target * factors,
        averaged=actor_critic.averaged * factors,
        value_unit=value_unit,
    )


def update_network(
    blueprint: Blueprint, actor_critic: ActorCritic, gradients: Any, update_count: Scalar
) -> ActorCritic:
    """Take an optimiser step and update both averages. All rates decay with `update_count`."""
    boost = 1 / (1 + update_count / BOOST_UPDATES)
    learning_rate = LEARNING_RATE * (1 + LEARNING_RATE_BOOST * boost)
    layout = get_layout(blueprint)
    online = apply_gradients(
        actor_critic.online,
        layout.codec.pack(gradients),
        learning_rate=learning_rate,
        weight_decay=WEIGHT_DECAY,
        l1_decay=layout.fill_vector({"hidden": (INPUT_L1_DECAY, 0)}),
    )
    target_rate = TARGET_RATE * (1 + TARGET_RATE_BOOST * boost)
    averaging_rate = jnp.maximum(
        AVERAGING_DIVISOR / (update_count + AVERAGING_DIVISOR), MIN_AVERAGING_RATE
    )
    return actor_critic._replace(
        online=online,
        target=lerp(actor_critic.target, online.parameters, target_rate),
        averaged=lerp(actor_critic.averaged, online.parameters, averaging_rate),
    )


def update_spreads(actor_critic: ActorCritic, values: jax.Array, reward_gap: Any) -> ActorCritic:
    """Update the moving averages of the spread of extrinsic `values` and of `reward_gap`."""
    spread = jnp.abs(values - values.mean()).mean()
    return actor_critic._replace(
        value_spread=lerp(actor_critic.value_spread, spread, 0.02),
        reward_gap=lerp(actor_critic.reward_gap, reward_gap / actor_critic.value_unit, 0.02),
    )


def decay_local_weights(actor_critic: ActorCritic) -> ActorCritic:
    """Decay `local_weights` linearly to 0, so that the network learns the values they encode."""
    updates_left = actor_critic.local_updates_left
    weights = apply_if(
        updates_left >= 1, lambda old: old * (1 - 1 / updates_left), actor_critic.local_weights
    )
    return actor_critic._replace(
        local_weights=weights, local_updates_left=jnp.maximum(updates_left - 1, 0)
    )


def reset_unit(
    blueprint: Blueprint,
    actor_critic: ActorCritic,
    basis: Any,
    inputs: jax.Array,
    unit_index: Scalar,
) -> ActorCritic:
    """Initialise a new RBF unit with zero counts and the current local outputs at `inputs`."""
    features, write = blueprint.features, partial(jax.lax.dynamic_update_index_in_dim, axis=1)
    activations = features.compute_activations(basis, inputs[None])
    sums, totals = features.sum_weights(actor_critic.local_weights, activations)
    no_counts = jnp.zeros(blueprint.heads.action_count, jnp.float32)
    return actor_critic._replace(
        local_weights=write(actor_critic.local_weights, sums[0] / totals[0], unit_index),
        action_counts=write(actor_critic.action_counts, no_counts, unit_index),
    )
