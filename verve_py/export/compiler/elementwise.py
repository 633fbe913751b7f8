"""Lowers JAX's elementwise primitives, with XLA's results where C's are undefined."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from verve_py.export.compiler import shapes, tensors
from verve_py.export.compiler.builder import Builder
from verve_py.export.compiler.expressions import Expr, Position
from verve_py.export.compiler.operations import (
    BOOL,
    FLOAT,
    INT,
    LIBM_OPS,
    UINT,
    DType,
    get_integer_range,
)
from verve_py.export.compiler.tensors import Tensor

_BOOLEAN_OPS = {"add": "or", "max": "or", "mul": "and", "min": "and"}


def map_elements(function: Callable[..., Expr], operands: Sequence[Tensor], dtype: DType) -> Tensor:
    """Apply `function` elementwise to `operands`, which are broadcast to one shape."""
    builder, shape = operands[0].builder, np.broadcast_shapes(*(x.shape for x in operands))
    if all(x.fill_value for x in operands):
        return tensors.from_fill_value(builder, shape, function(*(x.fill_value for x in operands)))
    sources = [shapes.broadcast_in_dim(x, shape, range(len(x.shape))) for x in operands]

    def compute_element(position: Position) -> Expr:
        return function(*(source.get_element(position) for source in sources))

    return Tensor(builder, shape, dtype, compute_element, sources, op_count=1)


def resolve_op(op: str, dtype: DType) -> str:
    """Return `op`, or its logical equivalent if `dtype` is boolean."""
    return _BOOLEAN_OPS.get(op, op) if dtype == BOOL else op


def convert_dtype(builder: Builder, x: Expr, new_dtype: DType, **_: Any) -> Expr:
    """Convert `x`. From float to integer, it saturates and maps NaN to 0."""
    apply_op = builder.apply_op
    if x.dtype == new_dtype:
        return x
    if new_dtype == BOOL:
        return invert_bits(builder, apply_op("eq", x, 0))
    if new_dtype == FLOAT:
        integer = convert_dtype(builder, x, INT) if x.dtype == BOOL else x
        return apply_op("to_float", integer, dtype=FLOAT)
    if x.dtype != FLOAT:
        return apply_op("cast", x, dtype=new_dtype)
    minimum, maximum = get_integer_range(new_dtype)
    max_float = float(np.nextafter(np.float32(maximum), np.float32(0)))
    clamped = clamp_value(builder, minimum, x, max_float)
    op = "unchecked_to_int" if new_dtype == INT else "unchecked_to_uint"
    truncated = apply_op(op, clamped, dtype=new_dtype)
    saturated = apply_op("select", apply_op("le", float(maximum), x), maximum, truncated)
    return apply_op("select", apply_op("eq", x, x), saturated, 0)


def invert_bits(builder: Builder, x: Expr) -> Expr:
    return builder.apply_op("xor", x, ~x.dtype.type(0))


def clamp_value(builder: Builder, low: Expr | float, x: Expr, high: Expr | float) -> Expr:
    return builder.apply_op("min", builder.apply_op("max", x, low), high)


def compare_values(op: str, builder: Builder, x: Expr, y: Expr) -> Expr:
    if x.dtype == BOOL:
        x, y = convert_dtype(builder, x, INT), convert_dtype(builder, y, INT)
    if op in ("gt", "ge"):
        op, x, y = op.replace("g", "l"), y, x
    if op == "ne":
        return invert_bits(builder, builder.apply_op("eq", x, y))
    if op == "le" and x.dtype != FLOAT:
        return invert_bits(builder, builder.apply_op("lt", y, x))
    return builder.apply_op(op, x, y)


def _lower_directly(op: str, builder: Builder, *operands: Expr, **_: Any) -> Expr:
    return builder.apply_op(resolve_op(op, operands[0].dtype), *operands)


def _lower_division(op: str, builder: Builder, x: Expr, y: Expr) -> Expr:
    apply_op = builder.apply_op
    if x.dtype == FLOAT:
        return apply_op(op, x, y)
    is_zero = is_undefined = apply_op("eq", y, 0)
    if x.dtype == INT:
        overflows = apply_op("and", apply_op("eq", x, -(2**31)), apply_op("eq", y, -1))
        is_undefined = apply_op("or", is_zero, overflows)
    result = apply_op(f"unchecked_{op}", x, apply_op("select", is_undefined, 1, y))
    return apply_op("select", is_zero, x if op == "rem" else -1, result)


def _lower_logical_shift(op: str, builder: Builder, x: Expr, count: Expr) -> Expr:
    bits, count = convert_dtype(builder, x, UINT), convert_dtype(builder, count, UINT)
    shifted = builder.apply_op(op, bits, builder.apply_op("and", count, 31))
    result = builder.apply_op("select", builder.apply_op("lt", count, 32), shifted, 0)
    return convert_dtype(builder, result, x.dtype)


def _lower_arithmetic_shift(builder: Builder, x: Expr, count: Expr) -> Expr:
    is_negative = builder.apply_op("lt", convert_dtype(builder, x, INT), 0)
    sign_mask = builder.apply_op("sub", 0, convert_dtype(builder, is_negative, x.dtype))
    nonnegative = builder.apply_op("xor", x, sign_mask)
    shifted = _lower_logical_shift("unchecked_shift_right", builder, nonnegative, count)
    return builder.apply_op("xor", shifted, sign_mask)


def _lower_neg(builder: Builder, x: Expr) -> Expr:
    return builder.apply_op("neg", x) if x.dtype == FLOAT else builder.apply_op("sub", 0, x)


def _lower_abs(builder: Builder, x: Expr) -> Expr:
    if x.dtype == FLOAT:
        return builder.apply_op("abs", x)
    return builder.apply_op("max", x, _lower_neg(builder, x))


def _lower_sign(builder: Builder, x: Expr) -> Expr:
    nonpositive_sign = builder.apply_op("select", builder.apply_op("lt", x, 0), -1, x)
    return builder.apply_op("select", builder.apply_op("lt", 0, x), 1, nonpositive_sign)


def _lower_round(builder: Builder, x: Expr, rounding_method: Any) -> Expr:
    apply_op = builder.apply_op
    nearest_even = apply_op("rint", x)
    if rounding_method == jax.lax.RoundingMethod.TO_NEAREST_EVEN:
        return nearest_even
    is_tie = apply_op("eq", apply_op("abs", apply_op("sub", x, nearest_even)), 0.5)
    away_from_zero = apply_op("add", x, apply_op("mul", _lower_sign(builder, x), 0.5))
    return apply_op("select", is_tie, away_from_zero, nearest_even)


def _lower_integer_pow(builder: Builder, x: Expr, y: int) -> Expr:
    if y < 0:
        return builder.apply_op("div", 1, _lower_integer_pow(builder, x, -y))
    if y == 0:
        return builder.get_constant(1, x.dtype)
    half_power = _lower_integer_pow(builder, x, y // 2)
    even_power = builder.apply_op("mul", half_power, half_power)
    return builder.apply_op("mul", even_power, x if y % 2 else 1)


def _lower_select_n(builder: Builder, selector: Expr, *cases: Expr) -> Expr:
    if selector.dtype == BOOL:
        return builder.apply_op("select", selector, cases[-1], cases[0])
    result = cases[0]
    for index, case in enumerate(cases[1:]):
        result = builder.apply_op("select", builder.apply_op("lt", index, selector), case, result)
    return result


def _lower_bitcast(builder: Builder, x: Expr, new_dtype: DType) -> Expr:
    if (x.dtype == FLOAT) == (new_dtype == FLOAT):
        return convert_dtype(builder, x, new_dtype)
    return builder.apply_op("to_bits" if x.dtype == FLOAT else "from_bits", x, dtype=new_dtype)


def _lower_logistic(builder: Builder, x: Expr, **_: Any) -> Expr:
    exponential = builder.apply_op("exp", builder.apply_op("neg", x))
    return builder.apply_op("div", 1, builder.apply_op("add", 1, exponential))


def _lower_one_minus_square(builder: Builder, x: Expr) -> Expr:
    return builder.apply_op("mul", builder.apply_op("add", 1, x), builder.apply_op("sub", 1, x))


_DIRECT_OPS = ("add", "sub", "mul", "max", "min", "and", "or", "xor", "sqrt", "atan2", *LIBM_OPS)

# (builder, an element of each operand, the primitive's parameters) -> an element of the result
RULES: dict[str, Callable[..., Expr]] = {
    **{op: functools.partial(_lower_directly, op) for op in _DIRECT_OPS},
    **{op: functools.partial(compare_values, op) for op in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{op: functools.partial(_lower_division, op) for op in ("div", "rem")},
    "abs": _lower_abs,
    "add_any": functools.partial(_lower_directly, "add"),
    "bitcast_convert_type": _lower_bitcast,
    "clamp": clamp_value,
    "convert_element_type": convert_dtype,
    "integer_pow": _lower_integer_pow,
    "is_finite": lambda builder, x: builder.apply_op("lt", builder.apply_op("abs", x), np.inf),
    "logistic": _lower_logistic,
    "neg": _lower_neg,
    "not": invert_bits,
    "one_minus_square": _lower_one_minus_square,
    "pow": lambda builder, x, y: builder.apply_op("pow", x, convert_dtype(builder, y, FLOAT)),
    "round": _lower_round,
    "rsqrt": lambda builder, x, **_: builder.apply_op("div", 1, builder.apply_op("sqrt", x)),
    "select_n": _lower_select_n,
    "shift_left": functools.partial(_lower_logical_shift, "unchecked_shift_left"),
    "shift_right_arithmetic": _lower_arithmetic_shift,
    "shift_right_logical": functools.partial(_lower_logical_shift, "unchecked_shift_right"),
    "sign": _lower_sign,
    "square": functools.partial(_lower_integer_pow, y=2),
}
