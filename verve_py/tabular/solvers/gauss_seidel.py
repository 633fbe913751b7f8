"""Block Gauss-Seidel value iteration, ordered by distance from the goals.

States are sorted by their distance from the best goals and backed up a block at a time, so each
block uses the new values of the previous one. A sliding window advances once its first blocks have
converged. A state then needs a few dozen backups, whatever the number of states. The order affects
only the speed: the last pass backs up every state and finds no residual above the target.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from verve_py.core.selection import get_best_score
from verve_py.core.td import compute_td_target
from verve_py.tabular.arrays import (
    CSRArray,
    FloatArray,
    IntArray,
    any_over_actions,
    max_over_actions,
)
from verve_py.tabular.compilation import Kernel, put_on_device, round_up_size
from verve_py.tabular.ell_matrix import ELLMatrix
from verve_py.tabular.mdp.graph import compute_distances
from verve_py.tabular.mdp.model import MDP
from verve_py.tabular.solvers.value_iteration import IterationResult, compute_rounding_floor

_BLOCK_SIZE = 32  # In states. Smaller blocks have more overhead, and larger ones staler values.
_WINDOW_DEPTH = 48  # The distance in steps at which a slip still affects the window's first block.
_MIN_GOAL_TERMINATION = 0.25  # A probability. On a frozen lake, a move reaches the goal with 1/3.


class _SortedMDP(NamedTuple):
    """The MDP in sorted blocks, with the discount premultiplied and self-loops eliminated."""

    transitions: ELLMatrix
    rewards: jax.Array  # (blocks, _BLOCK_SIZE, actions)
    sorted_indices: IntArray  # The index of each original state in the sorted order.
    window_size: int  # In blocks.
    depth: int  # The number of distinct distances from the goals, in whole steps.
    initial_value: float


def run_gauss_seidel(
    mdp: MDP, *, target_residual: float, initial_values: FloatArray | None = None
) -> IterationResult:
    """Back up to `target_residual`, or stop unconverged once a linear solve would be faster."""
    sorted_mdp = mdp.get_cached(_build_sorted_mdp)
    values = np.zeros(len(sorted_mdp.rewards) * _BLOCK_SIZE)
    values[sorted_mdp.sorted_indices] = (
        sorted_mdp.initial_value if initial_values is None else initial_values
    )
    # At a small depth no order helps, and Krylov methods converge fastest.
    entry_count = sorted_mdp.transitions.probabilities.size
    max_sweeps = min(40 + 4 * sorted_mdp.depth, 600) + 300_000 // entry_count
    (sweep_count, converged), values = _run_window_sweeps(
        sorted_mdp.transitions,
        sorted_mdp.rewards,
        values,
        np.array([target_residual, max_sweeps]),
        window_size=sorted_mdp.window_size,
    )
    values = values[sorted_mdp.sorted_indices]
    iterations = int(np.ceil(sweep_count))
    return IterationResult(values, mdp.compute_q_values(values), iterations, bool(converged))


def has_terminal_goal(mdp: MDP) -> bool:
    """Return whether the highest return is that of an action that is likely to terminate."""
    if mdp.discount == 1 or not mdp.can_terminate:
        return mdp.can_terminate
    q = _compute_repetition_q(mdp)
    return bool(
        q[mdp.termination_probabilities < _MIN_GOAL_TERMINATION].max(initial=-np.inf) < q.max()
    )


def compute_value_lower_bound(mdp: MDP) -> float:
    """Return a constant initial value from which backups increase monotonically."""
    return float(max_over_actions(_compute_repetition_q(mdp)).min())


def _compute_repetition_q(mdp: MDP) -> FloatArray:
    """Return each action's return if its non-terminating transitions were all self-loops."""
    with np.errstate(divide="ignore", invalid="ignore"):
        q = mdp.rewards / (1 - mdp.discount + mdp.discount * mdp.termination_probabilities)
    return np.where(np.isfinite(q), q, -np.inf)


