"""The `verve` command."""

from verve_py.cli.app import main

__all__ = ["main"]
