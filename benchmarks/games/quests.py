"""Sparse-reward games: the only reward is at a goal whose position is not observed."""

import numpy as np
from gymnasium.spaces import Discrete, Tuple

from benchmarks.games.base import (
    DIRECTIONS,
    Game,
    action_to_vector,
    clamp,
    clamp_position,
    get_direction_index,
    make_array,
    make_box,
    to_xy,
)


class KeyDoor(Game):
    """Collect the key in one corner, then reach the door in the opposite one for reward 100."""

    KEY, DOOR = 14 + 2j, 2 + 14j
    observation_space = Tuple((make_box((0, 16), (0, 16)), Discrete(2)))  # Position; has_key.
    action_space = Discrete(4)
    time_limit = 150

    def reset_state(self) -> None:
        self.player, self.has_key = self.sample_position(6), False

    def apply_action(self, action: int) -> tuple[float, bool]:
        self.player = clamp_position(self.player + DIRECTIONS[action], 16)
        self.has_key |= abs(self.KEY - self.player) < 1.5
        escaped = self.has_key and abs(self.DOOR - self.player) < 1.5
        return 100 * escaped, escaped

    def get_observation(self) -> tuple[np.ndarray, int]:
        return make_array(*to_xy(self.player)), int(self.has_key)

    @staticmethod
    def get_scripted_action(obs: tuple[np.ndarray, int]) -> int:
        position, has_key = obs
        return get_direction_index((KeyDoor.DOOR if has_key else KeyDoor.KEY) - complex(*position))


class Rooms(Game):
    """Cross three rooms, with doorways at opposite ends, to a treasure with reward 1."""

    DOORWAYS = (10 + 25j, 20 + 5j)  # Each is 6 m wide, in a wall that runs north to south.
    TREASURE = 26 + 25j
    observation_space = make_box((0, 30), (0, 30))
    action_space = make_box((-1, 1), (-1, 1))
    time_limit = 200

    def reset_state(self) -> None:
        self.player = self.sample_position(8)

    def apply_action(self, action: np.ndarray) -> tuple[float, bool]:
        next_position = clamp_position(self.player + 2 * action_to_vector(action), 30)
        for doorway in self.DOORWAYS:
            crosses = (self.player.real < doorway.real) != (next_position.real < doorway.real)
            if crosses and abs(next_position.imag - doorway.imag) > 3:
                # Slide along the wall.
                next_position = complex(self.player.real, next_position.imag)
        self.player = next_position
        has_reached_goal = abs(self.TREASURE - self.player) < 2.5
        return has_reached_goal, has_reached_goal

    def get_observation(self) -> np.ndarray:
        return make_array(*to_xy(self.player))

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> np.ndarray:
        player = complex(*obs)
        waypoints = (doorway + 1 for doorway in Rooms.DOORWAYS if player.real < doorway.real + 0.5)
        direction = (next(waypoints, Rooms.TREASURE) - player) / 2
        return make_array(clamp(direction.real), clamp(direction.imag))
