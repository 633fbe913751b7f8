import copy
import pickle

import gymnasium as gym
import jax
import numpy as np
import pytest

import verve_py as verve

pytestmark = pytest.mark.slow


def create_tabular_crowd(size=2, seed=0):
    """Return a model-free crowd, so that each nonzero value comes from a real transition."""
    agent = verve.Agent({"room": verve.Discrete(8)}, ["stay", "go"], architecture="rl", seed=seed)
    return verve.Crowd(agent, size)


def get_states_with_value(crowd):
    return [room for room in range(8) if crowd.value(room)]


def run_random_frames(crowd, frame_count, seed):
    """Run random frames with random active slots. Return the active slots' actions."""
    rng, actions = np.random.default_rng(seed), []
    for _ in range(frame_count):
        active, ended = rng.random((2, crowd.size)) < [[0.8], [0.2]]
        states, rewards = rng.integers(8, size=crowd.size), rng.normal(size=crowd.size)
        actions += crowd.update(states, rewards, terminated=ended, active=active)[active].tolist()
    return actions


def are_states_equal(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first.state, second.state))


def test_each_slot_has_its_own_eligibility_trace():
    crowd = create_tabular_crowd()
    crowd.update([0, 4])
    crowd.update([1, 5])
    crowd.update([2, 6], [1, 0], terminated=True)
    assert get_states_with_value(crowd) == [0, 1]
    assert (crowd.stats.steps, crowd.stats.episodes) == (4, 2)


def test_reused_slot_starts_new_episode():
    crowd = create_tabular_crowd()
    for room in (0, 1):
        crowd.update([room, None], active=[True, False])
    crowd.update([None, None], active=False)
    crowd.update([2, None], [5, None], active=[True, False])  # A first frame's reward is ignored.
    crowd.update([3, None], [1, None], terminated=[True, None], active=[True, False])
    assert get_states_with_value(crowd) == [2]
    assert crowd.stats.steps == 2


def test_single_active_slot_matches_agent():
    crowd, agent, rng = (
        create_tabular_crowd(),
        create_tabular_crowd().agent,
        np.random.default_rng(0),
    )
    for _ in range(300):
        room, reward, ended, dt = int(rng.integers(8)), rng.normal(), rng.random() < 0.1, 0.02
        mask = [True, bool(rng.random() < 0.8)]
        crowd_actions = crowd.update(
            [np.nan, room], reward, truncated=ended, dt=dt, mask=[None, mask], active=[False, True]
        )
        assert crowd_actions[1] == agent.update(room, reward, truncated=ended, dt=dt, mask=mask)
    assert crowd.value(3) == pytest.approx(agent.value(3), rel=1e-4)


def test_agent_and_crowd_share_parameters():
    crowd = create_tabular_crowd()
    agent = crowd.agent
    agent.update(7)
    for _ in range(30):
        actions = crowd.update([0, 0])
        crowd.update([1, 1], [action == "go" for action in actions], terminated=True)
    agent.update(6, 1.0, terminated=True)  # The agent's own episode was not affected.
    assert agent.act(0) == "go"
    assert get_states_with_value(crowd) == [0, 7]

    agent.learning, before = False, agent.state.learner
    assert crowd.update([0, 0], 5.0) == crowd.update([0, 0], 5.0) == ["go", "go"]
    assert jax.tree.all(jax.tree.map(np.array_equal, before, agent.state.learner))


def test_final_observations_end_one_episode_and_begin_the_next():
    crowd = create_tabular_crowd()
    crowd.update([0, 4])
    crowd.update([2, 5], [1, 0], terminated=[True, False], final_observations=[1, None])
    crowd.update([3, 6], [-1, 0])
    assert get_states_with_value(crowd) == [0, 2]
    assert crowd.value(0) > 0 > crowd.value(2)
    assert (crowd.stats.steps, crowd.stats.episodes) == (4, 1)


def test_slot_without_final_observation_is_not_reset():
    crowd = create_tabular_crowd()
    crowd.update([0, 4])
    crowd.update([2, 5], 1, terminated=True, final_observations=[1, None])
    crowd.update([3, 6], 1)  # Room 6 starts an episode, so only leaving room 2 is rewarded.
    assert get_states_with_value(crowd) == [0, 2, 4]


@pytest.mark.parametrize(("active_count", "expected_count"), [(2, 2), (16, 3), (64, 4)])
def test_update_count_grows_slowly_while_every_step_is_stored(active_count, expected_count):
    agent, rng = verve.Agent([verve.Continuous()] * 4, 2, seed=0), np.random.default_rng(0)
    crowd = verve.Crowd(agent, 64)
    for _ in range(11):
        crowd.update(rng.random((64, 4)), active=np.arange(64) < active_count)
    approximator = agent.state.learner.approximator
    assert approximator.replay.size == crowd.stats.steps == 10 * active_count
    assert approximator.update_count == 10 * expected_count


def test_changing_active_slots_does_not_recompile(caplog):
    crowd = create_tabular_crowd(256)
    crowd.wait_until_ready()
    with jax.log_compiles():
        run_random_frames(crowd, 200, seed=0)
        verve.Crowd(crowd.agent, 256).update([0] * 256, 1)
    assert not caplog.records
    assert all(abs(crowd.value(room)) < 5 for room in range(8))  # The rewards are noise around 0.


