"""The replay buffer: a ring of transitions, each linked to its successor for n-step returns."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.record_codec import RecordCodec, describe_bools, describe_floats
from verve_py.agent.transitions import MaskedObservation, Transition
from verve_py.core import chance, clock, tables
from verve_py.core.arrays import Scalar
from verve_py.core.chance import Key
from verve_py.core.reductions import reduce_all
from verve_py.xla.kernels import keep_in_kernel

MAX_CAPACITY = 32_768
# With very many sensors or options, the capacity shrinks to this size per started block of inputs.
# One block's buffer fits the limit of the C export.
BYTES_PER_BLOCK, BLOCK_INPUTS = 12_000_000, 512
RECENT_FRACTION = 0.25
RECENT_WINDOW = 1000
# Only one sample in eight may be a stale row, once there are this many newer ones.
MIN_CURRENT_WINDOW = 250
# Long returns correct overestimated values, but only recent ones are nearly on-policy.
RETURN_STEPS = 3
RECENT_RETURN_STEPS = 8


class ReplayBuffer(NamedTuple):
    rows: jax.Array
    successors: jax.Array  # The index of the same episode's next transition, if it has one.
    cursor: Scalar  # Where the next transition is written.
    size: Scalar
    stale_count: Scalar  # Of the oldest rows, which `change_spaces` left incomplete.


class Batch(NamedTuple):
    """Sampled transitions, with the n-step return that follows each."""

    transition: Transition
    age: jax.Array  # The number of transitions added since this one.
    reward_sum: jax.Array  # Discounted.
    bootstrap_discount: jax.Array
    bootstrap_vector: jax.Array


def get_codec(blueprint: Blueprint) -> RecordCodec[Transition]:
    observation = MaskedObservation(
        describe_floats(len(blueprint.encoder)), describe_bools(blueprint.heads.action_count)
    )
    action_index = describe_floats(len(blueprint.heads))
    return RecordCodec(
        Transition(
            observation,
            action_index,
            describe_floats(),
            observation,
            describe_bools(),
            describe_floats(),
        )
    )


def get_capacity(blueprint: Blueprint) -> int:
    block_count = max(math.ceil(blueprint.encoder.input_count / BLOCK_INPUTS), 1)
    return min(MAX_CAPACITY, block_count * BYTES_PER_BLOCK // (4 * get_codec(blueprint).width))


def init_buffer(blueprint: Blueprint) -> ReplayBuffer:
    capacity = get_capacity(blueprint)
    rows = jnp.zeros((capacity, get_codec(blueprint).width), jnp.float32)
    zero = jnp.int32(0)
    return ReplayBuffer(rows, jnp.zeros(capacity, jnp.int32), zero, zero, zero)


def add_transition(
    blueprint: Blueprint, buffer: ReplayBuffer, transition: Transition, predecessor: Scalar
) -> ReplayBuffer:
    """Append `transition`. `predecessor` is the index of the step before it, or -1."""
    index, capacity = buffer.cursor, len(buffer.rows)
    # A row that is its own successor has none.
    successors = tables.write_slice(buffer.successors, index, index)
    successors = tables.write_slice(
        successors, index, jnp.where(predecessor < 0, index, predecessor)
    )
    return buffer._replace(
        rows=tables.write_slice(buffer.rows, get_codec(blueprint).pack(transition), index),
        successors=successors,
        cursor=(index + 1) % capacity,
        size=jnp.minimum(buffer.size + 1, capacity),
        stale_count=jnp.maximum(buffer.stale_count - (buffer.size == capacity), 0),
    )


def sample_starts(
    blueprint: Blueprint, buffer: ReplayBuffer, count: int, key: Key
) -> MaskedObservation:
    """Sample `count` start states for rollouts."""
    return read_transitions(blueprint, buffer, _sample_indices(buffer, count, key)).before


def _sample_indices(buffer: ReplayBuffer, count: int, key: Key) -> jax.Array:
    rank = jnp.arange(count) % 8 - int(8 * RECENT_FRACTION)
    current_window = jnp.maximum(buffer.size - buffer.stale_count, MIN_CURRENT_WINDOW)
    window = jnp.where(rank == 0, buffer.size, jnp.minimum(current_window, buffer.size))
    window = jnp.where(rank < 0, jnp.minimum(window, RECENT_WINDOW), window)
    return (buffer.cursor - 1 - chance.below(key, window, (count,))) % len(buffer.rows)


def sample_batch(
    blueprint: Blueprint, buffer: ReplayBuffer, count: int, horizon: Scalar, key: Key
) -> Batch:
    def compute_discount(transition: Transition) -> jax.Array:
        return clock.compute_discount(transition.duration, horizon) * ~transition.terminated

    indices = _sample_indices(buffer, count, key)
    first = read_transitions(blueprint, buffer, indices)
    age = ((buffer.cursor - 1 - indices) % len(buffer.rows)).astype(jnp.float32)

    def extend_returns(step: Scalar, carry: tuple[jax.Array, Batch]) -> tuple[jax.Array, Batch]:
        indices, (_, _, reward_sum, discount, vector) = carry
        successors = buffer.successors[indices]
        next_transition = read_transitions(blueprint, buffer, successors)
        # In a large crowd, a row can be overwritten before the link to its successor is stored.
        continues = (successors != indices) & reduce_all(next_transition.before.vector == vector)
        continues &= (step < RETURN_STEPS) | (age < RECENT_WINDOW)
        return jnp.where(continues, successors, indices), carry[1]._replace(
            reward_sum=reward_sum + continues * discount * next_transition.reward,
            bootstrap_discount=discount
            * jnp.where(continues, compute_discount(next_transition), 1),
            bootstrap_vector=jnp.where(continues[:, None], next_transition.after.vector, vector),
        )

    batch = Batch(first, age, first.reward, compute_discount(first), first.after.vector)
    extended: tuple[jax.Array, Batch] = jax.lax.fori_loop(
        jnp.int32(1),
        jnp.int32(RECENT_RETURN_STEPS),
        keep_in_kernel(extend_returns),
        (indices, batch),
    )
    return extended[1]


def read_transitions(blueprint: Blueprint, buffer: ReplayBuffer, indices: jax.Array) -> Transition:
    return jax.vmap(get_codec(blueprint).unpack)(buffer.rows[indices])
