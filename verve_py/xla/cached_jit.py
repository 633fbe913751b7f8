"""Keeps the machine code of a jitted function in the disk cache, whatever code it traces."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from verve_py.xla import aot, hlo


def add_disk_cache(
    jitted: Any, devices: Sequence[Any], kernel_options: Mapping[str, Any] | None
) -> Callable[..., Any]:
    """Wrap `jitted`, which keeps unused arguments and takes arrays sharded on the CPU `devices`.

    It is still traced in each process, so an edit to a user's task cannot load stale code.
    `kernel_options` are its compiler options, if it is compiled as a kernel.
    """
    executables: dict[Any, Any] = {}

    def call_executable(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        signature = structure, tuple(map(jax.typeof, leaves)), jax.enable_x64.value
        if (executable := executables.get(signature)) is None:
            lowered = jitted.lower(*arguments)
            has_network = kernel_options is not None and hlo.has_matrix_product(lowered.as_text())
            executable, _ = aot.compile_lowered(
                lowered, devices, kernel_options, unrolls_loops=not has_network
            )
            executables[signature] = executable
        return executable(*arguments)

    return call_executable
