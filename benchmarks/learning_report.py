"""The results file and the Markdown tables of `benchmarks.learning`."""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from benchmarks.evaluation import Checkpoint, RunResult
from benchmarks.harness import print_header, print_row
from benchmarks.learning_tasks import SMALL_GAMES, TASKS

Results = dict[str, dict[int, RunResult]]  # By task name, then by seed.


def append_result(path: Path, task_name: str, seed: int, result: RunResult) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps({"task": task_name, "seed": seed, **result._asdict()}) + "\n")


def load_results(path: Path, task_names: Iterable[str], seeds: Iterable[int]) -> Results:
    """The latest result in `path` for each of the given tasks and seeds that has one."""
    stored: Results = defaultdict(dict)
    lines = path.read_text(encoding="utf-8-sig").splitlines() if path.exists() else []
    for record in map(json.loads, filter(str.strip, lines)):
        task_name, seed = record.pop("task"), record.pop("seed")
        record["checkpoints"] = [Checkpoint(*values) for values in record["checkpoints"]]
        stored[task_name][seed] = RunResult(**record)
    return {
        name: runs
        for name in task_names
        if (runs := {seed: stored[name][seed] for seed in seeds if seed in stored[name]})
    }


def print_report(results: Results) -> None:
    threshold_results, fixed_step_results, game_results = {}, {}, {}
    for name, runs in results.items():
        if TASKS[name].threshold is not None:
            threshold_results[name] = runs
        elif _get_any_run(runs).scripted_return is None:
            fixed_step_results[name] = runs
        else:
            game_results[name] = runs
    for print_table, table_results in (
        (_print_threshold_table, threshold_results),
        (_print_fixed_step_table, fixed_step_results),
        (_print_game_table, game_results),
        (_print_training_table, results),
    ):
        if table_results:
            print_table(table_results)


def _print_threshold_table(results: Results) -> None:
    print_header(
        "Task",
        "Threshold",
        "Step limit",
        "Steps to threshold: median (by seed)",
        "Worst later checkpoint: median (by seed)",
        "Collapsed seeds",
    )
    for name, runs in results.items():
        collapsed_seeds = [str(seed) for seed, run in runs.items() if run.has_collapsed]
        is_met = any(run.threshold_step for run in runs.values())
        print_row(
            name,
            _format_number(TASKS[name].threshold),
            _format_number(TASKS[name].checkpoint_steps[-1]),
            _format_by_seed([run.threshold_step or math.inf for run in runs.values()]),
            _format_by_seed([run.worst_later_return for run in runs.values()]),
            ", ".join(collapsed_seeds) or ("none" if is_met else "n/a"),
        )


def _print_fixed_step_table(results: Results) -> None:
    print_header("Task", "Steps", "Frozen return: median (by seed)")
    for name, runs in results.items():
        for step in TASKS[name].checkpoint_steps:
            returns = [run.get_frozen_return(step) for run in runs.values()]
            print_row(name, _format_number(step), _format_by_seed(returns))


def _print_game_table(results: Results) -> None:
    print_header(
        "Game", "Steps", "Frozen return: median (by seed)", "Scripted", "Share of scripted"
    )
    shares = {}
    for name, runs in results.items():
        scripted_return = _get_any_run(runs).scripted_return
        for step in TASKS[name].checkpoint_steps:
            returns = [run.get_frozen_return(step) for run in runs.values()]
            shares[name] = statistics.median(returns) / scripted_return
            cells = _format_number(step), _format_by_seed(returns), _format_number(scripted_return)
            print_row(name, *cells, f"{shares[name]:.0%}")
    if small_shares := [share for name, share in shares.items() if name in SMALL_GAMES]:
        subset = f"{len(small_shares)} of " if len(small_shares) < len(SMALL_GAMES) else ""
        label = f"Mean of {subset}the {len(SMALL_GAMES)} small games"
        print_row(label, "", "", "", f"{statistics.fmean(small_shares):.0%}")


def _print_training_table(results: Results) -> None:
    print_header(
        "Task",
        "Used for tuning",
        "Seeds",
        "Random play",
        "Training return, first tenth: median (by seed)",
        "Last tenth",
        "Steps trained",
        "CPU seconds",
    )
    for name, runs in results.items():
        print_row(
            name,
            "yes" if TASKS[name].used_for_tuning else "no",
            ", ".join(map(str, runs)),
            _format_number(_get_any_run(runs).random_return),
            _format_by_seed([run.first_training_return for run in runs.values()]),
            _format_by_seed([run.last_training_return for run in runs.values()]),
            _format_by_seed([run.checkpoints[-1].step for run in runs.values()]),
            _format_by_seed([run.cpu_seconds for run in runs.values()]),
        )


def _get_any_run(runs: dict[int, RunResult]) -> RunResult:
    """For the random and scripted returns, which do not depend on the seed."""
    return next(iter(runs.values()))


def _format_by_seed(values: list[float | None]) -> str:
    present = [value for value in values if value is not None]
    if not present:
        return "n/a"
    median = _format_number(statistics.median(present))
    return f"{median} ({'; '.join(map(_format_number, values))})"


def _format_number(value: float | None) -> str:
    if value is None:
        return "n/a"
    if value == math.inf:
        return "never"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
