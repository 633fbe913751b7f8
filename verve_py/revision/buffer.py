"""The replay buffer, and a sweep that visits each transition once, in shuffled segments."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import PerHead, PerSensor, Scalar
from verve_py.core.tables import concatenate_fields, read_slice, write_slice
from verve_py.revision.config import StaticConfig
from verve_py.revision.heads import PerRule
from verve_py.runtime.algorithm import check_bounds
from verve_py.xla.kernels import select_tree

SEGMENT_LENGTH = 8  # Consecutive transitions that are replayed together, latest first.
_STRIDE = 1_000_003  # A prime above any segment count, so that stepping by it visits every one.
_SWEEP_MODULUS = 2**20  # Sweep numbers wrap, so that a float32 holds them exactly.
# What led to a row from the previous one. Nothing did at an episode's start.
NO_STEP, SELECTED_STEP, OVERRIDDEN_STEP = 0, 1, 2


class Transition(NamedTuple):
    """An observation and the step that led to it from the previous row. Stored by position."""

    reward: Scalar
    discount: Scalar  # 0 after a termination.
    step_kind: Scalar  # NO_STEP, SELECTED_STEP or OVERRIDDEN_STEP.
    influence: Scalar  # The discounted count of tied decisions up to that step.
    observation: PerSensor
    action: PerHead
    is_masked: PerRule  # The inverse of the action mask, so that a row of zeros has legal actions.


class ReplayBuffer(NamedTuple):
    rows: jax.Array  # A ring of packed `Transition`s.
    newest_index: Scalar
    size: Scalar

    def add_transition(self, transition: Transition) -> "ReplayBuffer":
        capacity = len(self.rows)
        index = jnp.where(self.newest_index == capacity - 1, 0, self.newest_index + 1)
        rows = write_slice(self.rows, concatenate_fields(transition), index)
        return ReplayBuffer(rows, index, jnp.minimum(self.size + 1, capacity))

    def get_transition(self, config: StaticConfig, index: Scalar) -> Transition:
        row = read_slice(self.rows, index)
        scalars, observation, action, flags = jnp.split(row, _get_field_ends(config)[:-1])
        reward, discount, step_kind, influence = scalars
        is_masked = flags.reshape(config.heads.shape) != 0
        action = action.astype(jnp.int32)
        return Transition(reward, discount, step_kind, influence, observation, action, is_masked)

    def rewind_index(self, index: Scalar, steps: Scalar | int = 1) -> Scalar:
        return jnp.where(index < steps, index - steps + len(self.rows), index - steps)

    def get_columns(self, config: StaticConfig) -> tuple[Any, Any]:
        """Return `observation` and `is_masked` of all stored transitions, on the host."""
        rows = self.rows[: int(self.size)]
        _, observations, _, flags = np.split(rows, _get_field_ends(config)[:-1], axis=1)
        return observations, flags.reshape(-1, *config.heads.shape) != 0


class Sweep(NamedTuple):
    number: Scalar
    start_index: Scalar  # The buffer's `newest_index` when the sweep began.
    segment_count: Scalar
    segment_index: Scalar  # Counted back from `start_index`.

    def advance_segment(self, buffer: ReplayBuffer) -> tuple["Sweep", Scalar]:
        """Move to the next segment. Also returns whether that began a new sweep."""
        index = jax.lax.rem(self.segment_index + _STRIDE, self.segment_count)
        count = jax.lax.div(buffer.size + SEGMENT_LENGTH - 2, jnp.int32(SEGMENT_LENGTH))
        count, number = jnp.maximum(count, 1), (self.number + 1) & (_SWEEP_MODULUS - 1)
        new_sweep = Sweep(number, buffer.newest_index, count, index)
        return select_tree(index == 0, new_sweep, self._replace(segment_index=index)), index == 0

    def get_end_index(self, buffer: ReplayBuffer) -> Scalar:
        """Return the buffer index of the current segment's latest transition."""
        return buffer.rewind_index(self.start_index, self.segment_index * SEGMENT_LENGTH)


def init_buffer(config: StaticConfig) -> ReplayBuffer:
    rows = jnp.zeros((config.replay_capacity, _get_field_ends(config)[-1]), jnp.float32)
    return ReplayBuffer(rows, jnp.int32(config.replay_capacity - 1), jnp.int32(0))


def init_sweep() -> Sweep:
    return Sweep(jnp.int32(0), jnp.int32(0), jnp.int32(1), jnp.int32(0))


def check_buffer(config: StaticConfig, buffer: Any, sweep: Any) -> None:
    capacity = config.replay_capacity
    check_bounds("replay.newest_index", buffer.newest_index, 0, capacity - 1)
    check_bounds("replay.size", buffer.size, 0, capacity)
    check_bounds("sweep.start_index", sweep.start_index, 0, capacity - 1)
    check_bounds("sweep.segment_count", sweep.segment_count, 1, capacity // SEGMENT_LENGTH + 1)
    check_bounds("sweep.segment_index", sweep.segment_index, 0, sweep.segment_count - 1)
    scalars, _, actions, flags = np.split(buffer.rows, _get_field_ends(config)[:-1], axis=1)
    discounts, is_all_masked = scalars[:, 1], flags.reshape(capacity, *config.heads.shape).all(2)
    is_invalid = (actions < 0) | (actions >= config.heads.sizes) | is_all_masked
    if is_invalid.any() or discounts.min() < 0 or discounts.max() > 1:
        raise ValueError("State 'replay.rows' holds an invalid action, action mask or discount.")


def _get_field_ends(config: StaticConfig) -> list[int]:
    """Return the end offsets in a row of the scalars, observation, action and mask."""
    shape = config.heads.shape
    return np.cumsum([4, len(config.sensors), shape[0], math.prod(shape)]).tolist()  # type: ignore[no-any-return]
