"""What `update` costs the game's thread: `python -m benchmarks.latency [FRAMES]`, when idle.

Each call has 16 sensors and follows a sleep of 4 ms. The rows take turns in blocks, so that they
run under the same load. The yardstick is an empty jitted call whose result is read back.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np

import verve_py as verve
from benchmarks.harness import FIRST_SEED, print_header, print_row

SENSOR_COUNT, CROWD_SIZE, SLEEP_SECONDS, BLOCK_FRAMES, WARM_UP_FRAMES = 16, 16, 0.004, 100, 600
OBSERVATIONS = np.random.default_rng(FIRST_SEED).standard_normal((4096, SENSOR_COUNT), np.float32)

Call = Callable[[np.ndarray], Any]


def create_agent(*, uses_worker: bool = True) -> verve.Agent:
    with mock.patch.dict(os.environ, {} if uses_worker else {"VERVE_WORKER_THREADS": "0"}):
        return verve.Agent([verve.Continuous()] * SENSOR_COUNT, 4, seed=FIRST_SEED)


def create_update(follow_up: Callable[..., Any] | None = None, **options: bool) -> Call:
    """Return a call of a new agent's `update`, and then of `follow_up(agent, obs)`."""
    agent = create_agent(**options)
    if follow_up is None:
        return lambda obs: agent.update(obs, obs.item(0))
    return lambda obs: (agent.update(obs, obs.item(0)), follow_up(agent, obs))


def create_calls() -> dict[str, Call]:
    empty_call, crowd = jax.jit(lambda obs: obs + 1), verve.Crowd(create_agent(), CROWD_SIZE)
    offsets = OBSERVATIONS[:CROWD_SIZE]
    return {
        "Empty jitted call": lambda obs: np.asarray(empty_call(obs)),
        "`update`": create_update(),
        "`update`, no worker": create_update(uses_worker=False),
        "`update`, then `stats`": create_update(lambda agent, _: agent.stats),
        "`update`, then `override_action`": create_update(
            lambda agent, _: agent.override_action(0)
        ),
        "`update`, then `act`": create_update(verve.Agent.act),
        f"`Crowd.update`, {CROWD_SIZE} slots": lambda obs: crowd.update(offsets + obs, obs),
    }


def time_frames(call: Call, start: int, count: int, sleep_seconds: float) -> list[list[float]]:
    """Return each call's microseconds by the clock, and of this thread's CPU time."""
    times = []
    for frame in range(start, start + count):
        obs = OBSERVATIONS[frame % len(OBSERVATIONS)]
        if sleep_seconds:
            time.sleep(sleep_seconds)
        cpu_start, wall_start = time.thread_time(), time.perf_counter()
        call(obs)
        wall_end, cpu_end = time.perf_counter(), time.thread_time()
        times.append([(wall_end - wall_start) * 1e6, (cpu_end - cpu_start) * 1e6])
    return times


def main(frame_count: int) -> None:
    calls = create_calls()
    times: dict[str, list[list[float]]] = {name: [] for name in calls}
    for call in calls.values():
        time_frames(call, 0, WARM_UP_FRAMES, 0)
    for start in range(WARM_UP_FRAMES, WARM_UP_FRAMES + frame_count, BLOCK_FRAMES):
        for name, call in calls.items():
            # The first call of a block may still use the previous block's mode.
            times[name] += time_frames(call, start, BLOCK_FRAMES, SLEEP_SECONDS)[1:]
    yardstick = np.median(times["Empty jitted call"], axis=0)
    print_header("Microseconds", "Median", "99.9th percentile", "Median CPU time of the thread")
    for name, rows in times.items():
        medians = np.median(rows, axis=0)
        wall, cpu = (f"{x:,.0f} ({x / y:.1f}x)" for x, y in zip(medians, yardstick, strict=True))
        print_row(name, wall, f"{np.percentile(rows, 99.9, axis=0)[0]:,.0f}", cpu)

    print_header("Microseconds per step, with no sleep", "By the clock", "CPU time of the process")
    for name in ("`update`", "`update`, no worker"):
        cpu_start, wall_start = time.process_time(), time.perf_counter()
        time_frames(calls[name], 0, frame_count, 0)
        seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
        print_row(name, *(f"{total * 1e6 / frame_count:,.0f}" for total in seconds))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
