"""Pendulum-v1's dynamics at any frame rate, with a reversible torque."""

import math
from typing import Any

import numpy as np

from benchmarks.games.base import BaseEnv, clamp, make_array, make_box

STANDARD_DT = 0.05
EPISODE_SECONDS = 10
EPSILON = 1e-9


class Pendulum(BaseEnv):
    """Swing up and balance for 10 s. At 20 Hz, a step equals that of Pendulum-v1.

    A frame lasts 1 / `hz`, times a uniform factor in 1 +/- `jitter`, and `info["dt"]` is the
    duration of the last frame. Rewards scale with it, so returns are comparable across rates.
    """

    observation_space = make_box((-1, 1), (-1, 1), (-8, 8))  # Cosine, sine and angular velocity.
    action_space = make_box((-2, 2))

    def __init__(self, hz: float = 20, jitter: float = 0.0) -> None:
        super().__init__()
        self.period, self.jitter = 1 / hz, jitter
        self.motor_sign = 1
        self.forced_dt: float | None = None

    def reverse_torque(self) -> None:
        """Negate the torque, for this episode and later ones."""
        self.motor_sign *= -1

    def set_next_dt(self, seconds: float) -> None:
        """Override the next frame's duration with `seconds`, which may be 0."""
        self.forced_dt = seconds

    def reset_state(self) -> None:
        self.angle = self.rng.uniform(-math.pi, math.pi)
        self.angular_velocity = self.rng.uniform(-1, 1)
        self.dt, self.elapsed = self.period, 0.0

    def apply_action(self, action: np.ndarray) -> tuple[float, bool]:
        sampled_dt = self.period * (1 + self.jitter * self.rng.uniform(-1, 1))
        self.dt, self.forced_dt = sampled_dt if self.forced_dt is None else self.forced_dt, None
        self.elapsed += self.dt
        torque, cost = self.motor_sign * clamp(action[0], -2, 2), 0.0
        # Long frames are split, as a game engine would, to keep the integration stable.
        substep_count = math.ceil(self.dt / STANDARD_DT - EPSILON)
        for _ in range(substep_count):
            dt, wrapped_angle = self.dt / substep_count, math.remainder(self.angle, math.tau)
            cost += (
                (wrapped_angle**2 + 0.1 * self.angular_velocity**2 + 0.001 * torque**2)
                * dt
                / STANDARD_DT
            )
            self.angular_velocity = clamp(
                self.angular_velocity + (15 * math.sin(wrapped_angle) + 3 * torque) * dt, -8, 8
            )
            self.angle += self.angular_velocity * dt
        return -cost, False

    def get_observation(self) -> np.ndarray:
        return make_array(math.cos(self.angle), math.sin(self.angle), self.angular_velocity)

    def get_info(self) -> dict[str, Any]:
        return {"dt": self.dt}

    def is_time_limit_reached(self) -> bool:
        return self.elapsed >= EPISODE_SECONDS - EPSILON


class StallingPendulum(Pendulum):
    """Each episode has two frames with dt = 0, and one with dt = 5 s during which physics pause."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.step_count in (20, 40):
            self.set_next_dt(0)
        *result, info = super().step(action)
        return *result, {"dt": 5.0} if self.step_count == 60 else info
