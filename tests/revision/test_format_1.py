"""Format-1 states of the kinds whose arrays were only renamed or added.

Each `KIND.state.gz` was stored by the release's C export of `KIND.xml`, after 90 more frames with a
reward of 3. `KIND.state.json` holds the actions and values that the C then gave.
"""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest

import verve_py as verve
from tests.reliability.kinds import Game
from verve_py.export import restore
from verve_py.storage.reader import read

pytestmark = pytest.mark.slow

FORMAT_1 = Path(__file__).parents[1] / "reliability" / "saved" / "format-1"
EXPORTABLE_KINDS = ["revising", "q-learning", "sarsa"]


def read_array_payloads(path):
    """Return the values of a file's arrays in order, without the names and the upgrade."""
    state = re.sub(r' name="[^"]*"', "", path.read_text().partition("<state")[2])
    return re.findall(r"<scalar [^>]*>|<array [^>]*/>|<array .*?</array>", state, re.DOTALL)


@pytest.mark.parametrize("kind", ["rainbow", *EXPORTABLE_KINDS])
def test_upgrade_keeps_every_array_in_order(kind, tmp_path):
    verve.load(FORMAT_1 / f"{kind}.xml").save(path := tmp_path / "upgraded.xml")
    old, new = read_array_payloads(FORMAT_1 / f"{kind}.xml"), iter(read_array_payloads(path))
    assert len(old) >= 10
    assert all(payload in new for payload in old)  # A subsequence, as `in` consumes `new`.


def test_upgraded_agent_skips_a_menu_screen_right_after_loading():
    agent = verve.load(FORMAT_1 / "q-learning.xml")
    for _ in range(100):
        agent.update([0, 0])
    assert 85 <= agent.stats.discarded < 99


def test_rainbow_file_without_replay_opens(tmp_path):
    text = (FORMAT_1 / "rainbow.xml").read_text()
    pattern = r'<(scalar|array) name="replay\.[^>]*/>|<array name="replay\..*?</array>'
    (path := tmp_path / "small.xml").write_text(re.sub(pattern, "", text, flags=re.DOTALL))
    assert not any(name.startswith("replay.") for name in read(path).arrays)
    image, expected = np.eye(10, 20).reshape(10, 10, 2), verve.load(FORMAT_1 / "rainbow.xml")
    assert verve.load(path).value(image) == expected.value(image)


@pytest.mark.parametrize("kind", EXPORTABLE_KINDS)
def test_state_stored_by_released_c_is_restored_and_keeps_learning(kind):
    stored = gzip.decompress((FORMAT_1 / f"{kind}.state.gz").read_bytes())
    recorded = json.loads((FORMAT_1 / f"{kind}.state.json").read_text())
    agent = restore(verve.load(FORMAT_1 / f"{kind}.xml"), stored)
    game = Game(agent, recorded["turn"], reward=12.0)
    observations = [game.generate_observation(int(turn))[1] for turn in recorded["answers"]]
    actions, values = zip(*recorded["answers"].values(), strict=True)
    assert tuple(map(agent.act, observations)) == actions
    assert tuple(map(agent.value, observations)) == pytest.approx(values, abs=1e-5)
    game.run_steps(agent, 150)
    assert np.mean(list(map(agent.value, observations))) > 1.3 * np.mean(values)
