"""Converts a state saved in format 1 to the current format, with the same frozen policy."""

from verve_py.agent.upgrade.conversion import convert_state, load_crowd_state
from verve_py.agent.upgrade.format_1 import describe_state
from verve_py.runtime.algorithm import Migration

MIGRATIONS = (Migration(1, describe_state, convert_state),)

__all__ = ["MIGRATIONS", "load_crowd_state"]
