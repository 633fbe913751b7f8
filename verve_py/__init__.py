"""Learning agents for a game or robot loop."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from verve_py.agent.agent import Agent
    from verve_py.agent.crowd.crowd import Crowd
    from verve_py.agent.settings import Settings
    from verve_py.rainbow.agent import RainbowAgent
    from verve_py.revision.agent import RevisingAgent
    from verve_py.runtime.tensorboard import TensorBoardLogger
    from verve_py.spaces.declarations import Entities, Pixels
    from verve_py.spaces.frame import Frame, Layout
    from verve_py.spaces.specs import Continuous, Discrete
    from verve_py.storage.record import AgentFileError
    from verve_py.tabular.agents import QLearningAgent, SarsaAgent
    from verve_py.task import Task, Tick
    from verve_py.training.population import train
    from verve_py.training.self_play.api import train_self_play

__all__ = [
    "Agent",
    "AgentFileError",
    "Continuous",
    "Crowd",
    "Discrete",
    "Entities",
    "Frame",
    "Layout",
    "Pixels",
    "QLearningAgent",
    "RainbowAgent",
    "RevisingAgent",
    "SarsaAgent",
    "Settings",
    "Task",
    "TensorBoardLogger",
    "Tick",
    "load",
    "train",
    "train_self_play",
]

# Names are imported on first use, so that `verve --help` does not wait for JAX.
_MODULES = {
    "Agent": "agent.agent",
    "AgentFileError": "storage.record",
    "Continuous": "spaces.specs",
    "Crowd": "agent.crowd.crowd",
    "Discrete": "spaces.specs",
    "Entities": "spaces.declarations",
    "Frame": "spaces.frame",
    "Layout": "spaces.frame",
    "Pixels": "spaces.declarations",
    "QLearningAgent": "tabular.agents",
    "RainbowAgent": "rainbow.agent",
    "RevisingAgent": "revision.agent",
    "SarsaAgent": "tabular.agents",
    "Settings": "agent.settings",
    "Task": "task",
    "TensorBoardLogger": "runtime.tensorboard",
    "Tick": "task",
    "train": "training.population",
    "train_self_play": "training.self_play.api",
}

# The public class for each kind of agent that a file may contain.
KINDS = {
    "agent": "Agent",
    "q-learning": "QLearningAgent",
    "rainbow": "RainbowAgent",
    "revising": "RevisingAgent",
    "sarsa": "SarsaAgent",
}


def load(path: str | os.PathLike[str]) -> Any:
    """Load the agent or crowd at `path`, of any kind. An invalid file raises AgentFileError."""
    from verve_py.storage.reader import read
    from verve_py.storage.record import wrap_file_errors

    saved = read(path)
    kind = saved.description.kind
    with wrap_file_errors(path, "load"):
        if kind not in KINDS:
            raise ValueError(f"Its kind is {kind!r}, and this verve_py has {', '.join(KINDS)}.")
    return _import_public_name("Crowd" if saved.bodies else KINDS[kind]).from_saved(saved)


def _import_public_name(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # Type checkers should still catch a misspelt name.
    __getattr__ = _import_public_name
