"""The training targets, the support, and the structure of the network and the step."""

import math
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verve_py import Continuous, Discrete, Frame, Layout
from verve_py.rainbow import curiosity, network, return_bounds
from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.learning import compute_action_gaps, compute_targets
from verve_py.rainbow.replay import Batch
from verve_py.rainbow.settings import EXTENSIONS, RainbowSettings
from verve_py.rainbow.state import init_state
from verve_py.rainbow.step import run_step
from verve_py.rainbow.support import Support, project_distribution

pytestmark = pytest.mark.unoptimized

compiled_projection, compiled_targets = jax.jit(project_distribution), jax.jit(compute_targets)


def project_naively(low, span, returns, probabilities):
    """Algorithm 1 of Bellemare et al. (2017), one atom at a time."""
    projected = np.zeros(len(returns))
    for value, probability in zip(returns, probabilities, strict=True):
        position = min(max((value - low) / span, 0), 1) * (len(returns) - 1)
        below, above = math.floor(position), math.ceil(position)
        projected[below] += probability * (1 - (position - below))
        projected[above] += probability * (position - below)
    return projected


@settings(derandomize=True, deadline=None)
@given(
    low=st.sampled_from([0.0, -5.0, -1000.0]),
    span=st.sampled_from([10.0, 2000.0]),
    reward=st.integers(-15, 15) | st.floats(-3000, 3000),
    discount=st.sampled_from([0.0, 0.5, 0.97, 1.0]),
    seed=st.integers(0, 999),
)
def test_projection_matches_the_published_algorithm(low, span, reward, discount, seed):
    returns = np.float32(reward + discount * np.linspace(low, low + span, 11))
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(11)).astype(np.float32)
    actual = compiled_projection(Support(low, span), returns, probabilities)
    expected = project_naively(low, span, returns, probabilities)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def create_batch(reward, discount, mask):
    return Batch(**dict.fromkeys(Batch._fields))._replace(
        reward=np.float32(reward), discount=np.float32(discount), next_action_mask=np.array(mask)
    )


def test_action_gap_is_measured_from_the_best_legal_action():
    q_values, mask = np.float32([[1, 5, 3]] * 2), np.array([[True] * 3, [True, False, True]])
    assert compute_action_gaps(q_values, np.array([0, 2]), mask).tolist() == [4, 0]


def test_double_q_target_selects_a_legal_action_with_one_network_and_evaluates_with_the_other():
    selector = np.tile(np.float32([[0.1], [0.9], [0.5]]), (3, 1, 1))
    evaluator = np.tile(np.float32([[0.8], [0.2], [0.4]]), (3, 1, 1))
    batch = create_batch([1, 1, 1], [0.5, 0.5, 0], [[True] * 3, [True, False, True], [True] * 3])
    targets = compiled_targets(Support(0.0, 10.0), batch, selector=selector, evaluator=evaluator)
    # In spans of 10: 1 + 0.5 * 2, then 1 + 0.5 * 4, then the reward alone.
    np.testing.assert_allclose(targets[:, 0], [0.2, 0.3, 0.1], rtol=1e-6)


def test_distributional_target_is_shifted_and_scaled():
    logits = np.log(np.float32([[[1, 1e-9, 1e-9], [0.5, 1e-9, 0.5]]]))  # On the atoms 0, 2 and 4.
    batch = create_batch([1], [0.5], [[True, True]])
    targets = compiled_targets(Support(0.0, 4.0), batch, selector=logits, evaluator=logits)
    # The second action's 0 and 4 become 1 and 3, each halfway between two atoms.
    np.testing.assert_allclose(targets, [[0.25, 0.5, 0.25]], atol=1e-6)


@jax.jit
def compute_support(rewards, episode_ends):
    def record_frame(statistics, frame):
        reward, ended, step_index = frame
        return return_bounds.record_reward(
            statistics, reward, discount=0.5, ended=ended, step_index=step_index
        )

    frames = rewards, episode_ends, np.arange(len(rewards))
    statistics, _ = jax.lax.scan(record_frame, return_bounds.init_statistics(), frames)
    return Support.from_bounds(statistics.bounds)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_support_covers_the_highest_and_lowest_return(scale):
    support = compute_support(scale * np.float32([4, 4, -2, -2, 1]), np.arange(5) == 2)
    # The highest is 0.5 * 4 + 4. The two penalties lie in different episodes, so they do not sum.
    assert (support.low, support.span) == pytest.approx((1.25 * -2 * scale, 1.25 * 8 * scale))


@pytest.mark.parametrize(
    ("large_reward", "usual_reward", "interval", "expected_max"),
    [
        pytest.param(1e6, 1, None, 1, id="one glitch"),
        pytest.param(1e6, 1, 3000, 1e6, id="rare but recurring"),
        pytest.param(1e6, 0, None, 1e6, id="the only reward"),
        pytest.param(5, 1, None, 5, id="within the width ratio"),
    ],
)
def test_support_shrinks_only_after_a_huge_reward_that_does_not_recur(
    large_reward, usual_reward, interval, expected_max
):
    rewards = np.full(7 * return_bounds.WINDOW_STEPS, usual_reward, np.float32)
    rewards[:: interval or len(rewards)] = large_reward
    support = compute_support(rewards, np.ones(len(rewards), bool))
    assert support.span == pytest.approx(1.25 * expected_max)


def test_dueling_mean_over_actions_equals_the_value_stream():
    outputs = network.combine_streams(np.float32([[[5]]]), np.float32([[[1], [2], [6]]]))
    assert outputs.ravel().tolist() == [3, 4, 8]


def test_novelty_falls_with_each_visit():
    buffer, record_visit = curiosity.init_buffer(4, np.uint32(0)), jax.jit(curiosity.record_visit)
    novelties = []
    for index in (0, 1, 0, 2, 0, 3):
        buffer, novelty = record_visit(buffer, np.eye(4, dtype=np.float32)[index])
        novelties.append(novelty)
    # The kernel count is approximate.
    np.testing.assert_allclose(novelties, [1, 1, 1 / 4, 1, 1 / 9, 1], rtol=0.2)


def trace_step(agent_settings, layout=Layout((Continuous(),), (Discrete(2),))):  # noqa: B008
    config = StaticConfig.from_layout(layout, agent_settings)
    state = jax.eval_shape(partial(init_state, config), np.uint32(0))
    frame = Frame(np.zeros(len(layout.sensors), np.float32))
    return state, jax.jit(partial(run_step, config)).trace(agent_settings.rates(), state, frame)


@pytest.mark.slow
def test_each_extension_changes_the_step_of_a_plain_dqn():
    variants = [
        RainbowSettings.dqn(),
        *(RainbowSettings.dqn(**{name: True}) for name in EXTENSIONS),
    ]
    assert len({str(trace_step(variant)[1].jaxpr) for variant in variants}) == 1 + len(EXTENSIONS)


@pytest.mark.slow
def test_state_keeps_its_dtypes_with_x64_enabled():
    sensors = (*[Continuous(0, 1)] * 196, Discrete(3), Continuous(0, 1, circular=True))
    layout = Layout(sensors, (Discrete(2), Continuous(-1, 1)), arrays=((0, (14, 14)),))
    with jax.enable_x64(True):
        initial, traced = trace_step(RainbowSettings(curious=True), layout)
    before, after = (
        [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(state)]
        for state in (initial, traced.out_info[0])
    )
    assert before == after
    assert max(dtype.itemsize for _, dtype in after) == 4
