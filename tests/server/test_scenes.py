"""Observation spaces, action spaces and scenes with several policies."""

import numpy as np
import pytest

import verve_py as verve
from tests.server.client import (
    MOVE_SPACE,
    ROOM_SPACE,
    GameClient,
    frame_message,
    make_env_info,
    make_observations,
)
from verve_py.server.connection import decode_payload, encode_message
from verve_py.server.policy_handler import split_actions_by_body
from verve_py.server.spaces import parse_env_info
from verve_py.server.transitions import parse_observations
from verve_py.spaces.action_decoding import create_batch_decoder, create_decoder
from verve_py.spaces.tree import iter_labelled_scalars

LAMP_SPACE = {"lamp": {"space": "discrete", "size": 2}}
TWO_HEAD_SPACE = {
    "z": {"action_type": "discrete", "size": 3},
    "m": {"action_type": "discrete", "size": 5},
}


def test_observations_follow_declared_order_and_bounds():
    space = {
        "rays": {"space": "box", "size": [2, 1], "low": -float("inf"), "high": [[1], [2.5]]},
        "lamp": {"space": "discrete", "size": 2.0},
        "obs": {"space": "box", "size": [1]},
    }
    (policy,) = parse_env_info(decode_payload(frame_message(make_env_info(1, [space]))[4:]))
    assert [
        (name, scalar.spec) for name, scalar in iter_labelled_scalars(policy.observation_space)
    ] == [
        ("rays[0, 0]", verve.Continuous(high=1)),
        ("rays[1, 0]", verve.Continuous(high=2.5)),
        ("lamp", verve.Discrete(2)),
        ("obs[0]", verve.Continuous()),
    ]
    observation = {"obs": [0.5], "lamp": 1, "rays": [[0], [2]], "undeclared": "ignored"}
    assert parse_observations({"obs": [observation]}, policy, 1).tolist() == [[0, 2, 1, 0.5]]


def test_continuous_head_is_unit_box_and_is_sent_as_list_of_floats():
    # A continuous head needs a network, which compiles slowly, so only the decoders run here.
    space = {"aim": {"action_type": "continuous", "size": 2}, **MOVE_SPACE}
    (policy,) = parse_env_info(make_env_info(action_space=space))
    specs = [scalar.spec for _, scalar in iter_labelled_scalars(policy.action_space)]
    assert specs == [verve.Continuous(-1, 1), verve.Continuous(-1, 1), verve.Discrete(2)]
    heads = np.array([[0.5, -1, 1], [0, 0.25, 0]], np.float32)
    reset_actions = [create_decoder(policy.action_space)(iter(row)) for row in heads.tolist()]
    step_actions = split_actions_by_body(
        create_batch_decoder(policy.action_space)(iter(heads.T)), 2
    )
    expected = b'{"action":[{"aim":[0.5,-1.0],"move":1},{"aim":[0.0,0.25],"move":0}]}'
    for actions in (reset_actions, step_actions):
        assert encode_message({"action": actions})[4:] == expected


@pytest.mark.slow
def test_action_heads_keep_declared_order_and_learn_from_one_step_episodes(
    start_server, agent_path
):
    observations = [{"lamp": 1}] * 2
    env_info = make_env_info(2, [LAMP_SPACE] * 2, [TWO_HEAD_SPACE] * 2)
    with start_server() as port, GameClient(port) as client:
        actions = client.start_scene(observations, env_info)
        all_actions = list(actions)
        for _ in range(200):
            rewards = [-(action["m"] != 4) for action in actions]
            actions = client.send_step(observations, rewards, done=True)
            all_actions += actions
    for action in all_actions:
        assert [(name, type(value)) for name, value in action.items()] == [("z", int), ("m", int)]
    assert verve.load(agent_path).act(1)["m"] == 4


@pytest.mark.slow
def test_each_policy_has_own_spaces_and_file_in_same_directory(start_server, agent_path):
    observations = [*make_observations(0), {"lamp": 1}] * 2
    env_info = make_env_info(
        4,
        [ROOM_SPACE, LAMP_SPACE] * 2,
        [MOVE_SPACE, TWO_HEAD_SPACE] * 2,
        agent_policy_names=["cat", "../dog"] * 2,
    )
    with start_server() as port, GameClient(port) as client:
        client.start_scene(observations, env_info)
        for _ in range(5):
            actions = client.send_step(observations, [1, -1] * 2)
    assert [list(action) for action in actions] == [["move"], ["z", "m"]] * 2
    dog_path, cat_path = sorted(agent_path.parent.iterdir())
    assert (dog_path.name, cat_path.name) == ("npc...%2Fdog.xml", "npc.cat.xml")
    assert verve.load(cat_path).value(0) > 0 > verve.load(dog_path).value(1)
