"""Dead code elimination, and list scheduling for loop fusion and in-place updates."""

import dataclasses
import heapq
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from verve_py.export.compiler.expressions import Buffer, Expr
from verve_py.export.compiler.statements import (
    ControlFlow,
    Copy,
    Kernel,
    Let,
    Statement,
    Value,
    filter_pool_buffers,
    find_inputs,
    find_used_buffers,
    walk_statements,
)

MAX_FUSED_REDUCTIONS = 10  # Each occupies one of 16 registers.
# In cycles. Out-of-order execution cannot hide a longer critical path, so two loops are faster.
MAX_FUSED_LATENCY = 26
_OP_LATENCIES = {"add": 3, "sub": 3, "mul": 3, "div": 11, "sqrt": 14, "counter": 0}


def optimize_statements(statements: list[Statement], outputs: Iterable[Buffer]) -> list[Statement]:
    outputs = list(outputs)
    statements = _eliminate_dead_code(statements, outputs)
    copy_groups: Any = DisjointSet(find_used_buffers(statements))
    for statement, _ in walk_statements(statements):
        if isinstance(statement, Copy):
            buffers = filter_pool_buffers(statement.reads | statement.writes)
            if len(buffers) > 1:
                copy_groups.merge(*buffers)
    # Fusion leaves many intermediate buffers dead.
    return _eliminate_dead_code(_Scheduler(statements, copy_groups).order_statements(), outputs)


def _eliminate_dead_code(statements: list[Statement], outputs: list[Buffer]) -> list[Statement]:
    dependencies: dict[Value, list[Value]] = defaultdict(list)
    for statement, enclosing in walk_statements(statements):
        conditions = find_inputs(control_flow.condition for control_flow in enclosing)
        if isinstance(statement, Kernel):
            for store in statement.stores:
                dependencies[store.buffer] += find_inputs(store.roots) | conditions
            for reduction in statement.reductions:
                dependencies[reduction.result] += find_inputs([reduction.term]) | conditions
        else:
            dependencies[next(iter(statement.writes))] += statement.reads | conditions
    live: set[Value] = set()
    worklist: list[Value] = [*outputs]
    while worklist:
        if (value := worklist.pop()) not in live:
            live.add(value)
            worklist += dependencies[value]
    return _filter_live_statements(statements, live)


def _filter_live_statements(statements: list[Statement], live: set[Value]) -> list[Statement]:
    def remove_dead_writes(statement: Statement) -> Statement:
        if isinstance(statement, ControlFlow):
            first, second = (_filter_live_statements(block, live) for block in statement.blocks)
            return dataclasses.replace(statement, blocks=(first, second))
        if isinstance(statement, Kernel):
            reductions = statement.reductions
            return dataclasses.replace(
                statement,
                stores=tuple(store for store in statement.stores if store.buffer in live),
                reductions=tuple(reduction for reduction in reductions if reduction.result in live),
                defines=statement.defines & live,
            )
        return statement

    return [remove_dead_writes(statement) for statement in statements if live & statement.writes]


class _Scheduler:
    """List scheduling of one block. Scalar statements go first, which unblocks most loops.

    Buffers that are copied to one another form a copy group, which `memory` tries to coalesce.
    So a write to one member is deferred, where possible, until the others have been read.
    """

    def __init__(self, statements: list[Statement], copy_groups: Any) -> None:
        self._copy_groups = copy_groups
        self._statements = [self._schedule_nested_blocks(statement) for statement in statements]
        self._predecessors = _find_predecessors(self._statements)
        self._successors: dict[int, list[int]] = defaultdict(list)
        for index, predecessors in enumerate(self._predecessors):
            for predecessor in predecessors:
                self._successors[predecessor].append(index)
        self._ready_simple: list[int] = []  # A heap of `Let` and `Copy` statements' indices.
        self._ready_compound: set[int] = set()  # Kernels and control flow.
        self._pending_readers: dict[Buffer, set[int]] = defaultdict(set)
        self._unwritten: set[Buffer] = set()
        for index, statement in enumerate(self._statements):
            defined = filter_pool_buffers(statement.writes - statement.reads)
            self._unwritten |= defined - self._pending_readers.keys()
            for buffer in filter_pool_buffers(statement.reads):
                self._pending_readers[buffer].add(index)
            self._enqueue_if_ready(index)

    def order_statements(self) -> list[Statement]:
        ordered: list[Statement] = []
        while self._ready_simple or self._ready_compound:
            if self._ready_simple:
                index = heapq.heappop(self._ready_simple)
            else:
                ready = sorted(self._ready_compound)
                index = next((i for i in ready if not self._should_defer(i)), ready[0])
            statement = self._pop_statement(index)
            if isinstance(statement, Kernel) and statement.is_map:
                statement = self._fuse_ready_kernels(statement)
            ordered.append(statement)
        return ordered

    def _schedule_nested_blocks(self, statement: Statement) -> Statement:
        if not isinstance(statement, ControlFlow):
            return statement
        first, second = (
            _Scheduler(block, self._copy_groups).order_statements() for block in statement.blocks
        )
        return dataclasses.replace(statement, blocks=(first, second))

    def _enqueue_if_ready(self, index: int) -> None:
        if self._predecessors[index]:
            return
        if isinstance(self._statements[index], Let | Copy):
            heapq.heappush(self._ready_simple, index)
        else:
            self._ready_compound.add(index)

    def _pop_statement(self, index: int) -> Statement:
        statement = self._statements[index]
        self._ready_compound.discard(index)
        self._unwritten -= statement.writes
        for buffer in filter_pool_buffers(statement.reads):
            self._pending_readers[buffer].discard(index)
        for successor in self._successors[index]:
            self._predecessors[successor].discard(index)
            self._enqueue_if_ready(successor)
        return statement

    def _should_defer(self, index: int) -> bool:
        """Return whether the statement writes a buffer whose copy group has pending readers."""
        return any(
            member is not buffer
            and member not in self._unwritten
            and self._pending_readers.get(member, set()) - {index}
            for buffer in filter_pool_buffers(self._statements[index].writes)
            for member in self._copy_groups.subset(buffer)
        )

    def _fuse_ready_kernels(self, kernel: Kernel) -> Kernel:
        while True:
            for index in sorted(self._ready_compound):
                other = self._statements[index]
                if not isinstance(other, Kernel) or not _can_fuse(kernel, other):
                    continue
                fused = _fuse_kernels(kernel, other)
                limit = max(MAX_FUSED_LATENCY, _estimate_latency(kernel), _estimate_latency(other))
                if _estimate_latency(fused) <= limit and not self._should_defer(index):
                    self._pop_statement(index)
                    kernel = fused
                    break
            else:
                return kernel


