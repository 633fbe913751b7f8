"""One decision step of a learning agent: record the transition, and select the next action.

This is the cheap part of a step. Gradient updates and sweeps follow in `stepping.update_learner`.
"""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp

from verve_py.agent import actor_critic, policy, recording
from verve_py.agent.actor_critic import EXTRINSIC
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.exploration import action_selection, intrinsic_reward
from verve_py.agent.policy import EncodedObservation
from verve_py.agent.settings import Rates
from verve_py.agent.state import LearnerState, State
from verve_py.agent.table import q_lambda, value_iteration, value_table
from verve_py.core import chance
from verve_py.core.arrays import PerAction, PerHead, Scalar
from verve_py.core.averages import increment_count
from verve_py.core.chance import Key
from verve_py.core.reductions import reduce_sum
from verve_py.core.td import compute_td_error
from verve_py.runtime.algorithm import Preselection
from verve_py.xla.kernels import apply_if

_CHOOSE, _RANDOMIZE, _NEXT = range(recording.RECORD_KEY + 1, recording.RECORD_KEY + 4)


class Decision(NamedTuple):
    action_index: PerHead
    value: Scalar  # Of the state. This and `action_value` are in reward units.
    action_value: Scalar
    uncertainty: Scalar
    curiosity: Scalar


def make_decision(
    blueprint: Blueprint,
    rates: Rates,
    state: State,
    basis: Any,
    encoded: EncodedObservation,
    *,
    terminated: Scalar,
    updates_centers: Scalar | bool,
    environment_count: Scalar | int,
    preselection: Preselection | None,
) -> tuple[State, Scalar]:
    """Record the transition into `encoded`, and select an action.

    Return (state, is_discarded). The network's action depends on the transition only if that is
    idle, which `stages.preselect_action` relies on.
    """
    key, old_learner = state.key, state.learner
    state, transition, is_idle, is_discarded = recording.complete_transition(
        blueprint, state, encoded, terminated, environment_count
    )
    zero = jnp.float32(0)
    decision = Decision(state.episode.action_index, zero, zero, zero, zero)
    # An idle environment may be waiting for a different action, so act at random.
    epsilon = is_idle * jnp.minimum(rates.exploration, 1)
    if old_learner.approximator is not None:
        decision = decide_by_network(blueprint, rates, old_learner, basis, encoded, epsilon, key)
    if preselection is not None:
        is_valid, _, action_index = preselection
        decision = decision._replace(
            action_index=jnp.where(is_valid, action_index, decision.action_index)
        )

    is_recorded = state.episode.has_decision & ~is_discarded
    learner, encoded = recording.visit_unit(
        blueprint, state, basis, encoded, updates_centers & ~is_discarded
    )
    state = state._replace(
        learner=learner,
        episode=state.episode._replace(
            replay_index=jnp.where(is_recorded, state.episode.replay_index, -1)
        ),
    )
    state = apply_if(
        is_recorded,
        partial(recording.record_transition, blueprint, rates, transition, encoded),
        state,
    )
    learner, episode, _, stats = state
    if learner.table is not None:
        decide_by_table = partial(
            _decide_by_table, blueprint, rates, learner, encoded, epsilon, key
        )
        is_exact = policy.uses_table(blueprint, learner, encoded.location)
        is_exact &= policy.is_table_active(blueprint, old_learner)
        table, decision = apply_if(is_exact, decide_by_table, (learner.table, decision))
        learner = learner._replace(table=table)

    error = compute_td_error(
        value=episode.action_value,
        reward=transition.reward,
        discount=rates.compute_discount(transition.duration) * ~terminated,
        next_value=decision.value,
    )
    stats = stats._replace(
        td_error=jnp.where(is_recorded, error, stats.td_error),
        value=decision.value,
        uncertainty=jnp.where(is_recorded, episode.uncertainty, stats.uncertainty),
        curiosity=jnp.where(is_recorded, episode.curiosity, stats.curiosity),
        steps=increment_count(stats.steps, is_recorded),
        discarded=increment_count(stats.discarded, is_discarded),
    )
    episode = episode._replace(
        observation=encoded.observation,
        location=encoded.location,
        action_index=decision.action_index,
        action_value=decision.action_value,
        uncertainty=decision.uncertainty,
        curiosity=decision.curiosity,
    )
    return State(learner, episode, chance.fold(key, _NEXT), stats), is_discarded


