"""Validates the arguments of `train`, and expands them into a schedule and a list of trials."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from verve_py import catalog
from verve_py.runtime.base_agent import BaseAgent
from verve_py.spaces.specs import parse_integer
from verve_py.task import Task
from verve_py.training.loop import UNLIMITED
from verve_py.training.member import AgentClass, AgentConfig, Member

MAX_MEMBERS = 1_000_000
MAX_CHECKPOINTS = 1_000_000
FIRST_TEST_EPISODE = 2**30  # Beyond every training episode and any curriculum.

MetricFunction = Callable[[Member], Any]


class TrainingPlan(NamedTuple):
    """The training and evaluation schedule, which all trials share."""

    task: Task[Any]
    max_episodes: int
    checkpoints: npt.NDArray[np.int64]  # Cumulative counts of steps or of episodes.
    checkpoints_count_steps: bool
    test_episode_count: int  # Per checkpoint.
    measure: MetricFunction | None

    @classmethod
    def from_arguments(
        cls,
        task: Task[Any] | str,
        *,
        episodes: int | None,
        steps: int | None,
        every: int | None,
        tests: int,
        measure: MetricFunction | None,
    ) -> Self:
        task = _resolve_task(task)
        if episodes is None:
            episodes = task.episodes if steps is None else FIRST_TEST_EPISODE
        episodes = parse_integer("episodes", episodes, 1, FIRST_TEST_EPISODE)
        total = episodes if steps is None else parse_integer("steps", steps, 1, UNLIMITED)
        interval = total if every is None else parse_integer("every", every, 1, UNLIMITED)
        if total / interval > MAX_CHECKPOINTS:
            raise ValueError(
                f"every={every} gives more than {MAX_CHECKPOINTS:,} checkpoints. Increase every."
            )
        if measure is not None and not callable(measure):
            raise ValueError(f"measure must be a function that takes a Member, got {measure!r}.")
        checkpoints = np.append(np.arange(interval, total, interval), total)
        tests = parse_integer("tests", tests, 0, MAX_CHECKPOINTS)
        return cls(task, episodes, checkpoints, steps is not None, tests, measure)


class Trial(NamedTuple):
    """One combination of settings and seed to train."""

    flat_index: int  # In the flattened population.
    config: AgentConfig
    seed: int


def enumerate_trials(
    task: Task[Any],
    agent: AgentClass | str | None,
    seeds: int | Iterable[int],
    settings: Any,
    overrides: dict[str, Any],
) -> tuple[list[Trial], tuple[int, ...]]:
    """Return a trial per seed and combination of settings, and the population's shape."""
    agent_class = _resolve_agent_class(task.agent if agent is None else agent)
    seeds, axes = _parse_seeds(seeds), _find_sweep_axes(overrides)
    shape = (*map(len, axes.values()), len(seeds))
    if math.prod(shape) > MAX_MEMBERS:
        raise ValueError(f"A population of shape {shape} exceeds {MAX_MEMBERS:,} members.")
    configs = [
        AgentConfig.for_task(
            task, agent_class, settings, **overrides | dict(zip(axes, values, strict=True))
        )
        for values in itertools.product(*axes.values())
    ]
    combinations = enumerate(itertools.product(configs, seeds))
    return [Trial(index, config, seed) for index, (config, seed) in combinations], shape


def _resolve_task(task: Task[Any] | str) -> Task[Any]:
    if not isinstance(task, Task | str):
        raise ValueError(f"task must be a Task, such as verve_tasks.Pendulum(), got {task!r}.")
    if not isinstance(task, Hashable):
        raise ValueError(f"{type(task).__name__} must be a frozen dataclass or otherwise hashable.")
    return catalog.make(task) if isinstance(task, str) else task


def _resolve_agent_class(agent: AgentClass | str) -> AgentClass:
    if isinstance(agent, str):
        return catalog.get_agent_class(agent)
    if not (isinstance(agent, type) and issubclass(agent, BaseAgent)):
        raise ValueError(f"agent must be an agent class, such as verve_py.Agent, got {agent!r}.")
    return agent


def _parse_seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(parse_integer("seeds", seeds, 1, MAX_MEMBERS)))
    bounded_seeds = itertools.islice(seeds, MAX_MEMBERS + 1)
    if parsed_seeds := [parse_integer("A seed", seed, 0, 2**32 - 1) for seed in bounded_seeds]:
        return parsed_seeds
    raise ValueError("seeds must be a count or a list of seeds, got an empty list.")


def _find_sweep_axes(overrides: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the overrides that are sequences of values."""
    axes = {
        name: np.asarray(values, object).tolist()
        for name, values in overrides.items()
        if np.ndim(values)
    }
    for name, values in axes.items():
        if not values:
            raise ValueError(f"{name} is an empty list. Pass at least one value.")
    return axes
