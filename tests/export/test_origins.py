"""An export takes each sensor's origin from its first observations, as Python does."""

import copy
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import verve_py as verve
from benchmarks import native
from benchmarks.native import NativeAgent
from tests.export.agents import disable_xla_optimizations
from verve_py import Continuous, Discrete
from verve_py.cli import main
from verve_py.export import restore, to_c

pytestmark = pytest.mark.slow

SENSORS = [Continuous(), Continuous(-1e9, 1e9), Continuous(1e6, 1e6 + 1), Discrete(2)]
ORIGINS_SIZE = 4 + 8 * len(SENSORS)
DAMAGED = 11


@pytest.fixture(scope="module")
def agent():
    with disable_xla_optimizations():
        agent = verve.RevisingAgent(SENSORS, 2, seed=0)
        agent.wait_until_ready()
    return agent


@pytest.fixture(scope="module")
def library(agent, find_program, tmp_path_factory):
    directory = tmp_path_factory.mktemp("npc")
    return native.build_library(to_c(agent, double=True), directory, [find_program("clang")])


@pytest.fixture
def npc(library, agent):
    return NativeAgent(library, agent, np.float64)


def build_observation(value):
    return [value, value, 1e6 + 0.5, 1]


def append_crc(content):
    return content + struct.pack("<I", zlib.crc32(content))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([9999, 1e5], [0, 0]),
        ([-1e4, -1e4 + 1], [-1e4, -1e4]),
        ([1e9 + 0.25, 1e9], [1e9 + 0.25, 0]),  # Too large for the second sensor's range.
        ([1e13, 1e13 + 1], [1e13, 0]),
        ([2e13, 1], [0, 0]),
        ([1e6, 1e4], [1e6, 1e6]),
        ([1e6] * 150 + [9999], [0, 0]),  # A sentinel.
        ([1e6 + step for step in range(99)] + [1], [0, 0]),
        ([1e6 + step for step in range(100)] + [1], [1e6, 1e6]),
    ],
)
def test_origins_equal_pythons(npc, agent, values, expected):
    python_agent = copy.copy(agent)
    for value in values:
        for player in (npc, python_agent):
            player.update(build_observation(value))
    restored = restore(agent, npc.store_state())
    assert restored.origin.tolist() == [*expected, 1e6, 0]
    assert restored.description.offsets == python_agent.description.offsets


def test_frozen_agent_takes_no_origin(npc, agent):
    npc.call_function("set_learning", 0)
    npc.update(build_observation(1e5))
    npc.act(build_observation(1e5))
    assert restore(agent, npc.store_state()).description.offsets == agent.description.offsets


def test_variation_below_float_precision_is_learned_and_stored(npc, library, agent, tmp_path):
    for value in 1e9 + np.random.default_rng(0).uniform(-1, 1, 600):
        obs = [value, 0, 1e6, 0]
        npc.update(obs, float(npc.update(obs) == (value > 1e9)), terminated=True)
    stored, other_npc = npc.store_state(), NativeAgent(library, agent, np.float64)
    assert other_npc.call_function("restore", stored, len(stored)) == 0
    paths = [str(tmp_path / name) for name in ("a.xml", "npc.state", "b.xml")]
    agent.save(paths[0])
    Path(paths[1]).write_bytes(stored)
    assert main(["export", paths[0], "--state", paths[1], "--out", paths[2]]) == 0
    for player in (npc, other_npc, restore(agent, stored), verve.load(paths[2])):
        assert [player.act([1e9 + offset, 0, 1e6, 0]) for offset in (-0.7, 0.7)] == [0, 1]


def test_state_stored_without_origins_keeps_the_exported_origins(npc, agent):
    """Release 0.1.0 stored no origins."""
    stored = npc.store_state()
    stored = append_crc(stored[:16] + struct.pack("<I", 1) + stored[20 : -4 - ORIGINS_SIZE])
    assert npc.call_function("restore", stored, len(stored)) == 0
    python_agent = restore(agent, stored)
    for player in (npc, python_agent):
        player.update(build_observation(1e5))
    for restored in (restore(agent, npc.store_state()), python_agent):
        assert (restored.origin.tolist(), restored.learning) == ([0, 0, 1e6, 0], True)


def test_non_finite_origin_is_rejected(npc, agent):
    stored = append_crc(npc.store_state()[:-12] + struct.pack("<d", np.nan))
    assert npc.call_function("restore", stored, len(stored)) == DAMAGED
    with pytest.raises(ValueError, match="origin is not finite"):
        restore(agent, stored)
