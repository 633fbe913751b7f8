import array
import math

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verve_py import Continuous, Discrete
from verve_py.inputs.observations import ObservationParser
from verve_py.spaces import offsets
from verve_py.spaces.declarations import parse_sensors

QUICK_SETTINGS = settings(derandomize=True, deadline=None, max_examples=150, database=None)
SENSORS = {"speed": Continuous(-1, 1), "door": Discrete(3)}
ARBITRARY_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=5)
        | st.dictionaries(st.sampled_from(["speed", "door", "z"]), inner, max_size=3)
    ),
    max_leaves=6,
)


def create_parser(sensors):
    return ObservationParser(parse_sensors(sensors))


@QUICK_SETTINGS
@given(st.floats(width=32, allow_nan=False, allow_infinity=False), st.integers(0, 2))
def test_all_observation_types_parse_to_equal_unclipped_values(speed, door):
    pair = [speed, door]
    for obs in (
        pair,
        tuple(pair),
        np.array(pair, np.float32),
        np.array(pair)[:, None],
        array.array("d", pair),
        {"door": door, "speed": speed},
        {"door": np.int8(door), "speed": np.array([speed])},
    ):
        assert list(create_parser(SENSORS).parse(obs)) == pair


def test_one_sensor_accepts_a_scalar_and_no_sensors_accept_empty_input():
    for sensors in (Continuous(), [Continuous()], {"x": Continuous()}):
        for obs in (2, np.float32(2), np.array(2.0), [2], jnp.float32(2), jnp.array([2.0])):
            assert list(create_parser(sensors).parse(obs)) == [2]
    for obs in (None, (), {}, np.zeros(0)):
        assert not create_parser(None).parse(obs)


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        ([math.nan, 0], "'speed' must be a finite number"),
        (np.array([0, math.inf]), "'door' must be a whole number from 0 to 2, got inf"),
        ([1e39, 0], "'speed' must be a finite number"),
        ([10**400, 0], "'speed' must be a finite number"),
        (["1", 0], "'speed' must be a finite number"),
        ([0, 3], "'door' must be a whole number from 0 to 2"),
        ([0, -1], "'door' must be a whole number"),
        ([0, 0.5], "'door' must be a whole number"),
        ([0, "open"], "'door' must be a whole number from 0 to 2, got 'open'"),
        ([0], "must hold 2 values"),
        (None, "must hold 2 values"),
        (np.zeros((2, 2)), "'speed' must be a finite number"),
        ({"speed": 0, "dor": 0}, "lacks the sensor 'door' and has the unknown sensor 'dor'"),
    ],
)
def test_invalid_observation_error_names_the_sensor(obs, message):
    with pytest.raises(ValueError, match=message):
        create_parser(SENSORS).parse(obs)


def test_sensor_with_value_names_accepts_a_name_or_an_index():
    parser = create_parser({"speed": Continuous(), "door": ["open", "shut"]})
    for door in ("shut", np.str_("shut"), 1):
        assert parser.parse({"speed": 3, "door": door}) == parser.parse([3, door]) == [3, 1]
    for door in ("ajar", 2, ["open", "shut"]):
        with pytest.raises(ValueError, match=r"'door' must be one of \['open', 'shut'\]"):
            parser.parse({"speed": 3, "door": door})


@QUICK_SETTINGS
@given(ARBITRARY_VALUES)
def test_arbitrary_observation_is_valid_or_raises_value_error(obs):
    try:
        speed, door = create_parser(SENSORS).parse(obs)
    except ValueError:
        return
    assert np.isfinite(np.float32(speed))
    assert door in (0, 1, 2)


@pytest.mark.parametrize(
    ("spec", "first_value", "offset"),
    [
        (Continuous(), 3.0, 0),
        (Continuous(), -1e7, -1e7),
        (Continuous(), 1e30, 0),  # An outlier.
        (Continuous(-1e12, 1e12), 1e7, 1e7),  # A range far too wide.
        (Continuous(0, 1e6), 9e5, 0),  # A plausible range, which the step relies on.
        (Continuous(0, 1), 1e7, 0),
        (Continuous(10, 20), 15, 0),
        (Continuous(1e7, 1e7 + 1), 0, 1e7),
        (Continuous(-1001, -1000), 0, -1000),
        (Continuous(low=1e7), 2e7, 1e7),
    ],
)
def test_offset_depends_on_the_range_and_the_first_value(spec, first_value, offset):
    assert create_parser(spec).parse(first_value, learning=True)[0] == first_value - offset


def test_only_the_first_learning_step_sets_an_offset():
    parser = create_parser(Continuous())
    assert parser.parse(1e7)[0] == 1e7
    assert parser.parse(1.0, learning=True)[0] == 1.0
    assert parser.parse(1e7, learning=True)[0] == 1e7


def test_offset_is_discarded_only_while_provisional():
    outlier_parser, drifting_parser = create_parser(Continuous()), create_parser(Continuous())
    outlier_parser.parse(1e9, learning=True)
    assert outlier_parser.parse(0.25, learning=True)[0] == 0.25
    for step in range(offsets.PROVISIONAL_STEPS):
        drifting_parser.parse(1e5 - step, learning=True)
    assert drifting_parser.parse(0.0, learning=True)[0] == -1e5


def test_constant_sentinel_never_becomes_the_final_offset():
    parser = create_parser(Continuous())
    for _ in range(10 * offsets.PROVISIONAL_STEPS):
        parser.parse(1e9, learning=True)
    assert parser.parse(0.25, learning=True)[0] == 0.25
