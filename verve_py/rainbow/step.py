"""The Rainbow agent's pure step: store the frame, train on a batch, and select an action."""

from functools import partial

import jax
import jax.numpy as jnp

from verve_py.core import chance, dependence, idle
from verve_py.core.arrays import PerHead, PerSensor, Scalar
from verve_py.core.averages import increment_count
from verve_py.core.selection import sample_epsilon_greedy, select_greedy
from verve_py.rainbow import (
    curiosity,
    extrinsic_value,
    network,
    preprocessing,
    replay,
    return_bounds,
    sum_tree,
)
from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.layers import Noise
from verve_py.rainbow.learning import MAX_COUNT, train_on_batch
from verve_py.rainbow.preprocessing import Observation
from verve_py.rainbow.replay import Entry
from verve_py.rainbow.settings import Hyperparameters
from verve_py.rainbow.state import EpisodeState, State
from verve_py.rainbow.support import Support
from verve_py.spaces.frame import Frame
from verve_py.xla.kernels import apply_if, select_tree

_EPSILON_DECAY_FRAMES = 10_000  # Without noisy layers, epsilon decays linearly over these.
# Epsilon rises to 1 over this many no-ops of one action. With noisy layers alone, an agent can walk
# into a wall for ever, as the values of all its actions fall together.
_MAX_NOOP_COUNT = 50
_NORMALIZER_BATCH_SIZE = 16


def run_step(
    config: StaticConfig, hparams: Hyperparameters, state: State, frame: Frame
) -> tuple[State, PerHead]:
    hparams = Hyperparameters(*(jnp.asarray(value, jnp.float32) for value in hparams))
    key, is_learning = chance.fold(state.key, state.call_count), jnp.asarray(frame.learning)
    ended = jnp.logical_or(frame.terminated, frame.truncated)
    observation = preprocessing.preprocess_observation(config, frame.observation)
    action_mask = config.get_joint_mask(frame.mask)

    step = idle.Step(
        is_valid=is_learning & (state.replay.next_history_length > 0),
        is_unchanged=_is_unchanged(state.episode, observation),
        reward=jnp.asarray(frame.reward, jnp.float32),
        seconds=jnp.asarray(frame.dt, jnp.float32),
        terminated=jnp.asarray(frame.terminated, bool),
        contexts=_get_contexts(state.episode),
    )
    idleness, static_run, is_idle = idle.detect_idle(
        state.idleness, state.static_run, step, min_run_length=_MAX_NOOP_COUNT
    )
    is_recorded = is_learning & ~is_idle
    record = partial(
        _record_frame, config, hparams, frame, observation, action_mask, chance.fold(key, 3)
    )
    state = apply_if(is_recorded, record, state)
    # A frozen frame leaves a gap, which no frame stack or n-step return may span. An idle frame
    # leaves none, as it equals the newest entry, but it may end the episode.
    history_length = state.replay.next_history_length * (is_learning & ~(is_idle & ended))
    state = state._replace(
        replay=state.replay._replace(next_history_length=history_length),
        idleness=idleness,
        static_run=static_run,
        stats=state.stats._replace(discarded=increment_count(state.stats.discarded, is_idle)),
    )
    has_warmed_up = state.replay.size >= jnp.minimum(hparams.warm_up, config.settings.capacity)
    is_due = state.call_count % hparams.update_interval.astype(jnp.uint32) == 0
    can_train = is_recorded & has_warmed_up & is_due & (sum_tree.get_total(state.replay.tree) > 0)
    state = apply_if(
        can_train, partial(train_on_batch, config, hparams, chance.fold(key, 0)), state
    )

    # An idle game may be waiting for another action.
    episode, value = _select_joint_action(
        config, hparams, state, frame, observation, key, extra_epsilon=is_idle
    )
    state = state._replace(
        episode=episode._replace(
            stack_size=episode.stack_size * ~ended, is_overridden=jnp.bool_(False)
        ),
        call_count=state.call_count + 1,
        stats=state.stats._replace(value=value),
    )
    return state, jnp.asarray(config.joint_actions)[episode.action]


def override_action(
    config: StaticConfig, state: State, action: PerHead, is_demonstration: Scalar
) -> State:
    """Return `state` with the pending action replaced by the nearest to the applied `action`."""
    episode, joint_index = state.episode, config.find_joint_index(action)
    overridden = episode._replace(
        action=joint_index, is_overridden=jnp.bool_(True), noop_count=jnp.int32(0)
    )
    is_changed = (state.replay.next_history_length > 0) & (joint_index != episode.action)
    return state._replace(episode=select_tree(is_changed, overridden, episode))


def evaluate_policy(
    config: StaticConfig, state: State, observation: PerSensor, mask: jax.Array
) -> tuple[PerHead, Scalar]:
    """Return the greedy action and its value, with `observation` as the episode's next frame."""
    preprocessed = preprocessing.preprocess_observation(config, observation)
    action_mask = config.get_joint_mask(mask)
    episode = _push_observation(config, state.episode, preprocessed)
    q_values, value = _compute_values(config, state, episode, action_mask)
    action = jnp.asarray(config.joint_actions)[select_greedy(q_values, action_mask)]
    return action, value


def select_action(
    config: StaticConfig, hparams: Hyperparameters, state: State, frame: Frame, key: chance.Key
) -> tuple[EpisodeState, PerHead]:
    """Act as `run_step` does in an episode that continues, but record nothing and do not train."""
    observation = preprocessing.preprocess_observation(config, frame.observation)
    episode, _ = _select_joint_action(config, hparams, state, frame, observation, key)
    return episode, jnp.asarray(config.joint_actions)[episode.action]


