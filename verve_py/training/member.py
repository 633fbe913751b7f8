"""An agent as a configuration and a state. A public agent class would compile the step again."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from verve_py.core.arrays import PerHead, Scalar
from verve_py.runtime.algorithm import Algorithm
from verve_py.runtime.array_runner import get_accelerator
from verve_py.runtime.base_agent import BaseAgent
from verve_py.runtime.definition import AgentDefinition, resolve_settings
from verve_py.runtime.packing import NamedArrays, get_named_leaves
from verve_py.spaces.frame import Frame
from verve_py.spaces.specs import Continuous
from verve_py.storage.record import AgentDescription, SavedAgent
from verve_py.task import Task
from verve_py.training.loop import Player
from verve_py.training.run import Run
from verve_py.training.sharding import override_tracing_config
from verve_py.xla import cpu

AgentClass = type[BaseAgent[Any, Any]]


class StaticAgentConfig(NamedTuple):
    """The compile-time part of an agent. Agents with equal values share compiled code."""

    algorithm: Algorithm
    algorithm_config: Hashable
    step_function: Callable[..., tuple[Any, PerHead]]
    observation_offset: tuple[float, ...] | None  # Subtracted, as `Agent.update` does.
    action_mask_size: int

    def init(self, seed: Scalar) -> Any:
        return self.algorithm.init(self.algorithm_config, seed)

    def step(self, hyperparameters: Any, state: Any, frame: Frame) -> tuple[Any, PerHead]:
        action_mask = jnp.broadcast_to(frame.mask, (self.action_mask_size,))
        observation = self._subtract_offset(frame.observation)
        frame = frame._replace(observation=observation, mask=action_mask)
        return self.step_function(self.algorithm_config, hyperparameters, state, frame)

    def evaluate(self, state: Any, observation: jax.Array) -> tuple[PerHead, Scalar]:
        action_mask = jnp.ones(self.action_mask_size, bool)
        observation = self._subtract_offset(observation)
        return self.algorithm.evaluate(self.algorithm_config, state, observation, action_mask)

    def _subtract_offset(self, observation: Any) -> Any:
        offset = self.observation_offset
        return observation - np.array(offset, np.float32) if offset else observation


@dataclass(frozen=True, eq=False)
class AgentConfig:
    """Everything that defines an agent, except its state."""

    agent_class: AgentClass
    definition: AgentDefinition
    settings: Any
    static: StaticAgentConfig

    @classmethod
    def for_task(
        cls, task: Task[Any], agent_class: AgentClass, settings: Any = None, /, **overrides: Any
    ) -> Self:
        """Configure a new agent for `task`. `overrides` replace fields of `settings`."""
        kind, algorithm = agent_class.kind, agent_class.learner
        settings = resolve_settings(algorithm, settings, overrides)
        definition = AgentDefinition(kind, algorithm, task.sensors, task.actions, settings)
        return cls.from_definition(agent_class, definition)

    @classmethod
    def from_definition(
        cls, agent_class: AgentClass, definition: AgentDefinition, state: Any = None
    ) -> Self:
        """Configure an agent that continues from `state`, or by default a new one."""
        algorithm, blueprint = agent_class.learner, definition.program.blueprint
        specialize = algorithm.specialize_step
        parser, layout = definition.observation_parser, definition.layout
        parser.freeze_offsets()  # The state is learned relative to them.
        # A task's discrete observations already start at 0.
        is_continuous = [isinstance(spec, Continuous) for spec in layout.sensors]
        offset = np.multiply(parser.offsets.values, is_continuous)
        static = StaticAgentConfig(
            algorithm=algorithm,
            algorithm_config=blueprint,
            step_function=specialize(blueprint, state) if specialize else algorithm.step,
            observation_offset=tuple(offset.tolist()) if offset.any() else None,
            action_mask_size=layout.mask_size,
        )
        return cls(agent_class, definition, definition.settings, static)

    def make_player(self) -> Player:
        """Return the step function for the loop, with float32 hyperparameters as in `Agent`."""
        hyperparameters = jax.tree.map(np.float32, self.settings.rates())
        return Player(StaticAgentConfig.step, self.static, hyperparameters)


@dataclass(frozen=True, eq=False)
class Member:
    """One agent of a population: its configuration and state. In `measure`, the state is traced."""

    config: AgentConfig
    state: Any

    @classmethod
    def from_seed(cls, config: AgentConfig, seed: int) -> Self:
        """Return an untrained agent."""
        with jax.default_device(cpu.get_device()):
            return cls(config, jax.device_get(_init_state(config.static, np.uint32(seed))))

    @classmethod
    def from_saved(cls, saved: SavedAgent, agent_class: AgentClass) -> Self:
        definition, state = AgentDefinition.load_with_state(
            agent_class.kind, agent_class.learner, saved
        )
        return cls(AgentConfig.from_definition(agent_class, definition, state), state)

    @property
    def stats(self) -> Any:
        """The agent's statistics after its latest frame."""
        return self.state.stats

    def evaluate(self, observations: ArrayLike) -> tuple[Any, Any]:
        """Return the greedy action (an index, if discrete) and state value for each observation."""
        if self.config.definition.uses_history:
            raise ValueError(
                "With use_history=True, an observation alone has no action or value. Evaluate "
                "whole episodes with train(tests=...), or with update and learning off."
            )
        sensor_count = len(self.config.definition.layout.sensors)
        with jax.default_device(
            cpu.get_device()
        ):  # A first use of a GPU reserves most of its memory.
            batch = jnp.asarray(observations, jnp.float32)
            if batch.shape[1:] != (sensor_count,):
                raise ValueError(
                    f"observations must have shape (batch, {sensor_count}), got {batch.shape}."
                )
            actions, values = jax.device_get(_evaluate_batch(self.config.static, self.state, batch))
        return actions[:, 0], values

    def create_run(self, task: Task[Any], *, seed: int) -> Run:
        """Return a run that starts from a copy of `state`, on the agent's default device."""
        algorithm, player = self.config.static.algorithm, self.config.make_player()
        device = get_accelerator() if algorithm.uses_image_input else None
        return Run(
            task, player, self.state, seed=seed, device=device, one_kernel=algorithm.one_kernel
        )

    def agent(self) -> Any:
        """Return an agent of the public class with this state. Each new shape is compiled."""
        description, arrays = self._get_snapshot()
        self.config.definition.validate_state(arrays)
        agent = self.config.agent_class.__new__(self.config.agent_class)
        agent.__setstate__((description, arrays))
        return agent

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the same file as `agent().save(path)`, without compiling."""
        self.config.definition.save(path, *self._get_snapshot())

    def _get_snapshot(self) -> tuple[AgentDescription, NamedArrays]:
        return self.config.definition.description, get_named_leaves(self.state)


_init_state = jax.jit(override_tracing_config()(StaticAgentConfig.init), static_argnums=0)


@partial(jax.jit, static_argnums=0)
@override_tracing_config()
def _evaluate_batch(config: StaticAgentConfig, state: Any, observations: jax.Array) -> Any:
    return jax.vmap(partial(config.evaluate, state))(observations)
