"""The tower's observation: a top-down view centered on the player, with timer and inventory."""

from enum import IntEnum
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core import chance
from verve_py.xla.barrier import prevent_fusion
from verve_tasks.tower.rooms import ROOM_SIZE, is_same_cell
from verve_tasks.tower.rules import MAX_TIME, TowerState

VIEW_CELLS, TILE_PIXELS = 12, 3  # The last row is the timer, the last column the inventory.
VIEW_PIXELS = VIEW_CELLS * TILE_PIXELS

_CENTER = 5

# Each tile's text character and 3x3 sprite. In a sprite, "." is the floor and "#" the wall.
_TILES = {
    "VOID": (" ", "___ ___ ___"),
    "FLOOR": (".", "... ... ..."),
    "WALL": ("#", "### ### ###"),
    "ENTRANCE": ("<", "s_s ___ s_s"),
    "DOOR": (">", "ggg g_g ggg"),
    "STAIRS": ("^", "__g _gg ggg"),
    "LOCKED": ("L", "rrr ryr rrr"),
    "BLOCKED": ("X", "p_p ppp p_p"),
    "KEY": ("k", "yy. yyy ..y"),
    "ORB": ("o", ".c. ccc .c."),
    "PLATE": ("_", "p.p ... p.p"),
    "BLOCK": ("B", "ppp pwp ppp"),
    "PLAYER": ("@", ".w. www w.w"),
    "INVENTORY_KEY": ("k", "yy_ yyy __y"),
    "TIMER": ("=", "___ ccc ___"),
}
_COLORS = {
    "_": (0, 0, 0),
    "s": (150, 150, 150),
    "g": (40, 255, 70),
    "r": (255, 30, 30),
    "y": (255, 230, 0),
    "p": (240, 60, 255),
    "c": (0, 200, 255),
    "w": (255, 255, 255),
}

Tile = IntEnum("Tile", list(_TILES), start=0)  # type: ignore[misc]
TILE_CHARACTERS = np.array([character for character, _ in _TILES.values()])

_SPRITE_COLORS = np.array(list(_COLORS.values()), np.float32)
_MIN_SURFACE_COLORS = np.array([[20], [90]], np.float32)  # Floor and walls, per channel.
_PALETTE_CHARACTERS = [".", "#", *_COLORS]
_SPRITES = np.array(
    [
        [_PALETTE_CHARACTERS.index(character) for character in sprite.replace(" ", "")]
        for _, sprite in _TILES.values()
    ]
)


def render_tiles(state: TowerState) -> Annotated[jax.Array, "(VIEW_CELLS, VIEW_CELLS)"]:
    """Return the `Tile` of each view cell. Earlier layers cover later ones."""
    room, view_cells = state.room, np.indices((VIEW_CELLS, VIEW_CELLS), np.int32).transpose(1, 2, 0)
    cells = state.position + (view_cells - _CENTER)
    center_distance = jnp.maximum(*jnp.unstack(jnp.abs(cells - ROOM_SIZE // 2), axis=-1))
    rows, columns = view_cells[..., 0], view_cells[..., 1]
    layers = {
        "TIMER": (rows == VIEW_CELLS - 1) & (columns * MAX_TIME < state.time_left * VIEW_CELLS),
        "INVENTORY_KEY": (rows == 0) & (columns == VIEW_CELLS - 1) & state.has_key,
        "PLAYER": is_same_cell(cells, state.position),
        "BLOCK": is_same_cell(cells, room.block),
        "PLATE": is_same_cell(cells, room.plate),
        "KEY": is_same_cell(cells, room.key),
        "ORB": is_same_cell(cells, room.orb),
        "BLOCKED": is_same_cell(cells, room.exit) & state.is_exit_blocked,
        "LOCKED": is_same_cell(cells, room.exit) & room.is_locked,
        "STAIRS": is_same_cell(cells, room.exit) & room.is_last,
        "DOOR": is_same_cell(cells, room.exit),
        "ENTRANCE": is_same_cell(cells, room.entrance),
        "WALL": (center_distance == ROOM_SIZE // 2)
        | is_same_cell(cells, room.pillars[0])
        | is_same_cell(cells, room.pillars[1]),
        "FLOOR": center_distance < ROOM_SIZE // 2,
    }
    tiles = jnp.zeros((VIEW_CELLS, VIEW_CELLS), jnp.int32)
    for name, mask in reversed(layers.items()):
        tiles = jnp.where(mask, int(Tile[name]), tiles)
    return tiles


def render_pixels(state: TowerState) -> Annotated[jax.Array, "(VIEW_PIXELS, VIEW_PIXELS, 3)"]:
    """Return RGB values from 0 to 255. Colors vary by floor, and brightness by room."""
    key = chance.fold(chance.fold(state.seed, state.floor), 100)
    surface_colors = _MIN_SURFACE_COLORS + 80 * chance.uniform(key, (2, 3))
    brightness = 0.75 + 0.25 * chance.uniform(chance.fold(key, 100 + state.room_index))
    palette = jnp.floor(brightness * jnp.vstack([surface_colors, _SPRITE_COLORS]))
    # One-hot matrix products are faster than a gather per pixel.
    one_hot_sprites = np.eye(len(_PALETTE_CHARACTERS), dtype=np.float32)[_SPRITES]
    atlas = jnp.matmul(one_hot_sprites, palette, precision="highest").reshape(len(_TILES), -1)
    one_hot_tiles = jax.nn.one_hot(
        prevent_fusion(render_tiles(state)).ravel(), len(_TILES), dtype=jnp.float32
    )
    image = jnp.matmul(one_hot_tiles, atlas, precision="highest").reshape(
        VIEW_CELLS, VIEW_CELLS, TILE_PIXELS, TILE_PIXELS * 3
    )
    return image.swapaxes(1, 2).reshape(VIEW_PIXELS, VIEW_PIXELS, 3)
