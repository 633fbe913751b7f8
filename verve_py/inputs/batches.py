"""Validates the batched arguments of a `Crowd`, which have one row per environment (body).

Arrays take a vectorised fast path. Other input, and input that fails its checks, is parsed row by
row with the single agent's parsers, so the rules and the error messages are the same.
"""

from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from verve_py.inputs.actions import ActionParser
from verve_py.inputs.array_parser import Array, ObservationValidator, to_numeric_array, try_flatten
from verve_py.inputs.masks import MaskParser
from verve_py.inputs.observations import ObservationParser
from verve_py.inputs.scalars import FLOAT32_MAX, parse_bool, parse_dt, parse_number
from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import CompositeSpace, ScalarSpace, Space


class BatchParser:
    """Parses batches of `size` rows. Only the rows where `active` is True have to be valid.

    With `skips_invalid_rows`, an invalid row raises no error. Its number is then 0, its flag False,
    its observation NaN, and its mask allows every action.
    """

    def __init__(
        self,
        size: int,
        observation_parser: ObservationParser,
        mask_parser: MaskParser,
        *,
        skips_invalid_rows: bool = False,
    ) -> None:
        self.size, self._skips_invalid_rows = size, skips_invalid_rows
        self._observation_parser, self._mask_parser = observation_parser, mask_parser
        self._validator = ObservationValidator(observation_parser)

    def parse_flags(self, field: str, values: Any, active: Array | None = None) -> Array:
        array = to_numeric_array(values)
        if array is not None and array.dtype == bool and array.shape in ((), (self.size,)):
            return array if array.ndim else np.full(self.size, array)
        active = np.ones(self.size, bool) if active is None else active
        flags = self._parse_elementwise(field, values, active, lambda flag: parse_bool(field, flag))
        return flags.astype(bool)

    def parse_rewards(self, values: Any, active: Array) -> Array:
        return self._parse_numbers(
            "rewards", values, active, -FLOAT32_MAX, lambda value: parse_number("reward", value)
        )

    def parse_dt(self, values: Any, active: Array) -> Array:
        return self._parse_numbers("dt", values, active, 0, parse_dt)

    def parse_observations(self, field: str, batch: Any, active: Array) -> Array:
        """Return an array of shape (size, sensors), with no offsets subtracted."""
        parser = self._observation_parser
        shape = (self.size, len(parser.sensors))
        values = None if parser.has_entities else self._try_flatten(parser.space, batch, shape)
        if values is not None and self._validator.is_valid(values[active]):
            return np.where(active[:, None], values, np.float64(0))
        rows, values = self._split_rows(field, batch, parser.space), np.zeros(shape)
        values[active] = np.nan
        for index, row in self._parse_rows(rows, active, lambda row, _: parser.parse_raw(row)):
            values[index] = row
        return values

    def parse_actions(self, field: str, batch: Any, active: Array, parser: ActionParser) -> Array:
        """Return an array of shape (size, heads), whose rows are as `parser.parse` returns them."""
        shape = (self.size, len(parser.scalars))
        values = self._try_flatten(parser.space, batch, shape)
        if values is not None:
            low, high, is_discrete = np.array(list(map(_describe_head, parser.scalars))).T
            rows = values[active]
            if ((low <= rows) & (rows <= high)).all() and not (rows % 1 * is_discrete).any():
                return np.where(active[:, None], values - low * is_discrete, np.float64(0))
        rows, values = self._split_rows(field, batch, parser.space), np.zeros(shape)
        for index, row in self._parse_rows(rows, active, lambda row, _: parser.parse(row)):
            values[index] = row
        return values

    def find_present_rows(self, batch: Any) -> Array:
        """Return which rows of `batch` are not None, without validating them."""
        if isinstance(batch, np.ndarray) and batch.dtype == object:
            batch = batch.tolist()
        if isinstance(batch, list) and len(batch) == self.size:
            return np.array([row is not None for row in batch])
        return np.full(self.size, batch is not None)

    def update_offsets(self, observations: Array, active: Array, *, learning: bool) -> Array | None:
        """Update the offsets, which all rows share. Return them, or None if all are zero."""
        parser = self._observation_parser
        if learning and parser.has_provisional_offsets and active.any():
            rows = observations[active]
            nearest_zero = np.take_along_axis(rows, np.abs(rows).argmin(axis=0)[None], axis=0)
            parser.update_offsets(nearest_zero[0].tolist())
        return np.array(parser.offsets.values) if any(parser.offsets.values) else None

    def parse_masks(self, batch: Any, active: Array, is_last_step: Array) -> Array:
        """Return the action masks as a boolean array of shape (size, mask size)."""
        parser = self._mask_parser
        shape, array = (self.size, parser.size), to_numeric_array(batch)
        if array is not None and array.shape == shape and array.size:
            masks: Array = array == 1
            has_legal_action = np.logical_or.reduceat(masks, parser.starts, axis=1)
            if (masks | (array == 0)).all() and has_legal_action.all():
                return masks

        def parse_row(mask: Any, index: int) -> Any:
            return True if mask is None else parser.parse(mask, is_last_step=is_last_step[index])

        masks, rows = np.ones(shape, bool), self._split_mask(batch, parser.space)
        for index, flags in self._parse_rows(rows, active, parse_row):
            masks[index] = flags
        return masks

    def _split_mask(self, batch: Any, space: Space | None) -> Any:
        """Return a mask per row, from a sequence of them or a dict or tuple of batched masks."""
        parts = space.parts if isinstance(space, CompositeSpace) else ()
        if isinstance(batch, Mapping) and batch:
            parts_by_name = {part.name: part for part in parts}
            columns = [self._split_mask(batch[key], parts_by_name.get(key)) for key in batch]
            return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]
        if not isinstance(batch, tuple) or not batch:
            return self._split_rows("mask", batch)
        if isinstance(space, CompositeSpace) and not space.is_dict and len(batch) == len(parts):
            return list(zip(*map(self._split_mask, batch, parts), strict=True))
        # An unbatched mask of a head has one axis, so two axes mean that it is batched.
        leaves = jax.tree.leaves(batch)
        if leaves and all(np.ndim(leaf) == 2 and len(leaf) == self.size for leaf in leaves):
            return [jax.tree.map(itemgetter(index), batch) for index in range(self.size)]
        return self._split_rows("mask", batch)

    def _try_flatten(self, space: Space, batch: Any, shape: tuple[int, int]) -> Array | None:
        array = to_numeric_array(batch) if isinstance(batch, np.ndarray | list) else None
        if array is not None and shape in (array.shape, (*array.shape, 1)):
            return array.reshape(shape)
        return try_flatten(space, batch, (self.size,))

    def _parse_numbers(
        self, field: str, values: Any, active: Array, minimum: float, parse: Callable[[Any], float]
    ) -> Array:
        array = to_numeric_array(values)
        if array is not None and array.shape in ((), (self.size,)):
            array = np.where(active, array, np.float64(0))
            if minimum <= array.min() and array.max() <= FLOAT32_MAX:
                return array
        return self._parse_elementwise(field, values, active, parse)

    def _parse_elementwise(
        self, field: str, values: Any, active: Array, parse: Callable[[Any], Any]
    ) -> Array:
        is_scalar = np.isscalar(values) or values is None or getattr(values, "ndim", None) == 0
        rows = [values] * self.size if is_scalar else self._split_rows(field, values)
        result = np.zeros(self.size)
        for index, value in self._parse_rows(rows, active, lambda value, _: parse(value)):
            result[index] = value
        return result

    def _split_rows(self, field: str, batch: Any, space: Space | None = None) -> Any:
        """Return a value per row, from a sequence of them or a dict or tuple of batched arrays."""
        if batch is None:
            return [None] * self.size
        parts = space.parts if isinstance(space, CompositeSpace) else ()
        if isinstance(batch, Mapping) and batch:
            parts_by_name = {part.name: part for part in parts}
            columns = [
                self._split_rows(f"{field}[{key!r}]", batch[key], parts_by_name.get(key))
                for key in batch
            ]
            return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]
        if isinstance(batch, tuple) and 0 < len(batch) == len(parts) and parts[0].name is None:
            columns = [
                self._split_rows(f"{field}[{index}]", batch[index], part)
                for index, part in enumerate(parts)
            ]
            return list(zip(*columns, strict=True))
        is_sized = hasattr(batch, "__len__") and getattr(batch, "ndim", None) != 0
        row_count = len(batch) if is_sized else None
        if row_count != self.size or isinstance(batch, str):
            actual = f"it has {row_count}" if row_count is not None else f"got {batch!r:.60}"
            raise ValueError(
                f"{field} must have an entry for each of {self.size} bodies; {actual}."
            )
        return batch

    def _parse_rows(
        self, rows: Any, active: Array, parse: Callable[[Any, int], Any]
    ) -> Iterator[tuple[int, Any]]:
        for index in np.flatnonzero(active).tolist():
            try:
                yield index, parse(rows[index], index)
            except ValueError as error:
                if not self._skips_invalid_rows:
                    raise ValueError(f"Body {index}: {error}") from None


def _describe_head(head: ScalarSpace) -> tuple[Any, Any, bool]:
    """Return (lowest value, highest value, whether the head is discrete)."""
    if isinstance(head.spec, Discrete):
        return head.start, head.start + head.spec.size - 1, True
    return head.spec.low, head.spec.high, False
