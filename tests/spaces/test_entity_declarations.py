"""Declaring entity lists, inferring their positions, and storing them as XML."""

import re

import pytest
from gymnasium import spaces

import verve_py as verve
from verve_py import Continuous, Discrete, Entities
from verve_py.agent.space_change.matching import match_spaces
from verve_py.inputs.observations import ObservationParser
from verve_py.runtime.definition import AgentDefinition
from verve_py.spaces.declarations import parse_actions, parse_sensors
from verve_py.spaces.entity_position import infer_position
from verve_py.spaces.entity_summary import MAX_OPTIONAL_OUTPUTS, list_summary_sensors
from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space
from verve_py.spaces.tree import iter_labelled_scalars
from verve_py.storage.reader import read
from verve_py.storage.record import AgentDescription
from verve_py.storage.writer import write_agent

ANY, SIGNED, PIXELS, UNIT = Continuous(), Continuous(-1, 1), Continuous(0, 640), Continuous(0, 1)
NONE = (None, None)


def declare_numbers(names):
    return dict.fromkeys(names.split(), ANY)


def list_labels(sensors):
    return [sensor.label for sensor in list_summary_sensors(parse_sensors(sensors))]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (declare_numbers("health vx vy dx dy"), ("dx", "dy")),
        (declare_numbers("x y dx dy"), ("x", "y")),
        (declare_numbers("size_x posX posY"), ("posX", "posY")),
        ({"velocity": [ANY] * 2, "position": [ANY] * 2}, ("position[0]", "position[1]")),
        (declare_numbers("value distance"), ("distance",)),
        ({"row": Discrete(9), "col": Discrete(9), "kind": Discrete(2)}, ("row", "col")),
        ([SIGNED] * 4, ("[0]", "[1]")),
        ([UNIT, SIGNED, SIGNED], ("[1]", "[2]")),
        (Discrete(13), ()),
    ],
)
def test_position_fields_are_inferred(fields, expected):
    assert infer_position(Entities(fields), {}).fields == expected


@pytest.mark.parametrize(
    ("fields", "sensors", "expected"),
    [
        (declare_numbers("dx dy"), declare_numbers("x y"), [NONE]),
        (declare_numbers("x y"), declare_numbers("goal_x goal_y x y"), [("x", "y"), NONE]),
        ({"x": PIXELS, "y": PIXELS}, {"player": [ANY] * 2}, [("player[0]", "player[1]")]),
        ({"x": PIXELS, "y": PIXELS}, {"paddle_x": PIXELS}, [("paddle_x", None)]),
        ([PIXELS] * 2, [UNIT, PIXELS, PIXELS], [("obs[1]", "obs[2]")]),
        ([SIGNED] * 2, [SIGNED] * 2, [NONE, ("obs[0]", "obs[1]")]),
        ({"health": UNIT, "armor": UNIT}, {"ammo": UNIT, "fuel": UNIT}, [NONE]),
    ],
)
def test_observer_sensors_are_inferred(fields, sensors, expected):
    scalars = dict(iter_labelled_scalars(parse_sensors(sensors)))
    assert list(infer_position(Entities(fields), scalars).references) == expected


def test_summary_layout_is_stable():
    """Saved weights depend on this order, so a change needs a new file format."""
    fields = {"dx": ANY, "health": UNIT, "vx": ANY, "kind": ["orc", "elf"]}
    columns = ["direction(dx)", "sqrt(distance)", "health", "vx"]
    expected = []
    for kind in ("kind=orc", "kind=elf"):
        expected.append(f"{kind}.log1p(count)")
        expected += [f"{kind}.nearest[{rank}].{column}" for rank in (0, 1) for column in columns]
    expected += ["mean.direction(dx)", "mean.health", "mean.vx"]
    expected += [f"{end}(health).{each}" for end in ("min", "max") for each in [*columns, "kind"]]
    for max_count in (2, 256):
        labels = list_labels({"foes": Entities(fields, max_count), "ammo": ANY})
        assert labels == ["ammo", *(f"foes.{label}" for label in expected)]


