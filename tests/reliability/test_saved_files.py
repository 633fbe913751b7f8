"""An agent saved by any release loads in this one, with the same actions and values.

Each fixture's JSON file holds `turn`, the `Game` step index at which it was saved, and `answers`,
its action and value by step index. If a test here fails, add a step to
`verve_py.storage.upgrades`. Never regenerate the fixtures of a released format.
"""

import base64
import json
import zlib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import verve_py as verve
from tests.reliability.kinds import Game, parametrize_kinds
from verve_py.storage.upgrades import get_newest_format

FIXTURE_DIRECTORY = Path(__file__).with_name("saved")
parametrize_fixtures = pytest.mark.parametrize(
    "path",
    sorted(FIXTURE_DIRECTORY.glob("*/*.xml")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)


def read_expected(path):
    return json.loads(path.with_suffix(".json").read_text())


def decode_elements(path):
    """Decode each element as docs/xml-format.md specifies, without the package's reader."""
    return [
        (node.tag, node.attrib, node.tag == "data" and zlib.decompress(base64.b64decode(node.text)))
        for node in ElementTree.parse(path).iter()
    ]


def test_every_format_version_has_fixtures():
    for version in range(1, get_newest_format() + 1):
        assert any(FIXTURE_DIRECTORY.glob(f"format-{version}/*.xml"))


@pytest.mark.slow
@parametrize_fixtures
def test_loaded_agent_returns_recorded_actions_and_values(path):
    agent = verve.load(path)
    game = Game(agent)
    for step_index, (action, value) in read_expected(path)["answers"].items():
        _, obs = game.generate_observation(int(step_index))
        assert agent.act(obs) == pytest.approx(action, abs=1e-3)
        assert agent.value(obs) == pytest.approx(value, abs=1e-3)


@pytest.mark.slow
@parametrize_fixtures
def test_loaded_agent_learns_larger_reward_and_keeps_its_policy(path):
    agent, expected = verve.load(path), read_expected(path)
    game = Game(agent, expected["turn"], reward=4.0)
    game.run_steps(agent, 90)
    observations = [game.generate_observation(int(index))[1] for index in expected["answers"]]
    old_values = [value for _, value in expected["answers"].values()]
    new_values = [agent.value(obs) for obs in observations]
    assert np.mean(new_values) > 1.3 * np.mean(old_values) > 0
    # The larger reward may temporarily change the greedy action in one state.
    assert game.measure_accuracy(agent) > 0.7


@pytest.mark.slow
@parametrize_kinds
def test_newest_format_round_trips(kind, tmp_path):
    path = FIXTURE_DIRECTORY / f"format-{get_newest_format()}" / f"{kind}.xml"
    verve.load(path).save(tmp_path / "resaved.xml")
    assert decode_elements(tmp_path / "resaved.xml") == decode_elements(path)
