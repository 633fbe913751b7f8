"""A network's parameters as one vector, so that the optimiser makes one pass over them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from verve_py.agent.record_codec import RecordCodec
from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.chance import Key

_ADAM = optax.scale_by_adam(b2=0.99, eps=1e-7)


class Trainable(NamedTuple):
    parameters: jax.Array
    optimizer: Any


class ParameterLayout:
    """Converts between the vector and the parameter tree of the flax module `network`."""

    def __init__(self, network: nn.Module, input_size: int) -> None:
        self.network = network
        self.layers: Any = jax.eval_shape(
            lambda: network.init(jax.random.key(0), jnp.zeros((1, input_size), jnp.float32))
        )["params"]
        self.codec: RecordCodec[Any] = RecordCodec(self.layers)

    def init_trainable(self, key: Key, bias_stds: Mapping[str, float]) -> Trainable:
        """Give the layers named in `bias_stds` LeCun-uniform kernels, and set all others to 0.

        Uses this package's PRNG, since flax's samples depend on global JAX flags.
        """
        stds = self.fill_vector(
            {
                name: (max(len(self.layers[name]["kernel"]), 1) ** -0.5, bias_std)
                for name, bias_std in bias_stds.items()
            }
        )
        parameters = (2 * chance.uniform(key, stds.shape) - 1) * (math.sqrt(3) * stds)
        return Trainable(parameters, _ADAM.init(parameters))

    def fill_vector(self, values: Mapping[str, tuple[Any, Any]]) -> np.ndarray:
        """Return a vector filled from a (kernel, bias) pair per layer, and 0 for other layers."""
        vector = np.zeros(self.codec.width, np.float32)
        views = self.codec.get_views(vector)
        for name, (kernel, bias) in values.items():
            views[name]["kernel"][...], views[name]["bias"][...] = kernel, bias
        return vector


def apply_gradients(
    trainable: Trainable,
    gradients: jax.Array,
    *,
    learning_rate: Scalar,
    weight_decay: float,
    l1_decay: np.ndarray | float = 0.0,
) -> Trainable:
    """Take one AdamW step (Loshchilov and Hutter 2019), with an additional decoupled L1 penalty."""
    parameters, optimizer = trainable
    direction, optimizer = _ADAM.update(gradients, optimizer)
    decay = weight_decay * parameters + jnp.sign(parameters) * l1_decay
    return Trainable(parameters - learning_rate * (jnp.asarray(direction) + decay), optimizer)
