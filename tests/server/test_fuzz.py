"""Any input from a game is either accepted, or rejected with the server's own ValueError."""

import copy
import json
import socket

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reliability.fuzzing import call_or_reject, configure_fuzzing
from tests.server.client import (
    MOVE_SPACE,
    ROOM_SPACE,
    frame_message,
    make_env_info,
    make_observations,
    make_options,
    make_step,
)
from verve_py.server.connection import Connection, decode_payload
from verve_py.server.policy_handler import PolicyHandler
from verve_py.server.spaces import parse_env_info

JSON_SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.integers(0, 9)
    | st.floats()
    | st.text(max_size=4)
)
JSON_VALUES = st.recursive(
    JSON_SCALARS | st.sampled_from(["box", "discrete", "continuous", "nan", ' "inf" \\']),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["room", "size"]), inner)
    ),
    max_leaves=5,
)
BOX_SPACE = {"rays": {"space": "box", "size": [2, 1], "low": [[0], [0]], "high": 1}}
AIM_SPACE = {"aim": {"action_type": "continuous", "size": 2}}
VALID_ENV_INFO = make_env_info(
    2,
    [BOX_SPACE | ROOM_SPACE, ROOM_SPACE],
    [AIM_SPACE | MOVE_SPACE, MOVE_SPACE],
    agent_policy_names=["a", "b"],
)
TRUNCATION_INFO = {"TimeLimit.truncated": True, "terminal_observation": {"room": 3}}
VALID_STEP = make_step(make_observations(1, 2), [0.5, 1], [False, True], info=[{}, TRUNCATION_INFO])
EXTENSIONS = {
    "applied_action": {"move": 1},
    "demonstration": True,
    "action_values": True,
    "skill_level": 0.5,
}
EXTENDED_STEP = make_step(make_observations(1, 2), info=[{}, {"verve": EXTENSIONS}])


def iterate_entries(value):
    """Yield `(container, key)` for every nested entry of a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iterate_entries(value[key])


@st.composite
def mutate_message(draw, message):
    """Return `message` as the server decodes it, with one entry replaced or deleted."""
    message = copy.deepcopy(message)
    entries = list(iterate_entries(message))
    container, key = entries[draw(st.integers(0, len(entries) - 1))]
    if draw(st.integers(0, 4)):
        container[key] = draw(JSON_VALUES)
    else:
        del container[key]
    return decode_payload(json.dumps(message).encode())


@configure_fuzzing(250)
@given(JSON_VALUES)
def test_decoding_converts_only_unquoted_non_finite_tokens(value):
    strings = {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}
    text = json.dumps([value, float("nan")])
    expected = json.loads(text, parse_constant=strings.get, parse_int=float)
    assert json.loads(json.dumps(decode_payload(text.encode())), parse_int=float) == expected


@configure_fuzzing(250)
@given(st.binary(max_size=12), st.integers(0, 90), st.integers(0, 6))
def test_corrupt_bytes_give_step_message_or_error(inserted, offset, deleted_count):
    data = frame_message(make_step(make_observations(0, 1)))
    server_socket, game_socket = socket.socketpair()
    with server_socket, game_socket:
        game_socket.sendall(data[:offset] + inserted + data[offset + deleted_count :])
        game_socket.shutdown(socket.SHUT_WR)
        message = call_or_reject(Connection(server_socket, 300, lambda: None).receive, "step")
    assert message is None or message["type"] == "step"


@configure_fuzzing(250)
@given(mutate_message(VALID_ENV_INFO))
def test_accepted_env_info_assigns_each_body_to_one_policy(env_info):
    if policies := call_or_reject(parse_env_info, env_info):
        body_indices = [index for policy in policies for index in policy.body_indices]
        assert sorted(body_indices) == list(range(int(env_info["n_agents"])))


@pytest.fixture(scope="module")
def handler(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "npc.xml"
    handler = PolicyHandler(parse_env_info(make_env_info())[0], 2, path, make_options(path))
    handler.handle_reset({"obs": make_observations(0, 0)})
    return handler


@pytest.mark.slow
@pytest.mark.parametrize("valid_step", [VALID_STEP, EXTENDED_STEP], ids=["stock", "extended"])
@configure_fuzzing(250)
@given(data=st.data())
def test_mutated_step_leaves_agent_valid(handler, valid_step, data):
    previous = handler.agent.stats, handler.agent.settings
    if reply := call_or_reject(handler.handle_step, data.draw(mutate_message(valid_step))):
        assert [action["move"] in (0, 1) for action in reply.actions] == [True, True]
    else:
        assert (handler.agent.stats, handler.agent.settings) == previous
    assert np.isfinite([handler.agent.value(room) for room in range(8)]).all()


def test_overflowing_exponent_is_infinity():
    payload = b'{"1e99999": [1e99999, -1e99999, 1.5E+400, 1e100, 1e-99999, 1.0e005]}'
    assert decode_payload(payload) == {"1e99999": ["inf", "-inf", "inf", 1e100, 0, 1e5]}


def test_largest_scene_with_infinite_bounds_is_accepted():
    rays = {"space": "box", "size": [2], "low": -float("inf"), "high": float("inf")}
    text = json.dumps(make_env_info(16_384, [{"rays": rays}] * 16_384, [MOVE_SPACE] * 16_384))
    (policy,) = parse_env_info(decode_payload(text.replace("Infinity", "1e99999").encode()))
    assert policy.observation_space.parts[0].parts[0].spec.high is None
