"""Every form of an entity list flattens to its slots and its count."""

import re

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from verve_py import Continuous, Discrete, Entities
from verve_py.inputs.batches import BatchParser
from verve_py.inputs.masks import MaskParser
from verve_py.inputs.observations import ObservationParser
from verve_py.spaces.declarations import parse_actions, parse_sensors
from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space

FIELDS = {"dx": Continuous(), "kind": ["orc", "elf"]}
PARSER = ObservationParser(parse_sensors({"foes": Entities(FIELDS, 3), "ammo": Continuous()}))
BOX, KIND = spaces.Box(-1, 1, (2,)), spaces.Discrete(3, start=1)


@pytest.mark.parametrize(
    "foes",
    [
        [{"dx": 2.5, "kind": 1}, {"kind": "orc", "dx": -1}],
        ((2.5, "elf"), [-1, 0]),
        np.array([[2.5, 1], [-1, 0]], np.float32),
        [np.array([2.5, 1]), {"dx": np.array([-1.0]), "kind": np.int8(0)}],
        {"kind": ["elf", "orc"], "dx": np.array([2.5, -1])},
        {7: (2.5, 1), 9: (-1, 0)}.values(),
    ],
)
def test_every_form_gives_the_same_values(foes):
    assert list(PARSER.parse({"foes": foes, "ammo": 9})) == [2.5, 1, -1, 0, 0, 0, 2, 9]


@pytest.mark.parametrize("foes", [[], (), np.zeros(0), np.zeros((0, 2)), {"dx": [], "kind": []}])
def test_empty_list_has_count_zero(foes):
    assert list(PARSER.parse({"foes": foes, "ammo": 9})) == [0] * 7 + [9]


@pytest.mark.parametrize(
    ("foes", "message"),
    [
        ([(0, 0)] * 4, "Sensor 'foes' has 4 entities, which exceeds max_count=3"),
        ([(0, 0), (np.nan, 0)], "Sensor 'foes[1].dx' must be a finite number"),
        ([(0, 2)], "Sensor 'foes[0].kind' must be one of ['orc', 'elf']"),
        ([{"dx": 0}], "Sensor 'foes[0]' lacks the sensor 'kind'"),
        ([(0,), (0, 0, 0)], "Sensor 'foes[0]' must hold 2 values"),
        ({"dx": 0, "kind": 0}, "must be a list of entities"),
        ({"dx": [0, 1], "kind": [0]}, "a column of equal length"),
        (None, "must be a list of entities"),
        ("ab", "must be a list of entities"),
    ],
)
def test_invalid_list_is_rejected(foes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        PARSER.parse({"foes": foes, "ammo": 9})


@pytest.mark.parametrize("convert", [list, np.array])
def test_one_scalar_too_many_is_not_read_as_slots_and_a_count(convert):
    parser = ObservationParser(parse_sensors(Entities(Discrete(3), 2)))
    assert list(parser.parse(convert([2, 1]))) == [2, 1, 2]
    with pytest.raises(ValueError, match="obs has 3 entities"):
        parser.parse(convert([2, 1, 1]))


def test_large_first_values_become_offsets_only_where_nothing_is_compared():
    sensors = {"time": Continuous(), "x": Continuous(), "foes": Entities({"x": Continuous()}, 2)}
    parser = ObservationParser(parse_sensors(sensors))
    values = parser.parse({"time": 1e9, "x": 5e4, "foes": [[6e4], [7e4]]}, learning=True)
    assert values == [0, 5e4, 6e4, 7e4, 2]


@pytest.mark.parametrize("stack", [False, True])
@pytest.mark.parametrize(
    "entity",
    [
        BOX,
        KIND,
        spaces.Box(0, 1, (2, 2)),
        spaces.Tuple([BOX, KIND]),
        spaces.Dict(a=spaces.Tuple([KIND, KIND]), b=BOX),
    ],
)
def test_gymnasium_sequence_flattens_alone_and_in_a_vector_batch(entity, stack):
    space = spaces.Dict(foes=spaces.Sequence(entity, stack=stack), own=BOX, seed=0)
    parser = ObservationParser(convert_gymnasium_space(space, is_action=False, max_count=3))
    observations, expected = [], []
    for count in range(4):
        entities = tuple(entity.sample() for _ in range(count))
        rows = [value for each in entities for value in list_numbers(each)]
        if stack:
            empty = create_empty_array(entity, count)
            entities = concatenate(entity, entities, empty) if count else empty
        observations.append({"foes": entities, "own": BOX.sample()})
        expected.append(list(parser.parse_raw(observations[-1])))
        assert expected[-1][: len(rows)] == rows
        assert expected[-1][-3] == count
    batch = concatenate(space, observations, create_empty_array(space, 4))
    assert len(batch_space(space, 4)["foes"]) == len(batch["foes"])
    batch_parser = BatchParser(4, parser, MaskParser(parse_actions(2)))
    for each in (batch, observations):
        assert batch_parser.parse_observations("obs", each, np.ones(4, bool)).tolist() == expected


def list_numbers(value):
    if isinstance(value, dict | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return [number for part in parts for number in list_numbers(part)]
    return np.ravel(value).tolist()
