"""`skill_level` weakens the frozen policy, with persistent mistakes, and leaves learning alone."""

import copy
import dataclasses
import functools
import itertools
import statistics
from collections import Counter
from pathlib import Path

import jax
import numpy as np
import pytest

import verve_py as verve
from tests.reliability.kinds import SIDES, Game, create_agent, get_state_bytes

pytestmark = pytest.mark.slow

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "reliability" / "saved" / "format-1"
parametrize_kinds = pytest.mark.parametrize("kind", ["model-table", "model-heads"])


@functools.cache
def train_agent(kind):
    agent = create_agent(kind)
    Game(agent).run_steps(agent, 1500)
    return agent


def copy_frozen(agent, level):
    frozen = copy.deepcopy(agent)
    frozen.settings = dataclasses.replace(agent.settings, skill_level=level)
    frozen.learning = False
    return frozen


def generate_observations(agent, count):
    return [Game(agent).generate_observation(index)[1] for index in range(count)]


def measure_accuracy(agent, step_count=4000):
    samples = map(Game(agent).generate_observation, range(step_count))
    actions = ((agent.update(obs), side) for side, obs in samples)
    return statistics.fmean(get_side(action) == side for action, side in actions)


def get_side(action):
    return action["z"] if isinstance(action, dict) else action


def compute_change_rate(actions):
    return statistics.fmean(old != new for old, new in itertools.pairwise(actions))


@pytest.mark.parametrize(("kind", "option_count"), [("model-table", 4), ("model-heads", 10)])
def test_reward_rises_from_random_to_best(kind, option_count):
    levels = (0, 0.25, 0.5, 0.75, 1)
    accuracies = [measure_accuracy(copy_frozen(train_agent(kind), level)) for level in levels]
    assert accuracies[0] == pytest.approx(1 / option_count, abs=0.03)
    assert min(np.diff(accuracies)) > 0.05
    assert accuracies[-1] > 0.95


def test_corridor_return_is_proportional_to_level():
    """Reward 1 per lap of a deterministic corridor, in which a repeated mistake would loop."""

    def count_laps(agent, step_count):
        position = lap_count = reward = 0
        for _ in range(step_count):
            move = {"left": -1, "right": 1}.get(agent.update(position, reward), 0)
            reward, position = divmod(max(position + move, 0), 10)
            lap_count += reward
        return lap_count

    agent = create_agent("model-table")
    count_laps(agent, 2000)
    levels = (0, 0.25, 0.5, 0.75, 1)
    laps = np.array([count_laps(copy_frozen(agent, level), 10_000) for level in levels])
    assert laps[-1] == 1000
    np.testing.assert_allclose((laps - laps[0]) / (laps[-1] - laps[0]), levels, atol=0.2)


@parametrize_kinds
def test_level_1_is_greedy_and_keeps_the_key(kind):
    agent = copy_frozen(train_agent(kind), 1)
    evaluate = jax.jit(functools.partial(verve.agent.evaluate, agent.blueprint))
    state = agent.state
    options = [*SIDES, "up", "down"] if kind == "model-table" else [*SIDES, *"cdefghij"]
    for obs in generate_observations(agent, 20):
        (greedy_index, *_), _ = evaluate(state, np.subtract(obs, agent.origin))
        expected = options[int(greedy_index)]
        assert get_side(agent.update(obs)) == get_side(agent.act(obs)) == expected
    assert agent.state.key == state.key


@parametrize_kinds
def test_learning_ignores_the_level(kind):
    agents = [create_agent(kind, skill_level=level) for level in (1, 0.3)]
    best_actions, weak_actions = (Game(agent).run_steps(agent, 100) for agent in agents)
    assert weak_actions == best_actions
    assert get_state_bytes(agents[0]) == get_state_bytes(agents[1])


