"""A study's output: a figure, its data as CSV, and its findings as Markdown."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from verve_py.plotting.style import create_tick_locator
from verve_py.studies.statistics import Interval, interval

CSV_COLUMNS = ("panel", "series", "x_label", "x", "y_label", "mean", "low", "high", "seeds")
_PANEL_INCHES = 4.4, 3.3
_DOTS_PER_INCH = 100
_NOTATION_NOTE = (
    "Brackets hold a mean's 95% interval, or a median's range and the successful seed count."
)


class Panel:
    """One subplot. Curves and bars are also recorded in the CSV; `axes` is the Matplotlib axes.

    `samples` has one row per seed and one column per value of `x`, by default 1, 2, 3, ...
    """

    def __init__(self, axes: Axes, csv_rows: list[tuple[Any, ...]]) -> None:
        self.axes, self._csv_rows = axes, csv_rows

    def curve(
        self, label: str, samples: npt.ArrayLike, x: npt.ArrayLike | None = None, **style: Any
    ) -> None:
        """Plot the mean over seeds as a line, with a band for its 95% confidence interval."""
        x_values, estimate = self._record_series(label, samples, x)
        (line,) = self.axes.plot(x_values, estimate.mean, label=label, **style)
        self.axes.fill_between(
            x_values, estimate.low, estimate.high, color=line.get_color(), alpha=0.2, linewidth=0
        )

    def bars(
        self, label: str, samples: npt.ArrayLike, x: npt.ArrayLike | None = None, **style: Any
    ) -> None:
        """Plot each mean over seeds as a bar, with an error bar for its 95% confidence interval."""
        x_values, estimate = self._record_series(label, samples, x)
        error_bars = np.abs(np.array([estimate.low, estimate.high]) - estimate.mean)
        self.axes.bar(x_values, estimate.mean, yerr=error_bars, label=label, capsize=2, **style)

    def level(self, label: str, y: float, **style: Any) -> None:
        """Add a dashed horizontal reference line at `y`, such as the optimal return."""
        default_style: dict[str, Any] = {"color": "0.25", "linestyle": "--", "linewidth": 1}
        self.axes.axhline(y, label=label, **default_style | style)

    def _record_series(
        self, label: str, samples: npt.ArrayLike, x: npt.ArrayLike | None
    ) -> tuple[npt.NDArray[Any], Interval]:
        table, axes = np.asarray(samples, float), self.axes
        x_values = np.arange(1, table.shape[-1] + 1) if x is None else np.asarray(x)
        if table.shape[1:] != x_values.shape or not np.isfinite(table).all():
            raise ValueError(
                f"series {label!r} needs finite samples of shape (seeds, {len(x_values)}), "
                f"got shape {table.shape}."
            )
        if x_values.dtype.kind in "iu" and axes.get_xscale() == "linear":
            axes.xaxis.set_major_locator(create_tick_locator(integer=True))
            axes.xaxis.set_major_formatter("{x:,.0f}")
        estimate = interval(table)
        for x_value, *values in zip(x_values.tolist(), *estimate, strict=True):
            point = (
                axes.get_xlabel(),
                x_value,
                axes.get_ylabel(),
                *(f"{value:.7g}" for value in values),
            )
            self._csv_rows.append((axes.get_title(), label, *point, len(table)))
        return x_values, estimate


class Report:
    """A grid of subplots, filled in row-major order, and a Markdown page."""

    def __init__(
        self, title: str, seeds: Sequence[int], *, rows: int = 1, columns: int = 1
    ) -> None:
        size = max(columns, 1.4) * _PANEL_INCHES[0], rows * _PANEL_INCHES[1] + 0.5
        self.figure = Figure(size, layout="constrained")
        seed_label = f"{len(seeds):,} seed{'s' * (len(seeds) > 1)}"
        self.figure.suptitle(f"{title}: mean of {seed_label}, with 95% intervals")
        grid = self.figure.add_gridspec(rows, columns)
        self._free_cells = (grid[index] for index in itertools.count())
        self._legend_axes: list[Axes] = []
        self._csv_rows: list[tuple[Any, ...]] = []
        self._markdown_blocks = [f"# {title}", f"Over {seed_label}. {_NOTATION_NOTE}"]

    def panel(
        self, title: str = "", *, x: str = "", y: str = "", log: bool = False, legend: bool = True
    ) -> Panel:
        """Add a subplot with axis labels `x` and `y`. `log` makes the y-axis logarithmic."""
        axes = self.figure.add_subplot(next(self._free_cells))
        axes.set(title=title, xlabel=x, ylabel=y)
        axes.spines[["top", "right"]].set_visible(False)
        if log:
            axes.set_yscale("log")
        if legend:
            self._legend_axes.append(axes)
        return Panel(axes, self._csv_rows)

    def say(self, paragraph: str) -> None:
        """Append a Markdown paragraph."""
        self._markdown_blocks.append(paragraph)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Append a Markdown table."""
        lines = [headings, ["---"] * len(headings), *rows]
        self.say("\n".join(f"| {' | '.join(map(_escape_cell, cells))} |" for cells in lines))

    def markdown(self) -> str:
        """Return the Markdown page."""
        return "\n\n".join(self._markdown_blocks) + "\n"

    def csv(self) -> str:
        """Return one CSV row for each point of each curve and bar series."""
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([CSV_COLUMNS, *self._csv_rows])
        return text.getvalue()

    def png(self) -> bytes:
        """Return the figure as PNG. A legend equal to the previous panel's is omitted."""
        previous_labels: list[str] = []
        for axes in self._legend_axes:
            labels = axes.get_legend_handles_labels()[1]
            if len(labels) > 1 and labels != previous_labels and axes.get_legend() is None:
                axes.legend(fontsize="small", frameon=False)
            previous_labels = labels
        for axes in self.figure.axes:
            if axes.get_yscale() == "log":
                _format_log_axis(axes)
        content = io.BytesIO()
        self.figure.savefig(content, format="png", dpi=_DOTS_PER_INCH)
        return content.getvalue()


def _escape_cell(value: object) -> str:
    """Return `value` as one table cell. A line break or an unescaped | would end the cell."""
    return re.sub(r"(?<!\\)\|", r"\\|", " ".join(str(value).splitlines()))


def _format_log_axis(axes: Axes) -> None:
    low, high = axes.get_ylim()
    if high / low < 10_000:  # Plain numbers are easier to read than powers of ten.
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1, 3)))
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_minor_formatter("")
