"""Detects a fork, after which JAX's threads no longer exist and its calls would hang."""

import os

is_forked = False
_is_registered = False


def raise_if_forked() -> None:
    """Raise RuntimeError in a child that was forked from a process that had agents."""
    if is_forked:
        raise RuntimeError(
            "Agents cannot run in a forked process, because JAX's threads do not survive a fork. "
            'Start workers with multiprocessing.get_context("spawn").'
        )


def register_fork_handler() -> None:
    """Start detecting forks, or raise if one has happened. Call before using JAX for an agent."""
    global _is_registered
    raise_if_forked()
    if not _is_registered and hasattr(os, "register_at_fork"):  # Windows cannot fork.
        os.register_at_fork(after_in_child=_mark_forked)
    _is_registered = True


def _mark_forked() -> None:
    global is_forked
    is_forked = True
