"""The model-based actor-critic with curiosity, as pure functions for `jit`, `vmap` and `scan`."""

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.settings import Rates
from verve_py.agent.state import State, Stats, init
from verve_py.agent.stepping import evaluate, step

__all__ = ["Blueprint", "Rates", "State", "Stats", "evaluate", "init", "step"]
