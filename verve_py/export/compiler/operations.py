"""The scalar operations: a NumPy function for constant folding, and C format strings.

In C, every integer and boolean is a `uint32_t`, whose arithmetic wraps as JAX's does. In a vector,
a boolean is a mask of 32 equal bits. The `unchecked_` operations are undefined in C for some
operands, so `elementwise` guards them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

FLOAT, INT, UINT, BOOL = map(np.dtype, ("float32", "int32", "uint32", "bool"))
DType = np.dtype[Any]


class Operation(NamedTuple):
    numpy_function: Callable[..., Any]
    scalar_format: str
    vector_format: str | None = None


# Keyed by name and by the dtype kind of the last operand.
OPERATIONS: dict[tuple[str, str], Operation] = {}


def _define_op(
    name: str,
    kinds: str,
    numpy_function: Callable[..., Any],
    scalar_format: str,
    vector_format: str | None = None,
) -> None:
    """Register an operation for each dtype kind in `kinds`, which replaces `$` in the formats."""
    for kind in kinds:
        OPERATIONS[name, kind] = Operation(
            numpy_function,
            scalar_format.replace("$", kind),
            vector_format and vector_format.replace("$", kind),
        )


def _define_infix_op(name: str, kinds: str, function: Callable[..., Any], operator: str) -> None:
    _define_op(name, kinds, function, f"({{}} {operator} {{}})", f"({{}} {operator} {{}})")


def _divide_toward_zero(left: Any, right: Any) -> Any:
    return (left - np.fmod(left, right)) // right


_define_infix_op("add", "fiu", np.add, "+")
_define_infix_op("sub", "fiu", np.subtract, "-")
_define_infix_op("mul", "fiu", np.multiply, "*")
_define_infix_op("div", "f", np.divide, "/")
_define_infix_op("and", "iub", np.bitwise_and, "&")
_define_infix_op("or", "iub", np.bitwise_or, "|")
_define_infix_op("xor", "iub", np.bitwise_xor, "^")
_define_infix_op("unchecked_shift_left", "u", np.left_shift, "<<")
_define_infix_op("unchecked_shift_right", "u", np.right_shift, ">>")
_define_op("unchecked_div", "i", _divide_toward_zero, "(uint32_t)((int32_t){} / (int32_t){})")
_define_op("unchecked_rem", "i", np.fmod, "(uint32_t)((int32_t){} % (int32_t){})")
_define_op("unchecked_div", "u", _divide_toward_zero, "({} / {})")
_define_op("unchecked_rem", "u", np.fmod, "({} % {})")
_define_op("neg", "f", np.negative, "(-{})", "(-{})")
_define_op("abs", "f", np.abs, "fabsf({})", "simd_abs({})")
_define_op("sqrt", "f", np.sqrt, "sqrtf({})", "simd_sqrt({})")
_define_op("max", "fiu", lambda a, b: np.where(a > b, a, b), "max_$({}, {})", "simd_max_$({}, {})")
_define_op("min", "fiu", lambda a, b: np.where(a < b, a, b), "min_$({}, {})", "simd_min_$({}, {})")
_define_op("select", "f", np.where, "({} ? {} : {})", "select_f({}, {}, {})")
_define_op("select", "iub", np.where, "({} ? {} : {})", "select_u({}, {}, {})")

# Integer comparisons are function calls, which avoids compiler warnings about constant results.
_define_op("lt", "f", np.less, "(uint32_t)({} < {})", "MASK({} < {})")
_define_op("le", "f", np.less_equal, "(uint32_t)({} <= {})", "MASK({} <= {})")
_define_op("eq", "f", np.equal, "(uint32_t)({} == {})", "MASK({} == {})")
_define_op("lt", "iu", np.less, "less_$({}, {})", "simd_less_$({}, {})")
_define_op("eq", "iu", np.equal, "equal({}, {})", "simd_equal({}, {})")

_define_op("cast", "iu", np.asarray, "{}", "{}")  # Between signed and unsigned.
_define_op("cast", "b", np.asarray, "{}", "({} & 1u)")
_define_op("to_float", "i", np.asarray, "(float)(int32_t){}", "CONVERT((simd_i){}, simd_f)")
_define_op("to_float", "u", np.asarray, "(float){}")
_define_op(
    "unchecked_to_int", "f", np.trunc, "(uint32_t)(int32_t){}", "(simd_u)CONVERT({}, simd_i)"
)
_define_op("unchecked_to_uint", "f", np.trunc, "(uint32_t){}")
_define_op("to_bits", "f", lambda a: np.asarray(a).view(UINT), "to_bits({})")
_define_op("from_bits", "iu", lambda a: np.asarray(a).view(FLOAT), "from_bits({})")

_define_op("rem", "f", np.fmod, "fmodf({}, {})")
_define_op("pow", "f", np.power, "powf({}, {})")
_define_op("atan2", "f", np.arctan2, "atan2f({}, {})")
_EXPONENTIAL_OPS = ("exp", "exp2", "expm1", "log", "log2", "log1p")
# These have the same names in JAX, NumPy and C.
LIBM_OPS = ("ceil", "floor", "cos", "sin", "tan", "tanh", *_EXPONENTIAL_OPS)
for _name in (*LIBM_OPS, "rint"):
    _define_op(_name, "f", getattr(np, _name), _name + "f({})")
_define_op("exp", "f", np.exp, "expf({})", "simd_exp({})")


def evaluate_op(op: str, operands: list[Any], dtype: DType) -> Any:
    """Return the result of `op` on NumPy scalars or arrays, as `dtype`."""
    with np.errstate(all="ignore"):
        result = OPERATIONS[op, operands[-1].dtype.kind].numpy_function(*operands)
        return np.asarray(result).astype(dtype)


def get_identity(op: str, dtype: DType) -> Any:
    """Return the identity element of `op`, which is the initial value of a reduction."""
    if op in ("max", "min"):
        minimum, maximum = (-np.inf, np.inf) if dtype == FLOAT else get_integer_range(dtype)
        return dtype.type(minimum if op == "max" else maximum)
    return ~dtype.type(0) if op == "and" else dtype.type(op == "mul")


def get_integer_range(dtype: DType) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
