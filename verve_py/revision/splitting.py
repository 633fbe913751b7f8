"""Accumulates each region's TD errors during a sweep, and then decides whether to split it.

No sample is counted twice within one sweep, which keeps the significance tests valid.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import PerHead, PerSensor, Scalar
from verve_py.core.reductions import reduce_any, reduce_sum_folded
from verve_py.core.tables import (
    concatenate_fields,
    read_row_before_write,
    read_slice,
    stack_fields,
    write_slice,
)
from verve_py.revision.config import StaticConfig
from verve_py.revision.criteria import Survey
from verve_py.revision.regions import ErrorAccumulator, RegionRules, RegionTree, Split
from verve_py.revision.robust_statistics import RobustStatistics
from verve_py.xla.kernels import apply_if

# For a split. A continuous sensor needs more samples, since a further split always gains something.
_MIN_DISCRETE_SAMPLES, _MIN_CONTINUOUS_SAMPLES = 12, 100
_RELATIVE_TOLERANCE = 1e-5  # Below this, variation is float32 rounding error.
_ABSOLUTE_TOLERANCE = 1e-35


class SweepContext(NamedTuple):
    """The current sweep's number, and the global statistics that a region is compared with."""

    number: Scalar
    squared_error: Scalar  # Summed over all regions, in the previous sweep.
    mean_impact: Scalar
    reward_scale: Scalar


class Sample(NamedTuple):
    """The action taken at an observation, and its lambda-return."""

    is_valid: Scalar  # False for an observation at which no stored transition began.
    action: PerHead
    influence: Scalar
    target: Scalar
    next_region: Scalar  # -1 unless the next observation's sample was valid too.


def accumulate_sample(
    config: StaticConfig,
    regions: RegionTree,
    region: Scalar,
    observation: PerSensor,
    sample: Sample,
    error: Scalar,
) -> tuple[RegionTree, PerHead]:
    """Add `sample` to the sums of `region`. Also returns the taken rules' new sample counts."""
    statistics = RobustStatistics(*read_row_before_write(regions.observation_statistics, region))
    is_above = (observation > statistics.mean).astype(jnp.float32)
    is_exit = region != sample.next_region
    terms = ErrorAccumulator(
        1, is_exit, error, error**2, sample.influence, is_above, is_above * error
    )
    increment = sample.is_valid * concatenate_fields(terms)
    accumulators, sample_counts = regions.accumulators, []
    for head, action in enumerate(sample.action):
        row = read_row_before_write(accumulators, region, head, action) + increment
        accumulators = write_slice(accumulators, row, region, head, action)
        sample_counts.append(ErrorAccumulator.from_rows(row).samples)
    statistics = statistics.add_sample(
        jnp.where(sample.is_valid, observation, statistics.mean), config.is_discrete
    )
    regions = regions._replace(
        accumulators=accumulators,
        observation_statistics=write_slice(
            regions.observation_statistics, stack_fields(statistics), region
        ),
    )
    return regions, jnp.stack(sample_counts)


def evaluate_split(
    config: StaticConfig, regions: RegionTree, region: Scalar, sweep: SweepContext
) -> RegionTree:
    """Summarise and reset the sums of `region`, and split it if the criterion flags a tied rule."""
    rows = read_row_before_write(regions.accumulators, region)
    old_statistics = RobustStatistics(
        *read_row_before_write(regions.observation_statistics, region)
    )
    sums = ErrorAccumulator.from_rows(rows)
    old_rules = RegionRules(*read_row_before_write(regions.rules, region))
    variance = jnp.where(
        sums.samples > 1, _compute_sum_of_squares(sums) / _clip_count(sums.samples - 1), 0
    )
    rules = old_rules._replace(samples=sums.samples, variance=variance, influence=sums.influence)
    survey = _build_survey(config, rules, sums, sweep)
    verdict = config.criterion.decide_split(survey)
    sensor = jnp.clip(jnp.asarray(verdict.sensor, jnp.int32), 0, len(config.sensors) - 1)
    # Only actions that have been taken here can tie: the others may never be legal.
    is_tied = rules.find_ties((rules.samples > 0) | (old_rules.samples > 0))
    has_flagged_tie = reduce_any((is_tied & jnp.asarray(verdict.improve, bool)).ravel())
    can_split = read_slice(survey.significance, sensor) > -jnp.inf
    is_split = has_flagged_tie & can_split & (regions.size + 2 <= config.region_capacity)

    statistics = old_statistics.reset_window(reduce_sum_folded(sums.samples[0]))
    threshold = read_slice(old_statistics.mean, sensor)
    split = Split(is_split * regions.size, is_split * sensor, is_split * threshold, sweep.number)
    regions = regions._replace(
        splits=write_slice(regions.splits, stack_fields(split), region),
        rules=write_slice(regions.rules, stack_fields(rules), region),
        accumulators=write_slice(regions.accumulators, rows * 0, region),
        observation_statistics=write_slice(
            regions.observation_statistics, stack_fields(statistics), region
        ),
    )

    def add_children(regions: RegionTree) -> RegionTree:
        is_split_sensor = np.arange(len(config.sensors), dtype=np.int32) == sensor
        mean, deviation = statistics.mean, statistics.deviation
        bonus_values = read_row_before_write(regions.bonus_values, region)
        for side in (-1, 1):
            regions = regions._replace(
                bonus_values=write_slice(regions.bonus_values, bonus_values, regions.size)
            )
            child_statistics = RobustStatistics.from_estimate(
                jnp.where(is_split_sensor, threshold + side * deviation, mean),
                jnp.where(is_split_sensor, deviation / 2, deviation),
            )
            regions = _add_leaf(regions, rules, child_statistics, sweep.number)
        return regions

    return apply_if(is_split, add_children, regions)


