"""The Gymnasium adapter for tasks."""

import math
from functools import partial
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces

from verve_py import catalog
from verve_py.core.arrays import PerHead
from verve_py.core.chance import Key, fold
from verve_py.spaces.specs import Continuous, Discrete, Spec
from verve_py.spaces.tree import ArraySpace
from verve_py.task import Task, Tick
from verve_py.xla import cpu

_MAX_RESET_ATTEMPTS = 1000


def register_environments() -> None:
    for name in catalog.names():
        gymnasium.register(f"verve/{name}-v0", f"{__name__}:TaskEnv", kwargs={"task": name})


class TaskEnv(gymnasium.Env[Any, Any]):
    """A Gymnasium environment for a `Task` or a task name, truncated at the time limit.

    Gymnasium has no zero-step episodes, so a terminal initial state is resampled.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, task: Task[Any] | str, render_mode: str | None = None, **options: Any):
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"render_mode must be 'ansi' or 'rgb_array', got {render_mode!r}.")
        if options and not isinstance(task, str):
            raise ValueError(f"Pass {', '.join(options)} to the task's constructor, not TaskEnv.")
        self.task = catalog.make(task, **options) if isinstance(task, str) else task
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": round(1 / self.task.seconds_per_step) or 1}
        self.observation_space = _make_space(dict(self.task.sensors))
        self.action_space = _make_space({"action": self.task.layout.heads[0]})
        self._state: Any = None
        self._step_count = self._episode_count = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. A `seed` also resets the episode index, and so any curriculum."""
        super().reset(seed=seed)
        episode_index = 0 if seed is not None else self._episode_count
        self._step_count, self._episode_count = 0, episode_index + 1
        for _ in range(_MAX_RESET_ATTEMPTS):
            key = self.np_random.integers(2**32, dtype=np.uint32)
            self._key = jax.device_put(key, cpu.get_device())
            self._state, time_step = _reset_task(self.task, self._key, np.int32(episode_index))
            if not time_step.terminated:
                return self._get_observation(time_step), _make_info(time_step)
        raise ValueError(f"{self.task} was terminal after each of {_MAX_RESET_ATTEMPTS} resets.")

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        encoded_action = self._encode_action(action)
        self._step_count += 1
        self._state, time_step = _step_task(
            self.task, self._key, np.int32(self._step_count), self._state, encoded_action
        )
        reward = np.asarray(time_step.reward).item()
        terminated = np.asarray(time_step.terminated).item()
        truncated = not terminated and self._step_count >= self.task.time_limit
        return (
            self._get_observation(time_step),
            reward,
            terminated,
            truncated,
            _make_info(time_step),
        )

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        state = jax.device_get(self._state)
        if self.render_mode == "ansi":
            return self.task.text(state)
        return np.array(self.task.picture(state))

    def _encode_action(self, action: Any) -> np.ndarray:
        space = self.action_space
        if isinstance(space, spaces.Box):
            encoded_action = np.asarray(action, np.float32)
            if encoded_action.size == 1 and np.isfinite(encoded_action).all():
                return np.clip(encoded_action.reshape(1), space.low, space.high)
        elif space.contains(action):
            return np.array([action], np.float32)
        raise ValueError(f"action must be in {space}, got {action!r}.")

    def _get_observation(self, time_step: Tick) -> Any:
        space, values = self.observation_space, np.asarray(time_step.observation)
        if isinstance(space, spaces.Dict):
            end_offsets = np.cumsum(
                [math.prod(subspace.shape or ()) for subspace in space.values()]
            )
            subarrays = np.split(values, end_offsets[:-1])
            return dict(zip(space, map(_convert_to_space, space.values(), subarrays), strict=True))
        return _convert_to_space(space, values)


@partial(jax.jit, static_argnums=0)
def _reset_task(task: Task[Any], key: Key, episode_index: jax.Array) -> tuple[Any, Tick]:
    return task.reset_episode(fold(key, 0), episode_index)


@partial(jax.jit, static_argnums=0)
def _step_task(
    task: Task[Any], key: Key, step_count: jax.Array, state: Any, action: PerHead
) -> tuple[Any, Tick]:
    return task.step(fold(key, step_count), state, action)


def _make_space(specs: dict[str, Spec | ArraySpace]) -> spaces.Space[Any]:
    """Return the simplest Gymnasium space for `specs`, or `Discrete(1)` if it is empty."""
    discrete_sizes = [spec.size for spec in specs.values() if isinstance(spec, Discrete)]
    continuous_specs = [spec for spec in specs.values() if isinstance(spec, Continuous)]
    image_specs = [spec for spec in specs.values() if isinstance(spec, ArraySpace)]
    if image_specs and len(specs) == 1:
        return spaces.Box(0, 255, image_specs[0].shape, np.uint8)
    if image_specs or (discrete_sizes and continuous_specs):
        return spaces.Dict([(name, _make_space({name: spec})) for name, spec in specs.items()])
    if continuous_specs:
        low = [-math.inf if spec.low is None else spec.low for spec in continuous_specs]
        high = [math.inf if spec.high is None else spec.high for spec in continuous_specs]
        return spaces.Box(np.array(low, np.float32), np.array(high, np.float32))
    return (
        spaces.MultiDiscrete(discrete_sizes)
        if len(discrete_sizes) > 1
        else spaces.Discrete(math.prod(discrete_sizes))
    )


def _convert_to_space(space: spaces.Space[Any], values: np.ndarray) -> Any:
    if isinstance(space, spaces.Discrete):
        return np.int64(values[0] if values.size else 0)
    return values.astype(space.dtype).reshape(space.shape or ())


def _make_info(time_step: Tick) -> dict[str, Any]:
    return {"action_mask": np.array(time_step.mask, np.int8)} if np.ndim(time_step.mask) else {}
