"""A sparse transition matrix in ELLPACK format, whose fixed shape suits compiled code."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.tabular.arrays import BoolArray, CSRArray
from verve_py.tabular.compilation import allocate_zeros

_MIN_SPLIT_WIDTH = 16  # Rows at least this wide are padded to a multiple of 4 and summed in parts.


class OverflowEntries(NamedTuple):
    """The entries of long rows that exceed an `ELLMatrix`'s width, in coordinate format."""

    rows: Any
    next_states: Any
    probabilities: Any

    def add_products(self, row_sums: jax.Array, values: jax.Array) -> jax.Array:
        """Return `row_sums` plus the product of these entries and `values`."""
        products = self.probabilities * _gather_in_bounds(values, self.next_states)
        return row_sums.ravel().at[self.rows].add(products).reshape(row_sums.shape)


class ELLMatrix(NamedTuple):
    """Rows padded to one width. Holds NumPy arrays while it is built, and JAX arrays afterwards."""

    next_states: Any  # (..., actions, width), or (..., 1, width) if the actions share successors.
    probabilities: Any  # (..., actions, width)
    overflow: OverflowEntries | None = None

    @classmethod
    def from_csr(
        cls, matrix: CSRArray, shape: tuple[int, ...], max_width: int | None = None
    ) -> "ELLMatrix":
        """Arrange the rows of `matrix` in `shape`, followed by empty ones if it has too few.

        `max_width` is by default twice the mean length of the rows that are not empty.
        """
        lengths = np.diff(matrix.indptr)
        max_width = max_width or 2 * matrix.nnz // max(int(np.count_nonzero(lengths)), 1)
        width = max(1, min(int(lengths.max()), max_width))
        width += -width % 4 if width >= _MIN_SPLIT_WIDTH else 0
        within_width: slice | BoolArray = slice(None)
        overflow = None
        if width < lengths.max():
            within_width = np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], lengths) < width
            entries = np.flatnonzero(~np.asarray(within_width))
            rows = matrix.indptr.searchsorted(entries, "right") - 1
            overflow = OverflowEntries(rows, matrix.indices[entries], matrix.data[entries])
        masks_by_length = np.tri(width + 1, width, -1, dtype=bool)
        is_filled = masks_by_length.take(lengths, axis=0, mode="clip").ravel()
        next_states = allocate_zeros((*shape, width), np.int32)
        probabilities = allocate_zeros((*shape, width), np.float64)
        next_states.ravel()[: len(is_filled)][is_filled] = matrix.indices[within_width]
        probabilities.ravel()[: len(is_filled)][is_filled] = matrix.data[within_width]
        return cls(next_states, probabilities, overflow)

    def multiply_vector(self, values: jax.Array) -> jax.Array:
        """Return the expectation of `values` at the next state, for each row."""
        terms = self.probabilities * _gather_in_bounds(values, self.next_states)
        if terms.shape[-1] >= _MIN_SPLIT_WIDTH and terms.shape[-1] % 4 == 0:
            # XLA does not reassociate a sum, so a long one is fast only if split explicitly.
            first_part, *other_parts = jnp.split(terms, 4, axis=-1)
            terms = sum(other_parts, first_part)
        row_sums: jax.Array = terms.sum(axis=-1)
        return self.overflow.add_products(row_sums, values) if self.overflow else row_sums


def _gather_in_bounds(array: jax.Array, indices: jax.Array) -> jax.Array:
    """Return `array[indices]` without bounds checks."""
    # XLA clamps each index as a signed integer. LLVM removes that after this cheaper clamp.
    indices = jnp.minimum(indices.astype(jnp.uint32), len(array) - 1)
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
