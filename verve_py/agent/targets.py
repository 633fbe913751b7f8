"""The inputs of one gradient update, and the TD targets that it trains the actor-critic on."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.agent import actor_critic
from verve_py.agent.actor_critic import EXTRINSIC
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.replay import Batch
from verve_py.agent.settings import Rates
from verve_py.agent.state import Approximator
from verve_py.agent.transitions import Statistics
from verve_py.core.arrays import Scalar
from verve_py.features import normalization
from verve_py.features.representation import Inputs

REPLAY_COUNT = 32  # The replayed rows of an update. They come before the imagined ones.


class UpdateContext(NamedTuple):
    """The values that are constant during one update."""

    blueprint: Blueprint
    rates: Rates
    statistics: Statistics
    approximator: Approximator
    basis: Any
    batch: Batch

    @property
    def update_count(self) -> Scalar:
        return self.approximator.update_count.astype(jnp.float32)

    @property
    def normalizer(self) -> normalization.Normalizer:
        return self.approximator.normalizer

    @property
    def discount(self) -> Scalar:
        return self.rates.compute_discount(self.statistics.mean_interval)

    def normalize_vectors(self, vectors: jax.Array) -> Inputs:
        encoder = self.blueprint.encoder
        return jax.vmap(partial(normalization.normalize_vector, encoder, self.normalizer))(vectors)

    def compute_next_values(self, inputs: Inputs, is_needed: jax.Array | None = None) -> jax.Array:
        """Return the target values, clipped to the feasible returns to prevent divergence."""
        critic, stream_count = self.approximator.actor_critic, self.blueprint.stream_count
        values = actor_critic.compute_target_values(
            self.blueprint, critic, self.normalizer, self.basis, inputs, is_needed
        )
        lower_bound, upper_bound = (
            (bound - critic.value_offset) / critic.value_unit
            for bound in self.statistics.get_return_bounds(self.discount)
        )
        is_extrinsic = np.arange(stream_count) == EXTRINSIC
        return jnp.where(is_extrinsic, jnp.clip(values, lower_bound, upper_bound), values)

    def compute_return(self, reward: jax.Array, discount: Any, next_value: Any) -> jax.Array:
        """Return the extrinsic Bellman backup, in the critic's units."""
        critic = self.approximator.actor_critic
        centered = reward - (1 - discount) * critic.value_offset
        return jnp.asarray(centered / critic.value_unit + discount * next_value)


class Targets(NamedTuple):
    action_weights: jax.Array  # (rows, options), of the action taken.
    returns: jax.Array  # (rows, streams)
    loss_weights: jax.Array | float = 1.0
    counterfactual_weights: jax.Array | None = None
    return_gaps: jax.Array | None = None  # Counterfactual return minus factual return.
    reward_gap: jax.Array | float = 0.0  # The mean absolute difference in immediate reward.
