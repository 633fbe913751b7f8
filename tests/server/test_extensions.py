"""The optional fields of `info`: overrides, demonstrations, action values and the skill level."""

import pytest

import verve_py as verve
from tests.server.client import (
    CLOSE_MESSAGE,
    MOVE_SPACE,
    GameClient,
    make_env_info,
    make_observations,
    make_step,
)
from verve_py.server.extensions import parse_extensions
from verve_py.server.policy_handler import encode_action_values
from verve_py.server.spaces import parse_env_info

MIXED_SPACE = {"aim": {"action_type": "continuous", "size": 2}, **MOVE_SPACE}
TWO_POLICIES = make_env_info(4, agent_policy_names=["cat", "dog"] * 2)


def make_infos(*fields_by_body):
    return [{} if fields is None else {"verve": fields} for fields in fields_by_body]


def parse_second_policy(infos, action_space=MOVE_SPACE):
    """Return the extensions of bodies 1 and 3."""
    _, policy = parse_env_info(TWO_POLICIES | {"action_space": action_space})
    return parse_extensions({"info": infos}, policy, 4)


@pytest.mark.parametrize(
    "infos", [None, [], "text", [{}] * 4, [3, {"skill_level": "expert", "demonstration": True}]]
)
def test_info_of_a_stock_scene_is_ignored(infos):
    assert parse_second_policy(infos) is None


def test_fields_are_assigned_to_the_slots_of_their_policy():
    demonstration = {"applied_action": {"move": 1.0, "aim": [0.5, -1]}, "demonstration": True}
    query = {"action_values": True, "skill_level": 0.25, "applied_action": None}
    infos = make_infos({"skill_level": 1}, query, None, demonstration)
    applied_actions, *others = parse_second_policy(infos, MIXED_SPACE)
    assert {slot: row.tolist() for slot, row in applied_actions.items()} == {1: [0.5, -1, 1]}
    assert others == [{1}, [0], 0.25]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([1], r"Body 3: info\['verve'\] must be an object"),
        ({"skill": 1}, "Body 3: .* unknown field 'skill'"),
        ({"demonstration": True}, "Body 3: .* applied_action is missing"),
        ({"demonstration": "yes"}, "Body 3: demonstration must be"),
        ({"action_values": [1]}, "Body 3: action_values must be"),
        ({"applied_action": {}}, "Body 3: the applied_action 'move' is missing"),
        ({"applied_action": {"move": "nan"}}, "Body 3: the applied_action 'move' has 'nan'"),
        *(({"skill_level": level}, "Body 3: skill_level must") for level in (2, -0.1, "nan", True)),
        ({"skill_level": 0.25}, r"share one skill_level, but sent \[0.25, 0.5\]"),
    ],
)
def test_invalid_field_is_rejected_by_name(fields, message):
    with pytest.raises(ValueError, match=message):
        parse_second_policy(make_infos(None, {"skill_level": 0.5}, None, fields))


def test_action_values_have_the_shape_of_an_action():
    (policy,) = parse_env_info(make_env_info(action_space=MIXED_SPACE))
    by_head = {"aim[0]": {-1.0: 1, 1.0: 2}, "aim[1]": {-1.0: 3, 1.0: 4}, "move": {0: 5, 1: 6}}
    expected = {"aim": [[1, 2], [3, 4]], "move": [5, 6]}
    assert encode_action_values(by_head, policy.action_space) == expected


def play_overridden_episodes(client, *, demonstration):
    """Body 1 takes action 1 in room 2, and action 0 in room 3, whatever the server selected."""
    client.start_scene(make_observations(7, 7))
    for room in [2, 3] * 20:
        client.send_step(make_observations(0, room))
        fields = {"applied_action": {"move": 3 - room}, "demonstration": demonstration}
        client.send_step(make_observations(7, 7), 0, True, info=make_infos(None, fields))


@pytest.mark.slow
@pytest.mark.parametrize("demonstration", [False, True])
def test_applied_action_is_credited_or_imitated(start_server, agent_path, demonstration):
    with start_server() as port, GameClient(port) as client:
        play_overridden_episodes(client, demonstration=demonstration)
    table = verve.load(agent_path).state.learner.table
    assert table.action_counts[2:4].tolist() == [[0, 20], [20, 0]]
    assert (table.demonstration_counts[2:4] > 0).tolist() == [
        [False, demonstration],
        [demonstration, False],
    ]


@pytest.mark.slow
def test_action_outside_the_space_closes_the_connection(start_server, capsys):
    with start_server() as port, GameClient(port) as client:
        client.send_transitions(1)
        infos = make_infos(None, {"applied_action": {"move": 2}})
        assert client.send_request(make_step(make_observations(0, 0), info=infos)) == CLOSE_MESSAGE
    assert "'move' must be a whole number from 0 to 1" in capsys.readouterr().err


@pytest.mark.slow
def test_action_values_are_sent_only_to_bodies_that_ask(start_server, agent_path):
    observations = make_observations(0, 1, 2, 3)
    infos = make_infos(None, None, None, {"action_values": True})
    with start_server() as port, GameClient(port) as client:
        assert client.send_request(TWO_POLICIES) == {"type": "reset"}
        reset_reply = client.send_request({"type": "reset", "obs": observations, "info": infos})
        for _ in range(10):
            stock_reply = client.send_request(make_step(observations, [-1, 0, -1, 1]))
        reply = client.send_request(make_step(observations, [-1, 0, -1, 1], info=infos))
    assert list(stock_reply) == ["type", "action"]
    assert reset_reply["action_values"] == [None, None, None, {"move": [0, 0]}]
    expected = verve.load(agent_path.with_name("npc.dog.xml")).get_action_values(3)
    assert reply["action_values"] == [None, None, None, {"move": [expected[0], expected[1]]}]
    assert max(expected.values()) > 0


@pytest.mark.slow
def test_skill_level_persists_but_not_from_a_rejected_step(start_server, agent_path):
    with start_server() as port, GameClient(port) as client:
        client.send_transitions(1)
        client.send_step(make_observations(0, 0), info=make_infos({"skill_level": 0.5}, None))
        client.send_step(make_observations(0, 0))
        invalid_step = make_step(make_observations(0, 8), info=make_infos({"skill_level": 0}, None))
        assert client.send_request(invalid_step) == CLOSE_MESSAGE
    assert verve.load(agent_path).settings.skill_level == 0.5


@pytest.mark.slow
def test_skill_level_zero_makes_a_frozen_agent_random(start_server, agent_path):
    observations = make_observations(0, 0)
    with start_server() as port, GameClient(port) as client:
        actions = client.start_scene(observations)
        for _ in range(100):
            actions = client.send_step(observations, [action["move"] for action in actions])
    with start_server(learning=False) as port, GameClient(port) as client:
        client.start_scene(observations)
        for skill_level, expected_moves in [(0, {0, 1}), (1, {1})]:
            infos = make_infos({"skill_level": skill_level}, None)
            steps = [client.send_step(observations, info=infos) for _ in range(100)]
            assert {action["move"] for actions in steps for action in actions} == expected_moves
