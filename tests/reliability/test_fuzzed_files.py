"""A mutated file either raises a validation error or loads as something usable."""

import copy
import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

import verve_py as verve
from tests.reliability.fuzzing import (
    assert_resource_limits,
    call_or_reject,
    configure_fuzzing,
    get_extreme_values,
)
from tests.reliability.kinds import Game, create_agent, parametrize_kinds, unwrap_crowd
from tests.runtime.toy import ToyAgent
from verve_py import AgentFileError, Continuous, Discrete
from verve_py.spaces.tree import ArraySpace, CompositeSpace, ScalarSpace, iter_labelled_scalars
from verve_py.storage.reader import read
from verve_py.storage.writer import write_agent
from verve_py.tabular import MDP, GridMap
from verve_tasks import Maze, MazeError

ATTRIBUTE_VALUES = st.sampled_from(
    [
        *("0", "1", "2", "3", "-1", "-3", "+2", " 2 ", "0.5", "1,5", "300", "1e-50", "1e9", "1e29"),
        *("1e39", "16777217", "4294967295", "9" * 30, "9" * 5000, "NaN", "INF", "-INF", "1_0", "٣"),
        *("", " ", "0 3", "2 1", "1 " * 32, "true", "False", "None", "left", "a", "x" * 1001),
        *("bool", "uint8", "int64", "float16", "float64"),
    ]
)
ATTRIBUTES = ["name", "low", "high", "circular", "resolution", "origin", "repeat", "start", "size"]
TAGS = ["continuous", "discrete", "box", "dict", "tuple", "option", "scalar", "array", "bodies"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzed") / "file"


@pytest.fixture(scope="module")
def document(path):
    """The XML root of a saved agent with every type of space."""
    sensors = (
        ScalarSpace(Continuous(-3, 3, True, 8), "angle"),
        CompositeSpace((ScalarSpace(Discrete(3), start=1), ScalarSpace(Continuous())), name="pair"),
        ArraySpace((ScalarSpace(Continuous(0, 9)),) * 2, (2, 1), "float32", "rays"),
    )
    heads = (
        ScalarSpace(Discrete(2), "z", value_names=("left", "right")),
        ArraySpace((ScalarSpace(Continuous(-1, 1)), ScalarSpace(Discrete(3))), (2,), "int16", "a"),
    )
    ToyAgent(
        CompositeSpace(sensors, is_dict=True), CompositeSpace(heads, is_dict=True), rows=5
    ).save(path)
    return etree.parse(path).getroot()


@st.composite
def mutate_document(draw, document):
    """Remove, duplicate or rename one element, or delete or set one attribute."""
    document = copy.deepcopy(document)
    xpath = draw(st.sampled_from([".", ".//*", "settings/*", "sensors//*", "actions//*"]))
    element = draw(st.sampled_from(document.findall(xpath)))
    parent, mutation = element.getparent(), draw(st.integers(0, 9))
    if mutation == 0 and parent is not None:
        parent.remove(element)
    elif mutation == 1 and parent is not None:
        parent.append(copy.deepcopy(element))
    elif mutation == 2:
        element.tag = draw(st.sampled_from(TAGS))
    elif mutation == 3 and element.attrib:
        del element.attrib[draw(st.sampled_from(element.keys()))]
    else:
        names = element.keys() if mutation > 5 else []
        element.set(draw(st.sampled_from(names or ATTRIBUTES)), draw(ATTRIBUTE_VALUES))
    return etree.tostring(document)


@pytest.mark.slow
@configure_fuzzing(80)
@given(data=st.data())
def test_mutated_description_is_rejected_or_round_trips(document, path, data):
    path.write_bytes(data.draw(mutate_document(document)))
    if agent := call_or_reject(ToyAgent.load, path, error_type=AgentFileError):
        obs = [item.start for _, item in iter_labelled_scalars(agent.description.sensors)]
        for _ in range(8):
            agent.update(obs, 1.0)
        agent.save(path)
        assert ToyAgent.load(path).description == agent.description


@functools.cache
def save_trained_agent(kind, directory):
    """Return (the saved file's path, the names of the agent's traced hyperparameters)."""
    agent, path = create_agent(kind), directory / f"{kind}.xml"
    Game(agent).run_steps(agent, 55)
    agent.save(path)
    return path, unwrap_crowd(agent).settings.rates()._fields


def assert_agent_runs(agent):
    with assert_resource_limits():
        game = Game(agent)
        game.run_steps(agent, 6)
        agent.act(game.generate_observation(0)[1])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["curious", "revising", "rainbow", "sarsa"])
