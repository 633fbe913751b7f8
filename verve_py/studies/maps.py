"""Heat maps of an agent's state values and greedy actions."""

from typing import Any

import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from verve_py.plotting.style import create_action_colormap, create_tick_locator
from verve_py.spaces.specs import Continuous, Discrete, Spec
from verve_py.task import Chart, Task
from verve_py.training.member import Member

_WALL_WIDTH = 0.14  # In cells.


def draw_maps(value_axes: Axes, action_axes: Axes, task: Task[Any], member: Member) -> None:
    """Plot `member`'s state values and greedy actions over the grid of `task.chart`."""
    chart = task.chart
    fixed_values = {
        name: _get_default_value(sensor)
        for name, sensor in task.sensors.items()
        if name not in chart.axes
    }
    sensor_values = fixed_values | dict(
        zip(chart.axes, np.meshgrid(*chart.axes.values()), strict=True)
    )
    grid = np.stack(np.broadcast_arrays(*(sensor_values[name] for name in task.sensors)), axis=-1)
    outputs = member.evaluate(grid.reshape(-1, len(task.sensors)))
    actions, values = (np.asarray(output).reshape(-1, grid.shape[-2]) for output in outputs)

    title_suffix = ", ".join(f"{name} = {value:g}" for name, value in fixed_values.items())
    title_suffix = f" at {title_suffix}" if 0 < len(fixed_values) <= 2 else ""
    _draw_map(value_axes, chart, values, f"Value{title_suffix}", cmap="viridis")
    title = f"Best action{title_suffix}"
    if isinstance(task.actions, Continuous):
        _draw_map(action_axes, chart, actions, title, cmap="coolwarm")
        return
    action_count = len(task.actions)
    colors = create_action_colormap(action_count)
    colorbar = _draw_map(
        action_axes, chart, actions, title, cmap=colors, vmin=-0.5, vmax=action_count - 0.5
    )
    colorbar.set_ticks(range(action_count), labels=task.actions)


def _draw_map(
    axes: Axes, chart: Chart, table: npt.NDArray[np.float32], title: str, **style: Any
) -> Any:
    """Plot `table` as a heat map with the chart's walls, and return the colorbar."""
    edges = [_compute_cell_edges(sensor_values) for sensor_values in chart.axes.values()]
    x_edges, y_edges = (*edges, np.array([0.0, 1.0]))[:2]
    mesh = axes.pcolormesh(x_edges, y_edges, table, rasterized=True, **style)
    if chart.walls is not None:
        wall_edges = [
            np.add.outer(
                axis_edges, np.array([-1, 1]) * _WALL_WIDTH / 2 * (axis_edges[1] - axis_edges[0])
            )
            for axis_edges in edges
        ]
        walls = np.ma.masked_equal(chart.walls, False)
        axes.pcolormesh(
            *map(np.ravel, wall_edges), walls, cmap=ListedColormap(["black"]), rasterized=True
        )
        axes.set_aspect(abs((x_edges[1] - x_edges[0]) / (y_edges[1] - y_edges[0])))
    axes.set(title=title, xlim=x_edges[[0, -1]], ylim=y_edges[[0, -1]])
    axes.set_yticks([])
    for axis, (name, sensor_values) in zip(
        (axes.xaxis, axes.yaxis), chart.axes.items(), strict=False
    ):
        axis.set_label_text(name)
        axis.set_major_locator(create_tick_locator(integer=not (sensor_values % 1).any()))
    return axes.figure.colorbar(mesh)


def _compute_cell_edges(sensor_values: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
    spacing = sensor_values[1] - sensor_values[0] if len(sensor_values) > 1 else 1.0
    return np.linspace(
        sensor_values[0] - spacing / 2, sensor_values[-1] + spacing / 2, len(sensor_values) + 1
    )


def _get_default_value(sensor: Spec) -> float:
    """Return the value of a sensor that is not plotted: 0 if discrete, else its midpoint."""
    if isinstance(sensor, Discrete):
        return 0.0
    bounds = [bound for bound in (sensor.low, sensor.high) if bound is not None]
    return float(np.mean(bounds or [0]))
