"""A repair robot in a square room. Lengths are in metres."""

import numpy as np
from gymnasium.spaces import MultiDiscrete

from benchmarks.games.base import (
    Game,
    clamp,
    clamp_position,
    make_array,
    make_box,
    normalize_vector,
    to_xy,
)

ROOM_SIZE = 20
REACH = 2.2


class Station(Game):
    """Keep two machines in repair, recharge, and avoid a slow drone.

    The step reward is the machines' mean condition. A collision with the drone costs 2, and an
    empty battery costs 10 and terminates the episode.
    """

    IDLE, REPAIR, CHARGE = range(3)
    observation_space = make_box(
        *[(0, ROOM_SIZE)] * 2,  # Position.
        *[(-ROOM_SIZE, ROOM_SIZE)] * 6,  # Offsets to both machines and the charger.
        *[(0, 1)] * 2,  # Each machine's condition.
        (0, 100),  # Battery.
        *[(-ROOM_SIZE, ROOM_SIZE)] * 2,  # Offset to the drone.
    )
    action_space = MultiDiscrete([3, 3, 3])  # Per axis -1, 0 or +1, then the tool.

    def reset_state(self) -> None:
        self.player, self.drone, *self.sites = (self.sample_position(ROOM_SIZE) for _ in range(5))
        self.conditions = [self.rng.uniform(0.5, 0.9) for _ in range(2)]
        self.battery = self.rng.uniform(60, 100)

    def apply_action(self, action: np.ndarray) -> tuple[float, bool]:
        move, tool = normalize_vector(complex(action[0] - 1, action[1] - 1)), action[2]
        self.player = clamp_position(self.player + move, ROOM_SIZE)
        *at_machines, at_charger = (abs(site - self.player) < REACH for site in self.sites)
        self.conditions = [
            clamp(condition - 0.008 + 0.25 * (is_near and tool == self.REPAIR), 0, 1)
            for condition, is_near in zip(self.conditions, at_machines, strict=True)
        ]
        self.battery = clamp(self.battery - 1 + 25 * (at_charger and tool == self.CHARGE), 0, 100)
        self.drone += 0.25 * normalize_vector(self.player - self.drone)
        if is_hit := abs(self.drone - self.player) < 1:
            self.drone = self.sample_position(ROOM_SIZE)
        if not self.battery:
            return -10, True
        return sum(self.conditions) / 2 - 2 * is_hit, False

    def get_observation(self) -> np.ndarray:
        offsets = [value for site in self.sites for value in to_xy(site - self.player)]
        drone_offset = to_xy(self.drone - self.player)
        return make_array(
            *to_xy(self.player), *offsets, *self.conditions, self.battery, *drone_offset
        )

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> np.ndarray:
        offsets = [complex(*pair) for pair in obs[2:8].reshape(3, 2)]
        needs = 1 - obs[8:11] / (1, 1, 100)
        in_reach = [i for i in range(3) if abs(offsets[i]) < REACH and needs[i] > 0.1]
        index = max(in_reach or range(3), key=lambda i: needs[i] - 0.005 * abs(offsets[i]))
        moves = [1 + round(clamp(component)) for component in to_xy(offsets[index])]
        return np.array([*moves, Station.CHARGE if index == 2 else Station.REPAIR])
