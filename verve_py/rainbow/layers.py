"""Dense and noisy layers, in the forms that XLA compiles well on a CPU."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import ArrayLike

from verve_py.core import chance
from verve_py.core.chance import Key
from verve_py.xla.barrier import prevent_fusion

_INITIAL_SIGMA = 0.5
# The learning rate of sigma relative to the weights'. At 1, the noise vanishes in 2,000 updates.
_SIGMA_LEARNING_RATE_SCALE = 0.05


@jax.custom_vjp
def _multiply_small_batch(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    return inputs @ kernel


def _compute_cotangents(operands: Any, cotangent: jax.Array) -> tuple[jax.Array, jax.Array]:
    # Transposing the small batch is several times cheaper than transposing the kernel.
    inputs, kernel = operands
    cotangent = prevent_fusion(cotangent)
    return prevent_fusion(
        prevent_fusion(kernel @ prevent_fusion(cotangent.T)).T
    ), inputs.T @ cotangent


_multiply_small_batch.defvjp(
    lambda inputs, kernel: (inputs @ kernel, (inputs, kernel)), _compute_cotangents
)

Dense = partial(
    nn.Dense, dot_general=lambda inputs, kernel, *_, **__: _multiply_small_batch(inputs, kernel)
)


class Noise(NamedTuple):
    key: Key
    scale: ArrayLike = 1.0

    def fold_in(self, index: int) -> "Noise":
        return self._replace(key=chance.fold(self.key, index))

    def sample_signs(self, shape: tuple[int, ...]) -> jax.Array:
        # Rademacher samples are far cheaper than Gaussian ones, and their sum is near Gaussian.
        samples = chance.uniform(prevent_fusion(self.key), shape) - 0.5
        return prevent_fusion(jnp.copysign(jnp.float32(self.scale), samples))


class NoisyDense(nn.Module):
    """A layer with learned, factorised noise on its weights (Fortunato et al. 2018).

    Sigma is factorised too, into one factor for each input and one for each output. Each row of a
    batch then gets independent noise at the cost of one sum. With `noise=None` it is deterministic.
    """

    features: int

    @nn.compact
    def __call__(self, inputs: jax.Array, noise: Noise | None) -> jax.Array:
        mean: jax.Array = Dense(self.features, name="mean")(inputs)
        if noise is None:
            return mean
        input_count = inputs.shape[1]
        input_sigma, output_sigma = (
            1
            + _SIGMA_LEARNING_RATE_SCALE
            * self.param(name, nn.initializers.zeros, size, jnp.float32)
            for name, size in (("input_sigma", input_count), ("output_sigma", self.features))
        )
        signs = noise.sample_signs((len(inputs), input_count + self.features))
        scale = _INITIAL_SIGMA / math.sqrt(input_count)
        input_noise = (inputs * signs[:, :input_count]) @ input_sigma * scale
        return mean + input_noise[:, None] * signs[:, input_count:] * output_sigma
