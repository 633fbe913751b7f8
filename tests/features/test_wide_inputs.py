"""Observations with more inputs than a dense projection or an unrolled product takes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from verve_py.agent import replay
from verve_py.agent.blueprint import MAX_INPUTS, Blueprint
from verve_py.features import normalization
from verve_py.features.observation_encoder import ObservationEncoder
from verve_py.features.rbf import INPUT_SCALE, RadialBasis
from verve_py.spaces.frame import Layout
from verve_py.spaces.specs import Continuous, Discrete
from verve_py.xla.kernels import tiled_matmul

pytestmark = pytest.mark.unoptimized


@pytest.mark.parametrize("shape", [(40, 675, 16), (8, 640, 520)], ids=str)
def test_long_product_has_the_value_and_gradients_of_matmul(shape):
    rng = np.random.default_rng(0)
    left, right, cotangent = (
        rng.normal(size=size).astype("f4") for size in (shape[:2], shape[1:], shape[::2])
    )

    @jax.jit
    def compute_value_and_gradients(left, right, cotangent):
        value, backpropagate = jax.vjp(tiled_matmul, left, right)
        return value, *backpropagate(cotangent)

    expected = left @ right, cotangent @ right.T, left.T @ cotangent
    for pair in zip(compute_value_and_gradients(left, right, cotangent), expected, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-3)


def test_sketch_keeps_the_distance_between_mirrored_rays_and_activates_the_nearest_unit():
    encoder = ObservationEncoder((Continuous(),) * 700 + (Discrete(2),) * 25)
    features, ramp = RadialBasis(encoder, 8), np.linspace(-1, 1, 700, dtype="f4")
    vectors = np.pad([ramp, -ramp], ((0, 0), (0, 25)))

    @jax.jit
    def compute_centers_and_activations(vectors):
        normalizer = normalization.init_normalizer(encoder)._replace(scale=jnp.ones(700, "f4"))
        units = features.init_units()
        units = units._replace(centers=units.centers.at[:, :2].set(vectors.T), active_count=2)
        basis = features.precompute_basis(units, normalizer)
        inputs = [normalization.normalize_vector(encoder, normalizer, each) for each in vectors]
        return basis.centers, features.compute_activations(basis, jnp.stack(inputs))

    centers, activations = map(np.asarray, compute_centers_and_activations(vectors))
    distance = np.linalg.norm(centers[:, 0] - centers[:, 1])
    assert distance == pytest.approx(INPUT_SCALE * np.linalg.norm(2 * ramp), rel=0.25)
    np.testing.assert_allclose(activations[:, :2], np.eye(2), atol=0.01)


@pytest.mark.parametrize("input_count", [513, 750, 2048, MAX_INPUTS])
def test_replay_capacity_does_not_shrink_beyond_512_inputs(input_count):
    def get_capacity(input_count):
        layout = Layout((Continuous(),) * input_count, (Discrete(2),))
        return replay.get_capacity(Blueprint(layout, "rl", 512))

    assert get_capacity(input_count) >= get_capacity(512) > 2500
