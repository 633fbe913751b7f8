"""Fireflies learn to reach a lantern and avoid webs: python fireflies.py"""

import math
from collections import deque
from pathlib import Path

import numpy as np
import pygame
from view import View

import verve_py as verve

WORLD_SIZE = np.array([960, 540])
LANTERN, GOAL_RADIUS = np.array([480, 270]), 45
WEBS = np.array([(230, 370, 70), (300, 120, 60), (690, 150, 70), (740, 410, 60)])  # x, y, radius
FLY_COUNT, SPEED, EPISODE_SECONDS, FPS = 48, 220, 7, 60
DIRECTIONS = np.array([(math.cos(angle), math.sin(angle)) for angle in np.arange(8) * math.pi / 4])
SAVE_PATH = Path("fireflies.xml")


def compute_web_distances(positions):
    """Return each position's distance to the nearest web's edge, which is negative inside it."""
    return (np.linalg.norm(positions[:, None] - WEBS[:, :2], axis=2) - WEBS[:, 2]).min(axis=1)


GRID = np.mgrid[20 : WORLD_SIZE[0] : 20, 20 : WORLD_SIZE[1] : 20].reshape(2, -1).T
SPAWN_POINTS = GRID[
    (compute_web_distances(GRID) > 25) & (np.linalg.norm(GRID - LANTERN, axis=1) > 150)
]


def create_agent(seed=None):
    sensors = {"x": verve.Continuous(0, WORLD_SIZE[0]), "y": verve.Continuous(0, WORLD_SIZE[1])}
    return verve.Agent(sensors, actions=len(DIRECTIONS), seed=seed)


class Game:
    def __init__(self, seed=None):
        self.rng = np.random.default_rng(seed)
        self.view = View(WORLD_SIZE, LANTERN, WEBS)
        self.view.show_message("Compiling the agent. The first time takes about 20 seconds.")
        self.set_agent(create_agent(seed))

    def set_agent(self, agent):
        self.agent, self.crowd = agent, verve.Crowd(agent, FLY_COUNT)
        agent.imagine(LANTERN)  # The first call compiles.
        self.positions = self.sample_spawn_positions()
        self.ages = self.rng.uniform(0, EPISODE_SECONDS, FLY_COUNT)
        self.actions = self.crowd.update(self.positions)
        self.successes = deque(maxlen=100)  # Whether each recent episode reached the lantern.

    def sample_spawn_positions(self):
        return self.rng.choice(SPAWN_POINTS, FLY_COUNT) + self.rng.uniform(-10, 10, (FLY_COUNT, 2))

    def step_simulation(self, dt):
        moved = np.clip(self.positions + DIRECTIONS[self.actions] * SPEED * dt, 0, WORLD_SIZE)
        distances = np.linalg.norm(moved - LANTERN, axis=1)
        at_goal, in_web = distances < GOAL_RADIUS, compute_web_distances(moved) < 0
        timed_out = self.ages > EPISODE_SECONDS
        distance_penalties = distances / 1000 * dt
        ended = at_goal | in_web | timed_out
        self.positions = np.where(ended[:, None], self.sample_spawn_positions(), moved)
        self.ages = np.where(ended, 0, self.ages + dt)
        self.actions = self.crowd.update(
            self.positions,
            rewards=1.0 * at_goal - in_web - distance_penalties,
            terminated=at_goal | in_web,
            truncated=timed_out,
            final_observations=moved,  # Fireflies whose episodes ended have already respawned.
            dt=dt,
        )
        self.successes.extend(at_goal[ended])

    def handle_key(self, key):
        try:
            if key == pygame.K_s:
                self.agent.save(SAVE_PATH)
                self.view.status = f"Saved {SAVE_PATH}"
            elif key == pygame.K_l:
                self.set_agent(load_agent(template=self.agent))
                self.view.status = f"Loaded {SAVE_PATH}"
            elif key == pygame.K_n:
                self.set_agent(create_agent())
                self.view.status = "Created a new agent"
            elif key == pygame.K_o:
                self.view.show_overlay = not self.view.show_overlay
        except (OSError, ValueError) as error:
            self.view.status = str(error)

    def run_frame(self, dt):
        """Handle events, step the simulation and draw. Return False once the player quits."""
        for event in pygame.event.get():
            key = event.key if event.type == pygame.KEYDOWN else None
            if event.type == pygame.QUIT or key == pygame.K_ESCAPE:
                return False
            self.handle_key(key)
        self.step_simulation(dt)
        self.view.draw_frame(self.agent, self.positions, self.successes)
        return True


def load_agent(template):
    agent = verve.Agent.load(SAVE_PATH)
    if (agent.sensors, agent.actions) != (template.sensors, template.actions):
        raise ValueError(f"{SAVE_PATH} has different sensors or actions.")
    return agent


if __name__ == "__main__":
    pygame.init()
    game, clock = Game(), pygame.Clock()
    while game.run_frame(1 / FPS):
        clock.tick(FPS)
