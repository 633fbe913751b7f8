"""A count-based novelty bonus, from a kernel estimate of visits among the recent frames.

Frames are compared by random projections, as in the episodic memory of Badia et al. (2020). In
procedurally generated levels this rewards covering each one, and in a fixed world it decays.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.averages import compute_ema_rate, lerp
from verve_py.core.chance import Key

# The intrinsic return if every frame is new, as a fraction of the span of the support.
MAX_INTRINSIC_RETURN = 0.3
CAPACITY = 2048

_EMBEDDING_SIZE = 16
_BANDWIDTH = 0.1  # Of the kernel, as a fraction of `mean_step_distance`.


class NoveltyBuffer(NamedTuple):
    directions: jax.Array  # (embedding, features): the random projection.
    embeddings: jax.Array  # (embedding, capacity)
    mean_step_distance: Scalar  # The mean squared distance between consecutive embeddings.
    cursor: Scalar
    size: Scalar


def init_buffer(feature_count: int, key: Key) -> NoveltyBuffer:
    shape = _EMBEDDING_SIZE, feature_count
    directions = (2 * chance.uniform(key, shape) - 1) / math.sqrt(max(feature_count, 1))
    embeddings = jnp.zeros((_EMBEDDING_SIZE, CAPACITY), jnp.float32)
    return NoveltyBuffer(directions, embeddings, jnp.float32(0), jnp.int32(0), jnp.int32(0))


def record_visit(buffer: NoveltyBuffer, features: jax.Array) -> tuple[NoveltyBuffer, Scalar]:
    """Store a frame's `features`. Also returns its novelty, 1 / (1 + visit count)²."""
    embedding = buffer.directions @ features
    # Written before they are read, or XLA would copy them.
    embeddings = buffer.embeddings.at[:, buffer.cursor].set(embedding)
    distances = jnp.ones(_EMBEDDING_SIZE, jnp.float32) @ jnp.square(embeddings - embedding[:, None])
    mean_step_distance = lerp(
        buffer.mean_step_distance, distances[buffer.cursor - 1], compute_ema_rate(buffer.size, 0)
    )
    slots = np.arange(CAPACITY, dtype=np.int32)
    is_other = (slots < buffer.size) & (slots != buffer.cursor)
    visit_count = jnp.sum(
        is_other * jnp.exp(-distances / (_BANDWIDTH * mean_step_distance + 1e-12))
    )
    cursor, size = (buffer.cursor + 1) % CAPACITY, jnp.minimum(buffer.size + 1, CAPACITY)
    buffer = NoveltyBuffer(buffer.directions, embeddings, mean_step_distance, cursor, size)
    return buffer, 1 / (1 + visit_count) ** 2
