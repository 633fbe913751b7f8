"""A soak test with extreme but valid input: `python -m benchmarks.soak [KIND ...]`.

One agent of each kind runs through every stress phase in turn. Its state must stay finite and its
memory and frame time constant, and it must then learn the game about as fast as a new agent does.
"""

import argparse
import itertools
import math
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium.spaces import Discrete, Space

import verve_py as verve
from benchmarks.checkpoints import format_threshold_steps
from benchmarks.evaluation import Task, run_task
from benchmarks.games.base import BaseEnv, clamp
from benchmarks.harness import (
    FIRST_SEED,
    generate_update_times,
    get_resident_megabytes,
    print_header,
    print_row,
)

HALF_WIDTH, TIME_LIMIT, SPIKE_MAGNITUDE = 4, 20, 1e30
GRID_SIZE = 2 * HALF_WIDTH + 1
MOVES = ((1, 0), (-1, 0), (0, 1), (0, -1))
PHASES = ("constant", "spikes", "endless", "one-step", "no-reward")
TIMED_FRAMES = 5_000
THRESHOLD = 0.9  # A random policy reaches the goal in about one episode of five.
CHECKPOINT_STEPS = (
    *range(250, 2_000, 250),
    *range(2_000, 10_000, 1_000),
    *range(10_000, 100_001, 5_000),
)


class AgentCase(NamedTuple):
    create_agent: Callable[..., Any]
    sensor_type: str = "continuous"
    frame_count: int = 2_000_000


AGENT_CASES = {
    "curious_model_rl": AgentCase(verve.Agent),
    "model_rl": AgentCase(partial(verve.Agent, architecture="model_rl")),
    "rl": AgentCase(partial(verve.Agent, architecture="rl")),
    "discrete": AgentCase(verve.Agent, "discrete"),
    "revising": AgentCase(verve.RevisingAgent),
    "q-learning": AgentCase(verve.QLearningAgent, "discrete"),
    "sarsa": AgentCase(verve.SarsaAgent, "discrete"),
    "rainbow": AgentCase(verve.RainbowAgent, "pixels", 200_000),
}


class Homing(BaseEnv):
    """Reach the center of a square, for reward 1. `phase` is one of `PHASES`, or None."""

    observation_space, action_space = Space(), Discrete(len(MOVES))  # See `sensors`.

    def __init__(self, sensor_type: str, phase: str | None = None) -> None:
        super().__init__()
        self.sensor_type, self.phase = sensor_type, phase
        self.time_limit = {"endless": math.inf, "one-step": 1}.get(phase, TIME_LIMIT)

    @property
    def sensors(self) -> list[Any]:
        if self.sensor_type == "discrete":
            return [verve.Discrete(GRID_SIZE)] * 2
        images = [verve.Pixels(GRID_SIZE, GRID_SIZE, 1)] if self.sensor_type == "pixels" else []
        return [verve.Continuous(), verve.Continuous(), *images]

    def reset_state(self) -> None:
        self.position = [0.0, 0.0]
        while max(map(abs, self.position)) <= 1.5:
            self.position = [self._sample_length(-HALF_WIDTH, HALF_WIDTH) for _ in range(2)]

    def apply_action(self, action: int) -> tuple[float, bool]:
        stride = self._sample_length(0.8, 1.2)
        self.position = [
            clamp(coordinate + stride * delta, -HALF_WIDTH, HALF_WIDTH)
            for coordinate, delta in zip(self.position, MOVES[action], strict=True)
        ]
        is_at_goal = max(map(abs, self.position)) < 0.8
        if is_at_goal and self.phase == "endless":
            self.reset_state()
        reward = self._inject_spike(float(is_at_goal and self.phase != "no-reward"))
        return reward, is_at_goal and self.phase != "endless"

    def get_observation(self) -> list[Any]:
        position = (1.0, 1.0) if self.phase == "constant" else self.position
        cell = [round(coordinate) + HALF_WIDTH for coordinate in position]
        if self.sensor_type == "discrete":
            return cell
        obs: list[Any] = [self._inject_spike(coordinate) for coordinate in position]
        if self.sensor_type == "pixels":
            obs.append(np.zeros((GRID_SIZE, GRID_SIZE, 1), np.uint8))
            obs[-1][tuple(cell)] = 255
        return obs

    def _sample_length(self, low: float, high: float) -> float:
        length = self.rng.uniform(low, high)
        return round(length) if self.sensor_type == "discrete" else length

    def _inject_spike(self, value: float) -> float:
        is_spike = self.phase == "spikes" and self.rng.random() < 0.01
        return self.rng.choice((-SPIKE_MAGNITUDE, SPIKE_MAGNITUDE)) if is_spike else value


def is_state_finite(agent: Any) -> bool:
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(agent.state))


def run_soak_test(name: str, frame_count: int | None, phases: list[str], seed: int) -> None:
    case = AGENT_CASES[name]
    phase_length = (frame_count or case.frame_count) // len(phases)
    task = Task(partial(Homing, case.sensor_type), CHECKPOINT_STEPS, THRESHOLD)
    env = task.make_env()
    create_agent = partial(case.create_agent, env.sensors, len(MOVES), seed=seed)
    new_result = run_task(task, lambda _: create_agent(), seed)

    agent, is_finite, microseconds, megabytes = create_agent(), True, [], []
    for phase in phases:
        times = generate_update_times(Homing(case.sensor_type, phase), agent, seed)
        final_times = itertools.islice(times, max(phase_length - TIMED_FRAMES, 0), phase_length)
        microseconds.append(f"{statistics.median(final_times) * 1e6:,.0f}")
        agent.update(env.reset(seed=seed)[0], truncated=True)  # End the phase's last episode.
        is_finite &= is_state_finite(agent)
        megabytes.append(get_resident_megabytes())
    soaked_result = run_task(task, lambda _: agent, seed)
    print_row(
        name,
        f"{phase_length * len(phases):,}",
        is_finite,
        f"{megabytes[-1] - megabytes[0]:+.1f}",
        ", ".join(microseconds),
        *(format_threshold_steps([result]) for result in (new_result, soaked_result)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(AGENT_CASES), help=", ".join(AGENT_CASES))
    parser.add_argument("--frames", type=int, help="in total; default: 2M, or 200k for rainbow")
    parser.add_argument("--phases", nargs="+", default=list(PHASES), choices=PHASES)
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    arguments = parser.parse_args()
    print_header(
        "Kind",
        "Frames",
        "Finite",
        "MB gained after the first phase",
        "Median µs at the end of each phase",
        "Steps to threshold when new",
        "Afterwards",
    )
    for name in arguments.kinds:
        run_soak_test(name, arguments.frames, arguments.phases, arguments.seed)


if __name__ == "__main__":
    main()
