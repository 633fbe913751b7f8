"""The revising agent, through `update`: `python -m benchmarks.revision [PART ...]`.

The parts are classics, criteria, grids, held-out and frames; all but frames unless named.
Run frames on an idle machine.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import numpy as np

import verve_py as verve
from benchmarks.harness import (
    FIRST_SEED,
    TrainingCriterion,
    generate_episodes,
    make_return_criterion,
    map_seeds,
    print_header,
    print_row,
)
from benchmarks.perturbed import NoiseSensors
from verve_py.revision import Rule
from verve_py.studies import median_reached

CART_POLE, MOUNTAIN_CAR = make_return_criterion(475, 200_000), make_return_criterion(-130, 100_000)
GRID_BOUNDS = 2.4, 2.0, 0.21, 2.0  # The magnitudes of CartPole's observations.
GRID_LIMIT = 100_000


class Result(NamedTuple):
    steps: float
    rule_count: int
    split_counts: list[int]


def create_agent(env: gym.Env, seed: int, **keywords: Any) -> verve.RevisingAgent:
    spaces = env.observation_space, env.action_space
    return verve.RevisingAgent.from_spaces(*spaces, seed=seed, **keywords)


def run_trial(
    make_env: Callable[[], gym.Env], skill: TrainingCriterion, seed: int, **keywords: Any
) -> Result:
    env = make_env()
    agent = create_agent(env, seed, **keywords)
    steps = skill.count_steps(generate_episodes(env, agent, seed, use_masks=False))
    return Result(steps, agent.stats.rules, list(agent.splits().values()))


def print_results(name: str, results: list[Result], *extra_cells: object) -> None:
    rules = statistics.median(result.rule_count for result in results)
    print_row(
        name, median_reached([result.steps for result in results]), f"{rules:,.0f}", *extra_cells
    )


def make_noisy_car(persistence: float) -> gym.Env:
    return NoiseSensors(gym.make("MountainCar-v0"), 1, persistence)


def benchmark_classics() -> None:
    print_header("Task", "Steps to threshold", "Rules", "Splits on the noise")
    for name, skill in (("CartPole-v1", CART_POLE), ("MountainCar-v0", MOUNTAIN_CAR)):
        print_results(name, map_seeds(partial(run_trial, partial(gym.make, name), skill), 10), "")
    for name, persistence, seeds in (("white", 0, 10), ("drifting", 0.99, 5)):
        results = map_seeds(
            partial(run_trial, partial(make_noisy_car, persistence), MOUNTAIN_CAR), seeds
        )
        fractions = [result.split_counts[-1] / sum(result.split_counts) for result in results]
        noise = f"{statistics.fmean(fractions):.1%} (at most {max(fractions):.1%})"
        print_results(f"MountainCar-v0 with {name} noise", results, noise)


def benchmark_criteria() -> None:
    print_header("CartPole-v1", "Steps to threshold", "Rules")
    make_env, skill = partial(gym.make, "CartPole-v1"), CART_POLE._replace(max_steps=50_000)
    for changes in ({"criterion": "variance"}, {"criterion": "influence"}, {"method": "sarsa"}):
        print_results(str(changes), map_seeds(partial(run_trial, make_env, skill, **changes), 5))


def build_grid_rules(cell_count: int) -> list[Rule]:
    """Return rules that split each of CartPole's sensors into equal parts."""
    return [
        Rule({f"obs[{sensor}]": (threshold, None)})
        for sensor, bound in enumerate(GRID_BOUNDS)
        for threshold in np.linspace(-bound, bound, cell_count + 1)[1:-1].tolist()
    ]


def benchmark_grids() -> None:
    """Train on ever finer fixed grids, until one reaches the threshold on 7 of 10 seeds."""
    print_header("Cells per sensor", "Steps to threshold", "Rules")
    make_env, skill = partial(gym.make, "CartPole-v1"), CART_POLE._replace(max_steps=GRID_LIMIT)
    for cell_count in range(2, 7):
        fixed = {"criterion": "none", "rules": build_grid_rules(cell_count)}
        steps: list[float] = []
        while len(steps) < 10 and steps.count(np.inf) < 4:
            steps.append(run_trial(make_env, skill, FIRST_SEED + len(steps), **fixed).steps)
        print_row(cell_count, median_reached(steps), f"{2 * cell_count**4:,}")
        if steps.count(np.inf) < 4:
            break


