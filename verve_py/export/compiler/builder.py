"""Builds statements, with constant folding and common subexpression elimination."""

import contextlib
from collections import ChainMap
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from verve_py.export.compiler import operations
from verve_py.export.compiler.expressions import Address, Buffer, Expr, Index, LoopRange
from verve_py.export.compiler.operations import BOOL, INT, DType
from verve_py.export.compiler.statements import Let, Statement

Operand = Expr | float

_COMMUTATIVE_OPS = ("add", "mul", "and", "or", "xor", "eq")


@dataclass(eq=False)
class Block:
    """A C block. `cache` holds the values already computed in it or in an enclosing block."""

    cache: ChainMap[Hashable, Any] = field(default_factory=ChainMap)
    statements: list[Statement] = field(default_factory=list)


class Builder:
    def __init__(self) -> None:
        self.block = Block()
        self.lane_count = Expr("lanes", INT, is_static=True)
        self._global_cache: dict[Hashable, Expr] = {}  # Expressions that belong to no block.

    def add_statement(self, statement: Statement) -> None:
        self.block.statements.append(statement)

    @contextlib.contextmanager
    def enter_block(self, block: Block | None = None) -> Iterator[Block]:
        """Add statements to `block`, or to a new block nested in the current one."""
        outer_block, self.block = self.block, block or Block(self.block.cache.new_child())
        yield self.block
        self.block = outer_block

    def get_constant(self, value: Any, dtype: DType) -> Expr:
        scalar = np.asarray(value).astype(dtype)[()]
        node = Expr("constant", dtype, payload=scalar, is_static=True)
        return self._global_cache.setdefault((dtype, scalar.tobytes()), node)

    def get_counter(self, loop_range: LoopRange) -> Expr:
        """Return the loop counter for `loop_range`. Loops that share a counter can be fused."""
        node = Expr("counter", INT, payload=loop_range, is_static=True)
        node.counters = frozenset([node])
        return self._global_cache.setdefault(loop_range, node)

    def build_address(self, buffer: Buffer, index: Index) -> Expr:
        """Return a load that is not emitted, for use as the target of a store."""
        terms = tuple(term for term, _ in index.terms)
        address = Address(buffer, index.offset, tuple(stride for _, stride in index.terms))
        node = _create_node("load", buffer.dtype, terms, address)
        node.is_static &= buffer.data is not None
        return node

    def load_element(self, buffer: Buffer, index: Index) -> Expr:
        if buffer.data is not None and not index.terms:
            return self.get_constant(buffer.data[index.offset], buffer.dtype)
        return self._intern_node(self.build_address(buffer, index))

    def evaluate_index(self, index: Index) -> Expr:
        """Return the integer expression that equals `index`."""
        total = self.get_constant(index.offset, INT)
        for term, stride in index.terms:
            total = self.apply_op("add", total, self.apply_op("mul", term, stride))
        return total

    def build_reduction(self, op: str, term: Expr, counters: tuple[Expr, ...]) -> Expr:
        node = _create_node("reduce", term.dtype, (term,), (op, counters))
        node.counters -= set(counters)
        return self._intern_node(node)

    def apply_op(self, op: str, *arguments: Operand, dtype: DType | None = None) -> Expr:
        """Return `op` of `arguments`. Python numbers take the dtype of the last `Expr` argument."""
        operand_dtype = [argument.dtype for argument in arguments if isinstance(argument, Expr)][-1]
        operands = [
            argument if isinstance(argument, Expr) else self.get_constant(argument, operand_dtype)
            for argument in arguments
        ]
        dtype = dtype or (BOOL if op in ("lt", "le", "eq") else operand_dtype)
        if all(operand.is_constant for operand in operands):
            values = [operand.payload for operand in operands]
            return self.get_constant(operations.evaluate_op(op, values, dtype), dtype)
        if op in _COMMUTATIVE_OPS:
            operands.sort(key=lambda operand: (operand.is_constant, operand.serial_number))
        simplified = _simplify_op(op, operands)
        return simplified or self._intern_node(_create_node(op, dtype, tuple(operands)))

    def _intern_node(self, node: Expr) -> Expr:
        """Return an existing expression that equals `node`, or else register `node`."""
        key = (node.op, node.dtype, node.operands, node.payload)
        if node.is_in_loop:
            return self._global_cache.setdefault(key, node)
        interned: Expr = self.block.cache.setdefault(key, node)
        if interned is node:
            self.add_statement(Let(node))
        return interned


def _create_node(op: str, dtype: DType, operands: tuple[Expr, ...], payload: Any = None) -> Expr:
    counters = frozenset().union(*(operand.counters for operand in operands))
    is_static = all(operand.is_static for operand in operands)
    return Expr(op, dtype, operands, payload, counters, is_static)


def _simplify_op(op: str, operands: list[Expr]) -> Expr | None:
    """Return the operand that equals the result by an algebraic identity, or None."""
    if op == "select":
        condition, on_true, on_false = operands
        if condition.is_constant or on_true is on_false:
            return on_true if condition.payload else on_false
        return None
    first, last = operands[0], operands[-1]
    if not last.is_constant:
        return None
    if op in ("and", "or") and last.payload == ~operations.get_identity(op, last.dtype):
        return last
    monoid_op = {"sub": "add", "div": "mul"}.get(op, op)
    if monoid_op not in ("add", "mul", "and", "or", "xor"):
        return None
    return first if last.payload == operations.get_identity(monoid_op, last.dtype) else None
