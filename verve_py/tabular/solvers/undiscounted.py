"""Reduces an MDP with discount 1 to a stochastic shortest path (SSP) problem.

In an SSP problem a proper policy exists, and every improper policy has a value of -inf somewhere
(Bertsekas and Tsitsiklis 1991). Three cases violate that:

- End components whose rewards have a positive mean or cancel out. They have no finite return, and
  raise `NoFiniteAnswerError`.
- Zero-reward end components. Each is collapsed into one choice among all its exits and staying
  in it, which has the value 0.
- Dead ends: states from which no policy terminates with probability 1. Their value is -inf, as is
  that of any action that can reach one.
"""

from dataclasses import dataclass, replace

import numpy as np

from verve_py.tabular.arrays import BoolArray, CSRArray, FloatArray, IntArray, any_over_actions
from verve_py.tabular.mdp.graph import (
    build_shortest_path_policy,
    compute_distances,
    find_end_components,
    find_proper_actions,
)
from verve_py.tabular.mdp.model import MDP
from verve_py.tabular.solvers.policy_iteration import ImproperPolicyError, run_policy_iteration


class NoFiniteAnswerError(ValueError):
    """With discount 1, the return from `state` is not a finite number."""

    def __init__(self, state: int, reason: str) -> None:
        super().__init__(state, reason)
        self.state, self.reason = state, reason

    def __str__(self) -> str:
        return f"State {self.state} {self.reason}"


@dataclass(frozen=True)
class SSPReduction:
    """An SSP problem over the states of the original MDP.

    Each zero-reward end component becomes a binary tree. Transitions enter at its root, and two
    added actions descend to the member whose exit is taken.
    """

    mdp: MDP
    is_dead_end: BoolArray  # (states,)
    internal_actions: BoolArray  # The original actions within a zero-reward end component.
    roots: IntArray  # (states,): the root of each state's tree.
    children: IntArray  # (states, 0 or 2): where the added actions lead; -1 terminates.

    def restore_solution(
        self, original: MDP, values: FloatArray, policy: IntArray
    ) -> tuple[FloatArray, IntArray]:
        """Convert `values` and `policy` of the SSP problem to those of `original`."""
        state_count, action_count = original.rewards.shape
        in_component = self.internal_actions.any(axis=1)
        if self.children.size:
            # Follow the policy down each tree to the member that has the best exit.
            nodes = np.unique(self.roots[in_component])
            exit_offsets = np.full(state_count, np.inf)
            while len(nodes):
                exit_offsets[nodes[policy[nodes] < action_count]] = 0
                nodes = nodes[policy[nodes] >= action_count]
                nodes = self.children[nodes, policy[nodes] - action_count]
                nodes = nodes[nodes >= 0]
            distances = compute_distances(original, self.internal_actions, exit_offsets)
            exit_policy = build_shortest_path_policy(original, self.internal_actions, distances)
            policy = np.where(in_component & (exit_offsets > 0), exit_policy, policy)
        policy = np.where(self.is_dead_end, original.rewards.argmax(axis=1), policy)
        return np.where(self.is_dead_end, -np.inf, values[self.roots]), policy


def reduce_to_ssp(mdp: MDP) -> SSPReduction:
    _validate_end_components(mdp)
    internal_actions, labels = find_end_components(mdp, mdp.rewards == 0)
    roots, children = _build_binary_trees(labels)
    reduced = _append_actions(_make_actions_terminal(mdp, internal_actions), children)
    if children.size:
        rewards = reduced.rewards.copy()
        rewards[:, :-2][internal_actions] = -np.inf  # The tree actions replace them.
        rewards[~internal_actions.any(axis=1), -2:] = -np.inf
        matrix = reduced.sparse_transitions.copy()
        entry_actions = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr)) % rewards.shape[1]
        is_original = entry_actions < mdp.num_actions
        matrix.indices = np.where(is_original, roots[matrix.indices], matrix.indices)
        reduced = replace(reduced, transitions=CSRArray(matrix.tocoo().tocsr()), rewards=rewards)

    proper_actions = find_proper_actions(reduced)
    is_dead_end = ~any_over_actions(proper_actions)
    if is_dead_end.all():
        raise NoFiniteAnswerError(
            0,
            "has the value -inf, as do all others, because no policy terminates with probability "
            "1. Add a terminal state, or use a discount below 1.",
        )
    if (proper_actions != reduced.action_mask).any():
        rewards = np.where(proper_actions, reduced.rewards, -np.inf)
        rewards[is_dead_end] = 0
        reduced = replace(_make_actions_terminal(reduced, ~proper_actions), rewards=rewards)
    return SSPReduction(reduced, is_dead_end, internal_actions, roots, children)


