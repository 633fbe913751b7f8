"""Exports an agent as C that keeps learning, and restores a state that the C has stored."""

from verve_py.export.compiler.translate import UnsupportedError
from verve_py.export.csharp import to_csharp
from verve_py.export.sources import Sources, to_c
from verve_py.export.stored import restore

__all__ = ["Sources", "UnsupportedError", "restore", "to_c", "to_csharp"]
