"""Packs a state pytree into few buffers, since each adds over a microsecond to a compiled call.

Small leaves share one uint32 buffer, which preserves any bit pattern. Large leaves keep their own
buffers, so that a step can update a few of their rows in place.
"""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

MAX_PACKED_LEAF_SIZE = 4096  # In elements. Above this, copying costs more than another buffer.

Buffers = tuple[jax.Array, ...]
NamedArrays = dict[str, npt.NDArray[Any]]


class Stage(IntEnum):
    """The stages of a `SplitStep`, in order."""

    PRESELECT = 0
    ACT = 1
    LEARN = 2


class Leaf(NamedTuple):
    """One array of a state."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    packed_slice: slice | None  # Its range in the shared buffer; None if it has its own buffer.


class Packing:
    """The mapping between pytrees shaped like `template` and their buffers.

    The shared buffer starts with `header_size` floats, which return a step's action with no extra
    buffer. Named arrays may omit every leaf of `optional_field`, which is then filled with zeros.

    Large leaves are ordered by the first stage that uses them. The first `preselect_count` buffers
    suffice to preselect, and the first `primary_count` to act. An omitted leaf unpacks as None.
    """

    def __init__(
        self,
        template: Any,
        header_size: int,
        optional_field: str | None = None,
        get_first_stage: Callable[[str], Stage] = lambda _: Stage.PRESELECT,
    ) -> None:
        self.structure: Any = jax.tree.structure(template)
        self.header_size = offset = header_size
        self.leaves: list[Leaf] = []
        for path, leaf in jax.tree.leaves_with_path(template):
            name, dtype, size = _format_path(path), np.dtype(leaf.dtype), math.prod(leaf.shape)
            if dtype.itemsize > 4:
                raise TypeError(f"State {name!r} is {dtype}; use a type of at most 32 bits.")
            packed_slice = None
            if size <= MAX_PACKED_LEAF_SIZE and (dtype.itemsize == 4 or dtype == np.bool_):
                packed_slice, offset = slice(offset, offset + size), offset + size
            self.leaves.append(Leaf(name, leaf.shape, dtype, packed_slice))
        self._shared_size = offset
        large_leaves = [leaf for leaf in self.leaves if leaf.packed_slice is None]
        self._large_leaves = sorted(large_leaves, key=lambda leaf: get_first_stage(leaf.name))
        stages = [get_first_stage(leaf.name) for leaf in large_leaves]
        self.preselect_count = 1 + stages.count(Stage.PRESELECT)
        self.primary_count = self.preselect_count + stages.count(Stage.ACT)
        self.optional_names = {
            leaf.name for leaf in self.leaves if leaf.name.split(".")[0] == optional_field
        }

    def zeros(self) -> tuple[npt.NDArray[Any], ...]:
        """Return zero-filled buffers on the host."""
        shared_buffer = np.zeros(self._shared_size, np.uint32)
        return shared_buffer, *(np.zeros(leaf.shape, leaf.dtype) for leaf in self._large_leaves)

    def pack(self, state: Any, header: Any, xp: Any = jnp) -> tuple[Any, ...]:
        """Return the buffers for `state`; traced, or on the host when `xp` is NumPy."""
        segments = [xp.asarray(header, np.float32).reshape(self.header_size).view(np.uint32)]
        large_arrays = {}
        for leaf, value in zip(self.leaves, self.structure.flatten_up_to(state), strict=True):
            if value is None:
                continue
            array = xp.asarray(value, leaf.dtype)
            if array.shape != leaf.shape:
                raise TypeError(f"State {leaf.name!r} changed from {leaf.shape} to {array.shape}.")
            if leaf.packed_slice is None:
                large_arrays[leaf.name] = array
            elif leaf.dtype == np.bool_:
                segments.append(array.ravel().astype(np.uint32))
            else:
                segments.append(array.ravel().view(np.uint32))
        names = (leaf.name for leaf in self._large_leaves if leaf.name in large_arrays)
        return xp.concatenate(segments), *map(large_arrays.get, names)

    def unpack(self, buffers: Sequence[Any]) -> Any:
        """Return the state in `buffers`, which are JAX or NumPy arrays."""
        large_arrays = dict(
            zip((leaf.name for leaf in self._large_leaves), buffers[1:], strict=False)
        )
        return self.structure.unflatten(
            large_arrays.get(leaf.name)
            if leaf.packed_slice is None
            else _unpack_leaf(leaf, buffers[0])
            for leaf in self.leaves
        )

    def group_buffers(self, buffers: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        """Return the primary buffers and the secondary ones."""
        return [buffers[: self.primary_count], buffers[self.primary_count :]]

    def decompress_arrays(self, stored_arrays: Mapping[str, Any]) -> NamedArrays:
        """Decompress a file's arrays, after checking their names, shapes and dtypes."""
        self._check_compatible(stored_arrays)
        return {name: array.read() for name, array in stored_arrays.items()}

    def from_arrays(self, arrays: NamedArrays) -> Any:
        """Return the state with these leaves. Raises ValueError unless they fit and are finite."""
        self._check_compatible(arrays)
        for name, array in arrays.items():
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise ValueError(f"State {name!r} holds a number that is not finite.")
        return self.structure.unflatten(
            arrays[leaf.name] if leaf.name in arrays else np.zeros(leaf.shape, leaf.dtype)
            for leaf in self.leaves
        )

    def _check_compatible(self, arrays: Mapping[str, Any]) -> None:
        """Raise ValueError unless `arrays` has this state's names, shapes and dtypes."""
        omitted_names = self.optional_names if self.optional_names.isdisjoint(arrays) else ()
        for leaf in self.leaves:
            if leaf.name in omitted_names:
                continue
            if leaf.name not in arrays:
                raise ValueError(f"The state lacks {leaf.name!r}, which these settings need.")
            shape, dtype = arrays[leaf.name].shape, arrays[leaf.name].dtype
            if (shape, dtype) != (leaf.shape, leaf.dtype):
                raise ValueError(
                    f"State {leaf.name!r} is {dtype}{list(shape)}, but these sensors, actions "
                    f"and settings need {leaf.dtype}{list(leaf.shape)}."
                )
        for name in sorted(arrays.keys() - {leaf.name for leaf in self.leaves}):
            raise ValueError(f"The state holds {name!r}, which these settings do not use.")


def get_named_leaves(state: Any) -> NamedArrays:
    """Return the leaves of `state` by field path, such as `critic.weights`."""
    leaves = jax.tree.leaves_with_path(state)
    return {_format_path(path): np.asarray(leaf) for path, leaf in leaves}


def create_scalar_reader(leaves: Sequence[Leaf]) -> Callable[[Any], tuple[Any, ...]]:
    """Return a function that reads consecutive scalar `leaves` from the shared buffer."""
    start = leaves[0].packed_slice.start if leaves and leaves[0].packed_slice else 0
    format_codes = ("?3x" if leaf.dtype == np.bool_ else leaf.dtype.char for leaf in leaves)
    return struct.Struct(f"{4 * start}x{''.join(format_codes)}").unpack_from


def _unpack_leaf(leaf: Leaf, shared_buffer: Any) -> Any:
    bits = shared_buffer[leaf.packed_slice]
    return (bits != 0 if leaf.dtype == np.bool_ else bits.view(leaf.dtype)).reshape(leaf.shape)


def _format_path(path: Any) -> str:
    """Return a leaf's name in saved files, so renaming a state field changes the file format."""
    return jax.tree_util.keystr(path, simple=True, separator=".")
