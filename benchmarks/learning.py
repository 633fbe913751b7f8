"""How fast the frozen policy improves: `python -m benchmarks.learning [GROUP_OR_TASK ...]`.

The method is in `benchmarks.evaluation`. Each finished run is appended to a file under
benchmarks/results, one file per set of settings.
"""

import argparse
import ast
import multiprocessing
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any
from urllib.parse import quote

from benchmarks.evaluation import RunResult, run_task
from benchmarks.harness import FIRST_SEED, create_agent_for_env
from benchmarks.learning_report import append_result, load_results, print_report
from benchmarks.learning_tasks import GROUPS, TASKS, select_tasks

RESULTS_DIRECTORY = Path(__file__).parent / "results"


def parse_setting(text: str) -> tuple[str, Any]:
    """Parse `name=value`. The value is a Python literal, or else a string."""
    name, separator, value = text.partition("=")
    if not (name and separator):
        raise argparse.ArgumentTypeError(f"expected name=value, got {text!r}")
    try:
        return name, ast.literal_eval(value)
    except (SyntaxError, ValueError):
        return name, value


def get_results_path(settings: dict[str, Any]) -> Path:
    suffix = "".join(f"-{name}={value}" for name, value in sorted(settings.items()))
    return RESULTS_DIRECTORY / f"learning{quote(suffix, safe='=')}.jsonl"


def run_job(
    task_name: str, seed: int, settings: dict[str, Any], agent_directory: Path | None
) -> RunResult:
    task = TASKS[task_name]
    with task.make_env() as env:
        agent = create_agent_for_env(env, seed, **settings)
    result = run_task(task, lambda _: agent, seed)
    if agent_directory:
        agent.save(agent_directory / f"{task_name}-{seed}.xml")
    return result


def run_jobs(
    jobs: list[tuple[str, int]],
    settings: dict[str, Any],
    worker_count: int,
    agent_directory: Path | None,
) -> list[str]:
    """Run each (task name, seed) and store its result. Returns the labels of those that raised."""
    failed_labels = []
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"))
    try:
        futures = {pool.submit(run_job, *job, settings, agent_directory): job for job in jobs}
        for index, future in enumerate(as_completed(futures), 1):
            task_name, seed = futures[future]
            label = f"{task_name} seed {seed}"
            if error := future.exception():
                traceback.print_exception(error)
                failed_labels.append(label)
                status = "failed"
            else:
                result = future.result()
                append_result(get_results_path(settings), task_name, seed, result)
                step, frozen_return, _ = result.checkpoints[-1]
                status = f"frozen return {frozen_return:.4g} at step {step:,}"
                if result.threshold_step:
                    status += f", threshold met at step {result.threshold_step:,}"
            print(f"[{index}/{len(jobs)}] {label}: {status}", file=sys.stderr, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return failed_labels


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.learning",
        description="Train the agent and score its frozen policy.",
        epilog=" ".join(f"{name}: {', '.join(group)}." for name, group in GROUPS.items()),
    )
    add_argument = parser.add_argument
    add_argument("names", nargs="*", metavar="GROUP_OR_TASK", help="default: all groups")
    add_argument("--seeds", type=int, default=5, help="number of seeds (default: %(default)s)")
    add_argument("--first-seed", type=int, default=FIRST_SEED, help="default: %(default)s")
    add_argument(
        "--set",
        dest="settings",
        type=parse_setting,
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=VALUE",
        help="agent settings",
    )
    add_argument("--workers", type=int, default=os.cpu_count(), help="default: %(default)s")
    add_argument("--agent-directory", type=Path, help="save each agent here as TASK-SEED.xml")
    add_argument("--resume", action="store_true", help="skip the runs in the results file")
    add_argument("--report", action="store_true", help="only print the stored results")
    return parser


def main() -> None:
    parser = create_parser()
    arguments = parser.parse_args()
    if arguments.seeds < 1 or arguments.workers < 1 or arguments.first_seed < 0:
        parser.error("--seeds and --workers must be at least 1, and --first-seed at least 0")
    try:
        task_names = select_tasks(arguments.names or GROUPS)
    except ValueError as error:
        parser.error(str(error))
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    settings = dict(arguments.settings)
    path = get_results_path(settings)

    failed_labels = []
    if not arguments.report:
        stored = load_results(path, task_names, seeds) if arguments.resume else {}
        jobs = [(name, s) for name in task_names for s in seeds if s not in stored.get(name, {})]
        failed_labels = run_jobs(jobs, settings, arguments.workers, arguments.agent_directory)
    if failed_labels:
        # No tables: they would omit these seeds, or show their results from an earlier run.
        sys.exit(f"These runs raised an exception: {', '.join(failed_labels)}.")
    if not (results := load_results(path, task_names, seeds)):
        sys.exit(f"{path} has no results for these tasks with seeds {seeds[0]} to {seeds[-1]}.")
    print_report(results)


if __name__ == "__main__":
    main()
