"""The server's configuration."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias

from verve_py.agent.agent import Agent
from verve_py.agent.settings import Architecture
from verve_py.rainbow.agent import RainbowAgent

ServedAgent: TypeAlias = Agent | RainbowAgent


class ServerOptions(NamedTuple):
    path: Path  # The checkpoint to resume and to save.
    learning: bool
    architecture: Architecture  # For a new agent without images.
    seed: int | None  # For a new agent.
    save_interval: float  # In seconds.
    timeout: float  # In seconds, per message.
    # Called with each policy's name and agent, once the game has been sent a step's actions.
    on_step: Callable[[str, ServedAgent], None] = lambda *_: None
    on_game_end: Callable[[], None] = lambda: None
    use_history: bool = False  # For a new agent. A resumed one must have it if this is set.
