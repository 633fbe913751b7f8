"""Survival games: replenish a draining resource from randomly respawning supplies."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Tuple

from benchmarks.games.base import (
    DIRECTIONS,
    Game,
    clamp,
    clamp_position,
    get_direction_index,
    make_array,
    make_box,
    to_xy,
)


class Forager(Game):
    """Reach food before the energy runs out. Food gives reward 1; starving terminates with -5."""

    observation_space = make_box(*[(0, 200)] * 4, (0, 100))  # Player and food in pixels; energy.
    action_space = Discrete(4)

    def reset_state(self) -> None:
        self.player = self.sample_position(200)
        self.food = self.sample_position(200)
        self.energy = 100

    def apply_action(self, action: int) -> tuple[float, bool]:
        self.player = clamp_position(self.player + 10 * DIRECTIONS[action], 200)
        self.energy -= 2
        if abs(self.food - self.player) < 20:
            self.food, self.energy = self.sample_position(200), min(self.energy + 40, 100)
            return 1, False
        return (0, False) if self.energy > 0 else (-5, True)

    def get_observation(self) -> np.ndarray:
        return make_array(*to_xy(self.player), *to_xy(self.food), self.energy)

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> int:
        return get_direction_index(complex(*obs[2:4]) - complex(*obs[:2]))


class Campfire(Game):
    """Carry logs to the fire at 0 m. The reward is 1 per step until the fuel runs out.

    `info["action_mask"]` flags the valid actions; an invalid one is a no-op.
    """

    LEFT, RIGHT, PICK_UP, FEED = range(4)
    INTERACTION_RADIUS = 3
    # Player and log in metres, and fuel; whether a log is carried.
    observation_space = Tuple((make_box((-30, 30), (-30, 30), (0, 60)), Discrete(2)))
    action_space = Discrete(4)

    def reset_state(self) -> None:
        self.player, self.fuel, self.is_carrying = 0.0, 60, False
        self._spawn_log()

    def _spawn_log(self) -> None:
        self.log = self.rng.choice((-1, 1)) * self.rng.uniform(8, 28)

    def _get_action_mask(self) -> tuple[bool, ...]:
        can_pick_up = not self.is_carrying and abs(self.log - self.player) < self.INTERACTION_RADIUS
        can_feed = self.is_carrying and abs(self.player) < self.INTERACTION_RADIUS
        return self.player > -30, self.player < 30, can_pick_up, can_feed

    def apply_action(self, action: int) -> tuple[float, bool]:
        self.fuel -= 1
        if action in (self.LEFT, self.RIGHT):
            self.player = clamp(self.player + (2 if action == self.RIGHT else -2), -30, 30)
        elif self._get_action_mask()[action]:
            self.is_carrying = not self.is_carrying
            if self.is_carrying:
                self._spawn_log()
            else:
                self.fuel = min(self.fuel + 30, 60)
        return 1, self.fuel == 0

    def get_observation(self) -> tuple[np.ndarray, int]:
        return make_array(self.player, self.log, self.fuel), int(self.is_carrying)

    def get_info(self) -> dict[str, Any]:
        return {"action_mask": np.array(self._get_action_mask(), np.int8)}

    @staticmethod
    def get_scripted_action(obs: tuple[np.ndarray, int]) -> int:
        (player, log, _), is_carrying = obs
        offset = (0 if is_carrying else log) - player
        if abs(offset) < Campfire.INTERACTION_RADIUS:
            return Campfire.FEED if is_carrying else Campfire.PICK_UP
        return Campfire.RIGHT if offset > 0 else Campfire.LEFT
