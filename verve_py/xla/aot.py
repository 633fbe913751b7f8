"""Ahead-of-time compilation of pure functions for the private CPU device, with a disk cache."""

import contextlib
import hashlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from verve_py.xla import cache, compatibility, cpu, hlo, unrolling


class CompileRequest(NamedTuple):
    function: Callable[..., Any]
    example_arguments: tuple[Any, ...]  # Only their shapes and dtypes matter.
    donate_argnums: tuple[int, ...] = ()
    one_kernel: bool = True  # Whether `function` meets the conditions of `cpu.wrap_as_kernel`.
    name: str = ""  # Identifies it in the cache. The default is its index among the requests.
    unrolls_loops: bool = True  # See `unrolling`.


class CompileResult(NamedTuple):
    functions: list[Any]  # One per request. The first call of each is still slower than the rest.
    one_kernel: bool  # False if compilation fell back to plain `jit`.


@contextlib.contextmanager
def override_jax_config(*, x64: bool = False) -> Iterator[None]:
    """Fix the JAX options that affect tracing, whatever values the user's program has set."""
    with (
        jax.enable_x64(x64),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield


def compile_functions(
    requests: Sequence[CompileRequest],
    *,
    source: Callable[..., Any],
    static: Hashable,
    options: Mapping[str, Any] | None = None,
    x64: bool = False,
) -> CompileResult:
    """Compile `requests`, which should list the slowest first, or load them from the cache.

    The function `source` and the repr of `static` form the cache key, so they must determine the
    traced code. `options` are XLA compiler options. With `x64`, call the results inside
    `override_jax_config(x64=True)`.
    """
    keys = [
        _get_function_key(request.name or index, source, static, options, x64)
        for index, request in enumerate(requests)
    ]
    results = _load_in_parallel(keys)
    missing = [index for index, result in enumerate(results) if result is None]
    with override_jax_config(x64=x64), ThreadPoolExecutor(len(requests)) as pool:
        # Tracing holds the GIL; compiling does not.
        futures = {i: _submit_request(pool, requests[i], options, keys[i]) for i in missing}
        for index, future in futures.items():
            try:
                results[index] = future.result()
            except Exception as error:
                # Slower, but needs no private interface. An error in a function is raised again.
                request = requests[index]._replace(one_kernel=False, unrolls_loops=True)
                results[index] = _trace_request(request, None, keys[index], is_fallback=True)()
                compatibility.warn_unavailable("single-kernel compilation", error)
    completed = [result for result in results if result is not None]
    functions = [result.functions[0] for result in completed]
    return CompileResult(functions, all(result.one_kernel for result in completed))


def load_functions(
    names: Sequence[str], *, source: Callable[..., Any], static: Hashable
) -> dict[str, CompileResult]:
    """Return what `compile_functions` has cached for the requests with these `names`."""
    keys = [_get_function_key(name, source, static, None, x64=False) for name in names]
    results = zip(names, _load_in_parallel(keys), strict=True)
    return {name: result for name, result in results if result is not None}


def compile_lowered(
    lowered: jax.stages.Lowered, devices: Sequence[Any], options: Any, *, unrolls_loops: bool
) -> tuple[jax.stages.Compiled, str]:
    """Compile `lowered` for the CPU `devices`, unless the cache has its machine code.

    `options` are the compiler options that it was lowered with, and it must keep unused
    arguments. Also return the code's cache key.
    """
    text = lowered.as_text()
    key = repr(
        (
            hashlib.sha256(text.encode()).hexdigest(),
            # The text has no weak types or PRNG key types.
            [repr(info) for info in jax.tree.leaves((lowered.args_info, lowered.out_info))],
            [device.id for device in devices],
            (options, unrolls_loops, _is_unoptimized()),
        )
    )
    is_portable = not hlo.has_host_callback(text)
    trees = lowered.in_tree, lowered.out_tree
    if is_portable and (cached := cache.load_executable(key, *trees, devices)):
        return cached, key
    compiled = lowered.compile() if unrolls_loops else unrolling.compile_without_unrolling(lowered)
    if is_portable:
        cache.store_executable(key, compiled)
    return compiled, key


def lower_request(
    request: CompileRequest, options: Mapping[str, Any] | None = None
) -> jax.stages.Lowered:
    """Trace `request` and lower it to XLA's input, without compiling it."""
    sharding = jax.device_put(np.int32(0), cpu.get_device()).sharding

    def to_abstract_array(example: Any) -> Any:
        array_type: Any = jax.typeof(example)
        return jax.ShapeDtypeStruct(  # type: ignore[no-untyped-call]
            array_type.shape, array_type.dtype, sharding=sharding, weak_type=array_type.weak_type
        )

    jitted: Any = jax.jit(
        cpu.wrap_as_kernel(request.function) if request.one_kernel else request.function,
        compiler_options=_get_compiler_options(request, options),
        donate_argnums=request.donate_argnums,
        keep_unused=True,  # Unused arguments still select the device and donate their buffers.
    )
    abstract_arguments = jax.tree.map(to_abstract_array, request.example_arguments)
    lowered: jax.stages.Lowered = jitted.lower(*abstract_arguments)
    return lowered


def _submit_request(
    pool: ThreadPoolExecutor,
    request: CompileRequest,
    options: Mapping[str, Any] | None,
    key: str | None,
) -> Future[CompileResult]:
    """Trace `request` now and compile it in `pool`. The future holds an error of either stage."""
    try:
        return pool.submit(_trace_request(request, options, key))
    except Exception as error:
        future: Future[CompileResult] = Future()
        future.set_exception(error)
        return future


def _trace_request(
    request: CompileRequest,
    options: Mapping[str, Any] | None,
    key: str | None,
    *,
    is_fallback: bool = False,
) -> Callable[[], CompileResult]:
    """Lower `request`, and return a function that compiles and caches it on any thread."""
    lowered, all_options = lower_request(request, options), _get_compiler_options(request, options)

    def compile_request() -> CompileResult:
        compiled, code_key = compile_lowered(
            lowered, [cpu.get_device()], all_options, unrolls_loops=request.unrolls_loops
        )
        cache.store_entry(key, (code_key, lowered.in_tree, lowered.out_tree, is_fallback))
        return CompileResult([_create_direct_call(compiled)], not is_fallback)

    return compile_request


def _load_in_parallel(keys: Sequence[str | None]) -> list[CompileResult | None]:
    with ThreadPoolExecutor(len(keys)) as pool:  # It starts no thread if nothing is cached.
        entries = map(cache.load_entry, keys)
        futures = [pool.submit(_load_function, entry) if entry else None for entry in entries]
    return [future.result() if future else None for future in futures]


def _load_function(entry: tuple[Any, ...]) -> CompileResult | None:
    code_key, in_tree, out_tree, is_fallback = entry
    if (compiled := cache.load_executable(code_key, in_tree, out_tree, [cpu.get_device()])) is None:
        return None
    if is_fallback:
        compatibility.warn_unavailable("single-kernel compilation")
    return CompileResult([_create_direct_call(compiled)], not is_fallback)


def _get_function_key(
    name: str | int, source: Callable[..., Any], static: Hashable, options: Any, x64: bool
) -> str | None:
    return cache.get_source_key(source, (name, static, options, x64, _is_unoptimized()))


def _get_compiler_options(
    request: CompileRequest, options: Mapping[str, Any] | None
) -> dict[str, Any]:
    return {**(cpu.ONE_KERNEL_OPTIONS if request.one_kernel else {}), **(options or {})}


def _is_unoptimized() -> bool:
    return bool(jax.config.values["jax_disable_most_optimizations"])


def _create_direct_call(compiled: Any) -> Any:
    """Bypass the Python code of `Compiled.__call__`, where Ctrl-C could lose donated buffers."""
    with compatibility.warn_on_failure("the direct call of an executable"):
        # Relies on `Compiled._executable.create_cpp_call` and `Compiled._params`.
        return compiled._executable.create_cpp_call(compiled._params) or compiled
    return compiled