def benchmark_held_out() -> None:
    print_header("Task", "Steps to threshold", "Rules", "Threshold")
    taxi = max(name for name in gym.registry if name.startswith("Taxi"))
    for name, threshold, window in (
        ("Acrobot-v1", -100, 20),
        ("FrozenLake-v1", 0.65, 100),
        ("CliffWalking-v1", -20, 20),
        (taxi, 7, 100),
        ("MountainCarContinuous-v0", 90, 20),
    ):
        skill = make_return_criterion(threshold, 60_000, window)
        results = map_seeds(partial(run_trial, partial(gym.make, name), skill), 5)
        print_results(name, results, f"{threshold} over {window} episodes")


def time_calls(call: Callable[..., Any], frames: list[tuple[Any, ...]]) -> np.ndarray:
    """Return the microseconds that each call takes."""
    times, clock = [], time.perf_counter
    for obs, reward, terminated, truncated, mask in frames:
        started = clock()
        call(obs, reward, terminated=terminated, truncated=truncated, mask=mask)
        times.append(clock() - started)
    return np.array(times) * 1e6


class TimedAgent:
    """Wraps an agent's `update` in the game loop, and records each frame and its duration."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self.call, self.frames, self.times = call, [], []

    def update(self, obs: Any, reward: float, *, dt: None, **flags: Any) -> Any:
        self.frames.append((obs, reward, flags["terminated"], flags["truncated"], flags["mask"]))
        started = time.perf_counter()
        action = self.call(obs, reward, **flags)
        self.times.append((time.perf_counter() - started) * 1e6)
        return action

    def run_frames(self, env: gym.Env, frame_count: int) -> "TimedAgent":
        for _ in generate_episodes(env, self, FIRST_SEED):
            if len(self.times) >= frame_count:
                return self
        raise AssertionError("play() must yield episodes indefinitely.")


def benchmark_frame_time() -> None:
    add_one, zeros = jax.jit(lambda obs: obs + 1), np.zeros(4, np.float32)

    def run_empty_call(*_: Any, **__: Any) -> int:
        np.asarray(add_one(zeros))
        return 0

    print_header(
        "Microseconds", "Tight", "Empty", "Ratio", "In the game", "Empty", "Ratio", "99.9%"
    )
    for env in (
        *map(gym.make, ("CartPole-v1", "MountainCar-v0", "Acrobot-v1", "FrozenLake-v1")),
        gym.make("verve_tasks:verve/blocks-world-v0"),
        NoiseSensors(gym.make("CartPole-v1"), 28),
    ):
        agent = create_agent(env, FIRST_SEED)
        TimedAgent(agent.update).run_frames(env, 15_000)
        rounds, all_times = [], []
        for _ in range(9):  # Interleaved, so that load affects all alike.
            game, idle = (
                TimedAgent(agent.update).run_frames(env, 1_000),
                TimedAgent(run_empty_call).run_frames(env, 300),
            )
            tight = time_calls(agent.update, game.frames), time_calls(run_empty_call, game.frames)
            rounds.append([np.median(times) for times in (*tight, game.times, idle.times)])
            all_times += game.times
        cells = []
        for cost, baseline in np.median(rounds, axis=0).reshape(2, 2):
            cells += [f"{cost:.0f}", f"{baseline:.1f}", f"{cost / baseline:.1f}"]
        name = f"{env.spec.id}, {len(agent.sensors)} sensors"
        print_row(name, *cells, f"{np.percentile(all_times, 99.9):.0f}")


PARTS = {
    "classics": benchmark_classics,
    "criteria": benchmark_criteria,
    "grids": benchmark_grids,
    "held-out": benchmark_held_out,
    "frames": benchmark_frame_time,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or list(PARTS)[:-1]:
        PARTS[part]()
