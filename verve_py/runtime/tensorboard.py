"""Writes scalars to TensorBoard event files, with the optional dependency tensorboardX."""

import contextlib
import os
import secrets
import struct
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from verve_py.inputs.scalars import parse_number
from verve_py.spaces.specs import parse_integer


class TensorBoardLogger:
    """Logs the `stats` of an agent of any kind, or of a crowd. Call `log_frame` once per frame."""

    def __init__(
        self, agent: Any, directory: str | os.PathLike[str], *, interval: int = 100
    ) -> None:
        """Create an event file in `directory`, for a record on every `interval`-th frame."""
        if not hasattr(getattr(agent, "stats", None), "_asdict"):
            raise ValueError(f"agent must be an agent or a Crowd, got {agent!r:.80}.")
        self._agent, self._interval = agent, parse_integer("interval", interval, 1, 2**31)
        self._frame_count, self._logged_stats = 0, agent.stats
        self._writer = EventWriter(directory)

    def log_frame(self) -> None:
        """Count one frame, and write the statistics if a record is due."""
        self._frame_count += 1
        if self._frame_count % self._interval == 0:
            self._write_stats()

    def log_scalars(self, scalars: Mapping[str, float]) -> None:
        """Write the game's own numbers now, such as `{"game/score": 12}`."""
        if not isinstance(scalars, Mapping) or not all(isinstance(tag, str) for tag in scalars):
            raise ValueError(f"scalars must be a dict of numbers by name, got {scalars!r:.80}.")
        parsed = {tag: parse_number(f"scalars[{tag!r}]", value) for tag, value in scalars.items()}
        self._writer.write_scalars(get_step_count(self._agent.stats, self._frame_count), parsed)

    def close(self) -> None:
        """Write the latest statistics and close the file. Later calls write nothing."""
        self._write_stats()
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write_stats(self) -> None:
        stats = self._agent.stats
        if stats == self._logged_stats and hasattr(stats, "steps"):
            return  # The agent is frozen, so this would repeat the last record.
        self._logged_stats, fields = stats, stats._asdict()
        if fields.get("episodes") == 0:  # The returns are placeholders until an episode ends.
            fields = {name: value for name, value in fields.items() if not name.endswith("_return")}
        scalars = {f"agent/{name}": value for name, value in fields.items()}
        self._writer.write_scalars(get_step_count(stats, self._frame_count), scalars)


def get_step_count(stats: Any, default: int) -> int:
    """Return the agent's lifetime step count, if it has one, so that a resumed curve continues."""
    return int(getattr(stats, "steps", getattr(stats, "frames", default)))


class EventWriter:
    """Appends events to a new file in `directory`, synchronously.

    The writers of tensorboardX are unsuitable for a game: `SummaryWriter` blocks forever once its
    thread has failed, and `RecordWriter.flush` waits for the disk.
    """

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self._event_class, self._compute_checksum = import_tensorboardx()
        if not isinstance(directory, str | os.PathLike):
            raise ValueError(f"directory must be a path, got {directory!r:.80}.")
        Path(directory).mkdir(parents=True, exist_ok=True)
        # TensorBoard reads a directory's files in the order of their names.
        name = f"events.out.tfevents.{time.time():.6f}.{secrets.token_hex(4)}"
        self._file = Path(directory, name).open("xb")  # noqa: SIM115
        self._write_event(self._event_class(wall_time=time.time(), file_version="brain.Event:2"))

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        event = self._event_class(wall_time=time.time(), step=step)
        for tag, value in scalars.items():
            event.summary.value.add(tag=tag, simple_value=float(value))
        self._write_event(event)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # Closing retries a failed write, which was reported.
            self._file.close()

    def _write_event(self, event: Any) -> None:
        if self._file.closed:
            return
        payload = event.SerializeToString()
        try:
            for field in struct.pack("<Q", len(payload)), payload:  # The TFRecord format.
                self._file.write(field + struct.pack("<I", self._compute_checksum(field)))
            self._file.flush()
        except OSError as error:  # A full disk must not end the game, or lose its training.
            self.close()
            warnings.warn(f"Stopped logging to {self._file.name}: {error}", stacklevel=2)


def import_tensorboardx() -> tuple[Any, Any]:
    """Return the `Event` message class and the TFRecord checksum function."""
    try:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import masked_crc32c
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "TensorBoard logs need the extra verve-py[tensorboard]. "
            "Install its one package with: pip install tensorboardX",
            name=error.name,
        ) from error
    return Event, masked_crc32c
