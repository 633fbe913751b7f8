"""The Q-network: convolutions for each image, a layer for other sensors, then two noisy layers."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from verve_py.core import chance
from verve_py.core.chance import Key
from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.images import ImagePreprocessor
from verve_py.rainbow.layers import Noise, NoisyDense
from verve_py.rainbow.preprocessing import NetworkInputs
from verve_py.xla.barrier import prevent_fusion

Outputs = Annotated[jax.Array, "(batch, actions, atoms)"]


class ConvEncoder(nn.Module):
    """The convolutions for one image. Takes the frames of a stack, each as (batch, values).

    In the pixel order of `ImagePreprocessor` they are matrix products, whose gradients are several
    times faster on a CPU.
    """

    image: ImagePreprocessor
    filter_count: int

    @nn.compact
    def __call__(self, frames: Sequence[jax.Array]) -> jax.Array:
        image, batch_size = self.image, len(frames[0])
        if image.is_grid:  # One convolution, 4 cells wide with a stride of 2.
            shape = (batch_size, *(side // 2 for side in image.output_sides), -1)
            grid = prevent_fusion(
                jnp.concatenate([frame.reshape(shape) for frame in frames], axis=3)
            )
            corners = grid[:, :-1, :-1], grid[:, :-1, 1:], grid[:, 1:, :-1], grid[:, 1:, 1:]
            regions = prevent_fusion(jnp.concatenate(corners, axis=3)).reshape(
                -1, 4 * grid.shape[3]
            )
        else:  # Two, each with a stride as long as its kernel (van Hasselt et al. 2019).
            patches = sum(
                nn.Dense(self.filter_count // 2, use_bias=lag == 0, name=f"patches{lag}")(
                    frame.reshape(-1, image.patch_side**2 * image.channel_count)
                )
                for lag, frame in enumerate(frames)
            )
            patches = prevent_fusion(nn.relu(patches))
            regions = patches.reshape(-1, image.region_side**2 * patches.shape[1])
        return nn.relu(nn.Dense(self.filter_count, name="regions")(regions)).reshape(batch_size, -1)


class QNetwork(nn.Module):
    """Outputs the logits of each action's return distribution, or with one atom its value."""

    config: StaticConfig

    @nn.compact
    def __call__(
        self, inputs: NetworkInputs, noise: Noise | None = None
    ) -> tuple[Outputs, jax.Array]:
        """Also returns the hidden features."""
        config, settings = self.config, self.config.settings
        hidden_noise, head_noise = (
            noise.fold_in(layer) if noise and settings.noisy else None for layer in range(2)
        )
        encodings = [
            ConvEncoder(image, settings.width // 4, name=f"conv_encoder{index}")(frames)
            for index, (image, frames) in enumerate(zip(config.images, inputs.images, strict=True))
        ]
        if config.vector_sensors or not encodings:
            encodings.append(nn.relu(nn.Dense(settings.width, name="dense_encoder")(inputs.vector)))
        hidden = NoisyDense(settings.width, name="hidden")(jnp.hstack(encodings), hidden_noise)
        # Layer norm keeps bootstrapping stable at a high learning rate (Gallici et al. 2024).
        hidden = nn.relu(nn.LayerNorm(use_bias=False, use_scale=False)(hidden))
        stream_count = len(config.joint_actions) + settings.dueling
        outputs = NoisyDense(stream_count * config.atom_count, name="head")(hidden, head_noise)
        outputs = outputs.reshape(len(hidden), stream_count, config.atom_count)
        if settings.dueling:
            outputs = combine_streams(outputs[:, :1], outputs[:, 1:])
        return outputs, hidden


def combine_streams(value: jax.Array, advantages: Outputs) -> Outputs:
    """Return the dueling sum: `value` plus the mean-centred `advantages` (Wang et al. 2016)."""
    return value + advantages - advantages.mean(axis=1, keepdims=True)


def init_params(config: StaticConfig, inputs: NetworkInputs, key: Key) -> Any:
    """Sample parameters from `key` alone. Flax's initialisers also depend on JAX's global flags."""
    shapes = jax.eval_shape(lambda: QNetwork(config).init(jax.random.key(0), inputs, Noise(key)))
    leaves, structure = jax.tree.flatten_with_path(shapes["params"])

    def init_leaf(index: int, path: Any, shape: tuple[int, ...]) -> jax.Array:
        if path[-1].key != "kernel":
            return jnp.zeros(shape, jnp.float32)
        bound = 1 / math.sqrt(max(math.prod(shape[:-1]), 1))
        return bound * (2 * chance.uniform(chance.fold(key, index), shape) - 1)

    params = [init_leaf(index, path, leaf.shape) for index, (path, leaf) in enumerate(leaves)]
    return jax.tree.unflatten(structure, params)


@partial(jax.jit, static_argnums=0)  # So that an update traces it twice, not four times.
def apply_network_with_features(
    config: StaticConfig, params: Any, inputs: NetworkInputs, noise: Noise | None = None
) -> tuple[Outputs, jax.Array]:
    results: Any = QNetwork(config).apply({"params": params}, inputs, noise)
    outputs, features = results
    return outputs, features


def apply_network(
    config: StaticConfig, params: Any, inputs: NetworkInputs, noise: Noise | None = None
) -> Outputs:
    return jnp.asarray(apply_network_with_features(config, params, inputs, noise)[0])
