import math

import gymnasium
import numpy as np
import pytest

from verve_py import Continuous, Discrete
from verve_py.spaces import declarations
from verve_py.spaces.tree import iter_labelled_scalars


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"low": 1, "high": 1}, "low must be below high"),
        ({"low": math.nan}, "low must be a number"),
        ({"high": "2"}, "high must be a number"),
        ({"low": math.inf}, "low must be a number"),
        ({"low": 0, "circular": True}, "both low and high"),
        ({"circular": "yes"}, "circular"),
        ({"resolution": 0}, "resolution"),
        ({"resolution": 2.5}, "resolution"),
    ],
)
def test_invalid_range_error_names_the_field(fields, message):
    with pytest.raises(ValueError, match=message):
        Continuous(**fields)


@pytest.mark.parametrize("size", [0, -1, 2.0, "3", True, 2**24 + 1])
def test_invalid_size_is_rejected(size):
    with pytest.raises(ValueError, match="size must be a whole number"):
        Discrete(size)


def test_equivalent_specs_are_equal():
    assert Continuous(-math.inf, np.finfo(np.float32).max) == Continuous()
    assert repr(Continuous(np.float32(0), 1)) == "Continuous(low=0.0, high=1.0)"
    assert type(Discrete(np.int64(3)).size) is int


def test_labels_follow_the_declared_order():
    space = declarations.parse_sensors({"z": Discrete(2), "a": [Continuous(), {"x": Continuous()}]})
    assert [label for label, _ in iter_labelled_scalars(space)] == [
        "z",
        "a[0]",
        "a[1].x",
    ]


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (0, "size must be"),
        (True, "size must be"),
        ([], "at least one action"),
        (["a", "a"], "'a' is used 2 times"),
        (["a", 1], "must be text"),
        ([-1, 0, 1], "list of numbers"),
        ("left", "actions must be"),
        ({"steer": Continuous(0)}, "'steer' needs a finite low and high"),
        ({"far": Continuous(1e9, 1e9 + 1)}, "'far' has a range too narrow"),
        ({"fire": 2.0}, r"actions\['fire'\] must be"),
        ({"a\0": 2}, "XML cannot store"),
        ({"a.b": 2, "a": {"b": 2}}, "'a.b' is used 2 times"),
        ([Discrete(2)] * 257, "limit is 256"),
        (2**16 + 1, "limit is 65,536"),
    ],
)
def test_invalid_actions_error_names_the_cause(actions, message):
    with pytest.raises(ValueError, match=message):
        declarations.parse_actions(actions)


def test_invalid_sensors_error_names_the_cause():
    with pytest.raises(ValueError, match=r"sensors\['speed'\] must be Continuous"):
        declarations.parse_sensors({"speed": 0})
    for names_or_range in (["speed", "door"], {"speed": (0, 100)}):
        with pytest.raises(ValueError, match=r'such as \{"health": Continuous'):
            declarations.parse_sensors(names_or_range)
    with pytest.raises(ValueError, match="from_spaces"):
        declarations.parse_sensors(gymnasium.spaces.Discrete(2))
    recursive_list = []
    recursive_list.append(recursive_list)
    with pytest.raises(ValueError, match="nesting"):
        declarations.parse_sensors(recursive_list)


@pytest.mark.parametrize(
    "declaration",
    [[Continuous()] * 10**6, [[Continuous()] * 1000] * 1000, [[[[[]] * 1000] * 1000] * 1000]],
    ids=["flat", "nested", "empty lists"],
)
def test_oversized_declaration_is_rejected_before_parsing(declaration, monkeypatch):
    monkeypatch.setattr(declarations, "_parse_space", None)
    with pytest.raises(ValueError, match="Too many sensors"):
        declarations.parse_sensors(declaration)
    with pytest.raises(ValueError, match="Too many action heads"):
        declarations.parse_actions(declaration)
