"""Formats types, literals and array initializers as C."""

import math
from collections.abc import Iterable
from itertools import islice
from typing import Any

from verve_py.export.compiler.operations import FLOAT, DType


def format_type(dtype: DType, *, is_vector: bool = False) -> str:
    if is_vector:
        return "simd_f" if dtype == FLOAT else "simd_u"
    return "float" if dtype == FLOAT else "uint32_t"


def format_literal(value: Any) -> str:
    """Return a C literal that equals the NumPy scalar `value` exactly."""
    if value.dtype != FLOAT:
        return f"{int(value) % 2**32}u"
    if math.isnan(value):
        return "NAN"
    magnitude = "INFINITY" if math.isinf(value) else f"{abs(value)!s}f"
    return f"(-{magnitude})" if math.copysign(1, value) < 0 else magnitude


def format_initializer(items: Iterable[str], items_per_line: int = 8) -> str:
    """Return an array initializer. C forbids an empty one, so empty `items` give `{0}`."""
    remaining = iter(items)
    lines = iter(lambda: ", ".join(islice(remaining, items_per_line)), "")
    return "{\n    " + (",\n    ".join(lines) or "0") + "\n}"
