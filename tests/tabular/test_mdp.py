import pickle

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from verve_py import tabular
from verve_py.tabular import MDP, GridMap, Slip


def build_dense(transitions, rewards):
    return MDP.from_dense(transitions, rewards, 0.9)


def build_sparse(transitions, rewards):
    return MDP.from_sparse(sparse.csr_matrix(transitions.reshape(6, 3)), rewards, 0.9)


def build_with_transition_rewards(transitions, rewards):
    return MDP.from_dense(transitions, rewards[..., None].repeat(3, axis=2), 0.9)


@pytest.mark.parametrize("build_mdp", [build_dense, build_sparse, build_with_transition_rewards])
@pytest.mark.parametrize(
    ("row", "reward", "message"),
    [
        ([0.5, 0.4, 0], 0, "sum to 0.9, not 1"),
        ([0, 0, 0], 0, "sum to 0, not 1"),
        ([np.inf, 0, 0], 1, "sum to inf|reward is inf"),
        ([0.5, np.nan, 0.5], 0, "probability is nan"),
        ([1.5, -0.5, 0], 0, "probability is -0.5"),
        ([1, 0, 0], np.nan, "reward is nan"),
        ([1, 0, 0], np.inf, "reward is inf"),
    ],
)
def test_invalid_row_error_names_state_and_action(build_mdp, row, reward, message):
    transitions, rewards = np.full((3, 2, 3), 1 / 3), np.ones((3, 2))
    transitions[2, 1], rewards[2, 1] = row, reward
    with pytest.raises(ValueError, match=f"State 2, action 1: .*({message})"):
        build_mdp(transitions, rewards)


@pytest.mark.parametrize("build_mdp", [build_dense, build_sparse])
def test_float32_rows_are_accepted_and_inputs_are_copied(build_mdp):
    transitions, rewards = np.full((3, 2, 3), np.float32(1 / 3), float), np.ones((3, 2))
    mdp = build_mdp(transitions, rewards)
    assert transitions[0, 0, 0] == np.float32(1 / 3)
    transitions[:], rewards[:] = 0, 0
    np.testing.assert_allclose(tabular.policy_iteration(mdp).values, 10, rtol=1e-12)


@pytest.mark.parametrize(
    ("build_mdp", "message"),
    [
        (
            lambda: MDP.from_dense(np.ones((2, 3, 3)) / 3, np.ones((3, 2)), 0.9),
            "states, actions, st",
        ),
        (lambda: MDP.from_dense(np.ones((3, 2, 3)) / 3, np.ones((2, 3)), 0.9), r"shape \(3, 2\)"),
        (lambda: MDP.from_dense([[[1], [1, 0]]], [0], 0.9), "rectangular"),
        (lambda: MDP.from_dense([[[1]]], [-np.inf], 0.9), "State 0 has no available action"),
        (lambda: MDP.from_dense([[[1]]], [1], 1.1), "discount"),
        (lambda: MDP.from_dense([[[1]]], [1], np.nan), "discount"),
        (lambda: MDP.from_dense([[[1]]], [1], 0.9, start=1), "start must be"),
        (lambda: MDP.from_sparse(np.eye(2), [0, 0], 0.9), "SciPy sparse"),
        (lambda: MDP.from_sparse(sparse.eye_array(3, 2), [0, 0], 0.9), r"states \* actions"),
        (lambda: MDP.from_gymnasium(gymnasium.make("CartPole-v1"), 0.9), "no transition table"),
        (lambda: MDP.from_map("*R", slip=1.5), "slip"),
        (lambda: Slip(0.6, 0.6), "sum to 1.2"),
        (lambda: MDP.from_map("*R", step_reward=np.nan), "step_reward"),
        (lambda: MDP.from_map("*R").parse_policy([0, 4]), "State 1: .* 0 to 3"),
        (lambda: MDP.from_map("*R").parse_policy([0]), "shape"),
    ],
)
def test_invalid_input_error_names_the_cause(build_mdp, message):
    with pytest.raises(ValueError, match=message):
        build_mdp()


def test_slip_directions_are_relative_to_the_move():
    mdp = MDP.from_map("*** / *** / **R", slip=Slip(left=0.1, right=0.2, back=0.3))
    centre_transitions = mdp.transitions.toarray().reshape(9, 4, 3, 3)[4]
    np.testing.assert_allclose(
        centre_transitions[0], [[0, 0.4, 0], [0.1, 0, 0.2], [0, 0.3, 0]]
    )  # Up.
    np.testing.assert_allclose(
        centre_transitions[3], [[0, 0.1, 0], [0.3, 0, 0.4], [0, 0.2, 0]]
    )  # Right.


@pytest.mark.parametrize(
    "text",
    [
        "***R / *O*p / ****",
        "\ufeff***R\r\n*O*p\r\n****\r\n",
        "\n  ***r  \n\n  *o*P\t\n  ****\n\n",
        "...G\r.#.p\r....",
    ],
)
def test_map_parsing_ignores_case_whitespace_and_line_endings(text):
    grid = GridMap.parse(text)
    assert list(map("".join, grid.cells)) == ["***R", "*O*p", "****"]
    assert grid.start == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("***R\n\n *O?p", r"Line 3, column 4: unknown character '\?'"),
        ("***R\n* *p", "Line 2, column 2: unknown character ' '"),
        ("***R\n*O*\n****", "Line 2, column 4: this row has 3 cells, but the first has 4"),
        ("*R / ***", "Line 1, column 8: this row has 3"),
        ("S*\nRS", "Line 2, column 2: the map already has a start"),
        ("", "no free cell"),
        ("OO", "no free cell"),
    ],
)
def test_invalid_map_error_names_line_and_column(text, message):
    with pytest.raises(ValueError, match=message):
        GridMap.parse(text)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("**OOoRpS#./ \n\r\t\0é", max_size=12))
def test_any_text_gives_valid_mdp_or_value_error(text):
    try:
        mdp = MDP.from_map(text)
    except ValueError as error:
        message = str(error)
    else:
        np.testing.assert_allclose(
            mdp.transitions.sum(axis=1) + mdp.termination_probabilities.ravel(), 1
        )
        return
    assert message.startswith(("Line", "The map"))


def test_solved_mdp_is_read_only_and_picklable():
    mdp = MDP.from_map("**R", 0.9)
    values = tabular.solve(mdp).values
    with pytest.raises(ValueError, match="read-only"):
        mdp.rewards[0] = 5
    np.testing.assert_array_equal(tabular.solve(pickle.loads(pickle.dumps(mdp))).values, values)
