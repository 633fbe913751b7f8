"""Plays the games of self-play, and trains one agent on every seat of each.

An agent learns from one episode at a time. So it plays one seat, the *live* one, through `update`,
and after the game it is shown each other seat's turns, with their actions as overrides.
"""

import copy
import statistics
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from verve_py.training.self_play.environment import MultiplayerEnvironment, Turn
from verve_py.training.self_play.exploration import PositionCounts
from verve_py.training.self_play.opponents import Opponent, OpponentPool, copy_frozen
from verve_py.training.self_play.replies import ReplyTable

# A game opens with a uniform number of random decisions, up to this part of the mean game.
OPENING_FRACTION, MAX_OPENING_LENGTH = 0.25, 8
VERSION_COUNT = 20  # The versions that are added to the pool in one run.


class _Record(NamedTuple):
    turn: Turn
    action: Any  # None in a player's last turn.
    best_successor: Turn | None  # Replaces `turn` as the outcome of the player's previous action.


@dataclass
class _Game:
    live_player: Hashable
    opponent: Opponent | None  # In all other seats. None is the current agent.
    opening_end: int  # The value of `step_count` at which the random opening ends.
    records: dict[Hashable, list[_Record]] = field(default_factory=lambda: defaultdict(list))
    copies: dict[Hashable, Any] = field(default_factory=dict)  # For seats that keep a history.


class SelfPlayTrainer:
    def __init__(
        self, environment: MultiplayerEnvironment, agent: Any, steps: int, seed: int | None
    ) -> None:
        self.step_count = self.game_count = 0
        self._environment, self._agent, self._steps = environment, agent, steps
        self._rng = np.random.default_rng(seed)
        self.pool, self._version_count = OpponentPool(self._rng), 0
        self._action_space = copy.deepcopy(environment.action_space)
        self._action_space.seed(self._sample_seed())
        self._uses_history = getattr(agent.settings, "use_history", False)
        self._counts = self._replies = None
        if isinstance(self._action_space, spaces.Discrete) and not self._uses_history:
            self._counts = PositionCounts(environment.observation_space, self._rng)
            if environment.is_turn_based and len(environment.players) == 2:
                self._replies = ReplyTable(self._counts, agent)

    def is_finished(self) -> bool:
        return self.step_count >= self._steps

    def play_game(self) -> None:
        """Play and learn from one game. It is cut short if the steps run out."""
        game, first_step = self._create_game(), self.step_count
        if self._replies is not None:
            self._replies.start_game()
        has_ended = self._environment.play_game(
            partial(self._handle_turn, game), self.is_finished, self._sample_seed()
        )
        if self.step_count == first_step:
            raise ValueError("A game of env ended before any player had a turn.")
        self._end_open_episode(game.records[game.live_player])
        for player, records in game.records.items():
            if player != game.live_player:
                self._replay_records(records)
        if has_ended:
            self.game_count += 1
            self._rate_game(game)
        if VERSION_COUNT * self.step_count >= (self._version_count + 1) * self._steps:
            self._version_count += 1
            self.pool.add_version(self._agent)

    def _sample_seed(self) -> int:
        return int(self._rng.integers(2**31))

    def _create_game(self) -> _Game:
        players, mean_length = self._environment.players, self.step_count / (self.game_count + 1)
        max_length = min(round(OPENING_FRACTION * mean_length), MAX_OPENING_LENGTH)
        game = _Game(
            live_player=players[self._rng.integers(len(players))],
            opponent=self.pool.sample_opponent(),
            opening_end=self.step_count + int(self._rng.integers(max_length + 1)),
        )
        if self._uses_history and (version := self._get_opponent_agent(game)) is not None:
            game.copies = {
                player: copy_frozen(version) for player in players if player != game.live_player
            }
        return game

    def _get_opponent_agent(self, game: _Game) -> Any:
        return self._agent if game.opponent is None else game.opponent.agent

    def _handle_turn(self, game: _Game, player: Hashable, turn: Turn) -> Any:
        best_successor = action = None
        if self._counts is not None:
            self._counts.record_reward(turn.reward)
        if self._replies is not None:
            best_successor = self._replies.find_best_successor(player, turn)
        if not game.records[player]:
            best_successor = None
        if player == game.live_player:
            action = self._learn_from_turn(turn, best_successor)
        elif player in game.copies:
            action = _update_agent(game.copies[player], turn)
        action = None if turn.is_last else self._select_action(game, turn, action)
        game.records[player].append(_Record(turn, copy.deepcopy(action), best_successor))
        if not turn.is_last:
            self.step_count += 1
            if player == game.live_player:
                self._agent.override_action(action)
            if self._replies is not None:
                self._replies.record_move(player, turn, action)
        return action

    def _select_action(self, game: _Game, turn: Turn, action: Any) -> Any:
        """Return the action to play. `action` is the seat's own choice, if it has made one."""
        opponent_agent = self._get_opponent_agent(game)
        if self.step_count < game.opening_end or (action is None and opponent_agent is None):
            return self._action_space.sample(convert_mask(self._action_space, turn.mask))
        if action is None:
            action = opponent_agent.act(turn.observation, mask=turn.mask)
        if game.opponent is None and self._counts is not None:  # A rated game measures strength.
            return self._counts.select_action(self._agent, turn, action)
        return action

    def _learn_from_turn(self, turn: Turn, best_successor: Turn | None) -> Any:
        if best_successor is None:
            return _update_agent(self._agent, turn)
        _update_agent(self._agent, best_successor)  # Ends an episode, and `turn` starts the next.
        return None if turn.is_last else _update_agent(self._agent, turn)

    def _replay_records(self, records: list[_Record]) -> None:
        for turn, action, best_successor in records:
            self._learn_from_turn(turn, best_successor)
            if not turn.is_last:
                self._agent.override_action(action)
        self._end_open_episode(records)

    def _end_open_episode(self, records: list[_Record]) -> None:
        """End an episode that was cut short. A frozen step does so without learning from it."""
        if records and not (turn := records[-1].turn).is_last:
            self._agent.learning = False
            _update_agent(self._agent, turn._replace(truncated=True))
            self._agent.learning = True

    def _rate_game(self, game: _Game) -> None:
        """Score the live seat against each other seat, by comparing their returns."""
        returns = {
            player: sum(each.turn.reward for each in records)
            for player, records in game.records.items()
        }
        live_return = returns.pop(game.live_player)
        if game.opponent is not None and returns:
            signs = (np.sign(live_return - other) for other in returns.values())
            self.pool.record_result(game.opponent, (statistics.fmean(signs) + 1) / 2)


def _update_agent(agent: Any, turn: Turn) -> Any:
    observation, reward, terminated, truncated, mask = turn
    return agent.update(observation, reward, terminated=terminated, truncated=truncated, mask=mask)


def convert_mask(space: Any, mask: Any) -> Any:
    """Return `mask` in the form that `space.sample` requires: int8 arrays, nested like `space`."""
    if mask is None or isinstance(space, spaces.Box):
        return None
    if isinstance(space, spaces.Dict):
        return {key: convert_mask(part, mask.get(key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(convert_mask, space.spaces, mask))
    if isinstance(space, spaces.MultiDiscrete):
        flags = np.concatenate([np.ravel(part) for part in mask]).astype(np.int8)
        return tuple(np.split(flags, np.cumsum(space.nvec)[:-1]))
    return np.asarray(mask, np.int8)
