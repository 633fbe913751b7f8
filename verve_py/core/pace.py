"""Decision timing: when a decision is due, the mean period between decisions, and stalls."""

import jax.numpy as jnp

from verve_py.core import clock, dependence
from verve_py.core.arrays import Scalar
from verve_py.core.averages import compute_ema_rate, lerp
from verve_py.core.dependence import Contexts, DelayCounts
from verve_py.xla.kernels import apply_if

STALL_PERIODS = 5.0  # An interval of this many mean periods is a stall, or a long action.
JITTER_RATIO = 1.5  # An interval within this factor of the mean period is jitter of the frame rate.
MIN_PERIOD = 1e-4
_MAX_ELAPSED_SECONDS = 1e15


def advance_decision_timer(
    seconds: Scalar,
    dt: Scalar,
    decision_interval: Scalar,
    *,
    has_decision: Scalar,
    is_legal: Scalar,
    ended: Scalar,
) -> tuple[Scalar, Scalar]:
    """Return the `seconds` since the last decision after one more frame, and whether one is due.

    An action is repeated until `decision_interval` elapses, the episode ends or a mask forbids it.
    A negative `dt` means that the caller gave none, and makes every step a decision step.
    """
    seconds = jnp.minimum(seconds + jnp.where(dt < 0, clock.DEFAULT_DT, dt), _MAX_ELAPSED_SECONDS)
    # The 10% tolerance keeps an integer number of steps from falling just short of the interval.
    has_elapsed = (dt < 0) | (seconds >= 0.9 * decision_interval)
    return seconds, has_elapsed | ended | ~has_decision | ~is_legal


def detect_stall(period: Scalar, seconds: Scalar) -> Scalar:
    return seconds >= STALL_PERIODS * period


def is_usual_interval(relative_duration: Scalar) -> Scalar:
    """Return whether a model should treat `relative_duration` mean periods as one."""
    return (relative_duration >= 1 / JITTER_RATIO) & (relative_duration <= JITTER_RATIO)


def update_mean_period(period: Scalar, seconds: Scalar, step_count: Scalar) -> Scalar:
    """Return the moving average `period` after an interval of `seconds`, capped at 4 periods."""
    interval = jnp.minimum(seconds, 4 * period)
    return jnp.maximum(lerp(period, interval, compute_ema_rate(step_count, 0.005)), MIN_PERIOD)


def shorten_stall(
    period: Scalar, seconds: Scalar, reward: Scalar, mean_reward: Scalar
) -> tuple[Scalar, Scalar]:
    """Return `(seconds, reward)`, with a stall rescaled to one `period`.

    What the excess time would have earned at `mean_reward` per period is removed from the reward,
    so a reward that accrues with time shrinks, and a one-off reward is kept.
    """
    prorated = reward * period / jnp.maximum(seconds, period)
    remainder = reward - mean_reward * (jnp.minimum(seconds / period, 1e9) - 1)
    shortened = jnp.clip(remainder, jnp.minimum(prorated, reward), jnp.maximum(prorated, reward))
    is_stall = detect_stall(period, seconds)
    return jnp.where(is_stall, period, seconds), jnp.where(is_stall, shortened, reward)


def filter_stall(
    counts: DelayCounts,
    contexts: Contexts,
    *,
    is_valid: Scalar,
    period: Scalar,
    seconds: Scalar,
    reward: Scalar,
    mean_reward: Scalar,
    environment_count: Scalar | int = 1,
) -> tuple[DelayCounts, Scalar, Scalar]:
    """Return the updated `counts` of long intervals, and `(seconds, reward)` without any stall.

    Where long intervals depend on the state or the action in `contexts`, they are a cost of the
    action. Only one that is far longer than those is then a stall.
    """

    def filter_interval(
        old: tuple[DelayCounts, Scalar, Scalar],
    ) -> tuple[DelayCounts, Scalar, Scalar]:
        expected = jnp.maximum(dependence.predict_delay(old[0], contexts), period)
        return (
            dependence.count_delay(old[0], contexts, seconds, environment_count),
            *shorten_stall(expected, seconds, reward, mean_reward * (expected / period)),
        )

    unfiltered = dependence.count_step(counts, contexts, is_valid), seconds, reward
    return apply_if(is_valid & detect_stall(period, seconds), filter_interval, unfiltered)
