"""The static configuration of a Rainbow agent: all that sets the shapes of its program."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax.typing import ArrayLike

from verve_py.core.arrays import PerHead, Scalar
from verve_py.rainbow.images import ImagePreprocessor
from verve_py.rainbow.settings import RainbowSettings
from verve_py.spaces.action_encoding import ActionEncoding
from verve_py.spaces.frame import Layout
from verve_py.spaces.specs import Discrete, Spec
from verve_py.spaces.tree import check_count

MAX_ACTIONS = 4096
MAX_INPUTS = 2**16
MAX_WEIGHTS = 2**27
MAX_REPLAY_BYTES = 2**33


@dataclass(frozen=True)
class StaticConfig:
    settings: RainbowSettings  # With the traced hyperparameters at their defaults.
    images: tuple[ImagePreprocessor, ...]
    vector_sensors: tuple[tuple[int, Spec], ...]  # (index, spec) of each sensor outside the images.
    heads: ActionEncoding

    @classmethod
    def from_layout(cls, layout: Layout, settings: RainbowSettings) -> Self:
        images = ImagePreprocessor.find_images(layout, settings.resolution)
        is_vector = np.ones(len(layout.sensors), bool)
        for image in images:
            is_vector[image.start : image.stop] = False
        indices = np.flatnonzero(is_vector).tolist()
        vector_sensors = tuple((index, layout.sensors[index]) for index in indices)
        heads = ActionEncoding(layout.heads)
        config = cls(settings.reset_hyperparameters(), images, vector_sensors, heads)
        config._check_limits()
        return config

    @property
    def stack_size(self) -> int:
        return self.settings.stack if self.images else 1

    @property
    def return_steps(self) -> int:
        return self.settings.return_steps if self.settings.multi_step else 1

    @property
    def atom_count(self) -> int:
        return self.settings.atoms if self.settings.distributional else 1

    @cached_property
    def joint_actions(self) -> npt.NDArray[np.float32]:
        """One row for each action that the network scores: every combination of the heads."""
        levels = map(self.heads.get_levels, range(len(self.heads)))
        return np.array(list(itertools.product(*levels)), np.float32)

    def find_joint_index(self, action: PerHead) -> Scalar:
        """Return the row of `joint_actions` that is nearest to `action`."""
        indices, sizes = self.heads.find_nearest_indices(action), self.heads.sizes.tolist()
        return jnp.ravel_multi_index(tuple(indices), sizes, mode="clip").astype(jnp.int32)

    def get_joint_mask(self, mask: ArrayLike) -> jax.Array:
        """Return, for each joint action, whether `mask` allows it on every head."""
        indices = np.array(list(np.ndindex(*self.heads.sizes)), np.int32) + self.heads.starts
        return self.heads.expand_mask(mask)[indices].all(axis=1)

    def _check_limits(self) -> None:
        settings, action_count = self.settings, self.heads.joint_action_count
        check_count("combinations of actions for a RainbowAgent", action_count, MAX_ACTIONS)
        specs = [spec for _, spec in self.vector_sensors]
        input_count = sum(spec.size if isinstance(spec, Discrete) else 1 for spec in specs)
        check_count("sensor values outside images for a RainbowAgent", input_count, MAX_INPUTS)
        weight_count = settings.width * (input_count + action_count * self.atom_count)
        check_count("weights for sensors and actions (lower the width)", weight_count, MAX_WEIGHTS)
        entry_bytes = sum(image.byte_count for image in self.images) + 4 * len(specs) + action_count
        replay_bytes = settings.capacity * entry_bytes
        check_count("bytes of replay (lower the capacity)", replay_bytes, MAX_REPLAY_BYTES)
