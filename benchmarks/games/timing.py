"""Timing games. Lengths are in pixels, and the y-axis points up."""

import numpy as np
from gymnasium.spaces import Discrete

from benchmarks.games.base import Game, clamp, make_array, make_box


class Flappy(Game):
    """Fly through gaps in pipes, with reward 1 each. A collision terminates with -1."""

    # Height and vertical velocity; the distance to the next pipe and the height of its gap.
    observation_space = make_box((0, 400), (-30, 18), (0, 200), (120, 280))
    action_space = Discrete(2)

    def reset_state(self) -> None:
        self.height, self.vertical_velocity = 200.0, 0.0
        self._spawn_pipe()

    def _spawn_pipe(self) -> None:
        self.distance, self.gap_height = 200, self.rng.uniform(120, 280)

    def apply_action(self, action: int) -> tuple[float, bool]:
        self.vertical_velocity = 18 if action else max(self.vertical_velocity - 4, -30)
        self.height = clamp(self.height + self.vertical_velocity, 0, 400)
        self.distance -= 10
        has_hit_pipe = self.distance <= 30 and abs(self.height - self.gap_height) > 50
        if has_hit_pipe or self.height in (0, 400):
            return -1, True
        if self.distance == 0:
            self._spawn_pipe()
            return 1, False
        return 0, False

    def get_observation(self) -> np.ndarray:
        return make_array(self.height, self.vertical_velocity, self.distance, self.gap_height)

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> int:
        height, vertical_velocity, _, gap_height = obs
        return int(height + vertical_velocity < gap_height - 30)


class Catch(Game):
    """Move a paddle with inertia under bouncing balls: reward 1 for a catch, -1 for a miss."""

    FALL_SPEED = 12
    # The paddle and its speed; the ball's x, height and horizontal velocity.
    observation_space = make_box((0, 320), (-24, 24), (0, 320), (0, 240), (-10, 10))
    action_space = Discrete(3)  # Push left, coast, push right.

    def reset_state(self) -> None:
        self.paddle, self.speed = 160.0, 0.0
        self._spawn_ball()

    def _spawn_ball(self) -> None:
        self.ball, self.height = self.rng.uniform(0, 320), 240
        self.ball_velocity = self.rng.uniform(-10, 10)

    def apply_action(self, action: int) -> tuple[float, bool]:
        self.speed = 0.75 * self.speed + 6 * (int(action) - 1)
        self.paddle = clamp(self.paddle + self.speed, 0, 320)
        if not 0 <= self.ball + self.ball_velocity <= 320:
            self.ball_velocity = -self.ball_velocity
        self.ball += self.ball_velocity
        self.height -= self.FALL_SPEED
        if self.height > 0:
            return 0, False
        is_caught = abs(self.ball - self.paddle) < 28
        self._spawn_ball()
        return (1 if is_caught else -1), False

    def get_observation(self) -> np.ndarray:
        return make_array(self.paddle, self.speed, self.ball, self.height, self.ball_velocity)

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> int:
        paddle, speed, ball, height, ball_velocity = obs
        landing_x = 320 - abs(320 - abs(ball + ball_velocity * height / Catch.FALL_SPEED))
        error = landing_x - paddle - 3 * speed
        return 1 if abs(error) < 12 else 2 if error > 0 else 0
