"""The terminal display during training: a progress bar, and clips of a few episodes."""

import contextlib
import time
from typing import Any, Self

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.text import Text

from verve_py.cli.display.console import format_number, pluralize
from verve_py.cli.run.scores import EpisodeScores
from verve_py.task import Task
from verve_py.training import Episode

_CLIP_COUNT = 4
_MAX_CLIP_SECONDS = 2.5
_LAST_FRAME_SECONDS = 0.3
_TIME_BUDGET_SECONDS = 20  # For startup plus all clips, so a slow startup shortens the clips.
_PLAYBACK_SPEED = 3
_FRAMES_PER_SECOND = 30


class ProgressDisplay:
    """Training is too fast to watch, so this pauses it to render the start of a few episodes."""

    def __init__(
        self,
        console: Console,
        task: Task[Any],
        episode_count: int,
        *,
        watch: bool,
        startup_seconds: float,
    ) -> None:
        self.stop_requested = False
        self.paused_seconds = 0.0
        self._console, self._task = console, task
        self._progress = Progress(
            TextColumn("episode"),
            MofNCompleteColumn(),
            BarColumn(),
            TextColumn("{task.description}"),
        )
        self._bar_id = self._progress.add_task("", total=episode_count)
        self._live = Live(self._progress, console=console, transient=True)
        # The policy changes fastest early in training, so the clips are spaced geometrically.
        clip_episodes = np.geomspace(1, max(episode_count, 1), _CLIP_COUNT).round()
        self._clip_episodes = set(clip_episodes) if watch and console.is_interactive else set()
        clip_budget = (_TIME_BUDGET_SECONDS - startup_seconds) / _CLIP_COUNT - _LAST_FRAME_SECONDS
        self._clip_seconds = min(max(clip_budget, _MAX_CLIP_SECONDS / 3), _MAX_CLIP_SECONDS)
        self._last_panel: Panel | None = None

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()
        if self._last_panel is not None:
            self._console.print(self._last_panel)

    def show_episode(self, episode: Episode, scores: EpisodeScores) -> None:
        """Update the bar for `episode`, the latest in `scores`, and show it if a clip is due."""
        description = f"{self._task.measure} {format_number(scores.values[-1])}"
        self._progress.update(self._bar_id, completed=len(scores), description=description)
        if len(scores) in self._clip_episodes:
            start_time = time.perf_counter()
            prior_step_count = scores.step_count - episode.steps
            with contextlib.suppress(OSError):  # A closed terminal must not prevent the save.
                self._show_clip(episode, f"episode {len(scores)}", prior_step_count)
            self.paused_seconds += time.perf_counter() - start_time

    def set_status(self, text: str) -> None:
        """Show `text` beside the bar at the next refresh."""
        self._progress.update(self._bar_id, description=text)

    def _show_clip(self, episode: Episode, title: str, prior_step_count: int) -> None:
        start_time = time.perf_counter()
        steps_per_second = _PLAYBACK_SPEED / self._task.seconds_per_step
        frame_index = -1
        while frame_index < episode.steps and not self.stop_requested:
            elapsed_seconds = time.perf_counter() - start_time
            if elapsed_seconds > self._clip_seconds:
                break
            # Frames are skipped if rendering is slow.
            frame_index = min(int(elapsed_seconds * steps_per_second), episode.steps)
            text = self._task.text(episode.get_state(frame_index))
            if not self._can_display(text):
                return
            self._last_panel = Panel.fit(
                Text(text, no_wrap=True),
                title=f"{title}, {_PLAYBACK_SPEED}x speed",
                subtitle=f"after {pluralize(prior_step_count, 'step')}",
            )
            self._live.update(Group(self._last_panel, self._progress), refresh=True)
            time.sleep(1 / _FRAMES_PER_SECOND)
        time.sleep(_LAST_FRAME_SECONDS)

    def _can_display(self, text: str) -> bool:
        lines, console = text.splitlines() or [""], self._console
        if not text.isascii() and console.options.ascii_only:
            return False
        return len(lines) + 3 <= console.height and max(map(len, lines)) + 4 <= console.width
