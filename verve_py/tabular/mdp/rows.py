"""Validates and normalises the rows of a transition matrix, in few passes over its entries."""

import math

import numpy as np

from verve_py.tabular.arrays import MACHINE_EPSILON, CSRArray, FloatArray, compute_max_norm
from verve_py.tabular.mdp.validation import PROBABILITY_SUM_TOLERANCE, validate_probabilities

_NAN_BITS = np.float64(np.nan).view(np.uint64)


def normalise_rows(
    transitions: CSRArray | FloatArray, termination: FloatArray | float, rewards: FloatArray
) -> tuple[CSRArray | FloatArray, FloatArray]:
    """Return `transitions` and `termination`, rescaled so that each row sums to 1.

    The row of an unavailable action terminates. A sparse matrix is modified; a dense one, copied.
    """
    action_count = rewards.shape[1]
    if isinstance(transitions, CSRArray):
        row_sums = _validate_sparse(transitions, action_count)
    else:
        transitions, row_sums = _validate_and_copy_dense(transitions, action_count)
    row_sums += termination
    # The solvers' error bounds allow for this much rounding error in a row's sum.
    max_rounding_error = (6 + transitions.size // len(row_sums) // 4) * MACHINE_EPSILON / 2
    if compute_max_norm(row_sums - 1) <= max_rounding_error and compute_max_norm(rewards) < np.inf:
        return transitions, np.full(len(row_sums), termination)

    scales = _compute_row_scales(row_sums, rewards)
    if isinstance(transitions, CSRArray):
        transitions.data *= np.repeat(scales, np.diff(transitions.indptr))
        if not scales.all():
            transitions.eliminate_zeros()
    else:
        transitions *= scales[:, None]
    return transitions, np.where(scales > 0, termination * scales, 1.0)


def _validate_sparse(transitions: CSRArray, action_count: int) -> FloatArray:
    """Validate the entries, remove zeros and duplicates, and return the row sums."""
    if not transitions.data.min(initial=1) > 0:
        row_ends = transitions.indptr[1:]
        validate_probabilities(
            transitions.data,
            lambda index: divmod(int(row_ends.searchsorted(index, "right")), action_count),
        )
        transitions.eliminate_zeros()
    transitions.sum_duplicates()
    return np.asarray(transitions @ np.ones(transitions.shape[1]))


def _validate_and_copy_dense(
    transitions: FloatArray, action_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return a copy of `transitions`, and its row sums."""
    state_count = transitions.shape[1]
    # As an integer, a negative float exceeds NaN. So this copy turns it into NaN, which the sums
    # reveal without another pass over the entries.
    copy = np.minimum(transitions.view(np.uint64), _NAN_BITS, order="C").view(np.float64)
    row_sums = copy @ np.ones(state_count)
    if math.isnan(compute_max_norm(row_sums)):
        validate_probabilities(
            transitions, lambda index: divmod(index // state_count, action_count)
        )
        return _validate_and_copy_dense(np.abs(transitions), action_count)  # An entry was -0.0.
    return copy, row_sums


def _compute_row_scales(row_sums: FloatArray, rewards: FloatArray) -> FloatArray:
    """Validate each sum, and return the factor that normalises it: 0 for an unavailable action."""
    action_count, is_available = rewards.shape[1], rewards.ravel() > -np.inf
    is_normalised = np.abs(row_sums - 1) <= PROBABILITY_SUM_TOLERANCE
    for row in np.flatnonzero(is_available & ~is_normalised | (row_sums == np.inf))[:1]:
        raise ValueError(
            f"State {row // action_count}, action {row % action_count}: "
            f"the probabilities sum to {row_sums[row]:.9g}, not 1."
        )
    return np.asarray(is_available / np.where(is_available, row_sums, 1))
