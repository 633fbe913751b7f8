"""Finite Markov decision processes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np
import numpy.typing as npt

from verve_py.core.td import compute_td_target
from verve_py.tabular.arrays import BoolArray, CSRArray, FloatArray, parse_fraction
from verve_py.tabular.mdp import loaders, validation
from verve_py.tabular.mdp.grid import GridMap
from verve_py.tabular.mdp.loaders import Outcomes
from verve_py.tabular.mdp.moves import Slip

CachedT = TypeVar("CachedT")


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """A finite MDP. Build one with a `from_...` method. Its arrays are read-only.

    There is no explicit terminal state: each row of `transitions` sums to 1 minus its termination
    probability. Entering an absorbing state whose rewards are 0 counts as termination.
    """

    transitions: CSRArray | FloatArray  # (states * actions, states); row state * actions + action.
    rewards: FloatArray  # (states, actions), expected; -inf where the action is not available.
    termination_probabilities: FloatArray  # (states, actions)
    discount: float
    start: FloatArray | None = None  # (states,): the initial state distribution, if specified.
    outcomes: Outcomes | None = None  # Kept for the simulator if rewards are per transition.
    _cache: dict[object, Any] = field(default_factory=dict, init=False)

    @classmethod
    def from_dense(
        cls,
        transitions: npt.ArrayLike,
        rewards: npt.ArrayLike,
        discount: float,
        *,
        start: npt.ArrayLike | None = None,
    ) -> Self:
        """From `transitions[s, a, s']` and `rewards[s, a]`, `rewards[s]` or `rewards[s, a, s']`.

        A reward of -inf marks an action that is not available. `start` is the initial state or its
        distribution; only the learners use it.
        """
        return cls._from_arrays(loaders.load_dense(transitions, rewards), discount, start)

    @classmethod
    def from_sparse(
        cls,
        transitions: loaders.SparseInput,
        rewards: npt.ArrayLike | loaders.SparseInput,
        discount: float,
        *,
        start: npt.ArrayLike | None = None,
    ) -> Self:
        """From a SciPy matrix with row `s * actions + a`, or a list of one matrix per action.

        `rewards` is dense or sparse: per state, per state and action, or per transition in either
        layout of `transitions`. A reward of -inf marks an action that is not available.
        """
        return cls._from_arrays(loaders.load_sparse(transitions, rewards), discount, start)

    @classmethod
    def from_outcomes(
        cls,
        outcomes: Outcomes,
        shape: tuple[int, int],
        discount: float,
        *,
        start: npt.ArrayLike | None = None,
    ) -> Self:
        """From a list of transitions, for an MDP whose `shape` is (states, actions)."""
        return cls._from_arrays(loaders.load_outcomes(outcomes, shape), discount, start)

    @classmethod
    def from_gymnasium(cls, env: Any, discount: float) -> Self:
        """From an environment that lists its transitions in `P`, as the toy-text ones do."""
        unwrapped = getattr(env, "unwrapped", env)
        start = getattr(unwrapped, "initial_state_distrib", None)
        return cls._from_arrays(loaders.load_gymnasium(unwrapped), discount, start)

    @classmethod
    def from_map(
        cls,
        grid: str | GridMap,
        discount: float = 1.0,
        *,
        slip: float | Slip = 0.2,
        step_reward: float = -0.04,
    ) -> Self:
        """From a grid world such as `***R / *O*p / ****`, with actions up, down, left and right.

        Any action terminates with reward +1 on R and -1 on p. Elsewhere it gives `step_reward`.
        """
        grid = grid if isinstance(grid, GridMap) else GridMap.parse(grid)
        arrays = loaders.load_map(grid, Slip.from_value(slip), step_reward)
        return cls._from_arrays(arrays, discount, grid.start)

    @classmethod
    def _from_arrays(
        cls, arrays: loaders.MDPArrays, discount: float, start: npt.ArrayLike | None
    ) -> Self:
        discount = parse_fraction("discount", discount)
        transitions, rewards, termination, outcomes = loaders.normalise_arrays(arrays)
        termination = np.asarray(termination)
        start_distribution = (
            None if start is None else validation.parse_start_distribution(start, len(rewards))
        )
        probabilities = transitions.data if isinstance(transitions, CSRArray) else transitions
        for array in (probabilities, rewards, termination):
            array.flags.writeable = False  # A write would make `_cache` stale.
        return cls(transitions, rewards, termination, discount, start_distribution, outcomes)

    @property
    def num_states(self) -> int:
        return int(self.rewards.shape[0])

    @property
    def num_actions(self) -> int:
        return int(self.rewards.shape[1])

    @cached_property
    def action_mask(self) -> BoolArray:
        """(states, actions): whether each action is available."""
        return self.rewards > -np.inf

    @cached_property
    def can_terminate(self) -> bool:
        return bool(np.count_nonzero((self.termination_probabilities > 0) & self.action_mask))

    @cached_property
    def sparse_transitions(self) -> CSRArray:
        return CSRArray(self.transitions)

    def compute_q_values(self, values: FloatArray) -> FloatArray:
        """Return the (states, actions) one-step Bellman backup of the state `values`."""
        rewards: Any = self.rewards  # The backup is plain arithmetic, so it accepts NumPy arrays.
        next_values: Any = (self.transitions @ values).reshape(self.rewards.shape)
        return np.asarray(
            compute_td_target(reward=rewards, discount=self.discount, next_value=next_values)
        )

    def parse_policy(self, policy: npt.ArrayLike) -> FloatArray:
        """Return (states, actions) probabilities, given those or one action per state."""
        array = validation.parse_float_array("policy", policy)
        if array.shape == (self.num_states,):
            probabilities = (array[:, None] == np.arange(self.num_actions)).astype(float)
            format_reason = f"is not one of the actions 0 to {self.num_actions - 1}"
        elif array.shape == self.rewards.shape:
            probabilities, format_reason = array, "is not a probability distribution"
        else:
            raise ValueError(
                f"policy must have shape ({self.num_states},) or {self.rewards.shape}, "
                f"got {array.shape}."
            )
        row_sums = probabilities.sum(axis=1)
        is_normalised = np.abs(row_sums - 1) <= validation.PROBABILITY_SUM_TOLERANCE
        for is_invalid, reason in (
            (~is_normalised | (probabilities < 0).any(axis=1), format_reason),
            (
                ((probabilities > 0) & ~self.action_mask).any(axis=1),
                "takes an action that is not available",
            ),
        ):
            if is_invalid.any():
                state = is_invalid.argmax()
                raise ValueError(f"State {state}: the policy's entry, {array[state]}, {reason}.")
        return np.asarray(probabilities / row_sums[:, None])

    def apply_policy(self, probabilities: FloatArray) -> "MDP":
        """Return the Markov reward process of a policy from `parse_policy`, as a one-action MDP."""
        rows = np.flatnonzero(probabilities)
        policy_matrix = CSRArray(
            (probabilities.ravel()[rows], (rows // self.num_actions, rows)),
            shape=(len(probabilities), probabilities.size),
        )
        rewards, termination = (
            np.asarray(policy_matrix @ per_action.reshape(-1, 1))
            for per_action in (self.rewards, self.termination_probabilities)
        )
        transitions = cast(CSRArray | FloatArray, policy_matrix @ self.transitions)
        return MDP(transitions, rewards, termination, self.discount, self.start)

    def get_cached(self, build: Callable[["MDP"], CachedT]) -> CachedT:
        """Return `build(self)`, memoised by `build`."""
        if build not in self._cache:
            self._cache[build] = build(self)
        return cast(CachedT, self._cache[build])

    def __getstate__(self) -> dict[str, Any]:
        # JAX would unpickle the cached device arrays as float32.
        return vars(self) | {"_cache": {}}

    def __repr__(self) -> str:
        return (
            f"MDP({self.num_states} states, {self.num_actions} actions, discount {self.discount})"
        )
