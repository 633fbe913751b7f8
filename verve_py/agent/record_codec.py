"""Packs a pytree into a float32 row, so that many records form one buffer to update in place."""

import math
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core import tables

Record = TypeVar("Record")


class RecordCodec(Generic[Record]):
    """Converts between a float32 row and a record with the shapes and types of `example`."""

    def __init__(self, example: Record) -> None:
        leaves, structure = jax.tree.flatten(example)
        self._leaves: list[Any] = leaves
        self._structure: Any = structure
        self._ends = np.cumsum([math.prod(leaf.shape) for leaf in leaves])
        self.width = int(self._ends[-1])

    def pack(self, record: Record) -> jax.Array:
        return tables.concatenate_fields(jax.tree.leaves(record))

    def unpack(self, row: jax.Array) -> Record:
        parts = zip(jnp.split(row, self._ends[:-1]), self._leaves, strict=True)
        leaves = [part.reshape(leaf.shape).astype(leaf.dtype) for part, leaf in parts]
        record: Record = self._structure.unflatten(leaves)
        return record

    def get_views(self, row: np.ndarray) -> Record:
        """Return a record of NumPy views into `row`, for filling it on the host."""
        parts = zip(np.split(row, self._ends[:-1]), self._leaves, strict=True)
        record: Record = self._structure.unflatten(part.reshape(leaf.shape) for part, leaf in parts)
        return record


def describe_floats(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, np.float32)  # type: ignore[no-untyped-call]


def describe_bools(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, np.bool_)  # type: ignore[no-untyped-call]


def describe_ints(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, np.int32)  # type: ignore[no-untyped-call]
