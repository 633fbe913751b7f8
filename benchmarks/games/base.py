"""The base classes of the benchmark environments, and 2D geometry functions.

Positions and velocities are complex numbers, which keeps a step short and fast.
"""

import cmath
import copy
import math
import random
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

DIRECTIONS = (1, 1j, -1, -1j)  # East, north, west, south.


class BaseEnv(gym.Env[Any, Any]):
    """A Gymnasium environment with seeding and a time limit.

    A subclass defines both spaces, `reset_state`, `apply_action` and `get_observation`.
    """

    time_limit = 300

    def __init__(self) -> None:
        # A space owns the random generator of `sample`, so each instance needs a copy.
        self.observation_space = copy.deepcopy(self.observation_space)
        self.action_space = copy.deepcopy(self.action_space)

    def reset_state(self) -> None:
        """Sample the initial state, using only `self.rng`."""

    def apply_action(self, action: Any) -> tuple[float, bool]:
        """Simulate one step. Return (reward, terminated)."""
        raise NotImplementedError

    def get_observation(self) -> Any:
        raise NotImplementedError

    def get_info(self) -> dict[str, Any]:
        return {}

    def is_time_limit_reached(self) -> bool:
        return self.step_count >= self.time_limit

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # The standard library draws single numbers several times faster than NumPy.
        self.rng = random.Random(int(self.np_random.integers(2**63)))
        self.step_count = 0
        self.reset_state()
        return self.get_observation(), self.get_info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, terminated = self.apply_action(action)
        self.step_count += 1
        truncated = not terminated and self.is_time_limit_reached()
        return self.get_observation(), float(reward), terminated, truncated, self.get_info()

    def sample_position(self, size: float) -> complex:
        """Return a uniform random point in the square from the origin to (size, size)."""
        return complex(self.rng.uniform(0, size), self.rng.uniform(0, size))

    def sample_offset(self, min_length: float, max_length: float) -> complex:
        """Return a vector with a uniform random length and direction."""
        return cmath.rect(self.rng.uniform(min_length, max_length), self.rng.uniform(0, math.tau))


class Game(BaseEnv):
    """An environment with a scripted baseline policy."""

    @staticmethod
    def get_scripted_action(obs: Any) -> Any:
        """Return the baseline policy's action, computed from `obs` alone."""
        raise NotImplementedError


def evaluate_policy(
    env: gym.Env, policy: Callable[[Any], Any] | None, episode_count: int = 100
) -> float:
    """Return the mean return over seeds 0, 1, ... `policy=None` samples unmasked actions."""
    env.action_space.seed(0)
    total_reward = 0.0
    for seed in range(episode_count):
        obs, info = env.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            action = policy(obs) if policy else env.action_space.sample(info.get("action_mask"))
            obs, reward, terminated, truncated, info = env.step(action)
            total_reward += float(reward)
    return total_reward / episode_count


def make_box(*ranges: tuple[float, float]) -> gym.spaces.Box:
    """Return a `Box` with one dimension for each (low, high)."""
    low, high = np.array(ranges, np.float32).T
    return gym.spaces.Box(low, high)


def make_array(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def to_xy(point: complex) -> tuple[float, float]:
    return point.real, point.imag


def clamp(value: float, low: float = -1.0, high: float = 1.0) -> float:
    return float(low if value < low else high if value > high else value)


def clamp_position(point: complex, size: float) -> complex:
    """Return the nearest point of the square from the origin to (size, size)."""
    return complex(clamp(point.real, 0, size), clamp(point.imag, 0, size))


def normalize_vector(offset: complex) -> complex:
    return offset / abs(offset) if offset else 0j


def action_to_vector(action: np.ndarray) -> complex:
    """Return a two-axis action as a vector, with each axis clamped to [-1, 1]."""
    return complex(clamp(action[0]), clamp(action[1]))


def get_direction_index(offset: complex) -> int:
    """Return the index of the entry of `DIRECTIONS` that is closest to `offset` in angle."""
    return round(cmath.phase(offset) / (math.pi / 2)) % 4


def compute_bearing(offset: complex, heading: float) -> float:
    """Return the counterclockwise angle from `heading` to `offset`, in degrees."""
    return math.remainder(math.degrees(cmath.phase(offset)) - heading, 360)


def polar_to_vector(heading: float, distance: float) -> complex:
    return cmath.rect(distance, math.radians(heading))
