"""The value of a curious agent's greedy policy without its intrinsic reward.

The network's values include that reward. A correction that is linear in its hidden features is
trained by TD learning so that their sum predicts the extrinsic return. It never affects an action.
"""

import jax
import jax.numpy as jnp

from verve_py.core.selection import get_best_score, select_greedy
from verve_py.core.td import compute_td_error
from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.network import apply_network_with_features
from verve_py.rainbow.preprocessing import NetworkInputs
from verve_py.rainbow.replay import Batch
from verve_py.rainbow.state import State
from verve_py.rainbow.support import Support

_STEP_SIZE = 0.2  # Of the normalised least-mean-squares rule.


def compute_values(
    state: State, q_values: jax.Array, features: jax.Array, action_mask: jax.Array
) -> jax.Array:
    """Return the extrinsic state values, from the network's `q_values` and hidden `features`."""
    values, bounds = get_best_score(q_values, action_mask), state.rewards.bounds
    if state.value_correction is None:
        return values
    values += Support.from_bounds(bounds).span * (features @ state.value_correction)
    return values * (bounds.width > 0)  # Until a reward is seen, every return is exactly 0.


def update_correction(
    config: StaticConfig,
    state: State,
    batch: Batch,
    *,
    inputs: NetworkInputs,
    next_inputs: NetworkInputs,
    importance_weights: jax.Array,
) -> jax.Array:
    """Return `state.value_correction` after one update on the greedy transitions of `batch`."""
    assert state.value_correction is not None
    support = Support.from_bounds(state.rewards.bounds)

    def apply_target_network(inputs: NetworkInputs) -> tuple[jax.Array, jax.Array]:
        outputs, features = apply_network_with_features(config, state.networks.target, inputs)
        return support.compute_q_values(outputs), features

    q_values, features = apply_target_network(inputs)
    values = compute_values(state, q_values, features, batch.action_mask)
    next_values = compute_values(state, *apply_target_network(next_inputs), batch.next_action_mask)
    is_greedy = select_greedy(q_values, batch.action_mask) == batch.action
    errors = compute_td_error(
        value=values, reward=batch.reward, discount=batch.discount, next_value=next_values
    )
    weights = importance_weights * is_greedy / (1 + (features**2).sum(axis=1))
    gradient = (
        (weights * jnp.clip(errors / support.span, -2, 2)) @ features / importance_weights.sum()
    )
    return state.value_correction + _STEP_SIZE * gradient
