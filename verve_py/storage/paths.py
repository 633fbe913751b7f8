"""Checks an output path before any time is spent on producing its content."""

import os
from pathlib import Path


def find_write_error(path: Path, *, may_replace: bool) -> str | None:
    """Return the reason why `path` must not be written, or None if there is none."""
    directory = resolve_path(path).parent
    if not directory.is_dir():
        return f"there is no directory {directory}"
    if os.path.lexists(resolve_path(path)) and not path.is_file():
        return "this is not a regular file"
    if not os.access(directory, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        return "no write permission"
    if path.exists() and path.stat().st_size and not may_replace:
        return "this file exists; add --overwrite to replace it"
    return None


def resolve_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises RuntimeError on a symlink loop.
