"""Learning with hidden state: `python -m benchmarks.history [TASK ...]`.

A cell is the frozen policy's median score at that step, then each seed's. For a cue task the score
is the fraction of correct answers, and otherwise the mean return.
"""

import argparse
import copy
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from benchmarks.evaluation import EVALUATION_SEEDS, Trainer, evaluate_frozen_copy
from benchmarks.harness import FIRST_SEED, create_agent_for_env, print_header, print_row

CUE_EPISODE_COUNT = 200


class DelayedCue(gym.Env):
    """Shows one of two cues for one step, and `delay` steps later a query. Only that action counts.

    The observation is 0 for nothing, 1 or 2 for the cue, and 3 for the query.
    """

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Discrete(4)
    max_cue_step = 0

    def __init__(self, delay: int) -> None:
        self._delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue = int(self.np_random.integers(2))
        self._cue_age = -int(self.np_random.integers(self.max_cue_step + 1))
        return self._get_observation(), {}

    def step(self, action):
        terminated = self._cue_age == self._delay
        self._cue_age += 1
        reward = float(terminated and action == self._cue)
        return self._get_observation(), reward, terminated, False, {}

    def _get_observation(self):
        return {0: 1 + self._cue, self._delay: 3}.get(self._cue_age, 0)


class DelayedCueWithNoise(DelayedCue):
    """The cue comes at a random step. The sensors are the cue as ±1, the query, and two noises."""

    observation_space = gym.spaces.Box(-1, 1, (4,))
    max_cue_step = 9

    def _get_observation(self):
        cue = (2 * self._cue - 1) * (self._cue_age == 0)
        noise = self.np_random.uniform(-1, 1, 2)
        return np.array([cue, self._cue_age == self._delay, *noise], np.float32)


def create_popgym_env(name: str) -> gym.Env:
    return gym.make(f"popgym:popgym-{name}-v0", disable_env_checker=True)


def create_lander_without_velocities() -> gym.Env:
    env, kept = gym.make("LunarLander-v3"), [0, 1, 4, 6, 7]
    space = gym.spaces.Box(env.observation_space.low[kept], env.observation_space.high[kept])
    return gym.wrappers.TransformObservation(env, lambda obs: obs[kept], space)


class HiddenStateTask(NamedTuple):
    create_env: Callable[[], gym.Env]
    checkpoint_steps: Sequence[int]


TASKS = {
    **{
        name: HiddenStateTask(partial(create_popgym_env, name), (5_000, 15_000, 50_000))
        for name in ("PositionOnlyCartPoleEasy", "RepeatPreviousEasy")
    },
    "lander": HiddenStateTask(create_lander_without_velocities, range(10_000, 60_001, 10_000)),
    **{
        f"{name}-{delay}": HiddenStateTask(partial(env_class, delay), (5_000, 15_000, 50_000))
        for name, env_class in (("cue", DelayedCue), ("noisy-cue", DelayedCueWithNoise))
        for delay in (20, 100)
    },
}


def score_frozen_policy(env: gym.Env, agent) -> float:
    if not isinstance(env, DelayedCue):
        return statistics.fmean(evaluate_frozen_copy(env, agent))
    frozen = copy.deepcopy(agent)
    frozen.learning = False
    frozen.update(env.reset()[0], truncated=True)  # Ends the training episode and its history.
    player = Trainer(env, frozen, EVALUATION_SEEDS[0])
    while len(player.episodes) < CUE_EPISODE_COUNT:
        player.train_until(player.step_count + 1)
    return statistics.fmean(episode.total_reward for episode in player.episodes)


def measure_scores(
    task: HiddenStateTask, steps: Sequence[int], seed: int, *, use_history: bool
) -> tuple[list[float], float]:
    """Return the score at each of `steps`, and the CPU milliseconds per training step."""
    with task.create_env() as env, task.create_env() as evaluation_env:
        agent = create_agent_for_env(env, seed, use_history=use_history)
        trainer, scores = Trainer(env, agent, seed), []
        for step in steps:
            trainer.train_until(step)
            scores.append(score_frozen_policy(evaluation_env, agent))
    return scores, 1000 * trainer.cpu_seconds / trainer.step_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"Any of {', '.join(TASKS)}.")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(FIRST_SEED, FIRST_SEED + 3))
    parser.add_argument("--steps", nargs="+", type=int, help="Replaces the task's checkpoints.")
    parser.add_argument("--no-history", action="store_true", help="The control.")
    arguments = parser.parse_args()
    for name in arguments.tasks or TASKS:
        steps = arguments.steps or TASKS[name].checkpoint_steps
        measure = partial(measure_scores, TASKS[name], steps, use_history=not arguments.no_history)
        scores, milliseconds = zip(*map(measure, arguments.seeds), strict=True)
        cells = (
            f"{statistics.median(column):.3g} ({'; '.join(f'{score:.3g}' for score in column)})"
            for column in zip(*scores, strict=True)
        )
        print_header("Task", *(f"{step:,} steps" for step in steps), "ms per step")
        print_row(name, *cells, f"{statistics.median(milliseconds):.2f}")


if __name__ == "__main__":
    main()
