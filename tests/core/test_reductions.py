import jax
import numpy as np
import pytest

from verve_py.core import reductions


# The lengths cover the unrolled, folded (with and without padding) and library implementations.
@pytest.mark.parametrize("length", [1, 3, 8, 9, 24, 64, 77])
@pytest.mark.slow
def test_reductions_equal_numpy(length):
    @jax.jit
    @jax.vmap
    def reduce_row(row):
        return (
            reductions.reduce_sum(row),
            reductions.reduce_sum_folded(row),
            reductions.reduce_max(row),
            reductions.reduce_all(row > -9),
            reductions.reduce_any(row > 8),
            reductions.argmax(row),
            *reductions.min_and_argmin(row),
        )

    # Small integers give exact sums and many ties. Rows of negative values would expose padding.
    rows = np.random.default_rng(0).integers(-9, 10, (200, length)).astype(np.float32)
    rows[:50] -= 10
    expected = (
        rows.sum(axis=1),
        rows.sum(axis=1),
        rows.max(axis=1),
        (rows > -9).all(axis=1),
        (rows > 8).any(axis=1),
        rows.argmax(axis=1),
        rows.min(axis=1),
        rows.argmin(axis=1),
    )
    jax.tree.map(np.testing.assert_array_equal, reduce_row(rows), expected)


def test_argmax_never_selects_padding():
    assert jax.jit(reductions.argmax)(np.full((2, 9), -np.inf, np.float32)).tolist() == [0, 0]


def test_reduce_max_of_booleans_and_of_an_empty_axis():
    assert not reductions.reduce_max(np.zeros(20, bool))
    assert reductions.reduce_max(np.arange(20) == 13)
    assert reductions.reduce_max(np.zeros(0, np.float32)) == -np.inf
