"""Discount factors for steps of variable duration."""

import jax
import jax.numpy as jnp

from verve_py.core.arrays import Scalar

DEFAULT_DT = 0.05  # Seconds per step when the caller gives no `dt`.


def compute_discount(seconds: Scalar, horizon: Scalar) -> jax.Array:
    """Return the discount factor exp(-seconds / horizon), capped below 1 to keep values finite."""
    return jnp.minimum(jnp.exp(-seconds / horizon), 0.99999)
