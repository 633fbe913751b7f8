"""Ties, split criteria and the sweep, with expected values that can be derived by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from verve_py import Continuous, Discrete
from verve_py.core import reductions, selection
from verve_py.revision import Survey, Verdict, criteria, register_criterion
from verve_py.revision.buffer import SEGMENT_LENGTH, ReplayBuffer, Sweep, init_sweep
from verve_py.revision.heads import ActionGrid
from verve_py.revision.regions import RegionRules

pytestmark = pytest.mark.unoptimized


def create_survey(**fields):
    defaults = {
        "value": [[0, 0]],
        "samples": [[100, 100]],
        "variance": [[1, 1]],
        "influence": [[1, 1]],
        "significance": [0, 0],
        "share": [1, 1],
        "discrete": [False, False],
        "reward_size": 1,
        "mean_impact": 1,
    }
    return Survey(**{name: np.array(value) for name, value in (defaults | fields).items()})


@pytest.mark.parametrize(
    ("variance", "mask", "expected"),
    [
        ([1, 1, 1], [1, 1, 1], [1, 1, 0]),  # 9 + 1 reaches 10 - 1, and 5 + 1 does not.
        ([0.1, 0.1, 0.1], [1, 1, 1], [0, 0, 0]),  # No bar overlaps the best one.
        ([0.1, 0.1, 25], [1, 1, 1], [1, 0, 1]),
        ([1, 1, 1], [1, 0, 1], [0, 0, 0]),
    ],
)
def test_actions_tie_when_their_error_bars_overlap(variance, mask, expected):
    """A bar is five standard deviations long, which the 25 undoes."""
    rules = RegionRules(np.float32([[10, 9, 5]]), None, None, np.float32([variance]) / 25, None)
    assert rules.find_ties(np.array([mask], bool)).tolist() == [expected]


def test_variance_threshold_scales_with_the_rewards():
    verdict = criteria.split_on_variance(create_survey(variance=[[0.19, 0.21]], reward_size=10))
    assert verdict.improve.tolist() == [[False, True]]  # 0.002 * 10**2


def test_influence_multiplies_the_standard_deviation():
    verdict = criteria.split_on_influence(
        create_survey(variance=[[9, 4]], influence=[[1, 3]], mean_impact=5)
    )
    assert verdict.improve.tolist() == [[False, True]]  # 3 * 1 and 2 * 3


@pytest.mark.parametrize(
    ("fields", "should_split"),
    [
        ({"significance": [3, 30]}, True),
        ({"significance": [3, 5]}, False),
        ({"significance": [3, 30], "share": [1, 1e-5]}, False),
        ({"significance": [3, 5], "samples": [[600, 600]]}, True),
    ],
)
def test_evidence_needs_a_significant_and_large_effect(fields, should_split):
    verdict = criteria.split_on_evidence(create_survey(**fields))
    assert verdict.improve == should_split
    assert verdict.sensor == 1 or not should_split


def test_changed_criterion_changes_the_cache_key():
    def get_cache_key(threshold):
        register_criterion(
            "custom", lambda survey: Verdict(survey.variance > threshold, jnp.int32(0))
        )
        return repr(criteria.StaticCriterion.from_name("custom", (1, 2), 3))

    assert get_cache_key(1.0) == get_cache_key(1.0) != get_cache_key(2.0)


def test_invalid_criterion_raises():
    with pytest.raises(ValueError, match="one word other than"):
        register_criterion("variance", criteria.reject_split)
    register_criterion("flags_only", lambda survey: survey.variance > 0)
    with pytest.raises(ValueError, match=r"must return Verdict\(improve, sensor\)"):
        criteria.StaticCriterion.from_name("flags_only", (1, 2), 3)


@pytest.mark.parametrize(("count", "newest"), [(2, 1), (9, 8), (10, 9), (100, 37)])
def test_sweep_visits_each_stored_transition_once(count, newest):
    buffer = ReplayBuffer(jnp.zeros((100, 1)), jnp.int32(newest), jnp.int32(count))
    advance_segment, visited = jax.jit(Sweep.advance_segment), []
    sweep, _ = advance_segment(init_sweep(), buffer)
    while sweep.number == 1:
        visited += [(int(sweep.get_end_index(buffer)) - lag) % 100 for lag in range(SEGMENT_LENGTH)]
        sweep, _ = advance_segment(sweep, buffer)
    assert {(newest - lag) % 100 for lag in range(count - 1)} <= set(visited)
    assert len(visited) < count - 1 + SEGMENT_LENGTH


@pytest.mark.parametrize("length", [3, 9, 64, 65])
def test_folded_reductions_agree_with_numpy(length):
    rng = np.random.default_rng(length)
    scores, mask = (
        np.float32(rng.integers(-9, -5, (20, length))),
        rng.random((20, length)) < 0.5,
    )
    mask[:, -1] = True
    actual = jax.jit(
        lambda: (reductions.reduce_sum_folded(scores), selection.select_greedy(scores, mask))
    )()
    assert np.array_equal(actual, [scores.sum(1), np.where(mask, scores, -np.inf).argmax(1)])


def test_mask_expands_to_the_action_grid():
    heads = ActionGrid((Discrete(12), Continuous(0, 1, resolution=3)))
    mask = jax.jit(heads.get_grid_mask)(np.arange(12) == 10)
    assert np.argwhere(mask).tolist() == [[0, 10], [1, 0], [1, 1], [1, 2]]
