"""Encodes action heads as discrete actions. A continuous head is discretised into a few levels."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax.typing import ArrayLike

from verve_py.core.arrays import PerAction, PerHead
from verve_py.core.reductions import group_segments
from verve_py.spaces.specs import Continuous, Discrete, Spec

DEFAULT_LEVEL_COUNT = 5  # For a continuous head that declares no resolution.


@dataclass(frozen=True)
class ActionEncoding:
    """The discrete actions of all heads, concatenated into one vector. Its `len` counts heads."""

    specs: tuple[Spec, ...]
    min_level_count: ClassVar[int] = 1

    def __len__(self) -> int:
        return len(self.specs)

    @cached_property
    def sizes(self) -> npt.NDArray[np.int32]:
        """The number of discrete actions of each head."""
        return np.array([self._get_head_size(spec) for spec in self.specs], np.int32)

    @cached_property
    def starts(self) -> npt.NDArray[np.int32]:
        """The index of each head's first action in the vector."""
        return np.asarray(self.sizes.cumsum() - self.sizes, np.int32)

    @cached_property
    def head_indices(self) -> npt.NDArray[np.intp]:
        """The index of the head of each action in the vector."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def continuous(self) -> npt.NDArray[np.bool_]:
        """Whether each head is continuous."""
        return np.array([isinstance(spec, Continuous) for spec in self.specs])

    @cached_property
    def is_averaged(self) -> npt.NDArray[np.bool_]:
        """Whether the mean of each head's actions is meaningful."""
        return np.array([isinstance(spec, Continuous) and not spec.circular for spec in self.specs])

    @property
    def action_count(self) -> int:
        """The length of the vector: the sum of the heads' sizes."""
        return int(self.sizes.sum())

    @property
    def joint_action_count(self) -> int:
        """The number of combinations of one action per head: the product of the heads' sizes."""
        return math.prod(self.sizes.tolist())

    def get_levels(self, head: int) -> npt.NDArray[np.float64]:
        """Return the numeric value of each discrete action of `head`."""
        first_level, spacing = self._get_level_grid(head)
        return first_level + spacing * np.arange(self.sizes[head], dtype=np.float64)

    def decode_action(self, action_indices: PerHead) -> PerHead:
        """Convert one action index per head to the float32 values that a pure step returns."""
        first_level, spacing = self._level_grids
        return jnp.asarray(action_indices.astype(jnp.float32) * spacing + first_level)

    def find_nearest_indices(self, action: PerHead) -> PerHead:
        """Invert `decode_action`. A value between two levels gets the index of the nearer."""
        first_level, spacing = self._level_grids
        positions = (action - first_level) / np.where(spacing > 0, spacing, np.float32(np.inf))
        wraps_around = self.continuous & ~self.is_averaged & (positions >= self.sizes - 0.5)
        return jnp.where(wraps_around, 0, self.round_indices(positions))

    def round_indices(self, positions: PerHead) -> PerHead:
        """Return the valid int32 index that is nearest to each head's fractional one."""
        return (jnp.clip(positions, 0, np.float32(self.sizes - 1)) + 0.5).astype(jnp.int32)

    def expand_mask(self, mask: ArrayLike) -> PerAction:
        """Expand `Frame.mask` to the whole vector. Every level of a continuous head is legal."""
        is_discrete = ~self.continuous[self.head_indices]
        if not is_discrete.any():
            return jnp.ones(self.action_count, bool)
        flags = jnp.broadcast_to(jnp.asarray(mask, bool), int(is_discrete.sum()))
        if is_discrete.all():
            return flags
        return flags[np.maximum(is_discrete.cumsum() - 1, 0)] | ~is_discrete

    def group_by_head(self, per_action: PerAction, padding: float | bool) -> jax.Array:
        """Reshape the vector `per_action` to (heads, size of the largest head)."""
        return group_segments(per_action, self.sizes, padding)

    def _get_head_size(self, spec: Spec) -> int:
        if isinstance(spec, Discrete):
            return spec.size
        return max(spec.resolution or DEFAULT_LEVEL_COUNT, self.min_level_count)

    @cached_property
    def _level_grids(self) -> npt.NDArray[np.float32]:
        return np.array([self._get_level_grid(head) for head in range(len(self))], np.float32).T

    def _get_level_grid(self, head: int) -> tuple[float, float]:
        """Return (first level, spacing). The two bounds of a circular head are the same level."""
        spec, size = self.specs[head], int(self.sizes[head])
        if isinstance(spec, Discrete):
            return 0.0, 1.0
        assert spec.low is not None
        assert spec.high is not None
        if size == 1:
            return (spec.low + spec.high) / 2, 0.0
        return spec.low, (spec.high - spec.low) / (size if spec.circular else size - 1)
