"""Tabular features for a small discrete observation space: one unit per state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import Scalar
from verve_py.core.chance import Key
from verve_py.features.normalization import Normalizer
from verve_py.features.observation_encoder import ObservationEncoder, ObservationVector
from verve_py.features.representation import Inputs, Location, Outputs, Visit, Weights


@dataclass(frozen=True)
class TabularFeatures:
    """`LocalFeatures` whose state flags the visited units, and whose activation is an index."""

    encoder: ObservationEncoder

    @property
    def size(self) -> int:
        return math.prod(self.encoder.sizes.tolist())

    def init_units(self) -> jax.Array:
        return jnp.zeros(self.size, jnp.int32)

    def count_active(self, units: jax.Array) -> Scalar:
        return units.sum(dtype=jnp.int32)

    def get_center(self, units: jax.Array, unit_index: Scalar) -> ObservationVector:
        return (
            unit_index // _get_strides(self.encoder.sizes.tolist()) % self.encoder.sizes
        ).astype(jnp.float32)

    def is_tabular(self, units: jax.Array) -> Scalar:
        return jnp.ones((), bool)

    def precompute_basis(self, units: jax.Array, normalizer: Normalizer) -> None:
        return None

    def locate_vector(
        self, units: jax.Array, basis: None, vector: ObservationVector, inputs: jax.Array
    ) -> Location:
        return Location(ravel_index(vector, self.encoder.sizes.tolist()), jnp.ones((), bool))

    def record_visit(
        self,
        units: jax.Array,
        basis: None,
        vector: ObservationVector,
        inputs: jax.Array,
        location: Location,
        key: Key,
        *,
        is_start: Scalar,
    ) -> Visit:
        return Visit(units.at[location.unit_index].set(1), location, jnp.zeros((), bool))

    def compute_activations(self, basis: None, inputs: Inputs) -> jax.Array:
        def get_index(row: jax.Array) -> Scalar:
            vector = self.encoder.assemble_vector(row[:0], row > 0)
            # Predicted digits can encode a value above a sensor's size.
            return ravel_index(
                jnp.minimum(vector, self.encoder.sizes - 1), self.encoder.sizes.tolist()
            )

        return jax.vmap(get_index)(inputs)

    def sum_weights(self, weights: Weights, activations: jax.Array) -> tuple[Outputs, jax.Array]:
        return weights[:, activations].T, jnp.ones(len(activations), jnp.float32)


def ravel_index(indices: jax.Array, sizes: Sequence[int]) -> Scalar:
    """Return the flat index of a combination of discrete values. The first varies fastest."""
    return (indices.astype(jnp.int32) * _get_strides(sizes)).sum(dtype=jnp.int32)


def _get_strides(sizes: Sequence[int]) -> np.ndarray:
    return np.cumprod([1, *sizes])[:-1].astype(np.int32)
