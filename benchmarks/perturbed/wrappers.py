"""Wrappers that perturb the observations, rewards or actions of an environment."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import numpy.typing as npt
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward


def _declare_range(env: gym.Env, low: npt.ArrayLike, high: npt.ArrayLike) -> gym.Env:
    space = Box(np.float32(low), np.float32(high), env.observation_space.shape)
    return TransformObservation(env, lambda obs: obs, space)


def declare_unbounded_range(env: gym.Env) -> gym.Env:
    return _declare_range(env, -np.inf, np.inf)


def declare_wide_range(env: gym.Env) -> gym.Env:
    """Declare [-1e6, 1e6] for every sensor."""
    return _declare_range(env, -1e6, 1e6)


def declare_narrow_range(env: gym.Env) -> gym.Env:
    """Declare a quarter of each range ([-1, 1] if unbounded), so that observations exceed it."""
    space = env.observation_space
    low, high = np.nan_to_num([space.low, space.high], neginf=-1, posinf=1)
    midpoint, half_width = (low + high) / 2, (high - low) / 8
    return _declare_range(env, midpoint - half_width, midpoint + half_width)


def offset_observations(env: gym.Env, offset: float = 1e6) -> gym.Env:
    """Add `offset` to observations and bounds in float64. Near 1e6, float32 resolves only 1/16."""

    def add_offset(values: np.ndarray) -> np.ndarray:
        return values.astype(np.float64) + offset

    space = env.observation_space
    offset_space = Box(add_offset(space.low), add_offset(space.high), dtype=np.float64)
    return TransformObservation(env, add_offset, offset_space)


def scale_rewards(env: gym.Env, factor: float) -> gym.Env:
    return TransformReward(env, lambda reward: factor * float(reward))


def discretize_torque(pendulum: gym.Env) -> gym.Env:
    """Map actions 0, 1 and 2 to torques -2, 0 and 2."""
    torques = np.array([[-2], [0], [2]], np.float32)
    return TransformAction(pendulum, lambda action: torques[action], Discrete(3))


class NoiseSensors(gym.ObservationWrapper):
    """Append `count` sensors of standard normal AR(1) noise, resampled at each reset.

    `persistence` is the lag-1 autocorrelation: 0 is white noise, and 0.99 drifts over about 100
    steps, which resembles a state variable.
    """

    def __init__(self, env: gym.Env, count: int = 8, persistence: float = 0.0) -> None:
        super().__init__(env)
        self.count, self.persistence = count, persistence
        self.rng = np.random.default_rng()
        space, unbounded = env.observation_space, np.full(count, np.inf, np.float32)
        self.observation_space = Box(np.r_[space.low, -unbounded], np.r_[space.high, unbounded])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:
            # A separate random stream leaves the wrapped environment's episodes unchanged.
            self.rng = np.random.default_rng(seed).spawn(1)[0]
        self.noise = self.rng.standard_normal(self.count)
        return super().reset(seed=seed, options=options)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        innovation = self.rng.standard_normal(self.count)
        self.noise = self.persistence * self.noise + math.sqrt(1 - self.persistence**2) * innovation
        return np.concatenate([observation, self.noise], dtype=np.float32)


class DropActionMask(gym.Wrapper):
    """Set `info["action_mask"]` to None, so that the agent must learn which actions are invalid."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = super().reset(seed=seed, options=options)
        return obs, info | {"action_mask": None}

    def step(self, action: Any) -> Any:
        *result, info = super().step(action)
        return *result, info | {"action_mask": None}
