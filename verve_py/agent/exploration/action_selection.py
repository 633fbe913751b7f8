"""The behaviour policy: intrinsic advantages, epsilon-greedy selection and action noise."""

import jax
import jax.numpy as jnp

from verve_py.agent.actor_critic import EXTRINSIC, INTRINSIC
from verve_py.agent.blueprint import Blueprint
from verve_py.core import chance
from verve_py.core.arrays import PerAction, PerHead, Scalar
from verve_py.core.chance import Key

WARM_UP_STEPS = 30
MIN_EPSILON = 0.03
INITIAL_EPSILON = 0.05
TIE_NOISE = 1e-6
ACTION_NOISE = 0.05  # The standard deviation, as a fraction of a continuous head's range.


def combine_streams(advantages: jax.Array, curiosity_weight: Scalar) -> PerAction:
    if len(advantages) == 1:
        return advantages[EXTRINSIC]
    return advantages[EXTRINSIC] + curiosity_weight * advantages[INTRINSIC]


def compute_epsilon(update_count: Scalar) -> Scalar:
    """Return the probability that each head of a real action is random."""
    return jnp.where(
        update_count < WARM_UP_STEPS, 1, MIN_EPSILON + INITIAL_EPSILON / (1 + update_count / 500)
    )


def randomize_action(
    blueprint: Blueprint,
    action_index: PerHead,
    action_mask: PerAction,
    key: Key,
    *,
    epsilon: Scalar | float,
    noise_scale: Scalar | float,
) -> PerHead:
    """Perturb the continuous heads, and replace each head at random with probability `epsilon`."""
    heads = blueprint.heads
    first, second, uniform_samples = chance.uniform(chance.fold(key, 0), (3, len(heads)))
    noise = (first - second) * 6**0.5  # Triangular, with unit variance.
    perturbed = heads.perturb_action(action_index, noise_scale * ACTION_NOISE * noise)
    return jnp.where(
        uniform_samples < epsilon, heads.sample_uniform(action_mask, chance.fold(key, 1)), perturbed
    )