@parametrize_kinds
def test_act_makes_repeatable_mistakes_and_changes_no_state(kind):
    best, weak = (copy_frozen(train_agent(kind), level) for level in (1, 0.02))
    observations, initial_bytes = generate_observations(best, 50), get_state_bytes(weak)
    actions = list(map(weak.act, observations))
    assert actions == list(map(weak.act, observations)) != list(map(best.act, observations))
    assert list(map(weak.value, observations)) == list(map(best.value, observations))
    assert get_state_bytes(weak) == initial_bytes


@parametrize_kinds
def test_mistakes_persist_and_end_in_an_unchanging_state(kind):
    agent = copy_frozen(train_agent(kind), 0.25)
    (obs,) = generate_observations(agent, 1)
    sides = [get_side(agent.update(obs)) for _ in range(2000)]
    assert len(set(sides)) >= 4
    # One sample per 10 steps. Independent samples would change the action on most steps.
    assert 0.03 < compute_change_rate(sides) <= 0.1


def test_mistakes_persist_while_the_observation_drifts():
    agent = copy_frozen(train_agent("model-heads"), 0.25)
    (obs,) = generate_observations(agent, 1)
    sides = [agent.act([*obs[:2], value, obs[3]])["z"] for value in np.linspace(0, 0.5, 1000)]
    assert 0 < compute_change_rate(sides) < 0.1


@pytest.mark.parametrize(("kind", "option_count"), [("model-table", 4), ("model-heads", 10)])
def test_level_0_is_uniform_over_legal_actions(kind, option_count):
    agent = copy_frozen(train_agent(kind), 0)
    (obs,) = generate_observations(agent, 1)
    mask = [index in (0, 1, 3) for index in range(option_count)]
    actions = [agent.update(obs, mask=mask) for _ in range(3000)]
    sides = list(map(get_side, actions))
    assert set(sides) == {*SIDES, "down" if kind == "model-table" else "d"}
    np.testing.assert_allclose(list(Counter(sides).values()), 1000, rtol=0.1)
    assert compute_change_rate(sides) == pytest.approx(2 / 3, abs=0.05)
    if kind == "model-heads":
        quantiles = np.quantile([action["a"] for action in actions], [0, 0.25, 0.5, 0.75, 1])
        np.testing.assert_allclose(quantiles, [-2, -1, 0, 1, 2], atol=0.15)


def test_mistakes_last_the_same_time_at_any_frame_rate():
    def count_changes(frame_count):
        agent = copy_frozen(train_agent("model-table"), 0.25)
        sides = [agent.update(0, dt=40 / frame_count) for _ in range(frame_count)]
        return round(compute_change_rate(sides) * (frame_count - 1))

    assert count_changes(800) == pytest.approx(count_changes(4800), abs=1)


def test_mistakes_persist_in_a_crowd():
    crowd = create_agent("crowd-table", skill_level=0.25)
    crowd.learning = False
    rows = [crowd.update([0, 1], [0.0, 0.0]) for _ in range(4000)]
    # Untrained: one sample per 10 steps, as for one agent, and about half of them change it.
    for sides in zip(*rows, strict=True):
        assert compute_change_rate(sides) == pytest.approx(0.05, abs=0.015)


@parametrize_kinds
def test_saved_agent_continues_with_the_same_mistakes(kind, tmp_path):
    agent = copy_frozen(train_agent(kind), 0.4)
    Game(agent).run_steps(agent, 25)
    agent.save(tmp_path / "agent.xml")
    loaded = verve.load(tmp_path / "agent.xml")
    assert Game(loaded).run_steps(loaded, 200) == Game(agent).run_steps(agent, 200)


@parametrize_kinds
def test_level_weakens_an_agent_upgraded_from_format_1(kind):
    agent = verve.load(FORMAT_1_DIRECTORY / f"{kind}.xml")
    accuracies = [measure_accuracy(copy_frozen(agent, level)) for level in (0, 0.5, 1)]
    assert min(np.diff(accuracies)) > 0.05
