"""The rules, stored as a k-d tree of regions. Region 0 is the whole observation space.

A Q-value is the sum of the weights of all matching rules: those of the regions on one path from the
root. Only the leaf's rule learns, so each region stores that sum, and a rule's own weight is its
difference from the parent's.

At small step sizes, an error common to all values would decay only as fast as the discount. So the
values have a common offset, which each sweep of a full replay buffer corrects directly.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import PerSensor, Scalar
from verve_py.core.reductions import reduce_sum_folded
from verve_py.core.selection import get_best_score
from verve_py.core.tables import read_slice
from verve_py.revision.config import StaticConfig
from verve_py.revision.heads import PerRule
from verve_py.revision.robust_statistics import RobustStatistics

# In standard deviations. It is wide so that an action which is wrong in 1 state of 50 is tied.
_ERROR_BAR = 5
_SCALAR_FIELD_COUNT = 5  # The fields of an `ErrorAccumulator` that are not per sensor.


class Split(NamedTuple):
    left_child: Scalar  # Holds values up to `threshold`; the right child is next. 0 for a leaf.
    sensor: Scalar
    threshold: Scalar
    sweep_number: Scalar  # The sweep that the region's accumulators belong to.


class RegionRules(NamedTuple):
    """One region's rules. The last three fields come from the latest complete sweep."""

    value: PerRule
    updates: PerRule
    samples: PerRule
    variance: PerRule
    influence: PerRule

    def find_ties(self, candidates: PerRule) -> PerRule:
        """Flag the `candidates` whose error bars overlap the best one's, if there are several."""
        margin = _ERROR_BAR * jnp.sqrt(self.variance)
        is_best = candidates & (self.value == get_best_score(self.value, candidates)[:, None])
        lower_bound = get_best_score(self.value - margin, is_best)[:, None]
        overlaps = candidates & (self.value + margin >= lower_bound)
        return overlaps & (reduce_sum_folded(overlaps.astype(jnp.float32)) > 1)[:, None]


class ErrorAccumulator(NamedTuple):
    """Sums over one rule's samples in this sweep, and over those above each sensor's mean."""

    samples: Any
    visits: Any  # Runs of consecutive samples in the region.
    errors: Any
    squared_errors: Any
    influence: Any
    samples_above: Any
    errors_above: Any

    @classmethod
    def from_rows(cls, rows: jax.Array) -> "ErrorAccumulator":
        scalars = (rows[..., field] for field in range(_SCALAR_FIELD_COUNT))
        return cls._make((*scalars, *jnp.split(rows[..., _SCALAR_FIELD_COUNT:], 2, axis=-1)))


class RegionTree(NamedTuple):
    """Tables with one row for each region. A row holds a record's fields by position."""

    splits: jax.Array  # Of `Split`.
    rules: jax.Array  # Of `RegionRules`.
    accumulators: jax.Array  # Of one `ErrorAccumulator` for each rule.
    observation_statistics: jax.Array  # Of `RobustStatistics`. A region is split at its mean.
    bonus_values: (
        jax.Array
    )  # The part of each `RegionRules.value` that is due to the novelty bonus.
    size: Scalar  # The rows in use.
    value_offset: Scalar  # Added to every Q-value in `rules`.
    bonus_offset: Scalar  # The part of `value_offset` that is due to the novelty bonus.

    def find_leaf(self, observation: PerSensor, root: Scalar | int = 0) -> Scalar:
        """Return the index of the leaf below `root` that contains `observation`."""

        def select_child(edge: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
            region = edge[1]
            split = Split(*read_slice(self.splits, region))
            is_right = read_slice(observation, split.sensor) > split.threshold
            left = split.left_child
            return region, jnp.where(left > 0, left.astype(jnp.int32) + is_right, region)

        edge = jnp.int32(-1), jnp.int32(root)
        leaf: Scalar = jax.lax.while_loop(lambda edge: edge[0] != edge[1], select_child, edge)[1]
        return leaf

    def get_rules(self, region: Scalar) -> RegionRules:
        return RegionRules(*read_slice(self.rules, region))


def init_tree(config: StaticConfig) -> RegionTree:
    rule_shape, sensor_count = config.heads.shape, len(config.sensors)
    row_shapes = (
        (len(Split._fields),),
        (len(RegionRules._fields), *rule_shape),
        (*rule_shape, _SCALAR_FIELD_COUNT + 2 * sensor_count),
        (len(RobustStatistics._fields), sensor_count),
        rule_shape,
    )
    splits, rules, accumulators, statistics, bonus_values = (
        jnp.zeros((config.region_capacity, *shape), jnp.float32) for shape in row_shapes
    )
    zero = jnp.float32(0)
    return RegionTree(
        splits, rules, accumulators, statistics, bonus_values, jnp.int32(1), zero, zero
    )


def check_tree(config: StaticConfig, regions: Any) -> None:
    """Raise ValueError unless `regions` form one tree, in which each comes after its parent."""
    count = int(regions.size)
    if not 1 <= count <= config.region_capacity:
        raise ValueError(f"There are {count} regions, for a capacity of {config.region_capacity}.")
    splits = Split(*regions.splits.T)
    (parents,) = np.nonzero(splits.left_child)
    children = splits.left_child[parents]
    is_tree = np.array_equal(np.sort(children), np.arange(1, count, 2)) and count % 2
    if not (is_tree and (children > parents).all()):
        raise ValueError("The regions do not form a tree.")
    if not np.isin(splits.sensor, np.arange(len(config.sensors))).all():
        raise ValueError("A region is split along a sensor that the agent does not have.")
    deviations = RobustStatistics(*np.moveaxis(regions.observation_statistics, 1, 0)).deviation
    if regions.rules[:, 1:].min() < 0 or deviations.min() < 0:
        raise ValueError("A region has a negative count, variance or deviation.")
