"""Looks up tasks, studies and agent classes by name.

Any installed package can register its own tasks and studies in the entry-point groups.
"""

import difflib
import inspect
from collections.abc import Callable, Collection
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

import verve_py

if TYPE_CHECKING:
    from verve_py.runtime.base_agent import BaseAgent
    from verve_py.task import Task

TASK_GROUP = "verve.tasks"
STUDY_GROUP = "verve.studies"


def names() -> list[str]:
    """Return the names of all installed tasks."""
    return sorted(entry_points(group=TASK_GROUP).names)


def get_task_factory(name: str) -> Callable[..., "Task[Any]"]:
    """Return the class or function that creates the task called `name`."""
    return _load_entry_point(TASK_GROUP, "task", name, "`verve list` shows them all.")


def make(name: str, **options: Any) -> "Task[Any]":
    """Create the task called `name`, as in `make("maze-2", continuous=True)`."""
    factory = get_task_factory(name)
    signature = inspect.signature(factory)
    try:
        signature.bind(**options)
    except TypeError as error:
        parameter_names = ", ".join(signature.parameters) or "none"
        raise ValueError(f"Task {name!r}: {error}. Its options: {parameter_names}.") from None
    return factory(**options)


def list_study_names() -> list[str]:
    """Return the names of all installed studies."""
    return sorted(entry_points(group=STUDY_GROUP).names)


def get_study(name: str) -> Callable[..., Any]:
    """Return the function that runs the study called `name` and returns its `studies.Report`."""
    return _load_entry_point(STUDY_GROUP, "study", name, "`verve study` shows them all.")


def get_agent_class(kind: str) -> "type[BaseAgent[Any, Any]]":
    """Return the agent class for `kind`, the name that files and `--agent` use."""
    _check_name("kind of agent", kind, verve_py.KINDS, f"There are: {', '.join(verve_py.KINDS)}.")
    agent_class: type[BaseAgent[Any, Any]] = getattr(verve_py, verve_py.KINDS[kind])
    return agent_class


def _load_entry_point(group: str, category: str, name: str, hint: str) -> Callable[..., Any]:
    installed = entry_points(group=group)
    _check_name(category, name, installed.names, hint)
    try:
        loaded: Callable[..., Any] = installed[name].load()
    except Exception as error:
        raise ValueError(f"The {category} {name!r} failed to load: {error!r}") from error
    return loaded


def _check_name(category: str, name: str, valid_names: Collection[str], hint: str) -> None:
    if name not in valid_names:
        matches = difflib.get_close_matches(name.lower(), valid_names, n=1)
        hint = f"Did you mean {matches[0]!r}?" if matches else hint
        raise ValueError(f"There is no {category} called {name!r}. {hint}")
