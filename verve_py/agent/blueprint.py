"""The static configuration, which fixes all array shapes. Equal ones share compiled code."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from verve_py.agent.action_heads import ActionHeads
from verve_py.agent.history import HistoryEncoder
from verve_py.agent.settings import Architecture, Settings
from verve_py.features.observation_encoder import ObservationEncoder
from verve_py.features.rbf import RadialBasis
from verve_py.features.representation import LocalFeatures
from verve_py.features.tabular import TabularFeatures
from verve_py.spaces.frame import Layout
from verve_py.spaces.specs import Discrete, remove_bounds

MAX_INPUTS = 4096
MAX_OPTIONS = 512
MAX_TABULAR_ACTIONS = 32  # With more, trying each action in each state would take too long.
MAX_TABLE_SIZE = 50_000  # The maximum of states times actions for tabular features.


@dataclass(frozen=True)
class Blueprint:
    """The static configuration of an agent: its spaces, architecture and number of RBF units."""

    layout: Layout
    architecture: Architecture
    units: int
    use_history: bool = False

    @classmethod
    def of(cls, layout: Layout, settings: Settings) -> Self:
        """Return the static configuration for `layout` and `settings`."""
        layout = replace(layout, sensors=layout.summarized_sensors)
        # A cheap lower bound on the inputs, so that a huge space is rejected before it is encoded.
        _check_input_count(
            sum(not isinstance(spec, Discrete) or spec.size > 1 for spec in layout.sensors)
        )
        sensors = tuple(map(remove_bounds, layout.sensors))
        return cls(
            replace(layout, sensors=sensors, arrays=()),
            settings.architecture,
            settings.units,
            settings.use_history,
        )

    def __post_init__(self) -> None:
        _check_input_count(self.sensor_encoder.input_count)
        if self.heads.action_count > MAX_OPTIONS:
            raise ValueError(
                f"actions have {self.heads.action_count} options, and an Agent takes at most "
                f"{MAX_OPTIONS}. Split them into several heads."
            )

    @cached_property
    def sensor_encoder(self) -> ObservationEncoder:
        """Converts between one observation and the leading dimensions of the learner's vector."""
        return ObservationEncoder(self.layout.sensors, self.layout.entities)

    @cached_property
    def history_encoder(self) -> HistoryEncoder:
        return HistoryEncoder(self.sensor_encoder, self.heads)

    @cached_property
    def encoder(self) -> ObservationEncoder:
        """Describes the learner's vector, which with `use_history` has derived dimensions too."""
        return self.history_encoder.create_encoder() if self.use_history else self.sensor_encoder

    @cached_property
    def heads(self) -> ActionHeads:
        return ActionHeads(self.layout.heads)

    @cached_property
    def features(self) -> LocalFeatures:
        sizes = tuple(self.encoder.sizes.tolist())
        action_count = (
            self.heads.joint_action_count if self._has_few_actions else self.heads.action_count
        )
        if 0 < math.prod(sizes) * action_count <= MAX_TABLE_SIZE:
            return TabularFeatures(self.encoder)
        return RadialBasis(self.encoder, self.units)

    @property
    def uses_model(self) -> bool:
        return self.architecture != "rl"

    @property
    def uses_curiosity(self) -> bool:
        return self.architecture == "curious_model_rl"

    @property
    def stream_count(self) -> int:
        """The number of value streams: extrinsic, and with curiosity also intrinsic."""
        return 1 + self.uses_curiosity

    @property
    def has_network(self) -> bool:
        """Whether function approximation is used. False if the table covers every state."""
        return not (isinstance(self.features, TabularFeatures) and self._has_few_actions)

    @property
    def has_table(self) -> bool:
        """Whether tabular action values are kept, for all states or for as long as states recur."""
        return self._has_few_actions and (self.uses_model or not self.has_network)

    @property
    def _has_few_actions(self) -> bool:
        return (
            not self.heads.continuous.any() and self.heads.joint_action_count <= MAX_TABULAR_ACTIONS
        )


def _check_input_count(input_count: int) -> None:
    if input_count > MAX_INPUTS:
        raise ValueError(
            f"sensors encode to at least {input_count} inputs, and an Agent takes at most "
            f"{MAX_INPUTS}. Remove sensors, or use RainbowAgent for images."
        )
