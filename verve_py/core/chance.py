"""A counter-based pseudorandom number generator (PRNG) with uint32 keys.

`jax.random` costs several microseconds per sample on a CPU, and its output depends on process-wide
flags. These functions fuse with the surrounding code and give the same output under any flags.
"""

import math
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

Key = Annotated[jax.Array, "uint32 ()"]

_GOLDEN_RATIO = np.uint32(0x9E3779B9)


def hash_uint32(bits: jax.Array) -> jax.Array:
    """Apply a bijection of uint32 in which each input bit affects every output bit.

    The shifts and multipliers are those of the finaliser of Appleby's MurmurHash3.
    """
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def fold(key: Key, number: ArrayLike) -> Key:
    """Derive an independent key for each `number`, like `jax.random.fold_in`."""
    return hash_uint32(key + (jnp.asarray(number).astype(jnp.uint32) + 1) * _GOLDEN_RATIO)


def create_key(seed: int | jax.Array) -> Key:
    """Return the key for a `seed` from 0 to 2**32 - 1."""
    return fold(jnp.asarray(seed, jnp.uint32), 0)


def uniform(key: Key, shape: tuple[int, ...] = ()) -> jax.Array:
    """Sample float32 values uniformly from the open interval (0, 1)."""
    counters = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return ((fold(key, counters) >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) / 2**23


def below(key: Key, limit: int | jax.Array, shape: tuple[int, ...] = ()) -> jax.Array:
    """Sample int32 values uniformly from 0 to `limit` - 1, like `jax.random.randint`.

    `limit` must be far below 2**23.
    """
    return (uniform(key, shape) * limit).astype(jnp.int32)
