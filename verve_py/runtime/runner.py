"""Owns one agent's buffers, and makes its one compiled call per step with minimal overhead."""

import contextlib
import functools
import struct
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
import numpy.typing as npt

from verve_py.runtime.packing import Buffers, NamedArrays, create_scalar_reader
from verve_py.runtime.program import Program
from verve_py.xla import cpu

Result = TypeVar("Result")

# The seconds that a new learning agent may stay unused before its step compiles in the background.
# A program that freezes or discards it sooner never compiles the learner. None disables this.
PREFETCH_DELAY: float | None = 1.0


class Runner:
    """One agent's state and input array. The caller validates the input and holds a lock."""

    def __init__(self, program: Program) -> None:
        self.program, sizes = program, program.sizes
        self._inputs, device_inputs = cpu.create_shared_array(sizes.rates_slice.stop)
        self._applied, device_applied = cpu.create_shared_array(sizes.head_count + 1)
        # Each of these has one element, so that `step` can pass them to `map`.
        self.input_buffers, self._applied_buffers = (device_inputs,), (device_applied,)
        # The primary and the secondary buffers. Empty until a new agent's state is first needed.
        self.state_buffers: list[Buffers] = []
        self._seed, self._learning = 0, True
        self._step: Any = None  # Selected on the first step after `set_learning`.
        self._prefetch_timer: threading.Timer | None = None
        self._mask = self._inputs[sizes.mask_slice]
        self._input_bytes = self._inputs.data.cast("B")
        self._write_inputs = struct.Struct(f"{sizes.learning_index}f").pack_into
        self._read_action = struct.Struct(f"{sizes.head_count}f").unpack_from
        self._read_evaluation = struct.Struct(f"{sizes.head_count + 1}f").unpack_from
        self._functions = self._load_functions()

    def step(
        self,
        observation: Sequence[float],
        reward: float,
        terminated: bool,
        truncated: bool,
        dt: float,
        mask: Sequence[bool] | None,
    ) -> tuple[float, ...]:
        """Run one step, and return the action as one number per head."""
        if self._step is None:
            self._select_step()
        self._write_step_inputs(observation, reward, terminated, truncated, dt, mask)
        state_buffers = self.state_buffers
        # The call consumes the donated buffers. With `map`, no bytecode runs between the call and
        # the assignment of the new buffers, so a KeyboardInterrupt cannot lose the state.
        state_buffers[:1] = map(self._step, state_buffers, self.input_buffers)
        return self._read_action(state_buffers[0][0])  # The buffer protocol is the fastest read.

    def run_step(self, step: Callable[..., Result], *arguments: Any) -> Result:
        """Return `step(*arguments)`, which replaces the primary buffers as a step does."""
        self.finish_work()
        return step(*arguments)

    def finish_work(self) -> None:
        """Bring `state_buffers` up to date with all earlier calls."""
        if not self.state_buffers:
            self.state_buffers[:] = self._create_state()

    def override_action(self, action: Sequence[float], is_demonstration: bool) -> None:
        self.finish_work()
        self._apply_override((*action, is_demonstration))

    def evaluate(
        self, observation: Sequence[float], mask: Sequence[bool] | None
    ) -> tuple[float, ...]:
        """Return the greedy action as one number per head, followed by the value."""
        return self._read_evaluation(self.run_query(self._functions.evaluate, observation, mask))

    def run_query(
        self, query: Any, observation: Sequence[float], mask: Sequence[bool] | None
    ) -> Any:
        """Call `query`, a compiled read-only function of the state buffers and the input array."""
        self.finish_work()
        self._write_step_inputs(observation, 0, False, False, 0, mask)
        return query(self._get_buffers(), *self.input_buffers)

    def set_learning(self, learning: bool) -> None:
        self._step = None
        self._inputs[self.program.sizes.learning_index] = self._learning = learning

    def set_rates(self, rates: Any) -> None:
        self._inputs[self.program.sizes.rates_slice] = jax.tree.leaves(rates)

    def init_state(self, seed: int) -> None:
        """Give a new runner an untrained state. It is created now if it can also take a step."""
        self._seed = seed
        if self._is_loaded("step"):
            self.finish_work()

    def set_state(self, state: Any) -> None:
        """Replace the state with a copy of `state`, which the caller has validated."""
        packing = self.program.packing
        buffers = packing.pack(state, np.zeros(packing.header_size), np)
        self.state_buffers[:] = packing.group_buffers(self._copy_to_device(buffers))

    def get_state(self) -> Any:
        """Return a copy of the state, with NumPy leaves."""
        return self.program.packing.structure.unflatten(self.get_arrays().values())

    def get_arrays(self, *, include_optional: bool = True) -> NamedArrays:
        """Return a copy of the state's leaves by name, with or without the optional field's."""
        self.finish_work()
        packing, (shared_buffer, *large_buffers) = self.program.packing, self._get_buffers()
        state = packing.unpack([self._copy_to_host(shared_buffer), *large_buffers])
        return {
            leaf.name: self._copy_to_host(value) if leaf.packed_slice is None else value
            for leaf, value in zip(packing.leaves, jax.tree.leaves(state), strict=True)
            if include_optional or leaf.name not in packing.optional_names
        }

    def get_stats(self) -> Any:
        """Return the state's `stats`, as Python numbers."""
        if not self.state_buffers:
            self.finish_work()
        return self._read_stats(self.state_buffers[0][0])

    def wait_until_compiled(self, timeout: float | None) -> bool:
        """Return whether every function for the current `learning` is loaded within `timeout`."""
        names = self.program.list_all_functions(learning=self._learning)
        return self.program.functions.ensure_loaded(names, timeout)

    def schedule_prefetch(self, names: Sequence[str]) -> None:
        """Compile `names` in the background after a delay, in place of any scheduled before."""
        if self._prefetch_timer is not None:
            self._prefetch_timer.cancel()
        if PREFETCH_DELAY is not None and not all(map(self._is_loaded, names)):
            timer = threading.Timer(PREFETCH_DELAY, _prefetch_functions, (weakref.ref(self), names))
            self._prefetch_timer, timer.daemon = timer, True
            with contextlib.suppress(RuntimeError):  # The interpreter is exiting.
                timer.start()

    @functools.cached_property
    def _read_stats(self) -> Callable[[Any], Any]:
        packing = self.program.packing
        leaves = jax.tree.unflatten(packing.structure, packing.leaves).stats
        read_scalars = create_scalar_reader(leaves)
        return lambda buffer: leaves._make(read_scalars(buffer))

    def _load_functions(self) -> Any:
        """Load what the disk cache holds now, so that no frame waits for it."""
        functions = self.program.functions
        functions.load_cached(["frozen_step", *self.program.list_all_functions(learning=True)])
        if functions.is_loaded("init"):
            _ = self._read_stats
        self.schedule_prefetch(self.program.list_step_functions(learning=True))
        return functions

    def _is_loaded(self, name: str) -> bool:
        return self.program.functions.is_loaded(name)

    def _write_step_inputs(
        self,
        observation: Sequence[float],
        reward: float,
        terminated: bool,
        truncated: bool,
        dt: float,
        mask: Sequence[bool] | None,
    ) -> None:
        self._write_inputs(
            self._input_bytes, 0, *observation, reward, terminated, truncated, dt, mask is not None
        )
        if mask is not None:
            self._mask[:] = mask

    def _select_step(self) -> None:
        self.program.functions.ensure_loaded(
            self.program.list_step_functions(learning=self._learning)
        )
        self.finish_work()
        self._step = getattr(self._functions, self.program.get_step_name(learning=self._learning))

    def _get_buffers(self) -> Buffers:
        return self.state_buffers[0] + self.state_buffers[1]

    def _create_state(self) -> list[Buffers]:
        buffers = self._functions.init(*self._copy_to_device((np.uint32(self._seed),)))
        return self.program.packing.group_buffers(buffers)

    def _apply_override(self, applied: Sequence[float]) -> None:
        override, state_buffers = self._functions.override, self.state_buffers
        self._applied[:] = applied
        state_buffers[:1] = map(override, state_buffers, self._applied_buffers)

    def _copy_to_device(self, buffers: tuple[Any, ...]) -> Buffers:
        return cpu.copy_to_device(buffers)

    def _copy_to_host(self, buffer: Any) -> npt.NDArray[Any]:
        return copy_to_host(buffer)


def _prefetch_functions(reference: "weakref.ref[Runner]", names: Sequence[str]) -> None:
    if (runner := reference()) is None or not runner._learning:
        return
    functions = runner.program.functions
    if time.monotonic() - functions.last_compile_time < (PREFETCH_DELAY or 0):
        runner.schedule_prefetch(names)  # The agent is in use, and may compile them itself.
    else:
        functions.start_in_background(names)


def copy_to_host(buffer: Any) -> npt.NDArray[Any]:
    # `np.asarray` would leave a view, which stops the next step from updating the buffer in place.
    return np.array(memoryview(buffer))
