"""Atomic file replacement."""

import contextlib
import glob
import os
import secrets
import shutil
from pathlib import Path

_TOKEN_DIGITS = 12


def replace_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a temporary file and rename it to `path`. Follows symlinks and keeps permissions."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {os.fspath(path)}, which is not a regular file.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"Cannot save to {os.fspath(path)}, which is read-only.")
    stem, token = f".{target.name[:40]}", secrets.token_hex(_TOKEN_DIGITS // 2)
    try:
        _remove_stale_files(target.parent, stem)
        try:
            _write_and_rename(target.with_name(f"{stem}.{token}.tmp"), target, content)
        except FileNotFoundError:
            # A concurrent save removed the temporary file as stale. Its pattern misses this name.
            _write_and_rename(target.with_name(f"{stem}.{token}.again.tmp"), target, content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _remove_stale_files(directory: Path, stem: str) -> None:
    """Delete the temporary files that killed processes have left."""
    for stale_file in directory.glob(f"{glob.escape(stem)}.{'[0-9a-f]' * _TOKEN_DIGITS}.tmp"):
        with contextlib.suppress(OSError):
            stale_file.unlink()


def _write_and_rename(temporary_path: Path, target: Path, content: bytes) -> None:
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Otherwise a power failure could leave `target` empty.
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
