"""Action heads as a grid: one row of actions for each head, padded to the longest."""

from typing import Annotated

import jax
import numpy as np
import numpy.typing as npt
from jax.typing import ArrayLike

from verve_py.core.arrays import PerHead
from verve_py.core.reductions import reduce_any
from verve_py.spaces.action_encoding import ActionEncoding

PerRule = Annotated[jax.Array, "(heads, actions)"]  # A region has one rule for each action.


class ActionGrid(ActionEncoding):
    @property
    def shape(self) -> tuple[int, int]:
        return len(self), int(self.sizes.max())

    @property
    def is_action(self) -> npt.NDArray[np.bool_]:
        """False for the cells that are padding."""
        return np.asarray(np.arange(self.shape[1]) < self.sizes[:, None])

    def get_grid_mask(self, mask: ArrayLike) -> PerRule:
        """Return `mask` on the grid. A head with no legal action, on a final frame, allows all."""
        rows = self.group_by_head(self.expand_mask(mask), padding=False)
        return rows | (self.is_action & ~reduce_any(rows)[:, None])

    def encode_one_hot(self, indices: PerHead) -> PerRule:
        return indices[:, None] == np.arange(self.shape[1], dtype=np.int32)
