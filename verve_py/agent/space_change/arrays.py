"""NumPy operations that the conversions share."""

from typing import Any, NamedTuple

import jax
import numpy as np

from verve_py.agent.record_codec import RecordCodec


class AffineMap(NamedTuple):
    """The function `vector @ matrix + offset`."""

    matrix: np.ndarray
    offset: np.ndarray


def create_linear_map(matrix: np.ndarray) -> AffineMap:
    return AffineMap(matrix, np.zeros(matrix.shape[1]))


def concatenate_maps(*maps: AffineMap) -> AffineMap:
    """Return the map that applies each of `maps` to its own segment of a vector."""
    matrix = np.block(
        [
            [
                each.matrix if row == column else np.zeros((len(each.matrix), len(other.offset)))
                for column, other in enumerate(maps)
            ]
            for row, each in enumerate(maps)
        ]
    )
    return AffineMap(matrix, np.concatenate([each.offset for each in maps]))


def unpack_records(codec: RecordCodec[Any], rows: np.ndarray) -> Any:
    """Return the record whose fields hold the columns of `rows`."""
    return jax.tree.map(lambda columns: rows[..., columns], codec.get_views(np.arange(codec.width)))


def pack_records(record: Any) -> np.ndarray:
    """Invert `unpack_records`, for fields with one leading axis."""
    return np.column_stack(jax.tree.leaves(record)).astype(np.float32)


def select_group_maxima(groups: np.ndarray, priorities: np.ndarray) -> np.ndarray:
    """Return the index of the highest priority for each distinct value in `groups`."""
    order = np.argsort(-priorities, kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]]
