"""The `Task` interface of the tower."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from PIL import Image

from verve_py.core import chance
from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.chance import Key
from verve_py.spaces.declarations import Pixels
from verve_py.task import Task, Tick
from verve_tasks.tower import rules, view
from verve_tasks.tower.rooms import FIRST_LOCK_FLOOR, FLOOR_COUNT
from verve_tasks.tower.rules import (
    FLOOR_REWARD,
    FLOOR_TIME_BONUS,
    MAX_TIME,
    ORB_TIME_BONUS,
    TowerState,
)

_PICTURE_SCALE = 10


@dataclass(frozen=True)
class Tower(Task[TowerState]):
    """Climb a generated tower of doors, keys and puzzles within a time limit, from pixels."""

    sensors = {"view": Pixels(view.VIEW_PIXELS, view.VIEW_PIXELS)}  # noqa: RUF012
    actions = ("up", "right", "down", "left")
    # An upper bound: `time_left` always reaches 0 first.
    time_limit = MAX_TIME + FLOOR_COUNT * (FLOOR_TIME_BONUS + 4 * ORB_TIME_BONUS)
    episodes = 250
    goal = f"passed floor {FIRST_LOCK_FLOOR} and its locked door"
    agent = "rainbow"

    def reset(self, key: Key) -> tuple[TowerState, Tick]:
        """Start on floor 1 of a new tower."""
        return _make_time_step(
            rules.init_state(chance.hash_uint32(key), jnp.int32(1)), jnp.float32(0)
        )

    def step(self, key: Key, state: TowerState, action: PerHead) -> tuple[TowerState, Tick]:
        return _make_time_step(*rules.apply_action(state, action[0].astype(jnp.int32)))

    def tallies(self, rewards: npt.NDArray[np.float32]) -> dict[str, float]:
        return {"floor reached": _count_floors_reached(rewards)}

    def succeeded(self, rewards: npt.NDArray[np.float32], terminated: bool) -> bool:
        return _count_floors_reached(rewards) > FIRST_LOCK_FLOOR

    def text(self, state: TowerState) -> str:
        rows = view.TILE_CHARACTERS[np.asarray(_render_tiles(state))]
        return "\n".join([f"floor {state.floor}", *map(" ".join, rows)])

    def picture(self, state: TowerState) -> Image.Image:
        image = Image.fromarray(np.asarray(_render_pixels(state), np.uint8))
        return image.resize((_PICTURE_SCALE * view.VIEW_PIXELS,) * 2, Image.Resampling.NEAREST)


_render_tiles, _render_pixels = jax.jit(view.render_tiles), jax.jit(view.render_pixels)


def _make_time_step(state: TowerState, reward: Scalar) -> tuple[TowerState, Tick]:
    return state, Tick(view.render_pixels(state).ravel(), reward, state.is_terminal)


def _count_floors_reached(rewards: npt.NDArray[np.float32]) -> int:
    return 1 + int(np.sum(rewards >= FLOOR_REWARD))
