"""The ten-armed bandit: a stateless task with Gaussian rewards."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri

from verve_py.core import chance
from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.chance import Key
from verve_py.spaces.specs import Spec, parse_integer
from verve_py.task import Task, Tick

_ARM_COUNT = 10


class BanditState(NamedTuple):
    arm: Scalar  # The selected arm, or -1 before the step.
    reward: Scalar


@dataclass(frozen=True)
class Bandit(Task[BanditState]):
    """Find the arm with the highest mean reward among ten noisy ones."""

    casino: int = 0  # The seed of `arm_means`.

    actions = tuple(f"arm {arm}" for arm in range(_ARM_COUNT))
    time_limit = 1
    episodes = 501
    seconds_per_step = 0.5

    def __post_init__(self) -> None:
        parse_integer("casino", self.casino, 0, 2**32 - 1)

    @property
    def sensors(self) -> Mapping[str, Spec]:
        return {}

    @property
    def arm_means(self) -> jax.Array:
        """Each arm's mean reward, sampled from the standard normal distribution."""
        return ndtri(chance.uniform(chance.create_key(self.casino), (_ARM_COUNT,)))

    @property
    def optimum(self) -> float:
        return float(self.arm_means.max())

    def reset(self, key: Key) -> tuple[BanditState, Tick]:
        return _make_time_step(BanditState(jnp.int32(-1), jnp.float32(0)))

    def step(self, key: Key, state: BanditState, action: PerHead) -> tuple[BanditState, Tick]:
        arm = action[0].astype(jnp.int32)
        return _make_time_step(BanditState(arm, self.arm_means[arm] + ndtri(chance.uniform(key))))

    def text(self, state: BanditState) -> str:
        arm_labels = "".join(
            f"[{arm}]" if arm == state.arm else f" {arm} " for arm in range(_ARM_COUNT)
        )
        return f"{arm_labels}\n" + (f"paid {state.reward:+.2f}" if state.arm >= 0 else "choosing")


def _make_time_step(state: BanditState) -> tuple[BanditState, Tick]:
    return state, Tick(jnp.zeros(0, jnp.float32), state.reward, terminated=state.arm >= 0)
