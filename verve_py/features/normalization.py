"""Robust running statistics that scale each continuous dimension to about unit variance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.features.observation_encoder import MISSING, ObservationEncoder, ObservationVector

MAX_INPUT = 6.0  # Normalised inputs are clipped to this many standard deviations.
MAX_DEVIATION = 2.5  # The statistics clip deviations to this many standard deviations.
ONE_HOT_SCALE = 1.6
DEVIATION_TO_STD = 1.25  # The ratio for a normal distribution.
# The statistics restart if their scale is this many times the range of all values but the two
# extremes, in a batch with enough distinct values to show that the sensor is continuous.
SENTINEL_SCALE_RATIO = 1e4
MIN_DISTINCT_COUNT = 6


class Normalizer(NamedTuple):
    """One entry per continuous dimension."""

    mean: jax.Array
    scale: jax.Array  # 0 until the dimension has varied.
    update_count: jax.Array
    # The two largest distinct values so far: (2, 2, dimensions), by rank, then plain and negated.
    extremes: jax.Array


def init_normalizer(encoder: ObservationEncoder) -> Normalizer:
    zeros = jnp.zeros(encoder.continuous_count, jnp.float32)
    return Normalizer(
        zeros, zeros, zeros, jnp.full((2, 2, len(zeros)), -MAX_MAGNITUDE, jnp.float32)
    )


def compute_update_rate(update_count: jax.Array) -> jax.Array:
    """Return an averaging rate that starts at 1 and favours the latest tenth of the updates."""
    return jnp.maximum(10 / (update_count + 10), 1e-4)


def update_normalizer(
    encoder: ObservationEncoder, normalizer: Normalizer, vectors: jax.Array
) -> Normalizer:
    """Move the statistics toward those of the batch `vectors`.

    Each distinct value counts once, so a sentinel or an idle screen is one sample however often it
    repeats. Deviations are clipped, so out-of-range values have bounded influence. The first
    estimate has no scale to clip with, so it is replaced if it proves to come from a sentinel.
    """
    mean, scale, update_count, extremes = normalizer
    sensor_values = jax.vmap(encoder.get_continuous_part)(vectors)
    repeat_counts = (sensor_values[:, None] == sensor_values).sum(0, dtype=jnp.float32)
    weights = (jnp.abs(sensor_values) < MAX_MAGNITUDE) / repeat_counts
    distinct_count = weights.sum(0)
    weights /= jnp.maximum(distinct_count, 1)

    extremes = _update_extremes(extremes, sensor_values)
    inner_high, inner_low = extremes[1, 0], -extremes[1, 1]
    restarts = (distinct_count > MIN_DISTINCT_COUNT - 0.5) & (
        scale > SENTINEL_SCALE_RATIO * (inner_high - inner_low)
    )
    mean = jnp.where(restarts, (inner_high + inner_low) / 2, mean)
    scale = jnp.where(restarts, (inner_high - inner_low) / 2, scale)
    update_count = jnp.where(restarts, 0, update_count)

    is_first = scale == 0
    limit = jnp.where(is_first, jnp.inf, MAX_DEVIATION * scale)
    deviations = jnp.clip(sensor_values - mean, -limit, limit)
    shift = (weights * deviations).sum(0)
    batch_scale = DEVIATION_TO_STD * (weights * jnp.abs(deviations - is_first * shift)).sum(0)
    varies = distinct_count > 1.5
    rate = varies * compute_update_rate(update_count)
    return Normalizer(
        mean + rate * shift, scale + rate * (batch_scale - scale), update_count + varies, extremes
    )


def _update_extremes(extremes: jax.Array, sensor_values: jax.Array) -> jax.Array:
    signed = jnp.stack([sensor_values, -sensor_values], axis=1)
    candidates = jnp.concatenate(
        [extremes, jnp.where(signed < MAX_MAGNITUDE, signed, -MAX_MAGNITUDE)]
    )
    largest = candidates.max(0)
    return jnp.stack([largest, jnp.where(candidates < largest, candidates, -MAX_MAGNITUDE).max(0)])


def flag_unseen_values(
    encoder: ObservationEncoder, normalizer: Normalizer, vector: ObservationVector
) -> jax.Array:
    """Return, per network input, whether it is continuous and outside the range seen so far."""
    sensor_values, (high, negated_low) = encoder.get_continuous_part(vector), normalizer.extremes[0]
    is_unseen = (sensor_values > high) | (-sensor_values > negated_low)
    return jnp.pad(is_unseen, (0, encoder.input_count - encoder.continuous_count))


def normalize_vector(
    encoder: ObservationEncoder, normalizer: Normalizer, vector: ObservationVector
) -> jax.Array:
    """Return the network inputs: normalised continuous dimensions, then one-hot digits."""
    sensor_values = encoder.get_continuous_part(vector)
    deviations = jnp.where(sensor_values == MISSING, 0, sensor_values - normalizer.mean)
    scaled = _scale_deviations(encoder, normalizer, deviations)
    return jnp.concatenate(
        [jnp.clip(scaled, -MAX_INPUT, MAX_INPUT), ONE_HOT_SCALE * encoder.encode_one_hot(vector)]
    )


def get_input_bounds(normalizer: Normalizer) -> tuple[jax.Array, jax.Array]:
    """Return the sensor values at which each continuous input saturates, or ±inf with no scale."""
    radius = jnp.where(normalizer.scale > 0, MAX_INPUT * normalizer.scale, jnp.inf)
    return normalizer.mean - radius, normalizer.mean + radius


def compute_zero_inputs(encoder: ObservationEncoder, normalizer: Normalizer) -> jax.Array:
    """Return the unclipped input for a reading of 0 in each continuous dimension."""
    return _scale_deviations(encoder, normalizer, -normalizer.mean)


def _scale_deviations(
    encoder: ObservationEncoder, normalizer: Normalizer, deviations: jax.Array
) -> jax.Array:
    scale = jnp.asarray(normalizer.scale)  # A NumPy array would warn of a division by 0.
    inverse_scale = jnp.where(scale > 1 / MAX_MAGNITUDE, 1 / scale, 0.0)
    return deviations * inverse_scale * encoder.input_gains


def denormalize_inputs(
    encoder: ObservationEncoder, normalizer: Normalizer, inputs: jax.Array
) -> ObservationVector:
    """Invert `normalize_vector`."""
    scaled, one_hot = jnp.split(inputs, [encoder.continuous_count])
    scaled /= encoder.input_gains
    return encoder.assemble_vector(normalizer.mean + normalizer.scale * scaled, one_hot > 0)
