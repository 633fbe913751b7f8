"""Imitation of short recordings, and of the player in the racetrack example."""

import importlib
import math

import numpy as np
import pygame
import pytest

import verve_py as verve


def create_network_agent():
    return verve.Agent([verve.Continuous()] * 2, 8, seed=0)


def record_octants(step_count, seed):
    """Return steps whose action is the octant of the observation, and whose reward is noise."""
    rng = np.random.default_rng(seed)
    return [
        ((x, y), int(math.atan2(y, x) // (math.pi / 4) % 8), reward)
        for x, y, reward in rng.normal(size=(step_count, 3))
    ]


def measure_agreement(agent, steps):
    return np.mean([agent.act(obs) == action for obs, action, _ in steps])


def test_short_recording_is_imitated_at_once():
    agent, steps = create_network_agent(), record_octants(100, seed=0)
    agent.learn_from_episodes([steps])
    assert agent.stats.steps == 100
    assert measure_agreement(agent, steps) >= 0.97
    assert measure_agreement(agent, record_octants(200, seed=1)) > 0.8


def test_trained_agent_imitates_twenty_steps():
    agent, steps = create_network_agent(), record_octants(20, seed=0)
    action = agent.update([0, 0])
    for obs, _, _ in record_octants(400, seed=1):
        action = agent.update(obs, float(action == 0))
    assert measure_agreement(agent, steps) < 0.3
    agent.learn_from_episodes([steps])
    assert measure_agreement(agent, steps) >= 0.9


def steer_with_keys(racetrack, game, rng):
    """Post the key events of an imprecise player who aims at the centre line ahead."""
    index, _ = racetrack.locate_on_track(game.position)
    target = racetrack.CENTER_LINE[(index + 12) % len(racetrack.CENTER_LINE)] + rng.normal(0, 10, 2)
    x, y = (target - game.position) / np.linalg.norm(target - game.position)
    extents = {pygame.K_RIGHT: x, pygame.K_LEFT: -x, pygame.K_DOWN: y, pygame.K_UP: -y}
    hold_keys(game, {key for key, extent in extents.items() if extent > 0.38})


def hold_keys(game, keys):
    for key in game.pressed_keys ^ keys:
        pygame.event.post(
            pygame.event.Event(pygame.KEYDOWN if key in keys else pygame.KEYUP, key=key)
        )


def run_frames(game, frame_count):
    for _ in range(frame_count):
        assert game.handle_events()
        game.step_simulation(1 / 60)


def find_banner_drivers(game):
    """Draw a frame, and return the drivers whose colours appear in its banner."""
    game.draw_frame()
    x, y = game.view.banner_center.astype(int)
    banner = pygame.surfarray.array3d(game.view.screen)[x - 100 : x + 100, y - 30 : y]
    colors = importlib.import_module("racetrack_view").DRIVER_COLORS
    return [driver for driver, color in colors.items() if (banner == color).all(axis=2).any()]


@pytest.mark.usefixtures("init_headless_pygame")
def test_car_carries_on_after_a_minute_of_steering():
    racetrack = importlib.import_module("racetrack")
    game, rng = racetrack.Game(seed=0), np.random.default_rng(0)
    player, agent = game.scores["player"], game.scores["agent"]
    for _ in range(400):  # The player reacts every 0.15 s.
        steer_with_keys(racetrack, game, rng)
        run_frames(game, 9)
    assert find_banner_drivers(game) == ["player"]
    assert (player.seconds, agent.seconds) == pytest.approx((60, 0))
    assert player.laps > 5

    hold_keys(game, set())
    run_frames(game, 30 * 60)
    assert find_banner_drivers(game) == ["agent"]
    assert agent.laps / 30 > 0.9 * player.laps / 60
    assert agent.crash_count <= 1

    hold_keys(game, {pygame.K_a, pygame.K_d, pygame.K_n})  # Opposite keys give no direction.
    run_frames(game, 1)
    assert game.driver == "agent"
    assert game.agent.stats.steps <= 1
    hold_keys(game, {pygame.K_ESCAPE})
    assert not game.handle_events()
