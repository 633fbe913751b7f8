"""Validates recorded episodes, and converts them to the numbers that an agent replays."""

import contextlib
import reprlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from verve_py.inputs.actions import ActionParser
from verve_py.inputs.array_parser import Array
from verve_py.inputs.episode_fields import FLAG_FIELDS, Fields, collect_fields, is_collection
from verve_py.inputs.masks import MaskParser
from verve_py.inputs.observations import ObservationParser
from verve_py.inputs.scalars import parse_bool, parse_dt, parse_number
from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import CompositeSpace, Space


class RecordedStep(NamedTuple):
    """One transition. Observations are flat, with no offsets subtracted."""

    observation: Array
    mask: list[Any] | None
    action: list[float]  # As `ActionParser` returns it.
    reward: float
    dt: float | None
    next_observation: Array
    next_mask: list[Any] | None
    terminated: bool
    ended: bool  # Whether the next step of the list starts a new episode.


class Parsers(NamedTuple):
    observation: ObservationParser
    action: ActionParser
    mask: MaskParser


def parse_episodes(episodes: Any, parsers: Parsers) -> list[RecordedStep]:
    """Return every step of `episodes`, or raise a ValueError that names the episode and step."""
    return [
        step
        for index, fields in enumerate(collect_fields(episodes, parsers.observation))
        for step in _EpisodeParser(fields, parsers, f"Episode {index}").parse_steps()
    ]


