"""A race through traffic, simulated in track coordinates: distance along it and lateral offset."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete

from benchmarks.games.base import Game, clamp, make_array, make_box

STEP_SECONDS = 0.1  # Seconds.
HALF_WIDTH = 7  # Metres.
MAX_SPEED = 60  # Metres per second.
GRIP = 20  # Lateral acceleration, in metres per second squared.
MAX_CURVATURE = 0.024  # Radians per metre; positive is left.
LOOKAHEAD_DISTANCES = (0, 20, 40, 70)
CAR_LENGTH, CAR_WIDTH = 4.5, 2
OPPONENT_COUNT = 3


@dataclass(slots=True)
class Opponent:
    gap: float  # Metres ahead of the player.
    offset: float
    speed: float


class Racer(Game):
    """Overtake slower opponents on a winding track, with a nitro tank that refills slowly.

    Rewards: 0.1 per metre, 5 per overtake, -5 per collision and -20 for leaving the track, which
    terminates the episode. Grip limits the yaw rate, so tight corners need the brake.
    """

    BRAKE, COAST, ACCELERATE = range(3)
    observation_space = make_box(
        (0, MAX_SPEED),
        (-HALF_WIDTH, HALF_WIDTH),  # Lateral offset; positive is left.
        (-90, 90),  # Heading relative to the track, in degrees.
        (0, 100),  # Nitro.
        *[(-MAX_CURVATURE, MAX_CURVATURE)] * len(LOOKAHEAD_DISTANCES),
        # Gap, relative offset and relative speed of each opponent, in track order.
        *[(-10, 150), (-12, 12), (-MAX_SPEED, MAX_SPEED)] * OPPONENT_COUNT,
    )
    action_space = Dict(nitro=Discrete(2), pedal=Discrete(3), steer=make_box((-1, 1)))
    time_limit = 400

    def reset_state(self) -> None:
        self.phases = [self.rng.uniform(0, math.tau) for _ in range(2)]  # A new track.
        self.distance, self.offset = 0.0, self.rng.uniform(-3, 3)
        self.heading, self.speed, self.nitro = 0.0, 10.0, 50.0
        self.opponents = [self._spawn_opponent(30 * (index + 1)) for index in range(OPPONENT_COUNT)]

    def _spawn_opponent(self, gap: float) -> Opponent:
        return Opponent(gap, self.rng.uniform(-5, 5), self.rng.uniform(14, 22))

    def _get_curvature(self, distance: float) -> float:
        long_wave = math.sin(distance / 70 + self.phases[0])
        short_wave = math.sin(distance / 31 + self.phases[1])
        return MAX_CURVATURE * (0.6 * long_wave + 0.4 * short_wave)

    def apply_action(self, action: dict[str, Any]) -> tuple[float, bool]:
        acceleration = (-20, 0, 10)[action["pedal"]] - 0.25 * self.speed
        if action["nitro"] and self.nitro >= 4:
            acceleration, self.nitro = acceleration + 15, self.nitro - 4
        else:
            self.nitro = min(self.nitro + 0.5, 100)
        self.speed = clamp(self.speed + STEP_SECONDS * acceleration, 0, MAX_SPEED)
        max_yaw_rate = min(self.speed / 10, GRIP / max(self.speed, 1))
        progress = STEP_SECONDS * self.speed * math.cos(self.heading)
        self.heading += STEP_SECONDS * max_yaw_rate * clamp(action["steer"][0])
        self.heading -= progress * self._get_curvature(self.distance)
        self.heading = clamp(self.heading, -math.pi / 2, math.pi / 2)
        self.distance += progress
        self.offset += STEP_SECONDS * self.speed * math.sin(self.heading)
        if abs(self.offset) > HALF_WIDTH:
            self.offset = math.copysign(HALF_WIDTH, self.offset)
            return -20, True
        return 0.1 * progress + self._move_opponents(progress), False

    def _move_opponents(self, progress: float) -> float:
        reward = 0
        for index, opponent in enumerate(self.opponents):
            opponent.gap = min(opponent.gap + STEP_SECONDS * opponent.speed - progress, 150)
            if abs(opponent.gap) < CAR_LENGTH and abs(opponent.offset - self.offset) < CAR_WIDTH:
                reward -= 5
                self.speed, opponent.gap = 0.5 * min(self.speed, opponent.speed), CAR_LENGTH
            elif opponent.gap < -CAR_LENGTH:
                reward += 5
                self.opponents[index] = self._spawn_opponent(self.rng.uniform(80, 140))
        self.opponents.sort(key=lambda opponent: opponent.gap)
        return reward

    def get_observation(self) -> np.ndarray:
        values = [self.speed, self.offset, math.degrees(self.heading), self.nitro]
        values += [self._get_curvature(self.distance + ahead) for ahead in LOOKAHEAD_DISTANCES]
        for opponent in self.opponents:
            values += (opponent.gap, opponent.offset - self.offset, opponent.speed - self.speed)
        return make_array(*values)

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> dict[str, Any]:
        speed, offset, heading, _, *curvatures = obs[:8].tolist()
        blocked_offsets = [
            offset + relative_offset
            for gap, relative_offset, relative_speed in obs[8:].reshape(-1, 3).tolist()
            if gap < 10 - 2 * min(relative_speed, 0)
        ]

        def compute_lane_cost(lane: float) -> float:
            overlap = sum(max(3.2 - abs(lane - blocked), 0) for blocked in blocked_offsets)
            return 10 * overlap + abs(lane - offset) + 0.5 * abs(lane)

        lane = min(range(-5, 6), key=compute_lane_cost)
        target_heading = clamp(1.5 * (lane - offset) / max(speed, 5), -0.3, 0.3)
        yaw_rate = speed * curvatures[0] + 5 * (target_heading - math.radians(heading))
        safe_speed = min(
            math.sqrt(0.85 * GRIP / max(abs(curvature), 1e-3) + 15 * ahead)
            for curvature, ahead in zip(curvatures, LOOKAHEAD_DISTANCES, strict=True)
        )
        margin = safe_speed - speed
        pedal = Racer.ACCELERATE if margin > 0 else Racer.COAST if margin > -2 else Racer.BRAKE
        steer = make_array(clamp(yaw_rate * max(speed, 10) / GRIP))
        return {"nitro": int(margin > 5), "pedal": pedal, "steer": steer}
