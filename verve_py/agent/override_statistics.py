"""Slows the gradient updates while the game overrides the agent much more than it usually does.

Overridden steps never visit the states of the agent's own policy, so nothing corrects the drift of
the networks and the normaliser there. The steps still enter the replay buffer, and are learned from
beside the agent's own once it plays again. An agent that is usually overridden has no such policy
to lose, and learns at the full rate.
"""

from typing import NamedTuple

import jax.numpy as jnp

from verve_py.core.arrays import Scalar
from verve_py.core.averages import compute_ema_rate, lerp

RECENT_RATE, LONG_TERM_RATE = 0.02, 1e-4  # Of the moving averages, per frame.
# Play is on-policy to the extent that this many consecutive steps are the agent's own. The
# fraction of single steps is too lenient, since an override often equals the agent's choice.
RUN_LENGTH = 12
TOLERANCE = 2.0  # Updates slow down once on-policy play is rarer than usual by this factor.
RESUMPTION_EXPONENT = 4


class OverrideStatistics(NamedTuple):
    override_rate: Scalar  # The recent fraction of steps overridden, demonstrations excluded.
    off_policy_rate: Scalar  # The long-term mean of 1 - `on_policy_probability`.

    @property
    def on_policy_probability(self) -> Scalar:
        return (1 - self.override_rate) ** RUN_LENGTH

    @property
    def update_fraction(self) -> Scalar:
        """The fraction of its gradient updates that the agent runs: exactly 1 with no overrides."""
        ratio = TOLERANCE * self.on_policy_probability / (1 - self.off_policy_rate).clip(1e-6)
        return ratio.clip(self.off_policy_rate**RESUMPTION_EXPONENT, 1)


def init_override_statistics() -> OverrideStatistics:
    return OverrideStatistics(jnp.float32(0), jnp.float32(0))


def record_step(
    statistics: OverrideStatistics,
    is_off_policy: Scalar,
    *,
    step_count: Scalar,
    environment_count: Scalar | int,
) -> OverrideStatistics:
    """Account for one environment's step, after `step_count` earlier ones."""
    recent_rate = compute_ema_rate(step_count, RECENT_RATE / environment_count)
    long_term_rate = compute_ema_rate(step_count, LONG_TERM_RATE / environment_count)
    new = statistics._replace(
        override_rate=lerp(statistics.override_rate, is_off_policy, recent_rate)
    )
    return new._replace(
        off_policy_rate=lerp(new.off_policy_rate, 1 - new.on_policy_probability, long_term_rate)
    )
