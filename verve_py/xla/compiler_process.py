"""Runs a compilation in a child process, which leaves its result in the disk cache.

A thread would not do: tracing holds the GIL for seconds, and XLA cannot be interrupted, so the
game's exit would either wait for the compiler or crash it.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

_processes: set["CompilerProcess"] = set()


class CompilerProcess:
    """A child process that calls a pickled function. It ends no later than this process."""

    def __init__(self, job: bytes) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,  # After a failure, the parent compiles, and raises.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the game to handle.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        _processes.add(self)
        threading.Thread(target=self._send_and_wait, args=(job,), daemon=True).start()

    def is_running(self) -> bool:
        return self in _processes

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _send_and_wait(self, job: bytes) -> None:
        pipe = self._process.stdin
        assert pipe is not None
        with contextlib.suppress(OSError), pipe:
            pipe.write(pickle.dumps(job))
            pipe.flush()
            self._process.wait()
        self._process.wait()
        _processes.discard(self)


def start_process(function: Callable[..., Any], *arguments: Any) -> CompilerProcess | None:
    """Start `function(*arguments)` in a new process. Return None if that is impossible."""
    # In a bundled or embedding application, `sys.executable` is the game itself.
    if not Path(sys.executable or "").name.lower().startswith("python"):
        return None
    try:
        return CompilerProcess(pickle.dumps((function, arguments)))
    except (OSError, pickle.PicklingError, AttributeError, TypeError):
        return None


def _kill_processes() -> None:
    for process in list(_processes):
        process.kill()


def _exit_with_parent() -> None:
    """End this process when its input closes, which happens even if the parent is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _run_job() -> None:
    job = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    function, arguments = pickle.loads(job)  # This imports JAX.
    function(*arguments)


atexit.register(_kill_processes)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_processes.clear)

if __name__ == "__main__":
    _run_job()
