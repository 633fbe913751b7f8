"""Count-based uncertainty, the intrinsic (curiosity) reward, and its adaptive weight."""

import jax.numpy as jnp

from verve_py.agent.actor_critic import ActorCritic
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.settings import Rates
from verve_py.agent.transitions import Statistics
from verve_py.core.arrays import PerAction, PerHead, Scalar
from verve_py.core.reductions import reduce_sum

UNCERTAINTY_RATE = 0.3
BONUS_RATE = 0.07
BONUS_POWER = 1.5
BONUS_SCALE = 0.5
INTRINSIC_DISCOUNT = 0.99
CURIOSITY_WEIGHT = 5.0
MIN_CURIOSITY_WEIGHT = 0.003
HALVING_SPREAD = 0.5  # In the critic's units.
SPREAD_PER_REWARD_GAP = 1.0  # Action costs spread the values even if no state is better.


def compute_uncertainty(
    blueprint: Blueprint, counts: PerAction, action_weights: PerAction
) -> Scalar:
    """Return 1 for an action never taken near a state, decreasing to 0 as its `counts` grow."""
    visits = _count_visits(blueprint, counts, action_weights)
    return reduce_sum(1 / (1 + UNCERTAINTY_RATE * visits)) / len(visits)


def compute_bonus(blueprint: Blueprint, counts: PerAction, action_weights: PerAction) -> Scalar:
    """Return the intrinsic reward, a count-based bonus (Strehl and Littman 2008)."""
    visits = _count_visits(blueprint, counts, action_weights)
    return BONUS_SCALE * reduce_sum((1 + BONUS_RATE * visits) ** -BONUS_POWER) / len(visits)


def compute_curiosity_weight(
    blueprint: Blueprint, rates: Rates, statistics: Statistics, critic: ActorCritic
) -> Scalar:
    """Return the weight of the intrinsic advantages.

    It is high until there are positive rewards, or until state values differ clearly.
    """
    halving_spread = HALVING_SPREAD + SPREAD_PER_REWARD_GAP * jnp.abs(critic.reward_gap)
    relative_spread = jnp.minimum(critic.value_spread / halving_spread, 10)
    divisor = (1 + statistics.positive_count / 2) ** 2 * (1 + relative_spread**8)
    weight = MIN_CURIOSITY_WEIGHT + CURIOSITY_WEIGHT / divisor
    return jnp.asarray(blueprint.uses_curiosity * rates.curiosity * weight)


def _count_visits(blueprint: Blueprint, counts: PerAction, action_weights: PerAction) -> PerHead:
    """Return the action's count per head times the head's size: the state's count, if uniform."""
    heads = blueprint.heads
    return reduce_sum(
        heads.group_by_head(counts * jnp.maximum(action_weights, 0), 0.0)
    ) * heads.sizes.astype("f")
