"""Remembers where each move leads, to replace an opponent's reply with the best one.

In a deterministic game of two alternating players who see everything, a move is worth what the
best reply leaves. Learning from the replies that were played, many of them exploratory, would
average over mistakes and make losing moves look nearly as good as the rest.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

from verve_py.training.self_play.environment import Turn
from verve_py.training.self_play.exploration import PositionCounts

MAX_SUCCESSORS = 50_000  # Bounds the memory.


class _Move(NamedTuple):
    player: Hashable
    turn: Turn
    position: int
    action: Any


class ReplyTable:
    """Disables itself when a game shows chance, hidden state or any other order of play."""

    def __init__(self, counts: PositionCounts, agent: Any) -> None:
        self.is_enabled, self._counts, self._agent = True, counts, agent
        self._successors: dict[tuple[int, Any], tuple[int, Turn]] = {}
        self._last_move: _Move | None = None

    def start_game(self) -> None:
        self._last_move = None

    def record_move(self, player: Hashable, turn: Turn, action: Any) -> None:
        if self.is_enabled:
            self.is_enabled = self._last_move is None  # Otherwise one player has moved twice.
            self._last_move = _Move(player, turn, self._counts.hash_position(turn), action)

    def find_best_successor(self, player: Hashable, turn: Turn) -> Turn | None:
        """Record `turn`, and return the one that a greedy reply would have given, if it differs."""
        move = self._last_move
        if not self.is_enabled or move is None or move.player == player:
            return None
        self._last_move, key = None, (move.position, move.action)
        outcome = hash((self._counts.hash_position(turn), turn.reward, turn.terminated))
        if key in self._successors:
            self.is_enabled = self._successors[key][0] == outcome
        elif len(self._successors) < MAX_SUCCESSORS:
            self._successors[key] = outcome, turn
        best_action = self._agent.act(move.turn.observation, mask=move.turn.mask)
        successor = self._successors.get((move.position, best_action))
        if successor is None or best_action == move.action or not self.is_enabled:
            return None
        return successor[1]._replace(truncated=not successor[1].terminated)
