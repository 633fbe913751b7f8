"""Creates the agent that `verve run` trains, or loads one and checks it against the task."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from verve_py import catalog
from verve_py.cli.display.tables import describe_spec
from verve_py.spaces import declarations, tree
from verve_py.spaces.specs import Discrete, Spec
from verve_py.storage.reader import read
from verve_py.storage.record import SavedAgent, wrap_file_errors
from verve_py.task import Task
from verve_py.training.member import AgentConfig, Member

_MAX_LISTED_SPECS = 12


class TrainingSession:
    """An agent and its compiled `run` on `task`."""

    def __init__(
        self,
        task: Task[Any],
        *,
        seed: int,
        kind: str | None = None,
        architecture: str | None = None,
        use_history: bool = False,
        load_path: Path | None = None,
    ) -> None:
        if load_path is None:
            config = _create_config(task, kind or task.agent, architecture, use_history)
            member = Member.from_seed(config, seed)
        else:
            member = _load_member(read(load_path), task, kind, architecture)
            if use_history and not member.config.definition.uses_history:
                raise ValueError(f"{load_path} has no history; omit --use-history.")
        self.task, self.seed, self._config = task, seed, member.config
        self.run = member.create_run(task, seed=seed)
        self.run.compile()
        if load_path is not None:
            self.run.reset_agent_episode()  # A game may have saved it in the middle of an episode.

    def get_member(self) -> Member:
        """Return a copy of the agent in its current state."""
        return Member(self._config, self.run.brain)

    def __str__(self) -> str:
        description = self._config.definition.description
        label = description.settings.get("architecture", description.kind)
        return f"{label} agent, seed {self.seed}"


def _create_config(
    task: Task[Any], kind: str, architecture: str | None, use_history: bool
) -> AgentConfig:
    agent_class = catalog.get_agent_class(kind)
    if use_history and not hasattr(agent_class.learner.settings(), "use_history"):
        raise ValueError(f"A {kind} agent has no history; omit --use-history.")
    changes: dict[str, Any] = {"use_history": True} if use_history else {}
    if architecture is None:
        return AgentConfig.for_task(task, agent_class, **changes)
    if not hasattr(agent_class.learner.settings(), "architecture"):
        raise ValueError(f"A {kind} agent has no architectures; omit --architecture.")
    return AgentConfig.for_task(task, agent_class, architecture=architecture, **changes)


def _load_member(
    saved: SavedAgent, task: Task[Any], kind: str | None, architecture: str | None
) -> Member:
    saved_kind = saved.description.kind
    with wrap_file_errors(saved.path, "load"):
        agent_class = catalog.get_agent_class(saved_kind)
    if kind is not None and catalog.get_agent_class(kind) is not agent_class:
        raise ValueError(f"{saved.path} contains an agent of kind {saved_kind!r}; omit --agent.")
    saved_architecture = saved.description.settings.get("architecture", saved_kind)
    if architecture not in (None, saved_architecture):
        raise ValueError(
            f"{saved.path} contains a {saved_architecture} agent; omit --architecture."
        )
    _validate_spaces(saved, task)
    return Member.from_saved(saved, agent_class)


def _validate_spaces(saved: SavedAgent, task: Task[Any]) -> None:
    """Raise ValueError unless `saved` has the observation and action spaces of `task`."""
    description, task_space = saved.description, declarations.parse_sensors(task.sensors)
    saved_images, task_images = (
        tree.find_arrays(description.sensors),
        tree.find_arrays(task_space),
    )
    if task_images and saved_images != task_images:
        raise ValueError(
            f"{saved.path} does not match this task: it observes {_format_images(saved_images)}, "
            f"and the task provides {_format_images(task_images)}."
        )
    task_sensors = {name: scalar.spec for name, scalar in tree.iter_labelled_scalars(task_space)}
    for label, actual, expected in (
        ("sensors", description.sensor_specs, task_sensors),
        ("actions", description.action_specs, {"action": task.layout.heads[0]}),
    ):
        is_reordered = set(actual) == set(expected) and list(actual) != list(expected)
        if (
            is_reordered
            or len(actual) != len(expected)
            or not all(map(_have_equal_ranges, actual.values(), expected.values()))
        ):
            raise ValueError(
                f"{saved.path} does not match this task: its {label} are {_format_specs(actual)}, "
                f"and the task's are {_format_specs(expected)}."
            )


def _have_equal_ranges(first: Spec, second: Spec) -> bool:
    """Compare with a tolerance, because a Gymnasium space rounds its bounds to float32."""
    if isinstance(first, Discrete) or isinstance(second, Discrete):
        return first == second
    bounds = np.array([(spec.low, spec.high) for spec in (first, second)], float)  # None is NaN.
    return np.allclose(bounds[0], bounds[1], rtol=1e-6, atol=0, equal_nan=True)


def _format_specs(specs: Mapping[str, Spec]) -> str:
    listed_specs = islice(specs.items(), _MAX_LISTED_SPECS)
    entries = [f"{name} ({describe_spec(spec)})" for name, spec in listed_specs]
    if len(specs) > _MAX_LISTED_SPECS:
        entries.append(f"and {len(specs) - _MAX_LISTED_SPECS:,} more")
    return ", ".join(entries) or "none"


def _format_images(images: tuple[tuple[int, tuple[int, ...]], ...]) -> str:
    return " and ".join(f"an image of shape {shape}" for _, shape in images) or "no image"
