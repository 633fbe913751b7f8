"""A client for the protocol, and builders for its messages.

Most tests use `ROOM_SPACE`, whose tabular agent compiles in a few seconds.
"""

import json
import socket
import struct
import time

from verve_py.server.options import ServerOptions

ROOM_SPACE = {"room": {"space": "discrete", "size": 8}}
MOVE_SPACE = {"move": {"action_type": "discrete", "size": 2}}
CLOSE_MESSAGE = {"type": "close"}


def make_options(path, **overrides):
    defaults = ServerOptions(path, True, "rl", seed=0, save_interval=1000, timeout=300)
    return defaults._replace(**overrides)


def frame_message(message):
    payload = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack("<I", len(payload)) + payload


def make_env_info(body_count=2, observation_space=ROOM_SPACE, action_space=MOVE_SPACE, **fields):
    spaces = {"observation_space": observation_space, "action_space": action_space}
    return {"type": "env_info", "n_agents": body_count, **spaces, **fields}


def make_step(observations, reward=0.0, done=False, **fields):
    """A scalar `reward` or `done` applies to every body."""
    reward, done = (
        value if isinstance(value, list) else [value] * len(observations)
        for value in (reward, done)
    )
    return {"type": "step", "obs": observations, "reward": reward, "done": done, **fields}


def make_observations(*rooms):
    return [{"room": room} for room in rooms]


def wait_until_exists(path):
    deadline = time.monotonic() + 300
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class GameClient:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=300)
        self._reader = self.socket.makefile("rb")
        assert self.receive() == {"type": "handshake", "major_version": "0", "minor_version": "7"}
        assert self.receive() == {"type": "env_info"}

    def receive(self):
        (size,) = struct.unpack("<I", self._reader.read(4))
        return json.loads(self._reader.read(size))

    def send_request(self, message):
        self.socket.sendall(frame_message(message))
        return self.receive()

    def start_scene(self, observations, env_info=None):
        assert self.send_request(env_info or make_env_info()) == {"type": "reset"}
        return self.send_request({"type": "reset", "obs": observations})["action"]

    def send_step(self, *arguments, **fields):
        response = self.send_request(make_step(*arguments, **fields))
        assert response["type"] == "action"
        return response["action"]

    def send_transitions(self, count, env_info=None):
        """Start a scene of two bodies, and send `count` training transitions for each."""
        self.start_scene(make_observations(0, 0), env_info)
        for index in range(count + 1):  # The first step completes no transition.
            self.send_step(make_observations(index % 8, 7 - index % 8), 1.0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._reader.close()
        self.socket.close()
