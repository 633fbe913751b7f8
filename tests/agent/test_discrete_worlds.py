"""Values, planning and curiosity in MDPs small enough to solve exactly.

Most share one shape, 25 states and 4 actions, and so one compilation.
"""

import math

import numpy as np
import pytest

import verve_py as verve
from benchmarks import perturbed
from benchmarks.harness import (
    collect_episodes,
    create_agent_for_env,
    generate_episodes,
    make_return_criterion,
)

pytestmark = pytest.mark.slow

DISCOUNT = math.exp(-0.05 / 5)


def create_tabular_agent(**settings):
    return verve.Agent(verve.Discrete(25), 4, seed=0, **settings)


def run_corridor(agent, frame_count, *, goal_reward=1.0, mask=None):
    """Run a corridor: action 0 advances, the others go back one, and state 9 is the goal."""
    state, reward, stats = 0, 0.0, []
    for _ in range(frame_count):
        action = agent.update(state, reward, terminated=state == 9, mask=mask and mask(state))
        stats.append(agent.stats)
        if state == 9:
            state = 0
        else:
            state = state + 1 if action == 0 else max(state - 1, 0)
            reward = goal_reward * (state == 9)
    return stats


@pytest.mark.parametrize("architecture", ["curious_model_rl", "model_rl", "rl"])
def test_values_match_dynamic_programming(architecture):
    agent = create_tabular_agent(architecture=architecture)
    # Without curiosity, reaching the goal needs a mask on most of the backward actions.
    mask = None if architecture == "curious_model_rl" else lambda state: [1, state % 3 == 0, 0, 0]
    run_corridor(agent, 1500, goal_reward=50.0, mask=mask)
    values = [agent.value(state) for state in range(9)]
    np.testing.assert_allclose(
        values, [50 * DISCOUNT ** (8 - entry) for entry in range(9)], rtol=0.01
    )


@pytest.mark.parametrize("architecture", ["curious_model_rl", "model_rl", "rl"])
@pytest.mark.parametrize(("end_flag", "expected"), [("truncated", 10), ("terminated", 1)])
def test_truncation_bootstraps_and_termination_does_not(architecture, end_flag, expected):
    agent = create_tabular_agent(architecture=architecture, horizon=-0.05 / math.log(0.9))
    for _ in range(600):
        agent.update(3)
        agent.update(3, 1.0, **{end_flag: True})
    assert agent.value(3) == pytest.approx(expected, rel=0.02)
    assert (agent.stats.steps, agent.stats.episodes) == (600, 600)


def test_learns_from_real_transitions_without_planning():
    agent = create_tabular_agent(planning_steps=0)
    run_corridor(agent, 500, mask=lambda state: [1, 0, 0, 0])
    assert agent.stats.plan_length == 0
    assert agent.value(0) == pytest.approx(DISCOUNT**8, rel=0.01)


def test_rollouts_lengthen_and_curiosity_decays_with_visit_counts():
    def run_ring(agent, frame_count):
        state, stats = 0, []
        for _ in range(frame_count):
            state = (state + 1 + agent.update(state, 1.0)) % 25
            stats.append(agent.stats)
        return stats

    stats = run_ring(create_tabular_agent(), 600)
    early, late = stats[2:30], stats[-30:]
    assert np.mean([entry.plan_length for entry in early]) < 2
    assert np.mean([entry.plan_length for entry in late]) > 9
    assert np.mean([entry.uncertainty for entry in early]) > 0.9
    assert min(entry.curiosity for entry in early[:10]) > 0
    assert max(entry.curiosity for entry in late) == 0
    unlimited_stats = run_ring(create_tabular_agent(uncertainty_limit=1000), 30)
    assert np.mean([entry.plan_length for entry in unlimited_stats[2:]]) > 9


def test_planning_excludes_masked_actions():
    agent = create_tabular_agent()
    # Action 3 gives reward 10, and is legal in state 1 but masked in state 2.
    for episode in range(150):
        middle = 1 + episode % 2
        agent.update(3 + episode % 2)
        action = agent.update(middle, 0.0, mask=[True, True, True, middle == 1])
        assert middle == 1 or action != 3
        agent.update(0, 10.0 if action == 3 else -1.0, terminated=True)
    assert agent.value(3) == pytest.approx(10 * DISCOUNT, rel=0.01)
    assert agent.value(4) == pytest.approx(-DISCOUNT, rel=0.01)


def test_behavior_is_invariant_to_reward_scale():
    runs = [
        run_corridor(create_tabular_agent(), 400, goal_reward=goal_reward)
        for goal_reward in (0.001, 1.0, 1000.0)
    ]
    assert len({run[-1].episodes for run in runs}) == 1
    assert runs[0][-1].episodes > 25


def test_learns_stochastic_bandit_without_sensors():
    agent, rng, actions = (
        verve.Agent(actions=["a", "b", "c"], seed=0),
        np.random.default_rng(0),
        [],
    )
    for _ in range(400):
        actions.append(agent.update(None))
        agent.update(None, rng.normal({"a": 0, "b": 1, "c": 0.3}[actions[-1]]), terminated=True)
    assert actions[200:].count("b") > 180
    assert agent.value(None) == pytest.approx(1, abs=0.5)


def test_combination_lock_is_solved_only_with_curiosity():
    env = perturbed.CombinationLock()
    assert (
        make_return_criterion(0.95, 1000, window=5).count_steps(
            generate_episodes(env, create_agent_for_env(env, 0), 0)
        )
        <= 1000
    )
    episodes_without_curiosity = collect_episodes(
        generate_episodes(env, create_agent_for_env(env, 0, curiosity=0), 0), 1000
    )
    assert not any(score for score, _ in episodes_without_curiosity)
