"""The arrays of an `Agent` in format 1. These names, shapes and constants must never change."""

import math
from typing import Any

import numpy as np

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.record_codec import RecordCodec, describe_bools, describe_floats, describe_ints
from verve_py.features.tabular import TabularFeatures
from verve_py.runtime.algorithm import check_bounds
from verve_py.runtime.packing import NamedArrays

Template = dict[str, Any]  # A shape and dtype for each name.

HIDDEN_WIDTH = 64
OUTCOME_COUNT = 4
_TRACE_LENGTH = 12
_MAX_RECALLED_ACTIONS = 32
_RING_CAPACITIES = (2048, 6144, 256)  # Recent, novel and high-error transitions.
_MAX_MEMORY_BYTES = 6_000_000


def describe_state(blueprint: Blueprint) -> Template:
    axis_count, unit_count = len(blueprint.encoder), blueprint.features.size
    options, width = blueprint.heads.action_count, blueprint.encoder.continuous_count
    template = {
        **_describe_fields(
            "brain.ranges.lower.", "outer inner touches", describe_floats(axis_count)
        ),
        **_describe_fields(
            "brain.ranges.upper.", "outer inner touches", describe_floats(axis_count)
        ),
        "brain.ranges.last": describe_floats(axis_count),
        "brain.weights.values": describe_floats(2, unit_count),
        "brain.weights.preferences": describe_floats(options, unit_count),
        **_describe_fields(
            "brain.", "gauge.largest gauge.doubted period surprise stake", describe_floats()
        ),
        **_describe_fields(
            "brain.rewards.", "typical endings mortality silence", describe_floats()
        ),
        **_describe_fields("brain.rewards.", "usual_final usual_ongoing", describe_floats()),
        **_describe_fields("brain.rewards.ongoing.", "lowest highest", describe_floats()),
        **_describe_fields("brain.rewards.final.", "lowest highest", describe_floats()),
        "brain.age": describe_ints(),
        **{f"body.{name}": leaf for name, leaf in _describe_episode(blueprint).items()},
        "key": np.zeros((), np.uint32),
        **_describe_fields("stats.", "td_error value uncertainty curiosity", describe_floats()),
        **_describe_fields("stats.", "plan_length model_error", describe_floats()),
        **_describe_fields("stats.", "units steps episodes", describe_ints()),
    }
    if isinstance(blueprint.features, TabularFeatures):
        template["brain.units"] = describe_floats(unit_count)
    else:
        template |= {
            "brain.units.centres": describe_floats(axis_count, unit_count),
            "brain.units.slopes": describe_floats(width, width),
            **_describe_fields("brain.units.", "gap visits", describe_floats(unit_count)),
            **_describe_fields("brain.units.", "age recurrence", describe_floats()),
            **_describe_fields("brain.units.", "taken new_starts", describe_ints()),
        }
    if blueprint.uses_curiosity:
        template["brain.weights.tries"] = describe_floats(options, unit_count)
    if blueprint.uses_model:
        template |= {
            f"brain.model.{name}": leaf for name, leaf in _describe_model(blueprint).items()
        }
    return template


def describe_crowd_state(blueprint: Blueprint, slot_count: int) -> Template:
    slots = {
        f"slots.{name}": np.empty((slot_count, *leaf.shape), leaf.dtype)
        for name, leaf in _describe_episode(blueprint).items()
    }
    return {**slots, "first": describe_ints()}


def check_state(blueprint: Blueprint, old: NamedArrays) -> None:
    """Validate the values that the conversion relies on, or would hide from later validation."""
    check_bounds("the span of brain.ranges", get_sensor_ranges(old)[1], 0)
    check_bounds("brain.age", old["brain.age"], 0)
    check_bounds("brain.rewards.endings", old["brain.rewards.endings"], 0)
    check_bounds("a visit count", get_visit_counts(old), 0)
    if not isinstance(blueprint.features, TabularFeatures):
        check_bounds("brain.units.taken", old["brain.units.taken"], 0, blueprint.features.size)
        check_bounds("brain.units.age", old["brain.units.age"], 0)
        check_bounds("brain.units.slopes", old["brain.units.slopes"].diagonal(), 0)
    if blueprint.uses_model:
        capacities = get_ring_capacities(blueprint)
        check_bounds("memory.cursor", old["brain.model.memory.cursor"], 0, capacities - 1)
        check_bounds("memory.filled", old["brain.model.memory.filled"], 0, capacities)
        check_bounds("attention.weight", old["brain.model.attention.weight"], 0.01, 1.01)


def get_sensor_ranges(old: NamedArrays) -> tuple[np.ndarray, np.ndarray]:
    """Return the midpoint and the span of each dimension."""
    low, high = -old["brain.ranges.lower.outer"], old["brain.ranges.upper.outer"]
    return (low + high) / 2, high - low


def get_visit_counts(old: NamedArrays) -> np.ndarray:
    return old["brain.units" if "brain.units" in old else "brain.units.visits"]


def get_max_reward(old: NamedArrays, kind: str) -> np.ndarray:
    """Return the largest absolute reward of `kind`: "ongoing" (non-terminal) or "final"."""
    prefix = f"brain.rewards.{kind}"
    return np.asarray(np.maximum(-old[f"{prefix}.lowest"], old[f"{prefix}.highest"]))


