"""Converts each input format of an MDP to `MDPArrays`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import numpy.typing as npt
from scipy import sparse

from verve_py.inputs.scalars import parse_number
from verve_py.spaces.specs import parse_integer
from verve_py.tabular.arrays import (
    MAX_INT32,
    BoolArray,
    CSRArray,
    FloatArray,
    IntArray,
    any_over_actions,
)
from verve_py.tabular.mdp import validation
from verve_py.tabular.mdp.grid import GridMap
from verve_py.tabular.mdp.moves import Slip
from verve_py.tabular.mdp.rows import normalise_rows

SparseInput: TypeAlias = sparse.sparray | sparse.spmatrix | Sequence[Any]

_MAX_SPARSE_DENSITY = 0.2  # Below this fraction of nonzero entries, sparse storage is faster.


class Outcomes(NamedTuple):
    """The transitions of an MDP as columns, with one entry per transition."""

    state: IntArray
    action: IntArray
    probability: FloatArray
    next_state: IntArray
    reward: FloatArray
    terminated: BoolArray


class MDPArrays(NamedTuple):
    """The array fields of an `MDP`, with one entry or row per state-action pair."""

    transitions: CSRArray | FloatArray  # If sparse, a copy that `normalise_arrays` may modify.
    rewards: FloatArray
    termination_probabilities: FloatArray | float = 0.0
    outcomes: Outcomes | None = None


def normalise_arrays(arrays: MDPArrays) -> MDPArrays:
    """Validate `arrays`, rescale each row to sum to 1, and make absorbing states terminal."""
    transitions, state_count = arrays.transitions, arrays.transitions.shape[1]
    action_count = transitions.shape[0] // state_count
    rewards = validation.parse_rewards(arrays.rewards, state_count, action_count)
    transitions, termination = normalise_rows(
        transitions, arrays.termination_probabilities, rewards
    )
    is_terminal = _find_terminal_states(transitions, termination, rewards)
    if np.count_nonzero(is_terminal):
        termination += transitions @ is_terminal.astype(float)
        if isinstance(transitions, CSRArray):
            transitions.data[is_terminal[transitions.indices]] = 0
            transitions.eliminate_zeros()
        else:
            transitions[:, is_terminal] = 0
    outcomes = arrays.outcomes and arrays.outcomes._replace(
        terminated=arrays.outcomes.terminated | is_terminal[arrays.outcomes.next_state]
    )
    return MDPArrays(transitions, rewards, termination.reshape(rewards.shape), outcomes)


def _find_terminal_states(
    transitions: CSRArray | FloatArray, termination: FloatArray, rewards: FloatArray
) -> BoolArray:
    """Return the mask of the absorbing states whose available actions all have reward 0."""
    state_count, action_count = rewards.shape
    is_terminal = np.zeros(state_count, bool)
    if np.count_nonzero(rewards == 0) == 0:
        return is_terminal
    candidates = np.flatnonzero(~any_over_actions((rewards != 0) & (rewards != -np.inf)))
    if len(candidates):  # One entry rules out most states, at far less cost than all their rows.
        first_rows = candidates * action_count
        candidates = candidates[
            transitions[first_rows, candidates] + termination[first_rows] > 0.99
        ]
    is_terminal[candidates] = True
    candidate_rows = (candidates[:, None] * action_count + np.arange(action_count)).ravel()
    rows, next_states = transitions[candidate_rows].nonzero()
    states = candidates[rows // action_count]
    is_terminal[states[states != next_states]] = False
    return is_terminal


def load_dense(transitions: npt.ArrayLike, rewards: npt.ArrayLike) -> MDPArrays:
    probabilities = validation.parse_float_array("transitions", transitions)
    reward_array = validation.parse_float_array("rewards", rewards)
    shape = probabilities.shape
    if len(shape) != 3 or shape[0] != shape[2] or not probabilities.size:
        raise ValueError(f"transitions must have shape (states, actions, states), got {shape}.")
    matrix = probabilities.reshape(-1, len(probabilities))
    if reward_array.shape == shape:
        return _load_transition_rewards(_convert_to_csr(matrix), reward_array.reshape(matrix.shape))
    sample = matrix[:: len(probabilities) // 8 * shape[1] + 1]  # Of different states and actions.
    is_sparse = np.count_nonzero(sample) < _MAX_SPARSE_DENSITY * sample.size
    return MDPArrays(_convert_to_csr(matrix) if is_sparse else matrix, reward_array)


def _convert_to_csr(matrix: FloatArray) -> CSRArray:
    """Return `CSRArray(matrix)`, several times faster than SciPy does."""
    entries = np.flatnonzero(matrix != 0)
    indptr = entries.searchsorted(np.arange(len(matrix) + 1) * matrix.shape[1])
    index_type = sparse.get_index_dtype(maxval=len(entries))
    columns = (entries % matrix.shape[1]).astype(index_type)
    return CSRArray((matrix.take(entries), columns, indptr.astype(index_type)), shape=matrix.shape)


def load_sparse(transitions: SparseInput, rewards: npt.ArrayLike | SparseInput) -> MDPArrays:
    if _is_matrix_list(transitions):
        transitions = _interleave_actions("transitions", transitions)
    if not sparse.issparse(transitions):
        raise ValueError(
            "transitions must be a SciPy sparse matrix, or a list of one matrix per action. "
            "For an array, use from_dense."
        )
    matrix = CSRArray(cast(Any, transitions), dtype=np.float64, copy=True)
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.shape[0] % matrix.shape[1]:
        raise ValueError(
            f"transitions must have shape (states * actions, states), got {matrix.shape}."
        )
    if isinstance(transitions, CSRArray | sparse.csr_matrix):  # SciPy's copy drops this flag.
        matrix.has_canonical_format = transitions.has_canonical_format
    state_count = matrix.shape[1]
    action_count = matrix.shape[0] // state_count
    reward_array: Any = (
        _interleave_actions("rewards", rewards) if _is_matrix_list(rewards) else rewards
    )
    if not sparse.issparse(reward_array):
        reward_array = validation.parse_float_array("rewards", reward_array)
    shape = reward_array.shape
    if shape == matrix.shape:
        return _load_transition_rewards(matrix, reward_array)
    is_vector = len(shape) <= 2 and max(shape, default=0) == math.prod(shape)
    if is_vector and math.prod(shape) in (state_count, matrix.shape[0]):
        reward_array = reward_array.reshape(-1, 1)
    elif shape != (state_count, action_count):
        raise ValueError(
            f"rewards must have shape ({state_count},), {(state_count, action_count)} or "
            f"{matrix.shape}, or be a list of one matrix per action; got {shape}."
        )
    dense_rewards = reward_array if isinstance(reward_array, np.ndarray) else reward_array.toarray()
    return MDPArrays(matrix, np.ravel(dense_rewards).astype(float))


def _is_matrix_list(value: Any) -> bool:
    """Return whether `value` lists one matrix per action, as pymdptoolbox's arguments do."""
    is_list = isinstance(value, list | tuple) or (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    )
    return is_list and len(value) > 0 and all(getattr(item, "ndim", 0) == 2 for item in value)


