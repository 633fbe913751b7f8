"""Runs a batch of independent agents in parallel, each in its own environment."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from verve_py.task import Task
from verve_py.training.fusion import FusionLevel, run_fused_chunk, select_fusion_level
from verve_py.training.loop import (
    CHUNK_FRAMES,
    UNLIMITED,
    FrameRecord,
    Player,
    RolloutLimits,
    init_environment,
)
from verve_py.training.sharding import DeviceSharding
from verve_py.training.trees import concatenate_trees, index_tree
from verve_py.xla import compatibility


class BatchedRollout:
    """One agent and one environment per slot of `sharding`.

    `players.rates` and `seeds` are host arrays with a row per slot. `agent_states` is already
    sharded, and its buffers are donated.
    """

    def __init__(
        self,
        task: Task[Any],
        sharding: DeviceSharding,
        players: Player,
        agent_states: Any,
        seeds: npt.NDArray[np.uint32],
        *,
        one_kernel: bool,
        record_states: bool = False,
    ) -> None:
        self.task, self.sharding, self.agent_states = task, sharding, agent_states
        self._players, self._seeds = sharding.scatter((players, seeds))
        can_fuse = one_kernel and sharding.allows_one_kernel
        self._fusion_level = select_fusion_level(task) if can_fuse else FusionLevel.NONE
        self._record_states, self._is_compiled = record_states, False
        self.skip_to_episode(0)

    def skip_to_episode(self, episode_index: int) -> None:
        """Reset every environment to episode `episode_index`. Call it only between episodes."""
        slot_count = self.sharding.slot_count
        indices = self.sharding.scatter(np.full(slot_count, episode_index, np.int32))
        init_environments = self.sharding.map_slots(init_environment, self.task)
        self._environments = init_environments(self._seeds, indices)
        # For each slot, the records of its unfinished episode, in one segment per chunk.
        self._pending_records: list[list[FrameRecord]] = [[] for _ in range(slot_count)]

    def clone(self) -> Self:
        """Return an independent copy."""
        self.compile()
        clone = copy.copy(self)
        clone.agent_states = self.sharding.map_slots(_copy_tree)(self.agent_states)
        clone._pending_records = [list(segments) for segments in self._pending_records]
        return clone

    def compile(self) -> None:
        """Compile the loop, at a lower fusion level if XLA rejects the current one."""
        if self._is_compiled:
            return
        try:
            self._run_chunk(RolloutLimits(0, 0, 0, learning=False))
        except jax.errors.JaxRuntimeError as error:
            if self._fusion_level is FusionLevel.NONE:
                raise
            self._fusion_level = FusionLevel(self._fusion_level - 1)
            self.compile()
            if self._fusion_level is FusionLevel.NONE:
                compatibility.warn_unavailable("single-kernel compilation", error)
        self._is_compiled = True

    def run_episodes(
        self,
        max_episodes: npt.ArrayLike,
        max_steps: npt.ArrayLike = UNLIMITED,
        *,
        learning: bool = True,
    ) -> Iterator[dict[int, FrameRecord]]:
        """Run each slot until it reaches its `max_episodes` or `max_steps`.

        After each chunk, yield the records of the episodes that finished in it, by slot.
        """
        self.compile()
        remaining_episodes = np.full(self.sharding.slot_count, max_episodes, np.int64)
        remaining_steps = np.full(self.sharding.slot_count, max_steps, np.int64)
        frame_counts = np.array(CHUNK_FRAMES)
        while frame_counts.max() == CHUNK_FRAMES:
            time_limit = self.task.time_limit
            limits = RolloutLimits(remaining_episodes, remaining_steps, time_limit, learning)
            records, frame_counts = self.sharding.gather(self._run_chunk(limits))
            self._validate_records(records)
            episode_counts = records.done.sum(axis=1)
            remaining_episodes -= episode_counts
            remaining_steps -= frame_counts - episode_counts
            yield self._collect_finished_episodes(records, frame_counts)

    def truncate_episodes(self, *, learning: bool) -> None:
        """Truncate every unfinished episode, and reset its environment to the next one."""
        self.compile()
        is_unfinished = [bool(segments) for segments in self._pending_records]
        self._run_chunk(RolloutLimits(is_unfinished, max_steps=0, time_limit=0, learning=learning))
        self._pending_records = [[] for _ in is_unfinished]

    def reset_agent_episodes(self) -> None:
        """Send each agent a truncated frame with learning off. The environments do not advance."""
        self.compile()
        environments = self._environments
        self._run_chunk(RolloutLimits(max_episodes=1, max_steps=0, time_limit=0, learning=False))
        self._environments = environments

    def _run_chunk(self, limits: RolloutLimits) -> tuple[FrameRecord, Any]:
        run_chunk = self.sharding.map_slots(
            run_fused_chunk,
            self._fusion_level,
            self.task,
            self._record_states,
            donate_argnums=(1,),
            one_kernel=bool(self._fusion_level),
        )
        # One array needs a single host-to-device transfer.
        packed_limits = np.empty((self.sharding.slot_count, len(limits)), np.int32)
        for column, limit in zip(packed_limits.T, limits, strict=True):
            column[:] = limit
        sharded_limits = self.sharding.scatter(packed_limits)
        frame_counts, records, self.agent_states, self._environments = run_chunk(
            self._players, self.agent_states, self._environments, sharded_limits
        )
        return records, frame_counts

    def _validate_records(self, records: FrameRecord) -> None:
        task_name = type(self.task).__name__
        if not np.isfinite(records.reward).all():
            raise ValueError(f"{task_name} returned an observation or reward that is not finite.")
        if records.done.all(axis=1).any():  # A step limit would never be reached.
            raise ValueError(f"{task_name} ends its episodes before their first step.")

    def _collect_finished_episodes(
        self, records: FrameRecord, frame_counts: npt.NDArray[np.int32]
    ) -> dict[int, FrameRecord]:
        finished = {}
        for slot, segments in enumerate(self._pending_records):
            boundary = np.flatnonzero(records.done[slot]).max(initial=-1) + 1
            if boundary:
                last_segment = index_tree(records, np.s_[slot, :boundary])
                finished[slot] = concatenate_trees([*segments, last_segment])
                segments.clear()
            if boundary < frame_counts[slot]:
                segments.append(index_tree(records, np.s_[slot, boundary : frame_counts[slot]]))
        return finished


def _copy_tree(tree: Any) -> Any:
    return jax.tree.map(jnp.copy, tree)
