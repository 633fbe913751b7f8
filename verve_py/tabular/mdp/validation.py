"""Validation of the arrays that an MDP is built from. Each error names the invalid state."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from verve_py.tabular.arrays import FloatArray, compute_max_norm

PROBABILITY_SUM_TOLERANCE = 1e-6  # Accepts probabilities that were rounded to float32.
MAX_REWARD_MAGNITUDE = 1e100  # No sum of such rewards overflows.


def parse_float_array(name: str, value: npt.ArrayLike) -> FloatArray:
    try:
        return np.asarray(value, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def parse_rewards(rewards: FloatArray, state_count: int, action_count: int) -> FloatArray:
    """Return a validated (states, actions) copy of `rewards`, given per state or per action."""
    if rewards.shape == (state_count,):
        rewards = np.repeat(rewards, action_count)
    if rewards.shape not in ((state_count, action_count), (state_count * action_count,)):
        raise ValueError(
            f"rewards must have shape ({state_count}, {action_count}), for {state_count} states "
            f"and {action_count} actions, got {rewards.shape}."
        )
    rewards = rewards.reshape(state_count, action_count).copy()
    if compute_max_norm(rewards) <= MAX_REWARD_MAGNITUDE:
        return rewards
    is_in_range = np.abs(rewards) <= MAX_REWARD_MAGNITUDE
    for state, action in np.argwhere(~is_in_range & (rewards != -np.inf))[:1]:
        raise ValueError(
            f"State {state}, action {action}: the reward is {rewards[state, action]}, "
            f"not a number of magnitude at most {MAX_REWARD_MAGNITUDE:g}."
        )
    for state in np.flatnonzero(np.isinf(rewards).all(axis=1))[:1]:
        raise ValueError(f"State {state} has no available action: all its rewards are -inf.")
    return rewards


def validate_probabilities(
    probabilities: FloatArray, get_state_action: Callable[[int], tuple[int, int]]
) -> None:
    """Raise ValueError for a negative or NaN entry. `get_state_action` takes its flat index."""
    if not probabilities.min(initial=0) >= 0:
        index = int(np.argmin(probabilities >= 0))
        state, action = get_state_action(index)
        raise ValueError(
            f"State {state}, action {action}: a probability is {probabilities.flat[index]}."
        )


def parse_start_distribution(start: npt.ArrayLike, state_count: int) -> FloatArray:
    """Return the initial state distribution for `start`, a state or a distribution."""
    array = parse_float_array("start", start)
    probabilities = array if array.ndim else (np.arange(state_count) == array).astype(float)
    if probabilities.shape != (state_count,) or not (
        probabilities.min() >= 0 and abs(probabilities.sum() - 1) <= PROBABILITY_SUM_TOLERANCE
    ):
        raise ValueError(
            f"start must be a state from 0 to {state_count - 1} or a distribution over them."
        )
    return np.asarray(probabilities / probabilities.sum())
