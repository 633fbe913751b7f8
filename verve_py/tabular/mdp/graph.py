"""Reachability in an MDP's transition graph. Each `action_mask` has shape (states, actions)."""

import numpy as np
from scipy.sparse import csgraph

from verve_py.tabular.arrays import BoolArray, CSRArray, FloatArray, IntArray, any_over_actions
from verve_py.tabular.mdp.model import MDP


def compute_distances(mdp: MDP, action_mask: BoolArray, target_offsets: FloatArray) -> FloatArray:
    """Return each state's minimum, over targets, of the shortest path length plus the offset.

    Targets are the states with finite `target_offsets`. The result is inf if none is reachable.
    """
    state_count, targets = mdp.num_states, np.flatnonzero(np.isfinite(target_offsets))
    reverse_graph = build_adjacency_matrix(mdp, action_mask).T.tocsr()
    # With an extra source node that has an edge to every target, one search suffices.
    weights = np.concatenate([np.ones(reverse_graph.nnz), target_offsets[targets] + 1])
    indices = np.concatenate([reverse_graph.indices, targets], dtype=np.int32)
    indptr = np.concatenate([reverse_graph.indptr, [len(indices)]], dtype=np.int32)
    graph = CSRArray((weights, indices, indptr), shape=(state_count + 1, state_count + 1))
    return np.asarray(csgraph.dijkstra(graph, indices=[state_count])[0, :state_count] - 1)


def compute_termination_distances(mdp: MDP, action_mask: BoolArray) -> FloatArray:
    """Return the shortest path length to a state where an action in `action_mask` can terminate."""
    is_target = any_over_actions(action_mask & (mdp.termination_probabilities > 0))
    return compute_distances(mdp, action_mask, np.where(is_target, 0, np.inf))


def build_shortest_path_policy(mdp: MDP, action_mask: BoolArray, distances: FloatArray) -> IntArray:
    """Return a policy that almost surely minimises `distances`, and then terminates if it can.

    Of the actions that can reduce the distance, it takes the one with the lowest expected next
    distance. An arbitrary one could make the expected path exponentially long.
    """
    distances, transitions = np.minimum(distances, mdp.num_states), mdp.sparse_transitions
    rows, next_states = transitions.nonzero()
    can_progress = mdp.termination_probabilities > 0
    can_progress.flat[rows[distances[next_states] < distances[rows // mdp.num_actions]]] = True
    expected_distances = (transitions @ (distances + 1)).reshape(action_mask.shape)
    costs = np.where(can_progress, expected_distances, mdp.num_states + 2)
    return np.asarray(np.where(action_mask, costs, np.inf).argmin(axis=1))


def find_proper_actions(mdp: MDP) -> BoolArray:
    """Return the mask of the actions after which some policy terminates with probability 1."""
    action_mask = mdp.action_mask
    while True:
        distances = compute_termination_distances(mdp, action_mask)
        is_dead_end = np.isinf(distances) & any_over_actions(action_mask)
        if not is_dead_end.any():
            return action_mask
        action_mask = _prune_dead_ends(mdp, action_mask & ~is_dead_end[:, None])


def find_end_components(mdp: MDP, action_mask: BoolArray) -> tuple[BoolArray, IntArray]:
    """Return the actions of the maximal end components, and each state's component label.

    These actions can be repeated indefinitely, and states with the same label almost surely reach
    each other by them (de Alfaro 1997).
    """
    action_mask = action_mask & (mdp.termination_probabilities == 0)
    if not action_mask.any():
        return action_mask, np.arange(mdp.num_states)
    rows, next_states = mdp.sparse_transitions.nonzero()
    states = rows // mdp.num_actions
    # Pure self-loops connect no states, and would delay the pruning of dead ends.
    changes_state = np.zeros_like(action_mask)
    changes_state.flat[rows[next_states != states]] = True
    candidates, self_loops = action_mask & changes_state, action_mask & ~changes_state
    while True:
        candidates = _prune_dead_ends(mdp, candidates)
        graph = build_adjacency_matrix(mdp, candidates)
        _, labels = csgraph.connected_components(graph, connection="strong")
        exit_rows = rows[candidates.ravel()[rows] & (labels[states] != labels[next_states])]
        if not len(exit_rows):
            return candidates | self_loops, labels
        candidates.flat[exit_rows] = False


def build_adjacency_matrix(mdp: MDP, action_mask: BoolArray) -> CSRArray:
    """Return a (states, states) matrix, nonzero where `action_mask` allows a transition."""
    indptr = np.concatenate([[0], action_mask.cumsum()], dtype=np.int32)[:: action_mask.shape[1]]
    rows = np.flatnonzero(action_mask).astype(np.int32)
    selection_matrix = CSRArray(
        (np.ones(len(rows)), rows, indptr), shape=(len(action_mask), action_mask.size)
    )
    return CSRArray(selection_matrix @ mdp.sparse_transitions)


def _prune_dead_ends(mdp: MDP, action_mask: BoolArray) -> BoolArray:
    """Repeatedly remove the actions that can lead to a state with no action in `action_mask`."""
    predecessors, action_mask = mdp.get_cached(_transpose_transitions), action_mask.copy()
    dead_ends: IntArray = np.flatnonzero(~any_over_actions(action_mask))
    while len(dead_ends):
        rows = predecessors[dead_ends].indices
        rows = rows[action_mask.ravel()[rows]]
        action_mask.flat[rows] = False
        changed_states = np.unique(rows // mdp.num_actions)
        dead_ends = changed_states[~action_mask[changed_states].any(axis=1)]
    return action_mask


def _transpose_transitions(mdp: MDP) -> CSRArray:
    return mdp.sparse_transitions.T.tocsr()
