import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.tabular.problems import generate_dense_mdp
from verve_py import tabular
from verve_py.core.selection import compute_epsilon_greedy_probs, sample_epsilon_greedy
from verve_py.tabular import MDP
from verve_py.tabular.learners.td import count_visit
from verve_py.tabular.mdp.simulator import Simulator

pytestmark = pytest.mark.slow

GRID = MDP.from_map("***R / *O*p / ****")
# One action: 0 -> 1 -> 2 -> terminal, with rewards 1, 2 and 4.
CHAIN = MDP.from_dense(np.eye(4)[[[1], [2], [3], [3]]], [1, 2, 4, 0], 0.5, start=0)
# One state and one action, with reward 1 and no termination.
SELF_LOOP = MDP.from_dense([[[1]]], [1], 0.5)
PREDICTION_LEARNERS = [tabular.direct_utility_estimation, tabular.passive_td, tabular.passive_adp]
CONTROL_LEARNERS = [
    tabular.q_learning,
    tabular.sarsa,
    tabular.monte_carlo_control,
    tabular.active_adp,
]


def test_epsilon_greedy_frequencies_match_its_probabilities():
    q_values, action_mask = jnp.array([1.0, 5, 3, 3, 0, 3]), jnp.array([1, 0, 1, 1, 1, 1], bool)
    expected = 0.3 / 5 * np.array([1, 0, 1, 1, 1, 1]) + 0.7 / 3 * np.array([0, 0, 1, 1, 0, 1])
    sample_actions = jax.vmap(
        lambda key: sample_epsilon_greedy(q_values, action_mask, epsilon=0.3, key=key)
    )
    counts = np.bincount(sample_actions(np.arange(200_000, dtype=np.uint32)))
    np.testing.assert_allclose(counts / 200_000, expected, atol=3e-3)
    assert counts[1] == 0
    np.testing.assert_allclose(
        compute_epsilon_greedy_probs(q_values, action_mask, epsilon=0.3), expected, 1e-5
    )


@pytest.mark.parametrize(
    ("successor_counts", "is_padded"), [([11], True), ([3, 2, 4], True), ([1, 1, 9], False)]
)
def test_simulator_frequencies_match_transition_probabilities(successor_counts, is_padded):
    transitions, rewards = generate_dense_mdp(11, 2, seed=0)
    transitions = transitions * (np.arange(11) < np.resize(successor_counts, (11, 2, 1)))
    transitions /= transitions.sum(axis=2, keepdims=True)
    simulator = Simulator.from_mdp(MDP.from_dense(transitions, rewards, 0.9))
    assert (simulator.group_offsets is None) == is_padded
    uniform_samples, pairs = (np.arange(9999) + 0.5) / 9999, np.arange(22).reshape(11, 2, 1)
    results = jnp.vectorize(lambda pair, sample: tuple(simulator.step(pair, sample)))(
        pairs, uniform_samples
    )
    states, sampled_rewards, terminated = map(np.asarray, results)
    np.testing.assert_allclose(np.eye(11)[states].mean(axis=2), transitions, atol=2e-4)
    np.testing.assert_allclose(
        sampled_rewards, np.broadcast_to(rewards[..., None], sampled_rewards.shape), rtol=1e-6
    )
    assert not terminated.any()
    np.testing.assert_allclose(
        np.bincount(jax.vmap(simulator.reset)(uniform_samples).state), 909, atol=1
    )


def test_td_propagates_value_one_state_per_episode():
    history = tabular.passive_td(CHAIN, [0] * 4, 2, n0=1, record_every=1).history[0]
    # The first step size is 1, so each state takes its reward. The second is 1/2, towards
    # 1 + 0.5 * 2 and 2 + 0.5 * 4.
    np.testing.assert_allclose(history, [[1, 2, 4, 0], [1.5, 3, 4, 0]])


@pytest.mark.parametrize("learner", [tabular.direct_utility_estimation, tabular.passive_adp])
def test_monte_carlo_and_adp_solve_chain_in_one_episode(learner):
    runs = learner(CHAIN, [0] * 4, 1)
    np.testing.assert_allclose(runs.final, [[1 + 0.5 * 2 + 0.25 * 4, 2 + 0.5 * 4, 4, 0]])
    assert (runs.returns.item(), runs.lengths.item()) == (7, 3)


@pytest.mark.parametrize(("first_visit", "expected"), [(True, 1.75), (False, (1.75 + 1.5 + 1) / 3)])
def test_first_visit_and_every_visit_averages(first_visit, expected):
    runs = tabular.monte_carlo_control(SELF_LOOP, 2, first_visit=first_visit, max_steps=3)
    assert runs.final.item() == pytest.approx(expected)
    assert runs.lengths.tolist() == [[3, 3]]


def test_q_learning_bootstraps_on_truncation():
    runs = tabular.q_learning(SELF_LOOP, 50, step_size=1, max_steps=1)
    assert runs.final.item() == pytest.approx(2)


