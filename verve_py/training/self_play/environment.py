"""Presents turn-based (AEC) and simultaneous (parallel) PettingZoo environments as turns."""

import copy
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

from gymnasium import spaces

_OBSERVATION_KEY, _MASK_KEY = "observation", "action_mask"


class Turn(NamedTuple):
    """The arguments of `Agent.update` for one player."""

    observation: Any
    reward: float  # Since this player's last turn.
    terminated: bool
    truncated: bool
    mask: Any

    @property
    def is_last(self) -> bool:
        return self.terminated or self.truncated


# Returns the player's action, or None for a turn that ends its episode.
TurnHandler: TypeAlias = Callable[[Hashable, Turn], Any]


class MultiplayerEnvironment:
    """A PettingZoo environment whose players have equal spaces."""

    def __init__(self, env: Any) -> None:
        required = ("possible_agents", "observation_space", "action_space", "reset", "step")
        if isinstance(env, type) or not all(hasattr(env, name) for name in required):
            raise ValueError(
                f"env must be a PettingZoo AEC or parallel environment, got {env!r:.80}."
            )
        self._env, self.players = env, list(env.possible_agents)
        self.is_turn_based = hasattr(env, "agent_iter")
        if not self.players:
            raise ValueError("env.possible_agents is empty.")
        self.action_space = self._get_shared_space("action_space")
        space = self._get_shared_space("observation_space")
        keys = set(space.keys()) if isinstance(space, spaces.Dict) else set()
        self._has_inner_observation = keys == {_OBSERVATION_KEY, _MASK_KEY}
        self._has_mask_entry = _MASK_KEY in keys
        observation_space = self._select_observation(space)
        self.observation_space = (
            spaces.Dict(list(observation_space.items()))
            if isinstance(observation_space, dict)
            else observation_space
        )

    def play_game(
        self, handle_turn: TurnHandler, is_stopped: Callable[[], bool], seed: int
    ) -> bool:
        """Reset and play until the game ends or `is_stopped()`. Return whether the game ended."""
        if self.is_turn_based:
            return self._play_in_turns(handle_turn, is_stopped, seed)
        return self._play_simultaneously(handle_turn, is_stopped, seed)

    def _play_in_turns(
        self, handle_turn: TurnHandler, is_stopped: Callable[[], bool], seed: int
    ) -> bool:
        self._env.reset(seed=seed)
        for player in self._env.agent_iter():
            turn = self._create_turn(*self._env.last())
            if is_stopped() and not turn.is_last:
                return False
            self._env.step(handle_turn(player, turn))
        return True

    def _play_simultaneously(
        self, handle_turn: TurnHandler, is_stopped: Callable[[], bool], seed: int
    ) -> bool:
        observations, infos = self._env.reset(seed=seed)
        rewards = terminations = truncations = dict[Hashable, Any]()
        while True:
            if self._env.agents and is_stopped():
                return False
            actions = {}
            for player in filter(observations.__contains__, self.players):
                turn = self._create_turn(
                    observations[player],
                    rewards.get(player, 0),
                    terminations.get(player, False),
                    truncations.get(player, False),
                    infos.get(player),
                )
                if turn.is_last:
                    handle_turn(player, turn)
                elif player in self._env.agents:
                    actions[player] = handle_turn(player, turn)
            if not self._env.agents:
                return True
            observations, rewards, terminations, truncations, infos = self._env.step(actions)

    def _create_turn(
        self, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any
    ) -> Turn:
        if self._has_mask_entry:
            mask = observation[_MASK_KEY]
        else:
            mask = info.get(_MASK_KEY) if isinstance(info, Mapping) else None
        # A turn is kept until the game ends, and the environment may reuse its arrays.
        observation, mask = copy.deepcopy((self._select_observation(observation), mask))
        return Turn(observation, float(reward), bool(terminated), bool(truncated), mask)

    def _select_observation(self, value: Any) -> Any:
        """Remove the action mask from an observation or from its space."""
        if self._has_inner_observation:
            return value[_OBSERVATION_KEY]
        if self._has_mask_entry:
            return {key: part for key, part in value.items() if key != _MASK_KEY}
        return value

    def _get_shared_space(self, name: str) -> Any:
        get_space, (first, *others) = getattr(self._env, name), self.players
        for player in others:
            if get_space(player) != get_space(first):
                raise ValueError(
                    f"Self-play needs one {name} for all players, but {first!r} has "
                    f"{get_space(first)!r:.200} and {player!r} has {get_space(player)!r:.200}."
                )
        return get_space(first)
