"""TensorBoard logs, checked by parsing the event files."""

import errno
import io
import re
import socket
import struct
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c

import verve_py as verve
from tests.reliability.kinds import Game, create_agent
from tests.server.client import GameClient, make_env_info
from verve_py.agent import Stats
from verve_py.cli import main, serve


def read_scalars(directory):
    """Return a list of (step, value) for each tag, after verifying the checksums."""
    scalars = defaultdict(list)
    for path in sorted(Path(directory).glob("events.out.tfevents.*")):
        stream, events = io.BytesIO(path.read_bytes()), []
        while header := stream.read(8):
            assert stream.read(4) == struct.pack("<I", masked_crc32c(header))
            payload = stream.read(*struct.unpack("<Q", header))
            assert stream.read(4) == struct.pack("<I", masked_crc32c(payload))
            events.append(Event.FromString(payload))
        assert events[0].file_version == "brain.Event:2"
        for event in events:
            for value in event.summary.value:
                scalars[value.tag].append((event.step, value.simple_value))
    return dict(scalars)


@pytest.fixture(autouse=True)
def _maze_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "maze.txt").write_text("S...G\n")


@pytest.fixture
def agent():
    return SimpleNamespace(stats=Stats(*[0] * len(Stats._fields)))


def test_logger_writes_on_interval_and_on_close(agent):
    with verve.TensorBoardLogger(agent, "logs/a", interval=10) as logger:
        for step in range(1, 26):
            agent.stats = agent.stats._replace(steps=step, episodes=step // 15, last_return=-step)
            logger.log_frame()
        assert read_scalars("logs/a")["agent/episodes"] == [(10, 0), (20, 1)]
    assert read_scalars("logs/a")["agent/last_return"] == [(20, -20), (25, -25)]


def test_frozen_agent_adds_no_records(agent):
    with verve.TensorBoardLogger(agent, "logs", interval=1) as logger:
        logger.log_frame()
    assert read_scalars("logs") == {}


def test_second_logger_continues_curve_in_same_directory(agent):
    for step in (5, 9):
        agent.stats = agent.stats._replace(steps=step)
        with verve.TensorBoardLogger(agent, "logs") as logger:
            logger.log_scalars({"game/höhe": 2 * step})
    assert read_scalars("logs") == {"game/höhe": [(5, 10), (9, 18)]}


@pytest.mark.parametrize(
    ("scalars", "expected_error"),
    [({"a": 1, "b": float("nan")}, r"scalars\['b'\]"), ({1: 1}, "by name"), (3.0, "by name")],
)
def test_invalid_scalars_raise_value_error_and_write_nothing(agent, scalars, expected_error):
    logger = verve.TensorBoardLogger(agent, "logs")
    with logger, pytest.raises(ValueError, match=expected_error):
        logger.log_scalars(scalars)
    assert read_scalars("logs") == {}


@pytest.mark.parametrize("changes", [{"agent": "logs"}, {"directory": None}, {"interval": 0}])
def test_invalid_argument_raises_value_error(agent, changes):
    with pytest.raises(ValueError, match=f"^{next(iter(changes))} must be"):
        verve.TensorBoardLogger(**{"agent": agent, "directory": "logs"} | changes)
    assert not Path("logs").exists()


def test_full_disk_warns_once_and_does_not_raise(agent, monkeypatch):
    class FullFile(io.BytesIO):
        name = "events"

        def flush(self):
            raise OSError(errno.ENOSPC, "No space left on device")

    def log_twice():
        with verve.TensorBoardLogger(agent, "logs") as logger:
            logger.log_scalars({"score": 1})
            logger.log_scalars({"score": 2})

    monkeypatch.setattr(Path, "open", lambda *_: FullFile())
    with pytest.warns(UserWarning, match="No space left") as warnings:
        log_twice()
    assert len(warnings) == 1


def test_missing_extra_names_package_to_install(agent, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "tensorboardX.proto.event_pb2", None)
    with pytest.raises(ImportError, match="pip install tensorboardX"):
        verve.TensorBoardLogger(agent, "logs")
    for command in (["run", "maze.txt"], ["serve", "--port=0"]):
        assert main([*command, "--tensorboard=logs"]) == 1
        assert "pip install tensorboardX" in capsys.readouterr().err
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("command", "expected_error"),
    [
        ("run maze.txt --tensorboard maze.txt/logs", "--tensorboard maze.txt/logs: "),
        ("run explore --tensorboard logs", "The explorer takes"),
        ("serve --port 0 --no-learning --tensorboard logs", "--no-learning"),
    ],
)
def test_invalid_option_is_rejected(command, expected_error, capsys):
    assert main(command.split()) == 1
    assert expected_error in capsys.readouterr().err
    assert not Path("logs").exists()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["crowd-table", "q-learning"])
def test_last_record_matches_stats(kind):
    agent = create_agent(kind)
    game = Game(agent)
    with verve.TensorBoardLogger(agent, "logs", interval=10) as logger:
        for _ in range(35):
            game.step(agent)
            logger.log_frame()
    expected_step, scalars = getattr(agent.stats, "steps", 35), read_scalars("logs")
    for name, value in agent.stats._asdict().items():
        assert len(scalars[f"agent/{name}"]) == 4
        assert scalars[f"agent/{name}"][-1] == (expected_step, value)


@pytest.mark.slow
def test_run_logs_every_training_episode(capsys):
    assert main(["run", "maze.txt", "--agent=sarsa", "--episodes=7", "--tensorboard=logs"]) == 0
    step_count = int(re.search(r"\(([\d,]+) steps", capsys.readouterr().out)[1].replace(",", ""))
    scalars = read_scalars("logs")
    steps, lengths = zip(*scalars["episode/length"], strict=True)
    assert steps[-1] == sum(lengths) == step_count
    assert len(steps) == len(scalars["episode/return"]) == 7


@pytest.mark.slow
def test_serve_logs_each_policy_in_a_subdirectory(monkeypatch):
    listener = socket.create_server(("127.0.0.1", 0))
    monkeypatch.setattr(serve.socket, "create_server", lambda *_, **__: listener)
    monkeypatch.setattr(serve.gc, "freeze", lambda: None)

    def play_game(port):
        with GameClient(port) as client:
            client.send_transitions(120, make_env_info(agent_policy_names=["../a"] * 2))

    with ThreadPoolExecutor(1) as pool:
        game = pool.submit(play_game, listener.getsockname()[1])
        assert main(["serve", "--once", "--architecture=rl", "--tensorboard=logs"]) == 0
        game.result()
    # Two bodies, whose first message completes no transition.
    assert read_scalars("logs/policy-..%2Fa")["agent/steps"] == [(198, 198), (240, 240)]
