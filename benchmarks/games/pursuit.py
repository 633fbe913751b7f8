"""Pursuit and evasion games in a square arena."""

import itertools

import numpy as np
from gymnasium.spaces import MultiDiscrete

from benchmarks.games.base import (
    Game,
    action_to_vector,
    clamp_position,
    make_array,
    make_box,
    normalize_vector,
    to_xy,
)


class Chase(Game):
    """Catch a rabbit that flees within 6 m. A catch gives reward 10 and respawns it."""

    # Position, velocity, and the offset to the rabbit.
    observation_space = make_box(*[(0, 20)] * 2, *[(-1, 1)] * 2, *[(-20, 20)] * 2)
    action_space = make_box((-1, 1), (-1, 1))
    time_limit = 200

    def reset_state(self) -> None:
        self.player = self.sample_position(20)
        self.velocity = 0j
        self.rabbit = self.sample_position(20)

    def apply_action(self, action: np.ndarray) -> tuple[float, bool]:
        self.velocity += 0.4 * (0.8 * action_to_vector(action) - self.velocity)
        self.player = clamp_position(self.player + self.velocity, 20)
        offset = self.rabbit - self.player
        if abs(offset) < 1.5:
            self.rabbit = self.sample_position(20)
            return 10, False
        escape_step = 0.35 * normalize_vector(offset) if abs(offset) < 6 else 0
        self.rabbit = clamp_position(self.rabbit + escape_step + self.sample_offset(0, 0.2), 20)
        return 0, False

    def get_observation(self) -> np.ndarray:
        return make_array(
            *to_xy(self.player), *to_xy(self.velocity), *to_xy(self.rabbit - self.player)
        )

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> np.ndarray:
        return obs[4:] / max(*abs(obs[4:]), 1)


class Flee(Game):
    """Evade two slower zombies, with one action head per axis. The reward is 1 per step."""

    PLAYER_SPEED = 3
    observation_space = make_box(*[(0, 100)] * 6)  # The player, then each zombie.
    action_space = MultiDiscrete([3, 3])  # Per axis: -1, 0 or +1.

    def reset_state(self) -> None:
        self.player = 50 + 50j + self.sample_offset(0, 10)
        self.zombies = [50 + 50j + self.sample_offset(35, 50) for _ in range(2)]

    def apply_action(self, action: np.ndarray) -> tuple[float, bool]:
        move = complex(action[0] - 1, action[1] - 1)
        self.player = clamp_position(self.player + self.PLAYER_SPEED * normalize_vector(move), 100)
        self.zombies = [
            clamp_position(
                zombie + speed * normalize_vector(self.player - zombie) + self.sample_offset(0, 1),
                100,
            )
            for zombie, speed in zip(self.zombies, (1.2, 1.8), strict=True)
        ]
        return 1, any(abs(zombie - self.player) < 6 for zombie in self.zombies)

    def get_observation(self) -> np.ndarray:
        return make_array(*to_xy(self.player), *to_xy(self.zombies[0]), *to_xy(self.zombies[1]))

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> np.ndarray:
        player, *zombies = (complex(*pair) for pair in obs.reshape(3, 2))

        def compute_cost(action: tuple[int, ...]) -> float:
            next_position = player + 2 * Flee.PLAYER_SPEED * normalize_vector(
                complex(action[0] - 1, action[1] - 1)
            )
            edge_cost = (abs(next_position - (50 + 50j)) / 45) ** 4
            return edge_cost + sum(20 / (abs(next_position - zombie) + 1) for zombie in zombies)

        return np.array(min(itertools.product(range(3), repeat=2), key=compute_cost))