def _add_leaf(
    regions: RegionTree, parent: RegionRules, statistics: RobustStatistics, sweep_number: Scalar
) -> RegionTree:
    """Append a region whose rules have weight 0, so that no Q-value changes."""
    rules = parent._replace(
        updates=jnp.zeros_like(parent.updates),
        samples=parent.samples / 2,
        influence=parent.influence / 2,
    )
    index = regions.size
    return regions._replace(
        splits=write_slice(regions.splits, stack_fields((0, 0, 0, sweep_number)), index),
        rules=write_slice(regions.rules, stack_fields(rules), index),
        observation_statistics=write_slice(
            regions.observation_statistics, stack_fields(statistics), index
        ),
        size=index + 1,
    )


def _build_survey(
    config: StaticConfig, rules: RegionRules, sums: ErrorAccumulator, sweep: SweepContext
) -> Survey:
    """For each sensor, run an analysis of variance of the errors by half, within each rule."""
    head_count = len(rules.value)

    def sum_over_rules(values: jax.Array) -> jax.Array:
        return reduce_sum_folded(
            values.reshape(rules.value.size, -1).T.astype(jnp.float32)
        ).squeeze()

    fraction_above = sums.samples_above / _clip_count(sums.samples)[..., None]
    effective_count = fraction_above * (sums.samples[..., None] - sums.samples_above)
    contrast = sums.errors_above - fraction_above * sums.errors[..., None]
    explained = sum_over_rules(
        jnp.where(effective_count > 0, contrast / effective_count * contrast, 0)
    )
    test_count, sample_count = (
        sum_over_rules(effective_count > 0),
        reduce_sum_folded(sums.samples[0]),
    )
    sum_of_squares = sum_over_rules(_compute_sum_of_squares(sums))
    degrees_of_freedom = head_count * sample_count - sum_over_rules(sums.samples > 0) - test_count
    residual = jnp.maximum(sum_of_squares - explained, 1e-3 * sum_of_squares)
    residual_variance = residual / _clip_count(degrees_of_freedom)

    # Samples from one visit are correlated, which inflates the statistic of a drifting sensor.
    inflation = jnp.sqrt((sample_count + 1) / (reduce_sum_folded(sums.visits[0]) + 1))
    chi_square = explained / (residual_variance * jnp.where(config.is_discrete, 1, inflation))

    min_samples = np.where(config.is_discrete, _MIN_DISCRETE_SAMPLES, _MIN_CONTINUOUS_SAMPLES)
    tolerance = sum_over_rules(sums.samples * (_RELATIVE_TOLERANCE * rules.value) ** 2)
    tolerance += _ABSOLUTE_TOLERANCE
    tolerance += _RELATIVE_TOLERANCE * sum_over_rules(sums.squared_errors)
    can_split = (sample_count >= min_samples.astype(np.float32)) & (test_count > 0)
    can_split = can_split & (degrees_of_freedom >= 2) & (sum_of_squares > tolerance)
    return Survey(
        rules.value,
        rules.samples,
        rules.variance,
        rules.influence,
        significance=jnp.where(can_split, (chi_square - test_count) / head_count, -jnp.inf),
        share=jnp.atleast_1d(explained / (head_count * sweep.squared_error + _ABSOLUTE_TOLERANCE)),
        discrete=jnp.asarray(config.is_discrete),
        reward_size=sweep.reward_scale,
        mean_impact=sweep.mean_impact,
    )


def _compute_sum_of_squares(sums: ErrorAccumulator) -> jax.Array:
    """Return each rule's sum of squared errors about their mean."""
    mean_error = sums.errors / _clip_count(sums.samples)
    return jnp.maximum(sums.squared_errors - mean_error * sums.errors, 0)


def _clip_count(count: jax.Array) -> jax.Array:
    """Return `count` as a safe divisor."""
    return jnp.maximum(count, 1)
