"""Accumulates the scores of a sequence of episodes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from verve_py.task import Task
from verve_py.training import Episode


@dataclass
class EpisodeScores:
    """Each episode's return or length, according to `task.measure`, and its success flag."""

    task: Task[Any]
    values: list[float] = field(default_factory=list)
    successes: list[bool] = field(default_factory=list)
    step_count: int = 0

    def add_episode(self, episode: Episode) -> None:
        self.values.append(episode.steps if self.task.measure == "steps" else episode.total_reward)
        self.successes.append(self.task.succeeded(episode.rewards, episode.terminated))
        self.step_count += episode.steps

    def __len__(self) -> int:
        return len(self.values)

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))

    @property
    def standard_error(self) -> float:
        return float(np.std(self.values, ddof=1)) / math.sqrt(len(self)) if len(self) > 1 else 0.0
