"""The interface of local features: units that each cover one region of the state space."""

from typing import Annotated, Any, NamedTuple, Protocol

import jax

from verve_py.core.arrays import Scalar
from verve_py.core.chance import Key
from verve_py.features.normalization import Normalizer
from verve_py.features.observation_encoder import ObservationVector

Weights = Annotated[jax.Array, "(outputs, units)"]
Inputs = Annotated[jax.Array, "(rows, width)"]
Outputs = Annotated[jax.Array, "(rows, outputs)"]


class Location(NamedTuple):
    unit_index: Scalar  # The index of the nearest unit.
    is_exact: Scalar  # Whether that unit is centred on exactly this state.


class Visit(NamedTuple):
    units: Any
    location: Location
    is_new: Scalar  # Whether the unit has just been centred on this state.


class LocalFeatures(Protocol):
    """A static configuration, with pure functions over the state `units`."""

    @property
    def size(self) -> int:
        """The number of units."""

    def init_units(self) -> Any: ...

    def count_active(self, units: Any) -> Scalar:
        """Return the number of active units."""

    def get_center(self, units: Any, unit_index: Scalar) -> ObservationVector: ...

    def is_tabular(self, units: Any) -> Scalar:
        """Return whether states recur exactly, and each has its own unit."""

    def precompute_basis(self, units: Any, normalizer: Normalizer) -> Any:
        """Return the values that the other methods need, computed once for all rows."""

    def locate_vector(
        self, units: Any, basis: Any, vector: ObservationVector, inputs: jax.Array
    ) -> Location:
        """Return the nearest unit to `vector`, whose normalised form is `inputs`."""

    def record_visit(
        self,
        units: Any,
        basis: Any,
        vector: ObservationVector,
        inputs: jax.Array,
        location: Location,
        key: Key,
        *,
        is_start: Scalar,
    ) -> Visit:
        """Count a real visit, which may add or move a unit."""

    def compute_activations(self, basis: Any, inputs: Inputs) -> jax.Array:
        """Return unnormalised activations, in a form that only `sum_weights` reads."""

    def sum_weights(self, weights: Weights, activations: jax.Array) -> tuple[Outputs, jax.Array]:
        """Return the activation-weighted sums of `weights`, and each row's total activation."""
