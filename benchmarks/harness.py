"""Shared by the benchmarks: the training loop, parallel seeds and Markdown tables."""

import math
import multiprocessing
import os
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import verve_py as verve
from verve_py.studies import held_out

FIRST_SEED = held_out(1).start


class Episode(NamedTuple):
    total_reward: float
    steps: int


def create_agent_for_env(env: gym.Env, seed: int, **settings: Any) -> "verve.Agent":
    return verve.Agent.from_spaces(env.observation_space, env.action_space, seed=seed, **settings)


def generate_episodes(
    env: gym.Env, agent: "verve.Agent", seed: int, *, use_masks: bool = True
) -> Iterator[Episode]:
    """Train `agent` through `update`, and yield each finished episode, indefinitely."""
    obs, info = env.reset(seed=seed)
    while True:
        reward, terminated, truncated, total_reward, steps = 0.0, False, False, 0.0, 0
        while True:
            mask = info.get("action_mask") if use_masks else None
            action = agent.update(
                obs,
                reward,
                terminated=terminated,
                truncated=truncated,
                dt=info.get("dt"),
                mask=mask,
            )
            if terminated or truncated:
                break
            obs, reward, terminated, truncated, info = env.step(action)
            total_reward, steps = total_reward + float(reward), steps + 1
        yield Episode(total_reward, steps)
        obs, info = env.reset()


def generate_update_times(env: gym.Env, agent: Any, seed: int) -> Iterator[float]:
    """Train indefinitely, and yield the seconds of each `update` call."""
    (obs, _), reward, terminated, truncated = env.reset(seed=seed), 0.0, False, False
    while True:
        start_time = time.perf_counter()
        action = agent.update(obs, reward, terminated=terminated, truncated=truncated)
        yield time.perf_counter() - start_time
        if terminated or truncated:
            (obs, _), reward, terminated, truncated = env.reset(), 0.0, False, False
        else:
            obs, reward, terminated, truncated, _ = env.step(action)


def measure_update_times(env: gym.Env, agent: "verve.Agent", frame_count: int) -> np.ndarray:
    """Train for `frame_count` frames, and return the microseconds of each `update` call."""
    return 1e6 * np.fromiter(generate_update_times(env, agent, seed=0), float, frame_count)


def collect_episodes(episodes: Iterable[Episode], steps: int) -> list[Episode]:
    """Return the episodes that begin within the next `steps` steps."""
    collected = []
    for episode in episodes:
        collected.append(episode)
        if (steps := steps - episode.steps) <= 0:
            break
    return collected


def compute_mean_return(episodes: Sequence[Episode]) -> float:
    return statistics.fmean(total_reward for total_reward, _ in episodes)


class TrainingCriterion(NamedTuple):
    """A condition on `window` consecutive training episodes.

    Learning continues during the window, so this understates the steps needed. It suits quick
    tests; `benchmarks.evaluation` measures the frozen policy.
    """

    is_met: Callable[[Sequence[Episode]], bool]
    max_steps: int
    window: int = 20

    def count_steps(self, episodes: Iterable[Episode]) -> float:
        """Return the steps before the first window that passes, or infinity past `max_steps`."""
        recent: deque[Episode] = deque()
        preceding_steps = 0
        for episode in episodes:
            recent.append(episode)
            if len(recent) > self.window:
                preceding_steps += recent.popleft().steps
            if preceding_steps > self.max_steps:
                break
            if len(recent) == self.window and self.is_met(recent):
                return preceding_steps
        return math.inf


def make_return_criterion(threshold: float, max_steps: int, window: int = 20) -> TrainingCriterion:
    """Require a mean return of at least `threshold` over `window` episodes."""
    return TrainingCriterion(partial(_has_mean_return, threshold), max_steps, window)


def make_length_criterion(max_length: float, max_steps: int) -> TrainingCriterion:
    """Require five consecutive episodes of at most `max_length` steps each."""
    return TrainingCriterion(partial(_has_max_length, max_length), max_steps, window=5)


def _has_mean_return(threshold: float, episodes: Sequence[Episode]) -> bool:
    return compute_mean_return(episodes) >= threshold


def _has_max_length(max_length: float, episodes: Sequence[Episode]) -> bool:
    return all(episode.steps <= max_length for episode in episodes)


def map_seeds(run_trial: Callable[[int], Any], seed_count: int) -> list[Any]:
    """Return `run_trial(seed)` for `seed_count` held-out seeds, on all available cores."""
    return list(_get_pool().map(run_trial, held_out(seed_count)))


@cache
def _get_pool() -> ProcessPoolExecutor:
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return ProcessPoolExecutor(core_count, multiprocessing.get_context("spawn"))


def get_resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
