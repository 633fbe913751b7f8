"""Loads and saves a policy's checkpoint, without overwriting another program's changes."""

import hashlib
import os
import tempfile
import threading
import urllib.parse
from pathlib import Path

from verve_py.agent.agent import Agent
from verve_py.rainbow.agent import RainbowAgent
from verve_py.runtime.tensorboard import get_step_count
from verve_py.server.log import log_error, log_info
from verve_py.server.options import ServedAgent
from verve_py.storage.paths import find_write_error
from verve_py.storage.reader import read


class CheckpointManager:
    """Manages the checkpoint file of one policy."""

    def __init__(self, path: Path) -> None:
        self.path, self.has_unsaved_changes = path, False
        self._digest = _compute_digest(path)
        self._save_thread: threading.Thread | None = None

    def load_agent(self, *, learning: bool) -> ServedAgent | None:
        """Return the saved agent, or None if there is none. Raise ValueError for a bad path."""
        agent: ServedAgent | None = None
        if self._digest is not None:
            saved = read(self.path)
            is_rainbow = saved.description.kind == RainbowAgent.kind
            agent = RainbowAgent.from_saved(saved) if is_rainbow else Agent.from_saved(saved)
            agent.learning = learning = learning and agent.learning
            if learning and saved.bodies:
                raise ValueError(
                    f"{self.path} contains a Crowd, whose episode states a save would discard. "
                    "Serve a file from crowd.agent.save(), or add --no-learning."
                )
        if learning and (reason := find_write_error(self.path, may_replace=True)):
            raise ValueError(f"{self.path}: {reason}.")
        return agent

    def save_async(self, agent: ServedAgent) -> None:
        """Save on a background thread, which locks `agent` only while it copies the state."""
        if self.has_unsaved_changes and not (self._save_thread and self._save_thread.is_alive()):
            self._save_thread = threading.Thread(target=self._try_save, args=(agent,))
            self._save_thread.start()

    def save_final(self, agent: ServedAgent) -> None:
        """Save synchronously, in the temporary directory if `path` cannot be written."""
        if self._save_thread:
            self._save_thread.join()
        if self.has_unsaved_changes and not self._try_save(agent, is_final=True):
            self._redirect_saves(Path(tempfile.gettempdir()))
            agent.save(self.path)
        log_info(f"Saved {self.path}, which has learned from {count_steps(agent):,} steps.")

    def _try_save(self, agent: ServedAgent, *, is_final: bool = False) -> bool:
        self.has_unsaved_changes = False  # Cleared first, so that a concurrent step sets it again.
        try:
            if _compute_digest(self.path) not in (None, self._digest):
                modified_path = self.path
                self._redirect_saves(modified_path.parent)
                log_error(
                    f"Another program modified {modified_path}, so saves now go to {self.path}."
                )
            if isinstance(agent, RainbowAgent) and not is_final:
                self.has_unsaved_changes = True  # Its replay buffer is too large to save often.
                agent.save(self.path, replay=False)
            else:
                agent.save(self.path)
            self._digest = _compute_digest(self.path)
        except (OSError, ValueError) as error:
            self.has_unsaved_changes = True
            log_error(f"Could not save {self.path}: {error}")
            return False
        return True

    def _redirect_saves(self, directory: Path) -> None:
        descriptor, name = tempfile.mkstemp(self.path.suffix, f"{self.path.stem}-", directory)
        os.close(descriptor)
        self.path = Path(name)


def count_steps(agent: ServedAgent) -> int:
    return get_step_count(agent.stats, default=0)


def get_policy_path(base_path: Path, policy_name: str) -> Path:
    """Return `STEM.POLICY.xml`. The name comes from the game, so path separators are escaped."""
    escaped_name = urllib.parse.quote(policy_name, safe="")
    return base_path.with_name(f"{base_path.stem}.{escaped_name}{base_path.suffix or '.xml'}")


def _compute_digest(path: Path) -> bytes | None:
    """Return the hash of the file's content, or None if it is missing or empty.

    Metadata is no evidence of a change: backup and synchronisation tools rewrite it.
    """
    if not path.is_file() or not path.stat().st_size:
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
