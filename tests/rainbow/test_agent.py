"""The Rainbow agent's public interface. Compiling is slow, so the tests share two shapes."""

import copy
import dataclasses
import subprocess
import sys

import jax
import numpy as np
import pytest

import verve_py as verve
from verve_py.rainbow import RainbowSettings
from verve_py.rainbow.return_bounds import WINDOW_STEPS
from verve_py.runtime import array_runner
from verve_py.spaces.declarations import Pixels

pytestmark = pytest.mark.slow

BLANK_IMAGE = np.zeros((10, 10, 2), np.uint8)
SMALL_SETTINGS = {"width": 32, "capacity": 500, "warm_up": 50, "learning_rate": 2e-3}


def create_image_agent(**changes):
    settings = SMALL_SETTINGS | changes
    return verve.RainbowAgent(Pixels(10, 10, 2), ["a", "b", "c"], seed=0, curious=True, **settings)


def create_dqn_agent(**changes):
    settings = RainbowSettings.dqn(**SMALL_SETTINGS | changes)
    return verve.RainbowAgent(verve.Discrete(2), 2, settings=settings, seed=0)


def draw_cue(side):
    image = BLANK_IMAGE.copy()
    image[4, 2 + 5 * side] = 255
    return image


def run_cue_episodes(agent, episode_count, *, reward=1.0):
    """A cue shows on one side for one frame. Naming that side on the next frame earns `reward`."""
    wins = []
    for side in np.random.default_rng(0).integers(2, size=episode_count):
        agent.update(draw_cue(side))
        wins.append(agent.update(BLANK_IMAGE, 0.0) == "ab"[side])
        agent.update(BLANK_IMAGE, reward * wins[-1], terminated=True)
    return wins


def get_state_bytes(agent):
    return [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(agent.state)]


@pytest.fixture(scope="module")
def shared_agent():
    agent = create_image_agent()
    run_cue_episodes(agent, 300)
    return agent


@pytest.fixture
def trained(shared_agent):
    return copy.deepcopy(shared_agent)


def test_frame_stack_recalls_the_cue_and_value_is_in_reward_units(trained):
    trained.learning = False
    assert all(run_cue_episodes(trained, 20))
    assert trained.value(draw_cue(0)) == pytest.approx(0.97, abs=0.1)


def test_actions_are_invariant_to_reward_scale():
    small, unit, big = (
        run_cue_episodes(create_image_agent(), 100, reward=2.0**power) for power in (-10, 0, 10)
    )
    assert small == unit == big


def test_act_uses_the_current_frame_stack_and_leaves_the_state_unchanged(trained):
    for side in (0, 1):
        trained.update(draw_cue(side))
        before = get_state_bytes(trained)
        assert trained.act(BLANK_IMAGE) == "ab"[side]
        assert get_state_bytes(trained) == before
        trained.update(BLANK_IMAGE, truncated=True)


def test_frozen_agent_neither_trains_nor_records(trained):
    trained.update(draw_cue(0))
    before, trained.learning = trained.state, False
    run_cue_episodes(trained, 5)
    after = trained.state
    jax.tree.map(np.testing.assert_array_equal, before.networks, after.networks)
    jax.tree.map(np.testing.assert_array_equal, before.replay.entries, after.replay.entries)
    trained.learning = True
    trained.update(BLANK_IMAGE, 1e6)  # No recorded action led to this reward.
    assert trained.state.rewards.bounds.max_return == before.rewards.bounds.max_return
    assert trained.state.replay.entries.history_length[before.replay.cursor] == 0


def test_masked_action_is_never_taken(trained):
    for agent in (create_image_agent(), trained):
        actions = {agent.update(draw_cue(0), mask=[False, True, True]) for _ in range(100)}
        assert actions | {agent.act(draw_cue(0), mask=[False, True, True])} <= {"b", "c"}


def test_invalid_image_raises_and_leaves_the_state_unchanged(trained):
    before = get_state_bytes(trained)
    with pytest.raises(ValueError, match=r"shape \(10, 10, 2\), got shape \(2, 10, 10\)"):
        trained.update(BLANK_IMAGE.T)
    assert get_state_bytes(trained) == before


