"""`Agent.override_action`: credit for the applied action, and imitation of demonstrations."""

import copy
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import verve_py as verve
from tests.reliability.kinds import SIDES, Game, create_agent, get_state_bytes
from verve_py.agent import imitation, replay
from verve_py.core import overrides

pytestmark = pytest.mark.slow
KINDS = ["curious", "model-table", "model-heads", "rl"]


def create_action(agent, side, level=0.0):
    return {"z": side, "a": level} if len(agent.actions) > 1 else side


def get_opposite(side):
    return SIDES[1 - SIDES.index(side)]


def play_overridden(agent, step_count, select_side, *, reward=1.0, start=0, **keywords):
    """Play `Game`'s bandit with the side `select_side(correct side)` applied on every step."""
    game, pending_reward = Game(agent), 0.0
    for index in range(start, start + step_count):
        side, obs = game.generate_observation(index)
        agent.update(obs, pending_reward, terminated=index % 3 == 2)
        applied = select_side(side)
        level = 1.3 if side == "left" else -0.6
        agent.override_action(create_action(agent, applied, level), **keywords)
        pending_reward = reward * (applied == side)
    agent.update(obs, pending_reward, truncated=True)
    return game


def get_replayed_actions(agent):
    buffer = agent.state.learner.approximator.replay
    indices = jnp.arange(buffer.size)
    return np.asarray(replay.read_transitions(agent.blueprint, buffer, indices).action_index)


OVERFITTING_XFAIL = pytest.mark.xfail(
    reason="After 900 steps, 6 of 20 seeds overfit random terminations."
)


@pytest.mark.parametrize(
    ("kind", "step_count"),
    [
        *(
            pytest.param(kind, 900, marks=[OVERFITTING_XFAIL] * (kind == "curious"))
            for kind in KINDS
        ),
        ("curious", 1800),
    ],
)
def test_policy_is_learned_from_random_overrides_alone(kind, step_count):
    agent, rng = create_agent(kind), random.Random(0)
    game = play_overridden(
        agent, step_count, lambda _: rng.choice([*SIDES, "up" if kind == "curious" else "left"])
    )
    if kind != "model-heads":  # Its eight other options were never applied, so they are unknown.
        assert game.measure_accuracy(agent) == 1
    assert agent.value(game.generate_observation(0)[1]) > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_demonstrations_are_imitated_without_any_reward(kind):
    agent = create_agent(kind)
    game = play_overridden(agent, 450, get_opposite, reward=0.0, demonstration=True)
    assert game.measure_accuracy(agent) == 0
    if kind == "model-heads":
        for side, obs in map(game.generate_observation, range(1000, 1020)):
            assert agent.act(obs)["a"] == pytest.approx(1.3 if side == "left" else -0.6, abs=0.2)


def assert_reward_overrules_demonstrations(kind, step_count):
    agent = create_agent(kind)
    game = play_overridden(agent, 300, get_opposite, demonstration=True)
    assert game.measure_accuracy(agent) == 0
    game.run_steps(agent, step_count)
    assert game.measure_accuracy(agent) == 1


def test_reward_overrules_wrong_demonstrations():
    assert_reward_overrules_demonstrations("model-table", 900)


def test_correction_of_one_state_leaves_others_alone():
    agent = create_agent("curious")
    game = Game(agent)
    game.run_steps(agent, 900)
    for index in range(150):
        angle, altitude, _ = game.generate_observation(index)[1]
        agent.update([angle, altitude, 2], truncated=index % 3 == 2)  # The game never has door 2.
        agent.override_action("up", demonstration=True)
    assert agent.act([angle, altitude, 2]) == "up"
    assert game.measure_accuracy(agent) > 0.9


def test_repeating_own_action_changes_nothing():
    agent = create_agent("model-heads")
    twin, game = copy.deepcopy(agent), Game(agent)
    for index in range(100):
        obs = game.generate_observation(index)[1]
        agent.override_action(agent.update(obs, 1.0, dt=0.02))
        twin.update(obs, 1.0, dt=0.02)
    assert get_state_bytes(agent) == get_state_bytes(twin)


