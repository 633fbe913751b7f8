"""Lazy arrays. A large one is an expression of its position until it must be materialized."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from verve_py.export.compiler import loops
from verve_py.export.compiler.builder import Builder
from verve_py.export.compiler.expressions import (
    Buffer,
    Expr,
    Index,
    Position,
    Shape,
    flatten_position,
)
from verve_py.export.compiler.loops import MAX_UNROLLED_SIZE, FillLoop
from verve_py.export.compiler.operations import DType

MAX_EXPRESSION_SIZE = 48  # In operations. It bounds kernel size and recursion depth.

ElementFunction = Callable[[Position], Expr]
IndexFunction = Callable[[Position], Index]  # From a position to an index in a flat buffer.


class Tensor:
    """An array whose elements `compute_element` builds from those of `sources`.

    `op_count` is the number of operations that it adds per element: 0 for a view such as a slice.
    """

    def __init__(
        self,
        builder: Builder,
        shape: Sequence[int],
        dtype: DType,
        compute_element: ElementFunction,
        sources: Sequence["Tensor"] = (),
        op_count: int = 0,
    ) -> None:
        self.builder, self.dtype, self.shape = builder, dtype, tuple(map(int, shape))
        self.size = math.prod(self.shape)
        self.buffer: Buffer | None = None
        self.scalars: list[Expr] | None = None
        self.fill_value: Expr | None = None  # Set if all elements are equal.
        self.is_static: bool = bool(sources) and all(source.is_static for source in sources)
        self._compute_element, self._sources, self._op_count = compute_element, sources, op_count
        self._defining_block = builder.block
        if self.size <= MAX_UNROLLED_SIZE:
            positions = loops.build_loop_nest(builder, self.shape).positions
            self.scalars = [compute_element(position) for position in positions]
            self.fill_value = self.scalars[0] if len(set(self.scalars)) == 1 else None
            self.is_static = all(scalar.is_constant for scalar in self.scalars)
        source_size = sum(source.expression_size for source in sources)
        self.expression_size: int = 0 if self.scalars else 1 + op_count + source_size
        if op_count and (self.is_static or self.expression_size > MAX_EXPRESSION_SIZE):
            self.prepare_reuse()

    def get_element(self, position: Position) -> Expr:
        if self.fill_value:
            return self.fill_value
        index = flatten_position(position, self.shape)
        if self.scalars is not None and not index.terms:
            return self.scalars[index.offset]
        if self.buffer or self.scalars is not None or not self.can_compute_element(position):
            return self.builder.load_element(self.materialize_buffer(), index)
        cache = self.builder.block.cache
        if (key := (self._compute_element, position)) not in cache:
            cache[key] = self._compute_element(position)
        element: Expr = cache[key]
        return element

    def get_scalar(self) -> Expr:
        """Return the element of a tensor of size 1."""
        return self.get_element((Index(),) * len(self.shape))

    def can_compute_element(self, position: Position) -> bool:
        return True

    def prepare_reuse(self) -> None:
        """Materialize any pending computation, so that multiple reads do not repeat it."""
        if self.buffer or self.scalars is not None:
            return
        if self._op_count:
            self._materialize_for_vectors()
        else:
            for source in self._sources:
                source.prepare_reuse()
        self._sources, self._op_count, self.expression_size = (), 0, 0

    def _materialize_for_vectors(self) -> None:
        """Materialize with the looped axes last, so that their loads are contiguous."""
        looped_axes = loops.find_looped_axes(self.shape)
        order = sorted(range(len(self.shape)), key=lambda axis: axis in looped_axes)
        if order == sorted(order):
            self.materialize_buffer()
            return

        def get_index(position: Position) -> Index:
            pairs = ((position[axis], self.shape[axis]) for axis in order)
            return flatten_position(*zip(*pairs, strict=True))

        builder = self.builder
        with builder.enter_block(self._defining_block):
            fill_loops = self.build_fill_loops(get_index)
            buffer = loops.create_buffer(builder, self.size, self.dtype, fill_loops)
        self._compute_element = lambda position: builder.load_element(buffer, get_index(position))

    def materialize_buffer(self) -> Buffer:
        """Return a buffer with the elements in row-major order."""
        if self.buffer is None:
            with self.builder.enter_block(self._defining_block):  # Hoisted out of reading loops.
                get_index = functools.partial(flatten_position, shape=self.shape)
                fill_loops = self.build_fill_loops(get_index)
                self.buffer = loops.create_buffer(self.builder, self.size, self.dtype, fill_loops)
            self.expression_size = 0
        return self.buffer

    def build_fill_loops(self, get_index: IndexFunction) -> list[FillLoop]:
        """Return loops that store each element at `get_index(position)`."""
        counters, positions = nest = loops.build_loop_nest(self.builder, self.shape)
        if len(counters) == len(self.shape) == 2:
            counters, positions = loops.block_transposition(
                self.builder, nest, self.get_element(positions[0])
            )
        elements = [(get_index(position), self.get_element(position)) for position in positions]
        return [loops.build_fill_loop(self.builder, counters, elements)] if elements else []

    def create_view(
        self, shape: Sequence[int], map_position: Callable[[Position], Sequence[Index]]
    ) -> "Tensor":
        """Return a tensor whose element at `position` is this one's at `map_position(position)`."""
        if self.fill_value:
            return from_fill_value(self.builder, shape, self.fill_value)

        def compute_element(position: Position) -> Expr:
            return self.get_element(tuple(map_position(position)))

        return Tensor(self.builder, shape, self.dtype, compute_element, [self])


