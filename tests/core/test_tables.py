import jax
import jax.numpy as jnp
import numpy as np
import pytest

from verve_py.core import tables

pytestmark = pytest.mark.unoptimized


@jax.jit
def sum_selected_rows(rows, is_selected):
    return tables.map_selected_rows(lambda tile: tile.sum(1, keepdims=True), rows, is_selected)


@pytest.mark.parametrize("selected_count", [0, 1, 32, 33, 95, 96])
def test_map_selected_rows_equals_function_on_each_selected_row(selected_count):
    rng = np.random.default_rng(selected_count)
    rows = rng.integers(100, size=(96, 3)).astype(np.float32)
    is_selected = rng.permutation(96) < selected_count
    results = sum_selected_rows(rows, is_selected)
    np.testing.assert_array_equal(results[is_selected, 0], rows[is_selected].sum(1))
    assert jnp.isfinite(results).all()