def _select_joint_action(
    config: StaticConfig,
    hparams: Hyperparameters,
    state: State,
    frame: Frame,
    observation: Observation,
    key: chance.Key,
    extra_epsilon: Scalar | float = 0.0,
) -> tuple[EpisodeState, Scalar]:
    """Return the episode with `observation` and the selected action, and the state's value."""
    reward, is_learning = jnp.asarray(frame.reward, jnp.float32), jnp.asarray(frame.learning)
    is_noop = _is_unchanged(state.episode, observation) & (reward <= 0)
    is_noop &= ~idle.is_above_mean(state.idleness, reward)
    noop_count = jnp.minimum(state.episode.noop_count + 1, _MAX_NOOP_COUNT) * is_noop
    episode = _push_observation(config, state.episode, observation)
    action_mask, noise = config.get_joint_mask(frame.mask), Noise(chance.fold(key, 1), is_learning)
    q_values, value = _compute_values(config, state, episode, action_mask, noise)
    epsilon = _compute_epsilon(config, hparams, state.stats.frames, noop_count) + extra_epsilon
    sampled = sample_epsilon_greedy(q_values, action_mask, epsilon=epsilon, key=chance.fold(key, 2))
    action = jnp.where(is_learning, sampled, select_greedy(q_values, action_mask))
    noop_count *= action == episode.action
    return episode._replace(action=action, noop_count=noop_count), value


def _record_frame(
    config: StaticConfig,
    hparams: Hyperparameters,
    frame: Frame,
    observation: Observation,
    action_mask: jax.Array,
    key: chance.Key,
    state: State,
) -> State:
    """Add the frame to the replay buffer and to the running statistics."""
    ended, frame_count = jnp.logical_or(frame.terminated, frame.truncated), state.stats.frames
    history_length = state.replay.next_history_length
    # No recorded action led to an episode's first reward.
    raw_reward = jnp.asarray(frame.reward, jnp.float32) * (history_length > 0)
    # Once `frame_count` saturates, `call_count` keeps the window of the return bounds advancing.
    step_index = jnp.where(
        frame_count > MAX_COUNT,
        (state.call_count % return_bounds.WINDOW_STEPS).astype(jnp.int32),
        frame_count,
    )
    rewards, reward = return_bounds.record_reward(
        state.rewards, raw_reward, discount=hparams.discount, ended=ended, step_index=step_index
    )
    normalizers = preprocessing.update_image_normalizers(
        state.normalizers, observation, frame_count
    )
    novelty_buffer, novelty = state.novelty_buffer, jnp.float32(0)
    if novelty_buffer is not None:
        features = preprocessing.flatten_observation(config, normalizers, observation)
        novelty_buffer, novelty = curiosity.record_visit(novelty_buffer, features)
    action = state.episode.action + replay.OVERRIDDEN_FLAG * state.episode.is_overridden
    terminated = jnp.asarray(frame.terminated)
    entry = Entry(observation, action, reward, novelty, terminated, action_mask, history_length)
    buffer = replay.add_entry(config, state.replay, entry, ended=ended)
    # Sampled after the write: XLA copies a buffer that is read before it is updated.
    vectors = replay.sample_vectors(buffer, observation.vector, key, _NORMALIZER_BATCH_SIZE)
    return state._replace(
        replay=buffer,
        normalizers=normalizers._replace(
            vector=normalizers.vector.add_vectors(vectors, frame_count)
        ),
        rewards=rewards,
        novelty_buffer=novelty_buffer,
        stats=state.stats._replace(
            novelty=novelty,
            frames=jnp.minimum(frame_count, MAX_COUNT) + 1,
            discarded=increment_count(state.stats.discarded, reward != raw_reward),
        ),
    )


def _push_observation(
    config: StaticConfig, episode: EpisodeState, observation: Observation
) -> EpisodeState:
    images = tuple(
        jnp.concatenate([image[None], stack[:-1]])
        for image, stack in zip(observation.images, episode.images, strict=True)
    )
    stack_size = jnp.minimum(episode.stack_size + 1, config.stack_size)
    return episode._replace(images=images, vector=observation.vector, stack_size=stack_size)


def _is_unchanged(episode: EpisodeState, observation: Observation) -> Scalar:
    previous = (*(stack[0] for stack in episode.images), episode.vector)
    are_equal = map(jnp.array_equal, previous, (*observation.images, observation.vector))
    return jnp.stack([episode.stack_size > 0, *are_equal]).all()


def _get_contexts(episode: EpisodeState) -> dependence.Contexts:
    values = jnp.concatenate([*(stack[0] for stack in episode.images), episode.vector])
    return dependence.get_contexts([dependence.hash_values(values)], episode.action[None])


def _compute_epsilon(
    config: StaticConfig, hparams: Hyperparameters, frame_count: Scalar, noop_count: Scalar
) -> Scalar:
    epsilon = hparams.epsilon + noop_count.astype(jnp.float32) / _MAX_NOOP_COUNT
    if not config.settings.noisy:
        epsilon = jnp.maximum(1 - frame_count.astype(jnp.float32) / _EPSILON_DECAY_FRAMES, epsilon)
    return jnp.where(frame_count < hparams.warm_up, 1, epsilon)


def _compute_values(
    config: StaticConfig,
    state: State,
    episode: EpisodeState,
    action_mask: jax.Array,
    noise: Noise | None = None,
) -> tuple[jax.Array, Scalar]:
    """Return the Q-values to act on, and the state value without any intrinsic reward."""
    inputs = preprocessing.build_inputs(config, state.normalizers, episode.get_stacks())
    outputs, features = network.apply_network_with_features(
        config, state.networks.online, inputs, noise
    )
    q_values = Support.from_bounds(state.rewards.bounds).compute_q_values(outputs[0])
    return q_values, extrinsic_value.compute_values(state, q_values, features[0], action_mask)
