"""The revising agent's settings."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, get_args

from verve_py.revision import criteria
from verve_py.runtime.settings import check_limits

Method = Literal["q-learning", "sarsa"]


class Hyperparameters(NamedTuple):
    """The settings that are traced, so that changing one compiles nothing."""

    horizon: Any
    decision_interval: Any
    step_size: Any
    replays: Any
    exploration: Any


@dataclass(frozen=True)
class RevisionSettings:
    """The first four are fixed when the agent is built. The rest may be changed during play."""

    # "evidence", "variance", "influence", "none", or a name given to `register_criterion`.
    criterion: str = "evidence"
    method: Method = "q-learning"
    # The maximum number of regions. Each holds one rule for each action.
    capacity: int = 4096
    # The capacity of the replay buffer, in decisions.
    memory: int = 32_768
    # Seconds over which the discount falls to 1/e. A frame with no `dt` counts as 0.05 s.
    horizon: float = 10.0
    # With `dt`, an action is repeated for about this many seconds. 0 decides on every frame.
    decision_interval: float = 0.05
    # The learning rate of a rule with n stored samples is this over the square root of n + 1.
    step_size: float = 0.4
    # Segments of eight stored transitions that are replayed per decision.
    replays: int = 2
    # Multiplies epsilon, the probability of a random action.
    exploration: float = 1.0

    def __post_init__(self) -> None:
        if self.criterion not in (names := criteria.list_criterion_names()):
            raise ValueError(
                f"criterion must be one of {', '.join(names)}, got "
                f"{self.criterion!r:.60}. verve_py.revision.register_criterion adds your own."
            )
        if self.method not in get_args(Method):
            raise ValueError(f"method must be 'q-learning' or 'sarsa', got {self.method!r}.")
        check_limits(self, _LIMITS)

    def rates(self) -> Hyperparameters:
        """Return the traced hyperparameters."""
        return Hyperparameters(*(float(getattr(self, name)) for name in Hyperparameters._fields))


_LIMITS: dict[str, tuple[type, float, float]] = {
    "capacity": (Integral, 1, 2**20),
    "memory": (Integral, 16, 2**20),
    "horizon": (Real, 0.001, 1_000_000),
    "decision_interval": (Real, 0, 3600),
    "step_size": (Real, 0, 1),
    "replays": (Integral, 1, 10_000),
    "exploration": (Real, 0, 1000),
}
