"""The agent's settings. The defaults are meant for every task."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, get_args

import jax

from verve_py.core import clock
from verve_py.runtime.settings import check_limits

Architecture = Literal["curious_model_rl", "model_rl", "rl"]
DEFAULT_PLANNING_STEPS = 192  # One update per decision: two actions for each of 96 rows.
MIN_UPDATE_RATE = 0.25  # Updates per decision with little or no planning.


class Rates(NamedTuple):
    """The hyperparameters that are traced, so that changing one does not recompile."""

    horizon: Any
    decision_interval: Any
    planning_steps: Any
    uncertainty_limit: Any
    curiosity: Any
    exploration: Any
    skill_level: Any

    def compute_discount(self, duration: jax.Array) -> jax.Array:
        return clock.compute_discount(duration, self.horizon)


@dataclass(frozen=True)
class Settings:
    """The hyperparameters. Only `architecture`, `units` and `use_history` cannot change later."""

    # "rl" is model-free, "model_rl" adds a learned model, and the default adds curiosity to that.
    architecture: Architecture = "curious_model_rl"
    # The maximum number of RBF units. A small, fully discrete space gets one per state instead.
    units: int = 512
    # The discount's time constant in seconds. A frame with no `dt` counts as 0.05 s.
    horizon: float = 5.0
    # With `dt`, an action repeats for about this many seconds. 0 selects one on every frame.
    decision_interval: float = 0.05
    # Model predictions per decision. This trades frame time for sample efficiency.
    planning_steps: int = DEFAULT_PLANNING_STEPS
    # A rollout ends once its uncertainty adds up to this. The default allows about 10 steps.
    uncertainty_limit: float = 1.0
    # Scales the intrinsic reward.
    curiosity: float = 1.0
    # Scales epsilon and the action noise. 0 always takes the greedy action.
    exploration: float = 1.0
    # The strength of the frozen policy, from 0 for random play to 1 for the best. Learning
    # ignores it.
    skill_level: float = 1.0
    # Adds a summary of the episode so far to each observation, to infer speeds and recall cues.
    use_history: bool = False

    def __post_init__(self) -> None:
        if self.architecture not in get_args(Architecture):
            known = ", ".join(map(repr, get_args(Architecture)))
            raise ValueError(f"architecture must be one of {known}, got {self.architecture!r}.")
        if not isinstance(self.use_history, bool):
            raise ValueError(f"use_history must be True or False, got {self.use_history!r}.")
        check_limits(self, _LIMITS)

    def rates(self) -> Rates:
        """Return the traced hyperparameters."""
        return Rates(*(float(getattr(self, name)) for name in Rates._fields))


_LIMITS: dict[str, tuple[Any, float, float]] = {
    "units": (Integral, 8, 16_384),
    "horizon": (Real, 0.001, 1_000_000),
    "decision_interval": (Real, 0, 3600),
    "planning_steps": (Integral, 0, 100_000),
    "uncertainty_limit": (Real, 0, 1000),
    "curiosity": (Real, 0, 1000),
    "exploration": (Real, 0, 1000),
    "skill_level": (Real, 0, 1),
}
