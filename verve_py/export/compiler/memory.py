"""Assigns each buffer an offset in its pool, as in register allocation (Chaitin 1982).

The source and target of a copy are coalesced unless they interfere, which makes updates in-place.
Scratch buffers with disjoint live ranges may overlap.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from verve_py.export.compiler.expressions import Buffer
from verve_py.export.compiler.operations import FLOAT, DType
from verve_py.export.compiler.statements import (
    ControlFlow,
    Copy,
    Kernel,
    Statement,
    filter_pool_buffers,
    find_used_buffers,
    walk_statements,
)

CACHE_LINE_SIZE = 16  # In elements.

_Edges = dict[Buffer, set[Buffer]]


def get_pool_name(dtype: DType) -> str:
    """Return the C array that holds buffers of `dtype`: `f` for floats, `w` for other words."""
    return "f" if dtype == FLOAT else "w"


def align_offset(offset: int, size: int = CACHE_LINE_SIZE) -> int:
    """Round `offset` up to a cache line, unless a buffer of `size` is smaller than one."""
    return offset + -offset % CACHE_LINE_SIZE if size >= CACHE_LINE_SIZE else offset


@dataclass
class _InterferenceGraph:
    disjoint: _Edges = field(default_factory=lambda: defaultdict(set))  # Must not overlap.
    # May have the same offset, but must not overlap partially.
    coalescible: _Edges = field(default_factory=lambda: defaultdict(set))

    def analyze_liveness(self, statements: list[Statement], live: set[Buffer]) -> set[Buffer]:
        """Add edges, and return the buffers live before `statements`, given those `live` after."""
        for statement in reversed(statements):
            if not isinstance(statement, ControlFlow):
                reads, writes = map(filter_pool_buffers, (statement.reads, statement.writes))
                for written in writes:
                    self._add_edges(statement, written, live | writes, reads)
                live = (live - writes) | reads
            elif statement.is_loop:
                header, body = statement.blocks
                live_in = self.analyze_liveness(header, live | self.analyze_liveness(body, set()))
                live = self.analyze_liveness(header, live | self.analyze_liveness(body, live_in))
            else:
                live = set().union(*(self.analyze_liveness(arm, live) for arm in statement.blocks))
        return live

    def _add_edges(
        self, statement: Statement, written: Buffer, live: set[Buffer], reads: set[Buffer]
    ) -> None:
        for other in (live | reads) - {written}:
            if isinstance(statement, Kernel):
                can_coalesce = other not in live and _can_run_in_place(statement, other, written)
            else:
                can_coalesce = other in reads
            edges = self.coalescible if can_coalesce else self.disjoint
            edges[written].add(other)
            edges[other].add(written)


def _can_run_in_place(kernel: Kernel, source: Buffer, target: Buffer) -> bool:
    """Return whether each iteration reads `source` only at indices that it writes in `target`."""
    write_keys = {store.target.index_key for store in kernel.stores if store.buffer is target}
    read_keys = {load.index_key for load in kernel.loads if load.payload.buffer is source}
    return kernel.is_map and read_keys <= write_keys


def allocate_buffers(
    statements: list[Statement], outputs: Iterable[Buffer], reserved_sizes: dict[str, int]
) -> dict[str, int]:
    """Assign scratch buffers offsets after `reserved_sizes`, and return the size of each pool."""
    graph = _InterferenceGraph()
    graph.analyze_liveness(statements, set(outputs))
    groups = _coalesce_buffers(statements, graph)
    pool_sizes = dict(reserved_sizes)
    for buffer, group in groups.items():
        pool = get_pool_name(buffer.dtype)
        offset = next((member.offset for member in group if member.offset is not None), None)
        if offset is None:
            neighbors = [
                neighbor
                for member in group
                for neighbor in graph.disjoint[member] | graph.coalescible[member]
                if get_pool_name(neighbor.dtype) == pool
            ]
            offset = _find_first_fit(buffer.size, reserved_sizes[pool], neighbors)
            pool_sizes[pool] = max(pool_sizes[pool], offset + buffer.size)
        for member in group:
            member.offset = offset
    return pool_sizes


def _coalesce_buffers(
    statements: list[Statement], graph: _InterferenceGraph
) -> dict[Buffer, list[Buffer]]:
    """Return, for each buffer from largest to smallest, the group that shares its offset."""
    buffers = sorted(find_used_buffers(statements), key=lambda x: (-x.size, x.serial_number))
    groups = {buffer: [buffer] for buffer in buffers}
    for target, source in _list_buffer_copies(statements):
        first, second = groups[target], groups[source]
        both_fixed = all(any(x.offset is not None for x in group) for group in (first, second))
        if first is second or both_fixed:
            continue
        if not any(graph.disjoint[member].intersection(second) for member in first):
            first += second
            groups.update(dict.fromkeys(second, first))
    return groups


def _list_buffer_copies(statements: list[Statement]) -> list[tuple[Buffer, Buffer]]:
    """Return the (target, source) pair of each buffer copy, by descending estimated cost."""
    costs = {}
    for statement, enclosing in walk_statements(statements):
        match statement:
            case Copy(Buffer() as target, Buffer(data=None) as source):
                frequencies = (10 if control_flow.is_loop else 0.5 for control_flow in enclosing)
                costs[target, source] = target.size * math.prod(frequencies)
    return sorted(costs, key=costs.__getitem__, reverse=True)


def _find_first_fit(size: int, min_offset: int, neighbors: list[Buffer]) -> int:
    offset = align_offset(min_offset, size)
    for start, length in sorted({(x.offset, x.size) for x in neighbors if x.offset is not None}):
        if start < offset + size and offset < start + length:
            offset = align_offset(start + length, size)
    return offset
