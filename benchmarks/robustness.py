"""Frozen-policy learning speed under perturbations: `python -m benchmarks.robustness [FILTER ...]`.

It uses only the public API. To measure another copy of the package, put that copy's directory first
on the path: `PYTHONPATH=DIRECTORY:. python -P -m benchmarks.robustness`.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym

import verve_py as verve
from benchmarks import perturbed
from benchmarks.checkpoints import (
    RESULT_HEADINGS,
    format_results,
    format_threshold_steps,
    limit_steps,
)
from benchmarks.classics import CLASSICS
from benchmarks.evaluation import EVALUATION_SEEDS, RunResult, Task, Trainer, run_task
from benchmarks.harness import (
    collect_episodes,
    create_agent_for_env,
    generate_episodes,
    map_seeds,
    print_header,
    print_row,
)

CHECKPOINT_STEPS = (
    *range(250, 2_000, 250),
    *range(2_000, 6_000, 500),
    *range(6_000, 20_001, 1_000),
)
CHECKPOINT_SECONDS = (*range(10, 100, 10), *range(100, 301, 25))
PRETRAINING_STEPS = 3_000
MAX_PATH_RATIO, MIN_SUCCESS_RATE = 1.2, 0.95

EnvFactory = Callable[[], gym.Env]


class Case(NamedTuple):
    task: Task
    make_pretraining_env: EnvFactory | None = None  # Its steps are not counted.
    hz: int | None = None  # If given, the result is also reported in simulated seconds.


class ShortPathEvaluation(gym.Wrapper):
    """Limits a grid's evaluation episodes to `MAX_PATH_RATIO` times its shortest path.

    Their mean return is then the rate of near-optimal paths. Training keeps the grid's time limit.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._training_limit = env.time_limit
        self._evaluation_limit = int(MAX_PATH_RATIO * len(env.find_shortest_path()))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        is_evaluation = seed in EVALUATION_SEEDS
        self.env.time_limit = self._evaluation_limit if is_evaluation else self._training_limit
        return super().reset(seed=seed, options=options)


def make_wrapped_env(make_env: EnvFactory, wrap: Callable[[gym.Env], gym.Env]) -> gym.Env:
    return wrap(make_env())


def make_blocked_maze() -> gym.Env:
    env = perturbed.BlockableMaze()
    env.block_short_path()
    return env


def make_reversed_pendulum() -> gym.Env:
    env = perturbed.Pendulum()
    env.reverse_torque()
    return env


def make_task(make_env: EnvFactory, threshold: float, max_steps: int, wrap: Any = None) -> Task:
    if wrap:
        make_env = partial(make_wrapped_env, make_env, wrap)
    return Task(make_env, limit_steps(CHECKPOINT_STEPS, max_steps), threshold)


def make_grid_task(make_env: EnvFactory, max_steps: int) -> Task:
    return make_task(make_env, MIN_SUCCESS_RATE, max_steps, ShortPathEvaluation)


