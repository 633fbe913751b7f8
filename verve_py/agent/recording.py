"""Records a transition in the statistics, the RBF units, the replay buffer and the table."""

from functools import partial
from typing import Any

import jax.numpy as jnp

from verve_py.agent import actor_critic, glitches, history, imitation, replay, transitions
from verve_py.agent.actor_critic import EXTRINSIC
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.policy import EncodedObservation
from verve_py.agent.settings import Rates
from verve_py.agent.state import LearnerState, State
from verve_py.agent.table import q_lambda, table_model, value_iteration, value_table
from verve_py.agent.transitions import MaskedObservation, Transition
from verve_py.core import chance, dependence, idle, pace, selection
from verve_py.core.arrays import Scalar
from verve_py.core.averages import lerp
from verve_py.core.reductions import reduce_all
from verve_py.core.td import compute_td_error
from verve_py.features.representation import Visit
from verve_py.features.tabular import ravel_index
from verve_py.xla.kernels import apply_if

VISIT_KEY, RECORD_KEY = 0, 1  # Indices folded into a decision's key; `decision` uses the next ones.


def is_unchanged(
    blueprint: Blueprint, before: MaskedObservation, after: MaskedObservation
) -> Scalar:
    """Return whether every sensor repeats its value, whatever their history."""
    return reduce_all((before.vector == after.vector)[: len(blueprint.sensor_encoder)])


def complete_transition(
    blueprint: Blueprint,
    state: State,
    encoded: EncodedObservation,
    terminated: Scalar,
    environment_count: Scalar | int,
) -> tuple[State, Transition, Scalar, Scalar]:
    """Return the updated state, the transition since the last decision, is_idle, is_discarded."""
    episode, statistics, heads = state.episode, state.learner.statistics, blueprint.heads
    contexts = dependence.get_contexts(
        [episode.location.unit_index], heads.round_indices(episode.tally.credited) + heads.starts
    )
    step = idle.Step(
        is_valid=episode.has_decision,
        is_unchanged=is_unchanged(blueprint, episode.observation, encoded.observation),
        reward=episode.reward,
        seconds=episode.duration,
        terminated=terminated,
        contexts=contexts,
    )
    idleness, static_run, is_idle = idle.detect_idle(
        statistics.idleness,
        episode.static_run,
        step,
        environment_count=environment_count,
        min_run_length=blueprint.use_history * history.MIN_IDLE_DECISIONS,
    )
    is_discarded = is_idle
    if state.learner.approximator is not None:
        new_filter, is_glitch = glitches.detect_glitch(
            blueprint,
            state,
            encoded,
            step._replace(is_valid=step.is_valid & ~is_idle),
            environment_count,
        )
        statistics = statistics._replace(burst_filter=new_filter)
        is_discarded |= is_glitch
    is_recorded = episode.has_decision & ~is_discarded
    long_intervals, duration, reward = pace.filter_stall(
        statistics.long_intervals,
        contexts,
        is_valid=is_recorded,
        period=statistics.mean_interval,
        seconds=episode.duration,
        reward=episode.reward,
        mean_reward=statistics.mean_reward,
        environment_count=environment_count,
    )
    transition = Transition(
        episode.observation,
        episode.tally.credited,
        reward,
        encoded.observation,
        terminated,
        duration,
    )

    def update_statistics(old: transitions.Statistics) -> transitions.Statistics:
        is_long = pace.detect_stall(old.mean_interval, episode.duration)
        new = transitions.update_statistics(
            old,
            transition,
            is_long=is_long,
            is_off_policy=episode.is_off_policy,
            environment_count=environment_count,
        )
        mean_interval = pace.update_mean_period(old.mean_interval, episode.duration, old.step_count)
        # A stall delays every environment of a crowd, but counts as one sample.
        shared_update = lerp(old.mean_interval, mean_interval, 1 / environment_count)
        return new._replace(mean_interval=jnp.where(is_long, shared_update, mean_interval))

    statistics = statistics._replace(idleness=idleness, long_intervals=long_intervals)
    learner = state.learner._replace(
        statistics=apply_if(is_recorded, update_statistics, statistics)
    )
    episode = episode._replace(static_run=static_run)
    return state._replace(learner=learner, episode=episode), transition, is_idle, is_discarded


