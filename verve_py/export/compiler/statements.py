"""The statements of the intermediate representation, each with its `reads` and `writes` sets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from verve_py.export.compiler.expressions import Buffer, Expr, list_loop_nodes

Value = Expr | Buffer
Values = frozenset[Value]


def find_inputs(roots: Iterable[Expr]) -> Values:
    """Return the scalar variables and the buffers that `roots` depend on."""
    roots = list(roots)
    nodes = list_loop_nodes(roots)
    scalars = roots + [operand for node in nodes for operand in node.operands]
    variables = (scalar for scalar in scalars if not (scalar.is_in_loop or scalar.is_constant))
    return frozenset([*variables, *(node.payload.buffer for node in nodes if node.op == "load")])


@dataclass(eq=False)
class Let:
    """Evaluates a scalar expression into a new variable."""

    value: Expr

    @cached_property
    def reads(self) -> Values:
        loaded = [self.value.payload.buffer] if self.value.op == "load" else []
        return find_inputs(self.value.operands).union(loaded)

    @cached_property
    def writes(self) -> Values:
        return frozenset([self.value])


@dataclass(eq=False)
class Copy:
    """Assigns a scalar to a variable, or copies a buffer. `memory` elides most buffer copies."""

    target: Value
    source: Value

    @cached_property
    def reads(self) -> Values:
        if isinstance(self.source, Expr):
            return find_inputs([self.source])
        return frozenset([self.source])

    @cached_property
    def writes(self) -> Values:
        return frozenset([self.target])


class Store(NamedTuple):
    """Writes `value` to the address of the load `target`, if `guard` is true."""

    target: Expr
    value: Expr
    combine_op: str | None = None  # Combines `value` with the existing element.
    guard: Expr | None = None

    @property
    def buffer(self) -> Buffer:
        buffer: Buffer = self.target.payload.buffer
        return buffer

    @property
    def roots(self) -> list[Expr]:
        return [self.value, *self.target.operands, *([self.guard] if self.guard else [])]


class Reduction(NamedTuple):
    """Reduces `term` with `op` over all iterations of a kernel."""

    result: Expr
    op: str
    term: Expr


@dataclass(eq=False)
class Kernel:
    """A nest of counted loops. The previous contents of the buffers that it `defines` are dead."""

    counters: tuple[Expr, ...] = ()
    vector_counter: Expr | None = None  # The counter of the vectorized loop.
    stores: tuple[Store, ...] = ()
    reductions: tuple[Reduction, ...] = ()
    defines: frozenset[Buffer] = frozenset()

    @cached_property
    def roots(self) -> list[Expr]:
        store_roots = [root for store in self.stores for root in store.roots]
        return store_roots + [reduction.term for reduction in self.reductions]

    @cached_property
    def nodes(self) -> list[Expr]:
        return list_loop_nodes(self.roots)

    @cached_property
    def loads(self) -> list[Expr]:
        return [node for node in self.nodes if node.op == "load"]

    @cached_property
    def is_map(self) -> bool:
        """Whether iterations write disjoint elements, and only in buffers that it defines."""
        defines_all = all(store.buffer in self.defines for store in self.stores)
        has_inner_reduction = any(node.op == "reduce" for node in self.nodes)
        return bool(self.counters) and defines_all and not has_inner_reduction

    @cached_property
    def reads(self) -> Values:
        return find_inputs(self.roots) | ({store.buffer for store in self.stores} - self.defines)

    @cached_property
    def writes(self) -> Values:
        results = [reduction.result for reduction in self.reductions]
        return frozenset([*self.defines, *(store.buffer for store in self.stores), *results])


@dataclass(eq=False)
class ControlFlow:
    """A branch or a loop over the two `blocks`, A and B.

    A branch is `if (condition) A else B`. A loop is `for (;;) { A; if (!condition) break; B }`.
    """

    condition: Expr
    blocks: tuple[list["Statement"], list["Statement"]]
    is_loop: bool

    @cached_property
    def reads(self) -> Values:
        return find_inputs([self.condition]).union(*(child.reads for child in self._children))

    @cached_property
    def writes(self) -> Values:
        return frozenset().union(*(child.writes for child in self._children))

    @property
    def _children(self) -> list["Statement"]:
        return self.blocks[0] + self.blocks[1]


Statement = Let | Copy | Kernel | ControlFlow


def walk_statements(
    statements: list[Statement], enclosing: tuple[ControlFlow, ...] = ()
) -> Iterator[tuple[Let | Copy | Kernel, tuple[ControlFlow, ...]]]:
    """Yield each simple statement with its enclosing loops and branches."""
    for statement in statements:
        if isinstance(statement, ControlFlow):
            for block in statement.blocks:
                yield from walk_statements(block, (*enclosing, statement))
        else:
            yield statement, enclosing


def filter_pool_buffers(values: Iterable[Value]) -> set[Buffer]:
    """Return the buffers among `values`, except constant tables."""
    return {value for value in values if isinstance(value, Buffer) and value.data is None}


def find_used_buffers(statements: list[Statement]) -> set[Buffer]:
    """Return the pool buffers that `statements` read or write."""
    accessed = (statement.reads | statement.writes for statement, _ in walk_statements(statements))
    return filter_pool_buffers(value for values in accessed for value in values)
