"""Draws the racetrack, with the car and its trail in the colour of whoever is driving."""

import itertools
from collections import deque

import numpy as np
import pygame

BAR_HEIGHT, TRAIL_FRAMES = 60, 420
GRASS_COLOR, ROAD_COLOR, EDGE_COLOR = (14, 34, 30), (44, 48, 62), (170, 175, 195)
BAR_COLOR, HINT_COLOR, GATE_COLOR = (5, 8, 18), (150, 150, 185), (84, 90, 112)
DRIVER_COLORS = {"player": (255, 190, 80), "agent": (110, 225, 255)}
DRIVER_NAMES = {"player": "You", "agent": "Agent"}
BANNERS = {
    "player": ("You are driving", "Let go, and the agent carries on"),
    "agent": ("The agent is driving", "Hold the arrow keys to teach it"),
}


class View:
    def __init__(self, size, center_line, half_width, gate_count):
        pygame.display.set_caption("Racetrack")
        self.screen = pygame.display.set_mode((size[0], size[1] + BAR_HEIGHT))
        self.font, self.banner_font = pygame.Font(None, 26), pygame.Font(None, 48)
        self.track = render_track(size, center_line, half_width, gate_count)
        self.banner_center, self.trail = center_line.mean(axis=0), deque(maxlen=TRAIL_FRAMES)

    def show_message(self, text):
        pygame.event.pump()
        self.screen.fill(GRASS_COLOR)
        self.draw_text(text, EDGE_COLOR, center=self.screen.get_rect().center)
        pygame.display.flip()

    def draw_frame(self, position, direction, driver, scores):
        self.screen.fill(BAR_COLOR)
        self.screen.blit(self.track)
        color, center = DRIVER_COLORS[driver], pygame.Vector2(*position)
        self.trail.append((center, color))
        for (start, _), (end, trail_color) in itertools.pairwise(self.trail):
            if start.distance_to(end) < 10:  # A longer segment spans a respawn.
                pygame.draw.line(self.screen, trail_color, start, end, 3)
        nose = pygame.Vector2(*direction) * 20
        corners = [center + nose, center + nose.rotate(140), center, center + nose.rotate(-140)]
        pygame.draw.polygon(self.screen, color, corners)
        pygame.draw.aalines(self.screen, "white", True, corners)

        title, hint = BANNERS[driver]
        self.draw_text(title, color, self.banner_font, midbottom=self.banner_center)
        self.draw_text(hint, HINT_COLOR, midtop=self.banner_center + np.array([0, 6]))
        self.draw_status_bar(scores)
        pygame.display.flip()

    def draw_status_bar(self, scores):
        width, top = self.track.size
        for index, (driver, score) in enumerate(scores.items()):
            text = (
                f"{DRIVER_NAMES[driver]}: {score.laps:.1f} laps in {score.seconds:.0f} s, "
                f"crashes: {score.crash_count}"
            )
            self.draw_text(text, DRIVER_COLORS[driver], topleft=(14, top + 8 + 26 * index))
        hint = "Arrows or WASD steer    N new agent    Esc quit"
        self.draw_text(hint, HINT_COLOR, midright=(width - 14, top + BAR_HEIGHT / 2))

    def draw_text(self, text, color, font=None, **anchor):
        image = (font or self.font).render(text, True, color)
        self.screen.blit(image, image.get_rect(**anchor))


def render_track(size, center_line, half_width, gate_count):
    layer = pygame.Surface(size)
    layer.fill(GRASS_COLOR)
    for color, radius in ((EDGE_COLOR, half_width + 3), (ROAD_COLOR, half_width)):
        for point in center_line.tolist():
            pygame.draw.aacircle(layer, color, point, radius)
    points = [pygame.Vector2(*point) for point in center_line]
    for index in range(0, len(points), len(points) // gate_count):
        center, forward = points[index], (points[index + 1] - points[index - 1]).normalize()
        side = forward.rotate(90)
        ends = [center + sign * (half_width - 8) * side - 12 * forward for sign in (-1, 1)]
        pygame.draw.lines(layer, GATE_COLOR, False, [ends[0], center, ends[1]], 4)
    return layer
