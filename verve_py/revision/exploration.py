"""Epsilon-greedy exploration, and a novelty bonus while the reward has been constant.

An overgeneral agent cannot be optimistic about states that it does not distinguish. So until the
first reward event it *searches*: a bonus for unusual observations gives it a reason to split.
"""

from typing import NamedTuple

import jax.numpy as jnp

from verve_py.core import chance
from verve_py.core.arrays import PerHead, PerSensor, Scalar
from verve_py.core.reductions import reduce_any, reduce_sum_folded
from verve_py.core.selection import get_best_score, select_greedy
from verve_py.revision.heads import ActionGrid, PerRule
from verve_py.revision.robust_statistics import CLIP_DEVIATIONS, RobustStatistics
from verve_py.xla.kernels import select_tree

_WINDOW_STEPS = 500  # A search begins if the first window has no reward event.
_SEARCH_END_EVENTS = 4
_EPSILON_HALF_LIFE = 600  # Decisions after which epsilon is 0.5.
_MIN_EPSILON, _SEARCH_EPSILON = 0.01, 0.5
_MAX_REPEATS, _MAX_SEARCH_REPEATS = 4.0, 40.0  # Of one random action.
_MIN_BONUS_SCALE = 1e-12  # Stands in for the reward scale while all rewards have been 0.


class DirectionAutocorrelation(NamedTuple):
    """How steadily each sensor keeps its direction of change. Noise does not, and earns little."""

    observation: PerSensor  # The previous one.
    direction: PerSensor
    product_sum: PerSensor  # Of consecutive directions, in this window.
    weights: PerSensor  # From the previous window. They sum to 1.

    def add_sample(self, observation: PerSensor) -> "DirectionAutocorrelation":
        direction = jnp.sign(observation - self.observation)
        product_sum = self.product_sum + direction * self.direction
        return DirectionAutocorrelation(observation, direction, product_sum, self.weights)

    def reset_window(self) -> "DirectionAutocorrelation":
        scores = jnp.maximum(self.product_sum, 1)
        return self._replace(
            product_sum=jnp.zeros_like(scores), weights=scores / reduce_sum_folded(scores)
        )


class ExplorationState(NamedTuple):
    observation_statistics: RobustStatistics
    autocorrelation: DirectionAutocorrelation
    window_count: Scalar  # Decisions in this window.
    bonus_weight: Scalar  # 1 while searching. Each reward event lowers it towards 0.
    has_searched: Scalar
    has_reward_event: Scalar
    decay_steps: Scalar  # Decisions made outside a search, over which epsilon decays.

    def record_step(self, observation: PerSensor, is_reward_event: Scalar) -> "ExplorationState":
        statistics = self.observation_statistics.add_sample(observation)
        is_window_end = self.window_count + 1 >= _WINDOW_STEPS
        autocorrelation = self.autocorrelation.add_sample(observation)
        has_reward_event = self.has_reward_event | is_reward_event
        bonus_weight = jnp.where(
            is_window_end & ~has_reward_event,
            1,
            jnp.maximum(self.bonus_weight - is_reward_event / _SEARCH_END_EVENTS, 0),
        )
        return ExplorationState(
            select_tree(
                is_window_end, statistics.reset_window(jnp.float32(_WINDOW_STEPS)), statistics
            ),
            select_tree(is_window_end, autocorrelation.reset_window(), autocorrelation),
            window_count=jnp.where(is_window_end, 0, self.window_count + 1),
            bonus_weight=bonus_weight,
            has_searched=self.has_searched | (bonus_weight > 0),
            has_reward_event=has_reward_event,
            decay_steps=self.decay_steps + (bonus_weight == 0),
        )

    def compute_bonus(self, observation: PerSensor, reward_scale: Scalar) -> Scalar:
        """Return the intrinsic reward for reaching `observation`, about 0 for a typical one."""
        statistics = self.observation_statistics
        distance, deviation = abs(observation - statistics.mean), statistics.deviation
        novelty = jnp.where(
            deviation > 0, jnp.minimum(distance / deviation, CLIP_DEVIATIONS) - 1, 0
        )
        scale = self.bonus_weight * jnp.maximum(reward_scale, _MIN_BONUS_SCALE)
        return scale * reduce_sum_folded(novelty * self.autocorrelation.weights)

    def compute_epsilon(self, multiplier: Scalar) -> Scalar:
        """Return the fraction of decisions on which each head acts at random."""
        decayed = _EPSILON_HALF_LIFE / (_EPSILON_HALF_LIFE + self.decay_steps)
        decayed = jnp.maximum(decayed, _MIN_EPSILON)
        epsilon = jnp.where(self.bonus_weight > 0, _SEARCH_EPSILON, decayed)
        return jnp.minimum(multiplier * epsilon, 1)


class RepeatedAction(NamedTuple):
    indices: PerHead
    remaining_repeats: PerHead  # Decisions for which a random action is still to last.


def init_exploration(sensor_count: int) -> ExplorationState:
    zeros, zero = jnp.zeros(sensor_count, jnp.float32), jnp.float32(0)
    statistics = RobustStatistics.from_estimate(zeros, zeros)
    autocorrelation = DirectionAutocorrelation(*[zeros] * 4)
    false = jnp.bool_(False)
    return ExplorationState(statistics, autocorrelation, zero, zero, false, false, zero)


def select_action(
    heads: ActionGrid,
    exploration: ExplorationState,
    previous: RepeatedAction,
    q_values: PerRule,
    action_mask: PerRule,
    *,
    epsilon: Scalar,
    key: chance.Key,
) -> RepeatedAction:
    """Temporally extended epsilon-greedy (Dabney, Ostrovski and Barreto 2020).

    One step is often too short to leave a region, and so to show the effect of an action.
    """
    max_duration = jnp.where(
        exploration.bonus_weight > 0, _MAX_SEARCH_REPEATS, 1.01 + _MAX_REPEATS * epsilon
    )
    mean_duration = (max_duration - 1) / jnp.log(max_duration)
    start_sample, duration_sample = chance.uniform(chance.fold(key, 0), (2, len(q_values)))
    is_random = start_sample * (epsilon + mean_duration * (1 - epsilon)) < epsilon
    is_greedy = q_values == get_best_score(q_values, action_mask)[:, None]
    tie_breakers = chance.uniform(chance.fold(key, 1), q_values.shape)
    indices = select_greedy(tie_breakers, action_mask & (is_greedy | is_random[:, None]))
    duration = jnp.exp(duration_sample * jnp.log(max_duration))
    repeats = jnp.where(is_random, duration - 0.5, 0).astype(jnp.int32)
    is_repeated = (previous.remaining_repeats > 0) & reduce_any(
        action_mask & heads.encode_one_hot(previous.indices)
    )
    repeated = RepeatedAction(previous.indices, previous.remaining_repeats - 1)
    return select_tree(is_repeated, repeated, RepeatedAction(indices, repeats))
