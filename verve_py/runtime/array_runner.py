"""The runners for algorithms with image input, on the CPU and on an accelerator."""

import struct
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import numpy.typing as npt

from verve_py.runtime.packing import Buffers
from verve_py.runtime.program import Program
from verve_py.runtime.runner import Runner


class ArrayRunner(Runner):
    """Copies the observation into the input array with one NumPy assignment."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        sizes = program.sizes
        self._observation = self._inputs[: sizes.sensor_count]
        self._input_bytes = self._input_bytes[4 * sizes.sensor_count :]
        scalar_count = sizes.learning_index - sizes.sensor_count
        self._write_inputs = struct.Struct(f"{scalar_count}f").pack_into

    def step(self, observation: Sequence[float], *arguments: Any) -> tuple[float, ...]:
        self._observation[:] = observation
        return super().step((), *arguments)

    def run_query(
        self, query: Any, observation: Sequence[float], mask: Sequence[bool] | None
    ) -> Any:
        self._observation[:] = observation
        return super().run_query(query, (), mask)


class DeviceRunner(ArrayRunner):
    """Keeps the state on an accelerator. A step transfers only the input and the small leaves."""

    def __init__(self, program: Program, device: Any) -> None:
        self._device = device
        super().__init__(program)
        self.input_buffers, self._applied_buffers = (self._inputs,), (self._applied,)
        self._read_action = self._add_host_copy(self._read_action)
        self._read_evaluation = self._add_host_copy(self._read_evaluation)
        self._read_stats = self._add_host_copy(self._read_stats)

    def wait_until_compiled(self, timeout: float | None) -> bool:
        return True  # The constructor compiles.

    def _add_host_copy(self, read: Any) -> Any:
        return lambda buffer: read(self._copy_to_host(buffer))

    def _load_functions(self) -> Any:
        functions = self.program.portable_functions
        buffers = functions.step(
            functions.init(*self._copy_to_device((np.uint32(0),))), self._inputs
        )
        buffers = functions.override(functions.step(buffers, self._inputs), self._applied)
        functions.evaluate(buffers, self._inputs).block_until_ready()
        return functions

    def _is_loaded(self, name: str) -> bool:
        return True

    def _select_step(self) -> None:
        self._step = self._functions.step

    def _copy_to_device(self, buffers: tuple[Any, ...]) -> Buffers:
        return tuple(jax.device_put(buffers, self._device))

    def _copy_to_host(self, buffer: Any) -> npt.NDArray[Any]:
        return np.array(buffer)


def create_runner(program: Program) -> Runner:
    """Return a runner for JAX's default GPU or TPU, or for the CPU if there is none."""
    device = get_accelerator()
    return ArrayRunner(program) if device is None else DeviceRunner(program, device)


def get_accelerator() -> Any:
    """Return JAX's default device, or None if that is a CPU."""
    device = jax.device_put(np.int32(0)).device
    return None if device.platform == "cpu" else device
