"""Compiles a large kernel without LLVM's loop unrolling, in two thirds of the time.

A kernel with a network runs as fast without it. Its options go in XLA's map
`xla_backend_extra_options`, which JAX's `compiler_options` cannot set and `XLA_FLAGS` would set for
the whole process, so they are added to the options of one compilation on their way to the client.
"""

from typing import Any

import jax

from verve_py.xla import compatibility

# Relies on the names of these options. The default tile of 11 x 9 makes six times the code.
_EXTRA_OPTIONS = {
    "xla_cpu_disable_loop_unrolling": "",
    "xla_llvm_ir_gemm_tile_size": "4:2:2*vectwidth",
}
# Relies on the protobuf field numbers of `DebugOptions.xla_backend_extra_options`,
# `ExecutableBuildOptionsProto.debug_options` and `CompileOptionsProto.executable_build_options`.
_FIELD_NUMBERS = (500, 3, 3)


def compile_without_unrolling(lowered: Any) -> jax.stages.Compiled:
    """Return `lowered.compile()`. Later JAX versions have other emitters, and compile as usual."""
    compiled: Any = None
    if jax.__version_info__ < (0, 11):
        with compatibility.warn_on_failure("compilation without loop unrolling"):
            # Relies on `Lowered._lowering.compile_args` and `UnloadedMeshExecutable.backend`.
            arguments = lowered._lowering.compile_args
            client = arguments["backend"]
            arguments["backend"] = _ClientProxy(client)
            try:
                compiled = lowered.compile()
            except jax.errors.JaxRuntimeError:
                pass  # XLA rejects the program itself. That is raised again below.
            else:
                compiled._executable._unloaded_executable.backend = client
            finally:
                arguments["backend"] = client
    result: jax.stages.Compiled = compiled or lowered.compile()
    return result


class _ClientProxy:
    """Forwards to `client`, and adds `_EXTRA_OPTIONS` to each compilation."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def compile_and_load(self, *arguments: Any, compile_options: Any, **keywords: Any) -> Any:
        # Protobuf merges concatenated messages.
        message = compile_options.SerializeAsString()
        for name, value in _EXTRA_OPTIONS.items():
            field = _encode_field(1, name.encode()) + _encode_field(2, value.encode())
            for number in _FIELD_NUMBERS:
                field = _encode_field(number, field)
            message += field
        options = type(compile_options).ParseFromString(message)
        return self._client.compile_and_load(*arguments, compile_options=options, **keywords)


def _encode_field(number: int, payload: bytes) -> bytes:
    """Return a length-delimited protobuf field."""
    return _encode_varint(number << 3 | 2) + _encode_varint(len(payload)) + payload


def _encode_varint(value: int) -> bytes:
    return (
        bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encode_varint(value >> 7)
    )
