"""A creature with needs, in a meadow that a wolf patrols. Lengths are in metres."""

import numpy as np
from gymnasium.spaces import MultiDiscrete

from benchmarks.games.base import (
    DIRECTIONS,
    Game,
    clamp_position,
    get_direction_index,
    make_array,
    make_box,
    normalize_vector,
    to_xy,
)

MEADOW_SIZE = 24
INTERACTION_RADIUS = 2.5
MOVES = (*DIRECTIONS, 0)
BERRIES_PER_BUSH = 4
WOLF_SIGHT, WOLF_SPEED = 6, 0.7


class Creature(Game):
    """Eat at the bush, drink at the pond and sleep in the den, which the wolf cannot enter.

    The step reward is the creature's wellbeing: 1 minus the mean square of its scaled needs.
    A bite costs 5 and death 20. A need at 100 drains health, which otherwise regenerates.
    An empty bush regrows elsewhere. Sprinting doubles the speed and adds fatigue and thirst.
    """

    STAND = 4
    IDLE, EAT, DRINK, SLEEP = range(4)
    observation_space = make_box(
        *[(0, 100)] * 4,  # Hunger, thirst, fatigue and health.
        *[(0, MEADOW_SIZE)] * 2,  # Position.
        *[(-MEADOW_SIZE, MEADOW_SIZE)] * 8,  # Offsets to the bush, pond, den and wolf.
        (0, BERRIES_PER_BUSH),
        (0, 20),  # Steps until the wolf hunts again.
    )
    action_space = MultiDiscrete([5, 2, 4])  # Move, sprint, activity.
    time_limit = 400

    def reset_state(self) -> None:
        self.den, self.pond, self.bush = (self.sample_position(MEADOW_SIZE) for _ in range(3))
        self.wolf = self.sample_position(MEADOW_SIZE)
        self.wolf_waypoint = self.sample_position(MEADOW_SIZE)
        self.player, self.berry_count, self.wolf_cooldown = self.den, BERRIES_PER_BUSH, 10
        self.hunger, self.thirst, self.fatigue = (self.rng.uniform(10, 40) for _ in range(3))
        self.health = 100.0

    def apply_action(self, action: np.ndarray) -> tuple[float, bool]:
        move, sprint, activity = action.tolist()
        is_sprinting = bool(sprint) and move != self.STAND and self.fatigue < 100
        self.player = clamp_position(self.player + (1 + is_sprinting) * MOVES[move], MEADOW_SIZE)
        self.hunger = min(self.hunger + 0.8, 100)
        self.thirst = min(self.thirst + 1 + 0.5 * is_sprinting, 100)
        self.fatigue = min(self.fatigue + 0.5 + 1.5 * is_sprinting, 100)
        self._perform_activity(activity)
        is_bitten = self._move_wolf()
        is_deprived = max(self.hunger, self.thirst, self.fatigue) == 100
        self.health = min(self.health + (-4 if is_deprived else 0.2) - 30 * is_bitten, 100)
        if self.health <= 0:
            self.health = 0
            return -20, True
        wellbeing = 1 - (self.hunger**2 + self.thirst**2 + self.fatigue**2) / 30_000
        return wellbeing - 5 * is_bitten, False

    def _is_near(self, point: complex) -> bool:
        return abs(point - self.player) < INTERACTION_RADIUS

    def _perform_activity(self, activity: int) -> None:
        if activity == self.EAT and self._is_near(self.bush):
            self.hunger, self.berry_count = max(self.hunger - 20, 0), self.berry_count - 1
            if not self.berry_count:
                self.bush, self.berry_count = self.sample_position(MEADOW_SIZE), BERRIES_PER_BUSH
        elif activity == self.DRINK and self._is_near(self.pond):
            self.thirst = max(self.thirst - 20, 0)
        elif activity == self.SLEEP and self._is_near(self.den):
            self.fatigue = max(self.fatigue - 10, 0)

    def _move_wolf(self) -> bool:
        """Return whether the wolf bit the creature."""
        self.wolf_cooldown = max(self.wolf_cooldown - 1, 0)
        offset = self.player - self.wolf
        if self.wolf_cooldown or abs(offset) > WOLF_SIGHT or self._is_near(self.den):
            if abs(self.wolf_waypoint - self.wolf) < 1:
                self.wolf_waypoint = self.sample_position(MEADOW_SIZE)
            self.wolf += 0.4 * normalize_vector(self.wolf_waypoint - self.wolf)
        elif abs(offset) > 1.2:
            self.wolf += WOLF_SPEED * normalize_vector(offset)
        else:
            self.wolf_cooldown = 20
            return True
        return False

    def get_observation(self) -> np.ndarray:
        values = [self.hunger, self.thirst, self.fatigue, self.health, *to_xy(self.player)]
        for point in (self.bush, self.pond, self.den, self.wolf):
            values += to_xy(point - self.player)
        return make_array(*values, self.berry_count, self.wolf_cooldown)

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> np.ndarray:
        values = obs.tolist()
        needs, wolf_cooldown = values[:3], values[15]
        player, *resources, wolf = (complex(*values[i : i + 2]) for i in range(4, 14, 2))
        in_reach = [i for i in range(3) if abs(resources[i]) < INTERACTION_RADIUS and needs[i] > 12]
        index = max(in_reach or range(3), key=lambda i: needs[i] - 1.5 * abs(resources[i]))
        target, activity = resources[index], Creature.EAT + index
        if abs(wolf) > 3.5 or wolf_cooldown > 2 or abs(resources[2]) < INTERACTION_RADIUS - 1:
            if abs(target) < INTERACTION_RADIUS:
                return np.array([Creature.STAND, 0, activity if in_reach else Creature.IDLE])
            return np.array([get_direction_index(target), 0, Creature.IDLE])
        sprint = abs(wolf) < 2.5

        def compute_move_cost(move: int) -> float:
            step = clamp_position(player + (1 + sprint) * MOVES[move], MEADOW_SIZE) - player
            return abs(target - step) + 10 * max(2.5 - abs(wolf - step), 0)

        return np.array([min(range(len(MOVES)), key=compute_move_cost), sprint, activity])
