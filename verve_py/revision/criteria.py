"""Split criteria. Each maps a region's statistics, a `Survey`, to a decision, a `Verdict`."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import PerSensor, Scalar
from verve_py.core.reductions import reduce_max, reduce_sum_folded
from verve_py.core.selection import select_greedy
from verve_py.revision.heads import PerRule

VARIANCE_THRESHOLD = 0.002  # Bloch and Laird's, for rewards of magnitude 1.
_SIGNIFICANCE_THRESHOLD = 9.0
_MIN_EXPLAINED_FRACTION = 3e-4
_MAX_LEAF_SAMPLES = 1024


class Survey(NamedTuple):
    """The statistics of one region over one sweep of the replay buffer."""

    value: PerRule  # The Q-value: the weight of this rule plus those of all more general ones.
    samples: PerRule
    variance: PerRule  # Of the TD error.
    influence: PerRule  # The summed discounted count of tied decisions that led to this rule.
    # How far the errors differ between the halves of each sensor: a chi-square statistic minus its
    # degrees of freedom. It is -inf for a sensor that cannot be split yet.
    significance: PerSensor
    share: PerSensor  # The fraction of all regions' squared error that each split would explain.
    discrete: PerSensor
    reward_size: Scalar  # The largest reward magnitude so far.
    mean_impact: Scalar  # Absolute error times influence, averaged over all leaf rules.


class Verdict(NamedTuple):
    """A split decision: split along `sensor` if one of the rules flagged in `improve` is tied."""

    improve: PerRule  # Or one flag for all.
    sensor: Scalar


Criterion = Callable[[Survey], Verdict]


def split_on_evidence(survey: Survey) -> Verdict:
    """Split where some sensor explains a statistically significant part of the TD errors."""
    has_large_effect = survey.discrete | (survey.share >= _MIN_EXPLAINED_FRACTION)
    significance = jnp.where(has_large_effect, survey.significance, -jnp.inf)
    max_significance = reduce_max(significance)
    # A Bonferroni correction for the number of sensors tested.
    test_count = reduce_sum_folded(jnp.where(survey.significance > -jnp.inf, jnp.float32(1), 0))
    is_significant = max_significance > _SIGNIFICANCE_THRESHOLD + 2 * jnp.log(test_count + 1)
    # Sensors may matter only jointly, and the halves of a state index need not differ at all.
    is_oversized = reduce_sum_folded(survey.samples[0]) > _MAX_LEAF_SAMPLES
    is_state_index = survey.discrete[0] & (len(significance) == 1)
    is_forced = (is_oversized | is_state_index) & (max_significance > -jnp.inf)
    return Verdict(is_significant | is_forced, select_greedy(significance))


def split_on_variance(survey: Survey) -> Verdict:
    """Split where a rule's variance is above a low threshold (Bloch and Laird 2012)."""
    threshold = VARIANCE_THRESHOLD * survey.reward_size**2
    return Verdict(survey.variance > threshold, select_greedy(survey.significance))


def split_on_influence(survey: Survey) -> Verdict:
    """Split where standard deviation times influence is high (Munos and Moore 2002)."""
    impact = jnp.sqrt(survey.variance) * survey.influence
    return Verdict(impact > survey.mean_impact, select_greedy(survey.significance))


def reject_split(survey: Survey) -> Verdict:
    """Keep the initial partition."""
    return Verdict(jnp.bool_(False), jnp.int32(0))


_BUILT_IN: dict[str, Criterion] = {
    "evidence": split_on_evidence,
    "variance": split_on_variance,
    "influence": split_on_influence,
    "none": reject_split,
}
_registered: dict[str, Criterion] = {}


def register_criterion(name: str, criterion: Criterion) -> None:
    """Let agents be built with `criterion=name`, and loaded if they were.

    A file holds only the name, so that opening one never runs code.
    """
    if not (isinstance(name, str) and name.isidentifier()) or name in _BUILT_IN:
        raise ValueError(
            f"A criterion's name must be one word other than {', '.join(_BUILT_IN)}, got {name!r}."
        )
    if not callable(criterion):
        raise ValueError(f"A criterion must be a function of a Survey, got {criterion!r}.")
    _registered[name] = criterion


def list_criterion_names() -> list[str]:
    return [*_BUILT_IN, *_registered]


@dataclass(frozen=True)
class StaticCriterion:
    """A criterion whose repr, a part of the compilation cache key, identifies its code."""

    name: str
    fingerprint: str
    decide_split: Criterion = field(compare=False, repr=False)

    @classmethod
    def from_name(
        cls, name: str, rule_shape: tuple[int, int], sensor_count: int
    ) -> "StaticCriterion":
        if name in _BUILT_IN:
            return cls(name, "", _BUILT_IN[name])
        per_rule, per_sensor, scalar = (
            np.zeros(shape, np.float32) for shape in (rule_shape, sensor_count, ())
        )
        decide_split, flags = _registered[name], np.zeros(sensor_count, bool)
        example = Survey._make([*[per_rule] * 4, per_sensor, per_sensor, flags, scalar, scalar])
        lowered = jax.jit(lambda survey: decide_split(survey)).lower(example)
        verdict = lowered.out_info
        shapes = isinstance(verdict, Verdict) and (verdict.improve.shape, verdict.sensor.shape)
        if shapes not in ((rule_shape, ()), ((), ())):
            raise ValueError(
                f"The criterion {name!r} must return Verdict(improve, sensor), with flags of shape "
                f"{rule_shape} or one flag, and one sensor index."
            )
        return cls(name, hashlib.sha256(lowered.as_text().encode()).hexdigest(), decide_split)
