"""The public `Crowd` class: a vectorized agent."""

import os
from typing import Any, Self

from verve_py.agent.agent import Agent
from verve_py.agent.crowd.batched_step import BatchedOverride
from verve_py.agent.crowd.runner import CrowdRunner
from verve_py.agent.crowd.step_parser import StepArguments, StepParser
from verve_py.agent.upgrade import load_crowd_state
from verve_py.agent.validation import validate_episode
from verve_py.runtime import base_agent, forking
from verve_py.runtime.algorithm import check_bounds
from verve_py.runtime.descriptors import class_only_method
from verve_py.runtime.packing import NamedArrays
from verve_py.spaces.action_decoding import create_batch_decoder
from verve_py.spaces.specs import parse_integer
from verve_py.storage.record import SavedAgent, wrap_file_errors

MAX_SLOTS = 16_384


class Crowd:
    """A vectorized agent: many environments that share and train the parameters of `agent`.

    Call `update` once per frame. Nothing is copied: `agent` acts on what the crowd has learned, and
    its `learning` and `settings` apply to the crowd.
    """

    def __init__(self, agent: Agent, size: int) -> None:
        """Compile for `size` slots, any of which may be inactive on any frame."""
        if not isinstance(agent, Agent):
            raise ValueError(f"agent must be a verve.Agent, got {agent!r:.80}.")
        self._agent, self._size = agent, parse_integer("size", size, 1, MAX_SLOTS)
        self._definition, runner, self._get_lock = base_agent.get_internals(agent)
        self._parser = StepParser(self._size, self._definition)
        self._decode_columns = create_batch_decoder(self._definition.action_space)
        with self._get_lock():
            self._runner = CrowdRunner(runner, self._size)

    def update(
        self,
        observations: Any,
        rewards: Any = 0.0,
        *,
        terminated: Any = False,
        truncated: Any = False,
        active: Any = True,
        dt: Any = None,
        mask: Any = None,
        final_observations: Any = None,
    ) -> Any:
        """Learn from one frame of every active environment, and return an action for each slot.

        The arguments are those of `Agent.update`, with one entry per slot or one scalar for all. A
        slot that is not `active` is ignored, unless `terminated` or `truncated` ends the episode
        that it was in, and starts a new episode when it is next active. If environments reset
        automatically, pass the last observations of the ended episodes as `final_observations`,
        with None for any environment that was not reset.

        A list of observations returns a list of actions, and arrays return arrays. An invalid value
        raises ValueError and changes no state.
        """
        arguments = StepArguments(
            observations, rewards, terminated, truncated, active, dt, mask, final_observations
        )
        with self._get_lock():
            batch = self._parser.parse(arguments, self._runner.get_episode_flags())
            if dt is not None:
                self._definition.check_dt(float(batch.dt.max()))
            actions = self._runner.step(batch)
        if isinstance(observations, list):
            return [self._definition.decode_action(iter(row)) for row in actions.tolist()]
        return self._decode_columns(iter(actions.T))

    def override_action(
        self, applied: Any, *, demonstration: Any = False, overridden: Any = True
    ) -> None:
        """Report the actions that the game applied instead of those that `update` returned.

        `applied` has either form that `update` returns. A slot keeps its own action if its entry in
        a list is None, or if its flag in `overridden` is False. `overridden` and `demonstration`
        have one flag per slot, or one for all. The rest is as for `Agent.override_action`.
        """
        parser = self._parser.batch_parser
        overridden = parser.parse_flags("overridden", overridden)
        overridden = overridden & parser.find_present_rows(applied)
        demonstration = parser.parse_flags("demonstration", demonstration, overridden)
        action = parser.parse_actions(
            "applied", applied, overridden, self._definition.action_parser
        )
        with self._get_lock():
            self._runner.override_actions(BatchedOverride(action, overridden, demonstration))

    def wait_until_ready(self, timeout: float | None = None) -> bool:
        """Return `Agent.wait_until_ready`. The crowd's own step is compiled by its constructor."""
        return self._agent.wait_until_ready(timeout)

    @property
    def agent(self) -> Agent:
        """The agent whose parameters all environments share."""
        return self._agent

    @property
    def size(self) -> int:
        return self._size

    @property
    def learning(self) -> bool:
        """Whether `update` learns. When False, it only acts."""
        return self._agent.learning

    @learning.setter
    def learning(self, learning: bool) -> None:
        self._agent.learning = learning

    @property
    def stats(self) -> Any:
        """The agent's statistics. Steps and episodes are summed over all environments."""
        return self._agent.stats

    def act(self, obs: Any, *, mask: Any = None) -> Any:
        """Return the greedy action for one environment's `obs`. Changes no state."""
        self._check_no_history("act")
        return self._agent.act(obs, mask=mask)

    def value(self, obs: Any, *, mask: Any = None) -> float:
        """Return the expected discounted return from one environment's `obs`. Changes no state."""
        self._check_no_history("value")
        return self._agent.value(obs, mask=mask)

    def get_action_values(self, obs: Any, *, mask: Any = None) -> Any:
        """Return `Agent.get_action_values` for one environment's `obs`."""
        self._check_no_history("get_action_values")
        return self._agent.get_action_values(obs, mask=mask)

    def get_sensor_importances(self) -> dict[str, float]:
        """Return `Agent.get_sensor_importances`."""
        return self._agent.get_sensor_importances()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent and each environment's episode state to `path` as XML."""
        with self._get_lock():
            agent_snapshot, crowd_state = self._agent.__getstate__(), self._runner.get_arrays()
        self._definition.save(path, *agent_snapshot, crowd_state)

    @class_only_method
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return the crowd saved at `path`. An invalid file raises AgentFileError."""
        from verve_py.storage.reader import read

        return cls.from_saved(read(path))

    @classmethod
    def from_saved(cls, saved: SavedAgent) -> Self:
        """Return the crowd in the parsed file `saved`."""
        agent = Agent.from_saved(saved)
        with wrap_file_errors(saved.path, "load"):
            if not saved.bodies:
                raise ValueError("It holds one agent. Use Crowd(verve_py.load(path), size).")
            size = max(array.shape[0] if array.shape else 0 for array in saved.bodies.values())
            crowd = cls(agent, size)
            crowd_state = load_crowd_state(
                agent.blueprint, saved, crowd._runner.program.packing, size
            )
            validate_episode(agent.blueprint, crowd_state.slots)
            check_bounds("first_slot", crowd_state.first_slot, 0, size - 1)
        crowd._runner.set_state(crowd_state)
        return crowd

    def __getstate__(self) -> tuple[Agent, int, NamedArrays]:
        with self._get_lock():
            return self._agent, self._size, self._runner.get_arrays()

    def __setstate__(self, pickled: tuple[Agent, int, NamedArrays]) -> None:
        if forking.is_forked:
            return  # As with an agent, the first use raises instead.
        agent, size, arrays = pickled
        Crowd.__init__(self, agent, size)
        self._runner.set_state(self._runner.program.packing.from_arrays(arrays))

    def __repr__(self) -> str:
        return f"Crowd({self._agent!r}, size={self._size})"

    def _check_no_history(self, method_name: str) -> None:
        if self._agent.settings.use_history:
            raise ValueError(
                f"Crowd.{method_name} cannot tell which slot's history obs belongs to, since "
                "use_history=True. To play without learning, set crowd.learning = False and call "
                "update. To inspect one episode, pass it to crowd.agent.update, and query that."
            )