def test_many_fields_add_a_bounded_number_of_extremes():
    labels = list_labels(Entities([ANY] * 12))
    assert (
        0
        < sum(label.startswith(("obs.min", "obs.max")) for label in labels)
        <= MAX_OPTIONAL_OUTPUTS
    )


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Entities({}), "at least one field"),
        (lambda: Entities(ANY, 0), "max_count must be a whole number from 1 to 256, got 0"),
        (lambda: Entities(ANY, 257), "max_count must be a whole number from 1 to 256, got 257"),
        (lambda: Entities(ANY, 4, nearest_count=5), "nearest_count must be"),
        (lambda: Entities([ANY] * 65), "Too many fields in one entity"),
        (lambda: Entities({"x": 3.5}), "fields['x'] must be Continuous()"),
        (lambda: Entities({"items": Entities(ANY)}), "cannot hold another entity list"),
        (lambda: Entities({"x": ANY}, position="y"), "position names 'y'"),
        (lambda: Entities({"x": ANY}, position=[1.5]), "position must be a list of names"),
        (lambda: Entities({"x": ANY}, relative_to="x"), "one sensor for each field in position"),
        (
            lambda: verve.Agent(Entities({"x": ANY}, position="x", relative_to="own_x"), 2),
            "relative_to names 'own_x'",
        ),
        (lambda: parse_actions({"targets": Entities(ANY)}), "can only be a sensor"),
    ],
)
def test_invalid_declaration_is_rejected(declare, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        declare()


@pytest.mark.parametrize("kind", sorted(set(verve.KINDS) - {"agent"}))
def test_other_kinds_of_agent_reject_entities(kind):
    with pytest.raises(ValueError, match=r"entity list.*needs a verve\.Agent"):
        getattr(verve, verve.KINDS[kind])({"cards": Entities(Discrete(3))}, 2)


def test_sequence_is_rejected_as_an_action_space():
    with pytest.raises(ValueError, match="Sequence in an observation"):
        convert_gymnasium_space(spaces.Sequence(spaces.Discrete(2)), is_action=True)


def test_changed_spaces_match_summary_values_by_label():
    old, new = (
        AgentDefinition("agent", verve.Agent.learner, sensors, 2, verve.Settings())
        for sensors in (
            {"foes": Entities({"dx": ANY}, 4), "ammo": ANY},
            {"fuel": ANY, "ammo": ANY, "foes": Entities({"health": UNIT, "dx": ANY}, 9)},
        )
    )
    matches = match_spaces(old, new).sensors
    assert [new.summary_sensors[each.new_index].label for each in matches] == [
        sensor.label for sensor in old.summary_sensors
    ]


STORED_SPACES = [
    parse_sensors(
        {
            "own": Continuous(1e6, 1e6 + 5),
            "foes": Entities(
                {"<x>": Continuous(1e6, 1e6 + 9), "kind": ["orc", "elf"]},
                5,
                position="<x>",
                relative_to="own",
                nearest_count=4,
            ),
            "time": Continuous(2e6, 2e6 + 1),
        }
    ),
    parse_sensors([Entities([ANY] * 2, position=[1], relative_to=()), Entities(ANY, position=())]),
    convert_gymnasium_space(spaces.Sequence(spaces.Box(0, 1, (3,)), stack=True), is_action=False),
]


def write_description(path, space):
    offsets = ObservationParser(space).offsets
    description = AgentDescription("agent", {}, space, parse_actions(2), offsets, learning=True)
    write_agent(path, description, {}, {})
    return description


@pytest.mark.parametrize("space", STORED_SPACES)
def test_xml_preserves_entity_lists(space, tmp_path):
    expected = write_description(tmp_path / "npc.xml", space)
    assert read(tmp_path / "npc.xml").description == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('max_count="64"', 'max_count="9999999999"', "max_count must be"),
        ('repeat="3"', 'repeat="3" origin="5"', "Remove origin=5.0"),
        ("</box>", '</box><position><sensor name="z"/></position>', "position names 'z'"),
    ],
)
def test_invalid_xml_is_rejected(old, new, message, tmp_path):
    write_description(path := tmp_path / "npc.xml", STORED_SPACES[-1])
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(verve.AgentFileError, match=message):
        read(path)
