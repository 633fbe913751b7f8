"""The pool of opponents: a random player and past versions of the agent, with Elo ratings."""

import copy
from typing import Any, NamedTuple

import numpy as np

# The remaining games are against the current agent. Those alone cover too few states, so the policy
# would miss simple threats in the others.
RANDOM_GAME_FRACTION, PAST_GAME_FRACTION = 0.5, 0.1
MAX_PAST_VERSIONS = 8
ELO_RATE, ELO_SCALE = 16.0, 400.0


class Opponent(NamedTuple):
    agent: Any  # Frozen, or None for uniformly random play.
    rating: float


class OpponentPool:
    """Rates the agent against opponents whose ratings are fixed. Random play is rated 0."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rating, self._rng = 0.0, rng
        self._past_versions: list[Opponent] = []

    def add_version(self, agent: Any) -> None:
        """Add a copy of `agent`. Eviction is random, so that some old, weak versions remain."""
        if len(self._past_versions) == MAX_PAST_VERSIONS:
            del self._past_versions[self._rng.integers(MAX_PAST_VERSIONS)]
        self._past_versions.append(Opponent(copy_frozen(agent), self.rating))

    def sample_opponent(self) -> Opponent | None:
        """Return the opponent for a game, or None for the current agent."""
        sample = self._rng.random()
        if sample < RANDOM_GAME_FRACTION:
            return Opponent(None, 0.0)
        if sample < RANDOM_GAME_FRACTION + PAST_GAME_FRACTION and self._past_versions:
            return self._past_versions[self._rng.integers(len(self._past_versions))]
        return None

    def record_result(self, opponent: Opponent, score: float) -> None:
        """Update the rating for a `score` of 1 for a win, 0.5 for a draw or 0 for a loss."""
        expected_score = 1 / (1 + 10 ** ((opponent.rating - self.rating) / ELO_SCALE))
        self.rating += ELO_RATE * (score - expected_score)


def copy_frozen(agent: Any) -> Any:
    frozen = copy.deepcopy(agent)
    frozen.learning = False
    return frozen
