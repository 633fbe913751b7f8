"""Inspects lowered programs to decide how to compile and cache them."""

import re
from collections.abc import Callable
from typing import Any

import jax

# Relies on XLA:CPU's scheduling: from JAX 0.11, a loop around a kernel is as fast as one inside it.
LOOP_FUSION_IS_FASTER = jax.__version_info__ < (0, 11)

# Relies on StableHLO's operation names. XLA cannot emit these inside a kernel, or they run slowly.
_UNFUSABLE_OPERATION = re.compile(r"hlo\.(sort|top_k|custom_call|fft|dot_general|convolution)\b")


def has_unfusable_operations(function: Callable[..., Any], *example_arguments: Any) -> bool:
    """Return whether `function` lowers to an operation that should not be in a single kernel."""
    stablehlo = jax.jit(function).lower(*example_arguments).as_text()
    return _UNFUSABLE_OPERATION.search(stablehlo) is not None


def has_host_callback(stablehlo: str) -> bool:
    """Return whether the program calls Python, through an address valid only in this process."""
    return re.search(r"custom_call @\w*callback", stablehlo) is not None


def has_matrix_product(stablehlo: str) -> bool:
    return "hlo.dot_general" in stablehlo
