"""The features that resolve a sensor near a reading of 0."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from verve_py.features import proximity
from verve_py.features.normalization import init_normalizer, normalize_vector
from verve_py.features.observation_encoder import ObservationEncoder
from verve_py.spaces.specs import Continuous, Discrete

pytestmark = pytest.mark.unoptimized


def compute_features(sensors, readings, *, mean, scale):
    """Return the signs and the magnitudes, each with one row per reading."""
    encoder = ObservationEncoder(sensors * proximity.MIN_DIMENSIONS)
    readings = np.tile(readings, proximity.MIN_DIMENSIONS)
    ones = jnp.ones(encoder.continuous_count)
    normalizer = init_normalizer(encoder)._replace(mean=mean * ones, scale=scale * ones)
    inputs = jax.vmap(
        lambda reading: normalize_vector(encoder, normalizer, encoder.encode_observation(reading))
    )(jnp.float32(readings))
    rows = np.asarray(proximity.append_features(encoder, normalizer, inputs))
    assert rows.shape[1] == encoder.input_count + proximity.count_features(encoder)
    assert np.array_equal(rows[:, : encoder.input_count], inputs)
    return np.split(rows[:, encoder.input_count :], 2, axis=1)


@pytest.mark.parametrize("mean", [-12.0, 0.0, 7.0])
def test_features_are_centered_on_zero_reading_whatever_the_mean(mean):
    signs, magnitudes = compute_features((Continuous(),), [[-3], [0], [3]], mean=mean, scale=10.0)
    assert signs[:, 0] == pytest.approx([-signs[2, 0], 0, signs[2, 0]], abs=1e-5)
    assert signs[2, 0] > 0.5
    assert magnitudes[0, 0] == pytest.approx(magnitudes[2, 0], abs=1e-5)
    assert magnitudes[2, 0] - magnitudes[1, 0] > 1


def test_features_still_vary_when_zero_is_far_outside_the_range():
    _, magnitudes = compute_features((Continuous(),), [[998], [1000]], mean=1000.0, scale=1.0)
    assert magnitudes[1, 0] - magnitudes[0, 0] > 1


def test_constant_and_circular_sensors_have_zero_features():
    assert not np.any(compute_features((Continuous(),), [[5]], mean=5.0, scale=0.0))
    sensors = Continuous(0, 360, circular=True), Discrete(3)
    assert not np.any(compute_features(sensors, [[40, 1]], mean=0.0, scale=1.0))


@pytest.mark.parametrize(("sensor_count", "expected"), [(4, 0), (5, 10), (750, 128)])
def test_feature_count_is_zero_for_few_sensors_and_bounded_for_many(sensor_count, expected):
    encoder = ObservationEncoder((Continuous(),) * sensor_count)
    assert proximity.count_features(encoder) == expected
