"""The figures for `--plot`."""

import io
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from verve_py.atomic import replace_file
from verve_py.cli.run.scores import EpisodeScores
from verve_py.studies.maps import draw_maps
from verve_py.tabular import MOVES, GridMap, Solution
from verve_py.task import Task
from verve_py.training.member import Member

_PANEL_WIDTH_INCHES, _PANEL_HEIGHT_INCHES = 4.6, 3.9
_MAX_SIDE_WITH_LABELS, _MAX_SIDE_WITH_ARROWS = 14, 110  # In cells.
_ARROW_STYLE: dict[str, Any] = {
    "angles": "xy",
    "pivot": "mid",
    "scale": 1,
    "scale_units": "xy",
    "units": "xy",
    "width": 0.05,
}


def has_value_map(task: Task[Any], member: Member) -> bool:
    """Return False if `task` has no chart, or if the values also depend on a history."""
    return bool(task.chart.axes) and not member.config.definition.uses_history


def plot_run(
    path: Path, title: str, member: Member, training: EpisodeScores, baseline: EpisodeScores
) -> None:
    """Plot the learning curve, the value function and the greedy policy."""
    with matplotlib.rc_context({"text.parse_math": False}):  # A user's names may contain "$".
        panel_count = 3 if has_value_map(training.task, member) else 1
        size = panel_count * _PANEL_WIDTH_INCHES, _PANEL_HEIGHT_INCHES
        figure = Figure(size, layout="constrained")
        figure.suptitle(title)
        curve_axes, *map_axes = figure.subplots(1, panel_count, squeeze=False)[0]
        _plot_learning_curve(curve_axes, training, baseline)
        if map_axes:
            draw_maps(map_axes[0], map_axes[1], training.task, member)
        _save_figure(figure, path)


def plot_solution(path: Path, grid: GridMap, solution: Solution) -> None:
    """Plot the state values as colours and the policy as arrows."""
    value_grid, side_length = grid.spread(solution.values), max(grid.cells.shape)
    figure = Figure((6, 5) if side_length <= 40 else (12, 10), layout="compressed")
    axes = figure.subplots()
    # Omit the colormap's dark ends, so that black text stays legible.
    colors = matplotlib.colormaps["RdYlGn"](np.linspace(0.12, 0.88, 200))
    image = axes.imshow(value_grid, ListedColormap(colors).with_extremes(bad="#2b303b"))
    figure.colorbar(image, label="state value")
    axes.set_axis_off()
    rows, columns = np.nonzero(grid.passable)
    has_labels = side_length <= _MAX_SIDE_WITH_LABELS
    if side_length <= _MAX_SIDE_WITH_ARROWS:
        has_arrow = np.isfinite(solution.values) & (grid.terminal_rewards == 0)
        arrow_length, y_offset = (0.35, 0.12) if has_labels else (0.7, 0)
        dy, dx = np.array(MOVES)[solution.policy[has_arrow]].T * arrow_length
        axes.quiver(columns[has_arrow], rows[has_arrow] - y_offset, dx, dy, **_ARROW_STYLE)
    if has_labels:
        font_size = min(12, 80 / side_length)
        for (row, column), value in zip(np.argwhere(grid.passable), solution.values, strict=True):
            color = "black" if np.isfinite(value) else "white"
            axes.text(column, row + 0.33, f"{value:.3f}", ha="center", color=color, size=font_size)
    _save_figure(figure, path)


def _save_figure(figure: Figure, path: Path) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=path.suffix[1:].lower(), dpi=120)
    replace_file(path, buffer.getvalue())


def _plot_learning_curve(axes: Axes, training: EpisodeScores, baseline: EpisodeScores) -> None:
    task, episodes = training.task, np.arange(1, len(training) + 1)
    window = len(training) // 25
    if window > 2:
        axes.plot(episodes, training.values, ".", color="C0", alpha=0.25, markersize=3)
        means = np.convolve(training.values, np.full(window, 1 / window), "valid")
        axes.plot(episodes[window - 1 :], means, color="C0", label=f"agent, mean of {window}")
    else:
        axes.plot(episodes, training.values, ".-", color="C0", label="agent")
    axes.axhline(baseline.mean, color="grey", linestyle=":", label="random policy")
    if task.optimum is not None:
        axes.axhline(task.optimum, color="C2", linestyle="--", label="best possible")
    if task.measure == "steps":  # Episode lengths can span two orders of magnitude.
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.set_ylim(bottom=0.5 * min([*training.values, task.optimum or 0]))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(title="Learning curve", xlabel="episode", ylabel=task.measure)
    axes.legend(fontsize="small")