def create_cases() -> dict[str, Case]:
    cart_pole = CLASSICS["CartPole-v1"].make_env
    pendulum = CLASSICS["Pendulum-v1, three torques"].make_env
    tasks = {}
    for name, persistence in (("white", 0), ("drifting", 0.99)):
        wrap = partial(perturbed.NoiseSensors, persistence=persistence)
        tasks[f"CartPole with 8 sensors of {name} noise"] = make_task(cart_pole, 475, 10_000, wrap)
    for name, wrap in {
        "no range": perturbed.declare_unbounded_range,
        "range of ±1e6": perturbed.declare_wide_range,
        "observations outside the range": perturbed.declare_narrow_range,
        "offset of 1e6": perturbed.offset_observations,
    }.items():
        tasks[f"Pendulum, {name}"] = make_task(pendulum, -200, 5_000, wrap)
    for factor in (0.001, 1000):
        wrap = partial(perturbed.scale_rewards, factor=factor)
        tasks[f"Pendulum, rewards x{factor}"] = make_task(pendulum, -200 * factor, 5_000, wrap)
    maze, taxi = partial(perturbed.Maze, 2), partial(gym.make, "Taxi-v4")
    quiet_corner = partial(perturbed.NoisyCorner, noisy=False)
    cliff = partial(gym.make, "CliffWalking-v1", max_episode_steps=200)
    tasks |= {
        "20-step combination lock": make_task(perturbed.CombinationLock, MIN_SUCCESS_RATE, 10_000),
        "20x20 maze, 108-step path": make_grid_task(maze, 20_000),
        "20x20 maze, continuous sensors": make_grid_task(partial(maze, continuous=True), 20_000),
        "Grid with a noisy corner": make_grid_task(perturbed.NoisyCorner, 15_000),
        "Grid with a quiet corner": make_grid_task(quiet_corner, 15_000),
        "Taxi-v4 without masks": make_task(taxi, 7, 20_000, perturbed.DropActionMask),
        "CliffWalking-v1": make_task(cliff, -14, 5_000),
    }
    cases = {name: Case(task) for name, task in tasks.items()}
    cases["Maze, after its path is blocked"] = Case(
        make_grid_task(make_blocked_maze, 10_000), perturbed.BlockableMaze
    )
    cases["Pendulum, after its torque is reversed"] = Case(
        make_task(make_reversed_pendulum, -200, 5_000), perturbed.Pendulum
    )
    for suffix, hz, env_class in (
        *(("", hz, perturbed.Pendulum) for hz in (20, 30, 60, 144)),
        (", jitter of ±50%", 60, partial(perturbed.Pendulum, jitter=0.5)),
        (", with dt = 0 and dt = 5 s in each episode", 60, perturbed.StallingPendulum),
    ):
        task = Task(partial(env_class, hz), [hz * seconds for seconds in CHECKPOINT_SECONDS], -200)
        cases[f"Pendulum at {hz} Hz{suffix}"] = Case(task, hz=hz)
    return cases


def run_case(case: Case, seed: int) -> RunResult:
    def create_agent(env: gym.Env) -> Any:
        agent = create_agent_for_env(env, seed)
        if case.make_pretraining_env:
            episodes = generate_episodes(case.make_pretraining_env(), agent, seed)
            collect_episodes(episodes, PRETRAINING_STEPS)
        return agent

    return run_task(case.task, create_agent, seed)


def train_agent(env: gym.Env, step_count: int, seed: int) -> Any:
    agent = create_agent_for_env(env, seed)
    Trainer(env, agent, seed).train_until(step_count)
    return agent


def run_frozen_lake(step_count: int, seed: int) -> float:
    agent = train_agent(gym.make("FrozenLake-v1"), step_count, seed)
    return perturbed.evaluate_frozen_lake_policy(agent.act)


def run_bandit(step_count: int, seed: int) -> float:
    env = perturbed.MultiHeadBandit()
    return env.compute_expected_reward(train_agent(env, step_count, seed).act(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="run the cases whose names contain one of these")
    parser.add_argument("--seeds", type=int, default=4, help="default: %(default)s")
    parser.add_argument("--max-steps", type=int, help="lowers each case's step limit")
    arguments = parser.parse_args()

    def is_selected(name: str) -> bool:
        return any(text.lower() in name.lower() for text in arguments.filters or [""])

    print(f"Measuring {verve.__path__[0]}.")
    print_header("Case", "Threshold", "Steps to threshold", "Simulated seconds", *RESULT_HEADINGS)
    for name, case in create_cases().items():
        if is_selected(name):
            steps = limit_steps(case.task.checkpoint_steps, arguments.max_steps)
            task = replace(case.task, checkpoint_steps=steps)
            results = map_seeds(partial(run_case, case._replace(task=task)), arguments.seeds)
            seconds = format_threshold_steps(results, scale=1 / case.hz) if case.hz else ""
            cells = f"{task.threshold:,g}", format_threshold_steps(results), seconds
            print_row(name, *cells, *format_results(results))

    print_header("Case", "Steps", "Optimum", "Exact value of the greedy policy, by seed")
    for name, run_trial, step_count, optimum in (
        ("Slippery FrozenLake", run_frozen_lake, 10_000, perturbed.compute_frozen_lake_optimum()),
        ("Bandit with two discrete and two continuous heads", run_bandit, 1_000, 4),
    ):
        if is_selected(name):
            (step_count,) = limit_steps([step_count], arguments.max_steps)
            values = map_seeds(partial(run_trial, step_count), arguments.seeds)
            cells = f"{step_count:,}", f"{optimum:.3f}", "; ".join(map("{:.3f}".format, values))
            print_row(name, *cells)


if __name__ == "__main__":
    main()
