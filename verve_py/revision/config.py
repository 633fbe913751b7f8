"""The static configuration of a revising agent: all that sets the shapes of its program."""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from verve_py.revision.criteria import StaticCriterion
from verve_py.revision.heads import ActionGrid
from verve_py.revision.settings import RevisionSettings
from verve_py.spaces.frame import Layout
from verve_py.spaces.specs import Discrete, Spec, remove_bounds

MAX_TABLE_ELEMENTS = 2**27  # Over all of one agent's tables.


@dataclass(frozen=True)
class StaticConfig:
    sensors: tuple[Spec, ...]  # An agent with no sensors gets a constant one.
    heads: ActionGrid
    region_capacity: int
    replay_capacity: int
    on_policy: bool
    criterion: StaticCriterion

    @classmethod
    def from_layout(cls, layout: Layout, settings: RevisionSettings) -> "StaticConfig":
        sensors = tuple(map(remove_bounds, layout.sensors)) or (Discrete(1),)
        heads = ActionGrid(layout.heads)
        sensor_count, rule_count = len(sensors), math.prod(heads.shape)
        element_count = settings.capacity * (rule_count + 2) * (2 * sensor_count + 10)
        element_count += settings.memory * (sensor_count + 2 * rule_count + 4)
        if element_count > MAX_TABLE_ELEMENTS:
            raise ValueError(
                f"{sensor_count:,} sensors and {heads.action_count:,} actions need about "
                f"{element_count:,} table elements; the maximum is {MAX_TABLE_ELEMENTS:,}. Lower "
                "capacity and memory, or use verve_py.Agent, or for images verve_py.RainbowAgent."
            )
        return cls(
            sensors,
            heads,
            int(settings.capacity),
            int(settings.memory),
            settings.method == "sarsa",
            StaticCriterion.from_name(settings.criterion, heads.shape, sensor_count),
        )

    @property
    def is_discrete(self) -> npt.NDArray[np.bool_]:
        return np.array([isinstance(spec, Discrete) for spec in self.sensors])
