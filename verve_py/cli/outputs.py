"""Validates a command's output paths before it starts any slow work."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from verve_py.storage.paths import find_write_error, resolve_path

_ALLOWED_SUFFIXES = {"plot": (".png", ".svg", ".pdf"), "gif": (".gif",)}


class OutputPaths(NamedTuple):
    """The values of `--save`, `--plot` and `--gif`."""

    save: Path | None = None
    plot: Path | None = None
    gif: Path | None = None

    def validate(self, *, overwrite: bool, load_path: Path | None = None) -> None:
        """Raise ValueError if a path cannot be written, or would replace an unrelated file."""
        used_paths: set[Path] = set()
        for option, path in self._asdict().items():
            if path is None:
                continue
            resolved_path = resolve_path(path)
            is_resumed = option == "save" and load_path and resolve_path(load_path) == resolved_path
            reason = find_write_error(path, may_replace=overwrite or bool(is_resumed))
            if option in _ALLOWED_SUFFIXES and path.suffix.lower() not in _ALLOWED_SUFFIXES[option]:
                reason = f"the name must end in {' or '.join(_ALLOWED_SUFFIXES[option])}"
            if reason or resolved_path in used_paths:
                raise ValueError(f"--{option} {path}: {reason or 'another output has this path'}.")
            used_paths.add(resolved_path)


def validate_output_directory(
    directory: Path, may_replace: Mapping[Path, bool], *, option: str = "--out"
) -> None:
    """Validate `directory`, which need not exist, and each path in `may_replace`."""
    candidates = (directory, *directory.absolute().parents)
    nearest_existing = next(path for path in candidates if os.path.lexists(path))
    if not nearest_existing.is_dir():
        raise ValueError(f"{option} {directory}: {nearest_existing} is not a directory.")
    if not os.access(nearest_existing, os.W_OK):
        raise ValueError(f"{option} {directory}: no write permission.")
    if nearest_existing is directory:
        for path, is_replaceable in may_replace.items():
            if reason := find_write_error(path, may_replace=is_replaceable):
                raise ValueError(f"{path}: {reason}.")
