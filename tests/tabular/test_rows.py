"""Validation, rescaling and copying of the rows of a transition matrix."""

import numpy as np
import pytest
from scipy import sparse

from benchmarks.tabular.problems import generate_dense_mdp
from verve_py.tabular import MDP


def build_sparse_mdp(transitions, rewards, discount):
    matrix = sparse.csr_array(transitions.reshape(-1, len(transitions)))
    return MDP.from_sparse(matrix, rewards, discount)


parametrize_constructors = pytest.mark.parametrize("build_mdp", [MDP.from_dense, build_sparse_mdp])


@parametrize_constructors
@pytest.mark.parametrize("entry", [-1e-300, -0.25, -np.inf, np.nan, -np.nan])
def test_invalid_entry_is_reported_whatever_the_row_sum(build_mdp, entry):
    transitions = np.full((3, 2, 3), 1 / 3)
    transitions[2, 1] = [entry, 0.5, 0.5 - entry if np.isfinite(entry) else 0.5]
    with pytest.raises(ValueError, match=f"State 2, action 1: a probability is {entry}"):
        build_mdp(transitions, np.ones((3, 2)), 0.9)


def test_negative_zero_is_a_valid_probability():
    mdp = MDP.from_dense([[[-0.0, 1]], [[0.5, 0.5]]], [[1], [2]], 0.9)
    np.testing.assert_array_equal(mdp.transitions, [[0, 1], [0.5, 0.5]])


@parametrize_constructors
@pytest.mark.parametrize("scale", [1, 1 + 1e-13, 1 - 1e-7])
def test_rows_sum_to_one_within_rounding_error(build_mdp, scale):
    transitions, rewards = generate_dense_mdp(20, 3, 0)
    transitions[7, 1] *= scale
    row_sums = build_mdp(transitions, rewards, 0.9).transitions.sum(axis=1)
    np.testing.assert_allclose(row_sums, 1, atol=2e-15, rtol=0)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_later_change_to_input_does_not_change_mdp(is_sparse):
    transitions, rewards = np.full((2, 2, 2), 0.5), np.ones((2, 2))
    matrix = sparse.csr_array(transitions.reshape(4, 2))
    mdp = (
        MDP.from_sparse(matrix, rewards, 0.9)
        if is_sparse
        else MDP.from_dense(transitions, rewards, 0.9)
    )
    transitions[:], matrix.data[:], matrix.indices[:], rewards[:] = 0, 0, 0, 0
    np.testing.assert_array_equal(mdp.compute_q_values(np.array([0.0, 20.0])), 1 + 0.9 * 10)


def test_mostly_zero_dense_input_is_stored_sparse():
    rng = np.random.default_rng(0)
    transitions = np.eye(30)[rng.integers(30, size=(30, 4))]
    mdp = MDP.from_dense(transitions, np.ones(30), 0.9)
    np.testing.assert_array_equal(mdp.transitions.toarray(), transitions.reshape(120, 30))