def test_out_of_range_rewards_preserve_a_finite_state_and_the_policy(trained):
    for reward in (0, 3e38, 3e38, -3e38) * 10:
        trained.update(BLANK_IMAGE, reward)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trained.state))
    trained.update(BLANK_IMAGE, truncated=True)
    assert np.mean(run_cue_episodes(trained, 150)[-50:]) > 0.8  # Guessing wins half at best.


def test_save_in_mid_episode_resumes_exactly(trained, tmp_path):
    trained.update(draw_cue(1))
    trained.save(tmp_path / "agent.xml")
    loaded = verve.load(tmp_path / "agent.xml")
    assert run_cue_episodes(loaded, 30) == run_cue_episodes(trained, 30)
    assert get_state_bytes(loaded) == get_state_bytes(trained)


def test_save_without_replay_keeps_the_policy_and_repeats_the_warm_up(trained, tmp_path):
    trained.save(tmp_path / "agent.xml", replay=False)
    assert "replay." not in (tmp_path / "agent.xml").read_text()
    loaded = verve.load(tmp_path / "agent.xml")
    assert loaded.value(draw_cue(0)) == trained.value(draw_cue(0))
    run_cue_episodes(loaded, 20)  # Of these 60 frames, the 50th is the first with an update.
    assert loaded.stats.updates == trained.stats.updates + 11


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<scalar name="replay.size" type="int32" value="500"/>', "", "lacks 'replay.size'"),
        ('cursor" type="int32" value="400"', 'cursor" type="int32" value="500"', "cursor is 500"),
        ('frames" type="int32" value="900"', 'frames" type="int32" value="-1"', "frames is -1"),
    ],
)
def test_corrupt_state_is_rejected(trained, tmp_path, old, new, message):
    trained.save(path := tmp_path / "agent.xml")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(verve.AgentFileError, match=message):
        verve.load(path)


def test_hyperparameters_can_change_during_play_and_shapes_cannot(trained):
    update_count = trained.stats.updates
    trained.settings = dataclasses.replace(trained.settings, update_interval=4)
    run_cue_episodes(trained, 4)
    assert trained.stats.updates == update_count + 3
    with pytest.raises(ValueError, match="Changing stack changes the agent's shape"):
        trained.settings = dataclasses.replace(trained.settings, stack=2)


@pytest.mark.parametrize(("flag", "expected"), [("terminated", 1), ("truncated", 1 / (1 - 0.8))])
def test_only_truncation_bootstraps(flag, expected):
    agent = create_dqn_agent(discount=0.8, target_lag=10)
    for _ in range(500):
        agent.update(0)
        agent.update(0, 1.0, **{flag: True})
    assert agent.value(0) == pytest.approx(expected, rel=0.05)


def test_accelerator_path_matches_cpu_path(monkeypatch):
    def run_frames(agent):
        actions = [agent.update(t % 2, float(t % 3), mask=[True, t % 5 > 0]) for t in range(80)]
        return actions, copy.deepcopy(agent).value(1), agent.stats

    expected = run_frames(create_dqn_agent())
    monkeypatch.setattr(
        array_runner, "get_accelerator", lambda: jax.devices("cpu")[0]
    )  # A mock accelerator.
    assert run_frames(create_dqn_agent()) == expected


def test_main_agent_does_not_import_rainbow():
    code = "import sys, verve_py; verve_py.Agent; assert 'verve_py.rainbow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_reward_window_advances_after_frame_count_saturates():
    agent = create_dqn_agent()
    state = agent.state
    stats = state.stats._replace(frames=np.int32(2**31 - 1))
    agent.state = state._replace(stats=stats, call_count=np.uint32(WINDOW_STEPS - 3))
    window_maxima = []
    for _ in range(3):
        agent.update(0, 1.0)
        window_maxima.append(agent.state.rewards.window_bounds.max_return)
    assert window_maxima == [0, 1, 0]
    assert agent.stats.frames == 2**31 - 1
