"""Small problems with a known optimal policy."""

import random

import numpy as np
from gymnasium.spaces import Discrete, Tuple

from benchmarks.games.base import BaseEnv, make_box

BanditAction = tuple[int, int, np.ndarray]


class MultiHeadBandit(BaseEnv):
    """A bandit with two discrete and two continuous heads, whose rewards add up.

    `OPTIMAL_ACTION` has mean reward 4. The reward noise is Gaussian with standard deviation 0.1.
    """

    OPTIMAL_ACTION = (2, 1, np.array([0.5, -3.0], np.float32))
    observation_space = Discrete(1)
    action_space = Tuple((Discrete(3), Discrete(5), make_box((-1, 1), (-5, 5))))

    @classmethod
    def compute_expected_reward(cls, action: BanditAction) -> float:
        first, second, continuous = action
        errors = (continuous - cls.OPTIMAL_ACTION[2]) / (1, 5)  # In half-ranges.
        return (0.5, 0, 1)[first] + (0.2, 1, 0, 0.6, 0.4)[second] + 2 - float(errors @ errors)

    def apply_action(self, action: BanditAction) -> tuple[float, bool]:
        return self.rng.gauss(self.compute_expected_reward(action), 0.1), True

    def get_observation(self) -> int:
        return 0


class CombinationLock(BaseEnv):
    """Take `length` correct actions in a row for reward 1. A wrong one resets the count.

    The observation is that count. `layout` seeds the combination, which is the same in every
    episode.
    """

    time_limit = 200

    def __init__(self, layout: int = 0, length: int = 20, action_count: int = 2) -> None:
        self.observation_space, self.action_space = Discrete(length + 1), Discrete(action_count)
        self.combination = random.Random(layout).choices(range(action_count), k=length)

    def reset_state(self) -> None:
        self.correct_count = 0

    def apply_action(self, action: int) -> tuple[float, bool]:
        self.correct_count = (
            self.correct_count + 1 if action == self.combination[self.correct_count] else 0
        )
        is_open = self.correct_count == len(self.combination)
        return is_open, is_open

    def get_observation(self) -> int:
        return self.correct_count
