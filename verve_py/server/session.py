"""One game's connection, from the handshake to the final save."""

import contextlib
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from verve_py.server.checkpoints import CheckpointManager, get_policy_path
from verve_py.server.connection import Connection, Message
from verve_py.server.log import log_error, log_info
from verve_py.server.options import ServerOptions
from verve_py.server.policy_handler import PolicyHandler, PolicyReply
from verve_py.server.spaces import parse_env_info

_PROGRESS_INTERVAL_SECONDS = 5.0


class Session:
    """Runs the protocol with one game.

    `checkpoints` maps each policy's path to its manager in the last game, and is updated in place.
    """

    def __init__(
        self,
        connection: Connection,
        options: ServerOptions,
        has_pending_connection: Callable[[], bool],
        checkpoints: dict[Path, CheckpointManager],
    ) -> None:
        self._connection, self._options = connection, options
        self._has_pending_connection, self._checkpoints = has_pending_connection, checkpoints
        self._handlers: list[PolicyHandler] = []

    def serve_game(self) -> None:
        """Serve until an exception ends the game, then save every policy that was trained."""
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._options.on_game_end)
            self._perform_handshake()
            for handler in self._handlers:
                cleanup.callback(handler.save_if_trained)
            cleanup.callback(self._log_progress)
            self._connection.send({"type": "reset"})
            message = self._wait_for_message("reset")
            self._send_actions(handler.handle_reset(message) for handler in self._handlers)
            last_log_time = last_save_time = time.monotonic()
            while True:
                message = self._wait_for_message("step")
                self._send_actions(handler.handle_step(message) for handler in self._handlers)
                for handler in self._handlers:
                    self._options.on_step(handler.policy.name, handler.agent)
                now = time.monotonic()
                if now - last_log_time >= _PROGRESS_INTERVAL_SECONDS:
                    last_log_time = now
                    self._log_progress()
                if now - last_save_time >= self._options.save_interval:
                    last_save_time = now
                    self._save_async()

    def _perform_handshake(self) -> None:
        self._connection.send({"type": "handshake", "major_version": "0", "minor_version": "7"})
        self._connection.send({"type": "env_info"})
        policies = parse_env_info(self._connection.receive("env_info"))
        body_count = sum(len(policy.body_indices) for policy in policies)
        log_info(
            f"A game has connected with {body_count:,} {'body' if body_count == 1 else 'bodies'}. "
            "It is blocked while the agent compiles: about 20 s, unless the program is cached."
        )
        base_path = self._options.path
        for policy in policies:
            path = base_path if len(policies) == 1 else get_policy_path(base_path, policy.name)
            # If an earlier game's saves were redirected, the latest checkpoint is there.
            latest_path = self._checkpoints[path].path if path in self._checkpoints else path
            handler = PolicyHandler(policy, body_count, latest_path, self._options)
            self._handlers.append(handler)
            self._checkpoints[path] = handler.checkpoint

    def _send_actions(self, replies: Iterable[PolicyReply]) -> None:
        actions: dict[int, Any] = {}
        action_values: dict[int, Any] = {}
        for handler, reply in zip(self._handlers, replies, strict=True):
            actions.update(zip(handler.policy.body_indices, reply.actions, strict=True))
            action_values.update(reply.action_values)
        body_indices = range(len(actions))
        message = {"type": "action", "action": [actions[index] for index in body_indices]}
        if action_values:
            message["action_values"] = [action_values.get(index) for index in body_indices]
        self._connection.send(message)

    def _wait_for_message(self, message_type: str) -> Message:
        """An idle game may be paused in a debugger, so wait until another game connects."""
        timeout = self._options.timeout
        deadline, is_idle = time.monotonic() + timeout, False
        while not self._connection.has_pending_data():
            if is_idle and self._has_pending_connection():
                raise ValueError("The game was idle, and another game has connected.")
            if not is_idle and time.monotonic() > deadline:
                is_idle = True
                self._save_async()
                log_error(
                    f"The game has been idle for {timeout:g} s. "
                    "Waiting for its next message, or for another game to connect."
                )
        return self._connection.receive(message_type)

    def _log_progress(self) -> None:
        for handler in self._handlers:
            if handler.progress.step_count:
                suffix = f" ({handler.policy.name})" if len(self._handlers) > 1 else ""
                log_info(handler.progress.flush_summary() + suffix)

    def _save_async(self) -> None:
        for handler in self._handlers:
            handler.checkpoint.save_async(handler.agent)
