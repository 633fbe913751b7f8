import base64
import dataclasses
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import verve_py
from tests.runtime.toy import ToyAgent
from verve_py import AgentFileError, Continuous, Discrete
from verve_py.storage import arrays, record, upgrades
from verve_py.storage.arrays import StoredArray

SENSORS = {"speed": Continuous(), "angle": Continuous(-3, 3, True, 8), "door": Discrete(3)}
HEADS = {"z": ["left", "right"], "a": Continuous(-1, 1), "m": 3}
QUICK_SETTINGS = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def run_steps(agent):
    return [agent.update([1e7 + step / 7, 0.1, step % 3], step / 3) for step in range(20)]


def create_trained_agent():
    agent = ToyAgent(SENSORS, HEADS, seed=0, style="adam", step_size=0.3)
    run_steps(agent)
    return agent


@pytest.fixture(scope="module")
def saved_xml(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "a.xml"
    create_trained_agent().save(path)
    return path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def load_xml(tmp_path_factory):
    path = tmp_path_factory.mktemp("edited") / "a.xml"

    def load_content(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ToyAgent.load(path)

    return load_content


def test_loaded_agent_saves_equal_bytes_and_continues_identically(tmp_path):
    agent, first, second = create_trained_agent(), tmp_path / "1.xml", tmp_path / "2.xml"
    for generation in range(3):
        agent.learning = generation != 1
        agent.save(first)
        loaded = ToyAgent.load(str(first))
        loaded.save(second)
        assert first.read_bytes() == second.read_bytes()
        assert run_steps(loaded) == run_steps(agent)
        jax.tree.map(np.testing.assert_array_equal, loaded.state, agent.state)
        agent = loaded


@pytest.mark.slow
def test_a_new_process_describes_the_file_without_jax_and_continues_bit_for_bit(tmp_path):
    agent, path = create_trained_agent(), tmp_path / "a.xml"
    agent.save(path)
    script = """if True:
        import sys
        from verve_py.storage.reader import read
        saved = read(sys.argv[1])
        assert saved.stats["step_count"] == 20
        assert list(saved.description.action_specs) == list("zam")
        assert "jax" not in sys.modules
        from tests.runtime.toy import ToyAgent
        agent = ToyAgent.from_saved(saved)
        agent.update([1e7 + 0.1, 0, 0], 1)
        agent.save(sys.argv[1])
    """
    subprocess.run([sys.executable, "-c", script, path], cwd=Path(__file__).parents[2], check=True)
    agent.update([1e7 + 0.1, 0, 0], 1)
    agent.save(tmp_path / "b.xml")
    assert path.read_bytes() == (tmp_path / "b.xml").read_bytes()


def test_load_selects_the_class_by_kind(tmp_path, monkeypatch):
    create_trained_agent().save(tmp_path / "a.xml")
    with pytest.raises(AgentFileError, match="kind is 'toy'"):
        verve_py.load(tmp_path / "a.xml")
    monkeypatch.setitem(verve_py.KINDS, "toy", "ToyAgent")
    monkeypatch.setattr(verve_py, "_import_public_name", {"ToyAgent": ToyAgent}.get)
    assert verve_py.load(tmp_path / "a.xml").stats.step_count == 20


@settings(QUICK_SETTINGS, max_examples=30)
@given(st.text(st.sampled_from("<>&\"' \t\r\n]-%;é雪\U0001f600\x85"), min_size=1))
def test_names_are_escaped_in_xml(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "names.xml"
    ToyAgent({name: Discrete(2)}, {name: [name]}).save(path)
    assert ToyAgent.load(path).update({name: 1}) == {name: name}


def test_thousands_of_value_names_round_trip(tmp_path):
    agent = ToyAgent({"room": [f"no. {number}" for number in range(6000)]}, 2)
    agent.save(tmp_path / "a.xml")
    assert ToyAgent.load(tmp_path / "a.xml").description == agent.description


def test_hand_edits_take_effect(saved_xml, load_xml):
    edited = saved_xml.replace('"speed"', '"pace"').replace('"left"', '"port"')
    edited = edited.replace('size" value="0.3"', 'size" value=" 1 "').replace('"adam"', '"Adam"')
    edited = edited.replace('<setting name="verbose" value="false"/>', "<!-- default -->")
    agent = load_xml(b"\xef\xbb\xbf" + edited.replace("\n", "\r\n").encode())
    assert (agent.settings.step_size, agent.settings.verbose) == (1, False)
    assert agent.act({"pace": 0, "angle": 0, "door": 0})["z"] == "port"


def format_table_data(raw_bytes):
    return rf"\1{base64.b64encode(zlib.compress(raw_bytes)).decode()}"


TABLE_DATA_PATTERN = r'(name="table".*\s*<data>)[^<]*'


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r"(?s).*", "", "not XML"),
        (r"(?s)<state>.*", "", "truncated"),
        (r"(?s).*", "<html/>", "not an agent file"),
        ('format="2"', 'format="3" new="x"', "version 3, newer"),
        ('format="2"', 'format="0"', "format must be a version"),
        ('kind="toy"', 'kind="other"', "kind 'other'"),
        ("<verve ", '<!DOCTYPE verve [<!ENTITY e SYSTEM "absent.txt">]><verve ', "DOCTYPE"),
        ("<settings>", "<settings><extra/>", "Line 3.*extra"),
        ('"step_size"', '"stepsize"', "Did you mean 'step_size'"),
        ('"step_size"', '"rows"', "Duplicate"),
        ('value="0.3"', 'value="7"', "step_size must be from 0 to 1"),
        ('value="0.3"', 'value="0,3"', "'step_size' must be of type float"),
        ('value="adam"', 'value="sgd"', "one of plain, adam"),
        ('value="adam"', 'value="plain"', "holds 'optimiser.0.count'"),
        ('value="5000"', 'value="9"', r"'table' is float32\[5000\], but .* need float32\[9\]"),
        ('<discrete name="door" size="3"/>', "", "'frame.observation' is"),
        ('"door"', '"speed"', "'speed' is used 2 times"),
        ('low="-3.0"', 'low="4"', r"Line \d+: low must be below high"),
        ('origin="[^"]*"', 'origin="NaN"', "origin must lie within"),
        ('<option name="left"/>', "", "1 option names do not match"),
        ('size="3"', 'size="3" start="0.5"', "start must be a whole number"),
        (
            '<continuous name="a".*',
            '<box name="a" type="uint8" shape="1"><continuous low="-1" high="1"/></box>',
            "exceeds what its type uint8 holds",
        ),
        ('size="3"', 'size="3" repeat="2"', "only inside a <box>"),
        ("<dict>", '<dict><box name="b" type="int8" shape="0 4000000000"/>', "one axis"),
        ("<dict>", "<dict>" + "<tuple>" * 20 + "</tuple>" * 20, "nesting"),
        ('<scalar name="key".*', "", "lacks 'key'"),
        ('(name="row".*value=)"20"', r'\1"-1"', "outside the table"),
        ('(name="row".*value=)"20"', r'\1"99999999999"', "'row' is damaged"),
        ('(name="stats.reward_sum".*value=)".*"', r'\1"nan"', "'stats.reward_sum' .* not finite"),
        ('shape="5000"', 'shape="4000000000 4000000000"', "Too many bytes of state"),
        (
            TABLE_DATA_PATTERN,
            format_table_data(np.full(5000, np.inf, "<f4").tobytes()),
            "'table' .* not finite",
        ),
        (TABLE_DATA_PATTERN, format_table_data(bytes(10**6)), "longer than its shape"),
        (TABLE_DATA_PATTERN, format_table_data(bytes(8)), "shorter than its shape"),
        (TABLE_DATA_PATTERN, r"\1AAAA", "'table' is damaged"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_file_error_names_the_cause(saved_xml, load_xml, pattern, replacement, message):
    edited, count = re.subn(pattern, replacement, saved_xml, count=1)
    assert count == 1
    with pytest.raises(AgentFileError, match=rf"a\.xml: .*{message}"):
        load_xml(edited)


@pytest.mark.parametrize("quantity", record.LIMITS)
def test_size_limits_apply_to_loading_and_saving(
    saved_xml, load_xml, tmp_path, monkeypatch, quantity
):
    monkeypatch.setitem(record.LIMITS, quantity, 10)
    with pytest.raises(AgentFileError, match=f"Too many {quantity}: the limit is 10"):
        load_xml(saved_xml)
    with pytest.raises(AgentFileError, match=f"Too many {quantity}: the limit is 10"):
        create_trained_agent().save(tmp_path / "a.xml")
    assert not any(tmp_path.iterdir())


def test_older_file_gets_each_later_upgrade_in_order(saved_xml, load_xml, tmp_path, monkeypatch):
    def rename_cursor(saved):
        arrays = dict(saved.arrays)
        arrays["row"] = StoredArray.from_array("row", arrays.pop("cursor").read())
        return dataclasses.replace(saved, arrays=arrays)

    def count_rows_from_one(saved):
        row = StoredArray.from_array("row", saved.arrays["row"].read() + 1)
        return dataclasses.replace(saved, arrays=saved.arrays | {"row": row})

    monkeypatch.setattr(upgrades, "STEPS", [rename_cursor, count_rows_from_one])
    oldest = saved_xml.replace('format="2"', 'format="1"').replace('"row"', '"cursor"')
    assert load_xml(oldest).state.row == 21
    agent = load_xml(saved_xml)
    assert agent.state.row == 21
    agent.save(tmp_path / "a.xml")
    assert 'format="3"' in (tmp_path / "a.xml").read_text()
    assert ToyAgent.load(tmp_path / "a.xml").state.row == 21


@QUICK_SETTINGS
@given(st.randoms(use_true_random=True), st.binary(max_size=2), st.integers(0, 40))
def test_random_corruption_is_rejected_or_leaves_the_table_intact(
    saved_xml, load_xml, random, inserted, deleted_count
):
    content = saved_xml.encode()
    offset = random.randrange(len(content))
    try:
        agent = load_xml(content[:offset] + inserted + content[offset + deleted_count :])
    except AgentFileError:
        return
    np.testing.assert_array_equal(agent.state.table, load_xml(saved_xml).state.table)


def test_array_of_several_chunks_round_trips(monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_BYTES", 16)
    array = np.arange(15, dtype=np.float32).reshape(3, 5).T
    stored = StoredArray.from_array("a", array)
    assert len(stored.chunks) == 4  # 60 bytes.
    np.testing.assert_array_equal(stored.read(), array)


def test_invalid_state_never_replaces_a_file(tmp_path):
    agent, path = create_trained_agent(), tmp_path / "a.xml"
    path.write_text("old")
    for _ in range(5):
        agent.update([0, 0, 0], 3e38)
    with pytest.raises(AgentFileError, match=r"'stats\.reward_sum' .* not finite"):
        agent.save(path)
    assert path.read_text() == "old"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_save_follows_a_symlink_and_keeps_permissions(tmp_path):
    target, link = tmp_path / "target.xml", tmp_path / "link.xml"
    target.touch()
    target.chmod(0o640)
    link.symlink_to(target)
    create_trained_agent().save(link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o640
    assert ToyAgent.load(target).stats.step_count == 20
