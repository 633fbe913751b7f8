"""The frozen policy below `skill_level` 1: greedy, with mistakes that persist over frames.

Each head draws a uniformly random candidate, and takes it with a probability that falls inversely
with the candidate's regret (inverse gap weighting, Abe and Long 1999). That bounds the expected
regret per step, and the lost return is the sum of those regrets (Kakade and Langford 2002).

The samples are a locality-sensitive hash of the observation (Datar et al. 2004) and of a slow
clock, so a mistake lasts until the situation changes, and needs no state per character.
"""

import jax.numpy as jnp
import numpy as np

from verve_py.agent import imitation
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.policy import EncodedObservation, GreedyEstimate
from verve_py.agent.settings import Rates
from verve_py.agent.state import LearnerState
from verve_py.agent.transitions import MIN_REWARD_SCALE
from verve_py.core import chance
from verve_py.core.arrays import PerAction, PerHead, Scalar
from verve_py.core.chance import Key
from verve_py.core.reductions import reduce_sum
from verve_py.features.tabular import ravel_index
from verve_py.xla.kernels import apply_if

REGRET_BUDGET = 1.5  # Per step at level 0.5, as a multiple of the reward per step.
MIN_COST = 0.2  # Makes mistakes with no regret rare too, as the level approaches 1.
# A continuous head moves toward its candidate by the probability to this power.
BLEND_EXPONENT = 0.7
# The next three are divided by the level, so level 0 draws independent samples like random play.
CLOCK_RATE = 0.025  # Clock periods per decision interval.
CELL_DENSITY = 0.5  # Hash cell boundaries per standard deviation of the observation.
# Without a clock, only leaving the cell ends a mistake, and large cells would trap the character.
STATELESS_CELL_DENSITY = 2.5
LOOP_FRACTION = 0.35  # The mean part of a clock period that a mistake in a table loops for.
MIN_LEVEL = 1e-3
PROJECTION_COUNT = 8
CLOCK_FRACTION_BITS = 20  # The clock is the agent's PRNG key, read as a fixed-point number.


def advance_key(
    rates: Rates, key: Key, interval_count: Scalar, environment_count: Scalar | int
) -> Key:
    """Return `key` after one environment's frozen step, of `interval_count` decision intervals."""
    periods = (
        CLOCK_RATE * jnp.minimum(interval_count, 1) / jnp.maximum(rates.skill_level, MIN_LEVEL)
    )
    increment = jnp.ceil(periods / environment_count * 2**CLOCK_FRACTION_BITS).astype(jnp.uint32)
    return jnp.where(rates.skill_level < 1, key + increment, key)


def select_action(
    blueprint: Blueprint,
    rates: Rates,
    learner: LearnerState,
    encoded: EncodedObservation,
    greedy: GreedyEstimate,
    key: Key,
    *,
    is_stateless: bool,
) -> PerHead:
    """Return the action index at `rates.skill_level`. `is_stateless` if `key` does not advance."""
    heads, level = blueprint.heads, rates.skill_level

    def add_mistakes(greedy_index: PerHead) -> PerHead:
        density = STATELESS_CELL_DENSITY if is_stateless else CELL_DENSITY
        cell = _hash_observation(
            blueprint, learner, encoded, greedy, density / jnp.maximum(level, MIN_LEVEL)
        )
        cell_key = chance.fold(chance.create_key(key >> CLOCK_FRACTION_BITS), cell)
        candidate = heads.sample_uniform(encoded.observation.action_mask, chance.fold(cell_key, 0))
        costs = _compute_costs(blueprint, rates, learner, encoded, greedy, candidate)
        if learner.table is not None:
            repeat_count = _estimate_repeat_count(rates, learner, is_stateless)
            costs *= jnp.where(greedy.is_tabular, repeat_count, 1)
        probabilities = (1 - level) / (1 - level + level * costs)
        is_mistake = chance.uniform(chance.fold(cell_key, 1), (len(heads),)) < probabilities
        blended = greedy_index + (candidate - greedy_index) * probabilities**BLEND_EXPONENT
        return jnp.where(heads.is_averaged, blended, jnp.where(is_mistake, candidate, greedy_index))

    return apply_if(level < 1, add_mistakes, greedy.action_index)


