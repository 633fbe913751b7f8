"""Count-based exploration of the positions that recur, such as a board game's openings.

Greedy players repeat one line of play, and random moves rarely reach a given position twice. Upper
confidence bounds at each position cover the plausible lines, as in UCT (Kocsis and Szepesvári
2006).
"""

import math
from collections import Counter
from typing import Any

import numpy as np
from gymnasium import spaces

from verve_py.training.self_play.environment import Turn

BONUS_SCALE = 0.7  # As a fraction of the largest reward's magnitude.
PRIOR_COUNT = 0.5
MAX_POSITIONS = 200_000  # Bounds the memory. Frequent positions are met long before this.


class PositionCounts:
    """Counts the actions of a `Discrete` action space by exact observation."""

    def __init__(self, observation_space: Any, rng: np.random.Generator) -> None:
        self._observation_space, self._rng = observation_space, rng
        self._counts: dict[int, Counter[Any]] = {}
        self._max_abs_reward = 1e-30

    def record_reward(self, reward: float) -> None:
        self._max_abs_reward = max(self._max_abs_reward, abs(reward))

    def hash_position(self, turn: Turn) -> int:
        return hash(np.asarray(spaces.flatten(self._observation_space, turn.observation)).tobytes())

    def select_action(self, agent: Any, turn: Turn, proposed_action: Any) -> Any:
        """Count and return the action with the highest bound, or `proposed_action` if new."""
        key = self.hash_position(turn)
        counts = self._counts.get(key)
        if counts is None:
            if len(self._counts) < MAX_POSITIONS:
                self._counts[key] = Counter([proposed_action])
            return proposed_action
        values = agent.get_action_values(turn.observation, mask=turn.mask)
        scale = BONUS_SCALE * self._max_abs_reward * math.sqrt(math.log(counts.total() + 1))
        actions = list(values)
        self._rng.shuffle(actions)  # Breaks ties.
        action = max(
            actions, key=lambda each: values[each] + scale / math.sqrt(counts[each] + PRIOR_COUNT)
        )
        counts[action] += 1
        return action