def _estimate_latency(kernel: Kernel) -> int:
    """Return the approximate length in cycles of one iteration's critical path."""
    end_cycles: dict[Expr, int] = {}
    for node in kernel.nodes:
        start_cycle = max((end_cycles.get(operand, 0) for operand in node.operands), default=0)
        end_cycles[node] = start_cycle + _OP_LATENCIES.get(node.op, 1)
    return max(end_cycles.values(), default=0)


def _find_predecessors(statements: list[Statement]) -> list[set[int]]:
    """Return, for each statement, the indices of those that it has a data dependency on."""
    last_writers: dict[Value, int] = {}
    readers: dict[Value, list[int]] = defaultdict(list)
    all_predecessors = []
    for index, statement in enumerate(statements):
        accessed = statement.reads | statement.writes
        predecessors = {last_writers[value] for value in accessed if value in last_writers}
        for value in statement.writes:
            predecessors.update(readers.pop(value, ()))
            last_writers[value] = index
        for value in statement.reads - statement.writes:
            readers[value].append(index)
        all_predecessors.append(predecessors)
    return all_predecessors


def _can_fuse(first: Kernel, second: Kernel) -> bool:
    """Return whether each iteration of `second` depends only on the same iteration of `first`."""
    if not second.is_map or first.counters != second.counters:
        return False
    if first.vector_counter != second.vector_counter:
        return False
    if len(first.reductions) + len(second.reductions) > MAX_FUSED_REDUCTIONS:
        return False
    stored = {(store.buffer, store.target.index_key) for store in first.stores}
    dependent_loads = (load for load in second.loads if load.payload.buffer in first.writes)
    return (
        second.writes.isdisjoint(first.reads | first.writes)
        and all(reduction.result not in second.reads for reduction in first.reductions)
        and all((load.payload.buffer, load.index_key) in stored for load in dependent_loads)
    )


def _fuse_kernels(first: Kernel, second: Kernel) -> Kernel:
    """Return one kernel for both, with the stores of `first` forwarded to the loads of `second`."""
    stored = {(store.buffer, store.target.index_key): store.value for store in first.stores}
    existing = {(node.op, node.dtype, node.operands, node.payload): node for node in first.nodes}
    replacements: dict[Expr, Expr] = {}

    def get_replacement(node: Expr) -> Expr:
        return replacements.get(node, node)

    for node in second.nodes:
        operands = tuple(map(get_replacement, node.operands))
        if node.op == "load" and (node.payload.buffer, node.index_key) in stored:
            replacements[node] = stored[node.payload.buffer, node.index_key]
        elif operands != node.operands:
            duplicate = existing.get((node.op, node.dtype, operands, node.payload))
            replacements[node] = duplicate or dataclasses.replace(node, operands=operands)
    stores = (store._replace(value=get_replacement(store.value)) for store in second.stores)
    reductions = (
        reduction._replace(term=get_replacement(reduction.term)) for reduction in second.reductions
    )
    return dataclasses.replace(
        first,
        stores=(*first.stores, *stores),
        reductions=(*first.reductions, *reductions),
        defines=first.defines | second.defines,
    )