def decide_by_network(
    blueprint: Blueprint,
    rates: Rates,
    learner: LearnerState,
    basis: Any,
    encoded: EncodedObservation,
    min_epsilon: Scalar | float,
    key: Key,
) -> Decision:
    approximator = learner.approximator
    assert approximator is not None
    heads, critic, action_mask = (
        blueprint.heads,
        approximator.actor_critic,
        encoded.observation.action_mask,
    )
    parameters = actor_critic.get_acting_parameters(critic, approximator.update_count)
    estimates, (counts,) = actor_critic.compute_estimates(
        blueprint, critic, parameters, approximator.normalizer, basis, encoded.inputs[None]
    )
    values, advantages = estimates.values[0], estimates.advantages[0]
    curiosity_weight = intrinsic_reward.compute_curiosity_weight(
        blueprint, rates, learner.statistics, critic
    )
    prior = policy.compute_prior(blueprint, approximator, encoded)
    scores = action_selection.combine_streams(advantages, curiosity_weight) + prior
    action_index = explore_scores(
        blueprint, rates, scores, action_mask, approximator.update_count, min_epsilon, key
    )
    action_weights = heads.compute_action_weights(action_index)
    greedy_weights = heads.compute_action_weights(
        heads.select_greedy(advantages[EXTRINSIC] + prior, action_mask)
    )
    regret = (
        reduce_sum(advantages[EXTRINSIC] * (greedy_weights - action_weights)) * critic.value_unit
    )
    value = values[EXTRINSIC] * critic.value_unit + critic.value_offset
    bonus = intrinsic_reward.compute_bonus(blueprint, counts, action_weights)
    return Decision(
        action_index,
        value,
        action_value=value - regret,
        uncertainty=intrinsic_reward.compute_uncertainty(blueprint, counts, action_weights),
        curiosity=curiosity_weight * bonus * critic.value_unit,
    )


def explore_scores(
    blueprint: Blueprint,
    rates: Rates,
    scores: PerAction,
    action_mask: PerAction,
    update_count: Any,
    min_epsilon: Scalar | float,
    key: Key,
) -> PerHead:
    """Return the behaviour policy's action, given the network's `scores`."""
    # Until a reward is seen, all extrinsic advantages are exactly 0.
    tie_breaker = chance.uniform(chance.fold(key, _CHOOSE), scores.shape)
    scores += rates.exploration * action_selection.TIE_NOISE * tie_breaker
    epsilon = rates.exploration * action_selection.compute_epsilon(update_count)
    return action_selection.randomize_action(
        blueprint,
        blueprint.heads.select_greedy(scores, action_mask),
        action_mask,
        chance.fold(key, _RANDOMIZE),
        epsilon=jnp.maximum(epsilon, min_epsilon),
        noise_scale=rates.exploration,
    )


def _decide_by_table(
    blueprint: Blueprint,
    rates: Rates,
    learner: LearnerState,
    encoded: EncodedObservation,
    epsilon: Scalar,
    key: Key,
    old: tuple[value_table.ValueTable, Decision],
) -> tuple[value_table.ValueTable, Decision]:
    table, unit_index = old[0], encoded.location.unit_index
    action_mask = blueprint.heads.get_joint_mask(encoded.observation.action_mask)
    parameters = value_iteration.compute_backup_parameters(
        blueprint, rates, learner.statistics, table
    )
    if table.model is None:
        scores = q_lambda.score_actions(table, parameters, unit_index)
    else:
        table, (scores,) = value_iteration.back_up_states(table, parameters, unit_index[None])
    is_random = chance.uniform(chance.fold(key, _RANDOMIZE)) < epsilon
    candidates = value_table.restrict_to_demonstrated(table, unit_index, action_mask)
    candidates |= action_mask & is_random
    action = value_table.sample_action(scores * ~is_random, candidates, chance.fold(key, _CHOOSE))
    uncertainty = value_table.compute_uncertainty(table, table.action_counts[unit_index, action])
    return table, Decision(
        jnp.asarray(blueprint.heads.joint_action_indices)[action],
        value=value_table.select_greedy(table, unit_index, action_mask)[1],
        action_value=table.action_values[unit_index, action],
        uncertainty=uncertainty,
        curiosity=uncertainty * parameters.optimism,
    )
