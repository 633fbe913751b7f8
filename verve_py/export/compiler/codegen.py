"""Emits statements as a C function, which uses the helpers in `simd.generate_prelude`."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from verve_py.export.compiler import operations, simd
from verve_py.export.compiler.c_syntax import format_initializer, format_literal, format_type
from verve_py.export.compiler.expressions import MAX_LANES, Buffer, Expr, list_loop_nodes
from verve_py.export.compiler.memory import get_pool_name
from verve_py.export.compiler.operations import BOOL, FLOAT, OPERATIONS
from verve_py.export.compiler.statements import (
    ControlFlow,
    Copy,
    Kernel,
    Let,
    Reduction,
    Statement,
    Store,
)

MAX_INLINE_LENGTH = 70  # In characters. A longer expression is assigned to a variable.


class ConstantTables:
    """The deduplicated constant arrays of one C file."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, bytes], str] = {}
        self.definitions: list[str] = []

    def get_name(self, buffer: Buffer) -> str:
        """Return the C name of `buffer`, and define it on first use."""
        assert buffer.data is not None
        key = (buffer.dtype.name, buffer.data.tobytes())
        if key not in self._names:
            self._names[key] = name = f"table{len(self._names)}"
            element_type = format_type(buffer.dtype)
            values = format_initializer(map(format_literal, buffer.data))
            self.definitions.append(f"static const {element_type} ALIGNED {name}[] = {values};")
        return self._names[key]


class _Scope(NamedTuple):
    """One nesting level of a kernel's loops."""

    code: dict[Expr, str]  # The C for each expression that has been computed.
    counters: frozenset[Expr] = frozenset()  # Of the enclosing loops.
    vector_counter: Expr | None = None

    def is_vector(self, node: Expr) -> bool:
        return self.vector_counter in node.counters


def generate_function(name: str, statements: list[Statement], tables: ConstantTables) -> str:
    """Return the C function `name`, preceded by one function for each of its loop kernels."""
    emitter = _Emitter(name, tables)
    emitter.emit_block(statements)
    definition = _format_function(name, [], emitter.declarations + emitter.lines)
    return "\n\n".join([*emitter.kernel_functions, "O0_IF_SANITIZED " + definition])


def _format_function(name: str, parameters: list[str], lines: list[str]) -> str:
    parameter_list = ", ".join(["float *RESTRICT f", "uint32_t *RESTRICT w", *parameters])
    signature = f"static NOINLINE void {name}({parameter_list})"
    return "\n".join([signature, "{", "  (void)f, (void)w;", *lines, "}"])


