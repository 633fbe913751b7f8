"""Finds the action to credit when the game applied several during one decision interval."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.averages import lerp

_MIN_FRAME_SECONDS = 1e-9  # A frame with dt=0 still votes.


class ActionTally(NamedTuple):
    """The actions applied since the last decision, weighted by the seconds of each frame."""

    credited: PerHead
    margin: PerHead  # The lead of `credited` in the vote, in seconds.


def start_tally(action: PerHead) -> ActionTally:
    return ActionTally(action, jnp.zeros(action.shape, jnp.float32))


def add_frame(
    tally: ActionTally,
    applied: PerHead,
    *,
    seconds_before: Scalar,
    seconds_after: Scalar,
    is_averaged: Sequence[bool] | np.ndarray,
) -> ActionTally:
    """Add a frame in which the game applied `applied`. The seconds count from the last decision.

    A head that `is_averaged` gets its mean. Any other gets its majority (Boyer and Moore 1991).
    """
    seconds = jnp.maximum(seconds_after - seconds_before, _MIN_FRAME_SECONDS)
    margin = tally.margin + jnp.where(applied == tally.credited, seconds, -seconds)
    credited = jnp.where(margin < 0, applied, tally.credited)
    if np.any(is_averaged):
        mean = lerp(tally.credited, applied, seconds / (seconds_before + seconds))
        credited = jnp.where(np.asarray(is_averaged), mean, credited)
    return ActionTally(credited, jnp.abs(margin))
