"""How the frozen return follows `skill_level`: `python -m benchmarks.skill_level [TASK ...]`.

A cell holds the fraction of the gain from random play to the best policy, which should equal the
level, and in parentheses the action change rate: the mean change of a head per step, as a fraction
of a continuous head's range, or 1 for another discrete action. Both are medians over seeds,
and returns are those of `benchmarks.evaluation`.
"""

import argparse
import dataclasses
import random
import statistics
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import verve_py as verve
from benchmarks.evaluation import Trainer, evaluate_frozen_copy, score_random_player
from benchmarks.harness import create_agent_for_env, print_header, print_row
from benchmarks.learning_tasks import GROUPS, TASKS
from verve_py.studies import held_out

LEVELS = (0.25, 0.5, 0.75)
COLUMNS = (*map(str, LEVELS), "1", "0.5, through `act`", "Epsilon-greedy, 0.5")
DEFAULT_TASKS = ("LunarLander-v3", *GROUPS["large"])
DEFAULT_STEP_COUNT = 30_000  # For a Gymnasium environment that is not in `TASKS`.


class ChangeRecorder(gym.Wrapper):
    """Records how much each action differs from the previous one of its episode."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.changes: list[float] = []
        self._previous_action = None

    def reset(self, **keywords: Any) -> Any:
        self._previous_action = None
        return super().reset(**keywords)

    def step(self, action: Any) -> Any:
        if self._previous_action is not None:
            self.changes += compute_changes(self.action_space, self._previous_action, action)
        self._previous_action = action
        return super().step(action)


@dataclasses.dataclass
class StatelessPlayer:
    """Plays through `act`, and takes a random action with probability `epsilon`."""

    agent: Any
    action_space: gym.Space
    epsilon: float = 0.0
    rng: random.Random = dataclasses.field(default_factory=lambda: random.Random(0))

    def update(self, obs: Any, *_: Any, mask: Any, **__: Any) -> Any:
        if self.rng.random() < self.epsilon:
            return self.action_space.sample(mask)
        return self.agent.act(obs, mask=mask)


def compute_changes(space: gym.Space, old: Any, new: Any) -> list[float]:
    """Return one change per head, from 0 to 1."""
    if isinstance(space, gym.spaces.Dict):
        return [each for key in space for each in compute_changes(space[key], old[key], new[key])]
    if isinstance(space, gym.spaces.Box):
        return (np.abs(new - old) / (space.high - space.low)).ravel().tolist()
    return np.not_equal(old, new).ravel().tolist()


def measure_player(env: gym.Env, player: Any) -> tuple[float, float]:
    """Return the mean frozen return and the action change rate."""
    recorder = ChangeRecorder(env)
    returns = evaluate_frozen_copy(recorder, player)
    return statistics.fmean(returns), statistics.fmean(recorder.changes)


def measure_levels(env: gym.Env, agent: Any) -> list[tuple[float, float]]:
    """Return the fraction of the gain and the change rate for each of `COLUMNS`."""
    random_return = score_random_player(env)
    best_return, best_change_rate = measure_player(env, agent)

    def measure_level(player: Any, level: float) -> tuple[float, float]:
        agent.settings = dataclasses.replace(agent.settings, skill_level=level)
        frozen_return, change_rate = measure_player(env, player)
        return (frozen_return - random_return) / (best_return - random_return), change_rate

    return [
        *(measure_level(agent, level) for level in LEVELS),
        (1, best_change_rate),
        measure_level(StatelessPlayer(agent, env.action_space), 0.5),
        measure_level(StatelessPlayer(agent, env.action_space, epsilon=0.5), 1),
    ]


def load_or_train_agent(task_name: str, env: gym.Env, seed: int, directory: Path | None) -> Any:
    if directory:
        return verve.load(directory / f"{task_name}-{seed}.xml")
    agent, task = create_agent_for_env(env, seed), TASKS.get(task_name)
    Trainer(env, agent, seed).train_until(task.checkpoint_steps[-1] if task else DEFAULT_STEP_COUNT)
    return agent


def parse_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "tasks", nargs="*", default=DEFAULT_TASKS, help="learning tasks or Gymnasium IDs"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=held_out(5))
    parser.add_argument(
        "--agent-directory", type=Path, help="load TASK-SEED.xml from here instead of training"
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments(__doc__)
    print_header("Task", *COLUMNS, "Largest error of a seed")
    for name in arguments.tasks:
        with TASKS[name].make_env() if name in TASKS else gym.make(name) as env:
            agents = (
                load_or_train_agent(name, env, seed, arguments.agent_directory)
                for seed in arguments.seeds
            )
            results = np.array([measure_levels(env, agent) for agent in agents])
        cells = (f"{fraction:.2f} ({rate:.2f})" for fraction, rate in np.median(results, axis=0))
        errors = np.abs(results[:, : len(LEVELS), 0] - LEVELS)
        print_row(name, *cells, f"{errors.max():.2f}")


if __name__ == "__main__":
    main()
