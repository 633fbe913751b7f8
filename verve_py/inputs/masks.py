"""Validates an action mask and flattens it to one boolean per action of each discrete head."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from verve_py.inputs.array_parser import to_numeric_array
from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import ArraySpace, ScalarSpace, Space, iter_labelled_parts


class _Node(NamedTuple):
    """An action head, or an array, tuple or dict of them."""

    label: str
    span: slice  # Of its actions in the flat mask.
    size: int
    names: tuple[str, ...]
    space: Space
    children: tuple["_Node", ...]
    is_binary: bool  # Whether it is an array of heads with the actions 0 and 1.


class MaskParser:
    """Flattens and validates the action masks of one action space."""

    def __init__(self, space: Space) -> None:
        self.space, self.size = space, 0
        self._heads: list[_Node] = []
        self._heads_by_label: dict[str, _Node] = {}
        self._root = self._add_node(
            space, space.name or "" if isinstance(space, ScalarSpace) else ""
        )
        self.starts = [head.span.start for head in self._heads]
        self._single_head_names = self._heads[0].names if len(self._heads) == 1 else ()

    def parse(self, mask: Any, *, is_last_step: bool = False) -> list[Any]:
        """Accept flat booleans, a dict or sequence by head, or a mask for Gymnasium's `sample`.

        The names of a head's legal actions may replace its booleans. No action follows an
        episode's last step, so with `is_last_step` a head may have no legal action.
        """
        if not self.size:
            # Gymnasium's mask for continuous actions holds only None.
            if not (isinstance(mask, tuple | dict) and mask) or jax.tree.leaves(mask):
                raise ValueError("mask applies to discrete actions, and this agent has none.")
            return []
        if isinstance(mask, list | tuple) and mask and _is_nested(mask):
            flags = self._parse_sequence(mask)
        elif type(mask) is not list and isinstance(mask, Mapping):  # isinstance is slow.
            flags = [True] * self.size
            self._write_flags_by_key(flags, self._root, mask)
        elif getattr(mask, "ndim", 1) > 1 or _is_binary_mask(self._root, mask):
            flags = self._parse_sequence(mask)
        else:
            flags = _parse_flags("mask", mask, self.size, self._single_head_names)
        for head in self._heads:
            if not any(flags[head.span]):
                if not is_last_step:
                    raise ValueError(f"mask leaves no legal option for {head.label!r}.")
                flags[head.span] = [True] * head.size
        return flags

    def _add_node(self, space: Space, label: str) -> _Node:
        start = self.size
        if isinstance(space, ScalarSpace):
            self.size += space.spec.size if isinstance(space.spec, Discrete) else 0
            parts: Iterable[tuple[str, Space]] = ()
        else:
            parts = iter_labelled_parts(space, "action", label)
        children = tuple(self._add_node(part, part_label) for part_label, part in parts)
        names = space.value_names if isinstance(space, ScalarSpace) else ()
        is_binary = isinstance(space, ArraySpace) and set(space.parts) == {ScalarSpace(Discrete(2))}
        span = slice(start, self.size)
        node = _Node(label or "action", span, self.size - start, names, space, children, is_binary)
        if isinstance(space, ScalarSpace) and node.size:
            self._heads.append(node)
            self._heads_by_label[node.label] = node
        return node

    def _parse_sequence(self, mask: Any) -> list[Any]:
        """Parse `mask` as nested like the actions, or else as one entry per discrete head."""
        flags = [True] * self.size
        try:
            self._write_flags(flags, self._root, mask)
        except ValueError:
            if len(mask) != len(self._heads) or not _is_nested(mask):
                raise
            flags = [True] * self.size
            for head, head_mask in zip(self._heads, mask, strict=True):
                self._write_flags(flags, head, head_mask)
        return flags

    def _write_flags(self, flags: list[Any], node: _Node, mask: Any) -> None:
        """Write `mask`, the mask of `node`, into its span of `flags`."""
        if mask is None:
            return
        field, space = f"mask[{node.label!r}]", node.space
        if isinstance(space, ScalarSpace):
            if not node.size:
                raise ValueError(f"{field} must be None, since that action is continuous.")
            flags[node.span] = _parse_flags(field, mask, node.size, node.names)
        elif isinstance(mask, Mapping):
            self._write_flags_by_key(flags, node, mask)
        elif _is_binary_mask(node, mask):
            flags[node.span] = _parse_binary_mask(field, mask)
        else:
            entries = [mask]
            for length in space.shape if isinstance(space, ArraySpace) else [len(space.parts)]:
                if not all(_is_sequence(entry) and len(entry) == length for entry in entries):
                    raise ValueError(
                        f"{field} must be nested as the action is, with {length} entries, or hold "
                        f"one list per discrete action head; got {reprlib.repr(mask)}."
                    )
                entries = [part for entry in entries for part in entry]
            for child, entry in zip(node.children, entries, strict=True):
                self._write_flags(flags, child, entry)

    def _write_flags_by_key(self, flags: list[Any], node: _Node, masks: Mapping[Any, Any]) -> None:
        """Each key is the name of a child of `node` or, at the root, the label of a head."""
        children = {child.space.name: child for child in node.children if child.space.name}
        if node is self._root:
            children |= self._heads_by_label
        for key, mask in masks.items():
            child = children.get(key)
            if child is None or not (child.size or mask is None or child.children):
                raise ValueError(
                    f"mask names {key!r}, which is none of the discrete heads "
                    f"{list(self._heads_by_label)}. Give a head's legal actions as a list of their "
                    "names, or as one boolean per action."
                )
            self._write_flags(flags, child, mask)


def _is_nested(mask: Any) -> bool:
    return mask[0] is None or _is_collection(mask[0])


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _is_binary_mask(node: _Node, mask: Any) -> bool:
    """Return whether `mask` has one number per element of a MultiBinary action."""
    if not (node.is_binary and isinstance(node.space, ArraySpace)):
        return False
    array = to_numeric_array(mask)
    return array is not None and array.shape == node.space.shape


def _parse_binary_mask(field: str, mask: Any) -> list[bool]:
    values = np.ravel(mask).tolist()
    if not {0, 1, 2}.issuperset(values):
        raise ValueError(
            f"{field} must hold 0 or 1 to force an element to that value, or 2 to allow both; "
            f"got {reprlib.repr(mask)}."
        )
    return [flag for value in values for flag in (value != 1, value != 0)]


def _is_collection(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


def _parse_flags(field: str, mask: Any, size: int, names: tuple[str, ...]) -> list[Any]:
    try:
        if not isinstance(mask, set | frozenset):  # With no order, a set can only hold names.
            flags: list[Any] = mask.tolist() if hasattr(mask, "tolist") else list(mask[:])
            if len(flags) == size and {False, True}.issuperset(flags):
                return flags
        if names and _is_collection(mask) and (legal_names := set(mask)).issubset(names):
            return [name in legal_names for name in names]
    except (TypeError, LookupError):
        pass
    names_hint = f", or the legal ones among {reprlib.repr(list(names))}" if names else ""
    raise ValueError(
        f"{field} must hold {size} flags, True where an action is legal{names_hint}, "
        f"got {reprlib.repr(mask)}."
    )
