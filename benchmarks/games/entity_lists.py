"""Games whose observation holds a shuffled list of entities, whose length varies by episode."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Sequence

from benchmarks.games.base import (
    DIRECTIONS,
    Game,
    clamp,
    clamp_position,
    get_direction_index,
    make_box,
    to_xy,
)


def _make_scalar(low: float = -math.inf, high: float = math.inf) -> Box:
    return Box(low, high, ())


class EntityGame(Game):
    """Has 1 to `max_count` entities. A subclass also defines the sensors that an expert would."""

    time_limit = 100

    def __init__(self, max_count: int = 16) -> None:
        super().__init__()
        self.max_count = max_count

    def create_entity(self) -> Any:
        raise NotImplementedError

    def reset_entities(self) -> None:
        count = self.rng.randint(1, self.max_count)
        self.entities = [self.create_entity() for _ in range(count)]

    def shuffle_entities(self) -> list[Any]:
        """Return the entities in a random order, without advancing `self.rng`."""
        return [self.entities[index] for index in self.np_random.permutation(len(self.entities))]

    @staticmethod
    def sort_rows(obs: Any) -> list[tuple[float, ...]]:
        """Return three numbers per entity, the most relevant first."""
        raise NotImplementedError


class Collector(EntityGame):
    """Touch coins (reward 1) and avoid mines (-1), which both respawn. Offsets are relative."""

    COIN, MINE = range(2)
    SIZE = 12
    observation_space = Dict(
        items=Sequence(Dict(dx=_make_scalar(), dy=_make_scalar(), kind=Discrete(2)))
    )
    action_space = Discrete(4)

    def reset_state(self) -> None:
        self.reset_entities()
        self.entities[0][1] = self.COIN

    def create_entity(self) -> list[Any]:
        return [self.sample_offset(2, self.SIZE / 2), self.rng.randrange(2)]

    def apply_action(self, action: int) -> tuple[float, bool]:
        reward, half = 0, complex(self.SIZE, self.SIZE) / 2
        for entity in self.entities:
            x, y = to_xy(entity[0] - 0.5 * DIRECTIONS[action] + half)
            entity[0] = complex(x % self.SIZE, y % self.SIZE) - half  # The arena is a torus.
            if abs(entity[0]) < 0.8:
                reward += 1 if entity[1] == self.COIN else -1
                entity[0] = self.sample_offset(3, self.SIZE / 2)
        return reward, False

    def get_observation(self) -> dict[str, Any]:
        rows = self.shuffle_entities()
        return {"items": tuple({"dx": z.real, "dy": z.imag, "kind": kind} for z, kind in rows)}

    @staticmethod
    def sort_rows(obs: Any) -> list[tuple[float, ...]]:
        rows = [(item["dx"], item["dy"], 1 - 2 * item["kind"]) for item in obs["items"]]
        return sorted(rows, key=lambda row: math.hypot(*row[:2]))

    @staticmethod
    def get_scripted_action(obs: Any) -> int:
        def compute_cost(action: int) -> float:
            distances: tuple[list[float], ...] = [], [math.inf]
            for item in obs["items"]:
                offset = complex(item["dx"], item["dy"]) - 0.5 * DIRECTIONS[action]
                distances[item["kind"]].append(abs(offset))
            return min(distances[0]) + 0.3 * (min(distances[1]) < 0.8)

        return min(range(4), key=compute_cost)


class Medic(EntityGame):
    """Reach the patient with the lowest health (reward 1). Positions are absolute, in pixels."""

    SIZE = 400
    observation_space = Dict(
        patients=Sequence(
            Dict(health=_make_scalar(0, 1), x=_make_scalar(0, SIZE), y=_make_scalar(0, SIZE))
        ),
        player_x=_make_scalar(0, SIZE),
        player_y=_make_scalar(0, SIZE),
    )
    action_space = Discrete(4)

    def reset_state(self) -> None:
        self.player = self.sample_position(self.SIZE)
        self.reset_entities()

    def create_entity(self) -> list[Any]:
        return [self.rng.random(), self.sample_position(self.SIZE)]

    def apply_action(self, action: int) -> tuple[float, bool]:
        self.player = clamp_position(self.player + 25 * DIRECTIONS[action], self.SIZE)
        patient = min(self.entities, key=lambda entity: entity[0])
        if abs(patient[1] - self.player) >= 45:
            return 0, False
        patient[1] = self.sample_position(self.SIZE)
        for entity in self.entities:
            entity[0] = self.rng.random()
        return 1, False

    def get_observation(self) -> dict[str, Any]:
        rows = self.shuffle_entities()
        patients = tuple({"health": health, "x": z.real, "y": z.imag} for health, z in rows)
        return {"patients": patients, "player_x": self.player.real, "player_y": self.player.imag}

    @staticmethod
    def sort_rows(obs: Any) -> list[tuple[float, ...]]:
        x, y = obs["player_x"], obs["player_y"]
        rows = [(each["health"], each["x"] - x, each["y"] - y) for each in obs["patients"]]
        return sorted(rows)

    @staticmethod
    def get_scripted_action(obs: Any) -> int:
        return get_direction_index(complex(*Medic.sort_rows(obs)[0][1:]))


class Catcher(EntityGame):
    """Be under each falling ball when it lands (reward 1). The lowest is not always the next.

    A ball is an unnamed array row: its horizontal offset, its height and its speed.
    """

    observation_space = Sequence(make_box((-10, 10), (0, 200), (0.5, 1.5)), stack=True)
    action_space = Discrete(3)
    time_limit = 200

    def reset_state(self) -> None:
        self.paddle = 5.0
        self.reset_entities()

    def create_entity(self) -> list[float]:
        return [self.rng.uniform(0, 10), self.rng.uniform(10, 200), self.rng.uniform(0.5, 1.5)]

    def apply_action(self, action: int) -> tuple[float, bool]:
        self.paddle, reward = clamp(self.paddle + 0.7 * (action - 1), 0, 10), 0
        for ball in self.entities:
            ball[1] -= ball[2]
            if ball[1] <= 0:
                reward += abs(ball[0] - self.paddle) < 1
                ball[:] = self.create_entity()
        return reward, False

    def get_observation(self) -> np.ndarray:
        rows = [(x - self.paddle, height, speed) for x, height, speed in self.shuffle_entities()]
        return np.array(rows, np.float32)

    @staticmethod
    def sort_rows(obs: Any) -> list[tuple[float, ...]]:
        return sorted(map(tuple, obs.tolist()), key=lambda row: row[1] / row[2])

    @staticmethod
    def get_scripted_action(obs: Any) -> int:
        rows = Catcher.sort_rows(obs)
        reachable = (x for x, height, speed in rows if abs(x) < 1 + 0.7 * height / speed)
        offset = next(reachable, 0)
        return 1 + (offset > 0.4) - (offset < -0.4)


class SortedSensors(gym.ObservationWrapper):
    """The hand-made alternative: `slot_count` sorted rows, each with a presence flag, or zeros."""

    def __init__(self, env: EntityGame, slot_count: int) -> None:
        super().__init__(env)
        self._slot_count = slot_count
        shape = self.observation(env.reset(seed=0)[0]).shape
        self.observation_space = Box(-math.inf, math.inf, shape)

    def observation(self, observation: Any) -> np.ndarray:
        rows = [(*row, 1) for row in self.env.sort_rows(observation)]
        rows += [(0, 0, 0, 0)] * self._slot_count
        return np.array(rows[: self._slot_count], np.float32).ravel()
