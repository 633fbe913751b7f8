"""Action selection over the last axis of `scores`, among the actions where `mask` is True."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from verve_py.core import chance
from verve_py.core.arrays import PerAction
from verve_py.core.reductions import argmax, reduce_max


def get_best_score(scores: jax.Array, mask: ArrayLike = True) -> jax.Array:
    """Return the maximum score of a legal action."""
    return reduce_max(jnp.where(mask, scores, -jnp.inf))


def select_greedy(scores: jax.Array, mask: ArrayLike = True) -> jax.Array:
    """Return the index of the best legal action; the first one in a tie."""
    return argmax(jnp.where(mask, scores, -jnp.inf))


def sample_softmax(
    scores: jax.Array, mask: ArrayLike, *, temperature: ArrayLike, noise: jax.Array
) -> jax.Array:
    """Sample from softmax(scores / temperature), given one uniform `noise` sample per action.

    This is the Gumbel-max trick. At temperature 0 it is greedy, with ties broken at random.
    """
    relative_scores = scores - get_best_score(scores, mask)[..., None]
    logits = jnp.where(relative_scores < 0, relative_scores / temperature, 0.0)
    return select_greedy(logits - jnp.log(-jnp.log(noise)), mask)


def sample_epsilon_greedy(
    scores: PerAction, mask: ArrayLike, *, epsilon: ArrayLike, key: chance.Key
) -> jax.Array:
    """Sample uniformly from the legal actions with probability `epsilon`, else from the best."""
    # Every sample is one random word times its own odd multiplier. Integers are also compared
    # without the branches that the CPU would mispredict.
    counters: Any = np.arange(1, len(scores) + 2, dtype=np.uint32)  # NumPy keeps them constant.
    # On Windows, NumPy's operators return `uintc`, whose scalars JAX rejects.
    multipliers = (chance.hash_uint32(counters) | 1).astype(np.uint32)
    random_bits = chance.fold(key, 0)
    explore_sample = (random_bits * multipliers[-1] >> 8).astype(jnp.int32)
    should_explore = explore_sample < jnp.asarray(epsilon) * 2**24
    is_candidate = ((scores == get_best_score(scores, mask)) | should_explore) & jnp.asarray(mask)
    priorities: jax.Array = (random_bits * multipliers[:-1] | 1) * is_candidate
    return priorities.argmax().astype(jnp.int32)


def compute_epsilon_greedy_probs(
    scores: jax.Array, mask: ArrayLike, *, epsilon: ArrayLike
) -> jax.Array:
    """Return the probability that `sample_epsilon_greedy` selects each action."""
    is_legal = jnp.broadcast_to(mask, scores.shape).astype(scores.dtype)
    is_best = is_legal * (scores == get_best_score(scores, mask)[..., None])
    uniform_probs, greedy_probs = (
        weights / weights.sum(axis=-1, keepdims=True) for weights in (is_legal, is_best)
    )
    return greedy_probs + jnp.asarray(epsilon)[..., None] * (uniform_probs - greedy_probs)
