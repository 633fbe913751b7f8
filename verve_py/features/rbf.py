"""Normalised radial basis functions on the observation (Moody and Darken 1989).

Each unit is centred on a visited state. Once all are active, a state far from every centre replaces
the unit with the lowest priority, so the units spread over the visited region, and widen.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.averages import lerp
from verve_py.core.chance import Key
from verve_py.core.reductions import min_and_argmin, reduce_sum
from verve_py.features.normalization import Normalizer, normalize_vector
from verve_py.features.observation_encoder import ObservationEncoder, ObservationVector
from verve_py.features.representation import Inputs, Location, Outputs, Visit, Weights
from verve_py.spaces.specs import Continuous
from verve_py.xla.kernels import apply_if, tiled_matmul, transpose_matrix

# An activation is (1 + distance² / (POWER width²))^-POWER: nearly a Gaussian, but quicker to
# compute, and with a tail that covers every state.
POWER = 8
OVERLAP = 1.5  # A unit's width, in spacings between centres.
INITIAL_WIDTH, MIN_WIDTH = 0.28, 0.015
INPUT_SCALE = 0.25  # Distances are in units of a sensor's range, about four standard deviations.
DEFAULT_RESOLUTION = 25
MAX_PROJECTED_WIDTH = 64  # Keeps the cost of distances linear in the number of sensors.
MAX_DENSE_WIDTH = 512  # More inputs are projected by a sketch, which needs no matrix product.
HYSTERESIS = 1.3  # A unit moves only if that increases its spacing by this factor.
MIN_RECURRENCE = 0.2  # A continuous environment repeats a state less often than this.
START_CREDIT = 7  # One recurring start state cancels this many new ones.
RESPAWN_DISTANCE = 3.0  # A move of this many mean steps counts as a start.
INACTIVE = 1e9  # The scaled distance to a unit that is not in use.


class RbfState(NamedTuple):
    centers: jax.Array  # (dimensions, units)
    spacing: jax.Array  # The distance to the nearest other centre, when last measured.
    visit_counts: jax.Array
    projection: jax.Array  # (projected width, continuous width): defines the distance.
    active_count: Scalar
    total_visits: Scalar
    recurrence: Scalar  # The fraction of recent states that were exactly a centre.
    new_start_count: Scalar  # New start states, up to 2, minus `START_CREDIT` per recurring one.
    last_unit_index: Scalar
    mean_step_distance: Scalar  # The mean distance between consecutive states.


class Basis(NamedTuple):
    projection: jax.Array
    centers: jax.Array  # (projected inputs, units)
    sharpness: jax.Array  # 1 / (POWER width²)
    coefficients: jax.Array  # (projected inputs + 2, units): makes scaled distances one product.


@dataclass(frozen=True)
class RadialBasis:
    """`LocalFeatures` with one activation per row and unit."""

    encoder: ObservationEncoder
    size: int

    def init_units(self) -> RbfState:
        specs = [spec for spec in self.encoder.specs if isinstance(spec, Continuous)]
        resolutions = np.array([spec.resolution or DEFAULT_RESOLUTION for spec in specs])
        # Above the limit, several dimensions are summed into each projected one.
        projected_count = min(len(specs), MAX_PROJECTED_WIDTH)
        folding = np.arange(projected_count)[:, None] == np.arange(len(specs)) % MAX_PROJECTED_WIDTH
        zero = jnp.float32(0)
        return RbfState(
            centers=jnp.zeros((len(self.encoder), self.size), jnp.float32),
            spacing=jnp.ones(self.size, jnp.float32),
            visit_counts=jnp.zeros(self.size, jnp.float32),
            projection=jnp.asarray(folding * resolutions / DEFAULT_RESOLUTION, jnp.float32),
            active_count=jnp.int32(0),
            total_visits=zero,
            recurrence=zero,
            new_start_count=jnp.int32(0),
            last_unit_index=jnp.int32(0),
            mean_step_distance=zero,
        )

    def count_active(self, units: RbfState) -> Scalar:
        return units.active_count

    def get_center(self, units: RbfState, unit_index: Scalar) -> ObservationVector:
        return units.centers[:, unit_index]

    def is_tabular(self, units: RbfState) -> Scalar:
        # Steps of a fixed size recur within an episode even if no two episodes share a state.
        is_recurrent = (units.recurrence > MIN_RECURRENCE) & (units.new_start_count < 2)
        return is_recurrent & (units.active_count < self.size)

    def precompute_basis(self, units: RbfState, normalizer: Normalizer) -> Basis:
        is_active = self._get_active_mask(units)
        encode = partial(normalize_vector, self.encoder, normalizer)
        centers = _project_columns(units.projection, jax.vmap(encode, 1, 1)(units.centers))
        active_count = jnp.maximum(units.active_count, 1).astype(jnp.float32)
        mean_spacing = reduce_sum(units.spacing * is_active) / active_count
        spacing = lerp(mean_spacing, jnp.minimum(units.spacing, 3 * mean_spacing), 0.5)
        # The first centres lie close together on a few trajectories, and underestimate the width.
        min_width = MIN_WIDTH + INITIAL_WIDTH / (1 + units.total_visits / 400)
        sharpness = 1 / (POWER * jnp.maximum(OVERLAP * spacing, min_width) ** 2)
        squared_norms = jnp.ones(len(centers), jnp.float32) @ centers**2
        constant = jnp.where(is_active, 1 + sharpness * squared_norms, INACTIVE)
        coefficients = jnp.vstack([-2 * sharpness * centers, sharpness, constant])
        return Basis(units.projection, centers, sharpness, coefficients)

    def locate_vector(
        self, units: RbfState, basis: Basis, vector: ObservationVector, inputs: jax.Array
    ) -> Location:
        differences = (units.centers != vector[:, None]).astype(jnp.float32)
        is_equal = jnp.ones(len(vector), jnp.float32) @ differences == 0
        distances = self._measure_distances(units, basis, _project_row(basis, inputs))
        distance, unit_index = min_and_argmin(
            jnp.where(is_equal & self._get_active_mask(units), -1, distances)
        )
        return Location(unit_index, distance < 0)

    def record_visit(
        self,
        units: RbfState,
        basis: Basis,
        vector: ObservationVector,
        inputs: jax.Array,
        location: Location,
        key: Key,
        *,
        is_start: Scalar,
    ) -> Visit:
        indices, (nearest, is_recurrent) = jnp.arange(self.size, dtype=jnp.int32), location
        distances = self._measure_distances(units, basis, _project_row(basis, inputs))

        # The normaliser drifts, so one unit's spacing is measured again on each visit.
        sampled_index = chance.below(key, units.active_count)
        sampled_distances = self._measure_distances(units, basis, basis.centers[:, sampled_index])
        sampled_spacing, _ = min_and_argmin(
            jnp.where(indices == sampled_index, 1, sampled_distances)
        )
        spacing = jnp.where(indices == sampled_index, sampled_spacing, units.spacing)

        min_priority, lowest_priority_index = min_and_argmin(
            _compute_priority(spacing, units.visit_counts)
        )
        priority = _compute_priority(distances[nearest], units.visit_counts[nearest] / 2)
        has_free_unit = units.active_count < self.size
        is_new = ~is_recurrent & (has_free_unit | (priority > HYSTERESIS**8 * min_priority))
        unit_index = jnp.where(
            is_new, jnp.where(has_free_unit, units.active_count, lowest_priority_index), nearest
        )
        is_moved = is_new & (indices == unit_index)
        spacing = jnp.where(is_new, jnp.minimum(spacing, distances), spacing)
        visit_counts = jnp.where(is_moved, 0, units.visit_counts) + (indices == unit_index)

        rate, step_distance = (
            jnp.maximum(1 / (units.total_visits + 20), 0.005),
            distances[units.last_unit_index],
        )
        is_start |= (step_distance > RESPAWN_DISTANCE * units.mean_step_distance) & (
            units.total_visits > 20
        )
        start_score = is_start * jnp.where(is_recurrent, -START_CREDIT, 1)
        move_center = partial(
            jax.lax.dynamic_update_index_in_dim, update=vector, index=unit_index, axis=1
        )
        units = units._replace(
            centers=apply_if(is_new, move_center, units.centers),
            spacing=jnp.where(is_moved, distances[nearest], spacing),
            visit_counts=jnp.minimum(visit_counts, 1000),
            active_count=units.active_count + (is_new & has_free_unit),
            total_visits=units.total_visits + 1,
            recurrence=lerp(units.recurrence, is_recurrent, rate),
            new_start_count=jnp.clip(units.new_start_count + start_score, -30, 2),
            last_unit_index=unit_index,
            mean_step_distance=lerp(
                units.mean_step_distance, step_distance, 0.1 * (step_distance > 1e-3)
            ),
        )
        return Visit(units, Location(unit_index, is_recurrent | is_new), is_new)

    def compute_activations(self, basis: Basis, inputs: Inputs) -> jax.Array:
        terms = jax.vmap(_expand_terms)(_project_rows(basis.projection, inputs))
        # The floor only catches rounding.
        return (1 / jnp.maximum(tiled_matmul(terms, basis.coefficients), 0.5)) ** POWER

    def sum_weights(self, weights: Weights, activations: jax.Array) -> tuple[Outputs, jax.Array]:
        # Rows of ones give the total activation, and pad the product to whole vector registers.
        count = len(weights)
        padded = jnp.pad(weights, ((0, 8 - count % 8), (0, 0)), constant_values=1)
        if len(activations) == 1:
            sums = (padded @ activations[0])[None]
        else:
            sums = tiled_matmul(activations, transpose_matrix(padded))
        return sums[:, :count], sums[:, count] + 1e-30

    def _get_active_mask(self, units: RbfState) -> jax.Array:
        return jnp.arange(self.size, dtype=jnp.int32) < units.active_count

    def _measure_distances(self, units: RbfState, basis: Basis, projected: jax.Array) -> jax.Array:
        """Return the distance from `projected` to every centre, or 100 for an inactive unit."""
        squared = jnp.maximum(_expand_terms(projected) @ basis.coefficients - 1, 0)
        return jnp.where(self._get_active_mask(units), jnp.sqrt(squared / basis.sharpness), 100.0)


def _project_columns(projection: jax.Array, inputs: jax.Array) -> jax.Array:
    """Map (width, columns) inputs into the space in which distances are Euclidean."""
    if len(inputs) > MAX_DENSE_WIDTH:
        return _sketch_inputs(projection, inputs, axis=0)
    continuous, one_hot = jnp.split(INPUT_SCALE * inputs, [projection.shape[1]])
    return jnp.vstack([tiled_matmul(projection, continuous), one_hot])


def _project_rows(projection: jax.Array, inputs: Inputs) -> jax.Array:
    if inputs.shape[1] > MAX_DENSE_WIDTH:
        return _sketch_inputs(projection, inputs, axis=1)
    continuous, one_hot = jnp.split(INPUT_SCALE * inputs, [projection.shape[1]], axis=1)
    return jnp.hstack([tiled_matmul(continuous, transpose_matrix(projection)), one_hot])


def _sketch_inputs(projection: jax.Array, inputs: jax.Array, axis: int) -> jax.Array:
    """Reduce `axis` to `MAX_PROJECTED_WIDTH` sums, as a count sketch (Charikar et al. 2002).

    The random signs preserve distances on average, even between correlated inputs such as rays.
    """
    width = inputs.shape[axis]
    scales = jnp.sqrt(jnp.ones(len(projection), jnp.float32) @ projection**2)
    scales = jnp.pad(scales, (0, width - len(scales)), constant_values=1)
    # `RandomState` has the same stream in every NumPy version, as saved agents require.
    signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), width)
    weights = jnp.expand_dims(INPUT_SCALE * signs * scales, 1 - axis)
    *blocks, last = jnp.split(
        weights * inputs, np.arange(MAX_PROJECTED_WIDTH, width, MAX_PROJECTED_WIDTH), axis
    )
    padding = [(0, 0), (0, 0)]
    padding[axis] = 0, -width % MAX_PROJECTED_WIDTH
    return sum(blocks, jnp.pad(last, padding))


def _project_row(basis: Basis, inputs: jax.Array) -> jax.Array:
    return _project_columns(basis.projection, inputs[:, None])[:, 0]


def _expand_terms(projected: jax.Array) -> jax.Array:
    return jnp.append(projected, jnp.stack([reduce_sum(projected**2), jnp.float32(1)]))


def _compute_priority(spacing: jax.Array, visit_counts: jax.Array) -> jax.Array:
    """Return the priority of keeping a unit, which grows with its spacing and its visit count."""
    return spacing**8 * (1 + visit_counts)
