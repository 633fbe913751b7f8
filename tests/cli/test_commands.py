"""The `verve` command, end to end. One small task keeps the number of compilations low."""

import os
import re
import signal
import subprocess
import sys

import pytest
from PIL import Image

import verve_py as verve
from verve_py import catalog
from verve_py.cli import main
from verve_py.cli.display import progress
from verve_py.runtime.runner import Runner

CORRIDOR = "S...G\n"
LONG_RUN_COMMAND = [
    *(sys.executable, "-m", "verve_py.cli", "run", "maze.txt"),
    *("--episodes=100000000", "--agent=sarsa", "--save=a.xml"),
]
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals or symlinks")


def run_verve(*arguments):
    return main([str(argument) for argument in arguments])


def parse_score(label, output):
    return float(re.search(rf"{label} +([\d.]+)", output)[1])


@pytest.fixture(autouse=True)
def _maze_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "maze.txt").write_text(CORRIDOR)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """The outputs of one run of the default agent: a.xml, a.png and a.gif."""
    directory = tmp_path_factory.mktemp("outputs")
    (directory / "maze.txt").write_text(CORRIDOR)
    stem = directory / "a"
    outputs = ["--save", f"{stem}.xml", "--plot", f"{stem}.png", "--gif", f"{stem}.gif"]
    assert run_verve("run", directory / "maze.txt", *outputs) == 0
    return directory


