"""Process CPU time, which counts every thread and is little affected by other programs."""

import time
from collections.abc import Callable, Mapping


def time_call(function: Callable[[], object]) -> tuple[object, float]:
    """Return the result of `function` and its CPU seconds."""
    start = time.process_time()
    result = function()
    return result, time.process_time() - start


def time_interleaved(
    functions: Mapping[str, Callable[[], object]], round_count: int = 3
) -> dict[str, float]:
    """Return each function's minimum CPU seconds per call. Interleaving equalises machine load."""
    min_seconds = dict.fromkeys(functions, float("inf"))
    for _ in range(round_count):
        for name, function in functions.items():
            # The OS accounts other threads' time only periodically, so a sample lasts 0.1 s.
            call_count, wall_start, cpu_start = 0, time.perf_counter(), time.process_time()
            while not call_count or time.perf_counter() - wall_start < 0.1:
                function()
                call_count += 1
            seconds = (time.process_time() - cpu_start) / call_count
            min_seconds[name] = min(min_seconds[name], seconds)
    return min_seconds
