"""The agent's pure step: advance the clock, select an action on a decision step, then learn."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from verve_py.agent import decision, learning, policy, skill, specialization
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.settings import Rates
from verve_py.agent.state import EpisodeState, LearnerState, State, Stats
from verve_py.agent.table import value_iteration, value_table
from verve_py.agent.transitions import MaskedObservation
from verve_py.core import chance, outliers, overrides, pace
from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.averages import compute_ema_rate, increment_count, lerp
from verve_py.core.chance import Key
from verve_py.features.normalization import Normalizer
from verve_py.runtime.algorithm import Preselection
from verve_py.spaces.frame import Frame
from verve_py.xla.kernels import apply_if, select_tree

RETURN_EMA_RATE = 0.1
WORK_SIZE = 3  # See `describe_work`.


class StepContext(NamedTuple):
    observation: MaskedObservation
    terminated: Scalar
    ended: Scalar
    learning: Scalar
    is_decision_step: Scalar  # Whether to select a new action, or else repeat the last.
    is_reward_outlier: Scalar  # Whether the outlier filter changed this frame's reward.


def step(blueprint: Blueprint, rates: Rates, state: State, frame: Frame) -> tuple[State, PerHead]:
    """Return the next state and the action for one frame.

    Input is not validated: observations must be finite, and each head needs a legal action.
    """
    rates = jax.tree.map(_to_float, rates)
    state, action, work = begin_step(blueprint, rates, state, frame)
    return run_work(blueprint, rates, state, work), action


def begin_step(
    blueprint: Blueprint,
    rates: Rates,
    state: State,
    frame: Frame,
    preselection: Preselection | None = None,
) -> tuple[State, PerHead, jax.Array]:
    """Run `step` up to its update. Return the state, the action, and the work for `run_work`."""
    state, context = advance_clock(blueprint, rates, state, frame)

    def decide_if_due(old: tuple[State, Scalar]) -> tuple[State, Scalar]:
        basis = policy.precompute_basis(blueprint, old[0].learner)
        return run_decision_step(
            blueprint, rates, old[0], context, basis, preselection=preselection
        )

    state, is_due = apply_if(context.is_decision_step, decide_if_due, (state, jnp.bool_(False)))
    unit_index = state.episode.location.unit_index
    state, work = describe_work(blueprint, rates, state, _to_float(is_due), unit_index)
    return state, blueprint.heads.decode_action(state.episode.action_index), work


def evaluate(
    blueprint: Blueprint,
    state: State,
    observation: ArrayLike,
    mask: ArrayLike = True,
    *,
    rates: Rates | None = None,
) -> tuple[PerHead, Scalar]:
    """Return the frozen policy's action for `observation`, and its value in reward units.

    The action is greedy without `rates`. The value is always that of the greedy policy. With
    `use_history`, the action is NaN unless `observation` is that of the latest `step`: a loop that
    never steps has no history to act on.
    """
    basis = policy.precompute_basis(blueprint, state.learner)
    parsed = parse_query(blueprint, state, observation, mask)
    encoded = policy.encode_observation(blueprint, state.learner, basis, parsed)
    greedy = policy.estimate_greedy(blueprint, state.learner, basis, encoded)
    action_index = greedy.action_index
    if rates is not None:
        rates = jax.tree.map(_to_float, rates)
        action_index = skill.select_action(
            blueprint, rates, state.learner, encoded, greedy, state.key, is_stateless=True
        )
    action = blueprint.heads.decode_action(action_index)
    if (history := state.episode.history) is not None:
        is_latest = blueprint.history_encoder.is_latest(history, _to_float(observation))
        action = jnp.where(is_latest, action, jnp.nan)
    return action, greedy.value


def override_action(
    blueprint: Blueprint, state: State, action: PerHead, is_demonstration: Scalar
) -> State:
    """Return `state` with the pending action replaced by the one that the game applied."""
    episode = override_episode_action(blueprint, state.episode, action, is_demonstration)
    return state._replace(episode=episode)


def override_episode_action(
    blueprint: Blueprint, episode: EpisodeState, action: PerHead, is_demonstration: Scalar
) -> EpisodeState:
    action_index = blueprint.heads.compute_action_index(action, episode.action_index)
    overridden = episode._replace(
        action_index=action_index,
        is_overridden=episode.is_overridden | (action_index != episode.action_index).any(),
        is_demonstration=episode.is_demonstration | is_demonstration,
    )
    return select_tree(episode.holds_action, overridden, episode)


def parse_query(
    blueprint: Blueprint, state: State, observation: ArrayLike, mask: ArrayLike
) -> MaskedObservation:
    """Encode `observation` for a query that changes no state.

    With a history, it stands for the present frame if it equals that frame's observation, and else
    for the next decision step.
    """
    observation, episode = _to_float(observation), state.episode
    action_mask = blueprint.heads.expand_mask(mask)
    if episode.history is None:
        return MaskedObservation(blueprint.encoder.encode_observation(observation), action_mask)
    following = blueprint.history_encoder.add_frame(
        episode.history,
        observation,
        normalizer=_get_normalizer(state.learner),
        action_index=episode.action_index,
        seconds=state.learner.statistics.mean_interval,
        in_episode=episode.in_episode,
        is_decision_step=jnp.bool_(True),
    )
    is_present = episode.in_episode & blueprint.history_encoder.is_latest(
        episode.history, observation
    )
    vector = jnp.where(is_present, episode.history.vector, following.vector)
    return MaskedObservation(vector, action_mask)


def advance_clock(
    blueprint: Blueprint, rates: Rates, state: State, frame: Frame
) -> tuple[State, StepContext]:
    """Accumulate the frame's duration and reward, and determine whether a decision is due."""
    learner, episode, key, stats = state
    terminated, is_learning = jnp.asarray(frame.terminated, bool), jnp.asarray(frame.learning, bool)
    ended = terminated | jnp.asarray(frame.truncated, bool)
    action_mask = blueprint.heads.expand_mask(frame.mask)
    episode = episode._replace(has_decision=episode.has_decision & is_learning)
    raw_reward = jnp.where(episode.has_decision, _to_float(frame.reward), 0)
    outlier_filter, reward = outliers.filter_reward_outlier(
        learner.statistics.outlier_filter, raw_reward, terminated
    )
    is_outlier = reward != raw_reward
    is_legal = blueprint.heads.is_action_legal(action_mask, episode.action_index)
    duration, is_decision_step = pace.advance_decision_timer(
        episode.duration,
        _to_float(frame.dt),
        rates.decision_interval,
        has_decision=episode.holds_action,
        is_legal=is_legal,
        ended=ended,
    )
    episode_return = episode.episode_return * episode.in_episode + reward
    tally = overrides.add_frame(
        episode.tally,
        episode.action_index,
        seconds_before=episode.duration,
        seconds_after=duration,
        is_averaged=blueprint.heads.is_averaged,
    )
    history = episode.history
    if history is None:
        vector = blueprint.encoder.encode_observation(_to_float(frame.observation))
    else:
        history = blueprint.history_encoder.add_frame(
            history,
            _to_float(frame.observation),
            normalizer=_get_normalizer(learner),
            action_index=tally.credited,
            seconds=duration,
            in_episode=episode.in_episode,
            is_decision_step=is_decision_step,
        )
        vector = history.vector
    observation = MaskedObservation(vector, action_mask)
    state = State(
        learner._replace(statistics=learner.statistics._replace(outlier_filter=outlier_filter)),
        episode._replace(
            reward=episode.reward + reward,
            duration=duration,
            tally=tally,
            episode_return=episode_return,
            history=history,
        ),
        key,
        stats._replace(discarded=increment_count(stats.discarded, is_outlier)),
    )
    return state, StepContext(
        observation, terminated, ended, is_learning, is_decision_step, is_outlier
    )


