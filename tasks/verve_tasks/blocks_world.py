"""The blocks world of Bloch and Laird's Heuristic Value Function Revision (2012)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from verve_py.core.arrays import PerHead
from verve_py.core.chance import Key
from verve_py.spaces.specs import Discrete, Spec, parse_integer
from verve_py.task import Task, Tick
from verve_tasks.rendering import ACCENT_COLOR, BACKGROUND_COLOR, FOREGROUND_COLOR, GOAL_COLOR

# The support of each block: another block's index, or the block count for the table.
Supports = Annotated[jax.Array, "int32 (blocks,)"]

_INITIAL_SUPPORTS = {3: (3, 3, 0), 4: (4, 3, 0, 4)}  # C on A, and with four blocks B on D.
_BLOCK_PIXELS, _COLUMN_PIXELS = 48, 72


@dataclass(frozen=True)
class BlocksWorld(Task[Supports]):
    """Stack 3 or 4 lettered blocks in order, A on top, in as few moves as possible.

    A move puts a clear block on another clear block or on the table, with reward -1. The action
    mask flags the valid moves; an invalid one leaves the state unchanged. A block is in place if it
    and every block below it rest on their goal supports.
    """

    blocks: int = 3

    time_limit = 50
    episodes = 100
    seconds_per_step = 0.6
    goal = "built the tower"

    def __post_init__(self) -> None:
        parse_integer("blocks", self.blocks, 3, 4)

    @property
    def sensors(self) -> Mapping[str, Spec]:
        in_place = [f"{block} in place" for block in self._support_names[:-1]]
        on_top = [
            f"{self._support_names[block]} on {self._support_names[support]}"
            for block, support in self._moves
        ]
        return dict.fromkeys([*in_place, *on_top], Discrete(2))

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(
            f"{self._support_names[block]} onto {self._support_names[support]}"
            for block, support in self._moves
        )

    @property
    def optimum(self) -> float:
        return -float(self.blocks)

    def reset(self, key: Key) -> tuple[Supports, Tick]:
        return self._make_time_step(jnp.array(_INITIAL_SUPPORTS[self.blocks], jnp.int32), reward=0)

    def step(self, key: Key, state: Supports, action: PerHead) -> tuple[Supports, Tick]:
        move_index = action[0].astype(jnp.int32)
        block, support = jnp.array(self._moves, jnp.int32)[move_index]
        is_moved = self._compute_action_mask(state)[move_index] & (np.arange(self.blocks) == block)
        return self._make_time_step(jnp.where(is_moved, support, state), reward=-1)

    def text(self, state: Supports) -> str:
        rows = [[" "] * self.blocks for _ in range(self.blocks)]
        for block, (column, height) in enumerate(self._compute_positions(state)):
            rows[-1 - height][column] = self._support_names[block]
        return "\n".join([*(" ".join(row) for row in rows), "=" * (2 * self.blocks - 1)])

    def picture(self, state: Supports) -> Image.Image:
        table_y = (self.blocks + 0.5) * _BLOCK_PIXELS
        image = Image.new(
            "RGB",
            (self.blocks * _COLUMN_PIXELS + _COLUMN_PIXELS - _BLOCK_PIXELS, int(table_y) + 16),
            BACKGROUND_COLOR,
        )
        draw, font = ImageDraw.Draw(image), ImageFont.load_default(_BLOCK_PIXELS // 2)
        draw.rectangle((0, table_y, image.width, image.height), FOREGROUND_COLOR)
        in_place = np.asarray(self._compute_in_place_flags(state))
        for block, (column, height) in enumerate(self._compute_positions(state)):
            left = column * _COLUMN_PIXELS + _COLUMN_PIXELS - _BLOCK_PIXELS
            top = table_y - (height + 1) * _BLOCK_PIXELS
            color = GOAL_COLOR if in_place[block] else ACCENT_COLOR
            draw.rectangle(
                (left, top, left + _BLOCK_PIXELS, top + _BLOCK_PIXELS), color, FOREGROUND_COLOR, 2
            )
            draw.text(
                (left + _BLOCK_PIXELS / 2, top + _BLOCK_PIXELS / 2),
                self._support_names[block],
                FOREGROUND_COLOR,
                font,
                "mm",
            )
        return image

    @property
    def _support_names(self) -> list[str]:
        return [*"ABCD"[: self.blocks], "table"]

    @property
    def _moves(self) -> list[tuple[int, int]]:
        """The (block, support) pair of each action."""
        supports = range(self.blocks + 1)
        return [
            (block, support) for block in supports[:-1] for support in supports if support != block
        ]

    def _compute_action_mask(self, state: Supports) -> jax.Array:
        block, support = np.array(self._moves).T
        is_covered = (state[:, None] == np.arange(self.blocks + 1)).any(axis=0)
        is_support_free = ~is_covered[support] | (support == self.blocks)
        action_mask: jax.Array = is_support_free & ~is_covered[block] & (state[block] != support)
        return action_mask

    def _compute_in_place_flags(self, state: Supports) -> jax.Array:
        is_misplaced = state != np.arange(1, self.blocks + 1)
        return ~(is_misplaced & np.triu(np.ones((self.blocks, self.blocks), bool))).any(axis=1)

    def _make_time_step(self, state: Supports, reward: float) -> tuple[Supports, Tick]:
        block, support = np.array(self._moves).T
        in_place = self._compute_in_place_flags(state)
        observation = jnp.concatenate([in_place, state[block] == support]).astype(jnp.float32)
        return state, Tick(
            observation, jnp.float32(reward), in_place[0], self._compute_action_mask(state)
        )

    def _compute_positions(self, state: Supports) -> list[tuple[int, int]]:
        """Return each block's (column, height). A stack's column is its base block's index."""
        positions = []
        for block in range(self.blocks):
            base_block, height = block, 0
            while state[base_block] != self.blocks:
                base_block, height = int(state[base_block]), height + 1
            positions.append((base_block, height))
        return positions