def _compute_goal_distances(mdp: MDP) -> tuple[FloatArray, float]:
    """Return distances from the goals, offset for goals of lower value, and an initial value."""
    values = max_over_actions(_compute_repetition_q(mdp))
    median_reward = np.median(max_over_actions(mdp.rewards))
    max_value, decay_rate = values.max(), 1 - mdp.discount
    can_terminate = any_over_actions(mdp.action_mask & (mdp.termination_probabilities > 0))
    is_goal = (values == max_value) | can_terminate
    # A goal's offset is the distance from the best goal at which a state has the same value.
    loss_per_step = max(decay_rate * max_value - median_reward, 1e-12 * abs(max_value), 1e-100)
    delays = (max_value - values[is_goal]) / loss_per_step
    if 0 < decay_rate < 1:
        delays = np.log1p(-np.minimum(decay_rate * delays, 1 - 1e-9)) / np.log1p(-decay_rate)
    probabilities = mdp.sparse_transitions.data
    # An estimate of the distance covered per step, which is 1 in a deterministic MDP.
    speed = np.sqrt(np.square(probabilities).sum() / mdp.rewards.size)
    offsets = np.full(len(values), np.inf)
    offsets[is_goal] = np.minimum(delays * speed, len(values))
    distances = compute_distances(mdp, mdp.action_mask, offsets)
    if decay_rate:
        return distances, float(values.min())
    return distances, float(values[is_goal].min() + 2 * min(median_reward, 0) * distances.max())


