"""Compiled inexact policy iteration, for large sparse MDPs whose best policies never terminate.

Such a policy has many recurrent classes, in which a sweep reduces the error only by the discount.
So each iteration improves the policy by a Gauss-Seidel sweep in each direction, and then evaluates
it approximately by BiCGSTAB (van der Vorst 1992), with the same sweeps as the preconditioner.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from verve_py.core.reductions import reduce_max
from verve_py.core.td import compute_td_target
from verve_py.tabular.arrays import MACHINE_EPSILON, FloatArray, max_over_actions
from verve_py.tabular.compilation import Kernel, allocate_zeros, put_on_device, round_up_size
from verve_py.tabular.ell_matrix import ELLMatrix
from verve_py.tabular.mdp.model import MDP
from verve_py.tabular.solvers.bounds import get_max_row_length
from verve_py.tabular.solvers.value_iteration import IterationResult, compute_rounding_floor
from verve_py.xla.kernels import apply_if, keep_in_kernel

_MAX_ITERATIONS = 300
_MAX_REFINEMENT_ITERATIONS = 40  # After the target is met. `refinement` completes what remains.
_MAX_KRYLOV_STEPS = 40
_REDUCTION_RANGE = 3e-3, 0.1  # Of the factor by which one evaluation reduces the residual.
_MAX_ACTIONS = 64  # The loop over them is unrolled.
_MAX_PADDING_RATIO = 6  # Of stored entries to nonzero ones.
_STRIPE_COUNT = 2  # Ranges of states that are swept together, to hide each backup's latency.


class _Chain(NamedTuple):
    """A policy's Markov chain, with the discount premultiplied."""

    transitions: ELLMatrix
    rewards: jax.Array


class _Greedy(NamedTuple):
    values: jax.Array
    chain: _Chain
    gaps: jax.Array  # Between each state's two best action values.


class _IterationState(NamedTuple):
    greedy: _Greedy
    residual: jax.Array  # The largest change in the last improvement step.
    iteration_count: jax.Array
    refinement_count: jax.Array  # The number of consecutive iterations that have met the target.
    is_finished: jax.Array


class _KrylovState(NamedTuple):
    values: jax.Array
    residual: jax.Array
    direction: jax.Array
    rho: jax.Array  # The dot product of `residual` and the initial residual.
    step_count: jax.Array


def can_run_krylov(mdp: MDP) -> bool:
    """Return whether `mdp` is discounted, and its rows can be padded to one width."""
    padded_size = mdp.get_cached(get_max_row_length) * mdp.rewards.size
    is_compact = padded_size <= _MAX_PADDING_RATIO * mdp.sparse_transitions.nnz
    return is_compact and mdp.discount < 1 and mdp.num_actions <= _MAX_ACTIONS


def run_krylov(
    mdp: MDP, *, target_residual: float, initial_values: FloatArray | None = None
) -> IterationResult:
    """Iterate to `target_residual`, and then until the residual separates the best actions."""
    transitions, rewards = mdp.get_cached(_build_padded_arrays)
    values = allocate_zeros((len(rewards),), np.float64)
    # The default is exact far from any sparse reward. Every 16th state suffices for its median.
    default_value = np.median(max_over_actions(mdp.rewards[::16])) / (1 - mdp.discount)
    values[: mdp.num_states] = default_value if initial_values is None else initial_values
    (iterations, converged), values = _run_iterations(
        transitions, rewards, values, np.array([mdp.discount, target_residual])
    )
    values = values[: mdp.num_states]
    return IterationResult(values, mdp.compute_q_values(values), int(iterations), bool(converged))


