"""The definition and state of an agent to export, taken from a live agent or from a file."""

from typing import Any, NamedTuple, Self

from verve_py.export.compiler.translate import UnsupportedError
from verve_py.runtime.algorithm import Algorithm
from verve_py.runtime.base_agent import BaseAgent, get_internals
from verve_py.runtime.definition import AgentDefinition
from verve_py.runtime.packing import NamedArrays, get_named_leaves
from verve_py.spaces.action_encoding import ActionEncoding
from verve_py.storage.record import AgentDescription

AnyAgent = BaseAgent[Any, Any]


class Snapshot(NamedTuple):
    definition: AgentDefinition
    description: AgentDescription
    state: Any  # With NumPy leaves.

    @classmethod
    def from_agent(cls, agent: AnyAgent) -> Self:
        if not isinstance(agent, BaseAgent):
            raise ValueError(f"agent must be an agent or a crowd's .agent, got {agent!r:.60}.")
        check_exportable(agent.kind, agent.learner)
        definition, runner, get_lock = get_internals(agent)
        with get_lock():
            return cls(definition, definition.description, runner.get_state())

    @property
    def arrays(self) -> NamedArrays:
        return get_named_leaves(self.state)

    @property
    def has_skill_level(self) -> bool:
        return hasattr(self.definition.settings.rates(), "skill_level")

    @property
    def action_encoding(self) -> ActionEncoding:
        """The layout of the action values. An algorithm may choose its own continuous levels."""
        definition = self.definition
        default = ActionEncoding(definition.layout.heads)
        return getattr(definition.program.blueprint, "heads", default)

    @property
    def action_value_counts(self) -> list[int]:
        """The number of action values of each head. Empty if the algorithm computes none."""
        has_values = self.definition.algorithm.action_values is not None
        return self.action_encoding.sizes.tolist() if has_values else []


def check_exportable(kind: str, learner: Algorithm) -> None:
    if learner.uses_image_input:
        raise UnsupportedError(
            f"A {kind!r} agent cannot be exported: its network and replay buffer are too large."
        )
