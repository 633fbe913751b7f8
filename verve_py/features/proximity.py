"""Features that resolve each continuous sensor finely near a reading of 0.

A game's rules change where an offset, a bearing or a gauge is about 0: a pickup is in reach, or a
shot hits. That region is a small fraction of the sensor's range, which a network learns slowly from
linear inputs. In these features, "which side" and "close enough" are linear.
"""

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.features.normalization import Normalizer, compute_zero_inputs
from verve_py.features.observation_encoder import ObservationEncoder
from verve_py.features.representation import Inputs

# With fewer, a network's first layer resolves the space, and these features slow its learning.
MIN_DIMENSIONS = 5
MAX_DIMENSIONS = 64  # Later dimensions get no features, which bounds the cost for wide sensors.
HALF_WIDTH = 0.4  # The distance from 0, in standard deviations, at which a feature is half way.
MAX_ORIGIN = 2.0  # If 0 is farther from the mean, the features centre on that end of the range.
# These give both features a mean of 0 and about a linear input's variance.
SIGN_GAIN, MAGNITUDE_GAIN, MEAN_MAGNITUDE = 1.8, 3.6, 0.55


def get_gains(encoder: ObservationEncoder) -> np.ndarray:
    """Return the scale of the features of each of the first continuous inputs.

    It is 0 for a circular sensor, whose 0 depends on its declared range.
    """
    gains = encoder.dimension_gains * ~encoder.is_circular
    count = MAX_DIMENSIONS if encoder.continuous_count >= MIN_DIMENSIONS else 0
    return np.asarray(gains[encoder.is_continuous][:count])


def count_features(encoder: ObservationEncoder) -> int:
    return 2 * len(get_gains(encoder))


def append_features(
    encoder: ObservationEncoder, normalizer: Normalizer, inputs: Inputs
) -> jax.Array:
    """Return the rows of `inputs`, followed by their signs and then their magnitudes."""
    if not len(gains := get_gains(encoder)):
        return inputs
    origins = compute_zero_inputs(encoder, normalizer)[: len(gains)]
    offsets = inputs[:, : len(gains)] - origins.clip(-MAX_ORIGIN, MAX_ORIGIN)
    signs = offsets / (jnp.abs(offsets) + HALF_WIDTH * np.where(gains > 0, gains, 1))
    magnitudes = jnp.abs(signs) - MEAN_MAGNITUDE
    scales = gains * (normalizer.scale[: len(gains)] > 0)  # A constant sensor has no features.
    return jnp.hstack([inputs, SIGN_GAIN * scales * signs, MAGNITUDE_GAIN * scales * magnitudes])
