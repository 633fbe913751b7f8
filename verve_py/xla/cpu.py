"""Runs a small computation synchronously on the calling thread, as a single kernel.

By default XLA dispatches a call to another thread and spreads its operations over a thread pool.
For a step of a few microseconds, waking those threads costs several times the work, and far more
while the game keeps the cores busy.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from verve_py.xla import compatibility
from verve_py.xla.kernels import trace_as_kernel

_ALIGNMENT_BYTES = 64  # XLA copies a host array with a smaller alignment.

# Relies on these XLA debug options. `wrap_as_kernel` needs no operation delegated to a library,
# matrix products emitted as vector code, and in JAX 0.10, scatters expanded into loops.
ONE_KERNEL_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_multi_thread_eigen": False,
    "xla_llvm_disable_expensive_passes": True,  # They slow compilation and gain nothing here.
    "xla_cpu_enable_fast_min_max": True,  # Differs only on NaN, which no valid state holds.
}
if jax.__version_info__ < (0, 11):
    ONE_KERNEL_OPTIONS["xla_cpu_use_fusion_emitters"] = False
else:  # An operation that is large enough to be parallelised would split the kernel.
    ONE_KERNEL_OPTIONS["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"

_device_lock = threading.Lock()


def get_device() -> Any:
    """Return a private synchronous CPU device, since JAX's option for that is process-wide.

    Its arrays cannot be combined with those of JAX's default devices, so never return one to users.
    """
    with _device_lock:
        return _create_device()


@functools.cache
def _create_device() -> Any:
    return create_devices(1, asynchronous=False)[0]


def create_devices(count: int | None, *, asynchronous: bool) -> list[Any]:
    """Return the devices of a new CPU client, or JAX's own CPU devices if that fails."""
    with compatibility.warn_on_failure("a private CPU client"):
        from jaxlib import xla_client  # Relies on `xla_client.make_cpu_client`.

        client: Any = xla_client.make_cpu_client(asynchronous=asynchronous, num_devices=count)
        return list(client.local_devices())
    return list(jax.local_devices(backend="cpu"))


@functools.cache
def supports_one_kernel() -> bool:
    """Return whether this JAX accepts the metadata and compiler options of `wrap_as_kernel`."""

    def increment_first(array: jax.Array) -> jax.Array:
        return array.at[array[:2].astype(jnp.int32)].add(1)  # A scatter, which JAX 0.11 rejects.

    with compatibility.warn_on_failure("single-kernel compilation"):
        kernel: Any = jax.jit(wrap_as_kernel(increment_first), compiler_options=ONE_KERNEL_OPTIONS)
        kernel.lower(jax.device_put(np.zeros(4, np.float32), get_device())).compile()
        return True
    return False


def wrap_as_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark `function` for XLA to emit as one native function, as it does with a small loop.

    Compile with `ONE_KERNEL_OPTIONS`. The last argument and the first result should be small
    numeric arrays, and no argument may be empty. In a kernel, JAX 0.10 cannot emit a sort, top-k
    or linear solve, and a matrix product with over 32 rows and 32 columns is 15 times slower.
    """
    # Relies on `jax.experimental.xla_metadata`, and on XLA's frontend attributes
    # `xla_cpu_small_call` and `inlineable`.
    from jax.experimental.xla_metadata import set_xla_metadata

    @jax.jit
    def kernel(*arguments: Any) -> Any:
        # XLA aborts the process if optimisation leaves an argument of a kernel unused, so the
        # result gets a data dependency on one element of each. So does the last argument: the
        # reads then precede any in-place update, which would otherwise need a copy.
        elements = [array[(0,) * array.ndim] for array in jax.tree.leaves(arguments)]
        token = sum((element.astype(jnp.uint32) for element in elements), jnp.uint32(0))
        with trace_as_kernel():
            results = function(*arguments[:-1], _add_dependency(arguments[-1], token))
        return _map_first_leaf(lambda leaf: _add_dependency(leaf, token), results)

    @functools.wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        # Metadata set on one result is attached to the call that produced it.
        mark = functools.partial(set_xla_metadata, xla_cpu_small_call="true", inlineable="false")
        return _map_first_leaf(mark, kernel(*arguments))

    return call_kernel


def _add_dependency(array: jax.Array, token: jax.Array) -> jax.Array:
    """Return `array` unchanged. Relies on XLA not proving that no square is 2 modulo 4."""
    _, result = jax.lax.while_loop(
        lambda carry: carry[0] * carry[0] % 4 == 2,
        lambda carry: (carry[0] * carry[0], carry[1] + 1),
        (token, array),
    )
    return result


def _map_first_leaf(function: Callable[[Any], Any], tree: Any) -> Any:
    (first, *rest), structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, [function(first), *rest])


def copy_to_device(buffers: tuple[Any, ...]) -> tuple[jax.Array, ...]:
    """Copy host `buffers` into memory that XLA owns, so that a step can update them in place."""
    return tuple(_copy_buffer(buffer).block_until_ready() for buffer in buffers)


def _copy_buffer(host_array: Any) -> Any:
    buffer, is_aliased = jax.device_put(host_array, get_device()), True
    with compatibility.warn_on_failure("access to buffer addresses"):
        # Relies on `Array.unsafe_buffer_pointer`.
        is_aliased = buffer.unsafe_buffer_pointer() == np.asarray(host_array).ctypes.data
    return jax.device_put(buffer, get_device(), may_alias=False) if is_aliased else buffer


def create_shared_array(size: int) -> tuple[npt.NDArray[np.float32], Any]:
    """Return a NumPy array and a JAX array that share memory, which saves a transfer per call.

    JAX assumes that the memory never changes, so write only while no call that reads it is running,
    and pass the JAX array only to compiled functions. If JAX cannot share the memory, both results
    are the NumPy array.
    """
    allocation = np.zeros(size + _ALIGNMENT_BYTES // 4, np.float32)
    offset = -allocation.ctypes.data % _ALIGNMENT_BYTES // 4
    host_array = allocation[offset : offset + size]
    with compatibility.warn_on_failure("memory shared with NumPy"):
        # Relies on `device_put` aliasing an aligned array, and on `Array.unsafe_buffer_pointer`.
        device_array = jax.device_put(host_array, get_device(), may_alias=True)
        if device_array.unsafe_buffer_pointer() != host_array.ctypes.data:
            raise RuntimeError("jax.device_put copied the array despite may_alias=True.")
        return host_array, device_array
    return host_array, host_array
