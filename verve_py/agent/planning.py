"""Model-based TD targets, for replayed and imagined transitions.

Each row is paired with a counterfactual action. The difference between the model's two one-step
returns trains the advantages, and cancels the critic's error that is common to both.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.agent import replay
from verve_py.agent.actor_critic import EXTRINSIC, INTRINSIC, Estimates
from verve_py.agent.exploration import action_selection, intrinsic_reward
from verve_py.agent.model import dynamics, rollouts
from verve_py.agent.settings import DEFAULT_PLANNING_STEPS, MIN_UPDATE_RATE
from verve_py.agent.state import Planner
from verve_py.agent.targets import REPLAY_COUNT, Targets, UpdateContext
from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.averages import lerp
from verve_py.core.chance import Key
from verve_py.features.representation import Inputs
from verve_py.xla.kernels import map_row_blocks

ROLLOUT_EPSILON = 0.15
CURIOUS_ROLLOUT_FRACTION = 0.25
# Half of the start states get this much noise, in standard deviations, to cover nearby states. It
# shrinks above `MAX_NOISY_WIDTH` sensors, where it would produce unreachable states.
START_NOISE = 0.6
MAX_NOISY_WIDTH = 6
MIN_OUTCOME_PROBABILITY = 0.02
MIN_RESTART_RATE = 1e-4  # Keeps `Stats.plan_length`, its reciprocal, finite.


def restart_rollouts(context: UpdateContext, planner: Planner, key: Key) -> Planner:
    blueprint, rollout_count = context.blueprint, rollouts.ROLLOUT_COUNT
    starts = replay.sample_starts(blueprint, context.approximator.replay, rollout_count, key)
    inputs, encoder = context.normalize_vectors(starts.vector), blueprint.encoder
    noise = chance.uniform(chance.fold(key, 3), inputs.shape) * 2 - 1
    is_noisy = (np.arange(rollout_count) % 2 == 1)[:, None] & encoder.is_continuous_input
    scale = START_NOISE * (MAX_NOISY_WIDTH / max(encoder.continuous_count, MAX_NOISY_WIDTH)) ** 1.5
    inputs += scale * noise * is_noisy
    restarted = rollouts.restart_rollouts(planner.rollouts, inputs, starts.action_mask)
    return planner._replace(rollouts=restarted)


def compute_model_targets(
    context: UpdateContext,
    planner: Planner,
    inputs: Inputs,
    action_mask: jax.Array,
    estimates: Estimates,
    counts: jax.Array,
    key: Key,
) -> tuple[Targets, Planner]:
    """Return each row's targets, and the planner after one model update and one rollout step.

    The advantages in `estimates` only select actions, so they include the imitation prior.
    """
    blueprint, rates, statistics, _, _, batch = context
    replayed, row_count, transition = np.s_[:REPLAY_COUNT], len(inputs), batch.transition
    imagined = np.s_[REPLAY_COUNT:row_count]

    changes = context.normalize_vectors(transition.after.vector) - inputs[replayed]
    model = dynamics.update_change_scale(planner.model, changes, context.update_count)
    layers = dynamics.get_layout(blueprint).codec.unpack(model.network.parameters)
    time_context = dynamics.encode_context(
        transition.duration / statistics.mean_interval, batch.age
    )
    replay_outputs, backpropagate = jax.vjp(
        lambda variables: dynamics.apply_network(
            blueprint,
            variables,
            context.normalizer,
            inputs[replayed],
            transition.action_index,
            time_context,
        ),
        layers,
    )
    labels = dynamics.label_transitions(
        blueprint, model, statistics, replay_outputs, transition, changes
    )

    # Predict both actions of every row. On replayed rows, the residual cancels the model's bias.
    action_indices = _select_actions(
        context, estimates.advantages, action_mask, chance.fold(key, 0)
    )
    paired_inputs = jnp.tile(inputs, (2, 1))
    outputs = dynamics.apply_network(
        blueprint, layers, context.normalizer, paired_inputs, action_indices
    )
    is_continuous = blueprint.encoder.is_continuous_input
    residuals = (labels.change - replay_outputs.change) * labels.is_smooth[:, None] * is_continuous
    residuals = jnp.tile(jnp.pad(residuals, ((0, rollouts.ROLLOUT_COUNT), (0, 0))), (2, 1))
    keys = chance.fold(chance.fold(key, 1), jnp.arange(2 * row_count) % row_count)
    corrected = outputs._replace(change=outputs.change + residuals)
    prediction = dynamics.build_prediction(
        blueprint, model, statistics, paired_inputs, corrected, keys
    )

    # Correct replayed next states for the change in dynamics since they were recorded.
    drift = (outputs.change[replayed] - replay_outputs.change) * dynamics.get_change_scale(
        blueprint, model
    )
    bootstrap_inputs = context.normalize_vectors(batch.bootstrap_vector) + drift * is_continuous
    values = jnp.tile(estimates.values, (2, 1))
    next_values, jump_values, bootstrap_values = _evaluate_successors(
        context, prediction, values, bootstrap_inputs, labels.is_jump
    )
    replay_returns = context.compute_return(
        batch.reward_sum, batch.bootstrap_discount, bootstrap_values
    )
    action_weights = map_row_blocks(
        jax.vmap(blueprint.heads.compute_action_weights), action_indices
    )
    value_deviations = jump_values - estimates.values[:, EXTRINSIC].mean()
    returns = _compute_model_returns(
        context,
        prediction,
        values=values,
        next_values=next_values,
        jump_values=jump_values,
        jump_corrections=dynamics.predict_jump_correction(outputs, value_deviations),
        counts=counts,
        action_weights=action_weights,
    )
    factual, counterfactual = jnp.split(returns, 2)
    is_replayed_extrinsic = (np.arange(row_count) < REPLAY_COUNT)[:, None] & (
        np.arange(blueprint.stream_count) == EXTRINSIC
    )
    padded_returns = jnp.pad(replay_returns, (0, rollouts.ROLLOUT_COUNT))[:, None]
    model_weight = jnp.minimum(rates.planning_steps / (MIN_UPDATE_RATE * DEFAULT_PLANNING_STEPS), 1)
    targets = Targets(
        action_weights=action_weights[:row_count],
        returns=jnp.where(is_replayed_extrinsic, padded_returns, factual),
        loss_weights=jnp.where(np.arange(row_count) < REPLAY_COUNT, 1, model_weight)[:, None],
        counterfactual_weights=lerp(
            action_weights[:row_count], action_weights[row_count:], model_weight > 0
        ),
        return_gaps=counterfactual - factual,
        reward_gap=jnp.abs(jnp.subtract(*jnp.split(prediction.reward, 2))).mean(),
    )

    replay_discount = rates.compute_discount(prediction.duration[replayed])
    jump_corrections = replay_returns - context.compute_return(
        transition.reward, replay_discount, jump_values[replayed]
    )
    loss, output_gradients = jax.value_and_grad(
        lambda model_outputs: dynamics.compute_loss(
            blueprint,
            statistics,
            model_outputs,
            transition,
            labels,
            value_deviations=value_deviations[replayed],
            jump_corrections=jump_corrections,
        )
    )(replay_outputs)
    (gradients,) = backpropagate(output_gradients)
    model = dynamics.update_network(blueprint, model, gradients, context.update_count)

    compute_uncertainty = jax.vmap(partial(intrinsic_reward.compute_uncertainty, blueprint))
    advanced = rollouts.advance_rollouts(
        rates,
        planner.rollouts,
        jax.tree.map(lambda rows: rows[imagined], prediction),
        compute_uncertainty(counts[imagined], action_weights[imagined]),
        chance.uniform(chance.fold(key, 2), (rollouts.ROLLOUT_COUNT,)),
    )
    restart_rate = jnp.maximum((advanced.uncertainty == 0).mean(), MIN_RESTART_RATE)
    return targets, Planner(
        model,
        advanced,
        mean_loss=lerp(planner.mean_loss, loss, 0.02),
        restart_rate=lerp(planner.restart_rate, restart_rate, 0.05),
    )


def _select_actions(
    context: UpdateContext, advantages: jax.Array, action_mask: jax.Array, key: Key
) -> jax.Array:
    """Return (2 * rows, heads): the replayed and rollout actions, then their counterfactuals."""
    blueprint, rollout_count = context.blueprint, rollouts.ROLLOUT_COUNT
    keys = chance.fold(key, jnp.arange(len(action_mask)))

    def select_action(
        advantages: jax.Array, action_mask: jax.Array, curiosity_weight: Scalar, key: Key
    ) -> Any:
        scores = action_selection.combine_streams(advantages, curiosity_weight)
        greedy = blueprint.heads.select_greedy(scores, action_mask)
        return action_selection.randomize_action(
            blueprint,
            greedy,
            action_mask,
            chance.fold(key, 2),
            epsilon=ROLLOUT_EPSILON,
            noise_scale=0,
        )

    is_curious = jnp.arange(rollout_count) < CURIOUS_ROLLOUT_FRACTION * rollout_count
    curiosity_weights = is_curious * intrinsic_reward.compute_curiosity_weight(
        blueprint, context.rates, context.statistics, context.approximator.actor_critic
    )
    imagined = jax.vmap(select_action)(
        advantages[-rollout_count:],
        action_mask[-rollout_count:],
        curiosity_weights,
        keys[-rollout_count:],
    )
    action_indices = jnp.vstack([context.batch.transition.action_index, imagined])
    return jnp.vstack(
        [
            action_indices,
            jax.vmap(blueprint.heads.sample_alternative)(action_indices, action_mask, keys),
        ]
    )


def _evaluate_successors(
    context: UpdateContext,
    prediction: dynamics.Prediction,
    values: jax.Array,
    bootstrap_inputs: Inputs,
    has_jumped: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return the values after a smooth step, and the extrinsic jump and bootstrap values.

    To save time, an improbable outcome keeps the `values` of the state that it starts from.
    """
    probabilities = jnp.append(prediction.smooth_probability, prediction.jump_probability)
    row_count = len(values)
    is_needed = (probabilities > MIN_OUTCOME_PROBABILITY) | jnp.pad(
        has_jumped, (row_count, row_count - REPLAY_COUNT)
    )
    results = context.compute_next_values(
        jnp.vstack([prediction.next_inputs, prediction.jump_inputs, bootstrap_inputs]),
        jnp.pad(is_needed, (0, REPLAY_COUNT), constant_values=True),
    )
    predicted, bootstrap_values = jnp.split(results, [2 * row_count])
    next_values, jump_values = jnp.split(
        jnp.where(is_needed[:, None], predicted, jnp.tile(values, (2, 1))), 2
    )
    return next_values, jump_values[:, EXTRINSIC], bootstrap_values[:, EXTRINSIC]


