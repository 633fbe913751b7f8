"""Serves one policy: its agent, the `Crowd` of its bodies, and its checkpoint."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from verve_py.agent.agent import Agent
from verve_py.agent.crowd.crowd import Crowd
from verve_py.inputs.array_parser import Array
from verve_py.rainbow.agent import RainbowAgent
from verve_py.server.checkpoints import CheckpointManager, count_steps
from verve_py.server.compatibility import describe_space_mismatch
from verve_py.server.connection import Message
from verve_py.server.done_flags import DoneInterpreter
from verve_py.server.extensions import Extensions, parse_extensions
from verve_py.server.log import ProgressStatistics, log_info
from verve_py.server.options import ServedAgent, ServerOptions
from verve_py.server.pixel_crowd import PixelCrowd
from verve_py.server.spaces import PolicySpec, is_image
from verve_py.server.transitions import parse_observations, parse_step
from verve_py.spaces.tree import CompositeSpace, ScalarSpace


class PolicyReply(NamedTuple):
    actions: list[Any]  # One for each body of the policy.
    action_values: dict[int, Any]  # By body index in the scene, for the bodies that asked.


class PolicyHandler:
    """Answers each message with an action for every body of `policy`."""

    def __init__(
        self, policy: PolicySpec, scene_body_count: int, path: Path, options: ServerOptions
    ) -> None:
        self.policy, self._scene_body_count = policy, scene_body_count
        self.checkpoint = CheckpointManager(path)
        self.agent = _load_or_create_agent(self.checkpoint, policy, options)
        self._crowd = _create_crowd(self.agent, len(policy.body_indices), options.seed)
        self.progress, self._has_trained = ProgressStatistics(len(policy.body_indices)), False

    def handle_reset(self, message: Message) -> PolicyReply:
        """Act without learning, because the plugin's next step may include pre-reset rewards."""
        observations = parse_observations(message, self.policy, self._scene_body_count)
        self._done_interpreter = DoneInterpreter(observations)
        if extensions := self._parse_extensions(message):
            self._set_skill_level(extensions.skill_level)
        if _uses_history(self.agent):
            actions = self._start_histories(observations)
        else:
            actions = [self._crowd.act(observation) for observation in observations]
        return PolicyReply(actions, self._compute_action_values(observations, extensions))

    def handle_step(self, message: Message) -> PolicyReply:
        step = parse_step(message, self.policy, self._scene_body_count)
        previous_skill_level = getattr(self.agent.settings, "skill_level", None)
        if extensions := self._parse_extensions(message):
            self._override_actions(extensions)
            self._set_skill_level(extensions.skill_level)
        try:
            by_head = self._crowd.update(**self._done_interpreter.make_update_arguments(step))
        except ValueError:
            self._set_skill_level(previous_skill_level)  # The final save must not include it.
            raise
        self.checkpoint.has_unsaved_changes = self._has_trained = self.agent.learning
        self.progress.add_step(step.rewards, step.done)
        actions = split_actions_by_body(by_head, self._crowd.size)
        return PolicyReply(actions, self._compute_action_values(step.observations, extensions))

    def save_if_trained(self) -> None:
        if self._has_trained:
            if isinstance(self._crowd, PixelCrowd):
                self._crowd.flush_segments()
            self.checkpoint.save_final(self.agent)

    def _parse_extensions(self, message: Message) -> Extensions | None:
        extensions = parse_extensions(message, self.policy, self._scene_body_count)
        if extensions and extensions.action_value_slots and _uses_history(self.agent):
            raise ValueError("Action values are not served for an agent with use_history.")
        if extensions is None or isinstance(self.agent, Agent):
            return extensions
        for name, is_requested in (
            ("demonstration", extensions.demonstration_slots),
            ("action_values", extensions.action_value_slots),
            ("skill_level", extensions.skill_level is not None),
        ):
            if is_requested:
                raise ValueError(
                    f"The policy {self.policy.name!r} is a RainbowAgent, which does not support "
                    f"the field {name}."
                )
        return extensions

    def _start_histories(self, observations: Array) -> list[Any]:
        """Add `observations` to each body's history without learning, and return the actions."""
        was_learning, self.agent.learning = self.agent.learning, False
        try:
            actions = self._crowd.update(observations, np.zeros(self._crowd.size))
            return split_actions_by_body(actions, self._crowd.size)
        finally:
            self.agent.learning = was_learning

    def _override_actions(self, extensions: Extensions) -> None:
        if extensions.applied_actions:
            slots = range(self._crowd.size)
            self._crowd.override_action(
                [extensions.applied_actions.get(slot) for slot in slots],
                demonstration=[slot in extensions.demonstration_slots for slot in slots],
            )

    def _set_skill_level(self, skill_level: float | None) -> None:
        agent = self.agent
        if skill_level is None or not isinstance(agent, Agent):
            return
        if skill_level != agent.settings.skill_level:
            agent.settings = dataclasses.replace(agent.settings, skill_level=skill_level)

    def _compute_action_values(
        self, observations: Array, extensions: Extensions | None
    ) -> dict[int, Any]:
        if extensions is None or not isinstance(self.agent, Agent):
            return {}
        return {
            self.policy.body_indices[slot]: encode_action_values(
                self.agent.get_action_values(observations[slot]), self.policy.action_space
            )
            for slot in extensions.action_value_slots
        }


