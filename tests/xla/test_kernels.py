import jax
import jax.numpy as jnp
import numpy as np
import pytest

from verve_py.xla.kernels import tiled_matmul


@pytest.mark.slow
def test_tiled_matmul_has_the_value_and_gradients_of_matmul():
    rng = np.random.default_rng(0)
    operands = [rng.normal(size=shape).astype("f4") for shape in ((40, 130), (130, 140))]

    def compute_value_and_gradients(matmul):
        function = jax.value_and_grad(lambda operands: jnp.sin(matmul(*operands)).sum())
        return jax.tree.leaves(jax.jit(function)(operands))

    tiled, plain = map(compute_value_and_gradients, (tiled_matmul, jnp.matmul))
    for actual, expected in zip(tiled, plain, strict=True):
        np.testing.assert_allclose(actual, expected, atol=5e-3)
