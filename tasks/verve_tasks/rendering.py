"""Colors and rendering functions shared by the bundled tasks."""

import numpy as np
import numpy.typing as npt
from PIL import Image

BACKGROUND_COLOR = "#fafafa"
FOREGROUND_COLOR = "#2b303b"
GRID_LINE_COLOR = "#e2e5ea"
AGENT_COLOR = "#1f6fd0"
GOAL_COLOR = "#4cb86a"
HIGHLIGHT_COLOR = "#c5e8cd"
ACCENT_COLOR = "#e07b1a"

_CHARACTER_COLORS = {
    **dict.fromkeys("O#", FOREGROUND_COLOR),
    **dict.fromkeys("RG", GOAL_COLOR),
    **dict.fromkeys("pX", ACCENT_COLOR),
    **dict.fromkeys("ABC", HIGHLIGHT_COLOR),
    "+": "#a9b0bc",
    "@": AGENT_COLOR,
}

# The bit of each dot of a Braille character, by row and column.
_BRAILLE_BITS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))


def convert_to_braille(image: Image.Image, line_count: int) -> str:
    """Render the dark pixels of `image` as Braille characters, each of 2x4 dots."""
    column_count = round(2 * line_count * image.width / image.height)
    resized = image.convert("L").resize((2 * column_count, 4 * line_count), Image.Resampling.BOX)
    dots = (np.asarray(resized) < 190).reshape(line_count, 4, column_count, 2)
    codes = np.einsum("lrcd,rd->lc", dots, _BRAILLE_BITS)
    return "\n".join("".join(chr(0x2800 + code) if code else " " for code in row) for row in codes)


def render_character_grid(cells: npt.NDArray[np.str_]) -> Image.Image:
    """Render a 2D array of map characters as colored squares."""
    characters, color_indices = np.unique(cells, return_inverse=True)
    image = Image.fromarray(color_indices.reshape(cells.shape).astype(np.uint8))
    colors = [_CHARACTER_COLORS.get(character, BACKGROUND_COLOR) for character in characters]
    image.putpalette(bytes.fromhex("".join(colors).replace("#", "")))
    scale = max(3, 400 // max(cells.shape))
    size = scale * image.width, scale * image.height
    return image.resize(size, Image.Resampling.NEAREST).convert("RGB")
