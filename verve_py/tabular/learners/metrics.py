"""Metrics for learned values. Estimates may have any leading axes, such as those of `Runs`."""

from typing import Any, NamedTuple

import jax
import numpy as np
import numpy.typing as npt
from scipy.sparse import csgraph

from verve_py.core.selection import compute_epsilon_greedy_probs
from verve_py.spaces.specs import parse_integer
from verve_py.tabular.arrays import MAX_INT32, BoolArray, FloatArray, parse_fraction
from verve_py.tabular.compilation import Kernel
from verve_py.tabular.mdp.graph import build_adjacency_matrix
from verve_py.tabular.mdp.model import MDP
from verve_py.tabular.mdp.simulator import get_start_distribution

_CHUNK_SIZE = 100_000  # Numbers processed at a time, so that they stay in the CPU cache.


class Performance(NamedTuple):
    steps: FloatArray  # The expected episode length.
    reward: FloatArray  # The expected undiscounted return.


def rmse(
    estimates: npt.ArrayLike, truth: npt.ArrayLike, states: BoolArray | None = None
) -> FloatArray:
    """Return the root mean squared error over the finite entries of `truth`.

    `states` is a boolean mask of the states to include.
    """
    true_values = np.asarray(truth, float)
    estimate_array = _parse_estimates(estimates, true_values.shape)
    is_included = np.isfinite(true_values)
    if states is not None:
        is_included[~np.asarray(states, bool)] = False
    rows, squared_errors = estimate_array.reshape(-1, true_values.size), []
    target, excluded = np.where(is_included, true_values, 0).ravel(), np.flatnonzero(~is_included)
    for chunk in _split_rows(*rows.shape):
        errors = rows[chunk] - target
        errors[:, excluded] = 0
        squared_errors.append(np.vecdot(errors, errors))
    means: FloatArray = np.concatenate(squared_errors) / is_included.sum()
    return np.sqrt(means.reshape(estimate_array.shape[: -true_values.ndim]))


def reachable_states(mdp: MDP) -> BoolArray:
    """Return the mask of the states in which an episode can act. No learner visits the others."""
    graph = build_adjacency_matrix(mdp, mdp.action_mask)
    starts = np.flatnonzero(get_start_distribution(mdp))
    return np.isfinite(csgraph.dijkstra(graph, indices=starts, min_only=True, unweighted=True))


def semi_greedy(
    mdp: MDP, q: npt.ArrayLike, *, epsilon: float = 0.1, max_steps: int = 100
) -> Performance:
    """Return the expected length and return of epsilon-greedy episodes, truncated at `max_steps`.

    The expectations are computed exactly from `mdp`, so they have no sampling noise.
    """
    epsilon = parse_fraction("epsilon", epsilon)
    max_steps = parse_integer("max_steps", max_steps, 1, MAX_INT32)
    q_array = _parse_estimates(q, mdp.rewards.shape)
    if np.isnan(q_array.max()):
        raise ValueError(f"q is NaN at index {np.argwhere(np.isnan(q_array))[0].tolist()}.")
    q_tables = q_array.reshape(-1, *mdp.rewards.shape).astype(float)
    policies = _compute_policies(q_tables, mdp.action_mask, np.array([epsilon]))
    forward_matrix, rewards = mdp.transitions.T, np.where(mdp.action_mask, mdp.rewards, 0)
    lengths, returns = np.zeros((2, len(q_tables)))
    for chunk in _split_rows(len(q_tables), rewards.size):
        policy = np.ascontiguousarray(policies[chunk].transpose(1, 2, 0))
        distribution = np.repeat(get_start_distribution(mdp)[:, None], policy.shape[2], axis=1)
        visits = np.zeros_like(distribution)
        for _ in range(max_steps):
            visits += distribution
            pair_distribution = (distribution[:, None] * policy).reshape(rewards.size, -1)
            distribution = forward_matrix @ pair_distribution
        lengths[chunk] = visits.sum(axis=0)
        returns[chunk] = np.einsum("sn,san,sa->n", visits, policy, rewards)
    return Performance(lengths.reshape(q_array.shape[:-2]), returns.reshape(q_array.shape[:-2]))


@Kernel
def _compute_policies(q: jax.Array, action_mask: jax.Array, epsilon: jax.Array) -> jax.Array:
    return compute_epsilon_greedy_probs(q, action_mask, epsilon=epsilon[0])


def _split_rows(row_count: int, row_size: int) -> list[slice]:
    rows_per_chunk = max(_CHUNK_SIZE // row_size, 1)
    return [slice(start, start + rows_per_chunk) for start in range(0, row_count, rows_per_chunk)]


def _parse_estimates(estimates: npt.ArrayLike, trailing_shape: tuple[int, ...]) -> npt.NDArray[Any]:
    array = np.asarray(estimates)
    if array.shape[-len(trailing_shape) :] != trailing_shape or not array.size:
        raise ValueError(
            f"The estimates must have a shape that ends in {trailing_shape}, got {array.shape}."
        )
    return array
