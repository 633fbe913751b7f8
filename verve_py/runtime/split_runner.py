"""The runner for a `SplitStep`, which returns the action and leaves the rest to a worker.

A preselected step is pending until its inputs are consumed. Pending learning is recorded in the
header of the state buffers. Each is cleared atomically with the replacement of the state, so it
runs exactly once, on a worker or in the next call that needs the state. The result does not depend
on which.
"""

import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import chain
from operator import setitem
from time import perf_counter
from typing import Any

import numpy as np

from verve_py.runtime import workers
from verve_py.runtime.packing import Buffers
from verve_py.runtime.program import Program
from verve_py.runtime.runner import Result, Runner

# If this many consecutive steps are each followed by a call within `MIN_GAP_SECONDS`, a thread
# switch would cost more than it saves, and the calling thread does the work.
MIN_GAP_SECONDS, MAX_SHORT_GAPS = 3e-4, 4


class SplitRunner(Runner):
    def __init__(self, program: Program) -> None:
        self._has_workers = workers.add_thread()
        super().__init__(program)
        self._read_work = struct.Struct(f"{4 * program.sizes.head_count}xf").unpack_from
        offset, head_count = 4 * program.sizes.preselection_slice.start, program.sizes.head_count
        self._read_preselection = struct.Struct(f"{offset}x{1 + head_count}f").unpack_from
        self._lock = threading.RLock()  # Guards `state_buffers` against the workers.
        # A worker takes this first, and releases it before it learns. It guards `get_stats`.
        self._step_lock = threading.RLock()
        self._pending_inputs: list[Any] = []  # Of at most one step, whose action was returned.
        self._step_end_time = 0.0  # Of a step that had work, until the next `finish_work`.
        self._short_gap_count = 0
        self._queued_overrides: list[Sequence[float]] = []
        self._step_stats: Any = None  # A copy to return while a worker holds the buffers.
        self._worker_error: Exception | None = None

    def step(self, *arguments: Any) -> tuple[float, ...]:
        if not self.state_buffers and self._can_defer_step():
            return self._defer_step(*arguments)
        return self.run_step(self._preselect_action if self._learning else super().step, *arguments)

    def run_step(self, step: Callable[..., Result], *arguments: Any) -> Result:
        self._measure_gap()
        with self._lock:
            self._finish_work()
            self._step_stats = None
            result = step(*arguments)
            if not (self._pending_inputs or self._get_learn_name()):
                return result
            uses_worker = self._has_workers and self._short_gap_count < MAX_SHORT_GAPS
            if not uses_worker:
                self._run_pending_work()
        self._step_end_time = perf_counter()
        if uses_worker:
            workers.submit_job(self._run_work_on_worker)
        return result

    def finish_work(self) -> None:
        self._measure_gap()
        with self._lock:
            self._finish_work()

    def override_action(self, action: Sequence[float], is_demonstration: bool) -> None:
        self._queued_overrides.append((*action, is_demonstration))
        if not self._step_end_time:
            self.finish_work()

    def get_stats(self) -> Any:
        if not self.state_buffers:
            self.finish_work()
        with self._step_lock:
            self._run_pending_step()
            return self._step_stats or super().get_stats()  # Learning does not change them.

    def set_state(self, state: Any) -> None:
        with self._lock:
            self._pending_inputs.clear()
            self._queued_overrides.clear()
            self._step_stats = None
            super().set_state(state)

    def _preselect_action(self, *arguments: Any) -> tuple[float, ...]:
        """Return the step's action, and leave the step pending unless the action depends on it."""
        if self._step is None:
            self._select_step()
        self._write_step_inputs(*arguments)
        buffers = self.state_buffers[0][: self.program.packing.preselect_count]
        inputs = self._functions.preselect(buffers, *self.input_buffers)
        values = self._read_preselection(inputs)
        if not values[0]:
            return super().step(*arguments)
        self._pending_inputs.append(inputs)
        return values[1:]

    def _measure_gap(self) -> None:
        if self._step_end_time:
            is_short = perf_counter() - self._step_end_time < MIN_GAP_SECONDS
            self._short_gap_count, self._step_end_time = is_short * (self._short_gap_count + 1), 0.0

    def _finish_work(self) -> None:
        if (error := self._worker_error) is not None:
            self._worker_error = None
            raise error
        super().finish_work()
        self._run_pending_work()
        while applied := self._queued_overrides[:1]:
            self._apply_override(*applied)  # Idempotent, in case an interrupt repeats it.
            del self._queued_overrides[:1]

    def _get_learn_name(self) -> str | None:
        """Return the function that does the pending work, or None if there is none."""
        (number,) = self._read_work(self.state_buffers[0][0])
        return self.program.learn_names[int(number) - 1] if number else None

    def _run_pending_step(self) -> None:
        if pending := self._pending_inputs:
            # As in `Runner.step`, no bytecode runs between the call and these two assignments.
            results = map(self._functions.step, self.state_buffers, pending)
            assignments = map(setitem, (self.state_buffers,), (0,), results)
            any(chain(assignments, map(list.clear, (pending,))))

    def _run_pending_work(self) -> None:
        self._run_pending_step()
        if name := self._get_learn_name():
            # As in `Runner.step`, no bytecode runs between the call and the assignment.
            results = map(getattr(self._functions, name), (self.state_buffers,), self.input_buffers)
            self.state_buffers[:] = chain.from_iterable(results)

    def _run_work_on_worker(self) -> None:
        with ExitStack() as stack:
            try:
                with self._step_lock:
                    if not self._lock.acquire(blocking=False):
                        return  # The owner does the work, in this call or its next one.
                    stack.callback(self._lock.release)
                    self._run_pending_step()
                    self._step_stats = self._read_stats(self.state_buffers[0][0])
                # A worker never compiles, since the process would wait for that when it exits.
                if (name := self._get_learn_name()) and self._is_loaded(name):
                    self._run_pending_work()
            except Exception as error:
                self._worker_error = error

    def _can_defer_step(self) -> bool:
        stages = self.program.stages
        has_shortcut = stages is not None and stages.select_first_action is not None
        return has_shortcut and self._learning and not self._pending_inputs

    def _defer_step(self, *arguments: Any) -> tuple[float, ...]:
        """Return a new agent's first action. Its step runs when the state is first needed."""
        self._write_step_inputs(*arguments)
        seed, inputs = self._copy_to_device((np.uint32(self._seed), self._inputs))
        action = self._read_action(self._functions.first_action(seed, inputs))
        self._pending_inputs.append(inputs)
        return action

    def _create_state(self) -> list[Buffers]:
        if self._pending_inputs:  # They compile faster together.
            self._functions.ensure_loaded(self.program.list_step_functions(learning=True))
        return super()._create_state()