def _compute_model_returns(
    context: UpdateContext,
    prediction: dynamics.Prediction,
    *,
    values: jax.Array,
    next_values: jax.Array,
    jump_values: jax.Array,
    jump_corrections: jax.Array,
    counts: jax.Array,
    action_weights: jax.Array,
) -> jax.Array:
    """Return the (rows, streams) expected one-step returns from states with these `values`."""
    smooth, jump = prediction.smooth_probability, prediction.jump_probability
    expected_next_value = smooth * next_values[:, EXTRINSIC] + jump * jump_values
    discount = context.rates.compute_discount(prediction.duration)
    extrinsic = context.compute_return(prediction.reward, discount * (smooth + jump), 0.0)
    returns = [extrinsic + discount * expected_next_value + jump * jump_corrections]
    if context.blueprint.uses_curiosity:
        compute_bonus = jax.vmap(partial(intrinsic_reward.compute_bonus, context.blueprint))
        bonus = compute_bonus(jnp.tile(counts, (2, 1)), action_weights)
        # Non-episodic (Burda et al. 2019), or the intrinsic policy would avoid terminal goals.
        intrinsic = lerp(values[:, INTRINSIC], next_values[:, INTRINSIC], smooth)
        returns.append(bonus + intrinsic_reward.INTRINSIC_DISCOUNT * intrinsic)
    return jnp.stack(returns, axis=1)
