"""A racing game observed through ray-cast distance sensors."""

import cmath
import math

import numpy as np

from benchmarks.games.base import Game, clamp, make_array, make_box

RAY_RANGE = 40  # Metres.
HALF_WIDTH = 9
MAX_SPEED = 4  # Metres per step.


def compute_track_radius(angle: float) -> float:
    """Return the centerline's distance from the origin. The curves differ and turn both ways."""
    return 70 + 14 * math.sin(3 * angle) + 7 * math.cos(2 * angle + 1)


def _compute_boundary(side: int) -> np.ndarray:
    angles = np.linspace(0, math.tau, 73)
    return np.array(
        [cmath.rect(compute_track_radius(theta) + side * HALF_WIDTH, theta) for theta in angles]
    )


class Driver(Game):
    """Drive around a circuit. The reward is about 1 per metre; a crash terminates with -20.

    Grip limits the yaw rate at speed, so curves need braking.
    """

    action_space = make_box((-1, 1), (-1, 1))  # Steer (left is positive) and throttle.

    def __init__(self, ray_count: int = 16) -> None:
        # Ray distances from right to left, then the speed.
        self.observation_space = make_box(*[(0, RAY_RANGE)] * ray_count, (0, MAX_SPEED))
        super().__init__()
        ray_angles = np.linspace(-math.pi / 2, math.pi / 2, ray_count)
        self.ray_directions = np.exp(1j * ray_angles)[:, None]
        boundaries = np.stack([_compute_boundary(-1), _compute_boundary(1)])
        self.segment_starts = boundaries[:, :-1].ravel()
        self.segment_vectors = np.diff(boundaries).ravel()

    def reset_state(self) -> None:
        angle = self.rng.uniform(0, math.tau)
        self.car, next_point = (
            cmath.rect(compute_track_radius(theta), theta) for theta in (angle, angle + 0.01)
        )
        self.heading, self.speed = cmath.phase(next_point - self.car), 0.0

    def apply_action(self, action: np.ndarray) -> tuple[float, bool]:
        self.speed = clamp(self.speed + 0.3 * clamp(action[1]), 0, MAX_SPEED)
        max_yaw = min(self.speed / 8, 0.35 / max(self.speed, 1))  # Radians per step.
        self.heading += max_yaw * clamp(action[0])
        previous_position, self.car = self.car, self.car + cmath.rect(self.speed, self.heading)
        if abs(abs(self.car) - compute_track_radius(cmath.phase(self.car))) > HALF_WIDTH - 1:
            return -20, True
        return 70 * cmath.phase(self.car / previous_position), False

    def get_observation(self) -> np.ndarray:
        segment_starts = self.segment_starts - self.car
        is_near = abs(segment_starts) < RAY_RANGE + 10  # No segment is longer than 10 m.
        # Rotate each ray onto the x-axis, and find the boundary segments that cross it.
        rotation = (self.ray_directions * cmath.rect(1, self.heading)).conj()
        starts = rotation * segment_starts[is_near]
        vectors = rotation * self.segment_vectors[is_near]
        crosses = (starts.imag < 0) != (starts.imag + vectors.imag < 0)
        y_extents = np.where(crosses, vectors.imag, 1)
        intersections = starts.real - vectors.real * starts.imag / y_extents
        distances = intersections.min(
            axis=1, where=crosses & (intersections >= 0), initial=RAY_RANGE
        )
        return make_array(*distances.tolist(), self.speed)

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> np.ndarray:
        rays, speed = obs[:-1], obs[-1]
        open_direction = np.average(np.linspace(-1, 1, len(rays)), weights=rays**2)
        safe_speed = 1.2 + rays[len(rays) // 2] / 14
        return make_array(clamp(8 * open_direction), clamp(3 * (safe_speed - speed)))
