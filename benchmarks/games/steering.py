"""Aiming and steering games with limited turn rates. Angles are in degrees."""

from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete, Tuple

from benchmarks.games.base import (
    Game,
    clamp,
    compute_bearing,
    make_array,
    make_box,
    polar_to_vector,
)


class Boat(Game):
    """Steer a boat with yaw inertia to successive buoys.

    Each buoy gives reward 1. A distance over 100 m terminates the episode with -1.
    """

    # The buoy's bearing and distance; the yaw rate in degrees per step.
    observation_space = make_box((-180, 180), (0, 102), (-20, 20))
    action_space = make_box((-1, 1))

    def reset_state(self) -> None:
        self.heading, self.yaw_rate, self.buoy_offset = 0.0, 0.0, self.sample_offset(25, 50)

    def apply_action(self, action: np.ndarray) -> tuple[float, bool]:
        self.yaw_rate += 0.3 * (20 * clamp(action[0]) - self.yaw_rate)
        self.heading += self.yaw_rate
        self.buoy_offset -= polar_to_vector(self.heading, 2)
        if abs(self.buoy_offset) < 6:
            self.buoy_offset = self.sample_offset(25, 50)
            return 1, False
        return (-1, True) if abs(self.buoy_offset) > 100 else (0, False)

    def get_observation(self) -> np.ndarray:
        return make_array(
            compute_bearing(self.buoy_offset, self.heading), abs(self.buoy_offset), self.yaw_rate
        )

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> np.ndarray:
        return make_array(clamp((obs[0] - 2 * obs[2]) / 20))


class Turret(Game):
    """Aim ahead of an oscillating drone and fire. The reward is 10 for a hit, -1 for a miss."""

    LEAD_STEPS = 4  # A shot hits where the drone will be this many steps later.
    # The barrel's angle, the drone's angle and velocity; steps until reloaded.
    observation_space = Tuple((make_box((0, 180), (15, 165), (-3, 3)), Discrete(4)))
    action_space = Dict(fire=Discrete(2), turn=make_box((-1, 1)))
    time_limit = 200

    def reset_state(self) -> None:
        self.barrel_angle, self.reload_steps = 90.0, 0
        self._spawn_drone()

    def _spawn_drone(self) -> None:
        self.drone_angle, self.drone_velocity = self.rng.uniform(15, 165), self.rng.uniform(-3, 3)

    def apply_action(self, action: dict[str, Any]) -> tuple[float, bool]:
        reward = 0
        if self.reload_steps:
            self.reload_steps -= 1
        elif action["fire"]:
            self.reload_steps, reward = 3, -1
            if (
                abs(self.drone_angle + self.LEAD_STEPS * self.drone_velocity - self.barrel_angle)
                < 7
            ):
                reward = 10
                self._spawn_drone()
        self.barrel_angle = clamp(self.barrel_angle + 10 * clamp(action["turn"][0]), 0, 180)
        if not 15 <= self.drone_angle + self.drone_velocity <= 165:
            self.drone_velocity = -self.drone_velocity
        self.drone_angle += self.drone_velocity
        return reward, False

    def get_observation(self) -> tuple[np.ndarray, int]:
        return make_array(
            self.barrel_angle, self.drone_angle, self.drone_velocity
        ), self.reload_steps

    @staticmethod
    def get_scripted_action(obs: tuple[np.ndarray, int]) -> dict[str, Any]:
        (barrel_angle, drone_angle, drone_velocity), _ = obs
        error = drone_angle + Turret.LEAD_STEPS * drone_velocity - barrel_angle
        return {
            "fire": int(abs(error) < 6),
            "turn": make_array(clamp((error + drone_velocity) / 10)),
        }


class Tank(Game):
    """Steer, throttle and fire: drive within 25 m of a target and shoot it.

    A hit gives reward 10 and respawns the target, and a miss gives -1. A distance over 100 m
    terminates the episode with -10.
    """

    # The target's bearing and distance, and the speed; whether the gun is loaded.
    observation_space = Tuple((make_box((-180, 180), (0, 103), (-3, 3)), Discrete(2)))
    action_space = Dict(fire=Discrete(2), steer=make_box((-1, 1)), throttle=make_box((-1, 1)))

    def reset_state(self) -> None:
        self.heading, self.speed, self.is_loaded = 0.0, 0.0, True
        self.target_offset = self.sample_offset(30, 60)

    @staticmethod
    def _is_hittable(angle: float, distance: float) -> bool:
        return bool(abs(angle) < 15 and distance < 25)

    def apply_action(self, action: dict[str, Any]) -> tuple[float, bool]:
        has_fired = self.is_loaded and bool(action["fire"])
        self.is_loaded = not has_fired
        reward = -1 if has_fired else 0
        if has_fired and self._is_hittable(
            compute_bearing(self.target_offset, self.heading), abs(self.target_offset)
        ):
            reward, self.target_offset = 10, self.sample_offset(30, 60)
        self.heading += 20 * clamp(action["steer"][0])
        self.speed += 0.3 * (3 * clamp(action["throttle"][0]) - self.speed)
        self.target_offset -= polar_to_vector(self.heading, self.speed)
        return (-10, True) if abs(self.target_offset) > 100 else (reward, False)

    def get_observation(self) -> tuple[np.ndarray, int]:
        angle = compute_bearing(self.target_offset, self.heading)
        return make_array(angle, abs(self.target_offset), self.speed), int(self.is_loaded)

    @staticmethod
    def get_scripted_action(obs: tuple[np.ndarray, int]) -> dict[str, Any]:
        (angle, distance, _), _ = obs
        return {
            "fire": int(Tank._is_hittable(angle, distance)),
            "steer": make_array(clamp(angle / 20)),
            "throttle": make_array(clamp((90 - abs(angle)) / 30) if distance > 20 else 0),
        }
