"""The revising agent's pure step: keep time and, when a decision is due, learn and act."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from verve_py.core import chance, clock, dependence, idle, outliers, overrides, pace
from verve_py.core.arrays import PerHead, PerSensor, Scalar
from verve_py.core.averages import compute_ema_rate, increment_count, lerp
from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.core.reductions import reduce_all, reduce_any, reduce_sum_folded
from verve_py.core.selection import get_best_score, select_greedy
from verve_py.core.tables import read_slice
from verve_py.core.td import compute_td_error
from verve_py.revision.buffer import NO_STEP, OVERRIDDEN_STEP, SELECTED_STEP, Sweep, Transition
from verve_py.revision.config import StaticConfig
from verve_py.revision.exploration import RepeatedAction, select_action
from verve_py.revision.heads import PerRule
from verve_py.revision.regions import RegionTree
from verve_py.revision.replay import (
    ErrorSums,
    ReplayContext,
    init_error_sums,
    replay_segment,
    sum_greedy_values,
)
from verve_py.revision.settings import Hyperparameters
from verve_py.revision.splitting import SweepContext
from verve_py.revision.state import RewardStatistics, State
from verve_py.spaces.frame import Frame
from verve_py.spaces.specs import Continuous
from verve_py.xla.kernels import apply_if, keep_in_kernel, select_tree

_MIN_REWARD_EMA_RATE = 1e-3

_SweepCarry = tuple[RegionTree, Sweep, ErrorSums, ErrorSums]


def run_step(
    config: StaticConfig, hparams: Hyperparameters, state: State, frame: Frame
) -> tuple[State, PerHead]:
    """Run one frame, unchecked: the observation must be finite, and some action legal."""
    hparams, heads, episode = jax.tree.map(_to_float, hparams), config.heads, state.episode
    terminated, is_learning = jnp.asarray(frame.terminated, bool), jnp.asarray(frame.learning, bool)
    ended, dt = terminated | jnp.asarray(frame.truncated, bool), _to_float(frame.dt)
    observation = _preprocess_observation(config, frame.observation)
    action_mask = heads.get_grid_mask(frame.mask)
    # A frozen agent holds no action, so that several characters can share it.
    seconds, is_due = pace.advance_decision_timer(
        episode.seconds,
        dt,
        hparams.decision_interval,
        has_decision=episode.in_episode & is_learning,
        is_legal=reduce_all(reduce_any(action_mask & heads.encode_one_hot(episode.action.indices))),
        ended=ended,
    )
    reward = jnp.clip(episode.reward + _to_float(frame.reward), -MAX_MAGNITUDE, MAX_MAGNITUDE)
    tally = overrides.add_frame(
        episode.tally,
        _to_float(episode.action.indices),
        seconds_before=episode.seconds,
        seconds_after=seconds,
        is_averaged=heads.is_averaged,
    )
    state, is_idle = apply_if(
        is_due & is_learning,
        lambda old: _detect_idle(config, old[0], observation, terminated),
        (
            state._replace(episode=episode._replace(tally=tally, reward=reward, seconds=seconds)),
            jnp.bool_(False),
        ),
    )

    # Idle steps end where they began, so the next transition still starts at the newest row.
    state = apply_if(
        is_due & is_learning & ~is_idle,
        lambda state: _run_decision(config, hparams, state, observation, action_mask, terminated),
        state,
    )
    indices = apply_if(
        ~is_learning | is_idle,
        lambda _: _select_without_learning(hparams, state, observation, action_mask, is_idle),
        state.episode.action.indices,
    )
    continues = is_learning & ~ended
    episode = state.episode._replace(
        action=RepeatedAction(indices, state.episode.action.remaining_repeats * continues),
        tally=select_tree(is_due, overrides.start_tally(_to_float(indices)), tally),
        is_overridden=episode.is_overridden & ~is_due,
        reward=jnp.where(is_due, 0, reward),
        seconds=jnp.where(is_due, 0, seconds),
        in_episode=~ended,
        has_decision=state.episode.has_decision & continues,
    )
    stats = state.stats._replace(
        episodes=increment_count(state.stats.episodes, ended & is_learning),
        discarded=increment_count(state.stats.discarded, is_idle),
    )
    state = state._replace(episode=episode, key=state.key + is_idle, stats=stats)
    return state, heads.decode_action(indices)


def override_action(
    config: StaticConfig, state: State, action: PerHead, is_demonstration: Scalar
) -> State:
    """Return `state` with the pending action replaced by the nearest to the applied `action`."""
    episode, indices = state.episode, config.heads.find_nearest_indices(action)
    is_changed = indices != episode.action.indices
    q_values = _get_q_values(state, state.exploration.autocorrelation.observation)
    overridden = episode._replace(
        action=RepeatedAction(indices, episode.action.remaining_repeats * ~is_changed),
        is_overridden=jnp.bool_(True),
        q_value=state.regions.value_offset + _sum_taken_values(config, q_values, indices),
    )
    applies = episode.has_decision & reduce_any(is_changed)
    return state._replace(episode=select_tree(applies, overridden, episode))


def evaluate_policy(
    config: StaticConfig, state: State, observation: ArrayLike, mask: ArrayLike = True
) -> tuple[PerHead, Scalar]:
    """Return the greedy action for `observation`, and its value without the novelty bonus."""
    regions, action_mask = state.regions, config.heads.get_grid_mask(mask)
    leaf = regions.find_leaf(_preprocess_observation(config, observation))
    q_values = regions.get_rules(leaf).value
    extrinsic_values = q_values - read_slice(regions.bonus_values, leaf)
    value = regions.value_offset - regions.bonus_offset
    value += sum_greedy_values(config, extrinsic_values, q_values, action_mask)
    return config.heads.decode_action(select_greedy(q_values, action_mask)), value


def _detect_idle(
    config: StaticConfig, state: State, observation: PerSensor, terminated: Scalar
) -> tuple[State, Scalar]:
    episode, heads = state.episode, config.heads
    previous = state.exploration.autocorrelation.observation
    # A region may be too coarse to identify a state, and an exact observation may never recur.
    state_keys = state.regions.find_leaf(previous), dependence.hash_values(previous)
    action_indices = heads.round_indices(episode.tally.credited) + heads.starts
    step = idle.Step(
        is_valid=episode.has_decision,
        is_unchanged=reduce_all(observation == previous),
        reward=episode.reward,
        seconds=episode.seconds,
        terminated=terminated,
        contexts=dependence.get_contexts(state_keys, action_indices),
    )
    idleness, static_run, is_idle = idle.detect_idle(state.idleness, state.static_run, step)
    return state._replace(idleness=idleness, static_run=static_run), is_idle


def _select_without_learning(
    hparams: Hyperparameters,
    state: State,
    observation: PerSensor,
    action_mask: PerRule,
    is_idle: Scalar,
) -> PerHead:
    """Act greedily, or at random if `is_idle`, since the game may be waiting for another action."""
    q_values, key = _get_q_values(state, observation), chance.hash_uint32(state.key)
    is_random = is_idle & (chance.uniform(chance.fold(key, 0)) < hparams.exploration)
    random_scores = chance.uniform(chance.fold(key, 1), q_values.shape)
    return select_greedy(jnp.where(is_random, random_scores, q_values), action_mask)


def _run_decision(
    config: StaticConfig,
    hparams: Hyperparameters,
    state: State,
    observation: PerSensor,
    action_mask: PerRule,
    terminated: Scalar,
) -> State:
    """Store the transition since the last decision, learn, and select the next action."""
    episode, heads = state.episode, config.heads
    period = pace.update_mean_period(state.period, episode.seconds, state.stats.steps)
    is_valid = episode.has_decision
    period = jnp.where(is_valid, period, state.period)
    rewards, is_reward_event = _record_reward(state, terminated)
    is_clipped = (rewards.latest != episode.reward) & is_valid
    long_intervals, seconds, reward = pace.filter_stall(
        state.long_intervals,
        state.static_run.previous_contexts,  # `_detect_idle` has just stored this step's.
        is_valid=is_valid,
        period=state.period,
        seconds=episode.seconds,
        reward=rewards.latest,
        mean_reward=state.rewards.mean,
    )
    discount = jnp.where(terminated, 0, clock.compute_discount(seconds, hparams.horizon))
    rewards, reward = select_tree(is_valid, (rewards, reward), (state.rewards, _to_float(0)))
    step_kind = jnp.where(episode.is_overridden, OVERRIDDEN_STEP, SELECTED_STEP)
    transition = Transition(
        reward,
        discount,
        jnp.where(is_valid, step_kind, NO_STEP),
        episode.influence,
        observation,
        heads.round_indices(episode.tally.credited),
        ~action_mask,
    )
    state = state._replace(
        replay=state.replay.add_transition(transition),
        exploration=state.exploration.record_step(observation, is_reward_event & is_valid),
        rewards=rewards,
        period=period,
        long_intervals=long_intervals,
    )
    state = _run_replays(config, hparams, state)

    regions, exploration = state.regions, state.exploration
    rules = regions.get_rules(regions.find_leaf(observation))
    epsilon, key = exploration.compute_epsilon(hparams.exploration), chance.hash_uint32(state.key)
    action = select_action(
        heads, exploration, episode.action, rules.value, action_mask, epsilon=epsilon, key=key
    )
    has_tie = reduce_any(rules.find_ties(action_mask).ravel())
    influence = has_tie + is_valid * discount * episode.influence
    value = regions.value_offset + reduce_sum_folded(get_best_score(rules.value, action_mask))
    error = compute_td_error(
        value=episode.q_value, reward=reward, discount=discount, next_value=value
    )
    return state._replace(
        episode=episode._replace(
            action=action,
            q_value=regions.value_offset + _sum_taken_values(config, rules.value, action.indices),
            influence=influence,
            has_decision=jnp.bool_(True),
        ),
        key=state.key + 1,
        stats=state.stats._replace(
            td_error=jnp.where(is_valid, error, 0),
            impasse=has_tie,
            rules=regions.size * heads.action_count,
            exploration=epsilon,
            searching=exploration.bonus_weight > 0,
            steps=increment_count(state.stats.steps, is_valid),
            discarded=increment_count(state.stats.discarded, is_clipped),
        ),
    )


def _run_replays(config: StaticConfig, hparams: Hyperparameters, state: State) -> State:
    """Replay the newest segment, and then the next `hparams.replays` segments of the sweep."""
    buffer, reward_scale = state.replay, state.rewards.outlier_filter.max_accepted_magnitude
    context = ReplayContext(hparams, buffer, state.exploration, reward_scale)

    def replay_next_segment(_: Scalar, carry: _SweepCarry) -> _SweepCarry:
        regions, sweep, errors, previous = carry
        sweep, is_new_sweep = sweep.advance_segment(buffer)
        errors, previous = select_tree(
            is_new_sweep, (init_error_sums(), errors), (errors, previous)
        )
        should_shift = is_new_sweep & (buffer.size == config.replay_capacity)
        shift, bonus_shift = (
            jnp.where(should_shift, previous.compute_offset_correction(signed), 0)
            for signed in (previous.signed, previous.bonus_signed)
        )
        regions = regions._replace(
            value_offset=regions.value_offset + shift,
            bonus_offset=regions.bonus_offset + bonus_shift,
        )
        leaf_rule_count = _to_float((regions.size + 1) * config.heads.action_count) / 2
        mean_impact = previous.impact * len(config.heads) / leaf_rule_count
        sweep_context = SweepContext(
            _to_float(sweep.number), previous.squared, mean_impact, reward_scale
        )
        end_index = sweep.get_end_index(buffer)
        regions, errors = replay_segment(config, context, regions, errors, end_index, sweep_context)
        return regions, sweep, errors, previous

    regions, _ = replay_segment(
        config, context, state.regions, init_error_sums(), buffer.newest_index
    )
    carry = regions, state.sweep, state.errors, state.previous_errors
    regions, sweep, errors, previous = jax.lax.fori_loop(
        np.int32(0), hparams.replays.astype(jnp.int32), keep_in_kernel(replay_next_segment), carry
    )
    return state._replace(regions=regions, sweep=sweep, errors=errors, previous_errors=previous)


def _record_reward(state: State, terminated: Scalar) -> tuple[RewardStatistics, Scalar]:
    """Also returns whether it is a reward event: a change, or a nonzero terminal reward."""
    rewards, episode = state.rewards, state.episode
    outlier_filter, reward = outliers.filter_reward_outlier(
        rewards.outlier_filter, episode.reward, terminated
    )
    is_event = (rewards.has_latest & (reward != rewards.latest)) | (terminated & (reward != 0))
    is_long = pace.detect_stall(state.period, episode.seconds)
    mean = lerp(
        rewards.mean, reward, compute_ema_rate(state.stats.steps, _MIN_REWARD_EMA_RATE) * ~is_long
    )
    return RewardStatistics(outlier_filter, reward, jnp.bool_(True), mean), is_event


def _get_q_values(state: State, observation: PerSensor) -> PerRule:
    return state.regions.get_rules(state.regions.find_leaf(observation)).value


def _sum_taken_values(config: StaticConfig, q_values: PerRule, indices: PerHead) -> Scalar:
    taken_values = jnp.where(config.heads.encode_one_hot(indices), q_values, 0)
    return reduce_sum_folded(reduce_sum_folded(taken_values))


def _preprocess_observation(config: StaticConfig, observation: ArrayLike) -> PerSensor:
    """Clip all values, and wrap those of circular sensors into their range."""
    values = jnp.clip(_to_float(observation), -MAX_MAGNITUDE, MAX_MAGNITUDE)
    if not values.size:
        return jnp.zeros(1, jnp.float32)
    low, period = np.array([_get_circular_range(spec) for spec in config.sensors], np.float32).T
    if not period.any():
        return values
    wrapped = low + (values - low) % np.where(period > 0, period, 1)
    return jnp.where(period > 0, wrapped, values)


def _get_circular_range(spec: Any) -> tuple[float, float]:
    """Return (low, period), or zeros if the sensor is not circular."""
    is_circular = isinstance(spec, Continuous) and spec.circular
    return (spec.low, spec.high - spec.low) if is_circular else (0.0, 0.0)


def _to_float(value: ArrayLike) -> jax.Array:
    return jnp.asarray(value, jnp.float32)