def _interleave_actions(name: str, matrices: Any) -> CSRArray:
    """Return the matrix whose row `s * actions + a` is row `s` of `matrices[a]`."""
    state_count, shapes = matrices[0].shape[0], {matrix.shape for matrix in matrices}
    if shapes != {(state_count, state_count)}:
        raise ValueError(
            f"Every matrix in {name} must have shape (states, states), got {sorted(shapes)}."
        )
    stacked = CSRArray(sparse.vstack([CSRArray(matrix) for matrix in matrices]))
    return stacked[np.arange(stacked.shape[0]).reshape(len(matrices), state_count).T.ravel()]


def _load_transition_rewards(transitions: CSRArray, rewards: Any) -> MDPArrays:
    """Load an MDP whose `rewards` are a dense or sparse matrix with the shape of `transitions`."""
    state_count = transitions.shape[1]
    action_count = transitions.shape[0] // state_count
    rewards = rewards if isinstance(rewards, np.ndarray) else CSRArray(rewards)
    transitions.sum_duplicates()
    transitions.eliminate_zeros()
    entries = transitions.tocoo()
    state, action = np.divmod(entries.row, action_count)
    reward = rewards[entries.row, entries.col] if entries.nnz else np.zeros(0)
    outcomes = Outcomes(
        state, action, entries.data, entries.col, reward, np.zeros(entries.nnz, bool)
    )
    arrays = load_outcomes(outcomes, (state_count, action_count))
    # An unavailable action needs no transitions, and then no outcome holds its reward.
    is_marked_unavailable = np.asarray((rewards == -np.inf).sum(axis=1)) > 0
    arrays.rewards.flat[is_marked_unavailable & (np.diff(transitions.indptr) == 0)] = -np.inf
    return arrays


