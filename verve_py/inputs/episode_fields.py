"""Finds the fields of recorded episodes, in dicts, objects, lists of steps and tuples."""

import difflib
import functools
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from verve_py.inputs.values import ValueParser

# An episode's values by field. A field that was not recorded is absent.
Fields: TypeAlias = dict[str, Any]

# The accepted names of each field, in order of precedence.
_FIELD_NAMES = {
    "observations": ("observations", "observation", "obs", "states", "state"),
    "actions": ("actions", "action", "acts"),
    "rewards": ("rewards", "reward", "rews"),
    "next_observations": (
        *("next_observations", "next_observation", "next_obs"),
        *("next_states", "next_state"),
    ),
    "final_observation": ("final_observation", "final_obs"),
    "terminated": ("terminations", "terminated", "terminateds", "terminals", "terminal"),
    "truncated": ("truncations", "truncated", "truncateds", "timeouts"),
    "done": ("dones", "done"),
    "masks": ("masks", "mask", "action_masks", "action_mask"),
    "dt": ("dt", "dts"),
    "infos": ("infos", "info"),
}
_ALL_NAMES = [name for names in _FIELD_NAMES.values() for name in names]
FLAG_FIELDS = ("terminated", "truncated", "done")
_MISSPELLING_SIMILARITY = 0.85

# The orders in which a step tuple may continue after its observation and action.
_TUPLE_LAYOUTS = [
    ("observations", "actions", *layout.split())
    for layout in (
        "rewards",
        "rewards next_observations",
        "rewards done",
        "next_observations rewards",
        "rewards next_observations done",
        "rewards terminated truncated",
        "rewards done next_observations",
        "next_observations rewards done",
        "rewards next_observations terminated truncated",
        "rewards terminated truncated next_observations",
        "rewards terminated truncated next_infos",
        "next_observations rewards terminated truncated",
        "rewards next_observations terminated truncated next_infos",
        "next_observations rewards terminated truncated next_infos",
    )
]


def collect_fields(episodes: Any, observation_parser: ValueParser) -> list[Fields]:
    """Return the fields of each of `episodes`, which may also be a single episode."""
    if isinstance(episodes, Mapping) or _has_fields(episodes):
        episodes = [episodes]
    if not is_collection(episodes):
        raise ValueError(
            "episodes must be an iterable of episodes, such as a list or the result of "
            f"minari.load_dataset, got {reprlib.repr(episodes)}."
        )
    # A generator may reuse its list, and `groupby` empties each group when it yields the next.
    episodes = [list(item) if isinstance(item, list | Iterator) else item for item in episodes]
    if episodes and _is_step(episodes[0]):
        episodes = [episodes]
    contents = [_read_episode(item, f"Episode {index}") for index, item in enumerate(episodes)]
    step_lists = [content for content in contents if isinstance(content, list)]

    @functools.cache
    def get_layout(length: int) -> tuple[str, ...]:
        return _infer_layout(length, step_lists, observation_parser)

    return [
        _transpose_steps(content, get_layout, f"Episode {index}")
        if isinstance(content, list)
        else content
        for index, content in enumerate(contents)
    ]


def is_collection(value: Any) -> bool:
    """Return whether `value` is an iterable of entries, rather than a scalar, text or a dict."""
    is_ordered = not isinstance(value, str | bytes | Mapping | set | frozenset)
    return is_ordered and isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0


def _has_fields(value: Any) -> bool:
    return type(value) not in (list, tuple) and any(
        hasattr(value, name) for name in _FIELD_NAMES["observations"]
    )


def _is_step(value: Any) -> bool:
    """Return whether `value` is one step: unlike an episode, it has a scalar reward."""
    if isinstance(value, Mapping):
        return isinstance(value.get("reward"), Real)
    if _has_fields(value):
        return isinstance(getattr(value, "reward", None), Real)
    return isinstance(value, list | tuple) and any(isinstance(item, Real) for item in value[2:4])


def _read_episode(episode: Any, location: str) -> Fields | list[Any]:
    """Return the fields of `episode`, or else its steps, each as fields or as a tuple."""
    if isinstance(episode, Mapping) or _has_fields(episode):
        return _read_fields(episode, location)
    if not is_collection(episode):
        raise ValueError(
            f"{location} must be a list of steps, or a dict or object with observations, actions "
            f"and rewards, got {reprlib.repr(episode)}."
        )
    is_short_tuple = isinstance(episode, tuple) and 3 <= len(episode) <= 6
    if is_short_tuple and all(isinstance(item, list | np.ndarray) for item in episode[:3]):
        raise ValueError(
            f"{location} is ambiguous: a tuple of {len(episode)} sequences could hold steps or "
            "fields. Pass a list of steps, or a dict with observations, actions and rewards."
        )
    return [_read_step(step, f"{location}, step {index}") for index, step in enumerate(episode)]


def _read_step(step: Any, location: str) -> Fields | tuple[Any, ...]:
    if isinstance(step, Mapping) or _has_fields(step):
        return _read_fields(step, location)
    if not is_collection(step):
        raise ValueError(
            f"{location} must be a dict or a tuple such as (obs, action, reward), "
            f"got {reprlib.repr(step)}."
        )
    values = tuple(step)
    if values and all(value is None for value in values[1:]):
        return {"observations": values[0]}
    if all(len(layout) != len(values) for layout in _TUPLE_LAYOUTS):
        raise ValueError(
            f"{location} must hold 3 to 7 values, such as (obs, action, reward) or (obs, action, "
            f"reward, next_obs, terminated, truncated), got {reprlib.repr(step)}."
        )
    return values