class _Emitter:
    def __init__(self, function_name: str, tables: ConstantTables) -> None:
        self.kernel_functions: list[str] = []
        self.lines: list[str] = []
        self.declarations: list[str] = []
        self._function_name, self._tables, self._indent_level = function_name, tables, 1
        self._variable_names = (f"v{number}" for number in itertools.count())
        self._function_scope = _Scope({})
        self._kernel = Kernel()  # The one being emitted.
        self._use_counts: Counter[Expr] = Counter()  # Within `_kernel`.

    def emit_block(self, statements: list[Statement]) -> None:
        for statement in statements:
            match statement:
                case Let(value):
                    scope = self._function_scope
                    self._bind_variable(value, self._format_node(value, scope), scope)
                case Copy(Expr() as target, Expr() as source):
                    left, right = self._format_scalar(target), self._format_scalar(source)
                    self._emit_line(f"{left} = {right};")
                case Copy(Buffer() as target, Buffer() as source) if target.size:
                    left, right = self._format_element(target), self._format_element(source)
                    if left != right:
                        self._emit_line(f"memcpy(&{left}, &{right}, {4 * target.size});")
                case Kernel():
                    self._emit_kernel(statement)
                case ControlFlow(condition, (header, body), is_loop=True):
                    with self._open_braces("for (;;)"):
                        self.emit_block(header)
                        self._emit_line(f"if (!{self._format_scalar(condition)}) break;")
                        self.emit_block(body)
                case ControlFlow(condition, (true_block, false_block)):
                    with self._open_braces(f"if ({self._format_scalar(condition)})"):
                        self.emit_block(true_block)
                    with self._open_braces("else"):
                        self.emit_block(false_block)

    def _emit_line(self, code: str) -> None:
        self.lines.append("  " * self._indent_level + code)

    @contextlib.contextmanager
    def _open_braces(self, prefix: str) -> Iterator[None]:
        self._emit_line(prefix + " {")
        self._indent_level += 1
        yield
        self._indent_level -= 1
        self._emit_line("}")

    def _declare_variable(self, c_type: str, value: str) -> str:
        name = next(self._variable_names)
        self._emit_line(f"{c_type} {name} = {value};")
        return name

    def _bind_variable(self, node: Expr, code: str, scope: _Scope) -> None:
        c_type = format_type(node.dtype, is_vector=scope.is_vector(node))
        scope.code[node] = self._declare_variable(c_type, code)

    def _format_scalar(self, node: Expr) -> str:
        """Return the C for a value that is computed outside all kernels."""
        if node.is_constant:
            return format_literal(node.payload)
        if node.op == "lanes":
            return "LANES"
        if node.op == "variable" and node not in self._function_scope.code:
            self._function_scope.code[node] = name = next(self._variable_names)
            self.declarations.append(f"  {format_type(node.dtype)} {name} = 0;")
        return self._function_scope.code[node]

    def _format_operand(self, node: Expr, scope: _Scope, *, as_vector: bool = False) -> str:
        """Return the C for a computed value. With `as_vector`, a scalar is broadcast."""
        if node.op == "counter":
            name = f"i{node.payload.depth}"
            code = f"iota({name})" if scope.is_vector(node) else f"(uint32_t){name}"
        else:
            code = scope.code[node] if node.is_in_loop else self._format_scalar(node)
        if not as_vector or scope.is_vector(node):
            return code
        if node.dtype == BOOL:
            return f"splat_u(0u - {code})"
        return f"splat_{_get_type_suffix(node)}({code})"

    def _format_element(self, buffer: Buffer, terms: Sequence[str] = (), offset: int = 0) -> str:
        is_table = buffer.data is not None
        array = self._tables.get_name(buffer) if is_table else get_pool_name(buffer.dtype)
        return f"{array}[{' + '.join([str((buffer.offset or 0) + offset), *terms])}]"

    def _format_address(self, load: Expr, scope: _Scope) -> str:
        buffer, offset, strides = load.payload
        terms = []
        for term, stride in zip(load.operands, strides, strict=True):
            if term.op == "counter":
                code = f"i{term.payload.depth}"
            else:
                code = f"(int32_t){self._format_operand(term, scope)}"
            terms.append(code if stride == 1 else f"{code} * {stride}")
        return self._format_element(buffer, terms, offset)

    def _format_node(self, node: Expr, scope: _Scope) -> str:
        """Return the C that computes `node` from its operands."""
        is_vector = scope.is_vector(node)
        if node.op != "load":
            operands = [self._format_operand(x, scope, as_vector=is_vector) for x in node.operands]
            return _format_op(node.op, node.operands[-1], operands, is_vector=is_vector)
        element = self._format_address(node, scope)
        if not is_vector:
            return element
        load = f"load_{_get_type_suffix(node)}(&{element})"
        return f"(0u - {load})" if node.dtype == BOOL else load

    def _emit_nodes(self, roots: Sequence[Expr], scope: _Scope, *, inline: bool = True) -> None:
        """Compute the nodes of `roots` that depend only on `scope.counters`."""
        for node in list_loop_nodes(roots):
            if node in scope.code or node.op in ("counter", "reduce"):
                continue
            if node.counters <= scope.counters:
                code = self._format_node(node, scope)
                if inline and self._use_counts[node] <= 1 and len(code) <= MAX_INLINE_LENGTH:
                    scope.code[node] = code
                else:
                    self._bind_variable(node, code, scope)

    def _emit_kernel(self, kernel: Kernel) -> None:
        self._kernel = kernel
        operands = (operand for node in kernel.nodes for operand in node.operands)
        self._use_counts = Counter([*kernel.roots, *operands])
        if not kernel.counters:
            self._emit_stores(kernel.stores, _Scope({}))
            return
        # Each loop nest is a function, since compile time is superlinear in function length.
        name = f"{self._function_name}_loop{len(self.kernel_functions)}"
        caller_state = self.lines, self._indent_level
        self.lines, self._indent_level = [], 1
        totals = self._emit_loop_nest(kernel.counters, kernel.reductions, kernel.stores, _Scope({}))
        scalars = (value for value in kernel.reads if isinstance(value, Expr))
        inputs = sorted((x for x in scalars if x.op != "lanes"), key=lambda x: x.serial_number)
        parameters = [f"{format_type(x.dtype)} {self._format_scalar(x)}" for x in inputs]
        arguments, outputs = ["f", "w", *map(self._format_scalar, inputs)], []
        for (result, _, _), total in zip(kernel.reductions, totals, strict=True):
            outputs.append(self._format_scalar(result))
            self._emit_line(f"*{outputs[-1]} = {total};")
            parameters.append(f"{format_type(result.dtype)} *{outputs[-1]}")
        definition = _format_function(name, parameters, self.lines)
        if kernel.vector_counter is not None:
            avx2_call = f"{simd.get_avx2_name(name)}({', '.join(arguments + outputs)})"
            baseline_lines = [f"  DISPATCH_AVX2({avx2_call})", *self.lines]
            baseline = _format_function(name, parameters, baseline_lines)
            definition = f"{simd.generate_avx2_variant(definition, name)}\n{baseline}"
        self.kernel_functions.append(definition)
        self.lines, self._indent_level = caller_state
        arguments += [f"&{output}" for output in outputs]
        self._emit_line(f"{name}({', '.join(arguments)});")

    def _emit_loop_nest(
        self,
        counters: Sequence[Expr],
        reductions: Sequence[Reduction],
        stores: Sequence[Store],
        scope: _Scope,
    ) -> list[str]:
        """Emit loops over `counters`, and return the variable that holds each reduction."""

        def declare_accumulator(op: str, term: Expr, is_vector: bool) -> str:
            identity = Expr("constant", term.dtype, payload=operations.get_identity(op, term.dtype))
            value = self._format_operand(identity, scope, as_vector=is_vector)
            return self._declare_variable(format_type(term.dtype, is_vector=is_vector), value)

        is_vectorized = self._kernel.vector_counter in counters  # Each lane has a partial result.
        totals = [declare_accumulator(op, x, scope.is_vector(x)) for _, op, x in reductions]
        partials = [
            declare_accumulator(op, term, True) if is_vectorized else ""
            for _, op, term in reductions
        ]
        accumulators = list(zip(reductions, totals, partials, strict=True))
        roots = [term for _, _, term in reductions] + [x for store in stores for x in store.roots]
        for body in self._open_loops(counters, roots, scope):
            self._emit_stores(stores, body)
            for (_, op, term), total, partial in accumulators:
                uses_partial = is_vectorized and body.vector_counter is not None
                name = partial if uses_partial else total
                is_vector = uses_partial or body.is_vector(term)
                self._emit_accumulation(name, op, term, body, is_vector=is_vector)
        if is_vectorized:
            for (_, op, term), total, partial in accumulators:
                self._emit_line(f"{total} = {_format_lane_reduction(op, term, total, partial)};")
        return totals

    def _emit_accumulation(
        self, name: str, op: str, term: Expr, scope: _Scope, *, is_vector: bool
    ) -> None:
        """Combine `term` into the variable `name`, by a fused multiply-add where one applies."""
        is_fused = (op, term.op, term.dtype) == ("add", "mul", FLOAT) and scope.is_vector(term)
        nodes = term.operands if is_fused else [term]
        self._emit_nodes(nodes, scope)
        operands = [self._format_operand(node, scope, as_vector=is_vector) for node in nodes]
        if is_fused:
            self._emit_line(f"{name} = multiply_add({', '.join(operands)}, {name});")
        else:
            code = _format_op(op, term, [name, *operands], is_vector=is_vector)
            self._emit_line(f"{name} = {code};")

    def _open_loops(
        self, counters: Sequence[Expr], roots: list[Expr], scope: _Scope
    ) -> Iterator[_Scope]:
        """Yield the scope of each innermost body. A vector loop has a scalar remainder loop."""
        if not counters:
            yield scope
            return
        self._emit_nodes(roots, scope, inline=False)  # Hoists the loop invariants.
        counter, (depth, stop, step) = counters[0], counters[0].payload
        vector_stop = stop - stop % MAX_LANES if counter is self._kernel.vector_counter else 0
        vector_loop = (0, vector_stop, f"{step} * LANES", counter)
        scalar_loop = (vector_stop, stop, str(step), scope.vector_counter)
        for start, end, increment, vector_counter in (vector_loop, scalar_loop):
            if start < end:
                name = f"i{depth}"
                header = f"for (int32_t {name} = {start}; {name} < {end}; {name} += {increment})"
                with self._open_braces(header):
                    inner = _Scope(dict(scope.code), scope.counters | {counter}, vector_counter)
                    yield from self._open_loops(counters[1:], roots, inner)

    def _emit_stores(self, stores: Sequence[Store], scope: _Scope) -> None:
        reduce_nodes = list(dict.fromkeys(x.value for x in stores if x.value.op == "reduce"))
        if reduce_nodes:
            reductions = [Reduction(x, x.payload[0], x.operands[0]) for x in reduce_nodes]
            totals = self._emit_loop_nest(reduce_nodes[0].payload[1], reductions, (), scope)
            scope.code.update(zip(reduce_nodes, totals, strict=True))
        for store in stores:
            # A load from a buffer that was coalesced with the target must precede the store.
            base, loads = self._format_element(store.buffer), self._kernel.loads
            aliased = [load for load in loads if self._format_element(load.payload.buffer) == base]
            self._emit_nodes(aliased, scope, inline=False)
        for store in stores:
            self._emit_nodes(store.roots, scope)
            is_vector = scope.is_vector(store.target)
            target = self._format_address(store.target, scope)
            value = self._format_operand(store.value, scope, as_vector=is_vector)
            if store.combine_op:
                value = _format_op(store.combine_op, store.value, [target, value], is_vector=False)
            if is_vector:
                value = f"{value} & 1u" if store.value.dtype == BOOL else value
                self._emit_line(f"store_{_get_type_suffix(store.value)}(&{target}, {value});")
            else:
                guard = f"if ({self._format_operand(store.guard, scope)}) " if store.guard else ""
                self._emit_line(f"{guard}{target} = {value};")


def _get_type_suffix(node: Expr) -> str:
    return "f" if node.dtype == FLOAT else "u"


def _format_op(op: str, last_operand: Expr, operands: list[str], *, is_vector: bool) -> str:
    operation = OPERATIONS[op, last_operand.dtype.kind]
    template = operation.vector_format if is_vector else operation.scalar_format
    assert template is not None
    return template.format(*operands)


def _format_lane_reduction(op: str, term: Expr, total: str, partial: str) -> str:
    """Return the C that combines the scalar `total` with every lane of the vector `partial`."""
    name = f"{op}_{term.dtype.kind}" if op in ("max", "min") else op.upper()
    reduced = f"REDUCE_LANES({name}, {partial})"
    return f"{name}({total}, {f'({reduced} & 1u)' if term.dtype == BOOL else reduced})"