class _EpisodeParser:
    """Parses one episode, or a log of several with flags where they end."""

    def __init__(self, fields: Fields, parsers: Parsers, location: str) -> None:
        self._fields, self._parsers, self._location = fields, parsers, location
        for field in ("observations", "actions", "rewards"):
            if field not in fields:
                raise ValueError(f"{location} has no {field}.")
        rewards = fields["rewards"]
        if not is_collection(rewards):
            raise ValueError(
                f"{location}: rewards must have an entry per step, got {reprlib.repr(rewards)}."
            )
        # `zip(*steps)` makes every field a tuple, whereas Minari uses one only for a Tuple space.
        self._has_tuple_columns = isinstance(rewards, tuple)
        self._rewards = self._parse_rows(list(rewards), partial(parse_number, "reward"))
        self._count = len(self._rewards)

    def parse_steps(self) -> list[RecordedStep]:
        count, parser = self._count, self._parsers.action
        actions = self._parse_rows(self._get_rows("actions", parser.space), parser.parse)
        observations, next_observations = self._parse_observations()
        terminated, ended = self._parse_flags(next_observations)
        if len(observations) > count and any(ended[:-1]):
            raise ValueError(
                f"{self._location}, step {ended.index(True)} is ambiguous: its flags end the "
                f"episode before the last step, {count - 1}, so the next observation could be "
                "final or follow a reset. Pass each episode separately."
            )
        masks, next_masks = self._parse_masks(actions, ended)
        durations = self._parse_scalars("dt", parse_dt, repeat=True)
        steps: list[RecordedStep] = []
        for index in range(count):
            successor = next_observations[index]
            if not ended[index] and index + 1 < count:
                successor = observations[index + 1] if successor is None else successor
                ended[index] = not np.array_equal(successor, observations[index + 1])
            if successor is None and not terminated[index]:
                # With no state to bootstrap from, this step only gives the final observation.
                steps[-1:] = [step._replace(ended=True) for step in steps[-1:]]
                continue
            is_last = ended[index] or index + 1 == count
            steps.append(
                RecordedStep(
                    observations[index],
                    masks[index],
                    actions[index],
                    self._rewards[index],
                    durations[index],
                    observations[index] if successor is None else successor,
                    next_masks[index] if is_last else masks[index + 1],
                    terminated[index],
                    is_last,
                )
            )
        return steps

    def _parse_observations(self) -> tuple[list[Array], list[Array | None]]:
        """Return the observations, and each step's next one where it is given separately."""
        parser = self._parsers.observation

        def parse_observation(value: Any) -> Array:
            return np.array(parser.parse_raw(value), np.float64).view(parser.flat_type)

        rows = self._get_rows("observations", parser.space, allows_final=True)
        if len(rows) == self._count and "final_observation" in self._fields:
            rows.append(self._fields["final_observation"])
        observations = self._parse_rows(rows, parse_observation)
        next_rows = self._get_rows("next_observations", parser.space)
        successors = self._parse_rows(next_rows, parse_observation, is_optional=True)
        if len(observations) > self._count > 0:
            successors[-1] = observations[-1]
        return observations, successors

    def _parse_flags(self, next_observations: list[Array | None]) -> tuple[list[bool], list[bool]]:
        """Return whether each step terminated, and whether it ended an episode in any way."""
        terminated, truncated, done = (
            self._parse_scalars(field, partial(parse_bool, field)) for field in FLAG_FIELDS
        )
        if all(flag is None for flag in terminated + done):
            # Only a terminal state needs no observation, so a missing one implies termination.
            has_each = any(value is not None for value in next_observations[:-1])
            done = [
                value is None and (has_each or index + 1 == self._count)
                for index, value in enumerate(next_observations)
            ]
        flags = list(zip(terminated, truncated, done, strict=True))
        is_terminal = [
            bool(is_done and not is_truncated) if is_terminated is None else is_terminated
            for is_terminated, is_truncated, is_done in flags
        ]
        return is_terminal, list(map(any, flags))

    def _parse_masks(
        self, actions: list[list[float]], ended: list[bool]
    ) -> tuple[list[Any], list[Any]]:
        """Return the mask of each step's observation, and that of its next observation if known."""
        field = next(
            (name for name in ("masks", "infos", "next_infos") if name in self._fields), ""
        )
        rows = self._get_mask_rows(field)
        # An info that `env.step` returns describes the next observation, which may be terminal.
        parse_mask = partial(self._parsers.mask.parse, is_last_step=True)
        masks = self._parse_rows(rows, parse_mask, is_optional=True)
        count, unknown = self._count, [None] * (self._count - 1)
        own = masks[:count], [*unknown, masks[count] if len(masks) > count else None]
        pairs = zip(masks, ended[:-1], strict=False)
        shifted = [None, *(None if is_end else mask for mask, is_end in pairs)], masks
        if field == "masks":
            self._parse_rows(rows[:count], self._parsers.mask.parse, is_optional=True)
            if (index := self._find_illegal_step(actions, masks)) is not None:
                action = self._get_rows("actions", self._parsers.action.space)[index]
                raise ValueError(
                    f"{self._location}, step {index}: The mask {reprlib.repr(rows[index])} forbids "
                    f"the action {reprlib.repr(action)}. Each mask belongs to the observation "
                    "before the action."
                )
        elif field == "next_infos":
            return shifted
        elif len(masks) == count and any(mask != masks[0] for mask in masks):
            fitting = [
                pair for pair in (own, shifted) if self._find_illegal_step(actions, pair[0]) is None
            ]
            if len(fitting) == 2 and "next_observations" in self._fields:
                return shifted  # Such a step holds the results of one `env.step`.
            if len(fitting) != 1:
                raise ValueError(
                    f"{self._location} is ambiguous: with one info per action, each action_mask "
                    "could describe the observation before or after it. Include the info of the "
                    "reset, or pass the masks in the field 'masks'."
                )
            return fitting[0]
        return own

    def _get_mask_rows(self, field: str) -> list[Any]:
        space, column = self._parsers.action.space, self._fields.get(field)
        if field == "masks":
            return self._get_rows(field, space, allows_final=True)
        if isinstance(column, Mapping):
            return self._split_column(field, column.get("action_mask"), space, allows_final=True)
        infos = self._get_rows(field, allows_final=True)
        return [info.get("action_mask") if isinstance(info, Mapping) else None for info in infos]

    def _find_illegal_step(self, actions: list[list[float]], masks: list[Any]) -> int | None:
        parser = self._parsers.action
        indices = [i for i, head in enumerate(parser.scalars) if isinstance(head.spec, Discrete)]
        heads = list(zip(indices, self._parsers.mask.starts, strict=True))
        for step_index, (action, mask) in enumerate(zip(actions, masks, strict=False)):
            if mask and not all(mask[start + int(action[index])] for index, start in heads):
                return step_index
        return None

    def _parse_scalars(
        self, field: str, parse: Callable[[Any], Any], *, repeat: bool = False
    ) -> list[Any]:
        """Parse `field`. A single value applies to the last step, or with `repeat` to all."""
        value = self._fields.get(field)
        if is_collection(value):
            rows = self._get_rows(field)
        else:
            rows = [value if repeat or i + 1 == self._count else None for i in range(self._count)]
        return self._parse_rows(rows, parse, is_optional=True)

    def _parse_rows(
        self, rows: list[Any], parse: Callable[[Any], Any], *, is_optional: bool = False
    ) -> list[Any]:
        parsed: list[Any] = []
        try:
            for row in rows:
                parsed.append(None if is_optional and row is None else parse(row))
        except ValueError as error:
            raise ValueError(f"{self._location}, step {len(parsed)}: {error}") from None
        return parsed

    def _get_rows(
        self, field: str, space: Space | None = None, *, allows_final: bool = False
    ) -> list[Any]:
        return self._split_column(field, self._fields.get(field), space, allows_final=allows_final)

    def _split_column(
        self, field: str, column: Any, space: Space | None, *, allows_final: bool
    ) -> list[Any]:
        """Return an entry per step, from a sequence of them or a dict or tuple of sequences."""
        counts = range(self._count, self._count + 1 + allows_final)
        if column is None:
            return [None] * self._count
        parts = space.parts if isinstance(space, CompositeSpace) else ()

        def zip_parts(keys: Any, spaces: dict[Any, Space]) -> list[tuple[Any, ...]]:
            columns = [
                self._split_column(
                    f"{field}[{key!r}]", column[key], spaces.get(key), allows_final=allows_final
                )
                for key in keys
            ]
            if len(set(lengths := list(map(len, columns)))) > 1:
                raise ValueError(
                    f"{self._location}: The parts of {field} must have equal lengths, "
                    f"got {reprlib.repr(dict(zip(keys, lengths, strict=True)))}."
                )
            return list(zip(*columns, strict=True))

        if isinstance(column, Mapping) and column:
            rows = zip_parts(column, {part.name: part for part in parts})
            return [dict(zip(column, row, strict=True)) for row in rows]
        if isinstance(column, tuple) and column:
            matches_space = len(column) == len(parts) and not self._has_tuple_columns
            if matches_space or len(column) not in counts:
                with contextlib.suppress(ValueError):
                    return zip_parts(range(len(column)), dict(enumerate(parts)))
        entries = list(column) if is_collection(column) else None
        if entries is None or len(entries) not in counts:
            actual = reprlib.repr(column) if entries is None else len(entries)
            final_hint = ", or one more for the final observation" if allows_final else ""
            raise ValueError(
                f"{self._location}: {field} must have an entry for each of the {self._count} "
                f"rewards{final_hint}, got {actual}. Each reward follows its action, so none "
                "belongs to the first observation."
            )
        return entries
