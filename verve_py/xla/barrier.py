"""A fusion barrier that XLA's CPU backend does not remove."""

import jax
import jax.numpy as jnp

from verve_py.xla.kernels import apply_if


@jax.custom_jvp[jax.Array]
@jax.jit  # Traced once for each shape.
def prevent_fusion(array: jax.Array) -> jax.Array:
    """Return `array` unchanged, computed once and in its own loop.

    XLA would otherwise recompute it inside each consumer, often in scalar code. Its CPU backend
    removes optimisation barriers before fusion. Relies on XLA not fusing through a while loop.
    """

    def pass_through_loop(array: jax.Array) -> jax.Array:
        bits = array[(0,) * array.ndim].astype(jnp.uint32)
        # No square is 2 modulo 4, so the loop never runs, but XLA cannot prove that.
        return apply_if(bits * bits % 4 == 2, lambda array: array + 1, array)

    if not array.size:
        return array
    result: jax.Array = jax.lax.platform_dependent(
        array, cpu=pass_through_loop, default=lambda array: array
    )
    return result


prevent_fusion.defjvps(lambda tangent, *_: tangent)
