"""Overrides in the kinds other than the main agent."""

from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import verve_py as verve
from tests.reliability.kinds import SIDES, Game, create_agent, get_state_bytes
from verve_py.revision.buffer import OVERRIDDEN_STEP, SELECTED_STEP

pytestmark = pytest.mark.slow

parametrize_kinds = pytest.mark.parametrize("kind", ["revising", "rainbow", "q-learning", "sarsa"])


def get_next_option(options, action):
    return options[(options.index(action) + 1) % len(options)]


def wrap_with_overrides(kind, agent):
    """Return a stand-in for `agent` in a game that never applies the selected action."""
    options = [*SIDES, "up"] if kind == "rainbow" else SIDES

    def update(**arguments):
        applied = get_next_option(options, agent.update(**arguments))
        agent.override_action(applied)
        return applied

    return SimpleNamespace(update=update)


def get_newest_transition(agent):
    buffer = agent.state.replay
    return buffer.get_transition(agent.blueprint, buffer.newest_index)


@parametrize_kinds
def test_learns_from_applied_actions(kind):
    agent = create_agent(kind)
    game = Game(agent)
    game.run_steps(wrap_with_overrides(kind, agent), 400 if kind == "rainbow" else 1500)
    assert game.measure_accuracy(agent) > 0.9


@parametrize_kinds
def test_override_with_selected_action_changes_no_state(kind):
    agent = create_agent(kind)
    game = Game(agent)
    for _ in range(10):
        (action,), expected = game.step(agent, dt=0.02), get_state_bytes(agent)
        agent.override_action(action)
        assert get_state_bytes(agent) == expected


@parametrize_kinds
def test_override_between_episodes_changes_no_state(kind):
    agent = create_agent(kind)
    Game(agent).run_steps(agent, 3)
    expected = get_state_bytes(agent)
    for side in SIDES:
        agent.override_action(side)
        assert get_state_bytes(agent) == expected


@parametrize_kinds
def test_demonstration_raises_value_error(kind):
    with pytest.raises(ValueError, match=r"demonstration=True needs a verve\.Agent"):
        create_agent(kind).override_action("left", demonstration=True)


@parametrize_kinds
def test_pending_override_survives_save_and_load(kind, tmp_path):
    agent = create_agent(kind)
    Game(agent).run_steps(wrap_with_overrides(kind, agent), 7)
    agent.save(tmp_path / "agent.xml")
    loaded = verve.load(tmp_path / "agent.xml")
    for each in (agent, loaded):
        Game(each, step_index=7).run_steps(each, 5)
    assert get_state_bytes(loaded) == get_state_bytes(agent)


@pytest.mark.parametrize("kind", ["q-learning", "sarsa"])
def test_tabular_update_starts_from_applied_actions_value(kind):
    agent = create_agent(kind, step_size=0.5)
    for _ in range(10):
        for side, reward in zip(SIDES, (8.0, -4.0), strict=True):
            agent.update([0, 0])
            agent.override_action(side)
            agent.update([1, 0], reward, terminated=True)
    assert agent.q[0, 0] == pytest.approx(np.array([8, -4]) * (1 - 0.5**10))


@pytest.mark.parametrize("kind", ["revising", "rainbow"])
def test_return_is_cut_before_overridden_action(kind):
    """The game overrides the second step of each episode whenever the agent selects the reward."""
    agent = create_agent(kind, **({"curiosity": 0} if kind == "rainbow" else {}))
    game = Game(agent)
    observations = dict(map(game.generate_observation, range(10)))
    first, second = observations["left"], observations["right"]

    def run_episodes(episode_count, *, is_overridden):
        for _ in range(episode_count):
            agent.update(first)
            action = agent.update(second)
            if is_overridden:
                agent.override_action(action := "left")
            agent.update(second, float(action == "right"), terminated=True)

    run_episodes(200, is_overridden=False)
    run_episodes(250, is_overridden=True)
    # Uncut returns would average in the overridden episodes' reward of 0.
    assert agent.value(first) == pytest.approx(agent.value(second), abs=0.15)
    assert agent.value(second) > 0.8


def test_revising_agent_credits_majority_and_mean_of_a_decision_interval():
    heads = {"turn": ["port", "starboard"], "push": verve.Continuous(-2, 2), "gear": 3}
    bearing = verve.Continuous(-180, 180, circular=True)
    agent = verve.RevisingAgent({"bearing": bearing}, heads, method="sarsa", seed=0)
    agent.update(0.0)
    for dt, turn, push, gear in [(0.03, "starboard", 1.9, 2), (0.01, "port", -2.0, 0)]:
        agent.override_action({"turn": turn, "push": push, "gear": gear})
        assert agent.update(1.0, dt=dt) == {"turn": turn, "push": round(push), "gear": gear}
    agent.update(2.0, dt=0.01)
    transition = get_newest_transition(agent)
    # The mean push is (3 * 2 + 2 * -2) / 5 = 0.4, whose nearest level is 0, at index 2.
    assert (transition.action.tolist(), transition.step_kind) == ([1, 2, 2], OVERRIDDEN_STEP)
    agent.update(3.0)
    assert get_newest_transition(agent).step_kind == SELECTED_STEP


def test_revising_agent_does_not_repeat_override_as_its_exploratory_action():
    agent = create_agent("revising")
    game = Game(agent)
    while not agent.state.episode.action.remaining_repeats.any():
        (action,) = game.step(agent)
    agent.override_action(get_next_option(SIDES, action))
    assert not agent.state.episode.action.remaining_repeats.any()


def test_format_1_revising_agent_credits_its_pending_action():
    episode = verve.load(Path(__file__).parent / "saved/format-1/revising.xml").state.episode
    assert not episode.is_overridden
    expected = episode.action.indices, episode.seconds[None]
    assert jax.tree.all(jax.tree.map(np.array_equal, tuple(episode.tally), expected))
