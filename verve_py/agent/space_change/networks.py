"""Converts the three networks, with their moving averages and optimiser states."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from verve_py.agent import actor_critic, imitation
from verve_py.agent.model import dynamics
from verve_py.agent.parameters import ParameterLayout
from verve_py.agent.space_change.actions import ActionConverter
from verve_py.agent.space_change.arrays import AffineMap, concatenate_maps, create_linear_map
from verve_py.agent.space_change.matching import SpaceChange
from verve_py.agent.space_change.sensors import SensorConverter

ADVANTAGE_PENALTY = 0.01  # Of an added option, in the critic's units.
LOGIT_PENALTY = 8.0  # In nats: an added option was never demonstrated.
INITIAL_MEAN_CHANGE = 0.3  # With 0, the model would label each step of an added sensor a jump.


class NetworkConverter(NamedTuple):
    old: ParameterLayout
    new: ParameterLayout
    input_maps: Mapping[str, AffineMap]  # By layer, from the new inputs to the old ones.
    output_maps: Mapping[str, AffineMap]  # From the old outputs to the new ones.

    def convert_parameters(self, parameters: np.ndarray) -> np.ndarray:
        converted = np.zeros(self.new.codec.width, np.float32)
        old_layers = self.old.codec.get_views(parameters)
        for name, layer in self.new.codec.get_views(converted).items():
            if name not in old_layers:  # A skip connection exists only for few inputs.
                continue
            kernel, bias = old_layers[name]["kernel"], old_layers[name]["bias"]
            if name in self.input_maps:
                matrix, offset = self.input_maps[name]
                kernel, bias = matrix @ kernel, bias + offset @ kernel
            if name in self.output_maps:
                matrix, offset = self.output_maps[name]
                kernel, bias = (
                    kernel[:, : len(matrix)] @ matrix,
                    bias[: len(matrix)] @ matrix + offset,
                )
            layer["kernel"][:, : len(bias)], layer["bias"][: len(bias)] = kernel, bias
        return converted

    def convert_trainable(self, old: Any) -> Any:
        """An added weight has zero moments, so Adam moves it at the full rate from the start."""
        optimizer = old.optimizer._replace(
            mu=self._create_moment_converter(1).convert_parameters(old.optimizer.mu),
            nu=self._create_moment_converter(2).convert_parameters(old.optimizer.nu),
        )
        return old._replace(parameters=self.convert_parameters(old.parameters), optimizer=optimizer)

    def _create_moment_converter(self, power: int) -> "NetworkConverter":
        input_maps, output_maps = (
            {name: create_linear_map(each.matrix**power) for name, each in maps.items()}
            for maps in (self.input_maps, self.output_maps)
        )
        return NetworkConverter(self.old, self.new, input_maps, output_maps)


def convert_actor_critic(
    change: SpaceChange, old: Any, input_map: AffineMap, actions: ActionConverter
) -> Any:
    """Convert the network. The weights per RBF unit are left as they are."""
    # `apply_network` divides the advantages by the square root of the head count.
    matrix = actions.weights * (len(change.new.heads) / len(change.old.heads)) ** 0.5
    extrinsic = AffineMap(matrix, -ADVANTAGE_PENALTY * actions.penalties)
    intrinsic = [create_linear_map(matrix)] * change.new.uses_curiosity
    converter = NetworkConverter(
        actor_critic.get_layout(change.old),
        actor_critic.get_layout(change.new),
        {"hidden": input_map},
        {"advantages": concatenate_maps(extrinsic, *intrinsic)},
    )
    online = converter.convert_trainable(old.online)
    target, averaged = map(converter.convert_parameters, (old.target, old.averaged))
    # The features are positive, so the least weights give an advantage below each old option's.
    for parameters in (online.parameters, target, averaged):
        layer = converter.new.codec.get_views(parameters)["advantages"]
        for added, kept in actions.maskable_options:
            columns = np.isin(actions.sources, kept).nonzero()[0]
            layer["kernel"][:, added] = layer["kernel"][:, columns].min(1, keepdims=True)
            layer["bias"][added] = layer["bias"][columns].min() - ADVANTAGE_PENALTY
    return old._replace(online=online, target=target, averaged=averaged)


def convert_imitation(
    change: SpaceChange,
    old: Any,
    input_map: AffineMap,
    proximity_map: AffineMap,
    actions: ActionConverter,
) -> Any:
    """Convert the network. The replay indices are left as they are."""
    converter = NetworkConverter(
        imitation.get_layout(change.old),
        imitation.get_layout(change.new),
        {"first": concatenate_maps(input_map, proximity_map), "direct": input_map},
        {
            "last": AffineMap(actions.weights, -LOGIT_PENALTY * actions.penalties),
            "direct": create_linear_map(actions.weights),
        },
    )
    return old._replace(
        network=converter.convert_trainable(old.network),
        averaged=converter.convert_parameters(old.averaged),
    )


def convert_model(
    change: SpaceChange,
    old: Any,
    input_map: AffineMap,
    proximity_map: AffineMap,
    sensors: SensorConverter,
    actions: ActionConverter,
) -> Any:
    """The new model predicts that an added sensor is constant, and an added option legal."""
    context_map = create_linear_map(np.eye(2))
    input_map = concatenate_maps(input_map, actions.create_input_map(), context_map)
    output_map = concatenate_maps(
        *[sensors.create_change_map()] * 2,
        create_linear_map(np.eye(len(dynamics.Outputs._fields) - 3)),
        create_linear_map(actions.selection.astype(float)),
    )
    converter = NetworkConverter(
        dynamics.get_layout(change.old),
        dynamics.get_layout(change.new),
        {"first": concatenate_maps(input_map, proximity_map), "direct": input_map},
        {"last": output_map, "direct": output_map},
    )
    weights = sensors.continuous.matrix**2
    return old._replace(
        network=converter.convert_trainable(old.network),
        mean_change=np.where(weights.any(0), old.mean_change @ weights, INITIAL_MEAN_CHANGE),
    )
