"""Whole games that compile a learner of their own: two examples, and a wide Godot scene."""

import importlib

import numpy as np
import pygame
import pytest

import verve_py as verve
from tests.export.test_examples import parse_scores, run_command, run_readme_commands
from tests.server.client import GameClient
from tests.server.test_wide_scenes import declare_actions, make_scene

FPS = make_scene(
    "obs",
    [750],
    declare_actions("continuous", 2, "movement_action", "look_action")
    | declare_actions("discrete", 2, "jump_action", "shoot_action"),
)


def test_fps_scene_learns_from_its_last_input(start_server, agent_path):
    def observe(is_target_visible):
        return {"obs": [0.0] * 749 + [float(is_target_visible)]}

    rng = np.random.default_rng(0)
    with start_server() as port, GameClient(port) as client:
        targets = [0, 1]
        actions = client.start_scene(list(map(observe, targets)), FPS)
        for _ in range(1000):
            rewards = [int(a["shoot_action"] == b) for a, b in zip(actions, targets, strict=True)]
            targets = rng.integers(2, size=2).tolist()
            actions = client.send_step(list(map(observe, targets)), rewards, done=True)
    assert list(actions[0]) == list(FPS["action_space"][0])
    agent = verve.load(agent_path)
    assert [agent.act(observe(target))["shoot_action"] for target in (0, 1)] == [0, 1]


def test_cpp_game_learns_and_python_loads_its_stored_state(find_program, tmp_path):
    find_program("cmake"), find_program("c++")
    first_score, *_, last_score = parse_scores(run_readme_commands("cpp", tmp_path))
    assert last_score >= 80 > first_score

    agent = verve.load(tmp_path / "learned.xml")
    assert agent.stats.episodes == 4
    assert [agent.act([position, 0, 0, 0.7]) for position in (-0.4, 0.4)] == ["right", "left"]
    assert parse_scores(run_command(["build/game"], tmp_path))[0] >= 80  # It resumes.


def press_key(game, key):
    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))
    return game.run_frame(1 / 60)


@pytest.mark.usefixtures("init_headless_pygame")
def test_fireflies_learn_and_keys_work():
    fireflies, view = map(importlib.import_module, ("fireflies", "view"))
    game = fireflies.Game(seed=0)

    def measure_success_rate(seconds, step_game=game.step_simulation):
        for _ in range(60 * seconds):
            step_game(1 / 60)
        return np.mean(game.successes)

    assert press_key(game, pygame.K_l)
    assert "fireflies.xml" in game.view.status  # The error for a missing file.
    assert measure_success_rate(2) < 0.3
    measure_success_rate(21)
    assert measure_success_rate(2, game.run_frame) > 0.7

    with_overlay = pygame.surfarray.array3d(game.view.screen)[:, :540]
    assert (with_overlay == view.ROLLOUT_COLOR).all(axis=2).any()
    press_key(game, pygame.K_o)
    measure_success_rate(1, game.run_frame)
    without_overlay = pygame.surfarray.array3d(game.view.screen)[:, :540]
    near_lantern = np.s_[350:610, 140:400, 0]  # The red channel, which shows high value.
    assert without_overlay[near_lantern].mean() < with_overlay[near_lantern].mean() - 20

    press_key(game, pygame.K_s)
    steps, value = game.agent.stats.steps, game.agent.value([100, 100])
    press_key(game, pygame.K_n)
    assert game.agent.stats.steps < 100
    press_key(game, pygame.K_l)
    assert game.agent.stats.steps == pytest.approx(steps, abs=100)
    assert game.agent.value([100, 100]) == pytest.approx(value, abs=0.05)
    measure_success_rate(2)  # Initial ages are random, so many first episodes time out.
    assert measure_success_rate(6) > 0.7
    assert not press_key(game, pygame.K_ESCAPE)