def test_prediction_converges_and_adp_has_lowest_error():
    optimum, is_often_visited = tabular.solve(GRID), np.arange(11) < 9
    monte_carlo_rmse, td_rmse, adp_rmse = (
        tabular.rmse(
            learner(GRID, optimum.policy, 2000, seeds=16).final, optimum.values, is_often_visited
        ).mean()
        for learner in PREDICTION_LEARNERS
    )
    assert adp_rmse < monte_carlo_rmse < 0.02
    assert adp_rmse < td_rmse < 0.05


def test_prediction_converges_for_stochastic_policy():
    policy = np.tile([0.4, 0.1, 0.1, 0.4], (11, 1))
    true_values = tabular.evaluate_policy(GRID, policy).values
    for learner in PREDICTION_LEARNERS:
        learned = learner(GRID, policy, 2000, seeds=16).final.mean(axis=0)
        np.testing.assert_allclose(learned, true_values, atol=0.04)


def test_active_adp_is_near_optimal_with_discount_1():
    learned = tabular.active_adp(GRID, 300, seeds=4).final
    for q in learned:
        assert GRID.start @ tabular.evaluate_policy(GRID, q.argmax(axis=1)).values > 0.65


def test_off_policy_monte_carlo_learns_greedy_policy_values():
    # From state 0 both actions lead to state 1. There action 1 gives reward 1 with probability 0.8.
    records = [(0, 0, 1, 1, 0, 0), (0, 1, 1, 1, 0, 0), (1, 0, 1, 1, 0, 1)]
    records += [(1, 1, 0.8, 1, 1, 1), (1, 1, 0.2, 1, 0, 1)]
    mdp = MDP.from_outcomes(tabular.Outcomes(*np.transpose(records)), (2, 2), 1, start=0)
    on_policy_q, off_policy_q = (
        tabular.monte_carlo_control(mdp, 4000, n0=1e12, off_policy=off_policy).final[0, 0]
        for off_policy in (False, True)
    )
    np.testing.assert_allclose(
        on_policy_q, 0.4, atol=0.04
    )  # Epsilon is 1, which halves the reward.
    np.testing.assert_allclose(off_policy_q, 0.8, atol=0.04)


def test_sarsa_avoids_cliff_edge_and_q_learning_does_not():
    mdp = MDP.from_gymnasium(gymnasium.make("CliffWalking-v1"), 1)
    q_learning_runs, sarsa_runs = (
        learner(mdp, 1000, step_size=0.3, n0=300, seeds=4)
        for learner in (tabular.q_learning, tabular.sarsa)
    )
    np.testing.assert_allclose(tabular.semi_greedy(mdp, q_learning_runs.final, epsilon=0).steps, 13)
    assert (tabular.semi_greedy(mdp, sarsa_runs.final, epsilon=0).steps > 13).all()
    assert sarsa_runs.returns[:, 500:].mean() > q_learning_runs.returns[:, 500:].mean()


@pytest.mark.parametrize("learner", CONTROL_LEARNERS)
def test_unavailable_action_is_never_taken(learner):
    mdp = MDP.from_dense([[[0], [1], [1]]], [[-np.inf, -2, -1]], 0.5)
    runs = learner(mdp, 20, max_steps=50)
    assert runs.final[0, 0, 0] == -np.inf
    assert -100 <= runs.returns.min() <= runs.returns.max() <= -50


def test_run_is_identical_alone_and_in_sweep():
    sweep = tabular.q_learning(
        GRID, 25, step_size=[0.1, 0.5], n0=[1, 9, 99], seeds=3, record_every=10
    )
    assert sweep.history.shape == (2, 3, 3, 3, 11, 4)
    assert sweep.episodes.tolist() == [10, 20, 25]
    with jax.enable_x64(True):
        alone = tabular.q_learning(GRID, 25, step_size=0.5, n0=99, seeds=[2])
    np.testing.assert_array_equal(alone.final[0], sweep.final[1, 2, 2])
    np.testing.assert_array_equal(alone.returns[0], sweep.returns[1, 2, 2])
    assert (sweep.final[1, 2, 2] != sweep.final[1, 2, 1]).any()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"step_size": 0}, "step_size"),
        ({"step_size": [0.1, 2]}, "step_size"),
        ({"n0": np.nan}, "n0"),
        ({"n0": "many"}, "n0"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": []}, "seeds"),
        ({"seeds": [-1]}, "seed"),
        ({"max_steps": 0}, "max_steps"),
        ({"seeds": 10**6, "record_every": 1}, "Raise record_every"),
    ],
)
def test_invalid_keyword_raises_value_error(keywords, message):
    with pytest.raises(ValueError, match=message):
        tabular.q_learning(GRID, 100, **keywords)


def test_visit_count_saturates():
    visits = jnp.array([2**31 - 2, 0], jnp.int32)
    for _ in range(3):
        visits = count_visit(visits, jnp.bool_(True), jnp.int32(0))
    assert visits.tolist() == [2**31 - 1, 0]


def test_passive_adp_converges_with_long_horizon():
    mdp = MDP.from_dense([[[1]]], [1], 0.9999)
    runs = tabular.passive_adp(mdp, [0], 1, max_steps=10)
    assert runs.final.item() == pytest.approx(1 / (1 - 0.9999), rel=2e-3)