@pytest.mark.parametrize("arguments", [[], ["--help"], ["run", "--help"]])
def test_help_imports_no_slow_library(arguments):
    script = (
        f"import sys, verve_py.cli; verve_py.cli.main({arguments});"
        "sys.exit(bool({'jax', 'lxml', 'matplotlib', 'numpy'} & set(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout[:12]) == (0, "Usage: verve")


def test_version_option_prints_version(capsys):
    assert run_verve("--version") == 0
    assert re.fullmatch(r"verve \d+\.\d+\S*\n", capsys.readouterr().out)


@requires_posix
def test_symlink_loop_is_rejected_as_output(tmp_path, capsys):
    (tmp_path / "loop").symlink_to("loop")
    assert run_verve("run", "maze.txt", "--save", "loop") == 1
    assert "not a regular file" in capsys.readouterr().err


def test_list_prints_every_task(capsys):
    assert run_verve("list") == 0
    listed_names = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert listed_names >= {*catalog.names(), "MAZE.txt"} - {"maze"}


def test_list_prints_plugin_tasks_and_reports_broken_entry_point(tmp_path, monkeypatch, capsys):
    (tmp_path / "my_tasks.py").write_text('def duel():\n    "Win [bold] duels."\n')
    metadata = tmp_path / "my_tasks-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: my-tasks\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[verve.tasks]\nduel = my_tasks:duel\nbroken = my_tasks:missing\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert run_verve("list") == 0
    output = capsys.readouterr().out
    assert re.search(r"duel +Win \[bold\] duels", output)
    assert "'broken' failed to load" in output


@pytest.mark.slow
def test_run_learns_deterministically_and_writes_no_files(tmp_path, capsys):
    outputs = []
    for seed in (1, 1, 2):
        assert run_verve("run", "maze.txt", "--seed", seed) == 0
        outputs.append(re.sub(r"seed \d|in [\d.]+ s", "", capsys.readouterr().out))
    assert outputs[0] == outputs[1] != outputs[2]
    assert parse_score("best possible", outputs[0]) == 4
    assert parse_score("trained agent", outputs[0]) < 6
    assert parse_score("random policy", outputs[0]) > 25
    assert [path.name for path in tmp_path.iterdir()] == ["maze.txt"]


@pytest.mark.slow
def test_saved_agent_loads_with_optimal_policy(output_directory):
    agent = verve.load(output_directory / "a.xml")
    assert [agent.act({"x": x}) for x in range(4)] == ["right"] * 4


@pytest.mark.slow
def test_loaded_agent_keeps_policy_and_can_be_saved_to_same_path(
    output_directory, tmp_path, capsys
):
    path = tmp_path / "a.xml"
    path.write_bytes(original_content := (output_directory / "a.xml").read_bytes())
    assert run_verve("run", "maze.txt", "--load", path, "--episodes", 0) == 0
    assert parse_score("trained agent", capsys.readouterr().out) < 6
    assert path.read_bytes() == original_content
    assert run_verve("run", "maze.txt", "--load", path, "--save", "a.xml") == 0
    assert path.read_bytes() != original_content


@pytest.mark.slow
def test_sarsa_agent_trains_saves_and_resumes(capsys):
    assert run_verve("run", "maze.txt", "--agent", "sarsa", "--save", "s.xml") == 0
    initial_visit_count = verve.SarsaAgent.load("s.xml").state.table.visits.sum()
    assert run_verve("run", "maze.txt", "--load", "s.xml", "--save", "s.xml") == 0
    assert capsys.readouterr().out.count("maze.txt: sarsa agent, seed 0") == 2
    agent = verve.load("s.xml")
    assert agent.state.table.visits.sum() > initial_visit_count
    assert [agent.act(x) for x in range(4)] == ["right"] * 4


@pytest.mark.slow
def test_save_and_load_do_not_compile_standalone_step(monkeypatch):
    monkeypatch.setattr(Runner, "__init__", lambda *_: pytest.fail("The step was compiled."))
    assert run_verve("run", "maze.txt", "--agent", "sarsa", "--save", "s.xml") == 0
    assert run_verve("run", "maze.txt", "--load", "s.xml") == 0


@pytest.mark.slow
def test_plot_and_gif_are_not_blank(output_directory):
    with Image.open(output_directory / "a.png") as plot:
        assert plot.width > 3 * plot.height  # The learning curve, the values and the policy.
        assert len(plot.getcolors(10**6)) > 100
    with Image.open(output_directory / "a.gif") as animation:
        assert animation.n_frames > 100


@pytest.mark.slow
def test_terminal_shows_episodes_unless_no_watch(monkeypatch, capsys):
    for name, value in {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(progress, "_MAX_CLIP_SECONDS", 0.3)
    assert run_verve("run", "maze.txt", "--episodes", 2) == 0
    output = capsys.readouterr().out
    assert "episode 1, 3x speed" in output
    assert "@ . . . G" in output
    assert run_verve("run", "maze.txt", "--episodes", 2, "--no-watch") == 0
    assert "@" not in capsys.readouterr().out


@pytest.mark.slow
def test_inspect_describes_agent(output_directory, capsys):
    assert run_verve("inspect", output_directory / "a.xml") == 0
    output = " ".join(capsys.readouterr().out.split())
    for text in ("x 5 values", "left, right, stay", "architecture curious_model_rl", "Statistics"):
        assert text in output


@pytest.mark.slow
@requires_posix
def test_sigint_stops_training_and_saves_agent():
    with subprocess.Popen(LONG_RUN_COMMAND, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()  # The title is printed when training starts.
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=120)
    assert process.returncode == 130
    assert output.startswith("Stopped after")
    assert verve.load("a.xml").act({"x": 3}) == "right"


@pytest.mark.slow
@requires_posix
def test_closing_terminal_saves_agent(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    controller, terminal = os.openpty()
    # The child would inherit an ignored SIGHUP from nohup.
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(LONG_RUN_COMMAND, stdout=terminal) as process:
        signal.signal(signal.SIGHUP, previous_handler)
        try:
            os.close(terminal)
            with os.fdopen(controller, "rb") as output:
                assert any(b"3x speed" in line for line in output)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)  # Its writes fail during this time.
            process.send_signal(signal.SIGHUP)
            process.wait(120)
        finally:
            process.kill()
    assert verve.load("a.xml").act({"x": 3}) == "right"


@pytest.mark.slow
@requires_posix
def test_sigint_exits_inside_callback_that_ignores_exceptions():
    script = """if True:
        import gc, signal, sys
        from verve_py.cli import main
        from verve_py.cli.display import tables
        def raise_sigint_in_callback(*_):
            gc.callbacks.append(lambda *_: signal.raise_signal(signal.SIGINT))
            gc.collect()
        tables.print_entry_points = raise_sigint_in_callback
        sys.exit(main())
    """
    result = subprocess.run([sys.executable, "-c", script, "list"], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")


def assert_rejected(arguments, expected_error, directory, capsys):
    assert run_verve(*arguments) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_error in line
    assert {path.name: path.read_text() for path in directory.iterdir()} == {"maze.txt": CORRIDOR}


@pytest.mark.parametrize(
    ("command", "expected_error"),
    [
        ("run", "Missing argument"),
        ("walk", "No such command"),
        ("run pendelum", "Did you mean 'pendulum'"),
        ("run maze", "text file"),
        ("run absent.txt", "absent.txt: No such file"),
        ("run pendulum --seed -1", "--seed"),
        ("run pendulum --architecture deep", "--architecture"),
        ("run pendulum --agent sarza", "Did you mean 'sarsa'"),
        ("run pendulum --agent sarsa", "needs Discrete sensors"),
        ("run maze.txt --agent sarsa --architecture rl", "no architectures"),
        ("run pendulum --continuous", "continuous"),
        ("run pendulum --save absent/a.xml", "no directory"),
        ("run pendulum --save .", "not a regular file"),
        ("run pendulum --save maze.txt", "--overwrite"),
        ("run pendulum --plot a.doc", "must end in .png"),
        ("run pendulum --save a.gif --gif a.gif", "another output"),
        ("run pendulum --load maze.txt", "not XML"),
        ("inspect maze.txt", "not XML"),
        ("inspect absent.xml", "No such file"),
    ],
)
def test_invalid_arguments_print_one_line_and_write_nothing(
    tmp_path, capsys, command, expected_error
):
    assert_rejected(command.split(), expected_error, tmp_path, capsys)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "expected_error"),
    [
        ("run {}/a.xml", "a.xml: "),
        ("run maze.txt --load {}/a.xml --agent sarsa", "omit --agent"),
        ("run pendulum --plot {}/a.png", "--overwrite"),
        ("run pendulum --load {}/a.xml", "does not match this task"),
        ("run maze.txt --load {}/a.xml --architecture rl", "contains a curious_model_rl"),
    ],
)
def test_conflict_with_existing_file_prints_one_line_and_writes_nothing(
    output_directory, tmp_path, capsys, command, expected_error
):
    arguments = [word.format(output_directory) for word in command.split()]
    assert_rejected(arguments, expected_error, tmp_path, capsys)
