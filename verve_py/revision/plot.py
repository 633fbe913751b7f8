"""Plots a slice of the partition: the regions over two sensors, with the others fixed."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from verve_py.atomic import replace_file
from verve_py.inputs.scalars import parse_number
from verve_py.plotting.style import create_action_colormap, create_tick_locator
from verve_py.revision.rule_set import LabelMap, Region, RuleSet
from verve_py.spaces.specs import Discrete

_MAX_HEADS = 3
_MAX_TICK_LABELS = 16
_PANEL_INCHES = 5.0, 4.1

Interval = tuple[float, float]
Polygon = list[tuple[float, float]]


def plot_regions(
    rule_set: RuleSet,
    path: str | os.PathLike[str] | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    at: Mapping[str, float] | None = None,
) -> Figure:
    """Plot the greedy action and the value of each leaf region. See `RevisingAgent.plot`."""
    labels, given = rule_set.labels, dict(at or {})
    plotted = _select_sensors(rule_set, x, y, given)
    fixed = {name: _get_median(rule_set, name) for name in labels.sensors if name not in plotted}
    fixed |= {name: parse_number(f"Sensor {name!r}", value) for name, value in given.items()}
    limits = {name: _get_axis_limits(rule_set, name) for name in plotted}
    cells = [
        (region, polygon)
        for region in rule_set.regions
        if region.is_leaf and (polygon := _get_rectangle(labels, region, limits, fixed))
    ]
    polygons, heads = [polygon for _, polygon in cells], list(labels.actions)[:_MAX_HEADS]

    with matplotlib.rc_context({"text.parse_math": False}):  # Users' names may hold a $.
        size = (len(heads) + 1) * _PANEL_INCHES[0], _PANEL_INCHES[1]
        figure = Figure(size, layout="constrained")
        *action_axes, value_axes = figure.subplots(1, len(heads) + 1)
        for head, (name, axes) in enumerate(zip(heads, action_axes, strict=True)):
            count = len(labels.actions[name])
            actions = [rule_set.get_greedy_actions(region)[head] for region, _ in cells]
            style = {"cmap": create_action_colormap(count), "norm": Normalize(-0.5, count - 0.5)}
            colorbar = _fill_polygons(axes, labels, limits, polygons, actions, **style)
            ticks = range(0, count, -(-count // _MAX_TICK_LABELS))
            colorbar.set_ticks(ticks, labels=[labels.format_action(name, tick) for tick in ticks])
            axes.set_title("Best action" if len(heads) == 1 else f"Best {name}")
        values = [rule_set.get_value(region) for region, _ in cells]
        _fill_polygons(value_axes, labels, limits, polygons, values)
        value_axes.set_title("Value")
        figure.suptitle(_format_title(rule_set, len(cells), fixed))
        if path is not None:
            content = io.BytesIO()
            figure.savefig(content, format=Path(path).suffix[1:].lower(), dpi=110)
            replace_file(path, content.getvalue())
    return figure


def _select_sensors(
    rule_set: RuleSet, x: str | None, y: str | None, fixed: Mapping[str, Any]
) -> list[str]:
    """Return `x` and `y`. One that is None becomes the most often split of the other sensors."""
    get_index = rule_set.labels.get_sensor_index
    named = [name for name in (x, y, *fixed) if name is not None]
    if len(set(map(get_index, named))) < len(named):
        raise ValueError(f"A sensor can be given in only one of x, y and at, got {named}.")
    splits = rule_set.count_splits()
    free = sorted((name for name in splits if name not in named), key=lambda name: -splits[name])
    defaults = iter(sorted(free[: (x is None) + (y is None)], key=get_index))
    selected = x or next(defaults, None), y or next(defaults, None)
    if selected == (None, None):
        raise ValueError("There is no sensor to plot the regions over.")
    return [name for name in selected if name is not None]


def _get_median(rule_set: RuleSet, name: str) -> float:
    values = rule_set.observations[:, rule_set.labels.get_sensor_index(name)]
    if not len(values):
        return rule_set.labels.offsets[name]
    return float(np.quantile(values, 0.5, method="lower"))


def _get_axis_limits(rule_set: RuleSet, name: str) -> Interval:
    """Cover the stored observations except outliers, or if there are none the split thresholds."""
    spec, offset = rule_set.labels.sensors[name], rule_set.labels.offsets[name]
    if isinstance(spec, Discrete):
        return offset - 0.5, offset + spec.size - 0.5
    values = rule_set.observations[:, rule_set.labels.get_sensor_index(name)]
    if len(values):
        low, high = np.quantile(values, [0.02, 0.98])
        width = high - low
        ends = [max(values.min(), low - width / 2), min(values.max(), high + width / 2)]
    else:
        ends = [end for region in rule_set.regions for end in region.bounds.get(name, ())]
        ends = [end for end in (*ends, spec.low, spec.high) if end is not None and np.isfinite(end)]
    low, high = min(ends or [0]), max(ends or [0])
    margin = 0.03 * (high - low) or max(1.0, abs(low) * 1e-3)
    return low - margin, high + margin


def _get_rectangle(
    labels: LabelMap, region: Region, limits: Mapping[str, Interval], fixed: Mapping[str, float]
) -> Polygon | None:
    """Return the corners of `region`, or None if it does not intersect the slice."""
    sides = dict(limits)
    for name, (low, high) in region.bounds.items():
        if name in fixed:
            if not low < fixed[name] <= high:
                return None
            continue
        if labels.is_discrete(name):
            low, high = np.floor(low) + 0.5, np.floor(high) + 0.5
        sides[name] = max(low, limits[name][0]), min(high, limits[name][1])
    (left, right), (bottom, top) = (*sides.values(), (0.0, 1.0))[:2]
    if left >= right or bottom >= top:
        return None
    return [(left, bottom), (right, bottom), (right, top), (left, top)]


def _fill_polygons(
    axes: Axes,
    labels: LabelMap,
    limits: Mapping[str, Interval],
    polygons: list[Polygon],
    values: list[Any],
    **style: Any,
) -> Any:
    """Colour `polygons` by `values`, and return the colour bar."""
    cells = PolyCollection(polygons, array=values, edgecolors="0.15", linewidths=0.4, **style)
    axes.add_collection(cells)
    x_limits, y_limits = (*limits.values(), (0.0, 1.0))[:2]
    axes.set(xlim=x_limits, ylim=y_limits, yticks=[])
    for axis, name in zip((axes.xaxis, axes.yaxis), limits, strict=False):
        axis.set_label_text(name)
        axis.set_major_locator(create_tick_locator(integer=labels.is_discrete(name)))
    return axes.figure.colorbar(cells)


def _format_title(rule_set: RuleSet, plotted_count: int, fixed: Mapping[str, float]) -> str:
    leaf_count = sum(region.is_leaf for region in rule_set.regions)
    splits = rule_set.count_splits()
    conditions = [f"{name} = {value:.4g}" for name, value in fixed.items() if splits[name]]
    slice_text = ", ".join(conditions[:4] + ["..."] * (len(conditions) > 4))
    if not slice_text:
        return f"{leaf_count:,} most specific region{'s' * (leaf_count > 1)}"
    return f"{plotted_count:,} of {leaf_count:,} most specific regions, at {slice_text}"
