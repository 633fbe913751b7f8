"""Converts observation vectors, the normaliser and network inputs to the new sensors."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.agent.space_change.arrays import AffineMap, concatenate_maps, create_linear_map
from verve_py.agent.space_change.matching import Match, SpaceChange, get_bounds
from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.features import proximity
from verve_py.features.normalization import ONE_HOT_SCALE
from verve_py.features.observation_encoder import MISSING, ObservationEncoder
from verve_py.xla import aot, cpu

MAX_FITTED_VALUES = 4096  # A sample of this many values covers each digit of a larger sensor.


class SensorConverter:
    def __init__(self, change: SpaceChange) -> None:
        self._old, self._new = old, new = change.old.encoder, change.new.encoder
        self._discrete = [match for match in change.sensors if len(match.values)]
        self.is_added = np.ones(len(new), bool)  # Per new dimension.
        matrix, offset = np.zeros((len(old), len(new))), np.zeros(len(new))
        for match, shift in zip(change.sensors, change.shifts, strict=True):
            source, target = (
                _get_dimensions(old, match.old_index),
                _get_dimensions(new, match.new_index),
            )
            self.is_added[target] = False
            if len(source) == 2:
                matrix[np.ix_(source, target)] = _compute_rotation(match)
            else:
                matrix[source, target] = 1
                offset[target] = shift
        # From the old continuous dimensions to the new ones.
        self.continuous = AffineMap(
            matrix[old.is_continuous][:, new.is_continuous], offset[new.is_continuous]
        )

    def convert_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Convert each row. An added sensor and a removed value become `MISSING`."""
        matrix, offset = self.continuous
        converted = np.zeros((len(vectors), len(self._new)), np.float32)
        values = vectors[:, self._old.is_continuous]
        is_missing = (values == np.float32(MISSING)) @ np.abs(matrix) > 0
        converted[:, self._new.is_continuous] = np.where(
            is_missing, MISSING, values @ matrix + offset
        )
        for match in self._discrete:
            indices = np.minimum(vectors[:, match.old_index], len(match.values)).astype(int)
            values = np.append(match.values, -1)[indices]
            converted[:, match.new_index] = np.where(values < 0, MISSING, values)
        converted[:, self.is_added] = MISSING
        return converted

    def convert_normalizer(self, old: Any) -> Any:
        """An added sensor has no scale, so its first estimate comes from its own readings."""
        matrix, offset = self.continuous
        extremes = old.extremes @ matrix**2 + np.stack([offset, -offset])
        return old._replace(
            mean=old.mean @ matrix + offset,
            scale=np.sqrt(old.scale.astype(float) ** 2 @ matrix**2),
            update_count=old.update_count @ matrix**2,
            extremes=np.where(matrix.any(0), extremes, -MAX_MAGNITUDE),
        )

    def create_input_map(self, normalizer: Any, vectors: np.ndarray) -> AffineMap:
        """Return the map from the new network inputs to the old ones.

        A removed sensor and an added value stand for the mean over the old `vectors`.
        """
        old_scale, new_scale = (
            np.where(each.scale > 0, each.scale, 1).astype(float)
            for each in (normalizer, self.convert_normalizer(normalizer))
        )
        continuous = new_scale[:, None] * self.continuous.matrix.T / old_scale
        old_dimensions, new_dimensions = self._old.one_hot_columns[0], self._new.one_hot_columns[0]
        matrix = np.zeros((len(new_dimensions), len(old_dimensions)))
        means = np.zeros(len(old_dimensions))
        for dimension in np.unique(old_dimensions):
            values = vectors[vectors[:, dimension] < MAX_MAGNITUDE, dimension].astype(int)
            codes = _encode_values(self._old, dimension, values)
            means[old_dimensions == dimension] = codes.sum(0) / max(len(codes), 1)
        for match in self._discrete:
            source, target = old_dimensions == match.old_index, new_dimensions == match.new_index
            means[source] *= not match.has_same_values
            old_codes, new_codes = self._encode_matched_values(match)
            matrix[np.ix_(target, source)] = _fit_codes(new_codes, old_codes - means[source])
        one_hot = AffineMap(matrix, ONE_HOT_SCALE * means)
        return concatenate_maps(create_linear_map(continuous), one_hot)

    def create_proximity_map(self, normalizer: Any) -> AffineMap:
        """Return the map from the new proximity features to the old ones.

        A removed sensor stands for its mean, as in `create_input_map`.
        """
        old_count, new_count = (len(proximity.get_gains(each)) for each in (self._old, self._new))
        selection = self.continuous.matrix.T[:new_count, :old_count] ** 2
        with jax.default_device(cpu.get_device()), aot.override_jax_config():
            mean_inputs = jnp.zeros((1, old_count), jnp.float32)
            (row,) = np.asarray(proximity.append_features(self._old, normalizer, mean_inputs))
        is_removed = np.tile(~selection.any(0), 2)
        return AffineMap(np.kron(np.eye(2), selection), row[old_count:] * is_removed)

    def create_change_map(self) -> AffineMap:
        """Return the map from a change in the old network inputs to one in the new inputs."""
        old_dimensions, new_dimensions = self._old.one_hot_columns[0], self._new.one_hot_columns[0]
        matrix = np.zeros((len(old_dimensions), len(new_dimensions)))
        for match in self._discrete:
            block = np.ix_(old_dimensions == match.old_index, new_dimensions == match.new_index)
            matrix[block] = _fit_codes(*self._encode_matched_values(match))
        return concatenate_maps(*map(create_linear_map, (self.continuous.matrix, matrix)))

    def _encode_matched_values(self, match: Match) -> tuple[np.ndarray, np.ndarray]:
        values = np.flatnonzero(match.values >= 0)
        if len(values) > MAX_FITTED_VALUES:
            sample = np.random.default_rng(0).choice(values, MAX_FITTED_VALUES)
            values = np.append(sample, values[[0, -1]])
        return (
            _encode_values(self._old, match.old_index, values),
            _encode_values(self._new, match.new_index, match.values[values]),
        )


def _fit_codes(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the least-squares map between one-hot codes, which is exact for one digit."""
    if np.array_equal(source, target):
        return np.eye(source.shape[1])
    matrix, *_ = np.linalg.lstsq(source.astype(float), target.astype(float), rcond=None)
    return np.asarray(matrix.round(12))


def _encode_values(encoder: ObservationEncoder, dimension: int, values: np.ndarray) -> np.ndarray:
    _, weight, base, digit = encoder.one_hot_columns[:, encoder.one_hot_columns[0] == dimension]
    return np.asarray(values[:, None] // weight % base == digit)


def _get_dimensions(encoder: ObservationEncoder, index: int) -> list[int]:
    """Return the sensor's dimension, followed by that of its sine if it is circular."""
    if not encoder.is_circular[index]:
        return [index]
    return [index, len(encoder.sensors) + int(encoder.is_circular[:index].sum())]


def _compute_rotation(match: Match) -> np.ndarray:
    """Return the matrix for (cosine, sine) under which a reading of 0 keeps its meaning."""
    old_phase, new_phase = (
        math.tau * low / (high - low)
        for low, high in map(get_bounds, (match.old_spec, match.new_spec))
    )
    cosine, sine = math.cos(old_phase - new_phase), math.sin(old_phase - new_phase)
    return np.array([[cosine, sine], [-sine, cosine]]).round(12)