def _build_sorted_mdp(mdp: MDP) -> _SortedMDP:
    state_count, action_count = mdp.rewards.shape
    distances, initial_value = _compute_goal_distances(mdp)
    order = np.argsort(distances, kind="stable")
    sorted_indices = np.empty(state_count, np.int32)
    sorted_indices[order] = np.arange(state_count)
    depth = len(np.unique(np.floor(distances)))
    block_count = round_up_size(-(-state_count // _BLOCK_SIZE), significant_bits=4)
    window_size = max(4, _WINDOW_DEPTH * state_count // (depth * _BLOCK_SIZE))
    window_size = min(block_count, round_up_size(window_size, significant_bits=2))

    padded_count = block_count * _BLOCK_SIZE
    row_order = (order[:, None] * action_count + np.arange(action_count)).ravel()
    matrix = mdp.sparse_transitions[row_order]
    indptr = np.pad(matrix.indptr, (0, (padded_count - state_count) * action_count), "edge")
    matrix = CSRArray(
        (matrix.data, sorted_indices[matrix.indices], indptr),
        shape=(padded_count * action_count, padded_count),
    )
    rewards = np.zeros(padded_count * action_count)
    rewards[: state_count * action_count] = mdp.rewards[order].ravel()
    _eliminate_self_loops(matrix, rewards, mdp.discount)
    shape = (block_count, _BLOCK_SIZE, action_count)
    transitions = _build_shared_successor_matrix(matrix, shape) or ELLMatrix.from_csr(matrix, shape)
    return _SortedMDP(
        put_on_device(transitions),
        put_on_device(rewards.reshape(shape)),
        sorted_indices,
        window_size,
        depth,
        initial_value,
    )


def _eliminate_self_loops(matrix: CSRArray, rewards: FloatArray, discount: float) -> None:
    """Rescale each action in place, as if it were repeated until the state changed."""
    row_count, state_count = matrix.shape
    lengths = np.diff(matrix.indptr)
    rows = np.arange(row_count, dtype=np.int32).repeat(lengths)
    self_loops = np.flatnonzero(matrix.indices == rows // (row_count // state_count))
    divisors = np.ones(row_count)
    divisors[rows[self_loops]] -= discount * matrix.data[self_loops]
    rewards[divisors <= 0], divisors[divisors <= 0] = -np.inf, 1
    rewards /= divisors
    matrix.data *= (discount / divisors).repeat(lengths)
    matrix.data[self_loops] = 0
    matrix.eliminate_zeros()


def _build_shared_successor_matrix(
    matrix: CSRArray, shape: tuple[int, int, int]
) -> ELLMatrix | None:
    """Store one list of successors per state, or return None if the actions share too few.

    A gather costs more than a multiplication, and this layout needs far fewer in a grid world.
    """
    row_count, state_count = matrix.shape
    action_count = row_count // state_count
    adjacency = CSRArray(
        (matrix.data, matrix.indices, matrix.indptr[::action_count]),
        (state_count, state_count),
        copy=True,
    )
    adjacency.sum_duplicates()
    if not 0 < np.diff(adjacency.indptr).max() * row_count <= 2 * matrix.nnz:
        return None
    next_states, summed_probabilities, overflow = ELLMatrix.from_csr(adjacency, (*shape[:2], 1))
    if overflow:
        return None
    rows = np.arange(row_count, dtype=np.int32).repeat(next_states.shape[-1])
    probabilities = matrix[rows, next_states.repeat(action_count, axis=2).ravel()]
    probabilities = probabilities.reshape(*shape, -1)
    probabilities *= summed_probabilities > 0  # Clears the padding.
    return ELLMatrix(next_states, probabilities)


class _SweepState(NamedTuple):
    values: jax.Array
    window_start: jax.Array  # A block index.
    window_count: jax.Array  # The number of windows swept so far.
    changed: jax.Array  # Whether any residual has exceeded the target in this pass.


@Kernel
def _run_window_sweeps(
    transitions: ELLMatrix,
    rewards: jax.Array,
    initial_values: jax.Array,
    limits: jax.Array,
    *,
    window_size: int,
) -> tuple[jax.Array, jax.Array]:
    """Return [the equivalent number of full sweeps, whether converged], and the values."""
    block_count = len(rewards)
    target_residual, max_sweeps = limits

    def is_within_budget(state: _SweepState) -> jax.Array:
        return jnp.less(state.window_count * window_size, max_sweeps * block_count)

    def run_pass(initial: _SweepState) -> _SweepState:
        # Overflow entries are evaluated once per pass, and added to the rewards.
        overflow = transitions.overflow
        pass_rewards = overflow.add_products(rewards, initial.values) if overflow else rewards

        def update_block(block: jax.Array, values: jax.Array) -> jax.Array:
            matrix = ELLMatrix(transitions.next_states[block], transitions.probabilities[block])
            next_values = matrix.multiply_vector(values)
            q = compute_td_target(reward=pass_rewards[block], discount=1.0, next_value=next_values)
            return lax.dynamic_update_slice(values, get_best_score(q), [block * _BLOCK_SIZE])

        def sweep_window(state: _SweepState) -> _SweepState:
            start = jnp.minimum(state.window_start, block_count - window_size)
            window_shape = [window_size * _BLOCK_SIZE]
            old_values = lax.dynamic_slice(state.values, [start * _BLOCK_SIZE], window_shape)
            values = lax.fori_loop(start, start + window_size, update_block, state.values)
            new_values = lax.dynamic_slice(values, [start * _BLOCK_SIZE], window_shape)
            residuals = jnp.abs(new_values - old_values)
            changed = residuals > jnp.maximum(target_residual, compute_rounding_floor(new_values))
            blocks = jnp.arange(len(new_values), dtype=jnp.uint32) // _BLOCK_SIZE
            converged_block_count = jnp.where(changed, blocks, window_size).min()
            return _SweepState(
                values,
                start + converged_block_count,
                state.window_count + 1,
                state.changed | (converged_block_count < window_size),
            )

        return lax.while_loop(
            lambda state: (state.window_start < block_count) & is_within_budget(state),
            sweep_window,
            initial._replace(window_start=jnp.uint32(0), changed=jnp.bool_(False)),
        )

    final = lax.while_loop(
        lambda state: state.changed & is_within_budget(state),
        run_pass,
        _SweepState(initial_values, jnp.uint32(0), jnp.float64(0), jnp.bool_(True)),
    )
    sweep_count = final.window_count * window_size / block_count
    return jnp.stack([sweep_count, is_within_budget(final) * 1.0]), final.values
