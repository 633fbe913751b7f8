"""A ring buffer that holds each frame once. Stacks and n-step returns are built when sampled."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.chance import Key
from verve_py.rainbow import preprocessing, sum_tree
from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.preprocessing import FrameStacks, Observation
from verve_py.rainbow.sum_tree import SumTree

OVERRIDDEN_FLAG = 2**15  # The top bit of a stored action, above `config.MAX_ACTIONS`.


class Entry(NamedTuple):
    """An observation, with the action that led to it and that action's reward."""

    observation: Observation
    action: jax.Array  # Its index, plus `OVERRIDDEN_FLAG` if it replaced the agent's choice.
    reward: jax.Array
    novelty: jax.Array
    terminated: jax.Array
    action_mask: jax.Array
    history_length: jax.Array  # The preceding entries of the same episode, up to the stack size.


class ReplayBuffer(NamedTuple):
    """All zeros is an empty buffer. A slot's priority is that of the transition out of it."""

    entries: Entry
    tree: SumTree
    cursor: Scalar  # The slot to write next.
    size: Scalar
    next_history_length: Scalar
    max_priority: Scalar


class Batch(NamedTuple):
    """Transitions of up to `return_steps` steps."""

    stacks: FrameStacks
    action: jax.Array
    reward: jax.Array  # The discounted sum.
    novelty: jax.Array  # The discounted sum.
    discount: jax.Array  # Of the bootstrap value; zero after a termination.
    next_stacks: FrameStacks
    action_mask: jax.Array
    next_action_mask: jax.Array


def init_buffer(config: StaticConfig) -> ReplayBuffer:
    capacity = config.settings.capacity
    entries = Entry(
        observation=preprocessing.init_observation(config, capacity),
        action=jnp.zeros(capacity, jnp.uint16),
        reward=jnp.zeros(capacity, jnp.float32),
        novelty=jnp.zeros(capacity, jnp.float32),
        terminated=jnp.zeros(capacity, bool),
        action_mask=jnp.zeros((capacity, len(config.joint_actions)), bool),
        history_length=jnp.zeros(capacity, jnp.uint8),
    )
    cursor, size, history_length = (jnp.int32(0) for _ in range(3))
    tree = sum_tree.init_tree(capacity)
    return ReplayBuffer(entries, tree, cursor, size, history_length, jnp.float32(0))


def add_entry(
    config: StaticConfig, buffer: ReplayBuffer, entry: Entry, *, ended: Scalar
) -> ReplayBuffer:
    """Overwrite the oldest entry. The transition into the new one can be sampled at once."""
    capacity, slot = config.settings.capacity, buffer.cursor
    history_length = buffer.next_history_length
    entries = jax.tree.map(
        lambda rows, row: jax.lax.dynamic_update_index_in_dim(
            rows, row.astype(rows.dtype), slot, 0
        ),
        buffer.entries,
        entry._replace(history_length=history_length),
    )
    max_priority = jnp.maximum(buffer.max_priority, 1)
    # The last slot whose stack held the overwritten frame. Earlier ones already have priority 0.
    invalidated_slot = slot + config.stack_size - 1
    changed_slots = jnp.stack([slot - 1, invalidated_slot]) % capacity
    priorities = jnp.stack([max_priority * (history_length > 0), 0])
    return ReplayBuffer(
        entries=entries,
        tree=sum_tree.set_priorities(buffer.tree, changed_slots, priorities),
        cursor=(slot + 1) % capacity,
        size=jnp.minimum(buffer.size + 1, capacity),
        next_history_length=jnp.where(ended, 0, jnp.minimum(history_length + 1, config.stack_size)),
        max_priority=max_priority,
    )


def sample_slots(config: StaticConfig, buffer: ReplayBuffer, key: Key) -> jax.Array:
    """Sample a batch's slots. With priorities, the first is the newest complete n-step return.

    Even at the maximum priority, a transition would otherwise wait hundreds of frames, while the
    agent repeated the same mistake (combined experience replay: Zhang and Sutton 2017).
    """
    settings = config.settings
    slots = sum_tree.sample_slots(buffer.tree, key, settings.batch_size)
    if not settings.prioritized or settings.batch_size == 1:
        return slots
    newest = (buffer.cursor - 1 - config.return_steps) % settings.capacity
    is_valid = sum_tree.get_priorities(buffer.tree, newest) > 0
    return slots.at[0].set(jnp.where(is_valid, newest, slots[0]))


def sample_vectors(buffer: ReplayBuffer, newest: jax.Array, key: Key, count: int) -> jax.Array:
    """Return `count` observation vectors: `newest`, and stored ones sampled uniformly."""
    stored = buffer.entries.observation.vector[chance.below(key, buffer.size, (count - 1,))]
    return jnp.vstack([newest, stored])


def build_batch(
    config: StaticConfig, buffer: ReplayBuffer, slots: jax.Array, discount: Scalar
) -> Batch:
    """Return the n-step transitions from `slots`.

    Each is cut at an episode's end, at the newest entry, and before a later overridden action,
    whose rewards say nothing about the agent's policy.
    """
    entries, capacity = buffer.entries, config.settings.capacity
    offsets = np.arange(config.return_steps, dtype=np.int32)
    next_slots = (slots[:, None] + 1 + offsets) % capacity
    is_boundary = (entries.history_length[next_slots] == 0) | (next_slots == buffer.cursor)
    actions = entries.action[next_slots].astype(jnp.int32)
    is_boundary |= (actions >= OVERRIDDEN_FLAG) & (offsets > 0)
    step_counts = jnp.where(is_boundary, offsets, len(offsets)).min(axis=1)
    discounts = (offsets < step_counts[:, None]) * discount ** offsets.astype(np.float32)
    end_slots = (slots + step_counts) % capacity
    return Batch(
        stacks=_gather_stacks(config, entries, slots),
        action=actions[:, 0] % OVERRIDDEN_FLAG,
        reward=(discounts * entries.reward[next_slots]).sum(axis=1),
        novelty=(discounts * entries.novelty[next_slots]).sum(axis=1),
        discount=~entries.terminated[end_slots] * discount ** step_counts.astype(jnp.float32),
        next_stacks=_gather_stacks(config, entries, end_slots),
        action_mask=entries.action_mask[slots],
        next_action_mask=entries.action_mask[end_slots],
    )


def update_priorities(
    buffer: ReplayBuffer, slots: jax.Array, priorities: jax.Array
) -> ReplayBuffer:
    # A slot that was sampled twice gets one value, since a GPU writes them in any order.
    priorities = jnp.where(slots[:, None] == slots, priorities, 0).max(axis=1)
    return buffer._replace(
        tree=sum_tree.set_priorities(buffer.tree, slots, priorities),
        max_priority=jnp.maximum(buffer.max_priority, priorities.max()),
    )


def _gather_stacks(config: StaticConfig, entries: Entry, slots: jax.Array) -> FrameStacks:
    lags = np.arange(config.stack_size, dtype=np.int32)[:, None]
    slots_by_lag = (slots - lags) % config.settings.capacity
    observations = entries.observation
    images = tuple([image[lagged] for lagged in slots_by_lag] for image in observations.images)
    return FrameStacks(images, observations.vector[slots], entries.history_length[slots] >= lags)
