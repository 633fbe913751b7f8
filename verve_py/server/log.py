"""The server's log messages and progress statistics."""

import sys
import time
from typing import TextIO

import numpy as np

from verve_py.inputs.array_parser import Array

_MAX_LINE_LENGTH = 600


def log_info(text: str, stream: TextIO | None = None) -> None:
    """Print one line. `text` may come from the game, so control characters are escaped."""
    escaped = "".join(
        character if character.isprintable() else ascii(character)[1:-1]
        for character in text[:_MAX_LINE_LENGTH]
    )
    print(escaped + "..." * (len(text) > _MAX_LINE_LENGTH), file=stream, flush=True)


def log_error(text: str) -> None:
    log_info(f"verve: {text}", sys.stderr)


class ProgressStatistics:
    """One policy's steps, rewards and episode returns since the last progress line."""

    def __init__(self, body_count: int) -> None:
        self._partial_returns = np.zeros(body_count)  # Of the unfinished episodes.
        self._start_time, self._total_step_count = time.monotonic(), 0
        self._reset_window()

    def add_step(self, rewards: Array, done: Array) -> None:
        self._partial_returns += rewards
        self.step_count += len(rewards)
        self._reward_sum += rewards.sum()
        if done_count := int(np.count_nonzero(done)):
            self._episode_count += done_count
            self._return_sum += self._partial_returns[done].sum()
            self._partial_returns[done] = 0

    def flush_summary(self) -> str:
        """Return the progress line, and start a new window."""
        now = time.monotonic()
        self._total_step_count += self.step_count
        line = (
            f"{now - self._start_time:5.0f} s {self._total_step_count:11,} steps"
            f" ({self.step_count / max(now - self._window_start_time, 1e-3):,.0f}/s),"
            f" reward per step {self._reward_sum / self.step_count:.3g}"
        )
        if self._episode_count:
            mean_return = self._return_sum / self._episode_count
            line += f", mean return {mean_return:.4g} (episodes: {self._episode_count:,})"
        self._reset_window()
        return line

    def _reset_window(self) -> None:
        self._window_start_time, self.step_count, self._episode_count = time.monotonic(), 0, 0
        self._reward_sum, self._return_sum = 0.0, 0.0
