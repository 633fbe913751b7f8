"""Tracks the range of discounted returns, which sets the support of the network's values."""

from typing import NamedTuple

import jax.numpy as jnp

from verve_py.core import outliers
from verve_py.core.arrays import Scalar
from verve_py.xla.kernels import select_tree

WINDOW_STEPS = 1000
# Bounds this many times wider than a window's leave ordinary returns only a few atoms. They shrink
# after 5 windows at a ratio of a million, after 11 at a thousand, and after 38 at thirty.
_MAX_WIDTH_RATIO, _SHRINK_THRESHOLD = 8, 50


class ReturnBounds(NamedTuple):
    """The extremes of the backward-discounted sums of consecutive rewards.

    No discounted return so far lies beyond twice these, and few lie beyond them at all.
    """

    running_max: Scalar  # Over the sums that end on this frame.
    running_min: Scalar
    max_return: Scalar
    min_return: Scalar

    @property
    def width(self) -> Scalar:
        return self.max_return - self.min_return

    def add_reward(self, reward: Scalar, discount: Scalar, *, ended: Scalar) -> "ReturnBounds":
        running_max = jnp.maximum(reward + discount * self.running_max, 0)
        running_min = jnp.minimum(reward + discount * self.running_min, 0)
        max_return = jnp.maximum(self.max_return, running_max)
        min_return = jnp.minimum(self.min_return, running_min)
        return ReturnBounds(running_max * ~ended, running_min * ~ended, max_return, min_return)


class RewardStatistics(NamedTuple):
    outlier_filter: outliers.OutlierFilterState
    bounds: ReturnBounds
    window_bounds: ReturnBounds  # Of the current window alone.
    shrink_statistic: Scalar  # The summed log of the excess width ratio in consecutive windows.


def init_statistics() -> RewardStatistics:
    outlier_filter = outliers.init_outlier_filter()
    return RewardStatistics(outlier_filter, _init_bounds(), _init_bounds(), jnp.float32(0))


def record_reward(
    statistics: RewardStatistics,
    reward: Scalar,
    *,
    discount: Scalar,
    ended: Scalar,
    step_index: Scalar,
) -> tuple[RewardStatistics, Scalar]:
    """Return the updated `statistics`, and `reward` with outliers clipped."""
    outlier_filter, reward = outliers.filter_reward_outlier(
        statistics.outlier_filter, reward, ended
    )
    bounds = statistics.bounds.add_reward(reward, discount, ended=ended)
    window_bounds = statistics.window_bounds.add_reward(reward, discount, ended=ended)
    is_window_end = step_index % WINDOW_STEPS == WINDOW_STEPS - 1
    excess = jnp.log(bounds.width) - jnp.log(_MAX_WIDTH_RATIO * window_bounds.width)
    # A window with no rewards says nothing about their scale.
    is_tested, evidence = is_window_end & (window_bounds.width > 0), statistics.shrink_statistic
    evidence = jnp.where(is_tested, jnp.where(excess > 0, evidence + excess, 0), evidence)
    bounds, evidence = select_tree(
        evidence > _SHRINK_THRESHOLD, (window_bounds, jnp.float32(0)), (bounds, evidence)
    )
    window_bounds = select_tree(is_window_end, _init_bounds(), window_bounds)
    return RewardStatistics(outlier_filter, bounds, window_bounds, evidence), reward


def _init_bounds() -> ReturnBounds:
    return ReturnBounds(*jnp.zeros(4, jnp.float32))