def _validate_end_components(mdp: MDP) -> None:
    """Raise NoFiniteAnswerError if the rewards on some cycle have a positive mean or cancel out."""
    if not ((mdp.rewards > 0) & (mdp.termination_probabilities == 0)).any():
        return
    cycle_actions, _ = find_end_components(mdp, mdp.action_mask)
    if not (mdp.rewards[cycle_actions] > 0).any():
        return
    # Solve the optimal stopping problem on the end components. Never stopping is an improvement
    # only on a cycle with a positive mean reward, and ties only if the rewards cancel out.
    state_count, action_count = mdp.rewards.shape
    cycle_mdp = replace(mdp, rewards=np.where(cycle_actions, mdp.rewards, -np.inf))
    stopping_mdp = _append_actions(cycle_mdp, np.full((state_count, 1), -1))
    tolerance = 1e-12 * np.abs(mdp.rewards[cycle_actions]).max()
    try:
        values, q, _, _ = run_policy_iteration(
            stopping_mdp,
            np.full(state_count, action_count),
            target_residual=tolerance,
            max_iterations=stopping_mdp.rewards.size + 100,
        )
    except ImproperPolicyError as error:
        raise NoFiniteAnswerError(
            error.state,
            "can collect reward for ever, so its value is infinite. Use a discount below 1.",
        ) from None
    is_tied = q[:, :-1] >= values[:, None] - tolerance - 1e-12 * values.max()
    for state, _ in np.argwhere(find_end_components(mdp, is_tied)[0] & (mdp.rewards > 0))[:1]:
        raise NoFiniteAnswerError(
            int(state),
            "lies on a cycle whose rewards cancel out, so its return does not converge. "
            "Use a discount below 1.",
        )


def _build_binary_trees(labels: IntArray) -> tuple[IntArray, IntArray]:
    """Arrange the states of each label as a binary heap. Return each state's root and children."""
    order = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)
    offsets = (np.cumsum(sizes) - sizes)[labels]
    if sizes.max() == 1:
        return order[offsets], np.zeros((len(labels), 0), int)
    child_indices = 2 * (np.argsort(order) - offsets)[:, None] + [1, 2]
    children = order.take(offsets[:, None] + child_indices, mode="clip")
    return order[offsets], np.where(child_indices < sizes[labels, None], children, -1)


def _make_actions_terminal(mdp: MDP, action_mask: BoolArray) -> MDP:
    transitions = mdp.sparse_transitions
    if action_mask.any():
        transitions = transitions.copy()
        transitions.data[action_mask.ravel().repeat(np.diff(transitions.indptr))] = 0
        transitions.eliminate_zeros()
    termination = np.where(action_mask, 1.0, mdp.termination_probabilities)
    return MDP(transitions, mdp.rewards, termination, mdp.discount)


def _append_actions(mdp: MDP, next_states: IntArray) -> MDP:
    """Append one deterministic zero-reward action per column of `next_states`; -1 terminates."""
    if not next_states.size:
        return mdp
    state_count, old_action_count = mdp.rewards.shape
    action_count = old_action_count + next_states.shape[1]
    entries = mdp.sparse_transitions.tocoo()
    states, added_actions = np.nonzero(next_states >= 0)
    old_rows = entries.row // old_action_count * action_count + entries.row % old_action_count
    rows = np.concatenate([old_rows, states * action_count + old_action_count + added_actions])
    columns = np.concatenate([entries.col, next_states[states, added_actions]])
    probabilities = np.concatenate([entries.data, np.ones(len(states))])
    return MDP(
        CSRArray((probabilities, (rows, columns)), shape=(state_count * action_count, state_count)),
        np.hstack([mdp.rewards, np.zeros(next_states.shape)]),
        np.hstack([mdp.termination_probabilities, next_states < 0]),
        mdp.discount,
    )
