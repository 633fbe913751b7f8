"""Converts a pure step's float32 outputs to actions of the declared space, singly or in batches."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import ArraySpace, CompositeSpace, ScalarSpace, Space

Decoder = Callable[[Iterator[Any]], Any]


def create_decoder(space: Space) -> Decoder:
    """Return a function that consumes one number per head from an iterator and builds an action."""
    if isinstance(space, ScalarSpace):
        return _create_scalar_decoder(space)
    if isinstance(space, CompositeSpace):
        return _create_composite_decoder(space, create_decoder)
    assert isinstance(space, ArraySpace)  # An action holds no entity list.
    decoders = list(map(_create_scalar_decoder, space.parts))
    dtype, shape = np.dtype(space.dtype), space.shape
    cast: Callable[[float], float] = float if dtype.kind == "f" else round

    def decode_array(outputs: Iterator[Any]) -> Any:
        return np.array([cast(decode(outputs)) for decode in decoders], dtype).reshape(shape)

    return decode_array


def create_batch_decoder(space: Space) -> Decoder:
    """Like `create_decoder`, for one array per head. Actions are batched as in Gymnasium."""
    if isinstance(space, ScalarSpace):
        return _create_scalar_batch_decoder(space)
    if isinstance(space, CompositeSpace):
        return _create_composite_decoder(space, create_batch_decoder)
    assert isinstance(space, ArraySpace)
    return _create_array_batch_decoder(space)


def _create_composite_decoder(
    space: CompositeSpace, create_part_decoder: Callable[[Space], Decoder]
) -> Decoder:
    decoders = [(part.name, create_part_decoder(part)) for part in space.parts]
    if space.is_dict:
        return lambda outputs: {name: decode(outputs) for name, decode in decoders}
    return lambda outputs: tuple(decode(outputs) for _, decode in decoders)


def _create_scalar_decoder(head: ScalarSpace) -> Decoder:
    names, start = head.value_names, head.start
    if names:
        return lambda outputs: names[int(next(outputs))]
    if isinstance(head.spec, Discrete):
        return lambda outputs: int(next(outputs)) + start
    low, high = head.spec.low, head.spec.high
    assert low is not None
    assert high is not None
    # The nearest float32 to a bound may lie just outside it.
    return lambda outputs: min(high, max(low, next(outputs)))


def _create_scalar_batch_decoder(head: ScalarSpace) -> Decoder:
    spec, names = head.spec, np.array(head.value_names, object)
    if head.value_names:
        return lambda outputs: names[next(outputs).astype(np.intp)]
    if isinstance(spec, Discrete):
        if head.dtype is not None:
            return lambda outputs: (next(outputs).astype(np.int64) + head.start).astype(head.dtype)
        return lambda outputs: next(outputs).astype(np.int64) + head.start
    return lambda outputs: np.clip(next(outputs).astype(np.float64), spec.low, spec.high)


def _create_array_batch_decoder(space: ArraySpace) -> Decoder:
    decoders, dtype = list(map(_create_scalar_batch_decoder, space.parts)), np.dtype(space.dtype)

    def decode_batch(outputs: Iterator[Any]) -> Any:
        actions = np.stack([decode(outputs) for decode in decoders], axis=1)
        actions = actions if dtype.kind == "f" else np.rint(actions)
        return actions.astype(dtype).reshape(-1, *space.shape)

    return decode_batch
