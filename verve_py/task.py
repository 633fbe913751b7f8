"""The environment interface: a pure `reset` and `step`, with scoring and rendering."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt
from jax.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from verve_py.core.arrays import PerHead, PerSensor, Scalar
from verve_py.core.chance import Key
from verve_py.spaces.declarations import parse_sensors
from verve_py.spaces.frame import Layout
from verve_py.spaces.specs import Continuous, Discrete, Spec
from verve_py.spaces.tree import find_arrays, list_scalars

State = TypeVar("State")


class Tick(NamedTuple):
    """The time step that a task's `reset` and `step` return."""

    observation: PerSensor  # Float32; a discrete sensor gives its index.
    reward: Scalar  # Float32; the reward for the previous action.
    terminated: Scalar  # May be true after `reset`, for an episode of zero steps.
    mask: ArrayLike = True  # The action mask: one boolean per action, or one for all.


class Chart(NamedTuple):
    """The slice of the observation space that a value map plots."""

    # Up to two sensors, with the evenly spaced values to plot: the x axis, then the y axis.
    axes: Mapping[str, npt.NDArray[np.float64]]
    # Optional, in the same order. Point (i, j) is at [2j + 1, 2i + 1], with its walls around it.
    walls: npt.NDArray[np.bool_] | None = None


def get_sample_values(sensor: Spec) -> npt.NDArray[np.float64]:
    """Return evenly spaced values that cover the range of `sensor`, or none if it is unbounded."""
    if isinstance(sensor, Discrete):
        return np.arange(min(sensor.size, 500), dtype=np.float64)
    if sensor.low is None or sensor.high is None:
        return np.empty(0)
    return np.linspace(sensor.low, sensor.high, 61)


class Task(ABC, Generic[State]):
    """An RL environment. Write one as a frozen dataclass whose fields are its options.

    `reset` and `step` are pure JAX functions of a `State` pytree and a `core.chance` key. The
    caller applies time limits and resets. A plain class attribute can replace any property here.
    """

    @property
    @abstractmethod
    def sensors(self) -> Mapping[str, Any]:
        """A `Spec` or `Pixels` for each name, in the order of an observation, which is flat."""

    @property
    @abstractmethod
    def actions(self) -> Sequence[str] | Continuous:
        """The names of the discrete actions, or the range of one continuous action."""

    @property
    @abstractmethod
    def time_limit(self) -> int:
        """The number of steps after which the caller truncates an episode."""

    @abstractmethod
    def reset(self, key: Key) -> tuple[State, Tick]:
        """Start an episode."""

    @abstractmethod
    def step(self, key: Key, state: State, action: PerHead) -> tuple[State, Tick]:
        """Apply `action`, which is one float32 per head, as an agent's pure step returns it."""

    def reset_episode(self, key: Key, episode: Scalar) -> tuple[State, Tick]:
        """Start a run's `episode`, counted from 0. A task with a curriculum overrides this."""
        return self.reset(key)

    @property
    def layout(self) -> Layout:
        """The sensors and the action head, as an agent's pure functions take them."""
        actions = self.actions
        head = actions if isinstance(actions, Continuous) else Discrete(len(actions))
        space = parse_sensors(self.sensors)
        specs = tuple(scalar.spec for scalar in list_scalars(space))
        return Layout(specs, (head,), find_arrays(space))

    @property
    def agent(self) -> str:
        """The kind of agent that `verve run` trains by default."""
        return "agent"

    @property
    def episodes(self) -> int:
        """The default number of episodes in a run."""
        return 100

    @property
    def seconds_per_step(self) -> float:
        """The duration of a step in animations. It is not passed to agents."""
        return 0.1

    @property
    def measure(self) -> Literal["return", "steps"]:
        """The episode metric: the return (higher is better) or the steps (lower is better)."""
        return "return"

    @property
    def optimum(self) -> float | None:
        """The best possible mean score, where it is known."""
        return None

    @property
    def goal(self) -> str | None:
        """The success criterion of `succeeded` as text that follows "The agent", or None."""
        return None

    def succeeded(self, rewards: npt.NDArray[np.float32], terminated: bool) -> bool:
        """Return whether an episode with these `rewards`, one per step, met the `goal`."""
        return terminated

    def tallies(self, rewards: npt.NDArray[np.float32]) -> Mapping[str, float]:
        """Return additional metrics of an episode by name, for `verve run` to display."""
        return {}

    @property
    def chart(self) -> Chart:
        """The axes of the value map. By default, the first two bounded sensors."""
        if self.layout.arrays:  # A value map over two pixels is meaningless.
            return Chart({})
        axes = [(name, get_sample_values(sensor)) for name, sensor in self.sensors.items()]
        return Chart(dict([(name, values) for name, values in axes if values.size][:2]))

    def text(self, state: State) -> str:
        """Render `state`, whose leaves are NumPy arrays, as lines of text."""
        return str(state)

    def picture(self, state: State) -> Image.Image:
        """Render `state` as an RGB image of a fixed size. By default it shows `text`."""
        image = Image.new("RGB", (240, 120), "white")
        text = self.text(state).encode("ascii", "replace").decode()
        ImageDraw.Draw(image).text((8, 8), text, "black", ImageFont.load_default_imagefont())
        return image.resize((480, 240), Image.Resampling.NEAREST)
