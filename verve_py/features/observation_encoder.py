"""Encodes an observation as a vector, and that vector's discrete dimensions as one-hot codes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import PerSensor
from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.core.reductions import argmax, group_segments
from verve_py.features.entity_pooling import compute_gain, summarize_observation
from verve_py.spaces.entity_layout import EntityLayout
from verve_py.spaces.specs import Continuous, Discrete, Spec

ObservationVector = Annotated[jax.Array, "(dimensions,)"]

# Marks a value that was recorded before its sensor was added. Observations are clipped below it.
MISSING = 2 * MAX_MAGNITUDE
_BASE = 32


class Digit(NamedTuple):
    """One base-32 digit of a discrete sensor. Digits keep a large sensor's one-hot code short."""

    dimension: int
    positional_weight: int
    base: int


@dataclass(frozen=True)
class ObservationEncoder:
    """One dimension per sensor. A circular sensor has two: its cosine and its sine.

    With `entities`, `sensors` are those of `Layout.summarized_sensors`.
    """

    sensors: tuple[Spec, ...]
    entities: tuple[EntityLayout, ...] = ()
    gains: tuple[float, ...] = ()  # Of the last sensors, if they are derived from another encoder.

    def __len__(self) -> int:
        return len(self.specs)

    @cached_property
    def specs(self) -> tuple[Spec, ...]:
        """The sensor of each dimension."""
        return self.sensors + tuple(filter(_is_circular, self.sensors))

    @cached_property
    def is_circular(self) -> np.ndarray:
        return np.array([_is_circular(spec) for spec in self.specs], bool)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of values of each discrete dimension, and 0 for a continuous one."""
        return np.array(
            [spec.size if isinstance(spec, Discrete) else 0 for spec in self.specs], np.int32
        )

    @cached_property
    def is_continuous(self) -> np.ndarray:
        return np.asarray(self.sizes == 0)

    @cached_property
    def digits(self) -> tuple[Digit, ...]:
        return tuple(
            Digit(dimension, _BASE**power, min(_BASE, math.ceil(size / _BASE**power)))
            for dimension, size in enumerate(self.sizes.tolist())
            for power in range(size.bit_length())
            if _BASE**power < size
        )

    @property
    def continuous_count(self) -> int:
        return int(self.is_continuous.sum())

    @cached_property
    def dimension_gains(self) -> np.ndarray:
        """The standard deviation of each dimension as a network input, if it is continuous."""
        outputs = [output for each in self.entities for output in each.outputs]
        gains = np.array(self.gains or list(map(compute_gain, outputs)), np.float32)
        padding = len(self.sensors) - len(gains), len(self) - len(self.sensors)
        return np.pad(gains, padding, constant_values=1)

    @cached_property
    def input_gains(self) -> np.ndarray | float:
        gains = self.dimension_gains[self.is_continuous]
        return 1.0 if (gains == 1).all() else gains

    @property
    def observation_size(self) -> int:
        """The length of the argument of `encode_observation`."""
        return len(self.sensors) + sum(
            each.count_index + 1 - each.start - len(each.outputs) for each in self.entities
        )

    @property
    def input_count(self) -> int:
        """The number of network inputs: continuous dimensions, then a one-hot code per digit."""
        return self.continuous_count + sum(digit.base for digit in self.digits)

    @property
    def is_continuous_input(self) -> np.ndarray:
        return np.arange(self.input_count) < self.continuous_count

    def encode_observation(self, observation: PerSensor) -> ObservationVector:
        observation = jnp.clip(observation, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        if self.entities:
            observation = summarize_observation(self.entities, observation)
        is_circular = self.is_circular[: len(self.sensors)]
        if not is_circular.any():
            return observation
        low, period = np.array([_get_low_and_period(spec) for spec in self.sensors], np.float32).T
        angle = ((observation - low) / period % 1) * (2 * math.pi)
        cosines = jnp.where(is_circular, jnp.cos(angle), observation)
        return jnp.concatenate([cosines, jnp.sin(angle)[is_circular]])

    def decode_observation(self, vector: ObservationVector) -> PerSensor:
        """Invert `encode_observation`, apart from the summary of entity lists."""
        sensor_count = len(self.sensors)
        sensor_values, is_circular = vector[:sensor_count], self.is_circular[:sensor_count]
        if not is_circular.any():
            return sensor_values
        low, period = np.array([_get_low_and_period(spec) for spec in self.sensors], np.float32).T
        sines = vector[sensor_count - 1 + is_circular.cumsum()]
        turns = jnp.arctan2(sines, sensor_values) / (2 * math.pi) % 1
        return jnp.where(is_circular, low + period * turns, sensor_values)

    def get_continuous_part(self, vector: ObservationVector) -> jax.Array:
        return vector if self.is_continuous.all() else vector[self.is_continuous]

    def scatter_continuous(self, continuous: jax.Array) -> ObservationVector:
        """Invert `get_continuous_part`, with 0 in the discrete dimensions."""
        if self.is_continuous.all():
            return continuous
        indices = np.where(self.is_continuous, self.is_continuous.cumsum(), 0)
        return jnp.pad(continuous, (1, 0))[indices]

    @cached_property
    def one_hot_columns(self) -> np.ndarray:
        """Four rows: the dimension, positional weight, base and digit value of each column."""
        columns = [(*digit, value) for digit in self.digits for value in range(digit.base)]
        return np.array(columns, np.int32).reshape(-1, 4).T

    def encode_one_hot(self, vector: ObservationVector) -> jax.Array:
        """Return the concatenated one-hot codes of all digits. A `MISSING` value has only zeros."""
        dimension, weight, base, value = self.one_hot_columns
        if (weight == 1).all():  # Integer division does not vectorise.
            return jnp.asarray(vector[dimension] == value.astype(np.float32), jnp.float32)
        digit_values = vector[dimension].astype(jnp.int32) // weight % base
        is_known = vector[dimension] != MISSING
        return jnp.logical_and(digit_values == value, is_known).astype(jnp.float32)

    def select_digits(self, scores: jax.Array) -> jax.Array:
        """Return the one-hot codes in which each digit takes its highest-scoring value."""
        bases = np.array([digit.base for digit in self.digits])
        best = argmax(group_segments(scores, bases, -jnp.inf))
        return jnp.asarray(best[np.repeat(np.arange(len(bases)), bases)] == self.one_hot_columns[3])

    def assemble_vector(self, continuous: jax.Array, one_hot: jax.Array) -> ObservationVector:
        """Return the vector with these `continuous` values and `one_hot` digit codes."""
        dimension, weight, _, value = self.one_hot_columns
        digit_values = (dimension[:, None] == np.arange(len(self))) * (weight * value)[:, None]
        return self.scatter_continuous(continuous) + jnp.dot(
            one_hot, digit_values.astype(np.float32), precision="highest"
        )


def _is_circular(spec: Spec) -> bool:
    return isinstance(spec, Continuous) and spec.circular


def _get_low_and_period(spec: Spec) -> tuple[float, float]:
    if isinstance(spec, Discrete) or spec.low is None or spec.high is None or not spec.circular:
        return 0.0, 1.0
    return spec.low, spec.high - spec.low
