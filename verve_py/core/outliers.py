"""Clips reward outliers.

Added to a reward 1e7 times their magnitude, all other rewards are lost to float32 rounding, and no
learner recovers. Such a reward is most likely a glitch or a sentinel for infinity.
"""

from typing import NamedTuple

import jax.numpy as jnp

from verve_py.core.arrays import Scalar

MAX_MAGNITUDE = 1e15  # Observations and rewards are valid below this. Its square fits a float32.
OUTLIER_RATIO = 1e7  # Of an outlier to the largest accepted reward.
CLIP_FACTOR = 2.0  # A clipped reward must outweigh the ordinary ones, but may be a glitch.
# An out-of-range reward is no glitch once it has repeated this often with one sign.
CONFIRMING_REPEATS, CONFIRMING_REPEATS_AFTER_SIGN_CHANGE = 8, 24
CONFIRMED_FACTOR = 10.0
CONFIRMED_TERMINAL_FACTOR = 1000.0  # It must outweigh the return of a whole episode.


class OutlierFilterState(NamedTuple):
    max_accepted_magnitude: Scalar
    # A later outlier of up to 10 times this is accepted. After an out-of-range reward, it has
    # that sign, and is `MAX_MAGNITUDE` times one more than the repeats still needed to confirm it.
    last_outlier_magnitude: Scalar


def init_outlier_filter() -> OutlierFilterState:
    return OutlierFilterState(jnp.float32(0), jnp.float32(0))


def filter_reward_outlier(
    state: OutlierFilterState, reward: Scalar, is_terminal: Scalar
) -> tuple[OutlierFilterState, Scalar]:
    """Return the updated `state` and `reward`, clipped if it is an outlier.

    An outlier keeps its sign, and its magnitude becomes `CLIP_FACTOR` times that of the largest
    accepted reward, or 1 if there is none. A reward of `MAX_MAGNITUDE` or more gets a larger factor
    once repeats have confirmed it. Until then it counts as 0, unless it is terminal.
    """
    max_accepted, last_outlier = state
    magnitude, sign, has_scale = jnp.abs(reward), jnp.sign(reward), max_accepted > 0
    is_in_range = magnitude < MAX_MAGNITUDE
    is_outlier = has_scale & (magnitude > OUTLIER_RATIO * max_accepted)
    was_out_of_range = jnp.abs(last_outlier) >= MAX_MAGNITUDE
    is_accepted = is_in_range & (
        ~is_outlier | (~was_out_of_range & (magnitude <= 10 * last_outlier))
    )
    repeats_left = jnp.where(
        sign * last_outlier > 0,
        jnp.abs(last_outlier) / MAX_MAGNITUDE - 2,
        CONFIRMING_REPEATS_AFTER_SIGN_CHANGE,
    )
    repeats_left = jnp.where(was_out_of_range, jnp.maximum(repeats_left, 0), CONFIRMING_REPEATS)
    factor = jnp.where(
        ~is_in_range & (repeats_left < 0.5),
        jnp.where(is_terminal, CONFIRMED_TERMINAL_FACTOR, CONFIRMED_FACTOR),
        CLIP_FACTOR * (is_in_range | jnp.asarray(is_terminal, bool)),
    )
    marker = sign * (repeats_left + 1) * MAX_MAGNITUDE
    clipped = sign * jnp.where(has_scale, factor * max_accepted, jnp.minimum(factor, 1))
    state = OutlierFilterState(
        max_accepted_magnitude=jnp.maximum(max_accepted, magnitude * is_accepted),
        last_outlier_magnitude=jnp.where(
            is_in_range & is_outlier, magnitude, jnp.where(is_in_range, last_outlier, marker)
        ),
    )
    return state, jnp.where(is_accepted, reward, clipped)
