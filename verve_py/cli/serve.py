"""The `serve` command."""

import gc
import socket
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from verve_py.cli.signals import handle_stop_signals
from verve_py.cli.tensorboard import LogDirectoryOption, PolicyLoggers


def serve_games(
    path: Annotated[
        Path,
        Argument(metavar="FILE", help="The checkpoint to resume if it exists, and to save."),
    ] = Path("served.xml"),
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="0 selects any free port.")
    ] = 11008,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="The address to listen on; loopback by default.")
    ] = "127.0.0.1",
    learning: Annotated[
        bool, Option(help="Without learning, the agent only acts, and FILE is not written.")
    ] = True,
    once: Annotated[bool, Option("--once", help="Stop when the first game ends.")] = False,
    save_every: Annotated[
        float, Option(min=0, metavar="SECONDS", help="The interval between saves.")
    ] = 30,
    timeout: Annotated[
        float, Option(min=0.1, metavar="SECONDS", help="The timeout for each message.")
    ] = 10,
    architecture: Annotated[
        Literal["curious_model_rl", "model_rl", "rl"],
        Option(metavar="NAME", help="For a new agent: curious_model_rl, model_rl or rl."),
    ] = "curious_model_rl",
    use_history: Annotated[
        bool, Option("--use-history", help="Let a new agent remember earlier steps.")
    ] = False,
    seed: Annotated[
        int | None, Option(min=0, max=2**32 - 1, metavar="N", help="For a new agent.")
    ] = None,
    log_directory: LogDirectoryOption = None,
) -> None:
    """Let a game in any engine learn over TCP, with the protocol of Godot RL Agents."""
    if log_directory and not learning:
        raise ValueError("--tensorboard logs training, so it cannot be used with --no-learning.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        # Listen before the slow imports, because the plugin tries to connect only once.
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ValueError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    with listener:
        from verve_py.server.options import ServerOptions
        from verve_py.server.server import Server

        options = ServerOptions(path, learning, architecture, seed, save_every, timeout)
        options = options._replace(use_history=use_history)
        if log_directory:
            loggers = PolicyLoggers(log_directory)
            options = options._replace(on_step=loggers.log_frame, on_game_end=loggers.close)
        server = Server(listener, options)
        gc.freeze()  # Large messages trigger full collections, which would traverse JAX's objects.
        with handle_stop_signals(server.request_stop):
            if not server.serve_games(once=once):
                raise Exit(1)
