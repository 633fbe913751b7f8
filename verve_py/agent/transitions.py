"""The transition between two decisions, and running statistics of transitions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from verve_py.agent import override_statistics
from verve_py.agent.burst_filter import BurstFilter, init_filter
from verve_py.core import clock, dependence, idle, outliers
from verve_py.core.arrays import PerAction, PerHead, Scalar
from verve_py.core.averages import compute_ema_rate, lerp
from verve_py.features.observation_encoder import ObservationVector

# The reward scale until a reward is seen. After that it is lost in rounding.
MIN_REWARD_SCALE = 1e-12


class MaskedObservation(NamedTuple):
    vector: ObservationVector
    action_mask: PerAction


class Transition(NamedTuple):
    before: MaskedObservation
    action_index: PerHead
    reward: Scalar
    after: MaskedObservation
    terminated: Scalar
    duration: Scalar


class Statistics(NamedTuple):
    """Running statistics. They scale all that is compared with rewards, so the unit is free."""

    outlier_filter: outliers.OutlierFilterState
    mean_interval: Scalar  # The mean seconds between decisions.
    step_count: Scalar
    positive_count: Scalar  # Of rewards above 0.
    mean_reward: Scalar  # Over the steps that were not long intervals.
    mean_abs_reward: Scalar
    mean_squared_reward: Scalar
    nonterminal_bounds: jax.Array  # The minimum and maximum non-terminal reward, including 0.
    terminal_bounds: jax.Array
    termination_rate: Scalar
    idleness: idle.IdleStatistics
    long_intervals: dependence.DelayCounts
    burst_filter: BurstFilter
    overrides: override_statistics.OverrideStatistics

    @property
    def max_abs_reward(self) -> Scalar:
        lower_bound, upper_bound = self.get_return_bounds(discount=0)
        return jnp.maximum(-lower_bound, upper_bound) + MIN_REWARD_SCALE

    @property
    def reward_scale(self) -> Scalar:
        """The root mean square reward, with a floor for long periods without rewards."""
        floor = 1e-3 * self.max_abs_reward + MIN_REWARD_SCALE
        return jnp.maximum(jnp.sqrt(self.mean_squared_reward), floor)

    def get_return_bounds(self, discount: Scalar | float) -> tuple[Scalar, Scalar]:
        """Return the minimum and maximum discounted return, given the rewards seen so far."""
        lower_bound, upper_bound = self.nonterminal_bounds / (1 - discount)
        terminal_lower, terminal_upper = self.terminal_bounds + discount * self.nonterminal_bounds
        return jnp.minimum(lower_bound, terminal_lower), jnp.maximum(upper_bound, terminal_upper)


def init_statistics() -> Statistics:
    zero, bounds = jnp.float32(0), jnp.zeros(2, jnp.float32)
    return Statistics(
        outlier_filter=outliers.init_outlier_filter(),
        mean_interval=jnp.float32(clock.DEFAULT_DT),
        step_count=zero,
        positive_count=zero,
        mean_reward=zero,
        mean_abs_reward=zero,
        mean_squared_reward=zero,
        nonterminal_bounds=bounds,
        terminal_bounds=bounds,
        termination_rate=zero,
        idleness=idle.init_statistics(),
        long_intervals=dependence.init_counts(),
        burst_filter=init_filter(),
        overrides=override_statistics.init_override_statistics(),
    )


def update_statistics(
    statistics: Statistics,
    transition: Transition,
    *,
    is_long: Scalar,
    is_off_policy: Scalar,
    environment_count: Scalar | int,
) -> Statistics:
    reward, terminated = transition.reward, transition.terminated
    rate = compute_ema_rate(statistics.step_count, 1e-5)

    def extend_bounds(bounds: jax.Array, value: Scalar) -> jax.Array:
        return jnp.stack([jnp.minimum(bounds[0], value), jnp.maximum(bounds[1], value)])

    return statistics._replace(
        step_count=statistics.step_count + 1,
        positive_count=statistics.positive_count + (reward > 0),
        mean_reward=lerp(statistics.mean_reward, reward, rate * ~is_long),
        mean_abs_reward=lerp(statistics.mean_abs_reward, jnp.abs(reward), rate),
        mean_squared_reward=lerp(statistics.mean_squared_reward, reward**2, rate),
        nonterminal_bounds=extend_bounds(statistics.nonterminal_bounds, reward * ~terminated),
        terminal_bounds=extend_bounds(statistics.terminal_bounds, reward * terminated),
        termination_rate=lerp(statistics.termination_rate, terminated, rate),
        overrides=override_statistics.record_step(
            statistics.overrides,
            is_off_policy,
            step_count=statistics.step_count,
            environment_count=environment_count,
        ),
    )
