import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import verve_py as verve

pytestmark = pytest.mark.slow

PROJECT_DIRECTORY = Path(__file__).parents[2] / "bindings_examples" / "godot"


def test_carts_learn_to_balance_through_the_server(find_program, tmp_path):
    godot, project = (
        find_program("godot3-server"),
        shutil.copytree(PROJECT_DIRECTORY, tmp_path / "project"),
    )
    command = [sys.executable, "-m", "verve_py.cli", "serve", "--port=0", "--once", "--seed=0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = re.search(r"port (\d+)", server.stdout.readline())[1]
            subprocess.run(
                [godot, "--path", project, "--fixed-fps", "60", f"--port={port}", "--ticks=800"],
                env=os.environ | {"XDG_DATA_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)},
                check=True,
                timeout=300,
            )
            assert server.wait(timeout=300) == 0
        finally:
            server.kill()
    agent = verve.load(tmp_path / "served.xml")
    assert agent.stats.steps > 12_000
    assert agent.stats.episodes < 100  # A random policy would end about 480 episodes.
    assert [agent.act([0, 0, angle, 3 * angle])["push"] for angle in (-0.1, 0.1)] == [0, 1]