def test_decision_interval_is_credited_to_majority_and_mean():
    agent = create_agent("model-heads", decision_interval=0.04)
    agent.update([0, 0, 0, 0], dt=0.01)
    for side, level in [("left", -2), ("c", 0), ("c", 2), ("c", 2)]:
        agent.override_action({"z": side, "a": level})
        returned = agent.update([level, 0, 0, 0], dt=0.01)
        assert agent.stats.steps == 1 or returned == {"z": side, "a": level}
    np.testing.assert_allclose(
        get_replayed_actions(agent), [[2, 2.5]], atol=1e-5
    )  # 0.5 is level 2.5.


def test_pending_demonstration_survives_save_and_load(tmp_path):
    agent = create_agent("model-heads")
    play_overridden(agent, 40, get_opposite, demonstration=True)
    agent.update([0, 0, 0, 0])
    agent.override_action({"z": "d", "a": 1}, demonstration=True)
    agent.save(tmp_path / "agent.xml")
    loaded = verve.load(tmp_path / "agent.xml")
    assert Game(loaded).run_steps(loaded, 20) == Game(agent).run_steps(agent, 20)
    assert get_state_bytes(loaded) == get_state_bytes(agent)


@pytest.mark.parametrize(
    ("applied", "keywords", "message"),
    [
        ({"z": "north", "a": 0}, {}, "Action 'z' must be one of .* got 'north'"),
        ({"z": 10, "a": 0}, {}, "Action 'z' .* got 10"),
        ({"z": "c", "a": 2.5}, {}, "Action 'a' must be from -2 to 2, got 2.5"),
        ({"z": "c", "a": float("nan")}, {}, "Action 'a' .*nan"),
        ({"z": "c"}, {}, "action lacks the action 'a'"),
        (None, {}, "action must hold 2 values"),
        ({"z": "c", "a": 0}, {"demonstration": "yes"}, "demonstration .*'yes'"),
    ],
)
def test_invalid_override_is_rejected_and_changes_nothing(applied, keywords, message):
    agent = create_agent("model-heads")
    agent.update([0, 0, 0, 0])
    expected_state = get_state_bytes(agent)
    with pytest.raises(ValueError, match=message):
        agent.override_action(applied, **keywords)
    assert get_state_bytes(agent) == expected_state


def test_override_without_pending_action_changes_nothing():
    agent = create_agent("model-table")
    for keywords in ({"terminated": True}, {}):
        agent.update(0, **keywords)
        expected_state = get_state_bytes(agent)
        agent.override_action("down", demonstration=True)
        agent.override_action("up", demonstration=True)
        assert get_state_bytes(agent) == expected_state
        agent.learning = False


def test_stats_report_episode_returns():
    agent = create_agent("model-table")
    for rewards in ([1, 2], [4, 5, 6]):
        agent.update(0, 100)  # The first reward of an episode is ignored.
        for index, reward in enumerate(rewards, 1):
            agent.update(index, reward, terminated=index == len(rewards))
    assert (agent.stats.last_return, agent.stats.mean_return) == (15, 9)


def test_vote_finds_action_applied_for_most_seconds():
    tally, seconds = overrides.start_tally(jnp.zeros(1)), 0.0
    for action, dt in [(1, 0.01), (2, 0.05), (1, 0.01), (3, 0.0), (1, 0.01)]:
        tally = overrides.add_frame(
            tally,
            jnp.float32([action]),
            seconds_before=seconds,
            seconds_after=seconds + dt,
            is_averaged=[False],
        )
        seconds += dt
    assert tally.credited == 2


def test_demonstration_indices_follow_replay_eviction():
    agent, capacity, rng = create_agent("rl"), 5, random.Random(0)
    approximator = agent.state.learner.approximator
    state = approximator.imitation._replace(indices=jnp.zeros(capacity, jnp.int32))
    transition = replay.read_transitions(agent.blueprint, approximator.replay, jnp.arange(1))
    transition, flags = jax.tree.map(lambda rows: rows[0], transition), {}
    record_transition = jax.jit(imitation.record_transition)
    for step in range(200):
        flags[step % capacity] = rng.random() < (0.9 if step // 20 % 2 else 0.2)
        buffer = approximator.replay._replace(cursor=step % capacity, size=min(step, capacity))
        state = record_transition(
            state,
            transition,
            buffer,
            is_demonstration=flags[step % capacity],
            step_count=step,
            discount=0.9,
        )
        listed = np.roll(state.indices, -state.cursor)[capacity - state.size :]
        assert sorted(listed) == [index for index in sorted(flags) if flags[index]]
