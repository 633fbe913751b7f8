"""Computes the summary of an entity list, which is identical for every order of its entities."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import PerSensor
from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.core.reductions import argmax, reduce_max
from verve_py.spaces.entity_layout import (
    EntityLayout,
    Feature,
    Output,
    Selector,
    list_plain_indices,
)
from verve_py.spaces.specs import Continuous
from verve_py.xla.kernels import keep_in_kernel, tiled_matmul, transpose_matrix

EXTREME_GAIN, SECONDARY_GAIN = 0.5, 0.25
_KEY_SIGNS = {"any": 0, "equal": 1, "min": -1, "max": 1}


def summarize_observation(entities: tuple[EntityLayout, ...], observation: PerSensor) -> jax.Array:
    """Return the sensors outside entity lists, and then the outputs of each list."""
    plain = observation[np.array(list_plain_indices(len(observation), entities), np.int32)]
    return jnp.concatenate([plain, *(_summarize_list(each, observation) for each in entities)])


def compute_gain(output: Output) -> float:
    """Return the scale of `output` as a network input.

    An input that is less likely to matter is smaller, so that it disturbs early learning less.
    """
    if output.selector.criterion in ("min", "max"):
        return EXTREME_GAIN
    return 1.0 if output.statistic in (0, "log_count") else SECONDARY_GAIN


def _summarize_list(layout: EntityLayout, observation: PerSensor) -> jax.Array:
    outputs = layout.outputs
    selectors = list(dict.fromkeys(output.selector for output in outputs))
    used = [feature for each in outputs for feature in (each.feature, each.selector.distance)]
    features = list(dict.fromkeys(used + [selector.key for selector in selectors]))

    is_present = jnp.arange(layout.max_count, dtype=jnp.float32) < observation[layout.count_index]
    slots = observation[layout.start : layout.count_index].reshape(layout.max_count, -1)
    fields = _sort_entities(jnp.where(is_present[:, None], slots, 0), is_present)
    values = jnp.stack([_compute_feature(layout, each, fields, observation) for each in features])
    # Keys are compared for equality. XLA computes a product once, but may recompute a slice.
    key_signs = [
        [_KEY_SIGNS[each.criterion] * (each.key == feature) for feature in features]
        for each in selectors
    ]
    keys = tiled_matmul(jnp.array(key_signs, jnp.float32), values)
    distances = values[np.array([features.index(each.distance) for each in selectors])]
    is_selected = _match_criteria(selectors, keys, is_present)

    rank_count = 1 + max(
        each.statistic if isinstance(each.statistic, int) else 0 for each in outputs
    )
    counts = is_selected.astype(jnp.float32) @ jnp.ones(layout.max_count, jnp.float32)
    mean_weights = is_selected / jnp.maximum(counts, 1)[:, None]
    weights = jnp.vstack([*_select_nearest(distances, is_selected, rank_count), mean_weights])
    table = tiled_matmul(weights, transpose_matrix(values))

    indices = []
    for selector, statistic, feature, _ in outputs:
        row = selectors.index(selector)
        if statistic == "log_count":
            indices.append(table.size + row)
        else:
            row += len(selectors) * (rank_count if statistic == "mean" else statistic)
            indices.append(row * len(features) + features.index(feature))
    return jnp.concatenate([table.ravel(), jnp.log(1 + counts)])[np.array(indices, np.int32)]


def _sort_entities(slots: jax.Array, is_present: jax.Array) -> jax.Array:
    """Return the (fields, slots) values in lexicographic order of the entities, then zeros.

    Every later tie and rounding error then depends only on the set of entities. A kernel cannot
    sort, so an entity's rank is the number of others that precede it.
    """
    fields, indices = transpose_matrix(slots), jnp.arange(len(slots), dtype=jnp.float32)
    precedes = indices[:, None] < indices
    for field in reversed(list(fields)):
        precedes = (field[:, None] < field) | ((field[:, None] == field) & precedes)
    ranks = is_present.astype(jnp.float32) @ precedes.astype(jnp.float32)
    permutation = (ranks[:, None] == indices) & is_present[:, None]
    return tiled_matmul(fields, permutation.astype(jnp.float32))


def _compute_feature(
    layout: EntityLayout, feature: Feature, fields: jax.Array, observation: PerSensor
) -> jax.Array:
    """Return `feature` for each slot. A distance is its square root, which resolves short ones."""
    kind, component, coordinates = feature
    if kind == "value":
        return fields[component]
    if kind in ("cos", "sin"):
        spec = layout.fields[component]
        assert isinstance(spec, Continuous)
        assert spec.low is not None
        assert spec.high is not None
        angles = (fields[component] / (spec.high - spec.low) % 1) * math.tau
        return jnp.cos(angles) if kind == "cos" else jnp.sin(angles)
    offsets = [
        fields[field_index] - (0 if sensor_index is None else observation[sensor_index]) + shift
        for field_index, sensor_index, shift in coordinates
    ]
    offsets = [jnp.clip(offset, -MAX_MAGNITUDE, MAX_MAGNITUDE) for offset in offsets]
    if kind == "offset":
        return offsets[component]
    distances = jnp.sqrt(sum((offset**2 for offset in offsets), jnp.zeros_like(fields[0])))
    if kind == "distance":
        return jnp.sqrt(distances)
    return offsets[component] / jnp.maximum(distances, 1 / MAX_MAGNITUDE)


def _match_criteria(selectors: list[Selector], keys: jax.Array, is_present: jax.Array) -> jax.Array:
    """Return (selectors, slots) flags for the entities that meet each criterion."""
    targets = jnp.where(
        np.array([each.criterion == "equal" for each in selectors]),
        np.array([each.value for each in selectors], np.float32),
        reduce_max(jnp.where(is_present, keys, -jnp.inf)),
    )
    return (keys == targets[:, None]) & is_present


def _select_nearest(distances: jax.Array, is_selected: jax.Array, count: int) -> jax.Array:
    """Return (count, selectors, slots) one-hot weights by rank, or zeros if no entity is left."""

    def select_next(is_left: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        nearest = argmax(jnp.where(is_left, -distances, -jnp.inf))
        is_nearest = (nearest[:, None] == jnp.arange(is_left.shape[1], dtype=jnp.int32)) & is_left
        return is_left & ~is_nearest, is_nearest.astype(jnp.float32)

    return jax.lax.scan(keep_in_kernel(select_next), is_selected, length=count)[1]
