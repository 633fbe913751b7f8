"""Discards the burst of unusual transitions that one glitch causes, such as a missing floor.

A jump out of the range seen so far is the model's only evidence about that region, and its outcome
would spread to the states beside it. In a crowd, the jumps of all environments at once also disrupt
the model. Both kinds of transition are recorded once they prove to be usual in the game.
"""

from typing import NamedTuple

import jax.numpy as jnp

from verve_py.core.arrays import Scalar
from verve_py.core.averages import compute_ema_rate, lerp

# Until then the scales that define an unusual step are still settling, so none is discarded.
WARM_UP_UPDATES = 1000
MIN_JUMP = 0.5  # Out of range, in standard deviations.
MAX_SKIPPED_FRAMES = 100  # Out of range. One more may be skipped for each `RECOVERY_FRAMES`.
RECOVERY_FRAMES = 500
_MIN_EMA_RATE = 1e-3  # Per frame.


class BurstFilter(NamedTuple):
    """A token bucket for unusual transitions. It holds one token, plus one for each recent one."""

    unusual_rate: Scalar  # Their fraction of recent transitions.
    credit: Scalar
    out_of_range_frames: Scalar  # Their recent count.


def init_filter() -> BurstFilter:
    return BurstFilter(jnp.float32(0), jnp.float32(1), jnp.float32(0))


def skip_out_of_range(
    state: BurstFilter, is_out_of_range: Scalar, environment_count: Scalar | int
) -> tuple[BurstFilter, Scalar]:
    """Return the new `state`, and whether to discard a transition out of range."""
    change = jnp.where(is_out_of_range, 1, -1 / RECOVERY_FRAMES) / environment_count
    frame_count = jnp.clip(state.out_of_range_frames + change, 0, 2 * MAX_SKIPPED_FRAMES)
    is_discarded = is_out_of_range & (frame_count <= MAX_SKIPPED_FRAMES)
    return state._replace(out_of_range_frames=frame_count), is_discarded


def filter_transition(
    state: BurstFilter,
    *,
    is_valid: Scalar,
    is_unusual: Scalar,
    step_count: Scalar,
    environment_count: Scalar,
) -> tuple[BurstFilter, Scalar]:
    """Return the new `state`, and whether to discard the transition."""
    is_unusual &= is_valid
    ema_rate = compute_ema_rate(step_count, _MIN_EMA_RATE / environment_count)
    rate = lerp(state.unusual_rate, is_unusual, ema_rate * is_valid)
    credit = state.credit + is_valid * (1 / environment_count + rate)
    is_discarded = is_unusual & (credit < 1)
    credit = jnp.minimum(credit - (is_unusual & ~is_discarded), 1 + rate / ema_rate)
    return state._replace(unusual_rate=rate, credit=credit), is_discarded
