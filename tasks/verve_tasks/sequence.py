"""A chain MDP with a reverse curriculum."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.chance import Key
from verve_py.spaces.specs import Discrete, Spec
from verve_py.task import Task, Tick

_CHAIN_LENGTH = 7
_SUCCESS_STATE, _FAILURE_STATE = _CHAIN_LENGTH, _CHAIN_LENGTH + 1
_EPISODES_PER_STAGE = 100


@dataclass(frozen=True)
class Sequence(Task[Scalar]):
    """Press seven keys in order, with a curriculum that starts at the last."""

    actions = tuple(f"key {index}" for index in range(_CHAIN_LENGTH))
    time_limit = _CHAIN_LENGTH
    episodes = _CHAIN_LENGTH * _EPISODES_PER_STAGE
    optimum = 1.0
    seconds_per_step = 0.3
    goal = "finished the sequence"

    @property
    def sensors(self) -> Mapping[str, Spec]:
        return {"link": Discrete(_FAILURE_STATE + 1)}

    def reset(self, key: Key) -> tuple[Scalar, Tick]:
        return _make_time_step(jnp.int32(0))

    def reset_episode(self, key: Key, episode: Scalar) -> tuple[Scalar, Tick]:
        """Start at the last link, and one link earlier in each curriculum stage."""
        return _make_time_step(jnp.maximum(_CHAIN_LENGTH - 1 - episode // _EPISODES_PER_STAGE, 0))

    def step(self, key: Key, state: Scalar, action: PerHead) -> tuple[Scalar, Tick]:
        return _make_time_step(
            jnp.where(action[0].astype(jnp.int32) == state, state + 1, _FAILURE_STATE)
        )

    def succeeded(self, rewards: npt.NDArray[np.float32], terminated: bool) -> bool:
        return bool(rewards.any())

    def text(self, state: Scalar) -> str:
        labels = enumerate([*map(str, range(_CHAIN_LENGTH)), "won", "lost"])
        return "".join(f"[{name}]" if index == state else f" {name} " for index, name in labels)


def _make_time_step(state: Scalar) -> tuple[Scalar, Tick]:
    reward = (state == _SUCCESS_STATE).astype(jnp.float32)
    return state, Tick(state[None].astype(jnp.float32), reward, terminated=state >= _SUCCESS_STATE)
