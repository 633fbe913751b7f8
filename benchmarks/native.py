"""Builds an exported agent as a shared library, and calls it through the Python agent's API."""

import ctypes
import subprocess
from collections.abc import Sequence
from ctypes import c_char_p, c_float, c_int, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

import jax
import numpy as np

from verve_py.export import Sources, stored

STRICT_FLAGS = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic")

_UPDATE_TYPES = [c_void_p, c_void_p, c_float, c_int]
_ARGUMENT_TYPES = {
    "init": [c_void_p],
    "update": [*_UPDATE_TYPES, c_void_p],
    "update_masked": [*_UPDATE_TYPES, c_void_p, c_void_p],
    "update_timed": [*_UPDATE_TYPES, c_float, c_void_p, c_void_p],
    "begin_update": [*_UPDATE_TYPES, c_void_p, c_void_p, c_void_p],
    "finish_update": [c_void_p],
    "override_action": [c_void_p, c_void_p, c_int],
    "act": [c_void_p] * 4,
    "value": [c_void_p] * 4,
    "get_action_values": [c_void_p] * 4,
    "stats": [c_void_p] * 2,
    "set_learning": [c_void_p, c_int],
    "set_skill_level": [c_void_p, c_float],
    "reseed": [c_void_p, c_uint32],
    "store": [c_void_p, c_void_p, c_size_t],
    "restore": [c_void_p, c_void_p, c_size_t],
}


def write_sources(sources: Sources, directory: Path) -> Path:
    """Write npc.h and npc.c, and return the path of npc.c."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "npc.h").write_text(sources.header)
    (directory / "npc.c").write_text(sources.code)
    return directory / "npc.c"


def build_library(sources: Sources, directory: Path, command: Sequence[str]) -> ctypes.CDLL:
    """Build and load npc.so with `command`, a compiler and its flags, in a new `directory`."""
    code_path, library_path = write_sources(sources, directory), directory / "npc.so"
    arguments = [*STRICT_FLAGS, "-shared", "-fPIC", code_path, "-o", library_path, "-lm"]
    subprocess.run([*command, *arguments], check=True)
    return load_library(library_path)


def load_library(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    for name, argument_types in _ARGUMENT_TYPES.items():
        getattr(library, f"npc_{name}").argtypes = argument_types
    library.npc_state_size.restype = library.npc_stored_size.restype = c_size_t
    library.npc_error_text.restype = c_char_p
    return library


def encode_end(terminated: bool, truncated: bool) -> int:
    """Return the `end` argument of `npc_update`."""
    return 1 if terminated else 2 * truncated


class NativeAgent:
    """One state of an exported `agent`. An action is a number, or a list with one per head."""

    def __init__(self, library: ctypes.CDLL, agent: Any, real_type: type = np.float32) -> None:
        self._library, self._heads, self._real_type = library, agent.layout.heads, real_type
        self.state_buffer = np.empty(library.npc_state_size(), np.uint8)
        self._action = np.zeros(len(self._heads), real_type)
        library.npc_init(self.state_buffer.ctypes.data)

    def call_function(self, name: str, *arguments: Any) -> int:
        """Call npc_`name` on the state, with arrays as pointers, and return its error code."""
        c_arguments = (x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments)
        return getattr(self._library, f"npc_{name}")(self.state_buffer.ctypes.data, *c_arguments)

    def update(
        self,
        obs: Any,
        reward: float = 0.0,
        *,
        terminated: bool = False,
        truncated: bool = False,
        dt: float | None = None,
        mask: Any = None,
    ) -> Any:
        arguments = (np.array(obs, self._real_type), reward, encode_end(terminated, truncated))
        if dt is None:
            self._call_checked("update_masked", *arguments, _encode_mask(mask), self._action)
        else:
            self._call_checked("update_timed", *arguments, dt, _encode_mask(mask), self._action)
        return self._decode_action()

    def override_action(self, applied: Any, *, demonstration: bool = False) -> None:
        self._call_checked("override_action", np.array(applied, self._real_type), demonstration)

    def act(self, obs: Any, *, mask: Any = None) -> Any:
        self._call_checked("act", np.array(obs, self._real_type), _encode_mask(mask), self._action)
        return self._decode_action()

    def value(self, obs: Any, *, mask: Any = None) -> float:
        output = np.zeros(1, np.float32)
        self._call_checked("value", np.array(obs, self._real_type), _encode_mask(mask), output)
        return output.item()

    def store_state(self) -> bytes:
        output = np.empty(self._library.npc_stored_size(), np.uint8)
        self._call_checked("store", output, len(output))
        return output.tobytes()

    def _decode_action(self) -> Any:
        pairs = zip(self._heads, self._action.tolist(), strict=True)
        values = [int(value) if hasattr(head, "size") else value for head, value in pairs]
        return values if len(values) > 1 else values[0]

    def _call_checked(self, name: str, *arguments: Any) -> None:
        if code := self.call_function(name, *arguments):
            raise ValueError(self._library.npc_error_text(code).decode())


class StepComparator:
    """Steps `native_agent`. Every `stride` steps, `agent` takes the same step from its state."""

    def __init__(self, native_agent: NativeAgent, agent: Any, stride: int = 1) -> None:
        self._native_agent, self._agent, self._stride = native_agent, agent, stride
        self._step_count = 0
        self._template = jax.tree.map(np.asarray, agent.state)
        self._state = None  # The C state after the last step, if that step was compared.
        self.errors: list[float] = []  # For each compared step, the maximum over the leaves.
        self.action_pairs: list[tuple[Any, Any]] = []  # C's and Python's.

    def update(self, *arguments: Any, **keywords: Any) -> Any:
        self._step_count += 1
        if self._step_count % self._stride:
            self._state = None
            return self._native_agent.update(*arguments, **keywords)
        previous_state = self._state or self._read_native_state()
        action = self._native_agent.update(*arguments, **keywords)
        self._state = self._read_native_state()

        def run_python_step(state: Any) -> tuple[Any, list[np.ndarray]]:
            self._agent.state = state
            python_action = self._agent.update(*arguments, **keywords)
            _, arrays = self._agent.__getstate__()  # Faster than `state`, as it stays in NumPy.
            return python_action, list(arrays.values())

        self.compare_step(previous_state, action, jax.tree.leaves(self._state), run_python_step)
        return action

    def compare_step(
        self, previous_state: Any, action: Any, leaves: list[np.ndarray], run_python_step: Any
    ) -> None:
        """Record how C's `action` and next `leaves` differ from `run_python_step`'s."""
        python_action, python_leaves = run_python_step(previous_state)
        self.errors.append(max(map(compute_error, leaves, python_leaves)))
        self.action_pairs.append((action, python_action))

    def _read_native_state(self) -> Any:
        return stored.decode_state(self._native_agent.store_state(), self._template)


def compute_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the maximum error relative to max(|expected|, 1), or 1 if any integer differs."""
    if np.array_equal(actual, expected):
        return 0.0
    if actual.dtype != np.float32:
        return 1.0
    return float(np.abs(actual - expected).max() / max(np.abs(expected).max(), 1))


def _encode_mask(mask: Any) -> np.ndarray | None:
    return None if mask is None else np.array(mask, np.uint8)