def get_ring_capacities(blueprint: Blueprint) -> np.ndarray:
    row_bytes = 4 * sum(get_transition_columns(blueprint).values())
    fraction = min(_MAX_MEMORY_BYTES / (row_bytes * sum(_RING_CAPACITIES)), 1)
    return np.array([math.ceil(rows * fraction) for rows in _RING_CAPACITIES])


def get_transition_columns(blueprint: Blueprint) -> dict[str, int]:
    """Return the column widths of a replay row. `number` is the step at which it was recorded."""
    axis_count, options = len(blueprint.encoder), blueprint.heads.action_count
    return {
        **{"point": axis_count, "legal": options, "choice": len(blueprint.heads), "reward": 1},
        **{"next_point": axis_count, "next_legal": options},
        **{"terminated": 1, "seconds": 1, "number": 1},
    }


def get_outcome_columns(blueprint: Blueprint) -> dict[str, int]:
    axis_count, options = len(blueprint.encoder), blueprint.heads.action_count
    return {"point": axis_count, "legal": options, "unit": 1, "reward": 1, "terminated": 1}


def get_entry_columns(blueprint: Blueprint) -> dict[str, int]:
    """Return the column widths of the tabular model, which has a row per unit and joint action."""
    outcomes = OUTCOME_COUNT * sum(get_outcome_columns(blueprint).values())
    return {"outcomes": outcomes, "counts": OUTCOME_COUNT, "strays": 1, "last": 1, "run": 1}


def get_output_columns(blueprint: Blueprint) -> dict[str, int]:
    """Return the column widths of the dynamics network's outputs."""
    encoder = blueprint.encoder
    return {
        **{
            "change": encoder.input_count,
            "reward": 1,
            "ending": 1,
            "forbidden": blueprint.heads.action_count,
        },
        **{"event": 1, "jumps": 1, "event_change": encoder.input_count},
        **{"event_spread": encoder.continuous_count, "event_reward": 1, "final_reward": 1},
    }


def split_columns(rows: np.ndarray, columns: dict[str, int]) -> NamedArrays:
    """Split the last axis of `rows` into fields. Any padding after them is dropped."""
    parts = np.split(rows, np.cumsum(list(columns.values())), axis=-1)
    return dict(zip(columns, parts[:-1], strict=True))


def get_parameter_codec(blueprint: Blueprint) -> RecordCodec[Any]:
    input_size = blueprint.encoder.input_count + blueprint.heads.encoded_size + 2
    output_size = 8 * math.ceil(sum(get_output_columns(blueprint).values()) / 8)

    def describe_layer(inputs: int, outputs: int) -> Template:
        return {"kernel": describe_floats(inputs, outputs), "bias": describe_floats(outputs)}

    return RecordCodec(
        {
            "first": describe_layer(input_size, HIDDEN_WIDTH),
            "second": describe_layer(HIDDEN_WIDTH, HIDDEN_WIDTH),
            "last": describe_layer(HIDDEN_WIDTH, output_size),
            "direct": {"kernel": describe_floats(input_size, output_size)},
        }
    )


def _describe_episode(blueprint: Blueprint) -> Template:
    options = blueprint.heads.action_count
    template = {
        "situation.point": describe_floats(len(blueprint.encoder)),
        "situation.legal": describe_bools(options),
        "choice": describe_floats(len(blueprint.heads)),
        "in_episode": describe_bools(),
        **_describe_fields("", "reward seconds", describe_floats()),
        **_describe_fields("", "unit decisions", describe_ints()),
    }
    for name, output_count in (("traces.critic", 1), ("traces.actor", options)):
        if isinstance(blueprint.features, TabularFeatures):
            template[f"{name}.units"] = describe_ints(_TRACE_LENGTH)
            template[f"{name}.credit"] = describe_floats(output_count, _TRACE_LENGTH)
        else:
            template[name] = describe_floats(output_count, blueprint.features.size)
    return template


def _describe_model(blueprint: Blueprint) -> Template:
    heads, per_axis = blueprint.heads, describe_floats(blueprint.encoder.continuous_count)
    parameters = describe_floats(get_parameter_codec(blueprint).width)
    row_count = int(get_ring_capacities(blueprint).sum())
    template = {
        **_describe_fields("dynamics.", "parameters optimiser.mu optimiser.nu", parameters),
        "dynamics.optimiser.count": describe_ints(),
        **_describe_fields("dynamics.", "reward_size usual_reward_size", describe_floats()),
        "memory.table": describe_floats(row_count, sum(get_transition_columns(blueprint).values())),
        **_describe_fields("memory.", "cursor filled", describe_ints(len(_RING_CAPACITIES))),
        **_describe_fields("attention.", "weight miss harm", per_axis),
        **_describe_fields("", "dynamics.change_size cue", per_axis),
        **_describe_fields("watch.", "usual_log_errors evidence", describe_floats(2)),
        **_describe_fields("", "watch.era error", describe_floats()),
    }
    if not heads.continuous.any() and heads.joint_action_count <= _MAX_RECALLED_ACTIONS:
        entry_count = blueprint.features.size * heads.joint_action_count
        template["recall.table"] = describe_floats(
            entry_count, sum(get_entry_columns(blueprint).values())
        )
        template["recall.randomness"] = describe_floats()
    return template


def _describe_fields(prefix: str, names: str, leaf: Any) -> Template:
    return {prefix + name: leaf for name in names.split()}
