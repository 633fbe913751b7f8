"""The base class of the grid worlds: movement, discrete or continuous sensors, and rendering."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from PIL import Image, ImageDraw

from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.chance import Key
from verve_py.spaces.specs import Continuous, Discrete, Spec
from verve_py.task import Chart, Task, Tick
from verve_tasks import rendering

# Row 0 is drawn at the top, so y grows downwards.
MOVES = {"left": (-1, 0), "right": (1, 0), "down": (0, 1), "up": (0, -1), "stay": (0, 0)}


class GridState(NamedTuple):
    x: Scalar
    y: Scalar
    cue: Scalar  # The index of this episode's reward and goal layout.


@dataclass(frozen=True, eq=False)
class Board:
    """A grid world's map. Arrays are indexed [y, x], or [cue, y, x] if they depend on the cue."""

    rewards: npt.NDArray[np.float32]  # (cues, rows, columns): for a step that ends on the cell.
    goals: npt.NDArray[np.bool_]  # (cues, rows, columns): terminal cells.
    # (2 rows + 1, 2 columns + 1): cell (x, y) is at [2y + 1, 2x + 1], with its walls around it.
    walls: npt.NDArray[np.bool_]

    @classmethod
    def from_goals(cls, goals: npt.NDArray[np.bool_], walls: npt.NDArray[np.bool_]) -> "Board":
        """Return a board with reward 1 on a goal cell and -1 elsewhere."""
        return cls(np.where(goals, 1, -1).astype(np.float32), goals, walls)


def create_border_walls(row_count: int, column_count: int) -> npt.NDArray[np.bool_]:
    """Return `Board.walls` for a grid with outer walls only."""
    return np.pad(
        np.zeros((2 * row_count - 1, 2 * column_count - 1), bool), 1, constant_values=True
    )


@dataclass(frozen=True)
class GridTask(Task[GridState]):
    """A deterministic grid world on a `Board`. A blocked move leaves the position unchanged.

    With `continuous=True`, each coordinate is observed as a float in [-1, 1], not as an index.
    """

    continuous: bool = field(default=False, kw_only=True)

    @property
    @abstractmethod
    def board(self) -> Board:
        """The rewards, goal cells and walls."""

    @property
    def sensors(self) -> Mapping[str, Spec]:
        cue_count, row_count, column_count = self.board.goals.shape
        sizes = {"x": column_count, "y": row_count} if row_count > 1 else {"x": column_count}
        axes: dict[str, Spec] = {
            name: Continuous(-1.0, 1.0) if self.continuous else Discrete(size)
            for name, size in sizes.items()
        }
        return axes | {"cue": Discrete(cue_count)} if cue_count > 1 else axes

    @property
    def actions(self) -> Sequence[str]:
        return tuple(MOVES) if "y" in self.sensors else ("left", "right", "stay")

    def step(self, key: Key, state: GridState, action: PerHead) -> tuple[GridState, Tick]:
        moves = jnp.array([MOVES[name] for name in self.actions], jnp.int32)
        dx, dy = moves[action[0].astype(jnp.int32)]
        is_open = ~jnp.asarray(self.board.walls)[2 * state.y + 1 + dy, 2 * state.x + 1 + dx]
        return self.move_to(state.x + is_open * dx, state.y + is_open * dy, state.cue)

    def move_to(
        self, x: int | jax.Array, y: int | jax.Array, cue: int | jax.Array = 0
    ) -> tuple[GridState, Tick]:
        """Return the state and time step with the agent on cell (x, y)."""
        state = GridState(*(jnp.asarray(index, jnp.int32) for index in (x, y, cue)))
        sensor_values = [
            jnp.asarray(self._get_sensor_values(name), jnp.float32)[getattr(state, name)]
            for name in self.sensors
        ]
        return state, Tick(
            observation=jnp.stack(sensor_values),
            reward=jnp.asarray(self.board.rewards)[state.cue, state.y, state.x],
            terminated=jnp.asarray(self.board.goals)[state.cue, state.y, state.x],
        )

    def _get_sensor_values(self, name: str) -> npt.NDArray[np.float64]:
        """Return sensor `name`'s value at each index along its board axis."""
        size = self.board.goals.shape[("cue", "y", "x").index(name)]
        if isinstance(self.sensors[name], Continuous):
            return np.linspace(-1, 1, size)
        return np.arange(size, dtype=np.float64)

    @property
    def chart(self) -> Chart:
        if "y" not in self.sensors:
            return Chart({name: self._get_sensor_values(name) for name in self.sensors})
        axes = {"x": self._get_sensor_values("x"), "y": self._get_sensor_values("y")[::-1]}
        return Chart(axes, self.board.walls[::-1])

    def text(self, state: GridState) -> str:
        rewards, walls = self.board.rewards[state.cue], self.board.walls
        cells = np.select([rewards >= 1, rewards > 0], ["G", "+"], ".")
        cells[state.y, state.x] = "@"
        is_wall_cell = walls[1::2, 1::2]
        cells[is_wall_cell] = "#"
        vertical_walls = walls[1::2, 2:-1:2] & ~(is_wall_cell[:, :-1] | is_wall_cell[:, 1:])
        horizontal_walls = walls[2:-1:2, 1::2] & ~(is_wall_cell[:-1] | is_wall_cell[1:])
        if vertical_walls.any() or horizontal_walls.any():  # Thin walls need their own characters.
            expanded = np.full(walls.shape, " ")
            expanded[1::2, 1::2] = cells
            cells = np.where(walls, "#", expanded)
        return "\n".join(" ".join(row) for row in cells)

    def picture(self, state: GridState) -> Image.Image:
        rewards, walls = self.board.rewards[state.cue], self.board.walls
        cell_pixels = max(3, 400 // max(rewards.shape))
        wall_pixels = max(1, cell_pixels // 10)
        colors = (
            rendering.GRID_LINE_COLOR,
            rendering.BACKGROUND_COLOR,
            rendering.HIGHLIGHT_COLOR,
            rendering.GOAL_COLOR,
            rendering.FOREGROUND_COLOR,
        )
        color_indices = np.zeros(walls.shape, np.uint8)
        color_indices[1::2, 1::2] = 1 + (rewards > 0) + (rewards >= 1)
        color_indices[walls] = 4
        for axis, length in enumerate(walls.shape):
            color_indices = color_indices.repeat(
                np.resize([wall_pixels, cell_pixels - wall_pixels], length), axis
            )
        image = Image.fromarray(color_indices)
        image.putpalette(bytes.fromhex("".join(colors).replace("#", "")))
        image = image.convert("RGB")
        center = [
            cell_pixels * (int(index) + 0.5) + (wall_pixels - 1) / 2 for index in (state.x, state.y)
        ]
        ImageDraw.Draw(image).circle(center, max(1.5, 0.33 * cell_pixels), rendering.AGENT_COLOR)
        return image
