"""Invalid messages and timeouts."""

import socket
import time

import pytest

import verve_py as verve
from tests.server.client import (
    CLOSE_MESSAGE,
    MOVE_SPACE,
    ROOM_SPACE,
    GameClient,
    frame_message,
    make_env_info,
    make_observations,
    make_options,
    make_step,
    wait_until_exists,
)
from verve_py.server.connection import Connection
from verve_py.server.server import Server

OBSERVATIONS = make_observations(0, 0)


def frame_step(*arguments):
    return frame_message(make_step(*arguments))


def frame_raw_room(token):
    return frame_message(
        b'{"type":"step","obs":[{"room":0},{"room":%s}],"reward":[0,0],"done":[0,0]}' % token
    )


def make_box_env_info(name="obs", **entry):
    return make_env_info(observation_space={name: {"space": "box", "size": [2], **entry}})


# The keys are parts of the expected error messages.
INVALID_STEPS = {
    "not valid JSON": frame_message(b'{"type": "step", \x1b[2J'),
    "not valid UTF-8": frame_message(b'"\xff"'),
    "depth limit": frame_message(b"[" * 100_000 + b"]" * 100_000),
    "the limit is 16,777,216": b"GET / HTTP/1.1\r\n\r\n",
    "disconnected 30 bytes into a message": frame_step(OBSERVATIONS)[:30],
    "Expected a message of type 'step', got []": frame_message([]),
    "Body 1: the observation 'room' has 'nan'": frame_raw_room(b"nan"),
    "has '-inf' at index 0": frame_raw_room(b"[-inf]"),
    "has '3'; expected a finite number": frame_raw_room(b'"3"'),
    "has 2 values; expected 1": frame_raw_room(b"[1, 2]"),
    "Body 1: Sensor 'room' must be a whole number from 0 to 7": frame_raw_room(b"8"),
    "Body 0: the observation 'room' is missing": frame_step([{}, 3]),
    "'obs' must list an entry for each of 2 bodies; it has 3": frame_step([{"room": 0}] * 3),
    "'reward' must list an entry": frame_step(OBSERVATIONS, [1]),
    "Body 1: reward has 'inf'": frame_step(OBSERVATIONS, [0, float("inf")]),
    "Body 1: reward must be a finite number": frame_step(OBSERVATIONS, [0, 1e300]),
    "Body 0: done must be true or false, got 2": frame_step(OBSERVATIONS, 0, 2),
}
INVALID_SCENES = {
    "Too many values in one image": make_box_env_info("camera_2d", size=[3, 640, 640]),
    "size must be a whole number from 0 to 4,096": make_box_env_info(size=[10**12]),
    "Too many numbers: the limit is 4,096": make_box_env_info(size=[512] * 8),
    "low must be below high": make_box_env_info(low=1, high=0),
    "high must be one number, or an array": make_box_env_info(high=[1, 2, 3]),
    "space must be 'box' or 'discrete', got 'repeated'": make_box_env_info(space="repeated"),
    r"'\x1b[2J' holds a character": make_box_env_info("\x1b[2J"),
    "n_agents must be a whole number from 1 to 16,384": make_env_info(10**9),
    "at least one action": make_env_info(action_space={}),
    "takes at most 512": make_env_info(
        action_space={"move": {"action_type": "discrete", "size": 1000}}
    ),
    "its own policy_name": make_env_info(2, [ROOM_SPACE, {"door": ROOM_SPACE["room"]}]),
    "'action_space' must list an entry for each of 2": make_env_info(action_space=[MOVE_SPACE]),
    "differ only in letter case": make_env_info(agent_policy_names=["cat", "Cat"]),
    "Too many policies": make_env_info(17, agent_policy_names=list(map(str, range(17)))),
}


@pytest.mark.slow
def test_invalid_step_is_logged_and_next_game_resumes(start_server, agent_path, capsys):
    with start_server() as port:
        for data in INVALID_STEPS.values():
            with GameClient(port) as client:
                client.send_transitions(3)
                client.socket.sendall(data)
                client.socket.shutdown(socket.SHUT_WR)
                assert client.receive() == CLOSE_MESSAGE
    for expected, line in zip(INVALID_STEPS, capsys.readouterr().err.splitlines(), strict=True):
        assert expected in line
        assert line.isprintable()
    assert verve.load(agent_path).stats.steps == 6 * len(INVALID_STEPS)


def test_invalid_scene_is_rejected_and_writes_no_file(start_server, agent_path, capsys):
    with start_server() as port:
        for env_info in INVALID_SCENES.values():
            with GameClient(port) as client:
                assert client.send_request(env_info) == CLOSE_MESSAGE
    for expected, line in zip(INVALID_SCENES, capsys.readouterr().err.splitlines(), strict=True):
        assert expected in line
        assert line.isprintable()
    assert not any(agent_path.parent.iterdir())


@pytest.mark.slow
def test_control_characters_in_policy_name_are_escaped(start_server, capsys):
    env_info = make_env_info(4, agent_policy_names=["\x1b[2J\n", "b"] * 2)
    with start_server() as port, GameClient(port) as client:
        client.start_scene(OBSERVATIONS * 2, env_info)
        client.send_step(OBSERVATIONS * 2)
    assert r"(\x1b[2J\n)" in capsys.readouterr().out


@pytest.mark.slow
def test_message_can_arrive_one_byte_at_a_time(start_server):
    with start_server() as port, GameClient(port) as client:
        client.start_scene(OBSERVATIONS)
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for byte in frame_step(OBSERVATIONS):
            client.socket.sendall(bytes([byte]))
            time.sleep(0.001)
        assert client.receive()["type"] == "action"


@pytest.mark.parametrize("data", [b"", b"\x09\0\0\0{"])
def test_incomplete_message_times_out(start_server, capsys, data):
    with start_server(timeout=0.5) as port, GameClient(port) as client:
        client.socket.sendall(data)
        assert client.receive() == CLOSE_MESSAGE
    assert f"'env_info' timed out after 0.5 s, with {len(data)} bytes" in capsys.readouterr().err


def test_send_times_out_if_game_does_not_read():
    server_socket, game_socket = socket.socketpair()
    with server_socket, game_socket, pytest.raises(ValueError, match="Sending timed out"):
        Connection(server_socket, 0.1, lambda: None).send({"action": "x" * 10**7})


def test_serving_once_returns_false_after_protocol_error(agent_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = Server(listener, make_options(agent_path))
        with socket.create_connection(listener.getsockname()) as game_socket:
            game_socket.sendall(frame_message(b"?"))
            assert server.serve_games(once=True) is False


@pytest.mark.slow
def test_idle_game_is_saved_and_kept_until_another_connects(start_server, agent_path, capsys):
    with start_server(timeout=1) as port, GameClient(port) as client:
        client.send_transitions(5)
        wait_until_exists(agent_path)
        assert verve.load(agent_path).stats.steps == 10
        client.send_step(OBSERVATIONS)
        with GameClient(port) as next_client:
            assert client.receive() == CLOSE_MESSAGE
            next_client.send_transitions(1)
    assert "has been idle for 1 s" in capsys.readouterr().err
    assert verve.load(agent_path).stats.steps == 14
