"""Translates a jaxpr by applying the lowering rule of each equation's primitive."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from verve_py.export.compiler import (
    control_flow,
    elementwise,
    indexing,
    reductions,
    shapes,
    tensors,
)
from verve_py.export.compiler.builder import Builder
from verve_py.export.compiler.control_flow import Tensors, build_arm
from verve_py.export.compiler.expressions import Expr
from verve_py.export.compiler.loops import MAX_UNROLLED_SIZE
from verve_py.export.compiler.operations import BOOL, FLOAT, INT, UINT, DType
from verve_py.export.compiler.tensors import Tensor
from verve_py.xla.jaxpr import get_open_jaxpr, is_literal, iterate_equations

MAX_UNROLLED_EQUATIONS = 400  # A short scan is unrolled, so that its iterations can be fused.


class UnsupportedError(ValueError):
    """A function uses a primitive or a dtype that has no translation to C."""


def check_dtype(dtype: DType) -> DType:
    """Return `dtype`, or raise UnsupportedError."""
    if dtype not in (FLOAT, INT, UINT, BOOL):
        raise UnsupportedError(f"The type {dtype} has no translation to C.")
    return dtype


def translate_jaxpr(builder: Builder, closed_jaxpr: Any, arguments: Sequence[Tensor]) -> Tensors:
    """Add the statements of `closed_jaxpr` on `arguments` to `builder`, and return its outputs."""
    jaxpr, constants = get_open_jaxpr(closed_jaxpr), getattr(closed_jaxpr, "consts", ())
    equations, use_counts = _find_live_equations(jaxpr)
    environment: dict[Any, Tensor] = {}

    def create_constant(value: Any, variable: Any) -> Tensor:
        return tensors.from_array(builder, value, check_dtype(variable.aval.dtype))

    def read_atom(atom: Any) -> Tensor:
        return create_constant(atom.val, atom) if is_literal(atom) else environment[atom]

    def bind_variables(variables: Sequence[Any], values: Sequence[Tensor]) -> None:
        for variable, value in zip(variables, values, strict=True):
            environment[variable] = value
            if use_counts[variable] > 1:
                value.prepare_reuse()

    bind_variables(jaxpr.constvars, list(map(create_constant, constants, jaxpr.constvars)))
    bind_variables(jaxpr.invars, arguments)
    for equation in equations:
        try:
            results = _translate_equation(builder, equation, list(map(read_atom, equation.invars)))
        except NotImplementedError as error:
            name = " ".join([repr(equation.primitive.name), *error.args])
            raise UnsupportedError(f"The JAX primitive {name} has no translation to C.") from None
        bind_variables(equation.outvars, [results] if isinstance(results, Tensor) else results)
    return list(map(read_atom, jaxpr.outvars))


def _find_live_equations(jaxpr: Any) -> tuple[list[Any], Counter[Any]]:
    """Return the equations that the outputs depend on, and each variable's use count."""
    use_counts = Counter(atom for atom in jaxpr.outvars if not is_literal(atom))
    equations = []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or any(use_counts[variable] for variable in equation.outvars):
            equations.append(equation)
            use_counts.update({atom for atom in equation.invars if not is_literal(atom)})
    return equations[::-1], use_counts


def _translate_equation(
    builder: Builder, equation: Any, operands: Tensors
) -> Tensor | Sequence[Tensor]:
    name, parameters = equation.primitive.name, equation.params
    if name not in PRIMITIVES:
        raise NotImplementedError
    outputs = [(output.aval.shape, check_dtype(output.aval.dtype)) for output in equation.outvars]
    if not any(math.prod(shape) for shape, _ in outputs) and not equation.effects:
        return [tensors.from_array(builder, np.zeros(shape), dtype) for shape, dtype in outputs]
    if name in _CALL_PARAMETERS:
        return translate_jaxpr(builder, parameters[_CALL_PARAMETERS[name]], operands)
    if name == "scan":
        return _lower_scan(builder, equation, operands)
    if name in _BUILDER_RULES:
        return _BUILDER_RULES[name](builder, *operands, **parameters)
    if name in _TENSOR_RULES:
        return _TENSOR_RULES[name](*operands, **parameters)
    if name == "convert_element_type" and operands[0].dtype == outputs[0][1]:
        return operands[0]
    if name == "select_n" and operands[0].is_static and operands[0].fill_value:
        return operands[1:][min(max(int(operands[0].fill_value.payload), 0), len(operands) - 2)]
    function = functools.partial(elementwise.RULES[name], builder, **parameters)
    result = elementwise.map_elements(function, operands, outputs[0][1])
    if name in ("div", "sqrt"):  # These have high latency, so let `schedule` split the loop here.
        result.prepare_reuse()
    return result


