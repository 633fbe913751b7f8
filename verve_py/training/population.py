"""Trains a population: a grid search over settings, repeated for several seeds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import numpy.typing as npt

from verve_py.spaces.specs import parse_integer
from verve_py.task import Task
from verve_py.training.member import AgentClass, StaticAgentConfig
from verve_py.training.plan import (
    MAX_MEMBERS,
    MetricFunction,
    TrainingPlan,
    Trial,
    enumerate_trials,
)
from verve_py.training.sharding import DeviceSharding, get_default_devices
from verve_py.training.trees import stack_trees
from verve_py.training.trials import TrialResult, train_trials


@dataclass(frozen=True, eq=False)
class Population:
    """The result of `train`. Arrays have one leading axis per swept setting, then one for seeds.

    The row of a member that finished fewer episodes is padded with NaN returns and lengths of 0.
    """

    returns: npt.NDArray[np.float64]  # (..., seeds, episodes), undiscounted.
    lengths: npt.NDArray[np.int64]  # (..., seeds, episodes), in steps.
    succeeded: npt.NDArray[np.bool_]  # (..., seeds, episodes), from `Task.succeeded`.
    checkpoints: npt.NDArray[np.int64]  # Cumulative steps if `steps` was given, else episodes.
    test_returns: npt.NDArray[np.float64]  # (..., seeds, checkpoints, tests)
    test_lengths: npt.NDArray[np.int64]  # (..., seeds, checkpoints, tests)
    measures: Any  # The pytree from `measure`, with each leaf as (..., seeds, checkpoints, ...).
    members: npt.NDArray[np.object_]  # (..., seeds), of `Member`.

    def agent(self, *index: int) -> Any:
        """Return a trained agent. Pass one index per swept setting, then the seed's index."""
        if len(index) != self.members.ndim:
            raise ValueError(
                f"The population has shape {self.members.shape}, so agent() takes "
                f"{self.members.ndim} indices, got {len(index)}."
            )
        return self.members[index].agent()


def train(
    task: Task[Any] | str,
    agent: AgentClass | str | None = None,
    *,
    seeds: int | Iterable[int] = 1,
    episodes: int | None = None,
    steps: int | None = None,
    every: int | None = None,
    tests: int = 0,
    measure: MetricFunction | None = None,
    devices: Sequence[Any] | None = None,
    batch: int | None = None,
    settings: Any = None,
    **changes: Any,
) -> Population:
    """Train one agent for every seed and every combination of settings, in compiled code.

    `task` and `agent` are a task and an agent class, or their names. `seeds` is a count, from 0,
    or a list. `changes` override fields of `settings`, and each list among them adds a sweep axis.

    Training ends after `episodes` or `steps`, whichever comes first, and by default after
    `task.episodes`. There is a checkpoint at the end, and at intervals of `every` steps if `steps`
    is given, or else `every` episodes. At each one, a copy of each agent runs `tests` evaluation
    episodes with learning off, and `measure`, a pure JAX function of a `Member`, returns a pytree
    of metrics. Neither affects training.

    `devices` defaults to all CPU cores, or for a `RainbowAgent` to all accelerators. After
    `jax.distributed.initialize` it defaults to the devices of all processes, each of which must
    make the same call. A device runs `batch` members at once under `vmap`: by default 1 on a CPU
    or for a `RainbowAgent`, and otherwise all of its members.
    """
    plan = TrainingPlan.from_arguments(
        task, episodes=episodes, steps=steps, every=every, tests=tests, measure=measure
    )
    batch = None if batch is None else parse_integer("batch", batch, 1, MAX_MEMBERS)
    trials, shape = enumerate_trials(plan.task, agent, seeds, settings, changes)
    groups: dict[StaticAgentConfig, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial.config.static, []).append(trial)
    results: dict[int, TrialResult] = {}
    for static_config, group in groups.items():
        is_large = static_config.algorithm.uses_image_input
        sharding = DeviceSharding.from_devices(
            len(group),
            get_default_devices(use_accelerators=is_large) if devices is None else devices,
            batch or (1 if is_large else None),  # vmap would copy each replay buffer every frame.
        )
        results |= train_trials(plan, sharding, group)
    return _build_population([results[trial.flat_index] for trial in trials], shape, plan)


def _build_population(
    results: list[TrialResult], shape: tuple[int, ...], plan: TrainingPlan
) -> Population:
    max_episode_count = max(len(result.training.returns) for result in results)

    def pad_episodes(values: npt.NDArray[Any]) -> npt.NDArray[Any]:
        fill_value = np.nan if values.dtype.kind == "f" else 0
        return np.pad(values, (0, max_episode_count - len(values)), constant_values=fill_value)

    def stack_and_reshape(trees: list[Any]) -> Any:
        return jax.tree.map(lambda rows: rows.reshape(*shape, *rows.shape[1:]), stack_trees(trees))

    training = stack_and_reshape(
        [jax.tree.map(pad_episodes, result.training) for result in results]
    )
    tests = stack_trees([result.tests for result in results])
    test_shape = (*shape, len(plan.checkpoints), plan.test_episode_count)
    try:
        measures = stack_and_reshape([result.metrics for result in results])
    except ValueError as error:
        raise ValueError(f"measure must return the same shapes for all settings: {error}") from None
    return Population(
        **training._asdict(),
        checkpoints=plan.checkpoints,
        test_returns=tests.returns.reshape(test_shape),
        test_lengths=tests.lengths.reshape(test_shape),
        measures=measures,
        members=np.array([result.member for result in results], object).reshape(shape),
    )
