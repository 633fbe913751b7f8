"""Temporal-difference (TD) targets and errors, elementwise on one sample or on a batch."""

import jax
from jax.typing import ArrayLike


def compute_td_target(
    *, reward: jax.Array, discount: ArrayLike, next_value: jax.Array
) -> jax.Array:
    """Return the one-step backup (Bellman 1957). A zero `discount` marks termination."""
    return reward + discount * next_value


def compute_td_error(
    *, value: jax.Array, reward: jax.Array, discount: ArrayLike, next_value: jax.Array
) -> jax.Array:
    """Return the one-step TD target minus `value` (Sutton 1988)."""
    return compute_td_target(reward=reward, discount=discount, next_value=next_value) - value
