"""Helpers for the fuzz tests. `VERVE_FUZZ=20 pytest -k fuzz` runs 20 times as many examples."""

import contextlib
import dis
import os
import time
import tracemalloc

import numpy as np
from hypothesis import HealthCheck, settings

import verve_py
import verve_tasks
from tests.runtime import toy

_PROJECT_PATHS = (*verve_py.__path__, *verve_tasks.__path__, toy.__file__)
_MAX_CPU_SECONDS = 10
_MAX_ALLOCATED_BYTES = 200_000_000


def configure_fuzzing(example_count):
    """Return Hypothesis settings that generate the same examples on every run."""
    return settings(
        max_examples=example_count * int(os.environ.get("VERVE_FUZZ", "1")),
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
    )


def get_extreme_values(dtype):
    """Return boundary and out-of-range values that an array of `dtype` can hold."""
    if dtype.kind == "f":
        return [0, -1, 0.5, 1e-30, 70_000, -70_000, 3e9]
    if dtype.kind == "b":
        return [False, True]
    limits = np.iinfo(dtype)
    candidates = (limits.min, -1, 0, 7, 70_000, limits.max)
    return [value for value in candidates if limits.min <= value <= limits.max]


@contextlib.contextmanager
def assert_resource_limits():
    """Fail if the block exceeds `_MAX_CPU_SECONDS` or `_MAX_ALLOCATED_BYTES`."""
    start_time = time.thread_time()
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < _MAX_ALLOCATED_BYTES
        assert time.thread_time() - start_time < _MAX_CPU_SECONDS
    finally:
        tracemalloc.stop()


def call_or_reject(function, *arguments, error_type=ValueError):
    """Return `function(*arguments)`, or None if the project's validation raises `error_type`.

    Any other exception fails the test, as does exceeding the resource limits.
    """
    with assert_resource_limits():
        try:
            return function(*arguments)
        except error_type as error:
            if not _is_validation_error(error):
                raise
    return None


def _is_validation_error(error):
    """Return whether a `raise` in the project created `error`, with a message of its own."""
    traceback = error.__traceback__
    while traceback.tb_next:
        traceback = traceback.tb_next
    code, cause = traceback.tb_frame.f_code, error.__context__
    repeats_cause = isinstance(cause, ValueError) and str(cause) in str(error)
    if repeats_cause and not _is_validation_error(cause):
        return False
    is_explicit_raise = dis.opname[code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS"
    return is_explicit_raise and code.co_filename.startswith(_PROJECT_PATHS)