def visit_unit(
    blueprint: Blueprint,
    state: State,
    basis: Any,
    encoded: EncodedObservation,
    updates_centers: Scalar,
) -> tuple[LearnerState, EncodedObservation]:
    """Count a visit to `encoded`, which may centre an RBF unit on it."""
    learner, (observation, inputs, location) = state.learner, encoded

    def record_visit(old: Visit) -> Visit:
        key, is_start = chance.fold(state.key, VISIT_KEY), ~state.episode.in_episode
        return blueprint.features.record_visit(
            old.units, basis, observation.vector, inputs, location, key, is_start=is_start
        )

    visit = apply_if(
        updates_centers, record_visit, Visit(learner.units, location, jnp.bool_(False))
    )
    approximator, table, unit_index = learner.approximator, learner.table, visit.location.unit_index
    if approximator is not None:
        critic = apply_if(
            visit.is_new,
            lambda old: actor_critic.reset_unit(blueprint, old, basis, inputs, unit_index),
            approximator.actor_critic,
        )
        approximator = approximator._replace(actor_critic=critic)
    if table is not None:
        action_mask = blueprint.heads.get_joint_mask(observation.action_mask)
        table = apply_if(
            visit.location.is_exact,
            lambda old: value_table.record_visit(old, unit_index, action_mask),
            table,
        )
    learner = LearnerState(learner.statistics, visit.units, approximator, table)
    return learner, encoded._replace(location=visit.location)


def record_transition(
    blueprint: Blueprint,
    rates: Rates,
    transition: Transition,
    encoded: EncodedObservation,
    state: State,
) -> State:
    learner, episode, _, _ = state
    if learner.approximator is not None:
        buffer, critic = learner.approximator.replay, learner.approximator.actor_critic
        action_weights = jnp.maximum(
            blueprint.heads.compute_action_weights(transition.action_index), 0
        )
        counts = critic.action_counts.at[:, episode.location.unit_index].add(action_weights)
        # An n-step return must not run through an action that the policy would never take.
        predecessor = jnp.where(episode.is_off_policy, -1, episode.replay_index)
        approximator = learner.approximator._replace(
            replay=replay.add_transition(blueprint, buffer, transition, predecessor),
            imitation=imitation.record_transition(
                learner.approximator.imitation,
                transition,
                buffer,
                is_demonstration=episode.is_demonstration,
                step_count=learner.statistics.step_count - 1,
                discount=rates.compute_discount(learner.statistics.mean_interval),
            ),
            actor_critic=critic._replace(action_counts=counts),
        )
        learner = learner._replace(approximator=approximator)
        episode = episode._replace(replay_index=buffer.cursor)
    state = state._replace(learner=learner, episode=episode)
    if learner.table is None:
        return state
    is_exact = episode.location.is_exact & encoded.location.is_exact
    return apply_if(
        is_exact, partial(_record_in_table, blueprint, rates, transition, encoded), state
    )


def _record_in_table(
    blueprint: Blueprint,
    rates: Rates,
    transition: Transition,
    encoded: EncodedObservation,
    state: State,
) -> State:
    learner, episode, key, _ = state
    assert learner.table is not None
    heads, table = blueprint.heads, learner.table
    unit_index, successor = episode.location.unit_index, encoded.location.unit_index
    action = ravel_index(transition.action_index, heads.sizes.tolist())
    discount = rates.compute_discount(transition.duration) * ~transition.terminated
    action_values = table.action_values[unit_index]
    if table.model is None:  # Untried actions keep their optimistic initial value of 0.
        next_action_mask = (
            heads.get_joint_mask(transition.after.action_mask) | transition.terminated
        )
        next_value = selection.get_best_score(table.action_values[successor], next_action_mask)
        next_value = jnp.where(next_value > -jnp.inf, next_value, 0)
    else:
        next_value = table.state_values[successor, EXTRINSIC]
    error = compute_td_error(
        value=action_values[action],
        reward=transition.reward,
        discount=discount,
        next_value=next_value,
    )
    table = value_table.record_action(table, unit_index, action, error)
    table = value_table.update_demonstrations(table, unit_index, action, episode.is_demonstration)
    if table.model is None:
        assert episode.trace is not None
        action_mask = heads.get_joint_mask(transition.before.action_mask)
        was_greedy = action_values[action] >= selection.get_best_score(action_values, action_mask)
        decay = rates.compute_discount(transition.duration) * was_greedy
        table, trace = q_lambda.apply_td_error(
            table, episode.trace, unit_index, action, td_error=error, decay=decay
        )
        episode = episode._replace(trace=trace)
    else:
        model = table_model.record_outcome(
            table.model,
            unit_index,
            action,
            reward=transition.reward,
            duration=transition.duration,
            successor=successor,
            terminated=transition.terminated,
            key=chance.fold(key, RECORD_KEY),
        )
        parameters = value_iteration.compute_backup_parameters(
            blueprint, rates, learner.statistics, table
        )
        table, _ = value_iteration.back_up_states(
            table._replace(model=model), parameters, unit_index[None]
        )
    return state._replace(learner=learner._replace(table=table), episode=episode)
