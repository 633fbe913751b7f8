"""Reparameterises format 1's dynamics network, preserving its predictions."""

from functools import partial
from typing import Any

import jax
import numpy as np

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.model import dynamics
from verve_py.agent.model.dynamics import Model
from verve_py.agent.transitions import Statistics
from verve_py.agent.upgrade import format_1
from verve_py.agent.upgrade.features import OLD_ONE_HOT_SCALE
from verve_py.features.normalization import ONE_HOT_SCALE, Normalizer, normalize_vector
from verve_py.features.rbf import INPUT_SCALE
from verve_py.runtime.packing import NamedArrays

_OLD_INPUT_GAIN = 3.0
_OLD_LOGIT_SCALE = 4.0
_RIDGE = 1e-3  # Per transition.


def convert_model(
    blueprint: Blueprint,
    old: NamedArrays,
    initial: Model,
    statistics: Statistics,
    normalizer: Normalizer,
    transitions: NamedArrays,
) -> Model:
    scale = np.asarray(normalizer.scale)
    mean_change: Any = np.where(scale > 0, old["brain.model.dynamics.change_size"] / scale, 0)
    model = initial._replace(mean_change=mean_change)
    source = format_1.get_parameter_codec(blueprint).get_views(
        old["brain.model.dynamics.parameters"]
    )
    input_factors = _get_input_factors(blueprint, old)[:, None]
    map_outputs = partial(_map_outputs, blueprint, old, model, statistics)
    layers = {
        "first": (source["first"]["kernel"][:-1] * input_factors, source["first"]["bias"]),
        "second": (source["second"]["kernel"], source["second"]["bias"]),
        "last": (
            map_outputs(source["last"]["kernel"], is_bias=False),
            map_outputs(source["last"]["bias"], is_bias=True),
        ),
    }
    direct = map_outputs(source["direct"]["kernel"][:-1] * input_factors, is_bias=False)
    layout = dynamics.get_layout(blueprint)
    if "direct" in layout.layers:
        layers["direct"] = direct, np.zeros(direct.shape[1])
    elif len(transitions["point"]):
        inputs = np.asarray(_encode_inputs(blueprint, normalizer, transitions), float)
        layers["last"] = _absorb_direct_path(layers, inputs, direct[:-1])

    parameters: Any = np.array(initial.network.parameters)
    views = layout.codec.get_views(parameters)
    for name, (kernel, bias) in layers.items():
        input_size, output_size = kernel.shape
        views[name]["kernel"][:, :output_size] = 0
        views[name]["kernel"][:input_size, :output_size] = kernel
        views[name]["bias"][:output_size] = bias
    return model._replace(network=initial.network._replace(parameters=parameters))


def _get_input_factors(blueprint: Blueprint, old: NamedArrays) -> np.ndarray:
    """Return the ratio of each old input to the new one. Staleness, the last, is omitted."""
    encoder = blueprint.encoder
    one_hot_factor = _OLD_INPUT_GAIN * OLD_ONE_HOT_SCALE / ONE_HOT_SCALE
    return np.concatenate(
        [
            _OLD_INPUT_GAIN * INPUT_SCALE * old["brain.model.attention.weight"],
            np.full(encoder.input_count - encoder.continuous_count, one_hot_factor),
            np.full(blueprint.heads.encoded_size, 1 / dynamics.ACTION_SCALE),
            [1.0],  # The step's duration.
        ]
    )


def _map_outputs(
    blueprint: Blueprint,
    old: NamedArrays,
    model: Model,
    statistics: Statistics,
    parameters: np.ndarray,
    *,
    is_bias: bool,
) -> np.ndarray:
    """Apply the affine map from the old outputs to the new to the last axis of `parameters`."""
    source: Any = format_1.split_columns(parameters, format_1.get_output_columns(blueprint))
    one_hot_count = blueprint.encoder.input_count - blueprint.encoder.continuous_count
    change_scale = np.append(model.mean_change, np.full(one_hot_count, ONE_HOT_SCALE))
    typical_reward = old["brain.model.dynamics.usual_reward_size"]
    nonterminal_reward, terminal_reward = (
        format_1.get_max_reward(old, kind) / float(statistics.max_abs_reward)
        for kind in ("ongoing", "final")
    )
    event_logit = _OLD_LOGIT_SCALE * (source["event"] - is_bias) - dynamics.EVENT_PRIOR * is_bias
    new_scale = np.asarray(dynamics.get_change_scale(blueprint, model))
    outputs = dynamics.Outputs(
        change=source["change"] * change_scale / new_scale,
        jump_change=0 * source["change"],
        reward=source["reward"] * typical_reward / float(statistics.reward_scale),
        event_logit=event_logit / dynamics.LOGIT_SCALE,
        termination_logit=_OLD_LOGIT_SCALE * (source["ending"] + is_bias) / dynamics.LOGIT_SCALE,
        jump_reward=source["event_reward"] * nonterminal_reward,
        jump_value_offset=0 * source["jumps"],
        jump_reversion=0 * source["jumps"],
        terminal_reward=source["final_reward"] * terminal_reward,
        log_duration=0 * source["jumps"],
        masked_probability=source["forbidden"],
    )
    return np.concatenate(outputs, axis=-1)


@partial(jax.jit, static_argnums=0)
def _encode_inputs(blueprint: Blueprint, normalizer: Normalizer, transitions: Any) -> jax.Array:
    inputs = jax.vmap(partial(normalize_vector, blueprint.encoder, normalizer))(
        transitions["point"]
    )
    actions = jax.vmap(blueprint.heads.encode_action)(transitions["choice"])
    return jax.numpy.hstack([inputs, dynamics.ACTION_SCALE * actions])


def _absorb_direct_path(
    layers: dict[str, Any], inputs: np.ndarray, direct: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the last layer plus a ridge fit of the skip connection that wide networks lack."""
    hidden = inputs
    for kernel, bias in (layers["first"], layers["second"]):
        hidden = hidden @ kernel[: hidden.shape[1]] + bias
        hidden *= np.clip(hidden / 6 + 0.5, 0, 1)
    features = np.pad(hidden, ((0, 0), (0, 1)), constant_values=1)
    gram = features.T @ features + _RIDGE * len(features) * np.eye(features.shape[1])
    fit = np.linalg.solve(gram, features.T @ inputs @ direct)
    kernel, bias = layers["last"]
    return kernel + fit[:-1], bias + fit[-1]
