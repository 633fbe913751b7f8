"""Trains trials that share compiled code, in batches that fill the devices' slots."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
import numpy.typing as npt

from verve_py.task import Task
from verve_py.training.loop import FrameRecord
from verve_py.training.member import AgentConfig, Member, StaticAgentConfig
from verve_py.training.plan import FIRST_TEST_EPISODE, MetricFunction, TrainingPlan, Trial
from verve_py.training.rollout import BatchedRollout
from verve_py.training.sharding import DeviceSharding
from verve_py.training.trees import concatenate_trees, index_tree, stack_trees


class EpisodeStatistics(NamedTuple):
    returns: npt.NDArray[np.float64]
    lengths: npt.NDArray[np.int64]
    succeeded: npt.NDArray[np.bool_]


class TrialResult(NamedTuple):
    training: EpisodeStatistics
    tests: EpisodeStatistics
    metrics: Any
    member: Member


def train_trials(
    plan: TrainingPlan, sharding: DeviceSharding, trials: list[Trial]
) -> dict[int, TrialResult]:
    """Train `trials`, which have equal static configurations. Return results by flat index."""
    config = trials[0].config
    if trials[-1].config is not config:
        config = replace(config, settings=_UnavailableSettings())
    results: dict[int, TrialResult] = {}
    for start in range(0, len(trials), sharding.slot_count):
        results |= _train_batch(plan, sharding, config, trials[start : start + sharding.slot_count])
    return results


class _UnavailableSettings:
    """Replaces the settings when trials that differ in them share one compiled `measure`."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"measure cannot read settings.{name} when settings are swept.")


class _EpisodeLog:
    """Accumulates the statistics of each slot's finished episodes."""

    def __init__(self, task: Task[Any], slot_count: int) -> None:
        self._task = task
        empty = EpisodeStatistics(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, bool))
        self._segments = [[empty] for _ in range(slot_count)]
        self.episode_counts = np.zeros(slot_count, np.int64)

    def add_chunks(self, chunks: Iterator[dict[int, FrameRecord]]) -> None:
        for finished in chunks:
            for slot, records in finished.items():
                self._segments[slot].append(statistics := self._compute_statistics(records))
                self.episode_counts[slot] += len(statistics.returns)

    def get_statistics(self, slot: int) -> EpisodeStatistics:
        statistics: EpisodeStatistics = concatenate_trees(self._segments[slot])
        return statistics

    def _compute_statistics(self, records: FrameRecord) -> EpisodeStatistics:
        last_frames = np.flatnonzero(records.done)
        first_frames = np.append(0, last_frames[:-1] + 1)
        succeeded = records.terminated[last_frames]
        if type(self._task).succeeded is not Task.succeeded:
            for index, (first, last) in enumerate(zip(first_frames, last_frames, strict=True)):
                rewards = records.reward[first + 1 : last + 1]
                succeeded[index] = self._task.succeeded(rewards, bool(succeeded[index]))
        returns = np.add.reduceat(records.reward, first_frames, dtype=np.float64)
        return EpisodeStatistics(returns, last_frames - first_frames, succeeded)


def _train_batch(
    plan: TrainingPlan, sharding: DeviceSharding, config: AgentConfig, trials: list[Trial]
) -> dict[int, TrialResult]:
    rollout = _create_rollout(plan.task, sharding, config.static, trials)
    is_used = np.arange(sharding.slot_count) < len(trials)  # Padding slots run no episodes.
    training_log = _EpisodeLog(plan.task, sharding.slot_count)
    test_log = _EpisodeLog(plan.task, sharding.slot_count)
    metrics = []
    for interval in np.diff(plan.checkpoints, prepend=0):
        if plan.checkpoints_count_steps:
            remaining_episodes = plan.max_episodes - training_log.episode_counts
            training_log.add_chunks(rollout.run_episodes(is_used * remaining_episodes, interval))
        else:
            training_log.add_chunks(rollout.run_episodes(is_used * interval))
        if plan.measure is not None:
            compute_metrics = sharding.map_slots(_compute_metrics, plan.measure, config)
            metrics.append(sharding.gather(compute_metrics(rollout.agent_states)))
        if plan.test_episode_count:
            test_log.add_chunks(_run_test_episodes(rollout, is_used * plan.test_episode_count))
    rollout.truncate_episodes(learning=True)

    states, stacked_metrics = sharding.gather(rollout.agent_states), stack_trees(metrics or [None])
    return {
        trial.flat_index: TrialResult(
            training_log.get_statistics(slot),
            test_log.get_statistics(slot),
            index_tree(stacked_metrics, np.s_[:, slot]),
            Member(trial.config, index_tree(states, np.s_[slot, ...])),
        )
        for slot, trial in enumerate(trials)
    }


def _create_rollout(
    task: Task[Any], sharding: DeviceSharding, config: StaticAgentConfig, trials: list[Trial]
) -> BatchedRollout:
    padded_trials = trials + trials[-1:] * (sharding.slot_count - len(trials))
    seeds = np.array([trial.seed for trial in padded_trials], np.uint32)
    players = stack_trees([trial.config.make_player() for trial in padded_trials])
    states = sharding.map_slots(StaticAgentConfig.init, config)(sharding.scatter(seeds))
    return BatchedRollout(
        task, sharding, players, states, seeds, one_kernel=config.algorithm.one_kernel
    )


def _run_test_episodes(
    rollout: BatchedRollout, episode_counts: npt.ArrayLike
) -> Iterator[dict[int, FrameRecord]]:
    """Evaluate copies of the agents with learning off, always from the same initial states."""
    clone = rollout.clone()
    clone.truncate_episodes(learning=False)
    clone.skip_to_episode(FIRST_TEST_EPISODE)
    return clone.run_episodes(episode_counts, learning=False)


def _compute_metrics(measure: MetricFunction, config: AgentConfig, state: Any) -> Any:
    return measure(Member(config, state))
