"""What `change_spaces` keeps: `python -m benchmarks.space_change [TASK ...]`.

An agent trains without one important sensor, which is then added. The table gives the fraction of
its frozen actions that an added sensor or option leaves unchanged, and the further steps until the
frozen return reaches the target, beside the steps of a new agent that has all sensors.
"""

import argparse
import itertools
import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import verve_py as verve
from benchmarks import evaluation
from benchmarks.harness import FIRST_SEED, create_agent_for_env, print_header, print_row
from benchmarks.learning_tasks import TASKS
from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space

TARGET_FRACTION = 0.7  # Of the way from random to scripted play, for a task with no threshold.
COMPARED_STEP_COUNT = 1000
ACTION_TOLERANCE = 1e-3  # Of a continuous head, for float32 rounding.


class Experiment(NamedTuple):
    sensor_index: int  # Of the omitted sensor.
    training_steps: int  # Without that sensor.
    checkpoint_steps: Sequence[int]


_GAME_STEPS = range(5_000, 100_001, 5_000)
EXPERIMENTS = {
    "LunarLander-v3": Experiment(3, 10_000, range(2_000, 40_001, 2_000)),  # Vertical velocity.
    "shooter": Experiment(0, 60_000, _GAME_STEPS),  # The nearest enemy's bearing.
    "racer": Experiment(2, 60_000, _GAME_STEPS),  # Heading.
    "creature": Experiment(8, 60_000, _GAME_STEPS),  # The offset to the pond along x.
}


class Result(NamedTuple):
    return_before: float
    sensor_agreement: float
    option_agreement: float
    changed_steps: float
    new_steps: float


def omit_sensor(env: gym.Env, index: int) -> gym.Env:
    low, high = env.observation_space.low, env.observation_space.high
    space = gym.spaces.Box(np.delete(low, index), np.delete(high, index))
    return gym.wrappers.TransformObservation(env, lambda obs: np.delete(obs, index), space)


def add_option(space: gym.Space) -> gym.Space:
    """Return `space` with one more option in its last head, or in each discrete part of a dict."""
    if isinstance(space, gym.spaces.Dict):
        return gym.spaces.Dict([(name, add_option(part)) for name, part in space.items()])
    if isinstance(space, gym.spaces.MultiDiscrete):
        return gym.spaces.MultiDiscrete([*space.nvec[:-1], space.nvec[-1] + 1])
    return gym.spaces.Discrete(space.n + 1) if isinstance(space, gym.spaces.Discrete) else space


def collect_observations(env: gym.Env, agent: verve.Agent) -> list[np.ndarray]:
    """Return the observations of `agent`'s frozen play."""
    observations, seeds, has_ended = [], itertools.count(evaluation.EVALUATION_SEEDS[0]), True
    while len(observations) < COMPARED_STEP_COUNT:
        if has_ended:
            obs, _ = env.reset(seed=next(seeds))
        observations.append(obs)
        obs, _, terminated, truncated, _ = env.step(agent.act(obs))
        has_ended = terminated or truncated
    return observations


def compute_agreement(actions: Sequence[Any], expected_actions: Sequence[Any]) -> float:
    def flatten_action(action: Any) -> np.ndarray:
        return np.hstack(list(action.values()) if isinstance(action, dict) else [action])

    return statistics.fmean(
        np.allclose(flatten_action(action), flatten_action(expected), atol=ACTION_TOLERANCE)
        for action, expected in zip(actions, expected_actions, strict=True)
    )


def count_steps_to_target(name: str, agent: verve.Agent, seed: int) -> float:
    """Train `agent`. Return the first checkpoint that meets the target, or infinity."""
    task = TASKS[name]
    with task.make_env() as training_env, task.make_env() as env:
        random_return, target = evaluation.score_random_player(env), task.threshold
        if target is None:
            gain = evaluation.score_scripted_player(env) - random_return
            target = random_return + TARGET_FRACTION * gain
        trainer = evaluation.Trainer(training_env, agent, seed)
        for step in EXPERIMENTS[name].checkpoint_steps:
            trainer.train_until(step)
            returns = evaluation.evaluate_frozen_copy(env, agent, (random_return + target) / 2)
            if statistics.fmean(returns) >= target:
                return step
    return math.inf


def run_experiment(name: str, seed: int, *, trains_new_agent: bool) -> Result:
    index, training_steps, _ = EXPERIMENTS[name]
    with TASKS[name].make_env() as env:
        reduced_env, size = omit_sensor(env, index), env.observation_space.shape[0]
        sensors = {f"sensor {each}": verve.Continuous() for each in range(size)}
        old = verve.Agent(
            {label: spec for label, spec in sensors.items() if label != f"sensor {index}"},
            convert_gymnasium_space(env.action_space, is_action=True),
            seed=seed,
        )
        evaluation.Trainer(reduced_env, old, seed).train_until(training_steps)
        return_before = statistics.fmean(evaluation.evaluate_frozen_copy(reduced_env, old))

        changed = old.change_spaces(sensors)
        extended = changed.change_spaces(
            actions=convert_gymnasium_space(add_option(env.action_space), is_action=True)
        )
        observations = collect_observations(env, changed)
        expected = [old.act(np.delete(obs, index)) for obs in observations]
        agreements = [
            compute_agreement(list(map(agent.act, observations)), expected)
            for agent in (changed, extended)
        ]
        new_steps = math.nan
        if trains_new_agent:
            new_steps = count_steps_to_target(name, create_agent_for_env(env, seed), seed)
    # Another environment seed, so that the first episodes are not those already played.
    changed_steps = count_steps_to_target(name, changed, seed + 1000)
    return Result(return_before, *agreements, changed_steps, new_steps)


def print_result(name: str, seed: int | str, result: Result) -> None:
    frozen_return, *agreements, changed_steps, new_steps = result
    steps = (
        "not run" if math.isnan(count) else "never" if math.isinf(count) else f"{count:,.0f}"
        for count in (changed_steps, new_steps)
    )
    print_row(name, seed, f"{frozen_return:.0f}", *(f"{each:.1%}" for each in agreements), *steps)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.space_change", description=__doc__)
    add_argument = parser.add_argument
    add_argument("names", nargs="*", metavar="TASK", help=f"default: {', '.join(EXPERIMENTS)}")
    add_argument("--seeds", type=int, default=5, help="number of seeds (default: %(default)s)")
    add_argument("--first-seed", type=int, default=FIRST_SEED, help="default: %(default)s")
    add_argument("--skip-new", action="store_true", help="do not train the new agents")
    arguments = parser.parse_args()
    if arguments.seeds < 1 or not set(arguments.names) <= set(EXPERIMENTS):
        parser.error(f"--seeds must be at least 1, and each task one of {', '.join(EXPERIMENTS)}")
    print_header(
        "Task",
        "Seed",
        "Return without the sensor",
        "Same actions, added sensor",
        "Same actions, added option",
        "Steps after the change",
        "Steps of a new agent",
    )
    for name in arguments.names or EXPERIMENTS:
        results = []
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            results.append(run_experiment(name, seed, trains_new_agent=not arguments.skip_new))
            print_result(name, seed, results[-1])
        print_result(name, "median", Result(*map(statistics.median, zip(*results, strict=True))))


if __name__ == "__main__":
    main()
