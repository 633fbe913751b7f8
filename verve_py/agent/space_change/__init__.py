"""Builds an agent for other sensors or actions from a trained one, in NumPy on the host.

New inputs get zero weights, so each network computes what it did before (Chen et al. 2016; Berner
et al. 2019).
"""

import dataclasses
from typing import Any, TypeVar

from verve_py.agent.space_change.conversion import convert_state
from verve_py.agent.space_change.matching import match_spaces
from verve_py.runtime.base_agent import BaseAgent, get_internals
from verve_py.runtime.definition import AgentDefinition

AgentT = TypeVar("AgentT", bound=BaseAgent[Any, Any])


def change_spaces(agent: AgentT, sensors: Any, actions: Any) -> AgentT:
    """Return a copy of `agent` with these `sensors` and `actions`. None keeps a space."""
    if agent.settings.use_history:
        raise ValueError(
            "change_spaces does not support use_history=True. Build a new agent for the new spaces."
        )
    definition, runner, get_lock = get_internals(agent)
    with get_lock():
        old, old_state = definition.description, runner.get_state()
    sensors = old.sensors if sensors is None else sensors
    actions = old.actions if actions is None else actions
    # Invalid spaces raise here, before anything is compiled.
    declared = AgentDefinition(old.kind, agent.learner, sensors, actions, agent.settings)
    change = match_spaces(definition, declared)
    new = dataclasses.replace(declared.description, offsets=change.offsets, learning=old.learning)

    changed = type(agent).__new__(type(agent))
    changed._set_definition(AgentDefinition.from_description(agent.learner, new))
    new_definition, new_runner, _ = get_internals(changed)
    new_runner.init_state(int(old_state.key))
    arrays = convert_state(change, agent.settings, old_state, new_runner.get_state())
    new_runner.set_state(new_definition.validate_state(arrays))
    return changed
