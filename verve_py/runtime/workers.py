"""The worker threads that all agents share.

A job is only a hint: its owner does the work itself if no worker has. So a dropped job loses
nothing, and no caller waits behind other agents' jobs.
"""

import atexit
import contextlib
import os
import queue
import threading
from collections.abc import Callable

MAX_DEFAULT_THREADS = 4

_jobs: "queue.SimpleQueue[Callable[[], None] | None]" = queue.SimpleQueue()
_threads: list[threading.Thread] = []
_is_exiting = False

submit_job = _jobs.put  # The job must not raise.


def get_thread_limit() -> int:
    """Return `VERVE_WORKER_THREADS`, or by default a count that leaves one core to the game."""
    if not (text := os.environ.get("VERVE_WORKER_THREADS", "").strip()):
        return max(min((os.cpu_count() or 1) - 1, MAX_DEFAULT_THREADS), 1)
    if not text.isdecimal():
        raise ValueError(f"VERVE_WORKER_THREADS must be an integer, 0 or more, got {text!r:.40}.")
    return int(text)


def add_thread() -> bool:
    """Start another worker, unless there are enough. Return whether jobs should be submitted."""
    limit = get_thread_limit()
    if len(_threads) < limit and not _is_exiting:
        thread = threading.Thread(target=_run_jobs, name="verve-worker", daemon=True)
        with contextlib.suppress(RuntimeError):  # The interpreter is exiting, or has no threads.
            thread.start()
            _threads.append(thread)
    return limit > 0 and bool(_threads)


def _run_jobs() -> None:
    while (job := _jobs.get()) is not None and not _is_exiting:
        job()
        del job  # Otherwise an idle worker would keep the last agent's state alive.


@atexit.register
def _stop_threads() -> None:
    """Wait for the running jobs. A thread that left XLA during finalisation would abort."""
    global _is_exiting
    _is_exiting = True
    for _ in _threads:
        _jobs.put(None)
    for thread in _threads:
        thread.join()
