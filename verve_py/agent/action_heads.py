"""The actor's action encoding: one output per discrete action or continuous level."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core import chance, selection
from verve_py.core.arrays import PerAction, PerHead, Scalar
from verve_py.core.chance import Key
from verve_py.core.reductions import reduce_all, reduce_max, reduce_sum
from verve_py.spaces.action_encoding import ActionEncoding
from verve_py.spaces.specs import Continuous

ALTERNATIVE_FRACTION = 0.5
# How far an alternative moves a continuous head, as a fraction of its range.
ALTERNATIVE_STEP = 0.5
MIN_ALTERNATIVE_STEP = 0.05
MAX_EXPANDED_OPTIONS = 128


@dataclass(frozen=True)
class ActionHeads(ActionEncoding):
    """Operations on an `action_index`, which has one float per head.

    For a discrete head it is the index of the action. For a continuous head it is a fractional
    index into the evenly spaced levels.
    """

    min_level_count: ClassVar[int] = 3  # Quadratic interpolation needs three.

    def is_action_legal(self, action_mask: PerAction, action_index: PerHead) -> Scalar:
        return reduce_all(action_mask | ~self.get_selection_mask(action_index))

    def select_greedy(self, advantages: PerAction, action_mask: PerAction) -> PerHead:
        """Return the greedy legal action. A continuous head's index may be fractional."""
        return self._interpolate_maximum(advantages, self._select_argmax(advantages, action_mask))

    def sample_uniform(self, action_mask: PerAction, key: Key) -> PerHead:
        """Return a uniformly random legal action."""
        options = self._select_argmax(
            chance.uniform(chance.fold(key, 0), (self.action_count,)), action_mask
        )
        positions = chance.uniform(chance.fold(key, 1), (len(self),)) * self._max_index
        return jnp.where(self.continuous, positions, options)

    def sample_alternative(
        self, action_index: PerHead, action_mask: PerAction, key: Key
    ) -> PerHead:
        """Return a legal action that differs from `action_index` in about half of the heads."""
        priority, offset = chance.uniform(chance.fold(key, 0), (2, len(self)))
        scores = chance.uniform(chance.fold(key, 1), (self.action_count,))
        scores -= self.get_selection_mask(action_index)
        step = ALTERNATIVE_STEP * (2 * offset - 1)
        step = (step + jnp.sign(step) * MIN_ALTERNATIVE_STEP) * self._max_index
        stepped = self.clip_indices(action_index + step)
        is_at_bound = jnp.abs(stepped - action_index) < MIN_ALTERNATIVE_STEP / 2 * self._max_index
        positions = jnp.where(is_at_bound, self.clip_indices(action_index - step), stepped)
        alternative = jnp.where(
            self.continuous, positions, self._select_argmax(scores, action_mask)
        )
        differs = (priority < ALTERNATIVE_FRACTION) | (-priority == reduce_max(-priority))
        return jnp.where(differs, alternative, action_index)

    def perturb_action(self, action_index: PerHead, noise: PerHead) -> PerHead:
        """Add `noise`, as a fraction of the range, to the continuous heads."""
        return jnp.where(
            self.continuous, self.clip_indices(action_index + noise * self._max_index), action_index
        )

    def clip_indices(self, action_index: PerHead) -> PerHead:
        return jnp.clip(action_index, 0, self._max_index)

    def _select_argmax(self, scores: PerAction, action_mask: PerAction) -> PerHead:
        # A predicted mask may forbid a whole head, which then takes its first option.
        best = selection.select_greedy(
            self.group_by_head(jnp.where(action_mask, scores, -jnp.inf), -jnp.inf)
        )
        return best.astype(jnp.float32)

    def _interpolate_maximum(self, advantages: PerAction, action_index: PerHead) -> PerHead:
        """Move each continuous head to the vertex of the parabola through its nearest levels."""
        if not self.continuous.any():
            return action_index
        middle, levels = self._get_middle_level(action_index), self.group_by_head(advantages, 0.0)
        offsets = np.arange(levels.shape[1], dtype=np.float32) - middle[:, None]
        left, center, right = (
            reduce_sum(jnp.where(offsets == side, levels, 0)) for side in (-1, 0, 1)
        )
        curvature = 2 * center - left - right
        vertex = jnp.where(curvature > 0, middle + (right - left) / (2 * curvature), action_index)
        vertex = self.clip_indices(jnp.clip(vertex, action_index - 0.5, action_index + 0.5))
        return jnp.where(self.continuous, vertex, action_index)

    def get_selection_mask(self, action_index: PerHead) -> PerAction:
        """Return a flag per option that is True where `action_index` equals its index."""
        return jnp.asarray(self.index_in_head == self.expand_to_actions(action_index))

    def sum_within_heads(self, values: PerAction) -> PerAction:
        """Return, for each option, the sum of `values` over the options of its head."""
        return self.expand_to_actions(reduce_sum(self.group_by_head(values, 0.0)))

    def compute_action_weights(self, action_index: PerHead) -> PerAction:
        """Return each option's weight in the action: one-hot, or quadratic interpolation."""
        one_hot = self.get_selection_mask(action_index).astype(jnp.float32)
        if not self.continuous.any():
            return one_hot
        middle = self._get_middle_level(action_index)
        side = self.index_in_head - self.expand_to_actions(middle)
        offset = self.expand_to_actions(action_index - middle)
        neighbor_weights = jnp.where(jnp.abs(side) == 1, offset * (offset + side) / 2, 0.0)
        interpolated = jnp.where(side == 0, 1 - offset**2, neighbor_weights)
        return jnp.where(self.continuous[self.head_indices], interpolated, one_hot)

    @cached_property
    def joint_action_indices(self) -> np.ndarray:
        """The indices of all joint actions, one per row. The first head varies fastest."""
        return np.array(
            np.unravel_index(range(self.joint_action_count), self.sizes, "F"), np.float32
        ).T

    def get_joint_mask(self, action_mask: PerAction) -> jax.Array:
        """Return a flag per joint action that is True if it is legal in every head."""
        return reduce_all(action_mask[self.starts + self.joint_action_indices.astype(np.int32)])

    @property
    def encoded_size(self) -> int:
        return int(np.where(self.continuous, 1, self.sizes).sum())

    def encode_action(self, action_index: PerHead) -> jax.Array:
        """Return the network input: one-hot discrete heads, then continuous ones in [-1, 1]."""
        one_hot = self.get_selection_mask(action_index).astype(jnp.float32)
        if not self.continuous.any():
            return one_hot
        levels = 2 * action_index / self._max_index - 1
        return jnp.concatenate(
            [one_hot[~self.continuous[self.head_indices]], levels[self.continuous]]
        )

    def decode_action(self, action_index: PerHead) -> PerHead:
        """Convert `action_index` to an action in the environment's units."""
        low, high = self._bounds
        fraction = action_index / self._max_index
        interpolated = jnp.clip(low * (1 - fraction) + high * fraction, low, high)
        return jnp.where(self.continuous, interpolated, action_index)

    def compute_action_index(self, action: PerHead, current_index: PerHead) -> PerHead:
        """Invert `decode_action`. A head within rounding error of `current_index` keeps it."""
        low, high = self._bounds
        spacing = np.where(self.continuous, (high - low) / self._max_index, 1).astype(np.float32)
        tolerance = 1e-6 * np.maximum(np.abs(low), np.abs(high))
        is_unchanged = jnp.abs(action - self.decode_action(current_index)) <= tolerance
        return jnp.where(is_unchanged, current_index, self.clip_indices((action - low) / spacing))

    @cached_property
    def _bounds(self) -> np.ndarray:
        """The lower and the upper bound of each continuous head, and 0 for a discrete one."""
        bounds = [
            (spec.low, spec.high) if isinstance(spec, Continuous) else (0, 0) for spec in self.specs
        ]
        return np.array(bounds, np.float32).T

    @cached_property
    def index_in_head(self) -> np.ndarray:
        """Each option's index within its head."""
        return np.concatenate([np.arange(size, dtype=np.float32) for size in self.sizes])

    @property
    def _max_index(self) -> np.ndarray:
        return np.asarray(np.maximum(self.sizes - 1, 1), np.float32)

    def _get_middle_level(self, action_index: PerHead) -> PerHead:
        """Return the middle one of the three levels nearest to each head's index."""
        return jnp.clip(jnp.floor(action_index + 0.5), 1, self._max_index - 1)

    def expand_to_actions(self, per_head: PerHead) -> PerAction:
        if len(self) == 1:
            return per_head
        if self.action_count > MAX_EXPANDED_OPTIONS:
            return per_head[self.head_indices]
        # XLA would recompute `per_head` for each element of a gather.
        expansion = np.float32(np.arange(len(self))[:, None] == self.head_indices)
        return jnp.dot(per_head, expansion, precision="highest")
