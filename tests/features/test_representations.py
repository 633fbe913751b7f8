from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verve_py import Continuous, Discrete
from verve_py.features import normalization
from verve_py.features.normalization import Normalizer
from verve_py.features.observation_encoder import ObservationEncoder
from verve_py.features.rbf import RadialBasis
from verve_py.features.tabular import TabularFeatures

pytestmark = pytest.mark.unoptimized

PLANE = ObservationEncoder((Continuous(), Continuous()))
UNIT_SQUARE = Normalizer(jnp.full(2, 0.5), jnp.full(2, 0.25), jnp.ones(2), jnp.ones((2, 2, 2)))
normalize_vector = partial(normalization.normalize_vector, PLANE, UNIT_SQUARE)


def visit_states(features, vectors):
    def visit_state(units, step):
        vector, key = step
        arguments = (
            units,
            features.precompute_basis(units, UNIT_SQUARE),
            vector,
            normalize_vector(vector),
        )
        location = features.locate_vector(*arguments)
        return features.record_visit(*arguments, location, key, is_start=False).units, None

    steps = jnp.float32(vectors), jnp.arange(len(vectors), dtype=jnp.uint32)
    return jax.lax.scan(visit_state, features.init_units(), steps)[0]


def compute_activations(features, units, vectors):
    basis = features.precompute_basis(units, UNIT_SQUARE)
    return features.compute_activations(basis, jax.vmap(normalize_vector)(jnp.float32(vectors)))


@pytest.mark.slow
def test_each_recurring_state_gets_its_own_unit():
    features = RadialBasis(PLANE, 64)
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 5)] * 2), -1).reshape(-1, 2)
    units = visit_states(features, np.tile(grid, (8, 1)))
    assert units.active_count == 25
    assert features.is_tabular(units)
    np.testing.assert_array_equal(units.centers[:, :25].T, grid)


@pytest.mark.slow
def test_units_move_to_a_new_region_once_all_are_active():
    features, rng = RadialBasis(PLANE, 64), np.random.default_rng(0)
    corner, full_square = 0.2 * rng.random((300, 2)), rng.random((1500, 2))
    units = visit_states(features, corner)
    assert units.active_count == 64
    far, near = compute_activations(features, units, [[0.9, 0.9], [0.1, 0.1]]).sum(1)
    assert far < 0.1 < 10 < near

    units = visit_states(features, np.vstack([corner, full_square]))
    nearest = np.linalg.norm(full_square[:, :, None] - units.centers, axis=1).min(axis=1)
    assert nearest.max() < 0.2  # A perfect 8x8 lattice would leave 0.09.
    assert not features.is_tabular(units)


@pytest.mark.slow
def test_twice_the_resolution_doubles_distances_on_that_sensor():
    features = RadialBasis(ObservationEncoder((Continuous(resolution=50), Continuous())), 8)
    units = visit_states(features, [[0, 0], [0.1, 0.1]])
    first, second = compute_activations(features, units, [[0.1, 0], [0, 0.2]])[:, 0].tolist()
    assert first == pytest.approx(second, rel=1e-4)
    assert 0.1 < first < 0.99


def test_table_reads_the_weights_of_each_rows_state():
    features = TabularFeatures(ObservationEncoder((Discrete(2), Discrete(3))))
    inputs = jax.vmap(features.encoder.encode_one_hot)(jnp.float32([[1, 2], [0, 1], [1, 2]]))
    activations = features.compute_activations(None, inputs)
    sums, _ = features.sum_weights(10 * jnp.arange(6.0)[None], activations)
    assert sums.tolist() == [[50], [20], [50]]
    assert features.get_center(None, jnp.int32(5)).tolist() == [1, 2]


def test_circular_sensor_wraps():
    encoder = ObservationEncoder((Continuous(0, 360, circular=True), Continuous()))
    for degrees in (90, 450, -270):
        np.testing.assert_allclose(
            encoder.encode_observation(jnp.array([degrees, 7.0])), [0, 7, 1], atol=1e-6
        )


@pytest.mark.slow
@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from([1, 2, 32, 33, 5000]))
def test_digit_code_round_trips_discrete_values(data, size):
    encoder = ObservationEncoder((Discrete(size), Continuous(), Discrete(3)))
    vector = jnp.array([data.draw(st.integers(0, size - 1)), 0.5, data.draw(st.integers(0, 2))])
    one_hot = encoder.select_digits(0.5 * encoder.encode_one_hot(vector) + 0.1)
    assert (encoder.assemble_vector(encoder.get_continuous_part(vector), one_hot) == vector).all()


@jax.jit
def fit_normalizer(batches):
    encoder = ObservationEncoder((Continuous(),))
    return jax.lax.scan(
        lambda old, batch: (normalization.update_normalizer(encoder, old, batch), None),
        normalization.init_normalizer(encoder),
        batches,
    )[0]


@pytest.mark.parametrize(
    ("outlier", "fraction", "is_constant"),
    [(0, 0, True), (1e9, 0.5, True), (-1e14, 0.5, True), (-1e15, 0.8, True), (1e4, 0.03, False)],
    ids=["clean", "sentinel", "huge sentinel", "sentinel at the limit", "out-of-range values"],
)
@pytest.mark.parametrize("scale", [1e-6, 1])
def test_normalizer_ignores_outliers(outlier, fraction, is_constant, scale):
    rng, shape = np.random.default_rng(0), (300, 32, 1)
    outliers = outlier * (1 if is_constant else scale * (1 + rng.random(shape)))
    batches = np.where(rng.random(shape) < fraction, outliers, rng.normal(3 * scale, scale, shape))
    normalizer = fit_normalizer(np.float32(batches))
    assert normalizer.mean[0] / scale == pytest.approx(3, abs=1.5)
    assert 0.9 < normalizer.scale[0] / scale < 2.5


@pytest.mark.parametrize("initial_values", [(1e14, 0), (-9999, 1e9), (-1e12, 1e12)], ids=str)
def test_normalizer_recovers_from_a_long_period_of_sentinels(initial_values):
    rng = np.random.default_rng(0)
    batches = rng.normal(3e-3, 1e-3, (300, 32, 1))
    batches[:280] = rng.choice(initial_values, (280, 32, 1))
    normalizer = fit_normalizer(np.float32(batches))
    assert normalizer.mean[0] == pytest.approx(3e-3, rel=0.1)
    assert normalizer.scale[0] == pytest.approx(1e-3, rel=0.2)


@pytest.mark.parametrize("case", ["jitter at rest", "rounding between levels"])
def test_normalizer_does_not_restart_on_ordinary_small_differences(case):
    rng = np.random.default_rng(0)
    batches = rng.choice([-1, 0, 1e-16, 1], (300, 32, 1))
    if case == "jitter at rest":
        batches = rng.normal(size=(300, 32, 1))
        batches[280:] *= 1e-9
    assert fit_normalizer(np.float32(batches)).update_count[0] == 300
