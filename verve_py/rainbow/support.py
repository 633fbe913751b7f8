"""The support of a categorical return distribution (Bellemare et al. 2017)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import Scalar
from verve_py.rainbow.return_bounds import ReturnBounds

_HEADROOM = 1.25  # Values must be able to exceed every return observed so far.


class Support(NamedTuple):
    """The range of the network's values. It is proportional to the range of observed returns."""

    low: Scalar
    span: Scalar

    @classmethod
    def from_bounds(cls, bounds: ReturnBounds) -> "Support":
        span = _HEADROOM * bounds.width
        return cls(_HEADROOM * bounds.min_return, jnp.where(span > 0, span, 1))

    def get_atoms(self, atom_count: int) -> jax.Array:
        return self.low + self.span * np.linspace(0, 1, atom_count, dtype=np.float32)

    def compute_q_values(self, outputs: jax.Array) -> jax.Array:
        """Return the expected returns, in reward units, for the network's `outputs`."""
        if outputs.shape[-1] == 1:
            return self.span * outputs[..., 0]
        return jax.nn.softmax(outputs) @ self.get_atoms(outputs.shape[-1])


def project_distribution(
    support: Support, returns: jax.Array, probabilities: jax.Array
) -> jax.Array:
    """Split each return's probability between the two nearest atoms, which preserves the mean."""
    atom_count = len(returns)
    positions = jnp.clip((returns - support.low) / support.span, 0, 1) * (atom_count - 1)
    distances = jnp.abs(positions[:, None] - np.arange(atom_count, dtype="f4"))
    return probabilities @ jnp.maximum(1 - distances, 0)
