"""Rollouts in the learned model, as in Dyna (Sutton 1990). Each update advances them one step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.model.dynamics import Prediction
from verve_py.agent.settings import Rates
from verve_py.features.representation import Inputs
from verve_py.xla.kernels import select_tree

ROLLOUT_COUNT = 64
# What a predicted step adds to a rollout's uncertainty: a minimum, since the model's errors
# compound, and more for a rarely taken action. A limit of 1 allows 6 to 14 steps.
MIN_STEP_UNCERTAINTY = 0.075
COUNT_UNCERTAINTY_WEIGHT = 0.1
MAX_ROLLOUT_LENGTH = 10  # Of a table's rollout, whose known steps add nothing, and of a query.


class Rollouts(NamedTuple):
    """One entry per rollout."""

    inputs: Inputs
    action_mask: jax.Array
    uncertainty: jax.Array  # Summed over its steps, and 0 once it has ended.


def init_rollouts(blueprint: Blueprint) -> Rollouts:
    zeros = jnp.zeros(ROLLOUT_COUNT, jnp.float32)
    inputs = jnp.zeros((ROLLOUT_COUNT, blueprint.encoder.input_count), jnp.float32)
    return Rollouts(inputs, jnp.ones((ROLLOUT_COUNT, blueprint.heads.action_count), bool), zeros)


def restart_rollouts(rollouts: Rollouts, inputs: Inputs, action_mask: jax.Array) -> Rollouts:
    """Restart the rollouts that have ended from `inputs` and `action_mask`."""
    restarted = Rollouts(inputs, action_mask, jnp.zeros_like(rollouts.uncertainty))
    return jax.vmap(select_tree)(rollouts.uncertainty > 0, rollouts, restarted)


def can_continue(rates: Rates, length: jax.Array, uncertainty: jax.Array) -> jax.Array:
    """Return whether a rollout in a table or a query may take another step."""
    return (length < MAX_ROLLOUT_LENGTH) & jnp.less(uncertainty, rates.uncertainty_limit)


def compute_step_uncertainty(count_uncertainty: jax.Array) -> jax.Array:
    """Return what a step adds. A network generalises, so counts weigh less than in a table."""
    return MIN_STEP_UNCERTAINTY + COUNT_UNCERTAINTY_WEIGHT * count_uncertainty


def advance_rollouts(
    rates: Rates,
    rollouts: Rollouts,
    prediction: Prediction,
    count_uncertainty: jax.Array,
    uniform_samples: jax.Array,
) -> Rollouts:
    """Take the predicted step. A rollout also ends when a jump or a termination is sampled."""
    uncertainty = rollouts.uncertainty + compute_step_uncertainty(count_uncertainty)
    continues = (uncertainty < rates.uncertainty_limit) & (
        uniform_samples < prediction.smooth_probability
    )
    return Rollouts(prediction.next_inputs, prediction.next_action_mask, uncertainty * continues)
