"""Draws the game, with an overlay of the agent's state values, uncertainty and model rollouts."""

import itertools
import math
from collections import deque

import numpy as np
import pygame

CELL_SIZE, CELLS_PER_FRAME, ROLLOUT_COUNT = 30, 5, 6
BACKGROUND_COLOR, UNCERTAINTY_COLOR = np.array([(9, 14, 30), (66, 80, 116)])
HIGH_VALUE_COLOR, LOW_VALUE_COLOR = np.array([(125, 72, 22), (95, 15, 70)])
FLY_COLOR, ROLLOUT_COLOR = (215, 255, 120), (110, 225, 255)
HINT_COLOR, TEXT_COLOR = (150, 150, 185), (225, 230, 240)


class View:
    def __init__(self, size, lantern, webs):
        pygame.display.set_caption("Fireflies")
        self.screen = pygame.display.set_mode((size[0], size[1] + 52))
        self.font, self.status, self.show_overlay = pygame.Font(None, 22), "", True
        self.scenery, self.fly_sprite = (
            render_scenery(size, lantern, webs),
            render_glow(13, FLY_COLOR),
        )
        self.background, self.trails = pygame.Surface(size), deque(maxlen=14)
        self.heatmap = np.full((*size // CELL_SIZE, 3), UNCERTAINTY_COLOR, float)
        self.cells = itertools.cycle(np.array([*np.ndindex(*size // CELL_SIZE)]))
        self.rollouts, self.frame_count = [[]] * ROLLOUT_COUNT, 0

    def show_message(self, text):
        pygame.event.pump()
        self.screen.fill(BACKGROUND_COLOR)
        self.draw_text(text, center=self.screen.get_rect().center)
        pygame.display.flip()

    def draw_frame(self, agent, positions, successes):
        if self.show_overlay:
            self.update_overlay(agent, positions)
        if self.frame_count % 10 == 0:
            self.render_background()
        self.frame_count += 1
        self.screen.blit(self.background)
        self.draw_flies(positions)
        if self.show_overlay:
            self.draw_rollouts()
        self.draw_status_bar(successes)
        pygame.display.flip()

    def update_overlay(self, agent, positions):
        """Query a few cells and one rollout per frame, so that the overlay never drops a frame."""
        for cell in itertools.islice(self.cells, CELLS_PER_FRAME):
            position = (cell + 0.5) * CELL_SIZE
            value = np.clip(agent.value(position), -1, 1)
            uncertainty = agent.imagine(position)[0].uncertainty
            tint = HIGH_VALUE_COLOR * value**2 if value > 0 else LOW_VALUE_COLOR * -value
            color = BACKGROUND_COLOR + tint
            self.heatmap[tuple(cell)] = color + (UNCERTAINTY_COLOR - color) * uncertainty
        fly_index = self.frame_count % ROLLOUT_COUNT
        steps = agent.imagine(positions[fly_index])
        self.rollouts[fly_index] = [
            positions[fly_index],
            *((step.obs["x"], step.obs["y"]) for step in steps),
        ]

    def render_background(self):
        if self.show_overlay:
            heatmap_surface = pygame.surfarray.make_surface(self.heatmap).convert()
            pygame.transform.smoothscale(heatmap_surface, self.background.size, self.background)
        else:
            self.background.fill(BACKGROUND_COLOR)
        self.background.blit(self.scenery, special_flags=pygame.BLEND_RGB_ADD)

    def draw_flies(self, positions):
        self.trails.append(positions)
        for trail in np.stack([*self.trails, positions], axis=1):
            if math.dist(trail[0], trail[-1]) < 55:  # A longer trail spans a respawn.
                pygame.draw.aalines(self.screen, (130, 160, 80), False, trail.tolist())
        self.screen.fblits(
            [(self.fly_sprite, position) for position in (positions - 13).tolist()],
            pygame.BLEND_RGB_ADD,
        )

    def draw_rollouts(self):
        for rollout in self.rollouts:
            for point in rollout[1:]:
                pygame.draw.aacircle(self.screen, ROLLOUT_COLOR, point, 2)

    def draw_status_bar(self, successes):
        width, top = self.background.size
        self.screen.fill((5, 8, 18), (0, top, width, 52))
        self.draw_text(
            f"{sum(successes)} of the last {len(successes)} episodes reached the lantern",
            topleft=(12, top + 8),
        )
        self.draw_text(self.status, topright=(width - 12, top + 8))
        self.draw_text(
            "S save    L load    N new agent    O overlay",
            HINT_COLOR,
            topright=(width - 12, top + 30),
        )
        legend = {
            "high value": HIGH_VALUE_COLOR + 100,
            "low value": LOW_VALUE_COLOR + 100,
            "uncertain": UNCERTAINTY_COLOR + 70,
            "imagined": ROLLOUT_COLOR,
        }
        for index, (label, color) in enumerate(legend.items()):
            pygame.draw.aacircle(self.screen, color, (18 + 112 * index, top + 37), 5)
            self.draw_text(label, color, topleft=(28 + 112 * index, top + 30))

    def draw_text(self, text, color=TEXT_COLOR, **anchor):
        image = self.font.render(text, True, color)
        self.screen.blit(image, image.get_rect(**anchor))


def render_glow(radius, color):
    """Return a radial gradient for additive blending."""
    distance = np.hypot(*np.mgrid[-1 : 1 : radius * 2j, -1 : 1 : radius * 2j])
    pixels = 1.6 * np.clip(1 - distance, 0, 1)[..., None] ** 3 * color
    return pygame.surfarray.make_surface(pixels.clip(0, 255)).convert()


def render_scenery(size, lantern, webs):
    layer = pygame.Surface(size)
    for x, y, radius in webs:
        center = pygame.Vector2(x, y)
        spokes = [pygame.Vector2(radius, 0).rotate(x + 30 * index) for index in range(12)]
        for spoke in spokes:
            pygame.draw.aaline(layer, (80, 80, 105), center, center + spoke)
        for fraction in np.linspace(0.2, 1, 5):
            pygame.draw.aalines(
                layer, (105, 105, 135), True, [center + spoke * fraction for spoke in spokes]
            )
    x, y = lantern
    layer.blit(render_glow(110, (255, 190, 90)), lantern - 110, special_flags=pygame.BLEND_RGB_ADD)
    pygame.draw.line(layer, (90, 85, 90), (x, 0), lantern, 2)
    pygame.draw.rect(layer, (255, 240, 200), (x - 15, y - 20, 30, 40), border_radius=9)
    for rim in (y - 24, y + 18):
        pygame.draw.rect(layer, (30, 5, 0), (x - 13, rim, 26, 6), border_radius=3)
    return layer
