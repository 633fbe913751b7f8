"""Runs the commands in each example's README, in a copy of its directory."""

import contextlib
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

from verve_py.cli import main

pytestmark = pytest.mark.slow

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "bindings_examples"
# `default_library_path` is built by this command, with stricter warnings.
LIBRARY_COMMAND = "cc -O2 -shared -fPIC npc.c -o libnpc.so -lm"


def run_command(command, directory):
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_readme_commands(example, directory, build_library=None):
    """Return the commands' output. `build_library` replaces `LIBRARY_COMMAND`."""
    source_directory = EXAMPLES_DIRECTORY / example
    build_outputs = (source_directory / ".gitignore").read_text().replace("/", "").split()
    ignore = shutil.ignore_patterns(*build_outputs)
    shutil.copytree(source_directory, directory, dirs_exist_ok=True, ignore=ignore)
    commands = re.search("```sh\n(.*?)```", (directory / "README.md").read_text(), re.DOTALL)[1]
    output = ""
    with contextlib.chdir(directory):
        for command in commands.replace("\\\n", "").splitlines():
            match command.split():
                case ["python", script]:  # In this process, to avoid starting JAX again.
                    runpy.run_path(script)
                case ["verve", *arguments]:
                    assert main(arguments) == 0
                case _ if command == LIBRARY_COMMAND:
                    build_library()
                case _:
                    output += run_command(["bash", "-ec", command], directory)
    return output


def parse_scores(output):
    return [int(score) for score in re.findall(r"^\w+ \d+: .* (\d+)%$", output, re.MULTILINE)]


def remove_signature(code):
    """The signature hashes the sensor and action names, and only marks states."""
    return re.sub(r"signature\[\] = \{.*?\}", "", code, count=1, flags=re.DOTALL)


@pytest.mark.parametrize(("example", "hosts"), [("csharp", ["mcs", "mono"]), ("lua", ["luajit"])])
def test_game_learns_through_a_shared_library(
    example, hosts, find_program, default_sources, default_library_path, tmp_path
):
    def copy_default_library():
        is_same_code = remove_signature(Path("npc.c").read_text()) == remove_signature(
            default_sources.code
        )
        assert is_same_code  # Not inline, since pytest would diff megabytes of text.
        shutil.copy(default_library_path, "libnpc.so")

    for host in hosts:
        find_program(host)
    scores = parse_scores(run_readme_commands(example, tmp_path, copy_default_library))
    assert max(scores[-3:]) >= 80  # A random policy scores under 50.