def load_outcomes(outcomes: Outcomes, shape: tuple[int, int]) -> MDPArrays:
    state_count, action_count = (
        parse_integer("Each entry of shape", length, 1, MAX_INT32) for length in shape
    )
    columns = validation.parse_float_array("outcomes", outcomes)
    if columns.ndim != 2 or len(columns) != len(Outcomes._fields):
        raise ValueError(f"outcomes must have the columns {', '.join(Outcomes._fields)}.")
    state, action, probability, next_state, reward, terminated = columns.copy()
    for name, column, count in (
        ("state", state, state_count),
        ("action", action, action_count),
        ("next state", next_state, state_count),
    ):
        if (is_invalid := (column < 0) | (column >= count) | (column % 1 != 0)).any():
            raise ValueError(
                f"State {state[is_invalid][0]:.0f}, action {action[is_invalid][0]:.0f}: "
                f"{name} {column[is_invalid][0]:.15g} is not an integer from 0 to {count - 1}."
            )
    state, action, next_state = (column.astype(int) for column in (state, action, next_state))
    rows, row_count = state * action_count + action, state_count * action_count
    validation.validate_probabilities(
        probability, lambda index: divmod(int(rows[index]), action_count)
    )

    def sum_by_row(weights: FloatArray) -> FloatArray:
        return np.bincount(rows, weights, row_count).astype(float)

    transitions = CSRArray(
        (np.where(terminated, 0.0, probability), (rows, next_state)), shape=(row_count, state_count)
    )
    expected_rewards = sum_by_row(probability * np.where(probability > 0, reward, 0))
    # An unavailable action may be listed with probability 0.
    is_row_empty = sum_by_row(probability)[rows] == 0
    expected_rewards[rows[is_row_empty & (reward == -np.inf)]] = -np.inf
    return MDPArrays(
        transitions,
        expected_rewards.reshape(state_count, action_count),
        sum_by_row(np.where(terminated, probability, 0)),
        Outcomes(state, action, probability, next_state, reward, terminated != 0),
    )


def load_gymnasium(env: Any) -> MDPArrays:
    if not hasattr(env, "P"):
        raise ValueError(
            f"{type(env).__name__} has no transition table `P`. "
            "FrozenLake, CliffWalking and Taxi have one."
        )
    state_count, action_count = len(env.P), len(env.P[0])
    records = [
        (state, action, *outcome)
        for state in range(state_count)
        for action in range(action_count)
        for outcome in env.P[state][action]
    ]
    outcomes = Outcomes(*map(np.array, zip(*records, strict=True)))
    return load_outcomes(outcomes, (state_count, action_count))


def load_map(grid: GridMap, slip: Slip, step_reward: float) -> MDPArrays:
    move_probabilities, is_terminal = slip.move_probabilities, grid.terminal_rewards != 0
    intended, actual = np.nonzero(move_probabilities)
    next_states = np.ascontiguousarray(grid.compute_next_states()[:, actual])
    probabilities = np.outer(~is_terminal, move_probabilities[intended, actual])
    indptr = np.arange(0, next_states.size + 1, len(actual) // 4, dtype=np.int32)
    transitions = CSRArray(
        (probabilities.ravel(), next_states.ravel(), indptr),
        shape=(4 * len(is_terminal), len(is_terminal)),
    )
    rewards = np.where(is_terminal, grid.terminal_rewards, parse_number("step_reward", step_reward))
    return MDPArrays(transitions, rewards, np.repeat(is_terminal, 4) * 1.0)
