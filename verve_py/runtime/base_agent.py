"""The base class of every agent: it validates input, holds the state, saves and loads."""

import os
import secrets
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import jax
import numpy as np
import numpy.typing as npt

from verve_py.inputs.scalars import FLOAT32_MAX, parse_bool, parse_dt, parse_number
from verve_py.runtime import array_runner, forking
from verve_py.runtime.algorithm import Algorithm
from verve_py.runtime.definition import AgentDefinition, resolve_settings
from verve_py.runtime.descriptors import class_only_method
from verve_py.runtime.packing import NamedArrays, get_named_leaves
from verve_py.runtime.runner import Runner
from verve_py.runtime.settings import SettingsT
from verve_py.runtime.split_runner import SplitRunner
from verve_py.spaces.declarations import ActionDeclaration, SensorDeclaration
from verve_py.spaces.frame import Layout
from verve_py.spaces.specs import Spec, parse_integer
from verve_py.spaces.tree import DEFAULT_MAX_COUNT
from verve_py.storage.record import AgentDescription, SavedAgent

StateT = TypeVar("StateT")

_MAX_SENSORS_IN_REPR = 100


class BaseAgent(Generic[SettingsT, StateT]):
    """An agent. A subclass sets `kind`, its name in files, and `learner`, its algorithm.

    Loading and copying do not call a subclass's `__init__`, so it must add no instance attributes.
    """

    kind: ClassVar[str]
    learner: ClassVar[Algorithm]

    def __init__(
        self,
        sensors: SensorDeclaration = None,
        actions: ActionDeclaration = (),
        *,
        settings: SettingsT | None = None,
        seed: int | None = None,
        **changes: Any,
    ) -> None:
        """Build a new agent. Other keywords replace fields of `settings`."""
        seed = secrets.randbits(32) if seed is None else parse_integer("seed", seed, 0, 2**32 - 1)
        settings = resolve_settings(self.learner, settings, changes)
        self._set_definition(AgentDefinition(self.kind, self.learner, sensors, actions, settings))
        self._runner.init_state(seed)

    @classmethod
    def from_spaces(
        cls,
        observation_space: Any,
        action_space: Any,
        *,
        max_count: int = DEFAULT_MAX_COUNT,
        **keywords: Any,
    ) -> Self:
        """Build an agent for a Gymnasium environment's observation and action spaces.

        `max_count` is the most entities that a `Sequence` space may hold.
        """
        from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space

        sensors = convert_gymnasium_space(observation_space, is_action=False, max_count=max_count)
        return cls(sensors, convert_gymnasium_space(action_space, is_action=True), **keywords)

    def update(
        self,
        obs: Any,
        reward: float = 0.0,
        *,
        terminated: bool = False,
        truncated: bool = False,
        dt: float | None = None,
        mask: Any = None,
    ) -> Any:
        """Learn from one time step and return the next action.

        `reward` is the reward for the previous action. On an episode's last step, pass `terminated`
        in a terminal state or `truncated` at a time limit. `dt` is the seconds since the last call,
        and `mask` is the action mask. An invalid value raises ValueError and changes nothing.
        """
        if forking.is_forked:
            forking.raise_if_forked()
        if type(reward) is not float or not -FLOAT32_MAX <= reward <= FLOAT32_MAX:
            reward = parse_number("reward", reward)
        if terminated is not False:
            terminated = parse_bool("terminated", terminated)
        if truncated is not False:
            truncated = parse_bool("truncated", truncated)
        definition = self._definition
        if dt is None:
            dt = -1.0
        else:
            definition.check_dt(dt := parse_dt(dt))
        if mask is not None:
            mask = definition.mask_parser.parse(mask, is_last_step=terminated or truncated)
        with self._lock:
            observation = definition.observation_parser.parse(obs, definition.learning)
            action = self._runner.step(observation, reward, terminated, truncated, dt, mask)
        return definition.decode_action(iter(action))

    def override_action(self, applied: Any, *, demonstration: bool = False) -> None:
        """Report that the game applied `applied` instead of the action that `update` returned.

        The agent learns from `applied`, and repeats it until its next decision. With
        `demonstration`, it also imitates it. The call has no effect when no action is pending:
        between episodes, or with `learning` off. An invalid value raises ValueError and changes
        nothing.
        """
        definition = self._definition
        definition.check_override(demonstration := parse_bool("demonstration", demonstration))
        action = definition.action_parser.parse(applied)
        with self._get_lock():
            self._runner.override_action(action, demonstration)

    def act(self, obs: Any, *, mask: Any = None) -> Any:
        """Return the greedy action for `obs`, without changing the agent."""
        return self._definition.decode_action(iter(self._evaluate(obs, mask)))

    def value(self, obs: Any, *, mask: Any = None) -> float:
        """Return the expected discounted return from `obs`, in reward units. Changes nothing."""
        return self._evaluate(obs, mask)[-1]

    def wait_until_ready(self, timeout: float | None = None) -> bool:
        """Compile all that play needs with the current `learning`, so that no frame waits for it.

        With a `timeout` in seconds, return False after that long while the compilation continues
        in the background. A loading screen can poll with 0. Otherwise return True.
        """
        forking.raise_if_forked()
        if timeout is not None and (timeout := parse_number("timeout", timeout)) < 0:
            raise ValueError(f"timeout must be None, or 0 or more seconds, got {timeout}.")
        if not self._runner.wait_until_compiled(timeout):
            return False
        with self._lock:
            self._runner.finish_work()
        return True

    @property
    def learning(self) -> bool:
        """Whether `update` learns. When False, it only acts."""
        return self._definition.learning

    @learning.setter
    def learning(self, learning: bool) -> None:
        learning = parse_bool("learning", learning)
        with self._get_lock():
            self._definition.learning = learning
            self._runner.set_learning(learning)

    @property
    def stats(self) -> Any:
        """The statistics of the latest step, as a NamedTuple of Python numbers."""
        with self._get_lock():
            return self._runner.get_stats()

    @property
    def settings(self) -> SettingsT:
        """The settings. Assign a `dataclasses.replace` of them to change a hyperparameter."""
        settings: SettingsT = self._definition.settings
        return settings

    @settings.setter
    def settings(self, settings: SettingsT) -> None:
        with self._get_lock():
            self._runner.finish_work()  # Pending learning uses the previous settings.
            self._definition.change_settings(settings)
            self._runner.set_rates(settings.rates())

    @property
    def state(self) -> StateT:
        """A copy of the agent's state pytree, for the pure step. Assigning one replaces the state.

        Its leaves are JAX arrays on the CPU, so reading it initialises JAX's default backends.
        """
        with self._get_lock():
            state = self._runner.get_state()
        return cast(StateT, jax.device_put(state, jax.local_devices(backend="cpu")[0]))

    @state.setter
    def state(self, state: StateT) -> None:
        with self._get_lock():
            definition = self._definition
            self._runner.set_state(definition.validate_state(get_named_leaves(state)))
            definition.observation_parser.freeze_offsets()  # The new state was trained with them.

    @property
    def layout(self) -> Layout:
        """The sensors and heads as the pure step sees them."""
        return self._definition.layout

    @property
    def blueprint(self) -> Any:
        """The static configuration: the first argument of the algorithm's pure functions."""
        return self._runner.program.blueprint

    @property
    def origin(self) -> npt.NDArray[np.float64]:
        """The offset subtracted from each sensor's value before the pure step; usually zero."""
        return np.array(self._definition.observation_parser.offsets.values, np.float64)

    @property
    def sensors(self) -> dict[str, Spec]:
        """Each sensor as declared, by name and in order."""
        return self.description.sensor_specs

    @property
    def actions(self) -> dict[str, Spec]:
        """Each action head as declared, by name and in order."""
        return self.description.action_specs

    @property
    def description(self) -> AgentDescription:
        """Everything about the agent except its state, with value names and array shapes."""
        return self._definition.description

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole agent as XML. If this fails, an existing file at `path` is unchanged."""
        self._definition.save(path, *self._take_snapshot())

    @class_only_method
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Load the agent saved at `path`. An invalid file raises AgentFileError."""
        from verve_py.storage.reader import read

        return cls.from_saved(read(path))

    @classmethod
    def from_saved(cls, saved: SavedAgent) -> Self:
        """Build the agent from the result of `storage.reader.read`."""
        definition, state = AgentDefinition.load_with_state(cls.kind, cls.learner, saved)
        agent = cls.__new__(cls)
        agent._set_definition(definition)
        agent._runner.set_state(state)
        return agent

    def __getstate__(self) -> tuple[AgentDescription, NamedArrays]:
        return self._take_snapshot()

    def __setstate__(self, pickled: tuple[AgentDescription, NamedArrays]) -> None:
        if forking.is_forked:
            return  # An error while unpickling would hang a Pool, so the first use raises instead.
        description, arrays = pickled
        self._set_definition(AgentDefinition.from_description(self.learner, description))
        self._runner.set_state(self._runner.program.packing.structure.unflatten(arrays.values()))

    def __repr__(self) -> str:
        sensor_count = len(self.layout.sensors)
        sensors = (
            self.sensors if sensor_count <= _MAX_SENSORS_IN_REPR else f"<{sensor_count:,} values>"
        )
        return f"{type(self).__name__}(sensors={sensors}, actions={self.actions})"

    if not TYPE_CHECKING:  # Type checkers should still catch a misspelt name.

        def __setattr__(self, name: str, value: Any) -> None:
            if not (name.startswith("_") or hasattr(type(self), name)):
                raise AttributeError(
                    f"{type(self).__name__} has no {name!r} to set. Switch learning with "
                    "agent.learning = False, and change a setting with "
                    "agent.settings = dataclasses.replace(agent.settings, NAME=VALUE)."
                )
            super().__setattr__(name, value)

    def _set_definition(self, definition: AgentDefinition) -> None:
        self._definition, program = definition, definition.program
        self._lock = threading.RLock()  # Re-entrant, so that a signal handler may save.
        if self.learner.uses_image_input:
            self._runner = array_runner.create_runner(program)
        else:
            self._runner = Runner(program) if program.stages is None else SplitRunner(program)
        self._runner.set_rates(definition.settings.rates())
        self._runner.set_learning(definition.learning)

    def _get_lock(self) -> "threading.RLock":
        forking.raise_if_forked()
        return self._lock

    def _take_snapshot(
        self, *, include_optional: bool = True
    ) -> tuple[AgentDescription, NamedArrays]:
        with self._get_lock():
            return self.description, self._runner.get_arrays(include_optional=include_optional)

    def _evaluate(self, obs: Any, mask: Any) -> tuple[float, ...]:
        with self._get_lock():
            return self._runner.evaluate(*self._parse_query(obs, mask))

    def _parse_query(self, obs: Any, mask: Any) -> tuple[Any, Any]:
        flags = None if mask is None else self._definition.mask_parser.parse(mask)
        return self._definition.observation_parser.parse(obs), flags


class AgentInternals(NamedTuple):
    """An agent's private members, for `Crowd` and the C export."""

    definition: AgentDefinition
    runner: Runner
    get_lock: Callable[[], "threading.RLock"]


def get_internals(agent: BaseAgent[Any, Any]) -> AgentInternals:
    return AgentInternals(agent._definition, agent._runner, agent._get_lock)
