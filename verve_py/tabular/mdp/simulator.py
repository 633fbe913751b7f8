"""Samples transitions of an MDP by inverse transform sampling, in pure JAX."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import Scalar
from verve_py.core.tables import read_slice
from verve_py.tabular.arrays import FloatArray
from verve_py.tabular.mdp.loaders import Outcomes
from verve_py.tabular.mdp.model import MDP

_MAX_PADDING_FACTOR = 2  # Padding saves a lookup per step, and may multiply the memory by this.


class StepResult(NamedTuple):
    """What a learner observes on each step."""

    state: Scalar
    reward: Scalar
    terminated: Scalar


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Simulator:
    """An MDP's outcomes, grouped by state-action pair. The last group holds the initial states.

    Fields are packed, because each array in a compiled loop adds time to every step.
    """

    # (outcomes, 2): the cumulative probability of the group's earlier outcomes, and the reward.
    cdf_and_rewards: Any
    packed_next_states: Any  # (outcomes,): 2 * next state + terminated.
    group_offsets: Any  # (states * actions + 1,), or None if the groups are padded to one length.
    reset_offset: int = field(metadata={"static": True})  # Of the last group.
    # The binary search depths of the longest state-action group and of the last group.
    step_depth: int = field(metadata={"static": True})
    reset_depth: int = field(metadata={"static": True})

    @classmethod
    def from_mdp(cls, mdp: MDP) -> "Simulator":
        outcomes = mdp.outcomes or _list_outcomes(mdp)
        states, pair_count = np.arange(mdp.num_states), mdp.rewards.size
        pair_indices = outcomes.state * mdp.num_actions + outcomes.action
        groups = np.concatenate([pair_indices, np.full(len(states), pair_count)])
        probabilities = np.concatenate([outcomes.probability, get_start_distribution(mdp)])
        order = np.flatnonzero(probabilities > 0)
        order = order[np.argsort(groups[order], kind="stable")]
        groups, probabilities = groups[order], probabilities[order]
        offsets = np.searchsorted(groups, np.arange(pair_count + 2)).astype(np.uint32)
        cumulative = np.cumsum(probabilities) - probabilities
        rewards = np.concatenate([outcomes.reward, np.zeros(len(states))])[order]
        cdf_and_rewards = np.column_stack([cumulative - cumulative[offsets[groups]], rewards])
        packed = np.concatenate([2 * outcomes.next_state + outcomes.terminated, 2 * states])
        packed = packed[order].astype(np.int32)
        step_depth, reset_depth = (
            int(lengths.max() - 1).bit_length()
            for lengths in np.split(np.diff(offsets), [pair_count])
        )
        reset_offset, padded_reset_offset = int(offsets[pair_count]), pair_count << step_depth
        if padded_reset_offset > _MAX_PADDING_FACTOR * reset_offset:
            return cls(cdf_and_rewards, packed, offsets[:-1], reset_offset, step_depth, reset_depth)
        indices = (groups << step_depth) + np.arange(len(groups)) - offsets[groups]
        padded_size = indices[-1] + 1
        padded_cdf = np.tile([np.inf, 0], (padded_size, 1))
        padded_states = np.zeros(padded_size, np.int32)
        padded_cdf[indices], padded_states[indices] = cdf_and_rewards, packed
        return cls(padded_cdf, padded_states, None, padded_reset_offset, step_depth, reset_depth)

    def reset(self, uniform_sample: Scalar) -> StepResult:
        """Sample an initial state."""
        first_index, last_index = jnp.uint32(self.reset_offset), len(self.packed_next_states) - 1
        return self._sample_outcome(first_index, uniform_sample, self.reset_depth, last_index)

    def step(self, pair_index: Scalar, uniform_sample: Scalar) -> StepResult:
        """Sample a transition for `pair_index`, which is state * actions + action."""
        if self.group_offsets is None:
            first_index = jnp.uint32(pair_index) << self.step_depth
            return self._sample_outcome(first_index, uniform_sample, self.step_depth)
        offsets = jnp.asarray(self.group_offsets)
        first_index, end_index = jax.lax.dynamic_slice(offsets, [jnp.uint32(pair_index)], [2])
        return self._sample_outcome(first_index, uniform_sample, self.step_depth, end_index - 1)

    def _sample_outcome(
        self, first_index: Scalar, uniform_sample: Scalar, depth: int, last_index: Any = None
    ) -> StepResult:
        """Binary-search one group's CDF. `last_index` is None if the group is padded."""
        index, cdf_and_rewards = first_index, jnp.asarray(self.cdf_and_rewards)
        for bit in reversed(range(depth)):
            if last_index is None:
                stride = jnp.uint32(2**bit)
            else:
                stride = jnp.minimum(2**bit, last_index - index)
            # A select would compile to a branch, which the CPU could not predict.
            index += stride * (read_slice(cdf_and_rewards, index + stride, 0) <= uniform_sample)
        packed = read_slice(jnp.asarray(self.packed_next_states), index)
        return StepResult(packed >> 1, read_slice(cdf_and_rewards, index, 1), packed & 1 > 0)


def get_start_distribution(mdp: MDP) -> FloatArray:
    """Return `mdp.start`, or else the uniform distribution over the non-terminal states."""
    if mdp.start is not None:
        return mdp.start
    is_nontrivial = (mdp.rewards != 0) | (mdp.termination_probabilities < 1 - 1e-9)
    is_nonterminal = (mdp.action_mask & is_nontrivial).any(axis=1)
    if not is_nonterminal.any():
        return np.full(mdp.num_states, 1 / mdp.num_states)
    return np.asarray(is_nonterminal / is_nonterminal.sum())


def _list_outcomes(mdp: MDP) -> Outcomes:
    entries, termination = mdp.sparse_transitions.tocoo(), mdp.termination_probabilities
    terminating_pairs = np.flatnonzero(termination)
    pair_indices = np.concatenate([entries.row, terminating_pairs])
    state, action = np.divmod(pair_indices, mdp.num_actions)
    return Outcomes(
        state,
        action,
        probability=np.concatenate([entries.data, termination.flat[terminating_pairs]]),
        next_state=np.concatenate([entries.col, state[entries.nnz :]]),
        reward=mdp.rewards.flat[pair_indices],
        terminated=np.arange(len(pair_indices)) >= entries.nnz,
    )
