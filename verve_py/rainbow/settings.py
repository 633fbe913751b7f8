"""Rainbow's settings. The defaults are meant for every task."""

import dataclasses
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

from verve_py.runtime.settings import check_limits

EXTENSIONS = (
    "double",
    "prioritized",
    "dueling",
    "multi_step",
    "distributional",
    "noisy",
    "gap_increasing",
)


class Hyperparameters(NamedTuple):
    """The settings that are traced, so that changing one compiles nothing."""

    discount: Any
    learning_rate: Any
    target_lag: Any
    warm_up: Any
    update_interval: Any
    epsilon: Any
    curiosity: Any


@dataclass(frozen=True)
class RainbowSettings:
    """The fields from `discount` on may be changed during play."""

    # Rainbow's six extensions of DQN.
    double: bool = True
    prioritized: bool = True
    dueling: bool = True
    multi_step: bool = True
    distributional: bool = True
    noisy: bool = True
    # A seventh: advantage learning, which widens the gap between the best action and the rest.
    gap_increasing: bool = True
    # Whether novel frames earn an intrinsic reward.
    curious: bool = False

    # The size of each image's frame stack.
    stack: int = 3
    # An image with a longer side than this is downsampled by an integer factor.
    resolution: int = 42
    # Units in a hidden layer. The convolutions have an eighth and a quarter as many filters.
    width: int = 128
    # Rewards in an n-step return, and atoms in a return distribution.
    return_steps: int = 3
    atoms: int = 32
    # Frames in the replay buffer, and transitions sampled from it for one update.
    capacity: int = 50_000
    batch_size: int = 16

    discount: float = 0.97
    learning_rate: float = 5e-4
    # The target network is a moving average of the online one over this many updates.
    target_lag: int = 100
    # Frames of random play before the first update.
    warm_up: int = 500
    # Frames from one update to the next. At 1, every frame costs the same.
    update_interval: int = 1
    # The minimum probability of a random action. Without noisy layers, it decays to this from 1.
    epsilon: float = 0.01
    # Multiplies the intrinsic reward.
    curiosity: float = 1.0

    def __post_init__(self) -> None:
        for name in (*EXTENSIONS, "curious"):
            if not isinstance(value := getattr(self, name), bool):
                raise ValueError(f"{name} must be True or False, got {value!r}.")
        check_limits(self, _LIMITS)

    @classmethod
    def dqn(cls, **changes: Any) -> Self:
        """Plain DQN (Mnih et al. 2015), with any extensions that `changes` switches back on."""
        return cls(**(dict.fromkeys(EXTENSIONS, False) | changes))

    def rates(self) -> Hyperparameters:
        """Return the traced hyperparameters."""
        return Hyperparameters(*(float(getattr(self, name)) for name in Hyperparameters._fields))

    def reset_hyperparameters(self) -> Self:
        """Return a copy with the traced hyperparameters at their defaults."""
        return dataclasses.replace(
            self, **{name: getattr(RainbowSettings, name) for name in Hyperparameters._fields}
        )


_LIMITS: dict[str, tuple[Any, float, float]] = {
    "stack": (Integral, 1, 16),
    "resolution": (Integral, 5, 512),
    "width": (Integral, 8, 4096),
    "return_steps": (Integral, 1, 50),
    "atoms": (Integral, 2, 256),
    "capacity": (Integral, 100, 10_000_000),
    "batch_size": (Integral, 1, 4096),
    "discount": (Real, 0, 0.9999),
    "learning_rate": (Real, 0, 1),
    "target_lag": (Integral, 1, 1_000_000),
    "warm_up": (Integral, 0, 10_000_000),
    "update_interval": (Integral, 1, 1000),
    "epsilon": (Real, 0, 1),
    "curiosity": (Real, 0, 100),
}
