"""Converts an observation to its stored form, and stacks of those to normalised network inputs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from verve_py.core.arrays import Scalar
from verve_py.core.averages import compute_ema_rate, lerp
from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.rainbow.config import StaticConfig
from verve_py.spaces.specs import Continuous, Discrete
from verve_py.xla.barrier import prevent_fusion

_MIN_DEVIATION = 1e-30
_INPUT_CLIP = 5.0  # In deviations from the mean.
# These bound the effect of an outlier on the statistics, in deviations. The first is wide because
# the few set pixels of a sparse image are no outliers.
_PIXEL_UPDATE_CLIP, _SENSOR_UPDATE_CLIP = 100.0, 3.0
_RECENCY = 10  # A sensor's statistics reflect about the latest tenth of all frames.
_MIN_EMA_RATE = 1e-4


class Observation(NamedTuple):
    """One frame, or with leading axes many."""

    images: tuple[jax.Array, ...]
    vector: jax.Array  # The sensors outside the images.


class FrameStacks(NamedTuple):
    """A batch of observations, each with the preceding frames of its images."""

    images: tuple[Sequence[jax.Array], ...]  # Each image's frames, newest first.
    vector: jax.Array
    is_valid: jax.Array  # (stack, batch): which of those frames belong to the episode.


class NetworkInputs(NamedTuple):
    images: tuple[Sequence[jax.Array], ...]
    vector: jax.Array


class RunningNormalizer(NamedTuple):
    """The running mean and mean absolute deviation of each value."""

    mean: jax.Array
    deviation: jax.Array

    def add_pixels(self, rows: jax.Array, frame_count: Scalar) -> "RunningNormalizer":
        """Add the `rows` of one frame, which follows `frame_count` others."""
        rate = compute_ema_rate(frame_count, _MIN_EMA_RATE)
        limit = jnp.where(self.deviation > 0, _PIXEL_UPDATE_CLIP * self.deviation, jnp.inf)
        offsets = jnp.clip(rows - self.mean, -limit, limit)
        weights = jnp.full(len(rows), 1 / len(rows), jnp.float32)
        shift = rate * (weights @ offsets)
        deviation = self.deviation + rate * (weights @ jnp.abs(offsets - shift) - self.deviation)
        return RunningNormalizer(self.mean + shift, deviation)

    def add_vectors(self, rows: jax.Array, frame_count: Scalar) -> "RunningNormalizer":
        """Move towards the statistics of `rows`, a sample of all frames so far.

        Each distinct value counts once, so a sentinel is one outlier however often it repeats.
        """
        repeat_counts = (rows[:, None] == rows).sum(0, dtype=jnp.float32)
        weights = (jnp.abs(rows) < MAX_MAGNITUDE) / repeat_counts
        distinct_count, is_first = weights.sum(0), self.deviation == 0
        weights /= jnp.maximum(distinct_count, 1)
        limit = jnp.where(is_first, jnp.inf, _SENSOR_UPDATE_CLIP * self.deviation)
        offsets = jnp.clip(rows - self.mean, -limit, limit)
        shift, varies = (weights * offsets).sum(0), distinct_count > 1.5
        deviation = varies * (weights * jnp.abs(offsets - is_first * shift)).sum(0)
        rate = jnp.where(
            is_first, 1, varies * compute_ema_rate(frame_count / _RECENCY, _MIN_EMA_RATE)
        )
        # Until a sensor has varied, its mean is exactly its value, which normalises to 0.
        is_constant = is_first & ~varies & (weights[0] > 0)
        mean = jnp.where(is_constant, rows[0], self.mean + rate * shift)
        return RunningNormalizer(mean, lerp(self.deviation, deviation, rate))

    def normalize_values(self, values: jax.Array) -> jax.Array:
        standardized = (values - self.mean) / (self.deviation + _MIN_DEVIATION)
        return jnp.clip(standardized, -_INPUT_CLIP, _INPUT_CLIP)


class Normalizers(NamedTuple):
    images: tuple[RunningNormalizer, ...]  # By channel.
    vector: RunningNormalizer


def init_observation(config: StaticConfig, *batch_shape: int) -> Observation:
    images = tuple(
        jnp.zeros((*batch_shape, image.byte_count), jnp.uint8) for image in config.images
    )
    return Observation(images, jnp.zeros((*batch_shape, len(config.vector_sensors)), jnp.float32))


def preprocess_observation(config: StaticConfig, observation: ArrayLike) -> Observation:
    observation = jnp.asarray(observation, jnp.float32)
    indices = np.array([index for index, _ in config.vector_sensors], np.int32)
    images = tuple(image.extract_bytes(observation) for image in config.images)
    return Observation(images, jnp.clip(observation[indices], -MAX_MAGNITUDE, MAX_MAGNITUDE))


def init_normalizers(config: StaticConfig) -> Normalizers:
    def init_normalizer(size: int) -> RunningNormalizer:
        return RunningNormalizer(jnp.zeros(size, jnp.float32), jnp.zeros(size, jnp.float32))

    images = tuple(init_normalizer(image.channel_count) for image in config.images)
    return Normalizers(images, init_normalizer(len(config.vector_sensors)))


def update_image_normalizers(
    normalizers: Normalizers, observation: Observation, frame_count: Scalar
) -> Normalizers:
    images = tuple(
        normalizer.add_pixels(image.reshape(-1, len(normalizer.mean)), frame_count)
        for normalizer, image in zip(normalizers.images, observation.images, strict=True)
    )
    return normalizers._replace(images=images)


def build_inputs(
    config: StaticConfig, normalizers: Normalizers, stacks: FrameStacks
) -> NetworkInputs:
    """Normalise a batch. An invalid frame becomes zeros, so it never looks like a static scene."""
    images = []
    for normalizer, frames in zip(normalizers.images, stacks.images, strict=True):
        # Tiled into long rows, which XLA vectorises.
        pixel_count = frames[0].shape[1] // len(normalizer.mean)
        tiled = RunningNormalizer(
            *(prevent_fusion(jnp.tile(field, pixel_count)) for field in normalizer)
        )
        images.append(
            [
                prevent_fusion(tiled.normalize_values(prevent_fusion(frame)) * is_valid[:, None])
                for frame, is_valid in zip(frames, stacks.is_valid, strict=True)
            ]
        )
    return NetworkInputs(tuple(images), _encode_vector(config, normalizers.vector, stacks.vector))


def flatten_observation(
    config: StaticConfig, normalizers: Normalizers, observation: Observation
) -> jax.Array:
    """Return one frame as a normalised feature vector."""
    images = tuple([image[None]] for image in observation.images)
    stacks = FrameStacks(images, observation.vector[None], jnp.ones((1, 1), bool))
    return jnp.hstack(jax.tree.leaves(build_inputs(config, normalizers, stacks)))[0]


def _encode_vector(
    config: StaticConfig, normalizer: RunningNormalizer, vector: jax.Array
) -> jax.Array:
    """Standardise numbers, encode angles as sine and cosine, and discrete values as one-hot."""
    specs = list(enumerate(spec for _, spec in config.vector_sensors))
    continuous = [(index, spec) for index, spec in specs if isinstance(spec, Continuous)]
    linear_indices = np.array([index for index, spec in continuous if not spec.circular], np.int32)
    angle_indices = np.array([index for index, spec in continuous if spec.circular], np.int32)
    periods = [spec.high - spec.low for _, spec in continuous if spec.circular]  # type: ignore[operator]
    radians = vector[:, angle_indices] * (math.tau / np.array(periods, np.float32))
    categories = [
        (index, value)
        for index, spec in specs
        if isinstance(spec, Discrete)
        for value in range(spec.size)
    ]
    discrete_indices, values = np.array(categories, np.int32).reshape(-1, 2).T
    linear = normalizer.normalize_values(vector)[:, linear_indices]
    parts = linear, jnp.sin(radians), jnp.cos(radians), vector[:, discrete_indices] == values
    return jnp.hstack(parts, dtype=jnp.float32)
