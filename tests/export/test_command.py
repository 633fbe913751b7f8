import copy
import subprocess
from pathlib import Path

import pytest

import verve_py as verve
from benchmarks import native
from verve_py.cli import main
from verve_py.export import to_c
from verve_py.runtime.runner import Runner


@pytest.fixture(autouse=True)
def agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    agent = verve.QLearningAgent([verve.Discrete(3)], 2, seed=0)
    agent.save("a.xml")
    return agent


@pytest.fixture
def run_failing_export(capsys):
    def run_export(command):
        """Assert that the export fails and changes no file, and return its one-line message."""
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        assert main(["export", *command.split()]) != 0
        assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return run_export


@pytest.mark.slow
def test_two_exports_link_into_one_game(find_program):
    for name in ("run", "Thief_2"):  # The translated functions also start with "run_".
        assert main(["export", "a.xml", "--name", name, "--out", "src/ai"]) == 0
    Path("game.c").write_text(
        '#include "src/ai/run.h"\n#include "src/ai/Thief_2.h"\n'
        "int main(void) { return run_state_size() != Thief_2_state_size() + THIEF_2_OK; }\n"
    )
    files = ["game.c", "src/ai/run.c", "src/ai/Thief_2.c"]
    subprocess.run(
        [find_program("cc"), *native.STRICT_FLAGS, *files, "-lm", "-o", "game"], check=True
    )
    subprocess.run("./game", check=True)


def test_export_overwrites_only_generated_files(run_failing_export):
    Path("npc.c").write_text("int mine;\n")
    assert "npc.c: this file exists" in run_failing_export("a.xml")
    assert main(["export", "a.xml", "--overwrite"]) == 0
    assert main(["export", "a.xml", "--act-only"]) == 0
    assert "NPC_CAN_LEARN = 0" in Path("npc.h").read_text()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("missing.xml", "missing.xml"),
        ("a.xml --name ../up", "The name must be"),
        ("a.xml --out a.xml", "not a directory"),
        ("a.xml --out a.xml/src", "a.xml is not a directory"),
        ("a.xml --state a.xml --out absent/b.xml", "no directory"),
        ("a.xml --state a.xml", "--out"),
        ("a.xml --state a.xml --out b.xml", "not a state"),
        ("a.xml --state missing.state --out b.xml", "missing.state"),
        ("a.xml --state a.xml --out a.xml", "--overwrite"),
    ],
)
def test_invalid_arguments_print_one_line_and_write_nothing(command, cause, run_failing_export):
    assert cause in run_failing_export(command)


def test_export_does_not_compile_the_python_step(monkeypatch):
    monkeypatch.setattr(Runner, "__init__", lambda *_: pytest.fail("The step was compiled."))
    assert main(["export", "a.xml"]) == 0


def test_named_sensor_values_get_constants():
    header = to_c(verve.QLearningAgent({"door": ["open", "ajar", "shut"]}, 2)).header
    assert "NPC_READING_DOOR_SHUT = 2," in header


@pytest.mark.slow
def test_crowd_file_exports_its_shared_agent(default_agent, default_sources):
    # The Godot example has this size, so the two share a compiled program.
    verve.Crowd(copy.copy(default_agent), size=16).save("crowd.xml")
    assert main(["export", "crowd.xml"]) == 0
    is_same_code = Path("npc.c").read_text() == default_sources.code
    assert is_same_code  # Not inline, since pytest would diff megabytes of text.


@pytest.mark.slow
def test_stored_state_converts_to_xml(agent, find_program, tmp_path):
    npc = native.NativeAgent(
        native.build_library(to_c(agent), tmp_path / "c", [find_program("cc")]), agent
    )
    for _ in range(50):
        action = npc.update([0])
        npc.update([1], float(action), terminated=True)
    Path("npc.state").write_bytes(npc.store_state())
    assert main(["export", "a.xml", "--state", "npc.state", "--out", "b.xml"]) == 0
    restored = verve.load("b.xml")
    assert (restored.act(0), restored.value(0)) == (1, npc.value([0]))
    assert restored.value(0) > 0.5
