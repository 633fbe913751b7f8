"""Converts the RBF or tabular units, and finds the new units that each old one becomes."""

import math
from typing import Any, NamedTuple

import numpy as np

from verve_py.agent.blueprint import Blueprint
from verve_py.agent.space_change.arrays import select_group_maxima
from verve_py.agent.space_change.matching import SpaceChange
from verve_py.agent.space_change.sensors import SensorConverter
from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.features.rbf import MAX_PROJECTED_WIDTH
from verve_py.features.tabular import TabularFeatures

MATURE_VISIT_COUNT = 1e6  # Past this, the floor on a unit's width is at its lowest.


class UnitMap(NamedTuple):
    """One entry per pair of an old unit and a new unit that it becomes."""

    sources: np.ndarray
    # Numbers the combinations of the added sensors' values, if each has its own unit. Else 0.
    variants: np.ndarray
    targets: np.ndarray


class ConvertedUnits(NamedTuple):
    units: Any
    unit_map: UnitMap
    keeps_table: bool  # Whether each state of the old table has an exact row in the new one.


def is_enumerated(blueprint: Blueprint) -> bool:
    """Return whether every possible state has a unit."""
    return isinstance(blueprint.features, TabularFeatures)


def acts_by_table(blueprint: Blueprint, learner: Any) -> bool:
    return blueprint.has_table and (
        is_enumerated(blueprint) or bool(blueprint.features.is_tabular(learner.units))
    )


def get_centers(blueprint: Blueprint, units: Any) -> np.ndarray:
    """Return the observation vector of each unit, one per row."""
    if not is_enumerated(blueprint):
        return np.asarray(units.centers.T)
    return _list_combinations(blueprint.encoder.sizes)


def get_state_indices(blueprint: Blueprint, vectors: np.ndarray) -> np.ndarray:
    """Invert `get_centers` for tabular features."""
    return np.asarray(vectors.astype(int) @ np.cumprod([1, *blueprint.encoder.sizes])[:-1])


def list_variants(change: SpaceChange, sensors: SensorConverter) -> np.ndarray:
    """Return a vector per combination of the added discrete sensors' values, with 0 elsewhere."""
    return _list_combinations(np.where(sensors.is_added, change.new.encoder.sizes, 1))


def convert_units(
    change: SpaceChange, learner: Any, initial: Any, sensors: SensorConverter
) -> ConvertedUnits:
    old, new, size = change.old, change.new, change.new.features.size
    if is_enumerated(old):
        visit_counts = learner.table.visit_counts if old.has_table else learner.units
        sources, has_valid_table = np.flatnonzero(visit_counts), old.has_table
    else:
        visit_counts, sources = learner.units.visit_counts, np.arange(learner.units.active_count)
        has_valid_table = old.has_table and len(sources) < old.features.size  # No unit has moved.
    centers = sensors.convert_vectors(get_centers(old, learner.units)[sources])
    variant_count = math.prod(new.encoder.sizes[sensors.is_added].tolist())  # 0 if continuous.
    fits = is_enumerated(new) or 0 < variant_count * max(len(sources), 1) < size
    keeps_table = has_valid_table and new.has_table and fits

    variants = np.zeros(len(sources), int)
    if keeps_table or is_enumerated(new):
        centers[:, sensors.is_added] = 0
        # A table of all states has no row for a `MISSING` value.
        complete = np.flatnonzero((centers <= MAX_MAGNITUDE).all(1) | (not is_enumerated(new)))
        rows, variants = np.divmod(np.arange(len(complete) * variant_count), variant_count)
        centers = centers[complete[rows]] + list_variants(change, sensors)[variants]
        sources = sources[complete[rows]]
    if is_enumerated(new):
        targets = get_state_indices(new, centers)
        flags = np.isin(np.arange(size), targets)
        return ConvertedUnits(flags, UnitMap(sources, variants, targets), keeps_table)

    # Equal centres merge, and the most visited of the rest are kept in their order.
    groups = np.unique(centers, axis=0, return_inverse=True)[1].ravel()
    kept = select_group_maxima(groups, visit_counts[sources])
    kept = np.sort(kept[np.argsort(-visit_counts[sources[kept]], kind="stable")[:size]])
    group_targets = np.full(len(groups), -1)
    group_targets[groups[kept]] = np.arange(len(kept))
    pairs = np.stack([sources, variants, group_targets[groups]])

    def pad_units(values: np.ndarray, template: np.ndarray) -> np.ndarray:
        return np.concatenate([values, template[len(kept) :]])

    if is_enumerated(old):
        units, spacing = initial._replace(recurrence=float(keeps_table)), np.ones(len(kept))
    else:
        units = learner.units._replace(
            projection=_convert_projection(change, learner.units, initial, sensors),
            last_unit_index=min(learner.units.last_unit_index, max(len(kept) - 1, 0)),
        )
        spacing = learner.units.spacing[sources[kept]]
    units = units._replace(
        centers=pad_units(centers[kept], initial.centers.T).T,
        spacing=pad_units(spacing, initial.spacing),
        visit_counts=pad_units(visit_counts[sources[kept]], initial.visit_counts),
        active_count=len(kept),
    )
    return ConvertedUnits(units, UnitMap(*pairs[:, pairs[2] >= 0]), keeps_table)


def narrow_units(units: Any) -> Any:
    """Give each RBF unit the least width, so that it covers only its own state."""
    is_active = np.arange(len(units.spacing)) < units.active_count
    return units._replace(spacing=units.spacing * ~is_active, total_visits=MATURE_VISIT_COUNT)


def _convert_projection(
    change: SpaceChange, old: Any, initial: Any, sensors: SensorConverter
) -> np.ndarray:
    """Keep the metric of the old dimensions, which an upgraded format-1 agent has learned."""
    matrix = sensors.continuous.matrix
    if max(matrix.shape) > MAX_PROJECTED_WIDTH:
        return np.asarray(initial.projection)
    old_resolutions, resolutions = (
        np.array([getattr(spec, "resolution", 0) or 0 for spec in encoder.specs])[
            encoder.is_continuous
        ]
        for encoder in (change.old.encoder, change.new.encoder)
    )
    matrix = matrix * (old_resolutions[:, None] == resolutions)
    return np.asarray(matrix.T @ old.projection @ matrix + initial.projection * ~matrix.any(0))


def _list_combinations(sizes: np.ndarray) -> np.ndarray:
    """Return each combination of values as a row. The first column varies fastest."""
    strides = np.cumprod([1, *sizes])
    return np.asarray(np.arange(strides[-1])[:, None] // strides[:-1] % sizes, np.float32)
