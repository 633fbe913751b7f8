"""Episode boundaries: both reset modes, termination and truncation."""

import gymnasium as gym
import pytest

import verve_py as verve
from tests.server.client import ROOM_SPACE, GameClient, make_env_info, make_observations

pytestmark = pytest.mark.slow


class ForkEnv(gym.Env):
    """Room 0 leads to room 1 or 2, which ends in room 3 or 4. Only room 4 gives a reward."""

    def reset(self, seed=None):
        self.room = 0
        return 0, {}

    def step(self, action):
        self.room += 2 if self.room else 1 + action
        return self.room, float(self.room == 4), self.room > 2, False, {}


def run_scene(client, envs, observation_space, step_count, *, same_step_reset):
    """Run each of `envs` as a body. Return the number of episodes that ended on each step."""

    def encode_observation(obs):
        return dict.fromkeys(observation_space, obs if isinstance(obs, int) else obs.tolist())

    observations = [encode_observation(env.reset(seed=seed)[0]) for seed, env in enumerate(envs)]
    actions = client.start_scene(observations, make_env_info(len(envs), observation_space))
    done, done_counts = [False] * len(envs), []
    for _ in range(step_count):
        rewards = [0.0] * len(envs)
        for index, env in enumerate(envs):
            if done[index] and not same_step_reset:
                obs, done[index] = env.reset()[0], False
            else:
                obs, rewards[index], done[index], _, _ = env.step(actions[index]["move"])
                obs = env.reset()[0] if done[index] and same_step_reset else obs
            observations[index] = encode_observation(obs)
        actions = client.send_step(observations, rewards, done)
        done_counts.append(sum(done))
    return done_counts


@pytest.mark.parametrize("same_step_reset", [True, False])
def test_default_agent_learns_cart_pole_in_either_reset_mode(start_server, same_step_reset):
    # The agent and crowd have the shapes of tests/reliability/kinds.py, and share its programs.
    envs = [gym.make("CartPole-v1").unwrapped for _ in range(16)]
    space = {"obs": {"space": "box", "size": [4]}}
    with start_server(architecture="curious_model_rl") as port, GameClient(port) as client:
        done_counts = run_scene(client, envs, space, 400, same_step_reset=same_step_reset)
    assert sum(done_counts[200:]) < 35  # A random policy would end about 140 episodes.


@pytest.mark.parametrize("same_step_reset", [True, False])
def test_first_transition_is_learned_and_reset_is_not(start_server, agent_path, same_step_reset):
    with start_server() as port, GameClient(port) as client:
        run_scene(client, [ForkEnv(), ForkEnv()], ROOM_SPACE, 300, same_step_reset=same_step_reset)
    agent = verve.load(agent_path)
    assert agent.act(0) == {"move": 1}
    values = [agent.value(room) for room in range(5)]
    assert values[0] > 0.7
    assert values[1:] == [0, pytest.approx(1, abs=0.02), 0, 0]


def test_terminal_observation_restarts_only_its_own_body(start_server, agent_path):
    infos = [{"terminal_observation": {"room": 3}}, {}]
    with start_server() as port, GameClient(port) as client:
        client.start_scene(make_observations(7, 7))
        client.send_step(make_observations(0, 0))
        client.send_step(make_observations(1, 2), 0, True, info=infos)
        client.send_step(make_observations(4, 4), 1)
    agent = verve.load(agent_path)
    assert agent.value(1) > 0 == agent.value(2)


def test_stale_reward_and_done_after_reset_are_not_learned(start_server, agent_path):
    with start_server() as port, GameClient(port) as client:
        client.start_scene(make_observations(0, 0))
        client.send_step(make_observations(1, 1), 5.0, [True, False])
    assert verve.load(agent_path).stats.steps == 0


@pytest.mark.parametrize(
    ("info", "expected_value"),
    [
        ({}, 1),  # Without `info`, a truncation cannot be distinguished from a termination.
        ({"TimeLimit.truncated": True}, 0),
        ({"TimeLimit.truncated": True, "terminal_observation": {"room": 2}}, 1 + 0.99 * 10),
    ],
)
def test_info_marks_truncation(start_server, agent_path, info, expected_value):
    infos = [info, {"terminal_observation": {"room": 3}}]
    with start_server() as port, GameClient(port) as client:
        client.start_scene(make_observations(7, 7))
        for _ in range(60):
            client.send_step(make_observations(1, 2))
            client.send_step(make_observations(5, 6), [1, 10], True, info=infos)
            client.send_step(make_observations(4, 4), 0, True)
    assert verve.load(agent_path).value(1) == pytest.approx(expected_value, rel=0.02)
