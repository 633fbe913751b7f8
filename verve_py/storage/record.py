"""The contents of an agent file, its size limits, and the error for an invalid one."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from verve_py.spaces.offsets import ObservationOffsets
from verve_py.spaces.specs import Spec
from verve_py.spaces.tree import (
    ScalarSpace,
    Space,
    check_count,
    iter_labelled_scalars,
    iter_labelled_sensors,
)
from verve_py.storage.arrays import StoredArray

LIMITS = {"bytes in the file": 2**31, "bytes of state": 2**32, "XML elements": 500_000}


class AgentFileError(ValueError):
    """A file is not a valid agent, or an agent cannot be saved."""


@contextlib.contextmanager
def wrap_file_errors(path: str | os.PathLike[str], operation: str) -> Iterator[None]:
    """Turn a ValueError into an AgentFileError that names the file."""
    try:
        yield
    except ValueError as error:
        raise AgentFileError(f"Cannot {operation} {os.fspath(path)}: {error}") from None


def check_limit(quantity: str, count: int) -> None:
    """Enforce `LIMITS[quantity]`. The writer does too, so that every saved file can be loaded."""
    check_count(quantity, count, LIMITS[quantity])


@dataclass(frozen=True)
class AgentDescription:
    """Everything about an agent except its state. Settings are strings, as in the file."""

    kind: str
    settings: dict[str, str]
    sensors: Space
    actions: Space
    offsets: ObservationOffsets
    learning: bool

    @property
    def sensor_specs(self) -> dict[str, Any]:
        """Each sensor's `Spec`, or each entity list, by name and in order."""
        return {
            label: sensor.spec if isinstance(sensor, ScalarSpace) else sensor
            for label, sensor in iter_labelled_sensors(self.sensors)
        }

    @property
    def action_specs(self) -> dict[str, Spec]:
        """Each action head by name, in order."""
        return {
            label: scalar.spec for label, scalar in iter_labelled_scalars(self.actions, "action")
        }


@dataclass(frozen=True)
class SavedAgent:
    """A parsed file, with its arrays still compressed."""

    path: str
    description: AgentDescription
    arrays: dict[str, StoredArray]
    bodies: dict[str, StoredArray]  # A crowd's per-environment episode state; else empty.
    source_format: int  # The file's format version, which selects the algorithm's migration.

    @property
    def stats(self) -> dict[str, float]:
        """The agent's `stats` when it was saved."""
        with wrap_file_errors(self.path, "load"):
            return {
                name.removeprefix("stats."): array.read().item()
                for name, array in self.arrays.items()
                if name.startswith("stats.") and not array.shape
            }
