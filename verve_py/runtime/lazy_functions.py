"""Loads or compiles each function of a program when it is first needed."""

import math
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

from verve_py.xla import aot, cache, compiler_process

_POLL_SECONDS = 0.05


class FunctionFactory(Protocol):
    """Defines the functions by name. It must be picklable for a background compilation."""

    def create_request(self, name: str) -> aot.CompileRequest: ...

    def warm_up(self, name: str, function: Any) -> None: ...


class LazyFunctions:
    """Has each compiled function as an attribute. `source` and `static` form the cache key.

    A list of names starts with the slowest to compile, and ends with any that a warm-up calls.
    """

    def __init__(
        self, factory: FunctionFactory, *, source: Callable[..., Any], static: Hashable
    ) -> None:
        self._factory, self._source, self._static = factory, source, static
        self._lock = threading.RLock()  # Re-entrant, since a warm-up needs other functions.
        self._processes: dict[str, compiler_process.CompilerProcess] = {}  # By function name.
        self._requested_names: set[str] = set()  # Those whose compilation has ever started.
        self.last_compile_time = -math.inf  # When one in this process ended; infinite during it.
        self.one_kernel = True  # False once a compilation has fallen back to plain `jit`.

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self.ensure_loaded([name])
        return vars(self)[name]

    def is_loaded(self, name: str) -> bool:
        return name in vars(self)

    def load_cached(self, names: Sequence[str]) -> list[str]:
        """Load those of `names` that are in the disk cache, and return the others."""
        if missing := self._list_missing(names):
            results = aot.load_functions(missing, source=self._source, static=self._static)
            self._add_functions(results)
        return self._list_missing(names)

    def ensure_loaded(self, names: Sequence[str], timeout: float | None = None) -> bool:
        """Return whether `names` are loaded within `timeout`.

        What no other process is compiling is compiled in this one, however long that takes.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        if timeout is not None:
            self.start_in_background(self.load_cached(names))
        while True:
            running = [name for name in names if self._is_running(name)]
            missing = self.load_cached(names)  # After the check, so that no last entry is missed.
            if not missing:
                return True
            if unclaimed := [name for name in missing if name not in running]:
                self._compile_here(unclaimed)
            elif (remaining_seconds := deadline - time.monotonic()) > 0:
                time.sleep(min(remaining_seconds, _POLL_SECONDS))
            else:
                return False

    def start_in_background(self, names: Sequence[str]) -> None:
        """Start a process that puts `names` in the disk cache, if that is possible."""
        names = [name for name in self._list_missing(names) if name not in self._requested_names]
        if not (names and cache.is_enabled() and cache.get_source_key(self._source, ())):
            return
        self._requested_names.update(names)
        arguments = self._factory, names, self._source, self._static
        if process := compiler_process.start_process(_compile_functions, *arguments):
            self._processes.update(dict.fromkeys(names, process))

    def _list_missing(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not self.is_loaded(name)]

    def _is_running(self, name: str) -> bool:
        return name in self._processes and self._processes[name].is_running()

    def _compile_here(self, names: Sequence[str]) -> None:
        self._requested_names.update(names)
        with self._lock:
            if names := self._list_missing(names):
                try:
                    self.last_compile_time = math.inf
                    result = _compile_functions(self._factory, names, self._source, self._static)
                finally:
                    self.last_compile_time = time.monotonic()
                functions = dict(zip(names, result.functions, strict=True))
                self._add_functions(
                    {name: result._replace(functions=[each]) for name, each in functions.items()}
                )

    def _add_functions(self, results: dict[str, aot.CompileResult]) -> None:
        for name, ((function,), one_kernel) in reversed(results.items()):
            self._factory.warm_up(name, function)
            self.one_kernel &= one_kernel
            vars(self).setdefault(name, function)


def _compile_functions(
    factory: FunctionFactory, names: Sequence[str], source: Callable[..., Any], static: Hashable
) -> aot.CompileResult:
    requests = list(map(factory.create_request, names))
    return aot.compile_functions(requests, source=source, static=static)
