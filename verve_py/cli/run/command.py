"""The options of the `run` command."""

import contextlib
import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from verve_py import KINDS
from verve_py.cli.outputs import OutputPaths
from verve_py.cli.tensorboard import LogDirectoryOption, validate_log_directory


def run_task(
    task_name: Annotated[
        str, Argument(metavar="TASK", help="A name from `verve list`, or a maze's text file.")
    ],
    episodes: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Episodes to train for; each task has a default."),
    ] = None,
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same run.")
    ] = 0,
    agent: Annotated[
        str | None, Option(metavar="KIND", help=f"{', '.join(KINDS)}; each task has a default.")
    ] = None,
    architecture: Annotated[
        Literal["curious_model_rl", "model_rl", "rl"] | None,
        Option(metavar="NAME", help="curious_model_rl (the default), model_rl or rl."),
    ] = None,
    use_history: Annotated[
        bool, Option("--use-history", help="Let the agent remember earlier steps.")
    ] = False,
    continuous: Annotated[
        bool, Option("--continuous", help="Give a grid task continuous sensors.")
    ] = False,
    load: Annotated[Path | None, Option(metavar="FILE", help="Start from a saved agent.")] = None,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Save the agent as XML, even after Ctrl-C.")
    ] = None,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="Plot the learning curve and value map (.png, .svg, .pdf)."),
    ] = None,
    gif: Annotated[Path | None, Option(metavar="FILE", help="Animate the trained agent.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let these outputs replace existing files.")
    ] = False,
    log_directory: LogDirectoryOption = None,
    watch: Annotated[bool, Option(help="In a terminal, pause to show a few episodes.")] = True,
    level: Annotated[
        str | None, Option(metavar="SIZE|MAP", help="For explore: a level's size, or a text map.")
    ] = None,
) -> None:
    """Train an agent on a task, and compare it with a random policy."""
    start_time = time.perf_counter()
    outputs = OutputPaths(save, plot, gif)
    outputs.validate(overwrite=overwrite, load_path=load)
    if log_directory:
        validate_log_directory(log_directory)
    if task_name == "explore" and not (agent or architecture or use_history or load):
        if save or plot or log_directory or continuous or episodes is not None:
            raise ValueError(
                "The explorer takes --level, --seed, --gif and --no-watch. "
                "To train an agent on this task instead, name an --agent or an --architecture."
            )
        from verve_py.cli.run.explore import create_level, run_explorer

        run_explorer(create_level(level, seed), seed=seed, gif_path=gif, watch=watch)
        return
    if level is not None:
        raise ValueError("--level is only for the explorer, as in: verve run explore --level 60")

    from verve_py.cli.display.console import create_console

    with contextlib.ExitStack() as cleanup:
        with create_console().status("Compiling"):
            from verve_py.cli.run.experiment import load_task, train_and_evaluate
            from verve_py.cli.run.session import TrainingSession
            from verve_py.xla import cache

            task = load_task(task_name, continuous=continuous)
            cleanup.enter_context(cache.enable_jax_cache())
            session = TrainingSession(
                task,
                seed=seed,
                kind=agent,
                architecture=architecture,
                use_history=use_history,
                load_path=load,
            )
        is_complete = train_and_evaluate(
            task_name,
            session,
            episode_count=task.episodes if episodes is None else episodes,
            outputs=outputs,
            log_directory=log_directory,
            watch=watch,
            startup_seconds=time.perf_counter() - start_time,
        )
        if not is_complete:
            raise Exit(130)