class Concatenation(Tensor):
    """Tensors joined along `axis`. A loop along that axis would branch, so it reads a copy."""

    def __init__(self, parts: Sequence[Tensor], axis: int) -> None:
        self._parts, self._axis = parts, axis
        self._starts = np.cumsum([0, *(part.shape[axis] for part in parts)])
        shape = replace_item(parts[0].shape, axis, self._starts[-1])
        super().__init__(parts[0].builder, shape, parts[0].dtype, self._get_part_element, parts)

    def can_compute_element(self, position: Position) -> bool:
        return not position[self._axis].terms

    def build_fill_loops(self, get_index: IndexFunction) -> list[FillLoop]:
        if self.buffer or self._axis not in loops.find_looped_axes(self.shape):
            return super().build_fill_loops(get_index)

        def get_shifted_index(start: int, position: Position) -> Index:
            return get_index(replace_item(position, self._axis, position[self._axis] + start))

        return [
            fill_loop
            for part, start in zip(self._parts, self._starts, strict=False)
            for fill_loop in part.build_fill_loops(functools.partial(get_shifted_index, start))
        ]

    def _get_part_element(self, position: Position) -> Expr:
        index = position[self._axis]
        part_index = int(np.searchsorted(self._starts, index.offset, side="right")) - 1
        part_position = replace_item(position, self._axis, index + -self._starts[part_index])
        return self._parts[part_index].get_element(part_position)


def from_fill_value(builder: Builder, shape: Sequence[int], value: Expr) -> Tensor:
    tensor = Tensor(builder, shape, value.dtype, lambda _: value)
    tensor.fill_value, tensor.is_static = value, value.is_constant
    return tensor


def from_scalars(builder: Builder, shape: Shape, dtype: DType, scalars: Sequence[Expr]) -> Tensor:
    def get_element(position: Position) -> Expr:
        return scalars[flatten_position(position, shape).offset]

    return Tensor(builder, shape, dtype, get_element)


def from_buffer(builder: Builder, shape: Shape, buffer: Buffer) -> Tensor:
    def load_element(position: Position) -> Expr:
        return builder.load_element(buffer, flatten_position(position, shape))

    tensor = Tensor(builder, shape, buffer.dtype, load_element)
    tensor.buffer, tensor.is_static = buffer, buffer.data is not None
    return tensor


def from_array(builder: Builder, value: Any, dtype: DType) -> Tensor:
    array = np.asarray(value).astype(dtype)
    data = array.ravel()
    if data.size and data.tobytes() == data[:1].tobytes() * data.size:
        return from_fill_value(builder, array.shape, builder.get_constant(data[0], dtype))
    return from_buffer(builder, array.shape, Buffer(data.size, dtype, data))


def replace_item(items: Sequence[Any], index: int, item: Any) -> tuple[Any, ...]:
    return (*items[:index], item, *items[index + 1 :])
