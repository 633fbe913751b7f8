"""The compiled loop, with scripted policies whose episodes can be computed by hand."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest

import verve_py as verve
import verve_tasks
from tests.reliability.test_saved_files import FIXTURE_DIRECTORY
from verve_py.spaces.specs import Continuous
from verve_py.storage.reader import read
from verve_py.task import Task, Tick
from verve_py.training import Player, Run, random_run
from verve_py.training.loop import CHUNK_FRAMES
from verve_py.training.member import AgentConfig, Member


def step_constant_policy(config, action, counts, frame):
    """Return `action`, and count all, terminated, truncated and learning frames."""
    flags = jnp.array([True, frame.terminated, frame.truncated, frame.learning])
    return counts + flags, jnp.full(1, action, jnp.float32)


def create_constant_run(task, action, **options):
    player = Player(step_constant_policy, None, np.float32(action))
    return Run(task, player, np.zeros(4, np.int32), **options)


@dataclass(frozen=True)
class ActionRewardTask(Task):
    """The reward equals the action. With discrete actions, action 1 is always masked."""

    actions: tuple | Continuous = ("a", "b", "c")
    time_limit = 500

    @property
    def sensors(self):
        return {}

    def reset(self, key):
        return self.step(key, (), jnp.zeros(1, jnp.float32))

    def step(self, key, state, action):
        mask = jnp.array([True, False, True]) if isinstance(self.actions, tuple) else True
        return (), Tick(jnp.zeros(0, jnp.float32), action[0], jnp.bool_(False), mask)


def test_each_frame_is_passed_once_and_each_step_is_counted():
    run = create_constant_run(verve_tasks.HotPlate(), 0)
    episodes = list(run.play(300))
    # Cell 19 is a goal, like cell 0.
    distances = [episode.get_state(0).x % 19 for episode in episodes]
    assert [episode.steps for episode in episodes] == distances
    assert [episode.total_reward for episode in episodes] == [2 - x if x else 0 for x in distances]
    assert 0 in distances
    frame_count = sum(distances) + 300
    assert frame_count > 2 * CHUNK_FRAMES
    assert run.brain.tolist() == [frame_count, 300, 0, frame_count]


@pytest.mark.slow
def test_one_kernel_gives_same_returns_with_empty_observation():
    runs = [create_constant_run(verve_tasks.Bandit(), 3, one_kernel=flag) for flag in (False, True)]
    unfused, fused = ([episode.total_reward for episode in run.play(20)] for run in runs)
    np.testing.assert_allclose(fused, unfused, atol=1e-5)
    assert runs[1].brain.tolist() == [40, 20, 0, 40]


def test_episode_longer_than_chunk_is_truncated_at_time_limit():
    run = create_constant_run(verve_tasks.Maze1(), 4)
    (episode,) = run.play(1, learning=False)
    assert (episode.steps, episode.total_reward, episode.terminated) == (10_000, -10_000, False)
    assert run.brain.tolist() == [10_001, 0, 1, 0]


def test_stop_truncates_current_episode():
    run, episode_count = create_constant_run(verve_tasks.Curiosity(), 4), 0
    for _ in run.play(1000):
        run.stop()
        episode_count += 1
    assert episode_count == CHUNK_FRAMES // 101
    assert run.brain.tolist()[:3] == [CHUNK_FRAMES + 1, 0, episode_count + 1]
    assert [episode.steps for episode in run.play(2)] == [100, 100]


def test_reset_agent_episode_truncates_without_learning_or_advancing_task():
    run = create_constant_run(verve_tasks.Sequence(), 6, first_episode=99)
    run.reset_agent_episode()
    assert run.brain.tolist() == [1, 0, 1, 0]
    assert [episode.get_state(0) for episode in run.play(2)] == [6, 5]


def test_initial_states_depend_only_on_seed_and_episode_index():
    def collect_starts(run, *counts):
        return [int(episode.get_state(0).x) for count in counts for episode in run.play(count)]

    task = verve_tasks.HotPlate()
    expected = collect_starts(create_constant_run(task, 0, seed=3), 20)
    assert collect_starts(random_run(task, seed=3), 7, 13) == expected
    assert collect_starts(create_constant_run(task, 1, seed=3, first_episode=5), 15) == expected[5:]
    assert collect_starts(create_constant_run(task, 0, seed=4), 20) != expected


def test_training_evaluation_and_other_hyperparameters_share_one_trace():
    traces = []

    def count_traces(*arguments):
        traces.append(None)
        return step_constant_policy(*arguments)

    for action in (0.0, 1.0):
        run = Run(verve_tasks.HotPlate(), Player(count_traces, None, action), np.zeros(4, np.int32))
        assert len([*run.play(200), *run.play(3, learning=False)]) == 203
    assert len(traces) == 1


def test_random_policy_is_uniform_over_legal_actions():
    (discrete,) = random_run(ActionRewardTask()).play(1)
    np.testing.assert_allclose(np.bincount(discrete.rewards.astype(int)), [250, 0, 250], rtol=0.15)
    (continuous,) = random_run(ActionRewardTask(Continuous(2, 6))).play(1)
    np.testing.assert_allclose(np.quantile(continuous.rewards, [0, 0.5, 1]), [2, 4, 6], atol=0.3)


def test_random_walk_has_expected_hitting_time():
    # From cell x a walk makes x (19 - x) moves, 57 on average, and moves on 2 steps in 3.
    class LongHotPlate(verve_tasks.HotPlate):
        time_limit = 10_000

    lengths = [episode.steps for episode in random_run(LongHotPlate()).play(3000)]
    assert abs(np.mean(lengths) - 57 * 1.5) < 6


def test_task_env_forwards_action_masks_and_continuous_actions():
    _, info = verve_tasks.TaskEnv(ActionRewardTask()).reset(seed=0)
    assert info["action_mask"].tolist() == [1, 0, 1]
    env = verve_tasks.TaskEnv(ActionRewardTask(Continuous(2, 6)))
    env.reset(seed=0)
    assert [env.step(action)[1] for action in ([2.5], 9)] == [2.5, 6]


@pytest.mark.parametrize(
    ("path", "pending_demonstration", "is_full_step"),
    [
        ("format-2/rl.xml", False, False),
        ("format-2/rl.xml", True, True),
        ("format-1/rl.xml", False, True),
    ],
)
def test_loaded_member_omits_only_unused_features(path, pending_demonstration, is_full_step):
    member = Member.from_saved(read(FIXTURE_DIRECTORY / path), verve.Agent)
    episode = member.state.episode._replace(is_demonstration=np.bool_(pending_demonstration))
    state = member.state._replace(episode=episode)
    config = AgentConfig.from_definition(verve.Agent, member.config.definition, state)
    assert (config.static.step_function is verve.Agent.learner.step) == is_full_step
    assert (config.static == member.config.static) != pending_demonstration