def _hash_observation(
    blueprint: Blueprint,
    learner: LearnerState,
    encoded: EncodedObservation,
    greedy: GreedyEstimate,
    density: Scalar,
) -> Key:
    """Return a number that is equal for similar observations, or for one state of the table."""
    unit_index = encoded.location.unit_index.astype(jnp.uint32)
    if learner.approximator is None:
        return unit_index
    keys = chance.fold(chance.create_key(0), np.arange(PROJECTION_COUNT))
    samples = chance.uniform(chance.create_key(1), (PROJECTION_COUNT, len(encoded.inputs)))
    projections = (2 * samples - 1) @ encoded.inputs * (3 / len(blueprint.encoder)) ** 0.5
    offsets = np.arange(PROJECTION_COUNT, dtype=np.float32) + 0.5
    cells = jnp.floor((density * projections + offsets) / PROJECTION_COUNT).astype(jnp.int32)
    return jnp.where(greedy.is_tabular, unit_index, reduce_sum(chance.fold(keys, cells)))


def _compute_costs(
    blueprint: Blueprint,
    rates: Rates,
    learner: LearnerState,
    encoded: EncodedObservation,
    greedy: GreedyEstimate,
    candidate: PerHead,
) -> PerHead:
    """Return the odds against each head's `candidate` at level 0.5."""
    heads, statistics = blueprint.heads, learner.statistics
    # The mean reward includes early training, so it can be far below the best policy's.
    value_per_step = jnp.abs(greedy.value) * (1 - rates.compute_discount(statistics.mean_interval))
    budget = REGRET_BUDGET * jnp.maximum(statistics.mean_abs_reward, value_per_step)
    budget += MIN_REWARD_SCALE
    contrast = heads.compute_action_weights(greedy.action_index)
    contrast -= heads.compute_action_weights(candidate)

    def compute_gaps(scores: PerAction) -> PerHead:
        return jnp.abs(reduce_sum(heads.group_by_head(scores * contrast, 0.0)))

    costs = jnp.zeros(len(heads), jnp.float32)
    if learner.approximator is not None:
        regrets = compute_gaps(greedy.advantages) * learner.approximator.actor_critic.value_unit
        # Demonstrations show the critic no mistakes, so the prior's log odds count as well.
        costs = regrets * len(heads) / budget + compute_gaps(greedy.prior) / imitation.PRIOR_WEIGHT
    if learner.table is not None:
        joint_action = ravel_index(candidate, heads.sizes.tolist())
        action_value = learner.table.action_values[encoded.location.unit_index, joint_action]
        costs = jnp.where(greedy.is_tabular, jnp.abs(greedy.value - action_value) / budget, costs)
    return MIN_COST + costs


def _estimate_repeat_count(rates: Rates, learner: LearnerState, is_stateless: bool) -> Scalar:
    """Return how often a mistake in a table counts. With deterministic transitions it is a loop."""
    assert learner.table is not None
    statistics, model = learner.statistics, learner.table.model
    discount = rates.compute_discount(statistics.mean_interval)
    remaining_steps = loop_steps = 1 / (1 - discount * (1 - statistics.termination_rate))
    if not is_stateless:
        # The loop ends with the clock period. In an episode much shorter than the horizon it only
        # delays the outcome, which costs a small part of the gain over random play.
        period_steps = LOOP_FRACTION * rates.skill_level / CLOCK_RATE
        loop_steps = jnp.maximum(period_steps * remaining_steps * (1 - discount), 1)
    return jnp.asarray(loop_steps ** (1.0 if model is None else 1 - model.randomness))