def encode_action_values(action_values: dict[Any, Any], space: CompositeSpace) -> dict[Any, Any]:
    """Convert `Agent.get_action_values` to the shape of an action, with a list for each number."""
    is_by_head = isinstance(next(iter(action_values.values())), dict)
    heads = action_values.values() if is_by_head else [action_values]
    rows = (list(head.values()) for head in heads)
    return {
        part.name: next(rows) if isinstance(part, ScalarSpace) else [next(rows) for _ in part.parts]
        for part in space.parts
    }


def split_actions_by_body(actions_by_head: dict[str, Any], body_count: int) -> list[Any]:
    """Convert a dict of batched arrays into one dict of Python values per body."""
    actions: list[dict[str, Any]] = [{} for _ in range(body_count)]
    for head_name, values in actions_by_head.items():
        for action, value in zip(actions, values.tolist(), strict=True):
            action[head_name] = value
    return actions


def _create_crowd(agent: ServedAgent, size: int, seed: int | None) -> Crowd | PixelCrowd:
    return Crowd(agent, size) if isinstance(agent, Agent) else PixelCrowd(agent, size, seed)


def _load_or_create_agent(
    checkpoint: CheckpointManager, policy: PolicySpec, options: ServerOptions
) -> ServedAgent:
    agent, path = checkpoint.load_agent(learning=options.learning), checkpoint.path
    if agent is not None:
        if mismatch := describe_space_mismatch(agent.description, policy):
            raise ValueError(
                f"{path} does not match this game's spaces, and was not modified. "
                f"Pass another file, as in `verve serve other.xml`. {mismatch}"
            )
        if options.use_history and isinstance(agent, Agent) and not _uses_history(agent):
            raise ValueError(
                f"{path} contains an agent without history. Omit --use-history, or pass another "
                "file."
            )
        prefix = "Resuming" if agent.learning else "Learning is off. Loaded"
        log_info(f"{prefix} {path}, which has learned from {count_steps(agent):,} steps.")
        return agent
    if not options.learning:
        raise ValueError(f"There is no agent in {path}, and --no-learning requires one.")
    spaces = policy.observation_space, policy.action_space
    if any(map(is_image, policy.observation_space.parts)):
        agent = RainbowAgent(*spaces, seed=options.seed)
    else:
        agent = Agent(
            *spaces,
            architecture=options.architecture,
            use_history=options.use_history,
            seed=options.seed,
        )
    log_info(f"Starting a new agent, to be saved as {path}.")
    return agent


def _uses_history(agent: Agent | RainbowAgent) -> bool:
    return isinstance(agent, Agent) and agent.settings.use_history
