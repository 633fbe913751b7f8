"""Builds the tree of regions for a user's initial rules."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.inputs.scalars import parse_number
from verve_py.revision.config import StaticConfig
from verve_py.revision.regions import Split
from verve_py.revision.rule import Rule
from verve_py.revision.rule_set import FloatArray, LabelMap
from verve_py.revision.state import State
from verve_py.spaces.specs import Continuous, Discrete


class _Box(NamedTuple):
    """The observations in (low, high], with the sensors' offsets subtracted."""

    low: FloatArray
    high: FloatArray


def insert_rules(
    config: StaticConfig, labels: LabelMap, state: State, rules: Iterable[Rule]
) -> Any:
    """Return a new agent's `state` with leaves that lie wholly inside or outside each rule."""
    if not isinstance(rules, Iterable):
        raise ValueError(f"rules must be a list of Rule, got {rules!r:.80}.")
    boxes, weights = _parse_rules(config, labels, list(rules))
    splits, table = np.array(state.regions.splits), np.array(state.regions.rules)
    unbounded = np.full(len(config.sensors), np.inf)
    queue = deque([(0, _Box(-unbounded, unbounded), np.arange(len(weights)), 0.0)])
    region_count = 1
    while queue:
        region, (low, high), intersecting, parent_values = queue.popleft()
        lows, highs = boxes.low[intersecting], boxes.high[intersecting]
        inner_edges = np.where([lows > low, highs < high], [lows, highs], np.nan)
        covers = np.isnan(inner_edges).all(axis=(0, 2))
        table[region, 0] = values = parent_values + weights[intersecting[covers]].sum(axis=0)
        if covers.all():
            continue
        if region_count + 2 > config.region_capacity:
            raise ValueError(
                f"These rules need more than the capacity of {config.region_capacity:,} regions. "
                "Rules on different sensors multiply: give fewer, or raise capacity."
            )
        sensor, threshold = _select_split(inner_edges[:, ~covers])
        splits[region] = Split(region_count, sensor, threshold, 0)  # type: ignore[arg-type]
        is_split_sensor = np.arange(len(low)) == sensor
        for child, intersects in (
            (_Box(low, np.where(is_split_sensor, threshold, high)), lows[:, sensor] < threshold),
            (_Box(np.where(is_split_sensor, threshold, low), high), highs[:, sensor] > threshold),
        ):
            queue.append((region_count, child, intersecting[intersects & ~covers], values))
            region_count += 1
    regions: Any = state.regions
    stats: Any = state.stats
    return state._replace(
        regions=regions._replace(splits=splits, rules=table, size=np.int32(region_count)),
        stats=stats._replace(rules=np.int32(region_count * config.heads.action_count)),
    )


def _select_split(inner_edges: FloatArray) -> tuple[int, float]:
    """Return the (sensor, threshold) that leaves the fewest rules unresolved, the most balanced.

    `inner_edges` is (2, rules, sensors): each rule's low and high edges inside a region, or NaN.
    """
    is_edge, candidates = ~np.isnan(inner_edges), []
    has_one_edge = is_edge.sum(axis=(0, 2)) == 1
    for sensor in np.flatnonzero(is_edge.any(axis=(0, 1))).tolist():
        edges = inner_edges[..., sensor]
        thresholds = np.unique(edges[is_edge[..., sensor]])
        # A rule with one edge is resolved on both sides of it.
        low, high = np.where(has_one_edge, np.fmax(*edges), edges)
        left_counts = np.searchsorted(np.sort(np.nan_to_num(low, nan=-np.inf)), thresholds)
        sorted_highs = np.sort(np.nan_to_num(high, nan=np.inf))
        right_counts = len(high) - np.searchsorted(sorted_highs, thresholds, side="right")
        costs = left_counts + right_counts
        best = np.lexsort((abs(left_counts - right_counts), costs))[0]
        candidates.append((costs[best], sensor, thresholds[best].item()))
    return min(candidates)[1:]


def _parse_rules(
    config: StaticConfig, labels: LabelMap, rules: list[Rule]
) -> tuple[_Box, FloatArray]:
    high = np.full((len(rules), len(config.sensors)), np.inf)
    low, weights = -high, np.zeros((len(rules), *config.heads.shape))
    for index, rule in enumerate(rules):
        try:
            if not (isinstance(rule, Rule) and isinstance(rule.when, Mapping)):
                raise ValueError(f"It must be a Rule with a dict of conditions, got {rule!r:.80}.")
            for name, condition in rule.when.items():
                sensor = labels.get_sensor_index(name)
                low[index, sensor], high[index, sensor] = _parse_condition(labels, name, condition)
            weight = parse_number("weight", rule.weight)
            if abs(weight) > MAX_MAGNITUDE:
                raise ValueError(f"weight must lie within ±{MAX_MAGNITUDE:g}, got {weight:g}.")
            weights[index][_parse_action(labels, rule.action)] = weight
        except ValueError as error:
            raise ValueError(f"rules[{index}]: {error}") from None
    return _Box(low, high), weights


def _parse_condition(labels: LabelMap, name: str, condition: Any) -> tuple[float, float]:
    spec, offset = labels.sensors[name], labels.offsets[name]
    is_pair = isinstance(condition, tuple | list) and len(condition) == 2
    if isinstance(spec, Continuous) and not is_pair:
        raise ValueError(f"Sensor {name!r} is continuous, so give (low, high), got {condition!r}.")

    def parse_bound(bound: Any, infinity: float) -> float:
        is_open = is_pair and bound in (None, infinity)
        return infinity if is_open else parse_number(f"Sensor {name!r}", bound) - offset

    low, high = map(parse_bound, condition if is_pair else [condition] * 2, (-np.inf, np.inf))
    if isinstance(spec, Discrete):
        if any(end % 1 or not 0 <= end < spec.size for end in (low, high) if math.isfinite(end)):
            raise ValueError(
                f"Sensor {name!r} takes integers from {offset:.0f} to "
                f"{offset + spec.size - 1:.0f}, got {condition!r}."
            )
        low, high = low - 1 if low > 0 else -np.inf, high if high < spec.size - 1 else np.inf
    low, high = np.array([low, high], np.float32).tolist()
    if low >= high:
        raise ValueError(f"No value of {name!r} lies in {condition!r}.")
    return low, high


def _parse_action(labels: LabelMap, action: Any) -> tuple[int, int | slice]:
    """Return the index of a rule's `action` in the grid of (heads, actions)."""
    heads = list(labels.actions)
    if action is None:
        return 0, slice(len(labels.actions[heads[0]]))
    if not isinstance(action, Mapping) and len(heads) == 1:
        action = {heads[0]: action}
    if not (isinstance(action, Mapping) and len(action) == 1 and next(iter(action)) in heads):
        raise ValueError(f"action must be {{head: option}} for one of {heads}, got {action!r}.")
    ((head, given),) = action.items()
    candidates = labels.actions[head]
    for index, candidate in enumerate(candidates):
        if _is_same_action(given, candidate):
            return heads.index(head), index
    raise ValueError(f"{head!r} has no option {given!r}. It has {candidates[:20]}.")


def _is_same_action(given: Any, candidate: Any) -> bool:
    if isinstance(candidate, float) and isinstance(given, float | np.floating):
        return math.isclose(candidate, given, rel_tol=1e-3, abs_tol=1e-9)  # As `explain` rounds.
    return np.array_equal(candidate, given)
