"""The static layout and the per-step input of an agent's pure functions."""

from dataclasses import dataclass
from typing import NamedTuple

from jax.typing import ArrayLike

from verve_py.spaces.entity_layout import EntityLayout, list_plain_indices
from verve_py.spaces.specs import Discrete, Spec


@dataclass(frozen=True)
class Layout:
    """An agent's sensors and action heads, in order and without their names."""

    sensors: tuple[Spec, ...]
    heads: tuple[Spec, ...]
    # The start index and the shape of each multidimensional sensor array, such as an image.
    arrays: tuple[tuple[int, tuple[int, ...]], ...] = ()
    entities: tuple[EntityLayout, ...] = ()

    @property
    def summarized_sensors(self) -> tuple[Spec, ...]:
        """The sensors outside entity lists, and then the summary of each list."""
        indices = list_plain_indices(len(self.sensors), self.entities)
        outputs = (output for each in self.entities for output in each.outputs)
        return (*(self.sensors[index] for index in indices), *(output.spec for output in outputs))

    @property
    def mask_size(self) -> int:
        """The length of an action mask: one boolean per action of each discrete head."""
        return sum(head.size for head in self.heads if isinstance(head, Discrete))


class Frame(NamedTuple):
    """The input of one time step to a pure step, which returns one float32 per action head."""

    observation: ArrayLike  # (sensors,); a discrete sensor gives its index.
    reward: ArrayLike = 0.0
    terminated: ArrayLike = False
    truncated: ArrayLike = False
    dt: ArrayLike = -1.0  # Seconds since the previous step; negative if not given.
    mask: ArrayLike = True  # The action mask: (mask_size,), or one boolean for all actions.
    learning: ArrayLike = True
