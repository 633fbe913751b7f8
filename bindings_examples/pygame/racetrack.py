"""Steer a car with the keyboard, let go, and it carries on: python racetrack.py"""

import math

import numpy as np
import pygame
from racetrack_view import View

import verve_py as verve

WORLD_SIZE = np.array([960, 540])
SPEED, HALF_WIDTH, GATE_COUNT, FPS = 200, 52, 12, 60
LOOKAHEAD_POINTS = 15
DIRECTIONS = np.array([(math.cos(angle), math.sin(angle)) for angle in np.arange(8) * math.pi / 4])
KEYS_BY_VECTOR = {
    (1, 0): {pygame.K_RIGHT, pygame.K_d},
    (0, 1): {pygame.K_DOWN, pygame.K_s},
    (-1, 0): {pygame.K_LEFT, pygame.K_a},
    (0, -1): {pygame.K_UP, pygame.K_w},
}


def create_center_line(point_count=360):
    """Return the points of a closed curve, in clockwise order on the screen."""
    angles = np.linspace(0, 2 * math.pi, point_count, endpoint=False)
    radii = 1 + 0.28 * np.cos(2 * angles) + 0.2 * np.sin(3 * angles + 0.4)
    points = radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    margin = HALF_WIDTH + 24
    return margin + (points - points.min(axis=0)) / np.ptp(points, axis=0) * (
        WORLD_SIZE - 2 * margin
    )


CENTER_LINE = create_center_line()


def locate_on_track(position):
    """Return the index of the nearest point of the centre line, and the distance to it."""
    distances = np.linalg.norm(CENTER_LINE - position, axis=1)
    return distances.argmin(), distances.min()


def observe_track(position):
    """Return the offset from `position` to a point of the centre line ahead."""
    index, _ = locate_on_track(position)
    return CENTER_LINE[(index + LOOKAHEAD_POINTS) % len(CENTER_LINE)] - position


def create_agent(seed=None):
    sensors = {"dx": verve.Continuous(), "dy": verve.Continuous()}
    return verve.Agent(sensors, actions=len(DIRECTIONS), seed=seed)


class Score:
    """The totals of one driver."""

    def __init__(self):
        self.seconds, self.laps, self.crash_count = 0.0, 0.0, 0


class Game:
    def __init__(self, seed=None):
        self.view = View(WORLD_SIZE, CENTER_LINE, HALF_WIDTH, GATE_COUNT)
        self.view.show_message("Compiling the agent. The first time takes about 30 seconds.")
        self.pressed_keys = set()
        self.restart_game(seed)
        # Otherwise the game would freeze on its second frame, and on the first key press.
        while not (pygame.event.peek(pygame.QUIT) or self.agent.wait_until_ready(1 / FPS)):
            pass

    def restart_game(self, seed=None):
        self.agent, self.position, self.sector = create_agent(seed), CENTER_LINE[0], 0
        self.action, self.driver = self.agent.update(observe_track(self.position)), "agent"
        self.scores = {"player": Score(), "agent": Score()}

    def get_player_action(self):
        """Return the direction of the pressed keys, or None if they give none."""
        vectors = [vector for vector, keys in KEYS_BY_VECTOR.items() if keys & self.pressed_keys]
        total = np.sum(vectors, axis=0)
        return (DIRECTIONS @ total).argmax() if total.any() else None

    def step_simulation(self, dt):
        player_action = self.get_player_action()
        self.driver = "agent" if player_action is None else "player"
        if player_action is not None:
            self.action = player_action
            self.agent.override_action(player_action, demonstration=True)

        self.position = self.position + DIRECTIONS[self.action] * SPEED * dt
        index, distance = locate_on_track(self.position)
        sector, crashed = index * GATE_COUNT // len(CENTER_LINE), distance > HALF_WIDTH
        gates_passed = (sector - self.sector + 1) % GATE_COUNT - 1  # -1 in the wrong direction.
        self.sector, reward = sector, gates_passed - int(crashed)
        observation = observe_track(self.position)
        self.action = self.agent.update(observation, reward, terminated=crashed, dt=dt)
        if crashed:
            self.position = CENTER_LINE[index]
            self.action = self.agent.update(observe_track(self.position))

        score = self.scores[self.driver]
        score.seconds += dt
        score.laps += gates_passed / GATE_COUNT
        score.crash_count += crashed

    def handle_events(self):
        """Return False once the player quits."""
        for event in pygame.event.get():
            key = event.key if event.type == pygame.KEYDOWN else None
            if event.type == pygame.QUIT or key == pygame.K_ESCAPE:
                return False
            if key == pygame.K_n:
                self.restart_game()
            elif key is not None:
                self.pressed_keys.add(key)
            elif event.type == pygame.KEYUP:
                self.pressed_keys.discard(event.key)
        return True

    def draw_frame(self):
        self.view.draw_frame(self.position, DIRECTIONS[self.action], self.driver, self.scores)


if __name__ == "__main__":
    pygame.init()
    game, clock = Game(), pygame.Clock()
    while game.handle_events():
        game.step_simulation(1 / FPS)
        game.draw_frame()
        clock.tick(FPS)
