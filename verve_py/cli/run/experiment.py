"""Trains an agent, saves it, evaluates it against a random policy, and reports the results."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console

from verve_py import catalog
from verve_py.cli.display import tables
from verve_py.cli.display.console import create_console, pluralize
from verve_py.cli.display.progress import ProgressDisplay
from verve_py.cli.outputs import OutputPaths
from verve_py.cli.run.scores import EpisodeScores
from verve_py.cli.run.session import TrainingSession
from verve_py.cli.signals import handle_stop_signals
from verve_py.runtime.tensorboard import EventWriter, get_step_count
from verve_py.task import Task
from verve_py.training import Episode, Run, random_run

_TEST_EPISODES = 500
_TEST_STEPS = 60_000
_ANIMATION_FRAME_COUNT = 201


class _EvaluationResult(NamedTuple):
    scores: EpisodeScores
    task_metrics: dict[str, list[float]]  # From `Task.tallies`, with one value per episode.
    first_states: list[Any]  # For the animation.


def load_task(name: str, *, continuous: bool) -> Task[Any]:
    """Return the installed task `name`, or else the maze in the file `name`."""
    options = {"continuous": True} if continuous else {}
    path = Path(name)
    if name not in catalog.names() and (path.is_file() or path.suffix or path.name != name):
        maze_class: Any = catalog.get_task_factory("maze")
        maze: Task[Any] = maze_class.from_file(path, **options)
        return maze
    if name == "maze":
        raise ValueError("Pass your maze's text file as the task, as in: verve run my-maze.txt")
    return catalog.make(name, **options)


def train_and_evaluate(
    task_name: str,
    session: TrainingSession,
    *,
    episode_count: int,
    outputs: OutputPaths,
    log_directory: Path | None,
    watch: bool,
    startup_seconds: float,
) -> bool:
    """Return True on completion, or False if a signal stopped the training."""
    task, console, title = session.task, create_console(), f"{task_name}: {session}"
    display = ProgressDisplay(
        console, task, episode_count, watch=watch, startup_seconds=startup_seconds
    )
    episodes = session.run.play(episode_count)
    if log_directory:
        episodes = _log_episodes(episodes, log_directory, session.get_member().stats)
    training_scores = _train_and_save(console, title, session, display, episodes, outputs.save)
    if display.stop_requested:
        return False

    # Both policies get the same initial states, which follow training and any curriculum.
    first_test_episode = max(episode_count, task.episodes) + 1
    session.run.skip_to_episode(first_test_episode)
    trained = _evaluate_policy(session.run)
    baseline = _evaluate_policy(
        random_run(task, seed=session.seed, first_episode=first_test_episode)
    )
    tables.print_scores(console, training_scores, trained.scores, baseline.scores)
    tables.print_task_metrics(console, trained.task_metrics, baseline.task_metrics)

    if outputs.plot:
        from verve_py.cli.display.plots import has_value_map, plot_run

        member = session.get_member()
        plot_run(outputs.plot, title, member, training_scores, baseline.scores)
        suffix = " and value map" if has_value_map(task, member) else ""
        console.print(f"Plotted the learning curve{suffix} in {outputs.plot}.")
    if outputs.gif:
        from verve_py.cli.display.animation import write_gif

        write_gif(outputs.gif, task, trained.first_states)
        console.print(f"Animated the trained agent in {outputs.gif}.")
    if console.is_terminal and not any(outputs):
        console.print(
            "To write files, add --plot run.png, --gif run.gif or --save agent.xml.", style="dim"
        )
    return True


def _log_episodes(
    episodes: Iterator[Episode], directory: Path, initial_stats: Any
) -> Iterator[Episode]:
    """Yield `episodes`, and write each one's return and length for TensorBoard."""
    step_count = get_step_count(initial_stats, 0)
    with contextlib.closing(EventWriter(directory)) as writer:
        for episode in episodes:
            step_count += episode.steps
            scalars = {"episode/return": episode.total_reward, "episode/length": episode.steps}
            writer.write_scalars(step_count, scalars)
            yield episode


def _train_and_save(
    console: Console,
    title: str,
    session: TrainingSession,
    display: ProgressDisplay,
    episodes: Iterator[Episode],
    save_path: Path | None,
) -> EpisodeScores:
    def request_stop() -> None:
        session.run.stop()
        display.stop_requested = True

    scores = EpisodeScores(session.task)
    # The loop donates the agent's buffers, so an asynchronous exception could lose its state.
    with handle_stop_signals(request_stop):
        console.print(title)
        with display:
            start_time = time.perf_counter()
            for episode in episodes:
                scores.add_episode(episode)
                display.show_episode(episode, scores)
            training_seconds = time.perf_counter() - start_time - display.paused_seconds
            if save_path:  # Save before any further output, which fails on a closed terminal.
                display.set_status("saving")
                session.get_member().save(save_path)
    prefix = "Stopped after" if display.stop_requested else "Trained for"
    console.print(
        f"{prefix} {pluralize(len(scores), 'episode')} "
        f"({pluralize(scores.step_count, 'step')}) in {training_seconds:.1f} s."
    )
    if save_path:
        console.print(f"Saved the agent to {save_path}.")
    return scores


def _evaluate_policy(run: Run) -> _EvaluationResult:
    """Run with learning off for `_TEST_EPISODES`, or until about `_TEST_STEPS`."""
    result = _EvaluationResult(EpisodeScores(run.task), {}, [])
    for episode in run.play(_TEST_EPISODES, learning=False):
        result.scores.add_episode(episode)
        for name, value in run.task.tallies(episode.rewards).items():
            result.task_metrics.setdefault(name, []).append(value)
        frame_count = min(episode.steps + 1, _ANIMATION_FRAME_COUNT - len(result.first_states))
        result.first_states.extend(map(episode.get_state, range(frame_count)))
        if result.scores.step_count >= _TEST_STEPS:
            run.stop()
    return result
