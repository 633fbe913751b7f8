"""Scenes with the messages of the Ships and VirtualCamera examples of Godot RL Agents."""

import numpy as np
import pytest

import verve_py as verve
from tests.server.client import CLOSE_MESSAGE, GameClient, make_env_info, make_step
from verve_py.agent.blueprint import Blueprint
from verve_py.server import policy_handler
from verve_py.server.pixel_crowd import SEGMENT_LENGTH
from verve_py.server.spaces import parse_env_info
from verve_py.server.transitions import parse_observations
from verve_py.spaces.frame import Layout
from verve_py.spaces.tree import list_scalars


def declare_actions(action_type, size, *names):
    return {name: {"size": size, "action_type": action_type} for name in names}


def make_scene(name, size, action_space, body_count=2):
    space = {name: {"size": size, "space": "box"}}
    return make_env_info(body_count, [space] * body_count, [action_space] * body_count)


SHIPS = make_scene("obs", [675], declare_actions("continuous", 1, "fb", "turn"))
CAMERA_ACTIONS = declare_actions("continuous", 1, "move", "turn")
CAMERA_SHAPE = (10, 12, 3)
CAMERA = make_scene("camera_2d", [10.0, 12.0, 3], CAMERA_ACTIONS)


def encode_image(brightness):
    return {"camera_2d": np.full(CAMERA_SHAPE, brightness, np.uint8).tobytes().hex()}


@pytest.fixture
def use_small_rainbow(monkeypatch):
    settings = {"width": 32, "capacity": 500, "warm_up": 50, "learning_rate": 2e-3}

    def create_agent(*spaces, seed):
        return verve.RainbowAgent(*spaces, seed=seed, **settings)

    monkeypatch.setattr(policy_handler, "RainbowAgent", create_agent)


def test_ships_scene_is_within_the_agents_limits():
    (policy,) = parse_env_info(SHIPS)
    spaces = policy.observation_space, policy.action_space
    layout = Layout(*(tuple(each.spec for each in list_scalars(space)) for space in spaces))
    assert Blueprint.of(layout, verve.Settings()).encoder.input_count == 675
    message = {"obs": [{"obs": [0.0, 1.0, 0.0] * 225}] * 2}
    assert parse_observations(message, policy, 2).sum(1).tolist() == [225, 225]


@pytest.mark.parametrize("size", [[36, 48, 3], [3, 36, 48]], ids=["last", "first"])
def test_image_bytes_are_interleaved_wherever_the_channels_are_declared(size):
    (policy,) = parse_env_info(make_scene("camera_2d", size, CAMERA_ACTIONS, 1))
    (space,) = policy.observation_space.parts
    image = np.random.default_rng(0).integers(256, size=(36, 48, 3), dtype=np.uint8)
    (row,) = parse_observations({"obs": [{"camera_2d": image.tobytes().hex()}]}, policy, 1)
    np.testing.assert_array_equal(row.reshape(space.shape), image)


@pytest.mark.parametrize(
    ("image", "message"),
    [("00ff", "has 2 bytes; expected 360"), ("0g", "hexadecimal"), ([0] * 360, "training_mode")],
)
def test_invalid_image_raises_value_error_that_names_the_body(image, message):
    (policy,) = parse_env_info(CAMERA)
    with pytest.raises(ValueError, match=f"Body 1: the observation 'camera_2d' .*{message}"):
        parse_observations({"obs": [encode_image(0), {"camera_2d": image}]}, policy, 2)


def test_key_with_2d_and_one_axis_is_a_list_of_numbers():
    (policy,) = parse_env_info(make_scene("rays_2d", [2], CAMERA_ACTIONS, 1))
    assert parse_observations({"obs": [{"rays_2d": [0.5, 1]}]}, policy, 1).tolist() == [[0.5, 1]]


@pytest.mark.slow
@pytest.mark.usefixtures("use_small_rainbow")
def test_camera_scene_learns_from_every_body_and_resumes(start_server, agent_path):
    # Each body sees one brightness, and is rewarded for its own direction.
    observations = [encode_image(20), encode_image(200)]
    with start_server() as port, GameClient(port) as client:
        actions = client.start_scene(observations, CAMERA)
        for _ in range(300):
            rewards = [actions[0]["move"][0], -actions[1]["move"][0]]
            actions = client.send_step(observations, rewards, done=True)
    assert verve.load(agent_path).kind == "rainbow"
    with start_server(learning=False) as port, GameClient(port) as client:
        client.start_scene(observations, CAMERA)
        dark, bright = client.send_step(observations)
    assert dark["move"][0] > 0 > bright["move"][0]


@pytest.mark.slow
@pytest.mark.usefixtures("use_small_rainbow")
def test_replay_buffer_holds_each_transition_once_and_never_links_two_bodies(
    start_server, agent_path
):
    step_count, applied = SEGMENT_LENGTH + 8, {"move": [1.0], "turn": [1.0]}
    with start_server(save_interval=0) as port, GameClient(port) as client:
        client.start_scene([encode_image(0)] * 2, CAMERA)
        for step in range(step_count + 1):
            frames = [step, 100 + step]
            info = [{"verve": {"applied_action": applied}}, {}]
            client.send_step(list(map(encode_image, frames)), frames, info=info)
    entries = verve.load(agent_path).state.replay.entries
    brightness = np.max(entries.observation.images[0], axis=1).astype(int)
    (indices,) = np.nonzero(entries.history_length)
    expected = [start + step for start in (1, 101) for step in range(step_count)]
    assert sorted(brightness[indices]) == expected
    np.testing.assert_array_equal(brightness[indices - 1], brightness[indices] - 1)
    np.testing.assert_array_equal(entries.reward[indices], brightness[indices])
    overridden_indices = indices[brightness[indices] < 100]
    assert set((entries.action[overridden_indices] % 2**15).tolist()) == {24}  # The last of 5 x 5.


@pytest.mark.slow
@pytest.mark.usefixtures("use_small_rainbow")
def test_camera_scene_rejects_a_field_that_rainbow_lacks(start_server, capsys):
    observations = [encode_image(0)] * 2
    with start_server() as port, GameClient(port) as client:
        client.start_scene(observations, CAMERA)
        step = make_step(observations, info=[{"verve": {"skill_level": 0.5}}, {}])
        assert client.send_request(step) == CLOSE_MESSAGE
    assert "does not support the field skill_level" in capsys.readouterr().err
