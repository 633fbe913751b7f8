"""Converts actions, action masks and per-option outputs to the new heads."""

from typing import Any

import numpy as np

from verve_py.agent.action_heads import ActionHeads
from verve_py.agent.model.dynamics import ACTION_SCALE
from verve_py.agent.space_change.arrays import AffineMap
from verve_py.agent.space_change.matching import Match, SpaceChange, get_bounds

INDEX_TOLERANCE = 1e-3  # A continuous action this many levels out of range is still in range.


class ActionConverter:
    """Each new option's output is a weighted mean of old outputs, minus a multiple of `penalties`.

    An added option's weights are the frequencies of the old options in `transitions`, so no state
    ranks it above the best of them.
    """

    def __init__(self, change: SpaceChange, transitions: Any) -> None:
        self._old, self._new = old, new = change.old.heads, change.new.heads
        self._matches = change.heads
        # The default of an added head: its first option, or the value nearest to 0.
        self._defaults = np.array([_get_default_index(new, head) for head in range(len(new))])
        distances = np.abs(new.index_in_head - self._defaults[new.head_indices])
        self.penalties = np.where(new.continuous[new.head_indices], distances**2, distances > 0)
        self.weights = np.zeros((old.action_count, new.action_count))
        self.sources = np.full(new.action_count, -1)  # The identical old option, if there is one.
        # Pairs of added and old options, where the action mask can forbid every old one.
        self.maskable_options: list[tuple[np.ndarray, np.ndarray]] = []

        taken = old.starts + np.rint(transitions.action_index).astype(int)
        counts = 1 + np.bincount(taken.ravel(), minlength=old.action_count)
        self._frequencies = counts / np.bincount(old.head_indices, counts)[old.head_indices]
        is_always_legal = transitions.before.action_mask.all(0)
        for match in change.heads:
            source = np.flatnonzero(old.head_indices == match.old_index)
            target = np.flatnonzero(new.head_indices == match.new_index)
            if len(match.values):
                self._match_options(match, source, target, is_always_legal)
            elif match.has_same_values:
                self.sources[target] = source
            else:
                self._match_levels(match, source, target)
        self.selection = np.arange(old.action_count)[:, None] == self.sources
        self.weights += self.selection
        self.penalties[self.sources >= 0] = 0

    def convert_indices(self, action_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the new action of each row, and whether the new agent still has that action."""
        converted = np.tile(self._defaults, (len(action_indices), 1))
        for match in self._matches:
            indices = action_indices[:, match.old_index].astype(float)
            if len(match.values):
                indices = match.values[np.rint(indices).astype(int)]
            elif not match.has_same_values:
                indices = _rescale_indices(
                    indices, (self._old, match.old_index), (self._new, match.new_index)
                )
            converted[:, match.new_index] = indices
        clipped = np.clip(converted, 0, self._new.sizes - 1)
        return clipped, (np.abs(clipped - converted) < INDEX_TOLERANCE).all(1)

    def convert_masks(self, action_masks: np.ndarray) -> np.ndarray:
        """An added option is legal in every row, so that the model can try it there."""
        return np.asarray((action_masks[:, self.sources] > 0) | (self.sources < 0))

    def convert_counts(self, counts: np.ndarray) -> np.ndarray:
        """Convert (options, units) `counts`. An added option has none."""
        return np.asarray((np.maximum(self.weights, 0) * (self.penalties == 0)).T @ counts)

    def create_input_map(self) -> AffineMap:
        """Return the map from the model's new action inputs to its old ones."""
        old, new = self._old, self._new
        old_levels = 2 * old.index_in_head / np.maximum(old.sizes - 1, 1)[old.head_indices] - 1
        old_columns, new_columns = _get_input_columns(old), _get_input_columns(new)
        is_old_discrete, is_new_discrete = (
            ~heads.continuous[heads.head_indices] for heads in (old, new)
        )
        matrix = np.zeros((new.encoded_size, old.encoded_size))
        one_hot = self.weights[is_old_discrete][:, is_new_discrete].T
        matrix[: one_hot.shape[0], : one_hot.shape[1]] = one_hot
        # A removed head stands for its mean input.
        offset = np.bincount(
            old_columns, self._frequencies * np.where(is_old_discrete, 1, old_levels)
        )
        for match in self._matches:
            columns = old_columns[old.head_indices == match.old_index]
            offset[columns] = 0
            if not len(match.values):
                (old_low, old_high), (low, high) = map(get_bounds, (match.old_spec, match.new_spec))
                row = new_columns[new.starts[match.new_index]]
                matrix[row, columns[0]] = (high - low) / (old_high - old_low)
                offset[columns[0]] = (low - old_low + high - old_high) / (old_high - old_low)
        return AffineMap(matrix, ACTION_SCALE * offset)

    def _match_options(
        self, match: Match, source: np.ndarray, target: np.ndarray, is_always_legal: np.ndarray
    ) -> None:
        kept = source[match.values >= 0]
        self.sources[target[match.values[match.values >= 0]]] = kept
        added = target[self.sources[target] < 0]
        if is_always_legal[kept].any():
            kept = kept[is_always_legal[kept]]
        else:
            self.maskable_options.append((added, kept))
        frequencies = self._frequencies[kept, None]
        self.weights[np.ix_(kept, added)] = frequencies / frequencies.sum()
        self.penalties[added] = 1

    def _match_levels(self, match: Match, source: np.ndarray, target: np.ndarray) -> None:
        """Interpolate as `compute_action_weights` does. Beyond the old range, use its bound."""
        positions = _rescale_indices(
            np.arange(len(target)), (self._new, match.new_index), (self._old, match.old_index)
        )
        clipped = np.clip(positions, 0, len(source) - 1)
        middle = np.clip(np.rint(clipped), 1, len(source) - 2).astype(int)
        offset = clipped - middle
        self.weights[source[middle], target] = 1 - offset**2
        for side in (-1, 1):
            self.weights[source[middle + side], target] = offset * (offset + side) / 2
        self.penalties[target] = np.abs(positions - clipped).round(6)


def _rescale_indices(
    indices: np.ndarray, source: tuple[ActionHeads, int], target: tuple[ActionHeads, int]
) -> np.ndarray:
    """Convert fractional `indices` between two continuous (heads, head index) pairs."""
    (source_low, source_spacing), (low, spacing) = _get_grid(*source), _get_grid(*target)
    return np.asarray((source_low + source_spacing * indices - low) / spacing)


def _get_grid(heads: ActionHeads, head: int) -> tuple[float, float]:
    """Return the first level and the spacing of a continuous head, as `decode_action` has them."""
    low, high = get_bounds(heads.specs[head])
    return low, (high - low) / (int(heads.sizes[head]) - 1)


def _get_default_index(heads: ActionHeads, head: int) -> float:
    if not heads.continuous[head]:
        return 0.0
    low, spacing = _get_grid(heads, head)
    return float(np.clip(-low / spacing, 0, heads.sizes[head] - 1))


def _get_input_columns(heads: ActionHeads) -> np.ndarray:
    """Return the column of `encode_action` that each option affects."""
    is_discrete = ~heads.continuous[heads.head_indices]
    level_columns = is_discrete.sum() + heads.continuous.cumsum()[heads.head_indices]
    return np.where(is_discrete, is_discrete.cumsum(), level_columns) - 1
