"""The location and scale of observations. Declared ranges are too often missing or wrong."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from verve_py.core.arrays import PerSensor
from verve_py.core.outliers import MAX_MAGNITUDE

CLIP_DEVIATIONS = 4.0  # Bounds the effect of one outlier.


class RobustStatistics(NamedTuple):
    """A robust mean and mean absolute deviation (Huber 1964), and sums for their next estimate."""

    mean: PerSensor
    deviation: PerSensor
    offset_sum: PerSensor
    distance_sum: PerSensor

    @classmethod
    def from_estimate(cls, mean: jax.Array, deviation: jax.Array) -> "RobustStatistics":
        return cls(mean, deviation, jnp.zeros_like(mean), jnp.zeros_like(mean))

    def add_sample(self, sample: PerSensor, is_unclipped: ArrayLike = False) -> "RobustStatistics":
        is_unclipped = is_unclipped | (self.deviation == 0)
        limit = jnp.where(is_unclipped, jnp.inf, CLIP_DEVIATIONS * self.deviation)
        offset = jnp.clip(sample - self.mean, -limit, limit) * (abs(sample) < MAX_MAGNITUDE)
        return self._replace(
            offset_sum=self.offset_sum + offset, distance_sum=self.distance_sum + abs(offset)
        )

    def reset_window(self, sample_count: ArrayLike) -> "RobustStatistics":
        """Return the estimate from the `sample_count` samples since the last one, if any."""
        weight = 1 / jnp.maximum(sample_count, 1)
        deviation = jnp.where(weight * sample_count > 0, weight * self.distance_sum, self.deviation)
        return RobustStatistics.from_estimate(self.mean + weight * self.offset_sum, deviation)