def test_masked_actions_are_never_selected():
    crowd, rng = create_tabular_crowd(256), np.random.default_rng(0)
    for _ in range(20):
        is_go_legal = rng.random(256) < 0.5
        mask = np.stack([~is_go_legal, is_go_legal], axis=1)
        actions = crowd.update(rng.integers(8, size=256), rng.normal(size=256), mask=mask)
        assert (actions == np.where(is_go_legal, "go", "stay")).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observations": [0, 8]}, "Body 1: Sensor 'room' must be a whole number from 0 to 7"),
        ({"observations": np.array([np.nan, 0])}, "Body 0: Sensor 'room' must .* got nan"),
        ({"observations": ["1", "2"]}, "Body 0: Sensor 'room'"),
        ({"observations": [0, 0, 0]}, "observations must have an entry for each of 2 bodies"),
        ({"observations": {"door": [0, 0]}}, "lacks the sensor 'room'"),
        ({"rewards": [0, np.inf]}, "Body 1: reward must be a finite"),
        ({"rewards": [[0], [0]]}, "Body 0: reward"),
        ({"terminated": [0, 2]}, "Body 1: terminated must be True or False"),
        ({"active": [True]}, "active must have an entry"),
        ({"dt": -1}, "dt must be 0 or more"),
        ({"mask": np.array([[1, 0], [0, 0]])}, "Body 1: mask leaves no legal option"),
        ({"truncated": True, "final_observations": [0, 8]}, "Body 1: Sensor 'room'"),
    ],
)
def test_invalid_input_raises_value_error_and_changes_no_state(arguments, message):
    crowd, duplicate = create_tabular_crowd(), create_tabular_crowd()
    assert run_random_frames(crowd, 5, seed=0) == run_random_frames(duplicate, 5, seed=0)
    with pytest.raises(ValueError, match=message):
        crowd.update(**{"observations": [0, 0], **arguments})
    assert run_random_frames(crowd, 20, seed=1) == run_random_frames(duplicate, 20, seed=1)
    assert are_states_equal(crowd.agent, duplicate.agent)


def test_invalid_size_or_agent_raises_value_error():
    for size in (0, 1.5, 10**9):
        with pytest.raises(ValueError, match="size"):
            verve.Crowd(create_tabular_crowd().agent, size)
    with pytest.raises(ValueError, match=r"verve\.Agent"):
        verve.Crowd("npc.xml", 2)


def test_saved_or_copied_crowd_resumes_bit_identically(tmp_path):
    crowd, path = create_tabular_crowd(256), tmp_path / "crowd.xml"
    run_random_frames(crowd, 10, seed=0)
    crowd.save(path)
    duplicates = [verve.load(path), verve.Crowd.load(path), copy.deepcopy(crowd)]
    duplicates.append(pickle.loads(pickle.dumps(crowd)))
    assert are_states_equal(verve.Agent.load(path), crowd.agent)
    expected = run_random_frames(crowd, 10, seed=1)
    for duplicate in duplicates:
        assert run_random_frames(duplicate, 10, seed=1) == expected
        assert are_states_equal(duplicate.agent, crowd.agent)


def test_file_with_missing_episode_state_raises_agent_file_error(tmp_path):
    crowd, path = create_tabular_crowd(), tmp_path / "crowd.xml"
    crowd.save(path)
    path.write_text(path.read_text().replace("slots.reward", "slots.bonus"))
    with pytest.raises(verve.AgentFileError, match=r"lacks 'slots\.reward'"):
        verve.load(path)
    crowd.agent.save(path)
    with pytest.raises(verve.AgentFileError, match="holds one agent"):
        verve.Crowd.load(path)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_learns_from_vector_environment(mode):
    envs = gym.make_vec("CartPole-v1", 16, "sync", vector_kwargs={"autoreset_mode": mode})
    agent = verve.Agent.from_spaces(envs.single_observation_space, envs.single_action_space, seed=0)
    crowd, termination_counts = verve.Crowd(agent, 16), []
    (obs, info), rewards, terminated, truncated = envs.reset(seed=0), 0.0, False, False
    for _ in range(400):
        termination_counts.append(np.sum(terminated))
        actions = crowd.update(
            obs,
            rewards,
            terminated=terminated,
            truncated=truncated,
            final_observations=info.get("final_obs"),
        )
        assert actions in envs.action_space
        obs, rewards, terminated, truncated, info = envs.step(actions)
    assert crowd._runner.program.one_kernel
    assert agent.stats.episodes == sum(termination_counts)
    assert agent.stats.steps == 16 * 399 - sum(termination_counts[:-1]) * (mode == "NextStep")
    assert sum(termination_counts[200:]) < 25  # A random policy terminates about 140 times.


def test_slots_that_visit_the_same_new_state_share_one_unit():
    agent = verve.Agent([verve.Continuous()] * 4, 2, seed=0)
    crowd, cells = verve.Crowd(agent, 16), np.zeros(16)
    for _ in range(150):
        terminated = cells == 9
        observations = np.outer(cells, [1, 0, 0, 0])
        actions = crowd.update(observations, terminated.astype(float), terminated=terminated)
        cells = np.where(terminated, 0, np.maximum(cells + 2 * actions - 1, 0))
    assert agent.stats.units == 10
    assert [agent.act([cell, 0, 0, 0]) for cell in range(9)] == [1] * 9
