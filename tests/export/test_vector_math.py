"""The vector exponential, and the blocked transposition and tiles of a matrix product."""

import jax.numpy as jnp
import numpy as np
import pytest

from tests.export.function_library import FunctionLibrary

pytestmark = pytest.mark.slow

ARGUMENTS = np.float32(
    [*np.linspace(-87, 88.7, 4088), 0, -1e-30, 89, 1e30, -104, -np.inf, np.inf, np.nan]
)
LEFT, RIGHT = np.float32(np.random.default_rng(0).integers(-9, 9, (2, 24, 40)))
CASES = {
    "exp": (jnp.exp, ARGUMENTS),
    "product": (lambda a, b: [a.T @ b, a @ b.T, a.T], LEFT, RIGHT),
}


@pytest.fixture(scope="module", params=["gcc -O2", "gcc -O2 -DVERVE_ONE_WIDTH", "clang -O2"])
def run_case(request, find_program, tmp_path_factory):
    compiler, *flags = request.param.split()
    command = [find_program(compiler), *flags]
    return FunctionLibrary(CASES).build_runner(tmp_path_factory.mktemp("build"), command)


def test_exp_is_accurate_over_the_whole_range(run_case):
    with np.errstate(over="ignore"):
        expected = np.exp(ARGUMENTS.astype(float)).astype(np.float32)
    np.testing.assert_allclose(run_case("exp", ARGUMENTS)[0], expected, rtol=2.5e-7, atol=1e-44)


def test_products_of_transposed_integer_matrices_are_exact(run_case):
    expected_results = [LEFT.T @ RIGHT, LEFT @ RIGHT.T, LEFT.T]
    for actual, expected in zip(run_case("product", LEFT, RIGHT), expected_results, strict=True):
        np.testing.assert_array_equal(actual, expected)
