"""One gradient update of the networks, on one batch from the replay buffer."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.chance import Key
from verve_py.core.selection import get_best_score, select_greedy
from verve_py.core.td import compute_td_target
from verve_py.rainbow import curiosity, extrinsic_value, replay, sum_tree
from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.layers import Noise
from verve_py.rainbow.network import Outputs, apply_network
from verve_py.rainbow.preprocessing import FrameStacks, NetworkInputs, build_inputs
from verve_py.rainbow.replay import Batch
from verve_py.rainbow.settings import Hyperparameters
from verve_py.rainbow.state import Networks, State
from verve_py.rainbow.support import Support, project_distribution

MAX_COUNT = 2**31 - 2
_ADVANTAGE_LEARNING_ALPHA = 0.75  # Multiplies action gaps by 1 / (1 - 0.75).
_MIN_ERROR = 1e-4  # Keeps every transition's priority above zero.
_WEIGHT_DECAY = 0.1  # Against overfitting a small replay buffer.
# This fraction of stacks is trained on without the earlier frames, because `act` has only a single
# frame outside an episode.
_HISTORY_DROPOUT_RATE = 1 / 8


def train_on_batch(config: StaticConfig, hparams: Hyperparameters, key: Key, state: State) -> State:
    settings, networks = config.settings, state.networks
    support = Support.from_bounds(state.rewards.bounds)
    slots = replay.sample_slots(config, state.replay, chance.fold(key, 0))
    batch = replay.build_batch(config, state.replay, slots, hparams.discount)
    stacks = _drop_history(batch.stacks, chance.fold(key, 1))
    inputs = build_inputs(config, state.normalizers, stacks)
    next_inputs = build_inputs(config, state.normalizers, batch.next_stacks)
    targets = _compute_shaped_targets(config, hparams, state, batch, inputs, next_inputs)
    importance_weights = compute_importance_weights(
        sum_tree.get_priorities(state.replay.tree, slots)
    )

    def compute_loss(params: Any) -> tuple[Scalar, jax.Array]:
        outputs = apply_network(config, params, inputs, Noise(chance.fold(key, 2)))
        predictions = _gather_actions(outputs, batch.action)
        return jnp.mean(importance_weights * _compute_losses(predictions, targets)), predictions

    (loss, predictions), gradients = jax.value_and_grad(compute_loss, has_aux=True)(networks.online)
    if settings.distributional:
        errors = _compute_losses(predictions, targets)
        target_values = targets @ support.get_atoms(config.atom_count)
        td_errors = target_values - support.compute_q_values(predictions)
    else:
        errors = jnp.abs(targets - predictions)[:, 0]
        td_errors = support.span * errors
    buffer = state.replay
    if settings.prioritized:
        buffer = replay.update_priorities(buffer, slots, jnp.sqrt(jnp.maximum(errors, _MIN_ERROR)))
    stats = state.stats._replace(
        td_error=jnp.abs(td_errors).mean(),
        loss=loss,
        updates=jnp.minimum(state.stats.updates, MAX_COUNT) + 1,
    )
    if settings.curious:
        correction = extrinsic_value.update_correction(
            config,
            state,
            batch,
            inputs=inputs,
            next_inputs=next_inputs,
            importance_weights=importance_weights,
        )
        state = state._replace(value_correction=correction)
    networks = _apply_gradients(hparams, networks, gradients, state.stats.updates)
    return state._replace(networks=networks, replay=buffer, stats=stats)


def _drop_history(stacks: FrameStacks, key: Key) -> FrameStacks:
    is_valid = stacks.is_valid
    is_dropped = chance.uniform(key, is_valid.shape[1:]) < _HISTORY_DROPOUT_RATE
    return stacks._replace(is_valid=jnp.vstack([is_valid[:1], is_valid[1:] & ~is_dropped]))


def _compute_shaped_targets(
    config: StaticConfig,
    hparams: Hyperparameters,
    state: State,
    batch: Batch,
    inputs: NetworkInputs,
    next_inputs: NetworkInputs,
) -> jax.Array:
    """Return the targets, with the intrinsic reward added and part of the action gap subtracted."""
    settings, networks = config.settings, state.networks
    support = Support.from_bounds(state.rewards.bounds)
    # Only rewards stored before the support last shrank can be this large.
    reward = jnp.clip(batch.reward, -2 * support.span, 2 * support.span)
    if settings.curious:
        intrinsic_return = hparams.curiosity * curiosity.MAX_INTRINSIC_RETURN
        reward += intrinsic_return * (1 - hparams.discount) * support.span * batch.novelty
    if settings.gap_increasing:
        q_values = support.compute_q_values(apply_network(config, networks.target, inputs))
        gaps = compute_action_gaps(q_values, batch.action, batch.action_mask)
        reward -= _ADVANTAGE_LEARNING_ALPHA * gaps
    selector = evaluator = apply_network(config, networks.target, next_inputs)
    if settings.double:
        selector = apply_network(config, networks.online, next_inputs)
    batch = batch._replace(reward=reward)
    return compute_targets(support, batch, selector=selector, evaluator=evaluator)


def compute_action_gaps(
    q_values: jax.Array, actions: jax.Array, action_mask: jax.Array
) -> jax.Array:
    """Return the highest legal Q-value minus that of each of `actions`.

    Subtracting a fraction of it keeps the greedy action and its value, and lowers the other values
    until approximation errors no longer reorder them (Bellemare et al. 2016).
    """
    return (
        get_best_score(q_values, action_mask) - _gather_actions(q_values[..., None], actions)[:, 0]
    )


def compute_targets(
    support: Support, batch: Batch, *, selector: Outputs, evaluator: Outputs
) -> jax.Array:
    """Return each transition's atom probabilities, or with one atom its value over `support.span`.

    `selector` picks the next action and `evaluator` values it (van Hasselt et al. 2016).
    """
    next_action = select_greedy(support.compute_q_values(selector), batch.next_action_mask)
    next_outputs, atom_count = _gather_actions(evaluator, next_action), evaluator.shape[-1]
    reward, discount = batch.reward[:, None], batch.discount[:, None]
    if atom_count == 1:
        return compute_td_target(
            reward=reward / support.span, discount=discount, next_value=next_outputs
        )
    returns = compute_td_target(
        reward=reward, discount=discount, next_value=support.get_atoms(atom_count)
    )
    probabilities = jax.nn.softmax(next_outputs)
    return jax.vmap(project_distribution, (None, 0, 0))(support, returns, probabilities)


def compute_importance_weights(priorities: jax.Array) -> jax.Array:
    """Return importance-sampling weights with exponent 0.5, normalised to a maximum of 1."""
    return jnp.sqrt(priorities.min() / priorities)


def _gather_actions(outputs: Outputs, actions: jax.Array) -> jax.Array:
    # As a masked sum, because the gradient of a gather is a slow scatter.
    is_taken = actions[:, None] == jnp.arange(outputs.shape[1])
    return jnp.where(is_taken[:, :, None], outputs, 0).sum(axis=1)


def _compute_losses(predictions: jax.Array, targets: jax.Array) -> jax.Array:
    if predictions.shape[-1] == 1:
        return jnp.asarray(optax.huber_loss(predictions, targets))[:, 0]
    return jnp.asarray(optax.kl_divergence(jax.nn.log_softmax(predictions), targets))


def _apply_gradients(
    hparams: Hyperparameters, networks: Networks, gradients: Any, update_count: Scalar
) -> Networks:
    """Apply one AdamW step and a Polyak update, so that no frame pays for a full target copy."""
    moments = optax.ScaleByAdamState(update_count, networks.adam_mu, networks.adam_nu)
    updates, moments = optax.scale_by_adam(eps=1e-5).update(gradients, moments)
    updates = optax.tree.add_scale(updates, _WEIGHT_DECAY, networks.online)
    online = optax.tree.add_scale(networks.online, -hparams.learning_rate, updates)
    target = optax.incremental_update(online, networks.target, 1 / hparams.target_lag)
    return Networks(online, target, moments.mu, moments.nu)
