"""Running averages and counters."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def lerp(start: ArrayLike, end: ArrayLike, fraction: ArrayLike) -> jax.Array:
    """Interpolate linearly: return `start + fraction * (end - start)`."""
    return jnp.asarray(start) + fraction * jnp.subtract(end, start)


def compute_ema_rate(count: jax.Array, min_rate: ArrayLike) -> jax.Array:
    """Return the step size of a moving average that has `count` samples.

    It is 1 / (count + 1), which gives the sample mean, until that falls to `min_rate`.
    """
    return jnp.maximum(1 / (count.astype(jnp.float32) + 1), min_rate)


def increment_count(count: jax.Array, amount: ArrayLike = 1) -> jax.Array:
    """Add 0 or 1 to an int32 `count`, which saturates instead of wrapping."""
    return count + jnp.asarray(amount, jnp.int32) * (count < 2**31 - 1)
