"""The flax modules of the actor-critic, the dynamics model and the imitation policy."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from verve_py.xla.kernels import tiled_matmul

GROUP_SIZE = 8
RBF_SHARPNESS = 1.5
RBF_GAIN = 2.0


class ActorCriticNetwork(nn.Module):
    """Outputs that are linear in groups of normalised RBFs on a learned embedding."""

    width: int
    value_count: int
    advantage_count: int

    @nn.compact
    def __call__(self, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        hidden = nn.relu(_standardize_rows(_create_dense("hidden", self.width)(inputs)))
        scores = _standardize_rows(_create_dense("scores", self.width)(hidden))
        features = RBF_GAIN * _normalize_groups(RBF_SHARPNESS * scores)
        values = _create_dense("values", _pad_size(self.value_count))(features)
        advantages = _create_dense("advantages", _pad_size(self.advantage_count))(features)
        return values[:, : self.value_count], advantages[:, : self.advantage_count]


class MultilayerPerceptron(nn.Module):
    """Two hidden layers. The columns after the first `output_count` are padding."""

    width: int
    output_count: int
    max_direct_inputs: int
    feature_count: int = 0  # Of the last inputs, which the skip connection omits.

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        hidden = _apply_hard_swish(_create_dense("first", self.width)(inputs))
        hidden = _apply_hard_swish(_create_dense("second", self.width)(hidden))
        outputs = _create_dense("last", _pad_size(self.output_count))(hidden)
        # A linear skip connection learns linear dynamics quickly.
        if (direct_count := inputs.shape[1] - self.feature_count) <= self.max_direct_inputs:
            outputs += _create_dense("direct", outputs.shape[1])(inputs[:, :direct_count])
        return outputs


def _create_dense(name: str, size: int) -> nn.Dense:
    # Only the initialiser's shape is used, and flax's default divides by a possible 0 inputs.
    return nn.Dense(
        size, kernel_init=nn.initializers.zeros, dot_general=_multiply_matrices, name=name
    )


def _pad_size(size: int) -> int:
    """Round `size` up to a whole number of SIMD registers."""
    return 8 * math.ceil(size / 8)


def _multiply_matrices(inputs: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    return tiled_matmul(inputs, kernel)


def _standardize_rows(rows: jax.Array) -> jax.Array:
    """Apply layer normalisation (Ba et al. 2016). Dot products beat XLA's reductions on speed."""
    averaging = jnp.full(rows.shape[1], 1 / rows.shape[1], jnp.float32)
    centered = rows - (rows @ averaging)[:, None]
    return centered * jax.lax.rsqrt(centered**2 @ averaging + 1e-6)[:, None]


@jax.custom_jvp[jax.Array]
def _normalize_groups(scores: jax.Array) -> jax.Array:
    """Apply a softmax per group, which equals normalised Gaussian RBFs of one shared width.

    Standardised scores are bounded, so the exponential cannot overflow.
    """
    activations = jnp.exp(scores)
    return activations * jnp.tile(1 / _sum_groups(activations), GROUP_SIZE)


@_normalize_groups.defjvp
def _differentiate_groups(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    features = _normalize_groups(*primals)
    weighted = features * tangents[0]
    return features, weighted - features * jnp.tile(_sum_groups(weighted), GROUP_SIZE)


def _sum_groups(rows: jax.Array) -> jax.Array:
    """Sum each group. Its members are strided, so this adds whole vectors."""
    first, *others = jnp.split(rows, GROUP_SIZE, axis=1)
    return sum(others, first)


def _apply_hard_swish(inputs: jax.Array) -> jax.Array:
    """Apply hard swish without the division that makes `jax.nn.hard_swish` slow."""
    return inputs * jnp.clip(inputs * (1 / 6) + 0.5, 0, 1)