def run_decision_step(
    blueprint: Blueprint,
    rates: Rates,
    state: State,
    context: StepContext,
    basis: Any,
    *,
    updates_centers: Scalar | bool = True,
    environment_count: Scalar | int = 1,
    preselection: Preselection | None = None,
) -> tuple[State, Scalar]:
    """Select an action. Return the state, and whether it calls for an update."""
    encoded = policy.encode_observation(blueprint, state.learner, basis, context.observation)
    decide = partial(
        decision.make_decision,
        terminated=context.terminated,
        updates_centers=updates_centers,
        environment_count=environment_count,
        preselection=preselection,
    )
    (learner, episode, key, stats), is_discarded = apply_if(
        context.learning,
        lambda old: decide(blueprint, rates, old[0], basis, encoded),
        (state, jnp.bool_(False)),
    )

    def decide_frozen(old: tuple[PerHead, Key]) -> tuple[PerHead, Key]:
        greedy = policy.estimate_greedy(blueprint, learner, basis, encoded)
        interval_count = state.episode.duration / learner.statistics.mean_interval
        return (
            skill.select_action(
                blueprint, rates, learner, encoded, greedy, old[1], is_stateless=False
            ),
            skill.advance_key(rates, old[1], interval_count, environment_count),
        )

    action_index, key = apply_if(~context.learning, decide_frozen, (episode.action_index, key))
    trace = episode.trace
    if trace is not None:
        trace = trace._replace(eligibility=trace.eligibility * episode.has_decision)
    episode = episode._replace(
        action_index=action_index,
        tally=overrides.start_tally(action_index),
        is_overridden=jnp.bool_(False),
        is_demonstration=jnp.bool_(False),
        reward=jnp.float32(0),
        duration=jnp.float32(0),
        in_episode=~context.ended,
        has_decision=context.learning & ~context.ended,
        trace=trace,
    )
    stats = select_tree(context.ended & context.learning, _count_episode(stats, episode), stats)
    state = State(learner, episode, key, stats)
    return state, context.learning & ~is_discarded


