"""Tasks backed by a finite MDP, which can be solved exactly as well as sampled.

`verve_py.tabular` is imported lazily, because it imports SciPy, which no other task needs.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from PIL import Image

from verve_py.core import chance
from verve_py.core.arrays import PerHead, PerSensor, Scalar
from verve_py.core.chance import Key
from verve_py.spaces.specs import Discrete, Spec
from verve_py.task import Chart, Task, Tick
from verve_tasks.rendering import render_character_grid

if TYPE_CHECKING:
    from verve_py.tabular import MDP, GridMap
    from verve_py.tabular.mdp.simulator import Simulator, StepResult


@dataclass(frozen=True)
class FiniteTask(Task[Scalar]):
    """A task that samples transitions from `mdp`. Its state is the MDP state index."""

    actions = ("up", "down", "left", "right")

    @property
    @abstractmethod
    def mdp(self) -> "MDP":
        """The exact transition and reward model."""

    @abstractmethod
    def render_cells(self, state: int) -> npt.NDArray[np.str_]:
        """Return the map as a 2D array of characters, with @ for the agent."""

    @property
    def sensors(self) -> Mapping[str, Spec]:
        return {"state": Discrete(self.mdp.num_states)}

    def get_observation(self, state: Scalar) -> PerSensor:
        return state[None].astype(jnp.float32)

    def reset(self, key: Key) -> tuple[Scalar, Tick]:
        return self._make_time_step(self._simulator.reset(chance.uniform(key)))

    def step(self, key: Key, state: Scalar, action: PerHead) -> tuple[Scalar, Tick]:
        state_action_index = state * len(self.actions) + action[0].astype(jnp.int32)
        return self._make_time_step(self._simulator.step(state_action_index, chance.uniform(key)))

    def text(self, state: Scalar) -> str:
        return "\n".join(map(" ".join, self.render_cells(int(state))))

    def picture(self, state: Scalar) -> Image.Image:
        return render_character_grid(self.render_cells(int(state)))

    @cached_property
    def _simulator(self) -> "Simulator":
        from verve_py.tabular.mdp.simulator import Simulator

        return Simulator.from_mdp(self.mdp)

    def _make_time_step(self, result: "StepResult") -> tuple[Scalar, Tick]:
        state, reward, terminated = result
        return state, Tick(self.get_observation(state), reward.astype(jnp.float32), terminated)


@dataclass(frozen=True)
class Grid4x3(FiniteTask):
    """Reach the +1 and avoid the -1 on Russell and Norvig's slippery grid."""

    time_limit = 200
    episodes = 300
    seconds_per_step = 0.3

    @cached_property
    def grid(self) -> "GridMap":
        from verve_py.tabular import GridMap

        return GridMap.parse("***R / *O*p / ****")

    @cached_property
    def mdp(self) -> "MDP":
        from verve_py.tabular import MDP

        return MDP.from_map(self.grid)

    @cached_property
    def optimum(self) -> float:
        from verve_py.tabular import policy_iteration

        return float(policy_iteration(self.mdp).values[self.grid.start])

    @property
    def sensors(self) -> Mapping[str, Spec]:
        return {"x": Discrete(4), "y": Discrete(3)}

    @property
    def chart(self) -> Chart:
        walls = np.zeros((7, 9), bool)
        walls[1::2, 1::2] = ~self.grid.passable
        return Chart({"x": np.arange(4.0), "y": np.arange(3.0)[::-1]}, walls[::-1])

    def get_observation(self, state: Scalar) -> PerSensor:
        return jnp.asarray(np.argwhere(self.grid.passable)[:, ::-1], jnp.float32)[state]

    def render_cells(self, state: int) -> npt.NDArray[np.str_]:
        cells = self.grid.cells.copy()
        cells[tuple(np.argwhere(self.grid.passable)[state])] = "@"
        return cells