def _build_padded_arrays(mdp: MDP) -> tuple[ELLMatrix, jax.Array]:
    """Return the transitions and rewards, with extra states that have one terminating action."""
    # The extra 40 keep the stripes from being a power of 2 apart, where they share cache sets.
    stripe_size = round_up_size(-(-mdp.num_states // _STRIPE_COUNT), significant_bits=4) + 40
    shape = (_STRIPE_COUNT * stripe_size, mdp.num_actions)
    rewards = allocate_zeros(shape, np.float64)
    rewards[: mdp.num_states], rewards[mdp.num_states :, 1:] = mdp.rewards, -np.inf
    width = mdp.get_cached(get_max_row_length)
    transitions = ELLMatrix.from_csr(mdp.sparse_transitions, shape, max_width=width)
    return put_on_device(transitions), put_on_device(rewards)


@Kernel
def _run_iterations(
    transitions: ELLMatrix, rewards: jax.Array, initial_values: jax.Array, scalars: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return [the number of iterations, 0 unless converged], and the values."""
    discount, target_residual = scalars

    def evaluate_policy(greedy: _Greedy, reduction: jax.Array) -> _Greedy:
        return greedy._replace(values=_evaluate_chain(greedy.chain, greedy.values, reduction))

    def run_iteration(state: _IterationState) -> _IterationState:
        greedy = _improve_policy(transitions, rewards, discount, state.greedy)
        changes = jnp.abs(greedy.values - state.greedy.values)
        residual = changes.max()
        is_converged = residual <= jnp.maximum(
            target_residual, compute_rounding_floor(greedy.values)
        )
        # A state needs more precision if its gap is within the error, unless only rounding remains.
        is_inexact = changes > 8 * MACHINE_EPSILON * (jnp.abs(greedy.values) + reward_magnitudes)
        is_ambiguous = greedy.gaps * (1 - discount) < 4 * residual
        refinement_count = jnp.where(is_converged, state.refinement_count + 1, 0)
        is_finished = (
            (is_converged & ~(is_inexact & is_ambiguous).any())
            | (refinement_count > _MAX_REFINEMENT_ITERATIONS)
            | (state.iteration_count + 1 >= _MAX_ITERATIONS)
        )
        # Precision is wasted until the iterations converge quickly (Eisenstat and Walker 1996).
        reduction = jnp.clip(jnp.square(residual / state.residual), *_REDUCTION_RANGE)
        greedy = apply_if(~is_finished, partial(evaluate_policy, reduction=reduction), greedy)
        return _IterationState(
            greedy, residual, state.iteration_count + 1, refinement_count, is_finished
        )

    reward_magnitudes = jnp.abs(reduce_max(rewards))
    zero = jnp.float64(0)
    initial = _Greedy(
        initial_values,
        jax.tree.map(lambda array: jnp.zeros_like(array[:, 0]), _Chain(transitions, rewards)),
        jnp.zeros_like(initial_values),
    )
    final = lax.while_loop(
        lambda state: ~state.is_finished,
        keep_in_kernel(run_iteration),
        _IterationState(initial, zero, zero, zero, jnp.bool_(False)),
    )
    return jnp.stack([final.iteration_count, final.refinement_count]), final.greedy.values


def _improve_policy(
    transitions: ELLMatrix, rewards: jax.Array, discount: jax.Array, previous: _Greedy
) -> _Greedy:
    """Sweep forwards and then backwards, and record the greedy policy of the second sweep."""
    state_count, action_count = rewards.shape

    def compute_q(state: jax.Array, values: jax.Array) -> jax.Array:
        rows = ELLMatrix(transitions.next_states[state], transitions.probabilities[state])
        next_values = rows.multiply_vector(values)
        return compute_td_target(reward=rewards[state], discount=discount, next_value=next_values)

    def update_value(state: jax.Array, values: jax.Array) -> jax.Array:
        return _set_row(values, state, reduce_max(compute_q(state, values)))

    def update_policy(step: jax.Array, greedy: _Greedy) -> _Greedy:
        state = state_count - 1 - step
        q = compute_q(state, greedy.values)
        best, second, action = q[0], jnp.float64(-jnp.inf), jnp.uint32(0)
        for other in range(1, action_count):
            action = jnp.where(q[other] > best, jnp.uint32(other), action)
            best, second = (
                jnp.maximum(best, q[other]),
                jnp.maximum(second, jnp.minimum(best, q[other])),
            )
        row = state, action  # Copied now, since it is in the processor's cache.
        matrix = ELLMatrix(transitions.next_states[row], discount * transitions.probabilities[row])
        entries = _Greedy(best, _Chain(matrix, rewards[row]), best - second)
        updated: _Greedy = jax.tree.map(
            lambda array, entry: _set_row(array, state, entry), greedy, entries
        )
        return updated

    bounds = jnp.uint32(0), jnp.uint32(state_count)
    values = lax.fori_loop(*bounds, keep_in_kernel(update_value), previous.values)
    improved: _Greedy = lax.fori_loop(
        *bounds, keep_in_kernel(update_policy), previous._replace(values=values)
    )
    return improved


def _evaluate_chain(chain: _Chain, values: jax.Array, reduction: jax.Array) -> jax.Array:
    """Return values whose residual's 2-norm is at most `reduction` times that of `values`."""
    initial_residual = _sweep_chain(chain, values, add_rewards=True) - values
    initial_rho = initial_residual @ initial_residual
    target = reduction**2 * initial_rho

    def apply_system(vector: jax.Array) -> jax.Array:
        return vector - _sweep_chain(chain, vector, add_rewards=False)

    def run_step(state: _KrylovState) -> _KrylovState:
        direction_image = apply_system(state.direction)
        alpha = state.rho / (initial_residual @ direction_image)
        midpoint = state.residual - alpha * direction_image
        midpoint_image = apply_system(midpoint)
        squared_norm = jnp.maximum(midpoint_image @ midpoint_image, np.finfo(float).tiny)
        omega = midpoint_image @ midpoint / squared_norm
        residual = midpoint - omega * midpoint_image
        rho = initial_residual @ residual
        beta = rho / state.rho * alpha / omega
        return _KrylovState(
            state.values + alpha * state.direction + omega * midpoint,
            residual,
            residual + beta * (state.direction - omega * direction_image),
            rho,
            state.step_count + 1,
        )

    final = lax.while_loop(
        lambda state: (
            (state.residual @ state.residual > target) & (state.step_count < _MAX_KRYLOV_STEPS)
        ),
        keep_in_kernel(run_step),
        _KrylovState(values, initial_residual, initial_residual, initial_rho, jnp.uint32(0)),
    )
    # After a breakdown or divergence, the sweeps make progress from the previous values.
    is_valid = final.residual @ final.residual <= 1e4 * initial_rho
    return jnp.where(is_valid, final.values, values)


def _sweep_chain(chain: _Chain, values: jax.Array, *, add_rewards: bool) -> jax.Array:
    """Return `values` after a Gauss-Seidel sweep in each direction."""
    stripe_size = len(values) // _STRIPE_COUNT
    next_states, probabilities, _ = chain.transitions

    def update_stripes(step: jax.Array, values: jax.Array) -> jax.Array:
        for stripe_start in range(0, len(values), stripe_size):
            state = stripe_start + jnp.minimum(step, 2 * stripe_size - 1 - step)
            value = ELLMatrix(next_states[state], probabilities[state]).multiply_vector(values)
            values = _set_row(values, state, value + chain.rewards[state] if add_rewards else value)
        return values

    bounds = jnp.uint32(0), jnp.uint32(2 * stripe_size)
    return jnp.asarray(lax.fori_loop(*bounds, keep_in_kernel(update_stripes), values))


def _set_row(array: jax.Array, index: jax.Array, row: jax.Array) -> jax.Array:
    updated: jax.Array = lax.dynamic_update_index_in_dim(array, row, index, axis=0)
    return updated