def _read_fields(record: Any, location: str) -> Fields:
    if not isinstance(record, Mapping):
        record = {name: getattr(record, name) for name in _ALL_NAMES if hasattr(record, name)}
    try:
        keys = _match_keys(tuple(key for key in record if isinstance(key, str)))
    except ValueError as error:
        raise ValueError(f"{location}: {error}") from None
    return {field: value for field, key in keys.items() if (value := record[key]) is not None}


@functools.lru_cache(maxsize=64)
def _match_keys(keys: tuple[str, ...]) -> dict[str, str]:
    """Return the key of each field among `keys`. Other keys are ignored, unless misspelt."""
    matches: dict[str, str] = {}
    unknown_keys = [key for key in keys if key not in _ALL_NAMES]
    for field, names in _FIELD_NAMES.items():
        if present := [name for name in names if name in keys]:
            matches[field] = present[0]
            continue
        for key in unknown_keys:
            if similar := difflib.get_close_matches(key.lower(), names, 1, _MISSPELLING_SIMILARITY):
                raise ValueError(f"The field {key!r} is unknown. Did you mean {similar[0]!r}?")
    if "observations" not in matches:
        raise ValueError(f"No field is named 'observations' or 'obs' in {reprlib.repr(keys)}.")
    return matches


def _transpose_steps(
    steps: list[Any], get_layout: Callable[[int], tuple[str, ...]], location: str
) -> Fields:
    """Return one list per field, with None where a step lacks the field."""
    records = []
    for index, step in enumerate(steps):
        try:
            is_tuple = isinstance(step, tuple)
            records.append(
                dict(zip(get_layout(len(step)), step, strict=True)) if is_tuple else step
            )
        except ValueError as error:
            raise ValueError(f"{location}, step {index}: {error}") from None
    # A last step with no action holds the final observation.
    missing = [index for index, record in enumerate(records) if record.get("actions") is None]
    if missing and missing[0] < len(records) - 1:
        raise ValueError(f"{location}, step {missing[0]} has no action.")
    final = records.pop() if missing else {}
    if final.get("rewards") is not None:
        raise ValueError(
            f"{location}, step {len(records)} is ambiguous: it has the reward "
            f"{reprlib.repr(final['rewards'])} but no action, so each reward may belong to the "
            "previous step, as in update. Store each reward with the action that earned it."
        )
    names = {"observations", "actions", "rewards"}.union(*records, final) - {"final_observation"}
    fields = {name: [record.get(name) for record in records] for name in names}
    if records and "final_observation" in records[-1]:
        return fields | {"final_observation": records[-1]["final_observation"]}
    for name in names.intersection(("observations", "masks", "infos")) if final else ():
        fields[name].append(final.get(name))
    for name in final.keys() & FLAG_FIELDS if records else ():
        fields[name][-1] = fields[name][-1] or final[name]
    return fields


def _infer_layout(
    length: int, step_lists: Sequence[list[Any]], parser: ValueParser
) -> tuple[str, ...]:
    """Return the layout that best fits all the step tuples of `length`."""
    layouts = [layout for layout in _TUPLE_LAYOUTS if len(layout) == length]
    if len(layouts) == 1:
        return layouts[0]
    episodes = [
        [step for step in steps if isinstance(step, tuple) and len(step) == length]
        for steps in step_lists
    ]
    scores = {layout: _count_mismatches(layout, episodes, parser) for layout in layouts}
    best, second, *_ = sorted(layouts, key=scores.__getitem__)
    # If no layout is valid, validation with the best one names the invalid value.
    if scores[best] == scores[second] and scores[best][0] == 0:
        raise ValueError(
            f"The tuples are ambiguous, since their values fit both ({', '.join(best)}) and "
            f"({', '.join(second)}). Pass dicts or named tuples."
        )
    return best


def _count_mismatches(
    layout: tuple[str, ...], episodes: Sequence[list[tuple[Any, ...]]], parser: ValueParser
) -> tuple[int, int]:
    """Return the number of values that are invalid in `layout`, and of those that are unlikely."""
    invalid_count = unlikely_count = 0
    for steps in episodes:
        for step, next_step in zip(steps, [*steps[1:], None], strict=False):
            for field, value in zip(layout[2:], step[2:], strict=True):
                is_bool = isinstance(value, bool | np.bool_)
                is_number = is_bool or isinstance(value, Real) or getattr(value, "ndim", 1) == 0
                if field == "rewards":
                    invalid_count += not is_number
                    unlikely_count += is_bool
                elif field in FLAG_FIELDS:
                    invalid_count += not (is_number and value in (0, 1))
                    unlikely_count += not is_bool
                elif field == "next_infos":
                    invalid_count += not (value is None or isinstance(value, Mapping))
                elif value is not None:
                    parsed = _try_parse(parser, value)
                    invalid_count += parsed is None
                    unlikely_count += type(value) is not type(step[0])
                    if next_step is not None:
                        unlikely_count += parsed != _try_parse(parser, next_step[0])
    return invalid_count, unlikely_count


def _try_parse(parser: ValueParser, value: Any) -> list[float] | None:
    try:
        return list(parser.parse_raw(value))
    except ValueError:
        return None