@configure_fuzzing(8)
@given(data=st.data())
def test_mutated_hyperparameter_is_rejected_or_runs(kind, path, data):
    source_path, names = save_trained_agent(kind, path.parent)
    document, name = etree.parse(source_path), data.draw(st.sampled_from(names))
    document.find(f"settings/*[@name='{name}']").set("value", data.draw(ATTRIBUTE_VALUES))
    document.write(path)
    if agent := call_or_reject(verve.load, path, error_type=AgentFileError):
        assert_agent_runs(agent)
        agent.save(path)


@pytest.mark.slow
@parametrize_kinds
@configure_fuzzing(6)
@given(data=st.data())
def test_mutated_state_is_rejected_or_runs(kind, path, data):
    saved = read(save_trained_agent(kind, path.parent)[0])
    state_arrays, slot_arrays = (
        {name: array.read() for name, array in section.items()}
        for section in (saved.arrays, saved.bodies)
    )
    arrays = state_arrays | slot_arrays
    array = arrays[data.draw(st.sampled_from([name for name in arrays if arrays[name].size]))]
    index = data.draw(st.sampled_from([slice(None), 0, min(array.size, 5) - 1]))
    array.flat[index] = data.draw(st.sampled_from(get_extreme_values(array.dtype)))
    write_agent(path, saved.description, state_arrays, slot_arrays)
    if agent := call_or_reject(verve.load, path, error_type=AgentFileError):
        assert_agent_runs(agent)


def mutate_text(*texts):
    """Return a strategy that replaces up to 5 bytes of one of `texts` with up to 4 tokens."""
    tokens = st.sampled_from([*"SGRpeO*#.|-+/ \t\r\n\f\0\ufeff09ß", "rows ", "9" * 5000, "." * 600])
    insertions = st.lists(tokens.map(str.encode) | st.binary(max_size=1), max_size=4).map(b"".join)

    def replace_bytes(text, offset, deleted_count, insertion):
        start = offset % len(text)
        return text[:start] + insertion + text[start + deleted_count :]

    return st.builds(
        replace_bytes, st.sampled_from(texts), st.integers(0, 60), st.integers(0, 5), insertions
    )


@configure_fuzzing(150)
@given(mutate_text(b"***R\n*O*p\nS***\n", b"..G / .#p"))
def test_mutated_map_is_rejected_or_has_valid_probabilities(path, content):
    path.write_bytes(content)
    if grid := call_or_reject(GridMap.read, path):
        mdp = MDP.from_map(grid)
        np.testing.assert_allclose(
            mdp.transitions.sum(axis=1) + mdp.termination_probabilities.ravel(), 1
        )


@configure_fuzzing(150)
@given(mutate_text(b"S.#G\n#.#.\n....\n", b"rows 2\ncolumns 3\n\nS   e | G\n-\ne   e   e\n"))
def test_mutated_maze_is_rejected_or_solvable(path, content):
    path.write_bytes(content)
    if maze := call_or_reject(Maze.from_file, path, error_type=MazeError):
        assert maze.optimum >= 1


def test_many_schema_errors_are_rejected_within_resource_limits(path):
    invalid_lines = b"<setting/>\n" * 60_000
    path.write_bytes(
        b'<verve format="1" kind="a" learning="1"><settings>%s</settings></verve>' % invalid_lines
    )
    expected_message = "attribute 'name' is required"
    with assert_resource_limits(), pytest.raises(AgentFileError, match=expected_message):
        verve.load(path)


@pytest.mark.parametrize("read_file", [GridMap.read, Maze.from_file, verve.load])
@pytest.mark.parametrize("filler", [b"\0", b"*" * 999 + b"\n"], ids=["zeros", "rows"])
def test_oversized_file_is_rejected_within_resource_limits(path, read_file, filler):
    with path.open("wb") as file:
        file.write(filler * 30_000)
        file.truncate(2**31 + 1)  # A sparse file, so the rest uses no disk space.
    assert call_or_reject(read_file, path) is None
    path.unlink()
