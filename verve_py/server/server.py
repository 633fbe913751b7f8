"""Accepts game connections, one at a time, until it is stopped."""

import contextlib
import glob
import ipaddress
import select
import socket
from pathlib import Path

from verve_py.server.checkpoints import CheckpointManager
from verve_py.server.connection import POLL_SECONDS, Connection
from verve_py.server.log import log_error, log_info
from verve_py.server.options import ServerOptions
from verve_py.server.session import Session


class _StopRequestedError(Exception):
    pass


class Server:
    def __init__(self, listener: socket.socket, options: ServerOptions) -> None:
        """Raise ValueError if `options.path` is unusable, before any game connects."""
        self._listener, self._options, self._stop_requested = listener, options, False
        self._checkpoints: dict[Path, CheckpointManager] = {}
        path = options.path
        agent = CheckpointManager(path).load_agent(learning=options.learning)
        if agent is None and not options.learning:
            policy_paths = path.parent.glob(f"{glob.escape(path.stem)}.*{path.suffix}")
            if not any(policy_paths):
                raise ValueError(f"There is no agent in {path}, and --no-learning requires one.")

    def serve_games(self, *, once: bool) -> bool:
        """Serve until stopped, or for one game if `once`. Return False if that game failed."""
        host, port = self._listener.getsockname()[:2]
        if not ipaddress.ip_address(host).is_loopback:
            log_error("There is no authentication: any client of this port can train the agent.")
        with contextlib.suppress(_StopRequestedError):
            while True:
                log_info(f"Waiting for a game on {host}, port {port}. Ctrl-C stops.")
                while not self._has_pending_connection(POLL_SECONDS):
                    self._raise_if_stopped()
                succeeded = self._serve_game()
                if once or self._stop_requested:
                    return succeeded
        return True

    def request_stop(self) -> None:
        """Make `serve_games` save and return. Safe in a signal handler or on another thread.

        It only sets a flag, so it cannot interrupt a step or a save.
        """
        self._stop_requested = True

    def _serve_game(self) -> bool:
        try:
            peer, _ = self._listener.accept()
            connection = Connection(peer, self._options.timeout, self._raise_if_stopped)
            with contextlib.closing(connection):
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                session = Session(
                    connection, self._options, self._has_pending_connection, self._checkpoints
                )
                session.serve_game()
        except ConnectionError:
            log_info("The game has disconnected.")
            return True
        except RecursionError:
            log_error("Closed the connection. A message is nested too deeply.")
        except (ValueError, OSError) as error:
            log_error(f"Closed the connection. {error}")
        return False

    def _has_pending_connection(self, timeout: float = 0) -> bool:
        return bool(select.select([self._listener], [], [], timeout)[0])

    def _raise_if_stopped(self) -> None:
        if self._stop_requested:
            raise _StopRequestedError
