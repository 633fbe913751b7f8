"""Every layout of transitions and rewards describes the same MDP."""

import numpy as np
import pytest
from scipy import sparse

from verve_py import tabular
from verve_py.tabular import MDP, Outcomes


def split_actions(array, matrix_type=sparse.csr_matrix):
    return [matrix_type(array[:, action]) for action in range(array.shape[1])]


def repeat_per_transition(rewards):
    return rewards[..., None].repeat(3, axis=2)


def build_from_outcomes(transitions, rewards):
    state, action, next_state = np.indices(transitions.shape).reshape(3, -1)
    columns = state, action, transitions.ravel(), next_state, rewards[state, action], 0 * state
    return MDP.from_outcomes(Outcomes(*columns), (3, 2), 0.9)


def make_sparse_builder(
    convert_rewards, convert_transitions=lambda p: sparse.coo_array(p.reshape(6, 3))
):
    return lambda p, r: MDP.from_sparse(convert_transitions(p), convert_rewards(r), 0.9)


BUILDERS = {
    "dense per transition": lambda p, r: MDP.from_dense(p, repeat_per_transition(r), 0.9),
    "outcomes": build_from_outcomes,
    "dense per action": make_sparse_builder(np.asarray),
    "dense rows": make_sparse_builder(lambda r: repeat_per_transition(r).reshape(6, 3)),
    "sparse per action": make_sparse_builder(sparse.csr_matrix),
    "sparse column": make_sparse_builder(lambda r: sparse.csc_array(r.reshape(6, 1))),
    "sparse vector": make_sparse_builder(lambda r: sparse.coo_array(r.ravel())),
    "sparse rows": make_sparse_builder(
        lambda r: sparse.coo_matrix(repeat_per_transition(r).reshape(6, 3))
    ),
    "list": make_sparse_builder(np.asarray, split_actions),
    "two lists": make_sparse_builder(
        lambda r: split_actions(repeat_per_transition(r)), split_actions
    ),
    "object array": make_sparse_builder(np.asarray, lambda p: np.array(split_actions(p), object)),
    "list of dense": make_sparse_builder(np.asarray, lambda p: split_actions(p, np.array)),
}


@pytest.mark.parametrize("build_mdp", BUILDERS.values(), ids=BUILDERS)
@pytest.mark.parametrize("unavailable_row", [[0, 0, 0], [0, 0, 1], [0.2, 0, 0]])
def test_layouts_agree(build_mdp, unavailable_row):
    transitions = np.zeros((3, 2, 3))
    transitions[0] = [[0, 1, 0], [0.3, 0, 0.7]]
    transitions[1] = [[1, 0, 0], unavailable_row]
    transitions[2, :, 2] = 1
    rewards = np.array([[-1, 2], [0.5, -np.inf], [0, 0]])
    expected = tabular.solve(MDP.from_dense(transitions, rewards, 0.9))
    assert expected.q[1, 1] == -np.inf
    np.testing.assert_allclose(
        tabular.solve(build_mdp(transitions, rewards)).q, expected.q, atol=1e-5
    )


def test_transition_rewards_are_weighted_by_probability():
    transitions = sparse.csr_array([[0.25, 0.75], [0, 1]])
    mdp = MDP.from_sparse(transitions, sparse.csr_array([[4, 8], [100, 0]]), 0.9)
    assert mdp.rewards.tolist() == [[7], [0]]


@pytest.mark.parametrize(
    ("transitions", "rewards", "message"),
    [
        ([sparse.eye_array(3), sparse.eye_array(2)], np.zeros(3), "Every matrix in transitions"),
        ([sparse.eye_array(3)] * 2, [sparse.eye_array(3)] * 3, "rewards must have shape"),
        ([sparse.eye_array(3)] * 2, sparse.csr_array((2, 3)), "rewards must have shape"),
    ],
)
def test_mismatched_shapes_raise_value_error(transitions, rewards, message):
    with pytest.raises(ValueError, match=message):
        MDP.from_sparse(transitions, rewards, 0.9)
