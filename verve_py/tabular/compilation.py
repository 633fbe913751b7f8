"""Compiles a whole tabular computation, loops included, into one native function on the CPU."""

import functools
import math
from collections.abc import Callable, Hashable
from itertools import starmap
from typing import Any

import jax
import numpy as np
import numpy.typing as npt

from verve_py.runtime import forking
from verve_py.xla import aot, cpu
from verve_py.xla.tabular_options import TABULAR_COMPILER_OPTIONS

_DEVICE_ALIGNMENT = 64  # In bytes. JAX copies a NumPy array whose address is not a multiple of it.


class Kernel:
    """Decorates a pure function to run as one XLA kernel, in float64 whatever JAX's settings are.

    Keyword arguments are static. Positional arguments and results must suit single-kernel
    compilation. Results are NumPy arrays. Each shape is compiled once and cached on disk.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._get_executable = functools.lru_cache(maxsize=64)(self._compile_executable)

    def __call__(self, *arguments: Any, **static: Hashable) -> Any:
        forking.register_fork_handler()
        arrays, treedef = jax.tree.flatten(arguments)
        shapes = tuple((array.shape, array.dtype) for array in arrays)
        with aot.override_jax_config(x64=True):
            results = self._get_executable(treedef, shapes, **static)(*arguments)
        return tuple(map(np.asarray, results)) if type(results) is tuple else np.asarray(results)

    def _compile_executable(self, treedef: Any, shapes: tuple[Any, ...], **static: Hashable) -> Any:
        function = functools.partial(self._function, **static)
        request = aot.CompileRequest(
            function, treedef.unflatten(starmap(jax.ShapeDtypeStruct, shapes))
        )
        return aot.compile_functions(
            [request],
            source=function,
            static=(treedef, shapes),
            options=TABULAR_COMPILER_OPTIONS,
            x64=True,
        ).functions[0]


def round_up_size(size: int, significant_bits: int) -> int:
    """Round up to `significant_bits`, so that MDPs of similar size share their compiled code."""
    multiple = 1 << max(size.bit_length() - significant_bits, 0)
    return -(-size // multiple) * multiple


def allocate_zeros(shape: tuple[int, ...], dtype: npt.DTypeLike) -> npt.NDArray[Any]:
    """Return zeros that are aligned so that the device uses them without a copy."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _DEVICE_ALIGNMENT, np.uint8)
    offset = -buffer.ctypes.data % _DEVICE_ALIGNMENT
    return buffer[offset : offset + byte_count].view(dtype).reshape(shape)


def put_on_device(arrays: Any) -> Any:
    """Transfer a pytree of NumPy arrays, keeping float64, for reuse in many `Kernel` calls."""
    forking.register_fork_handler()
    with jax.enable_x64(True):
        return jax.device_put(arrays, cpu.get_device())