def _lower_cond(
    builder: Builder, selector: Tensor, *operands: Tensor, branches: Any, **_: Any
) -> Tensors:
    def lower_branches(first_index: int) -> Tensors:
        lower_first = functools.partial(translate_jaxpr, builder, branches[first_index], operands)
        if first_index == len(branches) - 1:
            return lower_first()
        is_first = builder.apply_op("lt", selector.get_scalar(), first_index + 1)
        lower_rest = functools.partial(lower_branches, first_index + 1)
        if is_first.is_constant:
            return lower_first() if is_first.payload else lower_rest()
        arms = build_arm(builder, lower_first), build_arm(builder, lower_rest)
        return control_flow.build_branch(builder, is_first, *arms)

    return lower_branches(0)


def _lower_while(
    builder: Builder,
    *operands: Tensor,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> Tensors:
    constant_count = cond_nconsts + body_nconsts
    constants, initial_carry = operands[:constant_count], list(operands[constant_count:])

    def build_condition(carry: Tensors) -> Expr:
        arguments = [*constants[:cond_nconsts], *carry]
        return translate_jaxpr(builder, cond_jaxpr, arguments)[0].get_scalar()

    def build_body(carry: Tensors) -> Tensors:
        return translate_jaxpr(builder, body_jaxpr, [*constants[cond_nconsts:], *carry])

    # A loop whose body clears its condition flag runs at most once, so it becomes a branch.
    if not cond_jaxpr.eqns:
        first_condition = build_condition(initial_carry)
        if first_condition.is_constant and not first_condition.payload:
            return initial_carry
        body_arm = build_arm(builder, lambda: build_body(initial_carry))
        second_condition = build_condition(body_arm.results)
        if second_condition.is_constant and not second_condition.payload:
            skip_arm = build_arm(builder, lambda: initial_carry)
            return control_flow.build_branch(builder, first_condition, body_arm, skip_arm)
    if cond_jaxpr.out_avals[0].shape:
        raise NotImplementedError("with a batch of conditions")
    for constant in constants:
        constant.prepare_reuse()
    return control_flow.build_loop(builder, build_condition, build_body, initial_carry)


def _lower_scan(builder: Builder, equation: Any, operands: Tensors) -> Tensors:
    body, length = equation.params["jaxpr"], equation.params["length"]

    # JAX versions describe the operands differently, but a scanned one always has an extra axis.
    def count_unscanned(variables: Sequence[Any], body_avals: Sequence[Any]) -> int:
        pairs = zip(variables, body_avals, strict=True)
        return sum(variable.aval.shape == aval.shape for variable, aval in pairs)

    carry_count = count_unscanned(equation.outvars, body.out_avals)
    carry_end = count_unscanned(equation.invars, body.in_avals)
    carry_start = carry_end - carry_count
    constants, carry = operands[:carry_start], operands[carry_start:carry_end]
    if not length:
        avals = [output.aval for output in equation.outvars[carry_count:]]
        return carry + [tensors.from_array(builder, np.zeros(x.shape), x.dtype) for x in avals]
    for operand in constants + operands[carry_end:]:
        operand.prepare_reuse()
    equation_count = length * sum(1 for _ in iterate_equations(body))
    return control_flow.build_scan(
        builder,
        lambda values: translate_jaxpr(builder, body, constants + values),
        carry,
        operands[carry_end:],
        range(length)[:: -1 if equation.params["reverse"] else 1],
        unroll=length <= MAX_UNROLLED_SIZE and equation_count <= MAX_UNROLLED_EQUATIONS,
    )


def _lower_cumulative(op: str, builder: Builder, x: Tensor, axis: int, reverse: bool) -> Tensor:
    permutation = [axis, *(other for other in range(len(x.shape)) if other != axis)]
    rows = shapes.transpose_axes(x, permutation)
    rows.prepare_reuse()
    op = elementwise.resolve_op(op, x.dtype)

    def build_body(values: Tensors) -> Tensors:
        total = elementwise.map_elements(functools.partial(builder.apply_op, op), values, x.dtype)
        return [total, total]

    identity = reductions.reduce_axes(op, shapes.slice_axis(rows, 0, 0, 0), (0,))
    indices = range(x.shape[axis])[:: -1 if reverse else 1]
    _, totals = control_flow.build_scan(
        builder, build_body, [identity], [rows], indices, unroll=len(indices) <= MAX_UNROLLED_SIZE
    )
    return shapes.transpose_axes(totals, np.argsort(permutation).tolist())


# For each primitive that only calls a jaxpr, the parameter that holds it.
_CALL_PARAMETERS = {
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "jit": "jaxpr",
}
_BUILDER_RULES: dict[str, Callable[..., Tensor | Tensors]] = {
    "cond": _lower_cond,
    "cummax": functools.partial(_lower_cumulative, "max"),
    "cummin": functools.partial(_lower_cumulative, "min"),
    "cumprod": functools.partial(_lower_cumulative, "mul"),
    "cumsum": functools.partial(_lower_cumulative, "add"),
    "iota": reductions.build_iota,
    "while": _lower_while,
}
_TENSOR_RULES = shapes.RULES | indexing.RULES | reductions.RULES
PRIMITIVES = frozenset(
    ["scan", *_CALL_PARAMETERS, *_BUILDER_RULES, *_TENSOR_RULES, *elementwise.RULES]
)
