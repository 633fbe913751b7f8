"""A crowd's frame time and sample efficiency on LunarLander: `python -m benchmarks.crowd`."""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import verve_py as verve
from benchmarks.checkpoints import (
    RESULT_HEADINGS,
    CheckpointLog,
    format_results,
    format_threshold_steps,
    limit_steps,
)
from benchmarks.evaluation import RunResult, Task, Trainer, TrainingEpisode
from benchmarks.harness import (
    create_agent_for_env,
    map_seeds,
    measure_update_times,
    print_header,
    print_row,
)
from benchmarks.learning_tasks import TASKS

ENV_ID = "LunarLander-v3"
TASK = TASKS[ENV_ID]
CHECKPOINT_FRAMES = (*range(500, 6_000, 500), *range(6_000, 40_001, 2_000))


class FrameResult(NamedTuple):
    rewards: np.ndarray
    is_done: np.ndarray
    update_microseconds: float


def create_crowd(size: int, seed: int, **settings: Any) -> verve.Crowd:
    return verve.Crowd(create_agent_for_env(TASK.make_env(), seed, **settings), size)


def generate_frames(
    crowd: verve.Crowd, seed: int, convert_observations: Callable[[Any], Any] = np.asarray
) -> Iterator[FrameResult]:
    """Train `crowd` on a vector environment indefinitely, and yield each frame's result."""
    envs = gym.make_vec(ENV_ID, crowd.size)
    (obs, _), rewards, terminated, truncated = envs.reset(seed=seed), 0.0, False, False
    while True:
        obs, start_time = convert_observations(obs), time.perf_counter()
        actions = crowd.update(obs, rewards, terminated=terminated, truncated=truncated)
        duration = time.perf_counter() - start_time
        obs, rewards, terminated, truncated, _ = envs.step(np.asarray(actions))
        yield FrameResult(rewards, terminated | truncated, duration * 1e6)


def run_crowd(size: int, task: Task, seed: int) -> RunResult:
    """Train a crowd, and score its shared agent. The result's steps are frames."""
    crowd, episodes = create_crowd(size, seed), []
    returns, start_frames = np.zeros(size), np.zeros(size, int)
    log = CheckpointLog(task)
    for frame, (rewards, is_done, _) in enumerate(generate_frames(crowd, seed), start=1):
        returns += rewards
        for slot in np.flatnonzero(is_done):
            episodes.append(TrainingEpisode(start_frames[slot], frame, returns[slot]))
        returns[is_done], start_frames[is_done] = 0, frame
        log.evaluate_if_due(crowd.agent, frame)
        if log.is_finished or log.has_met_threshold:
            break
    return log.get_result(episodes)


def run_single_agent(task: Task, seed: int) -> RunResult:
    env = task.make_env()
    agent = create_agent_for_env(env, seed)
    trainer, log = Trainer(env, agent, seed), CheckpointLog(task)
    for step in task.checkpoint_steps:
        trainer.train_until(step)
        log.evaluate_if_due(agent, step)
        if log.has_met_threshold:
            break
    return log.get_result(trainer.episodes)


def print_learning_table(sizes: list[int], seed_count: int, max_frames: int | None) -> None:
    task = Task(TASK.make_env, limit_steps(CHECKPOINT_FRAMES, max_frames), TASK.threshold)
    # A run stops at the threshold, so it has no later checkpoint for the first result column.
    print_header("Bodies", "Frames to threshold", "Steps to threshold", *RESULT_HEADINGS[1:])
    for size in sizes:
        run_trial = partial(run_single_agent, task) if size == 1 else partial(run_crowd, size, task)
        results = map_seeds(run_trial, seed_count)
        cells = format_threshold_steps(results), format_threshold_steps(results, scale=size)
        print_row(f"{size:,}", *cells, *format_results(results)[1:])


def print_timing_row(name: str, times: Any, single_agent_times: np.ndarray) -> None:
    median, percentile_99 = np.percentile(times, [50, 99])
    ratio = median / np.median(single_agent_times)
    print_row(name, f"{median:,.0f}", f"{percentile_99:,.0f}", f"{ratio:.1f}")


def print_timing_table() -> None:
    print_header("Microseconds per frame", "Median", "99th percentile", "Times one agent's")
    for architecture, sizes in (("curious_model_rl", (8, 64, 1024)), ("rl", (64,))):
        env = TASK.make_env()
        agent = create_agent_for_env(env, 0, architecture=architecture)
        single_agent_times = measure_update_times(env, agent, 3000)
        print_timing_row(f"One agent, `{architecture}`", single_agent_times, single_agent_times)
        cases = [(f"{size:,} bodies", size, np.asarray) for size in sizes]
        for name, size, convert in [*cases, ("64 bodies, in lists", 64, np.ndarray.tolist)]:
            frames = generate_frames(create_crowd(size, 0, architecture=architecture), 0, convert)
            times = [frame.update_microseconds for frame in itertools.islice(frames, 300)]
            print_timing_row(name, times, single_agent_times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=("time", "learning"), help="default: both")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 8, 64], help="learning")
    parser.add_argument("--seeds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--max-frames", type=int, help=f"default: {CHECKPOINT_FRAMES[-1]}")
    arguments = parser.parse_args()
    if arguments.table != "learning":
        print_timing_table()
    if arguments.table != "time":
        print_learning_table(arguments.sizes, arguments.seeds, arguments.max_frames)


if __name__ == "__main__":
    main()