def describe_work(
    blueprint: Blueprint, rates: Rates, state: State, decision_count: Scalar, unit_index: Scalar
) -> tuple[State, jax.Array]:
    """Return the state with a step's final `stats`, and the `work` of `SplitStep` that is left.

    The statistics describe the previous update, so that reading them need not wait for this one.
    `unit_index` is where a table's rollout starts.
    """
    learner, has_work = state.learner, decision_count > 0

    def update_stats(stats: Stats) -> Stats:
        stats = stats._replace(units=blueprint.features.count_active(learner.units))
        if learner.approximator is not None and learner.approximator.planner is not None:
            planner = learner.approximator.planner
            plan_length = (rates.planning_steps > 0) / planner.restart_rate
            stats = stats._replace(plan_length=plan_length, model_error=planner.mean_loss)
        if learner.table is None:
            return stats
        is_tabular = blueprint.features.is_tabular(learner.units)
        plan_length = jnp.where(is_tabular, learner.table.rollout_length, stats.plan_length)
        return stats._replace(plan_length=plan_length)

    function_number = has_work * (1 + specialization.uses_rare_features(learner))
    work = jnp.array([function_number, decision_count, unit_index], jnp.float32)
    return state._replace(stats=apply_if(has_work, update_stats, state.stats)), work


def run_work(blueprint: Blueprint, rates: Rates, state: State, work: jax.Array) -> State:
    """Run the update that `describe_work` described, if there is one."""
    _, decision_count, unit_index = work
    location = state.episode.location._replace(unit_index=unit_index.astype(jnp.int32))
    episode = state.episode._replace(location=location)

    def run_update(old: LearnerState) -> LearnerState:
        current = state._replace(learner=old, episode=episode)
        return update_learner(blueprint, rates, current, decision_count).learner

    return state._replace(learner=apply_if(decision_count > 0, run_update, state.learner))


def update_learner(
    blueprint: Blueprint, rates: Rates, state: State, decision_count: Scalar
) -> State:
    """Run the gradient updates and planning for `decision_count` decisions."""
    learner, episode, key, stats = state
    if learner.approximator is not None:
        approximator = learning.run_updates(
            blueprint,
            rates,
            learner.statistics,
            learner.units,
            learner.approximator,
            decision_count,
            chance.hash_uint32(key),
        )
        learner = learner._replace(approximator=approximator)
    if learner.table is not None and blueprint.uses_model:

        def plan_in_table(
            old: tuple[value_table.ValueTable, Scalar],
        ) -> tuple[value_table.ValueTable, Scalar]:
            parameters = value_iteration.compute_backup_parameters(
                blueprint, rates, learner.statistics, old[0]
            )
            swept = value_iteration.sweep_states(blueprint, rates, old[0], parameters)
            return value_iteration.back_up_rollout(
                rates, swept, parameters, episode.location.unit_index, key
            )

        table, plan_length = apply_if(
            blueprint.features.is_tabular(learner.units),
            plan_in_table,
            (learner.table, learner.table.rollout_length),
        )
        learner = learner._replace(table=table._replace(rollout_length=plan_length))
    return State(learner, episode, key, stats)


def _count_episode(stats: Stats, episode: EpisodeState) -> Stats:
    ema_rate = compute_ema_rate(stats.episodes, RETURN_EMA_RATE)
    return stats._replace(
        episodes=increment_count(stats.episodes),
        last_return=episode.episode_return,
        mean_return=lerp(stats.mean_return, episode.episode_return, ema_rate),
    )


def _get_normalizer(learner: LearnerState) -> Normalizer:
    assert learner.approximator is not None  # An agent with a history always has a network.
    return learner.approximator.normalizer


def _to_float(value: ArrayLike) -> jax.Array:
    return jnp.asarray(value, jnp.float32)
