"""Graceful shutdown for the commands that have an agent to save."""

import contextlib
import signal
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def handle_stop_signals(request_stop: Callable[[], None]) -> Iterator[None]:
    """Call `request_stop` on SIGINT, SIGTERM or SIGHUP, instead of exiting."""
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    # A closing terminal sends SIGHUP. Windows does not define it, and nohup ignores it.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal_numbers.append(signal.SIGHUP)
    with contextlib.ExitStack() as cleanup:
        for signal_number in signal_numbers:
            previous_handler = signal.signal(signal_number, lambda *_: request_stop())
            cleanup.callback(signal.signal, signal_number, previous_handler)
        yield
