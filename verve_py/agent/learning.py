"""One gradient update of the model and the actor-critic, on replayed and imagined steps."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.agent import actor_critic, imitation, planning, replay
from verve_py.agent.actor_critic import EXTRINSIC, Estimates
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.settings import DEFAULT_PLANNING_STEPS, MIN_UPDATE_RATE, Rates
from verve_py.agent.state import Approximator
from verve_py.agent.targets import REPLAY_COUNT, Targets, UpdateContext
from verve_py.agent.transitions import Statistics
from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.averages import increment_count
from verve_py.core.chance import Key
from verve_py.core.reductions import reduce_sum
from verve_py.features import normalization
from verve_py.xla.kernels import apply_if, keep_in_kernel

COUNTERFACTUAL_WEIGHT = 3.0
INTRINSIC_WEIGHT = 0.25
HUBER_DELTA = 10.0
OFFSET_UPDATES = 50  # The critic's `value_offset` is fixed after this many updates.


def run_updates(
    blueprint: Blueprint,
    rates: Rates,
    statistics: Statistics,
    units: Any,
    approximator: Approximator,
    decision_count: Scalar,
    key: Key,
) -> Approximator:
    """Run the updates for `decision_count` decisions, at a ratio set by `planning_steps`."""
    default_rate = 1.0 if blueprint.uses_model else MIN_UPDATE_RATE
    rate = jnp.maximum(
        default_rate * rates.planning_steps / DEFAULT_PLANNING_STEPS, MIN_UPDATE_RATE
    )
    rate *= statistics.overrides.update_fraction
    new_credit = rate * decision_count * (approximator.replay.size > 0)

    def run_update(old: Approximator) -> Approximator:
        update_key = chance.fold(key, old.update_credit)
        new = _update_approximator(blueprint, rates, statistics, units, old, update_key)
        return new._replace(
            update_count=increment_count(old.update_count), update_credit=old.update_credit - 1
        )

    approximator = approximator._replace(update_credit=approximator.update_credit + new_credit)
    return jax.lax.while_loop(
        lambda carry: carry.update_credit >= 1, keep_in_kernel(run_update), approximator
    )


def _update_approximator(
    blueprint: Blueprint,
    rates: Rates,
    statistics: Statistics,
    units: Any,
    approximator: Approximator,
    key: Key,
) -> Approximator:
    context = _prepare_update(blueprint, rates, statistics, units, approximator, key)
    critic, planner = context.approximator.actor_critic, approximator.planner
    replayed = context.batch.transition.before
    inputs, action_mask = context.normalize_vectors(replayed.vector), replayed.action_mask
    if planner is not None:
        planner = planning.restart_rollouts(context, planner, chance.fold(key, 1))
        inputs = jnp.vstack([inputs, planner.rollouts.inputs])
        action_mask = jnp.vstack([action_mask, planner.rollouts.action_mask])

    activations = blueprint.features.compute_activations(context.basis, inputs)
    counts = actor_critic.count_visits(blueprint, critic, activations)
    network_estimates, backpropagate = jax.vjp(
        lambda layers: actor_critic.apply_network(blueprint, layers, context.normalizer, inputs),
        actor_critic.get_layout(blueprint).codec.unpack(critic.online.parameters),
    )
    estimates = actor_critic.add_local_estimates(blueprint, critic, activations, network_estimates)
    new_imitation, priors = _update_imitation(
        context, inputs, action_mask, estimates, chance.fold(key, 3)
    )
    is_extrinsic = np.arange(blueprint.stream_count) == EXTRINSIC
    scores = estimates.advantages + priors[:, None] * is_extrinsic[:, None]
    if planner is None:
        targets = _compute_model_free_targets(context)
    else:
        targets, planner = planning.compute_model_targets(
            context,
            planner,
            inputs,
            action_mask,
            Estimates(estimates.values, scores),
            counts,
            chance.fold(key, 2),
        )

    td_gradients, gap_gradients = _compute_gradients(
        blueprint, estimates, scores, action_mask, targets
    )
    stream_weights = jnp.stack([1.0, INTRINSIC_WEIGHT])[: blueprint.stream_count] / len(inputs)
    advantage_gradients = td_gradients.advantages + COUNTERFACTUAL_WEIGHT * gap_gradients
    (gradients,) = backpropagate(
        Estimates(
            td_gradients.values * stream_weights, advantage_gradients * stream_weights[:, None]
        )
    )
    critic = actor_critic.update_network(blueprint, critic, gradients, context.update_count)
    critic = actor_critic.decay_local_weights(critic)
    critic = actor_critic.update_spreads(
        critic, estimates.values[:REPLAY_COUNT, EXTRINSIC], targets.reward_gap
    )
    return context.approximator._replace(
        actor_critic=critic, planner=planner, imitation=new_imitation
    )


def _update_imitation(
    context: UpdateContext,
    inputs: jax.Array,
    action_mask: jax.Array,
    estimates: Estimates,
    key: Key,
) -> tuple[imitation.Imitation, jax.Array]:
    """Train the imitation policy if there are demonstrations, and return its prior at `inputs`."""
    blueprint, buffer = context.blueprint, context.approximator.replay

    def train_policy(old: tuple[imitation.Imitation, jax.Array]) -> Any:
        demonstrated = replay.read_transitions(
            blueprint, buffer, imitation.sample_indices(old[0], key)
        )
        trained, priors = imitation.update_imitation(
            blueprint,
            old[0],
            context.normalizer,
            inputs=jnp.vstack([context.normalize_vectors(demonstrated.before.vector), inputs]),
            action_mask=jnp.vstack([demonstrated.before.action_mask, action_mask]),
            demonstrated_actions=demonstrated.action_index,
        )
        rows = priors, estimates.advantages[:, EXTRINSIC], action_mask
        replayed = (each[:REPLAY_COUNT] for each in rows)
        return imitation.update_overrule_rate(blueprint, trained, *replayed), priors

    old = context.approximator.imitation
    return apply_if(old.is_active, train_policy, (old, jnp.zeros(action_mask.shape, jnp.float32)))


def _prepare_update(
    blueprint: Blueprint,
    rates: Rates,
    statistics: Statistics,
    units: Any,
    approximator: Approximator,
    key: Key,
) -> UpdateContext:
    """Sample a replay batch, and update the input and value normalisation."""
    batch = replay.sample_batch(
        blueprint, approximator.replay, REPLAY_COUNT, rates.horizon, chance.fold(key, 0)
    )
    normalizer = normalization.update_normalizer(
        blueprint.encoder, approximator.normalizer, batch.transition.after.vector
    )
    critic = approximator.actor_critic
    critic = actor_critic.rescale_values(blueprint, critic, statistics.reward_scale)
    # Reward centring (Naik et al. 2024): start at the return of the mean reward.
    effective_horizon = 1 / (
        1 - rates.compute_discount(statistics.mean_interval) * (1 - statistics.termination_rate)
    )
    is_early = approximator.update_count < OFFSET_UPDATES
    offset = jnp.where(is_early, statistics.mean_reward * effective_horizon, critic.value_offset)
    approximator = approximator._replace(
        normalizer=normalizer, actor_critic=critic._replace(value_offset=offset)
    )
    basis = blueprint.features.precompute_basis(units, normalizer)
    return UpdateContext(blueprint, rates, statistics, approximator, basis, batch)


def _compute_model_free_targets(context: UpdateContext) -> Targets:
    batch = context.batch
    values = context.compute_next_values(context.normalize_vectors(batch.bootstrap_vector))
    returns = context.compute_return(
        batch.reward_sum, batch.bootstrap_discount, values[:, EXTRINSIC]
    )
    action_weights = jax.vmap(context.blueprint.heads.compute_action_weights)(
        batch.transition.action_index
    )
    return Targets(action_weights, returns[:, None])


def _compute_gradients(
    blueprint: Blueprint,
    estimates: Estimates,
    scores: jax.Array,
    action_mask: jax.Array,
    targets: Targets,
) -> tuple[Estimates, jax.Array]:
    """Return the per-row output gradients of the TD loss and of the counterfactual loss.

    The policy is greedy in `scores`.
    """
    heads = blueprint.heads

    def compute_greedy_weights(advantages: jax.Array, action_mask: jax.Array) -> jax.Array:
        return heads.compute_action_weights(heads.select_greedy(advantages, action_mask))

    def differentiate_loss(errors: jax.Array) -> jax.Array:
        return targets.loss_weights * jnp.clip(errors, -HUBER_DELTA, HUBER_DELTA)

    greedy_weights = jax.vmap(jax.vmap(compute_greedy_weights, (0, None)))(scores, action_mask)
    relative_weights = targets.action_weights[:, None] - greedy_weights
    action_values = estimates.values + reduce_sum(estimates.advantages * relative_weights)
    td_errors, gap_gradients = action_values - targets.returns, jnp.zeros_like(relative_weights)
    if targets.counterfactual_weights is not None and targets.return_gaps is not None:
        contrast = (targets.counterfactual_weights - targets.action_weights)[:, None]
        gap_errors = reduce_sum(estimates.advantages * contrast) - targets.return_gaps
        gap_gradients = differentiate_loss(gap_errors)[..., None] * contrast
    td_errors = differentiate_loss(td_errors)
    return Estimates(td_errors, td_errors[..., None] * relative_weights), gap_gradients
