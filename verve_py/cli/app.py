"""Registers the commands. Each imports JAX only when it runs, so that `--help` starts quickly."""

import contextlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from verve_py.cli.export import export_agent
from verve_py.cli.inspect import inspect_agent
from verve_py.cli.list import list_tasks
from verve_py.cli.run.command import run_task
from verve_py.cli.serve import serve_games
from verve_py.cli.solve import solve_map
from verve_py.cli.study import run_study

_SHOW_CURSOR = "\x1b[?25h\n"  # A progress display hides the cursor.

app = typer.Typer(
    help="Train and inspect agents that learn inside a game loop. Try: verve run pendulum",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("list")(list_tasks)
app.command("run")(run_task)
app.command("solve")(solve_map)
app.command("study")(run_study)
app.command("inspect")(inspect_agent)
app.command("serve")(serve_games)
app.command("export")(export_agent)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error prints one line on standard error."""
    if arguments is None:  # Called as the entry point, so it may install a signal handler.
        arguments = sys.argv[1:]
        signal.signal(signal.SIGINT, _exit_on_sigint)
    try:
        return app(list(arguments) or ["--help"], prog_name="verve", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _report_error(error.format_message(), error.exit_code)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _report_error(message)
    except ValueError as error:
        return _report_error(str(error))


def _exit_on_sigint(*_: object) -> None:
    """Exit immediately, without raising KeyboardInterrupt.

    An exception could be ignored in a JAX callback, crash JAX's import, or wait for the compiler.
    Files are written atomically, and a command with an agent to save installs its own handler.
    """
    with contextlib.suppress(OSError, RuntimeError):
        print(_SHOW_CURSOR if sys.stdout.isatty() else "", end="", flush=True)
    os._exit(130)


def _report_error(message: str, exit_status: int = 1) -> int:
    print("verve:", " ".join(message.split()), file=sys.stderr)
    return exit_status


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print("verve", version("verve-py"))
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass
