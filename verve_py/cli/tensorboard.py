"""The `--tensorboard` option of the `run` and `serve` commands."""

import urllib.parse
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from verve_py.cli.outputs import validate_output_directory

if TYPE_CHECKING:
    from verve_py.runtime.tensorboard import TensorBoardLogger
    from verve_py.server.options import ServedAgent

LogDirectoryOption = Annotated[
    Path | None,
    Option("--tensorboard", metavar="DIRECTORY", help="Write TensorBoard logs of the training."),
]


def validate_log_directory(directory: Path) -> None:
    """Raise ValueError if `directory` cannot be written, or the extra is not installed."""
    from verve_py.runtime.tensorboard import import_tensorboardx

    validate_output_directory(directory, {}, option="--tensorboard")
    try:
        import_tensorboardx()
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None


class PolicyLoggers:
    """Logs each policy that the server trains, in its own subdirectory of `directory`."""

    def __init__(self, directory: Path) -> None:
        validate_log_directory(directory)
        self._directory = directory
        self._loggers: dict[str, TensorBoardLogger] = {}

    def log_frame(self, policy_name: str, agent: "ServedAgent") -> None:
        if policy_name not in self._loggers:
            from verve_py.runtime.tensorboard import TensorBoardLogger

            # The name comes from the game, and may be ".." or contain path separators.
            name = f"policy-{urllib.parse.quote(policy_name, safe='')}"
            self._loggers[policy_name] = TensorBoardLogger(agent, self._directory / name)
        self._loggers[policy_name].log_frame()

    def close(self) -> None:
        """Close the loggers of one game. The next game has new agents."""
        while self._loggers:
            self._loggers.popitem()[1].close()
