"""The public `Agent` class."""

from functools import cached_property
from math import isnan
from operator import add
from typing import Any, Self

from verve_py.agent import explanation, importances
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.model import rollout_query
from verve_py.agent.model.rollout_query import RolloutStep
from verve_py.agent.settings import Settings
from verve_py.agent.stages import get_split_step, specialize_step
from verve_py.agent.state import State, init
from verve_py.agent.stepping import evaluate, override_action, step
from verve_py.agent.upgrade import MIGRATIONS
from verve_py.agent.validation import validate_state
from verve_py.runtime.algorithm import Algorithm
from verve_py.runtime.base_agent import BaseAgent
from verve_py.runtime.runner import copy_to_host


class Agent(BaseAgent[Settings, State]):
    """A model-based actor-critic agent with curiosity. Call `update` once per frame.

    Any field of `Settings`, such as `architecture`, may be passed to the constructor by keyword.
    """

    kind = "agent"
    learner = Algorithm(
        Settings,
        Blueprint.of,
        init,
        step,
        evaluate,
        validate_state,
        override=override_action,
        can_imitate=True,
        takes_entities=True,
        evaluation_takes_rates=True,
        action_values=explanation.compute_action_values,
        split_step=get_split_step,
        specialize_step=specialize_step,
        migrations=MIGRATIONS,
    )

    def act(self, obs: Any, *, mask: Any = None) -> Any:
        """Return the greedy action for `obs`, without changing the agent.

        With `use_history`, `obs` must be that of the latest `update`, or this raises ValueError.
        """
        outputs = self._evaluate(obs, mask)
        if isnan(outputs[0]):
            raise ValueError(
                "With use_history=True, act takes only the obs of the latest update, because only "
                "update records the history. To play without learning, set agent.learning = False "
                "and call update on every step, with terminated or truncated on an episode's last."
            )
        return self._definition.decode_action(iter(outputs))

    def learn_from_episodes(self, episodes: Any) -> None:
        """Learn from recorded `episodes`, or from a Minari dataset, as demonstrations."""
        from verve_py.agent.recorded_episodes import learn_from_episodes

        learn_from_episodes(self, episodes)

    def change_spaces(self, sensors: Any = None, actions: Any = None) -> Self:
        """Return a new agent with these `sensors` or `actions`, and with what this one has learned.

        Sensors, heads and options are matched by name. This agent is unchanged.
        """
        from verve_py.agent.space_change import change_spaces

        return change_spaces(self, sensors, actions)

    def get_action_values(self, obs: Any, mask: Any = None) -> dict[Any, Any]:
        """Return {option: value} in reward units, or one such dict per head. Changes no state.

        A value is the expected discounted return of that option, with any other heads greedy.
        Masked options are omitted, and a continuous head's options are its levels.
        """
        runner = self._runner
        with self._get_lock():
            observation, flags = self._parse_query(obs, mask)
            values = runner.run_query(runner.program.functions.action_values, observation, flags)
            return self._decode_action_values(values, flags)

    def get_sensor_importances(self) -> dict[str, float]:
        """Return how much the frozen policy depends on each sensor, as fractions that sum to 1.

        They are equal if it depends on none. Changes no state, and is too slow for every frame.
        """
        with self._get_lock():
            state = self._runner.get_state()
        return importances.measure_importances(self._definition, state)

    def imagine(self, obs: Any, *, mask: Any = None) -> list[RolloutStep]:
        """Return the frozen policy's rollout in the learned model from `obs`. Changes no state.

        The rollout ends at a predicted termination, or at `uncertainty_limit`. The first call
        compiles, so make one while the game loads.
        """
        if not self.blueprint.uses_model:
            raise ValueError("imagine needs a learned model, and architecture='rl' has no model.")
        query = rollout_query.compile_rollout_query(self._runner.program)
        with self._get_lock():
            rows = copy_to_host(self._runner.run_query(query, *self._parse_query(obs, mask)))
        labels = [sensor.label for sensor in self._definition.summary_sensors]
        origins = self._definition.get_summary_offsets()
        steps = []
        for _, reward, value, uncertainty, *remaining in rows[rows[:, 0] != 0].tolist():
            numbers = iter(remaining)
            action = self._definition.decode_action(numbers)
            sensor_values = dict(zip(labels, map(add, numbers, origins), strict=True))
            steps.append(RolloutStep(action, sensor_values, reward, value, uncertainty))
        return steps

    @cached_property
    def _decode_action_values(self) -> explanation.ValueDecoder:
        return explanation.create_value_decoder(self._definition.action_space, self.blueprint.heads)
