import runpy
from pathlib import Path

import pygame
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("init_headless_pygame")]

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "bindings_examples" / "pygame"


@pytest.fixture
def init_headless_pygame(monkeypatch, tmp_path):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    monkeypatch.syspath_prepend(EXAMPLE_DIRECTORY)
    monkeypatch.chdir(tmp_path)
    pygame.init()
    yield
    pygame.quit()


@pytest.mark.parametrize("script", ["fireflies.py", "racetrack.py"])
def test_script_runs_until_its_window_is_closed(script):
    pygame.display.set_mode((1, 1))
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    script_globals = runpy.run_path(str(EXAMPLE_DIRECTORY / script), run_name="__main__")
    assert script_globals["game"].agent.learning
