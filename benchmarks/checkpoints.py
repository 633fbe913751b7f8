"""The method of `benchmarks.evaluation` for other training loops, and its table columns."""

import math
import statistics
import time
from collections.abc import Sequence
from typing import Any

from benchmarks.evaluation import (
    EVALUATION_SEEDS,
    Checkpoint,
    RunResult,
    Task,
    TrainingEpisode,
    compute_training_returns,
    evaluate_frozen_copy,
    score_random_player,
)
from verve_py.studies import median_reached

RESULT_HEADINGS = (
    "Worst later checkpoint, by seed",
    "Training return, first tenth",
    "Last tenth",
    "Training CPU seconds",
)


class CheckpointLog:
    """Scores frozen copies at all of `task`'s checkpoints, for a loop that `run_task` cannot run.

    Create it just before training starts, since it times the training.
    """

    def __init__(self, task: Task) -> None:
        self._threshold, self._env = task.threshold, task.make_env()
        self._random_return = score_random_player(self._env)
        self._pending_steps = list(task.checkpoint_steps)
        self._checkpoints: list[Checkpoint] = []
        self._threshold_step: int | None = None
        self._cpu_seconds, self._start_time = 0.0, time.process_time()

    @property
    def is_finished(self) -> bool:
        return not self._pending_steps

    @property
    def has_met_threshold(self) -> bool:
        return self._threshold_step is not None

    def evaluate_if_due(self, agent: Any, step: int) -> None:
        """Score a frozen copy of `agent` if `step` has reached the next checkpoint."""
        if self.is_finished or step < self._pending_steps[0]:
            return
        self._cpu_seconds += time.process_time() - self._start_time
        self._pending_steps = [pending for pending in self._pending_steps if pending > step]
        is_searching = self._threshold_step is None
        cutoff = (self._random_return + self._threshold) / 2 if is_searching else None
        returns = evaluate_frozen_copy(self._env, agent, cutoff)
        frozen_return = statistics.fmean(returns)
        self._checkpoints.append(Checkpoint(step, frozen_return, len(returns)))
        is_complete = len(returns) == len(EVALUATION_SEEDS)
        if is_searching and is_complete and frozen_return >= self._threshold:
            self._threshold_step = step
        self._start_time = time.process_time()

    def get_result(self, episodes: Sequence[TrainingEpisode]) -> RunResult:
        """Return the run's result, given its training episodes."""
        return RunResult(
            self._checkpoints,
            self._threshold_step,
            self._random_return,
            None,
            *compute_training_returns(episodes, self._checkpoints[-1].step),
            self._cpu_seconds,
        )


def limit_steps(checkpoint_steps: Sequence[int], max_steps: int | None) -> list[int]:
    """Return the checkpoints of a run that stops at `max_steps`, if that is given and earlier."""
    last_step = min(checkpoint_steps[-1], max_steps or math.inf)
    return [*(step for step in checkpoint_steps if step < last_step), last_step]


def format_threshold_steps(results: Sequence[RunResult], scale: float = 1) -> str:
    """Format the steps to threshold, times `scale`, as "median (min to max; successes/seeds)"."""
    return median_reached([scale * (result.threshold_step or math.inf) for result in results])


def format_results(results: Sequence[RunResult]) -> list[str]:
    """Return the cells for `RESULT_HEADINGS`. All but the first are medians over seeds."""
    worst_returns = [
        None if result.threshold_step == result.checkpoints[-1].step else result.worst_later_return
        for result in results
    ]
    return [
        "; ".join(map(_format_number, worst_returns)),
        _format_median([result.first_training_return for result in results]),
        _format_median([result.last_training_return for result in results]),
        _format_median([result.cpu_seconds for result in results]),
    ]


def _format_median(values: Sequence[float | None]) -> str:
    present = [value for value in values if value is not None]
    return _format_number(statistics.median(present) if present else None)


def _format_number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
