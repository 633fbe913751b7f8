"""A coverage task on a grid map, for `verve_py.tabular.Explorer` or any agent."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from PIL import Image

from verve_py.core import chance
from verve_py.core.arrays import PerHead
from verve_py.core.chance import Key
from verve_py.spaces.specs import Discrete, Spec, parse_integer
from verve_py.task import Task, Tick
from verve_py.xla import cpu
from verve_tasks.levels import generate_dungeon_map
from verve_tasks.rendering import render_character_grid

if TYPE_CHECKING:
    from verve_py.tabular import Explorer, GridMap

Cell = Annotated[jax.Array, "int32 (2,): row, column"]


class ExploreState(NamedTuple):
    position: Cell
    target_cell: Cell  # The destination of the last move, after slip and before walls or traps.
    visited: jax.Array  # (rows, columns)


@dataclass(frozen=True)
class Explore(Task[ExploreState]):
    """Visit every cell of a level with slippery moves and traps.

    The map is generated from `size` and the seed `level`, unless `drawing` gives a text map, in
    which p is a trap. A trap moves the agent to the start cell.
    """

    size: int = 36
    level: int = 0
    drawing: str | None = field(default=None, repr=False)

    actions = ("up", "down", "left", "right")
    episodes = 20
    seconds_per_step = 0.03
    goal = "visited every cell"

    def __post_init__(self) -> None:
        parse_integer("level", self.level, 0, 2**32 - 1)

    @cached_property
    def grid(self) -> "GridMap":
        from verve_py.tabular import GridMap

        map_text = self.drawing
        if map_text is None:
            map_text = generate_dungeon_map(self.size, self.level)
        grid = GridMap.parse(map_text)
        if grid.cells[grid.passable][grid.start] == "p":
            raise ValueError("The start cell of the map is a trap (p); mark a floor cell S.")
        return grid

    @cached_property
    def start(self) -> tuple[int, int]:
        row, column = np.argwhere(self.grid.passable)[self.grid.start].tolist()
        return row, column

    @cached_property
    def reachable(self) -> npt.NDArray[np.bool_]:
        """A mask of the cells that are reachable from the start cell."""
        from scipy import ndimage

        regions, _ = ndimage.label(self.grid.passable & (self.grid.cells != "p"))
        return np.asarray(regions == regions[self.start])

    @cached_property
    def bordering_walls(self) -> npt.NDArray[np.bool_]:
        """A mask of the walls that are adjacent to a reachable cell."""
        from scipy import ndimage

        return np.asarray(ndimage.binary_dilation(self.reachable) & ~self.grid.passable)

    @property
    def sensors(self) -> Mapping[str, Spec]:
        rows, columns = self.grid.cells.shape
        return {"x": Discrete(columns), "y": Discrete(rows)}

    @property
    def time_limit(self) -> int:
        return 4 * int(self.reachable.sum() + self.bordering_walls.sum())

    @property
    def optimum(self) -> float:
        return float(self.reachable.sum() - 1)

    def reset(self, key: Key) -> tuple[ExploreState, Tick]:
        start = jnp.array(self.start, jnp.int32)
        visited = jnp.zeros(self.grid.cells.shape, bool).at[self.start].set(True)
        return self._move_to(visited, start, start)

    def step(self, key: Key, state: ExploreState, action: PerHead) -> tuple[ExploreState, Tick]:
        from verve_py.tabular import MOVES, Slip

        thresholds = jnp.asarray(Slip().move_probabilities.cumsum(axis=1)[:, :-1], jnp.float32)
        direction = (thresholds[action[0].astype(jnp.int32)] <= chance.uniform(key)).sum()
        target_cell = state.position + jnp.array(MOVES, jnp.int32)[direction]
        cells, padded_index = self._padded_cells, tuple(target_cell + 1)
        position = jnp.where(jnp.asarray(cells == "O")[padded_index], state.position, target_cell)
        position = jnp.where(
            jnp.asarray(cells == "p")[padded_index], jnp.int32(self.start), position
        )
        return self._move_to(state.visited, position, target_cell)

    def run_explorer(self, explorer: "Explorer", seed: int = 0) -> Iterator[ExploreState]:
        """Run `explorer` until it returns no move, and yield each state.

        It receives its position, and the target cell if that was a wall or a trap.
        """
        key, state = _reset_task(self, jax.device_put(np.uint32(seed), cpu.get_device()))
        while True:
            state = jax.tree.map(np.asarray, state)
            target_type = self._padded_cells[tuple(state.target_cell + 1)]
            hit, trap = (
                state.target_cell if target_type == cell_type else None for cell_type in "Op"
            )
            move = explorer.update(state.position, hit=hit, trap=trap)
            yield state
            if move is None:
                return
            key, state = _step_task(self, key, state, np.array([move], np.float32))

    def text(self, state: ExploreState) -> str:
        return "\n".join(map("".join, self._render_cells(state)))

    def picture(self, state: ExploreState) -> Image.Image:
        return render_character_grid(self._render_cells(state))

    @cached_property
    def _padded_cells(self) -> npt.NDArray[np.str_]:
        return np.pad(self.grid.cells, 1, constant_values="O")

    def _render_cells(self, state: ExploreState) -> npt.NDArray[np.str_]:
        cell_types = self.grid.cells
        cells = np.select(
            [cell_types == "O", cell_types == "p", state.visited], ["O", "X", "*"], "+"
        )
        cells[tuple(state.position)] = "@"
        return cells

    def _move_to(
        self, visited: jax.Array, position: Cell, target_cell: Cell
    ) -> tuple[ExploreState, Tick]:
        is_new = ~visited[tuple(position)]
        visited = visited.at[tuple(position)].set(True)
        observation = position[::-1].astype(jnp.float32)
        terminated = visited.sum() == self.reachable.sum()
        return ExploreState(position, target_cell, visited), Tick(
            observation, is_new.astype(jnp.float32), terminated
        )


@partial(jax.jit, static_argnums=0)
def _reset_task(task: Explore, seed: jax.Array) -> tuple[Key, ExploreState]:
    key = chance.create_key(seed)
    return key, task.reset(key)[0]


@partial(jax.jit, static_argnums=0)
def _step_task(
    task: Explore, key: Key, state: ExploreState, action: PerHead
) -> tuple[Key, ExploreState]:
    return key + 1, task.step(chance.hash_uint32(key), state, action)[0]
