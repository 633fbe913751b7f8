"""The Rainbow agent's state, its initialisation and its validation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from verve_py.core import chance, idle
from verve_py.core.arrays import Scalar
from verve_py.core.chance import Key
from verve_py.rainbow import curiosity, network, preprocessing, replay, return_bounds, sum_tree
from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.curiosity import NoveltyBuffer
from verve_py.rainbow.preprocessing import FrameStacks, Normalizers
from verve_py.rainbow.replay import ReplayBuffer
from verve_py.rainbow.return_bounds import RewardStatistics
from verve_py.runtime.algorithm import check_bounds


class Stats(NamedTuple):
    """What `agent.stats` reports. Values are in reward units."""

    value: Scalar  # Of the latest frame.
    td_error: Scalar  # The mean magnitude over the latest batch.
    loss: Scalar
    novelty: Scalar  # Of the latest frame, from 0 to 1, if the agent is curious.
    frames: Scalar  # Added to the replay buffer.
    updates: Scalar
    discarded: Scalar  # Idle transitions skipped, and reward outliers clipped.


class Networks(NamedTuple):
    """Four pytrees of one shape. Adam's moments are fields here so that files do not need optax."""

    online: Any
    target: Any
    adam_mu: Any
    adam_nu: Any


class EpisodeState(NamedTuple):
    """What acting needs of the current episode, whether or not the replay buffer records it."""

    images: tuple[jax.Array, ...]  # Each image's frame stack, newest first.
    vector: jax.Array  # Of the latest observation.
    stack_size: Scalar  # The stacked frames that belong to this episode.
    action: Scalar
    is_overridden: Scalar  # Whether the game replaced the agent's choice with `action`.
    noop_count: Scalar  # Consecutive frames on which `action` changed nothing and earned nothing.

    def get_stacks(self) -> FrameStacks:
        """Return the current observation and its history as a batch of one."""
        depth = len(self.images[0]) if self.images else 1
        images = tuple(list(stack[:, None]) for stack in self.images)
        return FrameStacks(images, self.vector[None], jnp.arange(depth)[:, None] < self.stack_size)


class State(NamedTuple):
    networks: Networks
    replay: ReplayBuffer
    normalizers: Normalizers
    rewards: RewardStatistics
    novelty_buffer: NoveltyBuffer | None
    value_correction: jax.Array | None  # The weights of `extrinsic_value`, if the agent is curious.
    idleness: idle.IdleStatistics
    static_run: idle.StaticRun
    episode: EpisodeState
    key: Key
    call_count: Key  # A uint32 that may wrap around.
    stats: Stats


def init_state(config: StaticConfig, seed: jax.Array) -> State:
    key, normalizers = chance.create_key(seed), preprocessing.init_normalizers(config)
    images, vectors = preprocessing.init_observation(config, config.stack_size)
    zero = jnp.int32(0)
    episode = EpisodeState(images, vectors[0], zero, zero, jnp.bool_(False), zero)
    inputs = preprocessing.build_inputs(config, normalizers, episode.get_stacks())
    params = network.init_params(config, inputs, chance.fold(key, 0))
    moments = [jax.tree.map(jnp.zeros_like, params) for _ in range(2)]
    novelty_buffer = value_correction = None
    if config.settings.curious:
        observation = preprocessing.init_observation(config)
        feature_count = len(preprocessing.flatten_observation(config, normalizers, observation))
        novelty_buffer = curiosity.init_buffer(feature_count, chance.fold(key, 1))
        value_correction = jnp.zeros(config.settings.width, jnp.float32)
    return State(
        networks=Networks(params, jax.tree.map(jnp.copy, params), *moments),
        replay=replay.init_buffer(config),
        normalizers=normalizers,
        rewards=return_bounds.init_statistics(),
        novelty_buffer=novelty_buffer,
        value_correction=value_correction,
        idleness=idle.init_statistics(),
        static_run=idle.init_run(context_count=2),
        episode=episode,
        key=chance.fold(key, 2),
        call_count=jnp.uint32(0),
        stats=Stats(*jnp.zeros(4, jnp.float32), *jnp.zeros(3, jnp.int32)),
    )


def check_state(config: StaticConfig, state: State) -> None:
    """Raise ValueError if a loaded or assigned `state` is inconsistent."""
    capacity, buffer, episode = config.settings.capacity, state.replay, state.episode
    max_action, stack_size = len(config.joint_actions) - 1, config.stack_size
    check_bounds("replay.cursor", buffer.cursor, 0, capacity - 1)
    check_bounds("replay.size", buffer.size, 0, capacity)
    check_bounds("replay.next_history_length", buffer.next_history_length, 0, stack_size)
    action_indices = buffer.entries.action % replay.OVERRIDDEN_FLAG
    check_bounds("replay.entries.action", action_indices, 0, max_action)
    check_bounds("replay.entries.history_length", buffer.entries.history_length, 0, stack_size)
    check_bounds("replay.tree", buffer.tree[-1], 0, buffer.max_priority)
    check_bounds("episode.stack_size", episode.stack_size, 0, stack_size)
    check_bounds("episode.action", episode.action, 0, max_action)
    check_bounds("stats.frames", state.stats.frames, 0)
    check_bounds("stats.updates", state.stats.updates, 0)
    for second_moment in jax.tree.leaves(state.networks.adam_nu):
        check_bounds("networks.adam_nu", second_moment, 0)
    for normalizer in (*state.normalizers.images, state.normalizers.vector):
        check_bounds("a deviation in normalizers", normalizer.deviation, 0)
    if (novelty := state.novelty_buffer) is not None:
        check_bounds("novelty_buffer.cursor", novelty.cursor, 0, curiosity.CAPACITY - 1)
        check_bounds("novelty_buffer.size", novelty.size, 0, curiosity.CAPACITY)
        check_bounds("novelty_buffer.mean_step_distance", novelty.mean_step_distance, 0)
    if not sum_tree.is_consistent(buffer.tree):
        raise ValueError("State 'replay.tree' holds sums that differ from its priorities.")
