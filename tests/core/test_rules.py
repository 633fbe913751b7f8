import jax.numpy as jnp
import numpy as np
import pytest

from verve_py.core import chance, outliers, pace, selection
from verve_py.core.td import compute_td_error

pytestmark = pytest.mark.unoptimized


def test_td_error_is_the_target_minus_the_value():
    assert compute_td_error(value=2.0, reward=1.0, discount=0.5, next_value=6.0) == 1 + 3 - 2


@pytest.mark.slow
def test_softmax_samples_in_proportion_to_the_exponentials():
    scores, noise = 2 * jnp.log(jnp.array([1.0, 2, 5])), chance.uniform(jnp.uint32(1), (80_000, 3))
    actions = selection.sample_softmax(scores, True, temperature=2.0, noise=noise)
    np.testing.assert_allclose(np.bincount(actions) / 80_000, [1 / 8, 2 / 8, 5 / 8], atol=0.006)


@pytest.mark.parametrize("temperature", [0.0, 1e-30, 1.0, 1e30])
@pytest.mark.slow
def test_softmax_samples_only_legal_actions_for_extreme_scores(temperature):
    rng, shape = np.random.default_rng(0), (250_000, 4)
    scores = rng.choice(np.float32([-3e38, -1, 0, 1e-30, 3e38]), shape)
    mask = rng.random(shape) < 0.3
    mask[np.arange(len(mask)), rng.integers(4, size=len(mask))] = True
    noise = chance.uniform(jnp.uint32(2), shape)
    actions = selection.sample_softmax(
        jnp.array(scores), mask, temperature=temperature, noise=noise
    )
    assert mask[np.arange(len(mask)), actions].all()


@pytest.mark.parametrize(
    ("rewards", "terminated", "expected"),
    [
        pytest.param([1e-3, 5, 1e6], False, [1e-3, 5, 1e6], id="any ordinary scale"),
        pytest.param([2, *[-1e30] * 9], False, [2, *[0] * 8, -20], id="confirmed"),
        pytest.param([2, *[-1e30] * 9], True, [2, *[-4] * 8, -2000], id="confirmed terminal"),
        pytest.param(
            [2, 1e30, *[-1e30] * 25], False, [2, *[0] * 25, -20], id="confirmed after a glitch"
        ),
        pytest.param([2, 1e30, -1e30, 1e30], False, [2, 0, 0, 0], id="glitches of both signs"),
        pytest.param([2, 1e30, -1e30], True, [2, 4, -4], id="a win and a loss"),
        pytest.param([-1e30, 1e-3], True, [-1, 1e-3], id="no earlier reward"),
        pytest.param([1e-9, 1, 1], False, [1e-9, 2e-9, 1], id="accepted once it repeats"),
    ],
)
def test_reward_outlier_is_clipped(rewards, terminated, expected):
    filter_state, filtered = outliers.init_outlier_filter(), []
    for reward in rewards:
        filter_state, reward = outliers.filter_reward_outlier(
            filter_state, jnp.float32(reward), jnp.bool_(terminated)
        )
        filtered.append(reward)
    np.testing.assert_allclose(filtered, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("seconds", "reward", "mean_reward", "expected"),
    [
        pytest.param(0.4, 7, 1, (0.4, 7), id="not a stall"),
        pytest.param(5, 3, 0, (0.1, 3), id="one-off reward"),
        pytest.param(5, 50, 1, (0.1, 1), id="accrues with time"),
        pytest.param(1, -110, -1, (0.1, -101), id="both"),
        pytest.param(5, 0, -1, (0.1, 0), id="paused"),
    ],
)
def test_stall_is_shortened_to_one_period(seconds, reward, mean_reward, expected):
    shortened = pace.shorten_stall(*jnp.float32([0.1, seconds, reward, mean_reward]))
    np.testing.assert_allclose(shortened, expected, rtol=1e-4)
