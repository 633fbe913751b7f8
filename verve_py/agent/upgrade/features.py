"""Converts format 1's sensor ranges and RBF units, preserving the activations."""

from typing import Any, NamedTuple

import numpy as np

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.upgrade import format_1
from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.features import rbf
from verve_py.features.normalization import Normalizer
from verve_py.runtime.packing import NamedArrays
from verve_py.spaces.specs import Continuous

# The constants of format 1's activations.
OLD_ONE_HOT_SCALE = 0.4
_OLD_POWER, _OLD_OVERLAP = 8, 1.5
_OLD_INITIAL_WIDTH, _OLD_MIN_WIDTH = 0.28, 0.015
_OLD_ISOTROPIC_FRACTION = 0.15
_OLD_DEFAULT_RESOLUTION = 25
_OLD_MIN_RECURRENCE = 1 / 8

# The converted weights assume the converted normaliser, so it must drift slower than they adapt.
_NORMALIZER_UPDATES_PER_STEP = 20
_MATURE_VISIT_COUNT = 1e6  # Past this, the floor on a unit's width is at its lowest.
_BLOCK_ROWS = 256


class _Kernel(NamedTuple):
    """The RBF kernel parameters that format 1 derived from its units on each frame."""

    metric: np.ndarray  # Over the continuous dimensions, in units of their ranges.
    widths: np.ndarray  # Of the active units.
    discreteness: float  # From 0 to 1: how far each unit covered only its own state.


def convert_normalizer(blueprint: Blueprint, old: NamedArrays) -> Normalizer:
    midpoint, span = (
        item[blueprint.encoder.is_continuous] for item in format_1.get_sensor_ranges(old)
    )
    update_count = (span > 0) * (_NORMALIZER_UPDATES_PER_STEP * float(old["brain.age"]))
    bounds = [[midpoint + offset, offset - midpoint] for offset in (span / 2, span / 4)]
    extremes: Any = np.where(span > 0, bounds, -MAX_MAGNITUDE).astype(np.float32)
    mean, scale, count = np.array([midpoint, span * rbf.INPUT_SCALE, update_count], np.float32)
    return Normalizer(mean, scale, count, extremes)


def convert_units(blueprint: Blueprint, old: NamedArrays, initial: rbf.RbfState) -> rbf.RbfState:
    kernel = _compute_kernel(blueprint, old)
    spacing, total_visits = old["brain.units.gap"].copy(), old["brain.units.age"]
    if kernel.discreteness > 0 and len(kernel.widths):
        # Format 1 narrowed its units where states recur. These spacings give the same widths.
        narrowed = (2 * kernel.widths - kernel.widths.mean()) / rbf.OVERLAP
        spacing[: len(narrowed)] = np.maximum(narrowed, 0)
        total_visits = np.maximum(total_visits, _MATURE_VISIT_COUNT)
    fields: NamedArrays = {
        "centers": old["brain.units.centres"],
        "spacing": spacing,
        "visit_counts": old["brain.units.visits"],
        "projection": _factor_metric(kernel.metric)[: len(initial.projection)],
        "active_count": old["brain.units.taken"],
        "total_visits": total_visits,
        "recurrence": old["brain.units.recurrence"],
        "new_start_count": old["brain.units.new_starts"],
        "last_unit_index": old["body.unit"],
    }
    return initial._replace(**fields)  # type: ignore[arg-type]


def evaluate_at_centers(blueprint: Blueprint, old: NamedArrays, weights: np.ndarray) -> np.ndarray:
    """Return format 1's (outputs, units) outputs for `weights` at each active unit's centre."""
    kernel, encoder = _compute_kernel(blueprint, old), blueprint.encoder
    count = len(kernel.widths)
    centers, (midpoint, span) = (
        old["brain.units.centres"].T[:count],
        format_1.get_sensor_ranges(old),
    )
    scaled = np.clip(
        (centers - midpoint) * np.where(span > 1 / MAX_MAGNITUDE, 1 / span, 0), -1.5, 1.5
    )
    dimension, weight, base, value = encoder.one_hot_columns
    one_hot = centers[:, dimension] // weight % base == value
    projected = scaled[:, encoder.is_continuous] @ _factor_metric(kernel.metric).T
    embedded = np.hstack([projected, OLD_ONE_HOT_SCALE * one_hot])
    norms, outputs = (embedded**2).sum(1), np.zeros_like(weights)
    for start in range(0, count, _BLOCK_ROWS):
        block = slice(start, min(start + _BLOCK_ROWS, count))
        squared = np.maximum(norms[block, None] + norms - 2 * embedded[block] @ embedded.T, 0)
        activations = (1 + squared / (_OLD_POWER * kernel.widths**2)) ** -_OLD_POWER
        outputs[:, block] = weights[:, :count] @ activations.T / activations.sum(1)
    return outputs


def _compute_kernel(blueprint: Blueprint, old: NamedArrays) -> _Kernel:
    count = int(old["brain.units.taken"])
    recurrence = float(old["brain.units.recurrence"] * (old["brain.units.new_starts"] < 2))
    discreteness = min(max(recurrence / _OLD_MIN_RECURRENCE - 1, 0), 1)
    discreteness *= count < blueprint.features.size

    spacings = old["brain.units.gap"][:count].astype(float)
    mean_spacing = spacings.sum() / max(count, 1)
    min_width = _OLD_MIN_WIDTH + _OLD_INITIAL_WIDTH / (1 + old["brain.units.age"] / 400)
    widths = np.maximum(
        _OLD_OVERLAP * (mean_spacing + np.minimum(spacings, 3 * mean_spacing)) / 2, min_width
    )
    widths += discreteness * (0.2 * spacings + 1e-3 - widths)

    identity = np.eye(blueprint.encoder.continuous_count)
    importances = old.get("brain.model.attention.weight", identity.diagonal())
    metric = (old["brain.units.slopes"] + 1e-9 * identity) * np.outer(importances, importances)
    metric *= (importances**2).sum() / metric.trace()
    metric += _OLD_ISOTROPIC_FRACTION * (identity * importances**2 - metric)
    metric += discreteness * (identity - metric)
    specs = [spec for spec in blueprint.encoder.specs if isinstance(spec, Continuous)]
    resolutions = np.array([spec.resolution or _OLD_DEFAULT_RESOLUTION for spec in specs])
    metric *= np.outer(resolutions, resolutions) / _OLD_DEFAULT_RESOLUTION**2
    return _Kernel(metric, widths, discreteness)


def _factor_metric(metric: np.ndarray) -> np.ndarray:
    """Return P such that PᵀP equals `metric`, with rows in order of decreasing eigenvalue."""
    eigenvalues, eigenvectors = np.linalg.eigh(metric)
    return np.asarray((eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T[::-1])
