"""The tables that the commands print."""

import inspect
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from rich import filesize
from rich.console import Console
from rich.table import Table

from verve_py.cli.display.console import create_console, format_number, pluralize
from verve_py.spaces.specs import Discrete, Spec
from verve_py.spaces.tree import CompositeSpace, EntitySpace, Space, iter_labelled_sensors

if TYPE_CHECKING:
    from verve_py.cli.run.scores import EpisodeScores
    from verve_py.revision.rule_set import RuleSet
    from verve_py.storage.record import SavedAgent

_MAX_ROWS = 40


def describe_spec(spec: Spec) -> str:
    if isinstance(spec, Discrete):
        return f"{spec.size:,} values"
    low, high = ("open" if bound is None else f"{bound:.6g}" for bound in (spec.low, spec.high))
    parts = ["any number" if low == high == "open" else f"{low} to {high}"]
    parts += ["circular"] * spec.circular
    parts += [f"resolution {spec.resolution}"] * (spec.resolution is not None)
    return ", ".join(parts)


def print_entry_points(labels: Mapping[str, str], load: Callable[[str], object]) -> None:
    """Print each name's label, and the first docstring line of `load(name)`."""
    table = _create_grid()
    for name, label in labels.items():
        try:
            summary = (inspect.getdoc(load(name)) or "").partition("\n")[0]
        except ValueError as error:  # One broken package should not hide the others.
            summary = str(error)
        table.add_row(label, summary)
    create_console().print(table, soft_wrap=False)


def print_scores(
    console: Console, training: "EpisodeScores", trained: "EpisodeScores", baseline: "EpisodeScores"
) -> None:
    """Print the evaluation scores of the `trained` policy and of the random `baseline`."""
    task = training.task
    if task.goal and any(training.successes):
        console.print(f"It first {task.goal} in episode {training.successes.index(True) + 1:,}.")
    table = Table(box=None, pad_edge=False)
    direction = "fewer is better" if task.measure == "steps" else "more is better"
    for heading in ("", f"mean {task.measure} ({direction})", task.goal or "evaluated"):
        table.add_column(heading)
    for label, scores in (("trained agent", trained), ("random policy", baseline)):
        error = format_number(scores.standard_error)
        mean = format_number(scores.mean) + ("" if error == "0" else f" +/- {error}")
        successes = f"{sum(scores.successes):,} of " if task.goal else ""
        table.add_row(label, mean, successes + pluralize(len(scores), "episode"))
    if task.optimum is not None:
        table.add_row("best possible", format_number(task.optimum))
    console.print("", table, "", sep="\n", soft_wrap=False)


def print_task_metrics(
    console: Console, trained: Mapping[str, list[float]], baseline: Mapping[str, list[float]]
) -> None:
    for name, values in trained.items():
        mean, baseline_mean = format_number(fmean(values)), format_number(fmean(baseline[name]))
        console.print(f"Mean {name}: {mean}, and for the random policy {baseline_mean}.")


def print_agent(path: Path, saved: "SavedAgent") -> None:
    from verve_py.storage.record import wrap_file_errors

    description, console = saved.description, create_console()
    with wrap_file_errors(path, "load"):
        for array in saved.arrays.values():
            array.read()  # Raises an error for a corrupt file, which would otherwise look valid.
    state_bytes = sum(array.nbytes for array in saved.arrays.values())
    console.print(
        f"{path}: {_escape_text(description.kind)}, "
        f"learning {'on' if description.learning else 'off'}, "
        f"{filesize.decimal(path.stat().st_size)} on disk, "
        f"{filesize.decimal(state_bytes)} in memory"
    )
    sections = {
        "Sensors": _describe_space(description.sensors, "obs"),
        "Actions": _describe_space(description.actions, "action"),
        "Settings": list(description.settings.items()),
        "Statistics": [
            (name, f"{value:.4g}" if isinstance(value, float) else f"{value:,}")
            for name, value in saved.stats.items()
        ],
    }
    for heading, rows in sections.items():
        _print_section(console, heading, rows)


def print_importances(importances: Mapping[str, float]) -> None:
    ranked = sorted(importances.items(), key=lambda item: -item[1])
    rows = [(name, f"{fraction:6.1%}") for name, fraction in ranked]
    _print_section(create_console(), "Sensor importances", rows)


def print_rules(rule_set: "RuleSet", *, show_all: bool) -> None:
    console = create_console()
    splits = sorted(rule_set.count_splits().items(), key=lambda split: -split[1])
    _print_section(console, "Splits", [(name, f"{count:,}") for name, count in splits if count])
    console.print("\nRules", style="bold")
    console.print("  An action's value is the sum over all lines that match. * marks the best one.")
    for line in islice(rule_set.format_lines(), None if show_all else _MAX_ROWS):
        console.print(f"  {_escape_text(line)}")
    if not show_all and (hidden_count := len(rule_set.regions) - _MAX_ROWS) > 0:
        console.print(f"  ... and {hidden_count:,} more lines, which --all shows")


def _print_section(console: Console, heading: str, rows: list[tuple[str, str]]) -> None:
    table = _create_grid()
    for name, text in rows[:_MAX_ROWS] or [("none", "")]:
        table.add_row(f"  {_escape_text(name)}", _escape_text(text))
    if len(rows) > _MAX_ROWS:
        table.add_row("  ...", f"and {len(rows) - _MAX_ROWS:,} more")
    console.print(f"\n{heading}", style="bold")
    console.print(table, soft_wrap=False)


def _describe_space(space: Space, root_name: str) -> list[tuple[str, str]]:
    rows = []
    for name, sensor in iter_labelled_sensors(space, root_name):
        if isinstance(sensor, EntitySpace):
            rows.append((name, f"a list of up to {sensor.max_count} entities"))
            rows += _describe_space(CompositeSpace((sensor.entity,)), name)
        else:
            rows.append((name, ", ".join(sensor.value_names) or describe_spec(sensor.spec)))
    return rows


def _escape_text(text: str) -> str:
    """Escape control characters in text from a file, which a terminal would interpret."""
    return text if text.isprintable() else repr(text)


def _create_grid() -> Table:
    return Table.grid(padding=(0, 2))
