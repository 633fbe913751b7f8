"""The round-trip latency of `verve serve`: `python -m benchmarks.serve`, on an idle machine.

The client sends pre-encoded messages and does not parse the responses, to exclude its own time.
"""

import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import verve_py as verve
from benchmarks.harness import print_header, print_row
from verve_py.server.connection import encode_message
from verve_py.server.spaces import parse_env_info

MAX_STEPS = 1000
MAX_TRANSITIONS = 256_000  # Steps times bodies.
OBSERVATION_SIZE = 8
Trajectory = list[tuple[np.ndarray, np.ndarray, np.ndarray]]


def make_env_info(body_count: int) -> dict[str, Any]:
    return {
        "type": "env_info",
        "n_agents": body_count,
        "observation_space": {"obs": {"space": "box", "size": [OBSERVATION_SIZE]}},
        "action_space": {
            "move": {"action_type": "continuous", "size": 2},
            "fire": {"action_type": "discrete", "size": 2},
        },
    }


def generate_trajectory(body_count: int) -> Trajectory:
    """Return the observations, rewards and done flags of bounded random walks."""
    rng, step_count = np.random.default_rng(0), min(MAX_STEPS, MAX_TRANSITIONS // body_count)
    walks = np.sin(rng.normal(0, 0.1, (step_count, body_count, OBSERVATION_SIZE)).cumsum(axis=0))
    return [(obs, -abs(obs[:, 0]), rng.random(body_count) < 0.01) for obs in walks]


def time_calls(function: Callable[[Any], object], arguments: Iterable[Any]) -> np.ndarray:
    """Return the duration of each call in microseconds."""
    durations = []
    for argument in arguments:
        start_time = time.perf_counter()
        function(argument)
        durations.append(time.perf_counter() - start_time)
    return np.array(durations) * 1e6


def time_crowd_updates(body_count: int, trajectory: Trajectory) -> np.ndarray:
    (policy,) = parse_env_info(make_env_info(body_count))
    agent = verve.Agent(policy.observation_space, policy.action_space, seed=0)
    crowd = verve.Crowd(agent, body_count)
    return time_calls(lambda step: crowd.update(*step[:2], terminated=step[2]), trajectory)


def time_round_trips(body_count: int, trajectory: Trajectory, save_interval: float) -> np.ndarray:
    steps = [
        {"type": "step", "obs": [{"obs": obs} for obs in batch], "reward": reward, "done": done}
        for batch, reward, done in trajectory
    ]
    command = [sys.executable, "-m", "verve_py.cli", "serve", "--port=0", "--once", "--seed=0"]
    command.append(f"--save-every={save_interval}")
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as server,
    ):
        address = "127.0.0.1", int(re.search(r"port (\d+)", server.stdout.readline())[1])
        with socket.create_connection(address) as client, client.makefile("rb") as reader:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

            def send_request(data: bytes) -> None:
                client.sendall(data)
                assert b'"close"' not in reader.read(int.from_bytes(reader.read(4), "little"))

            # The two empty requests consume the server's `handshake` and `env_info` messages.
            setup_messages = make_env_info(body_count), steps[0] | {"type": "reset"}
            for data in (b"", b"", *map(encode_message, setup_messages)):
                send_request(data)
            durations = time_calls(send_request, list(map(encode_message, steps)))
        server.communicate()
    return durations


def main() -> None:
    print_header(
        "Bodies",
        "`Crowd.update` alone, µs",
        "Round trip, µs",
        "99th percentile",
        "Slowest, while saving",
    )
    for body_count in (1, 16, 256, 2560):
        trajectory = generate_trajectory(body_count)
        update_median = np.median(time_crowd_updates(body_count, trajectory))
        round_trips = time_round_trips(body_count, trajectory, save_interval=1000)
        max_while_saving = time_round_trips(body_count, trajectory, save_interval=0.2).max()
        latencies = update_median, *np.percentile(round_trips, [50, 99]), max_while_saving
        print_row(f"{body_count:,}", *(f"{latency:,.0f}" for latency in latencies))


if __name__ == "__main__":
    main()
