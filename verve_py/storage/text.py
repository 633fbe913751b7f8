"""Reads a user-written text file, such as a map."""

import os
from pathlib import Path


def read_text(path: str | os.PathLike[str], max_length: int) -> str:
    """Return up to `max_length` + 1 characters, so that the caller can detect a longer file."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            return file.read(max_length + 1)
    except UnicodeDecodeError:
        raise ValueError("this is not UTF-8 text; save it as UTF-8") from None
