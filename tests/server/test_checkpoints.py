"""Saving and resuming the served agent."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile

import pytest

import verve_py as verve
from tests.server.client import (
    CLOSE_MESSAGE,
    GameClient,
    make_env_info,
    make_observations,
    wait_until_exists,
)
from verve_py.cli import main

pytestmark = pytest.mark.slow


def create_agent(actions=None):
    return verve.Agent({"room": verve.Discrete(8)}, actions or {"move": 2}, architecture="rl")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_command_listens_on_loopback_and_saves_on_signal(tmp_path, signal_number):
    command = [sys.executable, "-m", "verve_py.cli", "serve", "--port=0", "--architecture=rl"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = re.search(r"on 127\.0\.0\.1, port (\d+)", server.stdout.readline())[1]
            with GameClient(int(port)) as client:
                client.send_transitions(10)
                server.send_signal(signal_number)
                assert client.receive() == CLOSE_MESSAGE
            assert server.wait(timeout=300) == 0
            assert "reward per step 1\nSaved served.xml" in server.stdout.read()
        finally:
            server.kill()
    assert verve.load(tmp_path / "served.xml").stats.steps == 20


def test_periodic_checkpoint_resumes_with_different_body_count(start_server, agent_path):
    with start_server(save_interval=0, once=True) as port, GameClient(port) as client:
        client.send_transitions(5)
        wait_until_exists(agent_path)
    with start_server(once=True) as port, GameClient(port) as client:
        client.start_scene(make_observations(0) * 256, make_env_info(256))
        for _ in range(2):
            client.send_step(make_observations(0) * 256)
    agent = verve.load(agent_path)
    assert type(agent) is verve.Agent
    assert agent.stats.steps == 10 + 256


@pytest.mark.parametrize("is_frozen_in_file", [False, True])
def test_frozen_agent_acts_greedily_and_is_not_saved(start_server, agent_path, is_frozen_in_file):
    agent = create_agent()
    for _ in range(30):
        agent.update(1, agent.update(0)["move"], terminated=True)
    agent.learning = not is_frozen_in_file
    agent.save(agent_path)
    original_content = agent_path.read_bytes()
    with start_server(learning=is_frozen_in_file) as port, GameClient(port) as client:
        client.start_scene(make_observations(0, 0))
        for _ in range(50):
            assert client.send_step(make_observations(0, 0), -9.0) == [{"move": 1}] * 2
    assert agent_path.read_bytes() == original_content


@pytest.mark.parametrize(
    ("actions", "expected_error"),
    [
        ({"jump": 2}, "actions are [jump (one of 2)], and the game's are [move (one of 2)]"),
        ({"move": ["stay", "go"]}, "names, ranges or types"),
    ],
)
def test_space_mismatch_leaves_file_unchanged(
    start_server, agent_path, capsys, actions, expected_error
):
    create_agent(actions).save(agent_path)
    original_content = agent_path.read_bytes()
    with start_server() as port, GameClient(port) as client:
        assert client.send_request(make_env_info()) == CLOSE_MESSAGE
    assert expected_error in capsys.readouterr().err
    assert agent_path.read_bytes() == original_content


def test_command_rejects_unusable_path_or_port_at_startup(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.xml").write_text("<notes/>")
    verve.Crowd(create_agent(), 2).save("crowd.xml")
    with socket.create_server(("127.0.0.1", 0)) as other_listener:
        for argument, expected_error in [
            ("notes.xml", "Cannot load notes.xml"),
            ("crowd.xml", "contains a Crowd"),
            ("missing/npc.xml", "there is no directory"),
            (".", "not a regular file"),
            ("--no-learning", "There is no agent in served.xml"),
            (f"--port={other_listener.getsockname()[1]}", "Cannot listen on 127.0.0.1"),
        ]:
            assert main(["serve", "--port=0", argument]) == 1
            assert expected_error in capsys.readouterr().err
    assert (tmp_path / "notes.xml").read_text() == "<notes/>"


def test_externally_modified_file_is_not_overwritten(start_server, agent_path, capsys):
    with start_server() as port, GameClient(port) as client:
        client.send_transitions(5)
        agent_path.write_text("external")
    (redirected_path,) = agent_path.parent.glob("npc-*.xml")
    assert f"saves now go to {redirected_path}" in capsys.readouterr().err
    assert (agent_path.read_text(), verve.load(redirected_path).stats.steps) == ("external", 10)


def test_metadata_change_does_not_redirect_saves(start_server, agent_path):
    create_agent().save(agent_path)
    with start_server() as port, GameClient(port) as client:
        client.send_transitions(5)
        content = agent_path.read_bytes()
        agent_path.unlink()
        agent_path.write_bytes(content)
        os.utime(agent_path, (0, 0))
    assert list(agent_path.parent.iterdir()) == [agent_path]
    assert verve.load(agent_path).stats.steps == 10


def test_next_game_resumes_redirected_save(start_server, agent_path):
    with start_server() as port:
        with GameClient(port) as client:
            client.send_transitions(5)
            create_agent().save(agent_path)
        with GameClient(port) as client:
            client.send_transitions(5)
    (redirected_path,) = agent_path.parent.glob("npc-*.xml")
    assert [verve.load(path).stats.steps for path in (agent_path, redirected_path)] == [0, 20]


def test_failed_final_save_uses_temporary_directory(start_server, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (directory := tmp_path / "removed").mkdir()
    with start_server(path=directory / "npc.xml") as port, GameClient(port) as client:
        client.send_transitions(5)
        directory.rmdir()
    (fallback_path,) = tmp_path.glob("npc-*.xml")
    assert f"Saved {fallback_path}" in capsys.readouterr().out
    assert verve.load(fallback_path).stats.steps == 10
