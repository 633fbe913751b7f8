"""Agents, exports and builds that several modules share, since each takes seconds to make.

A test that changes one of these agents must change a copy.
"""

import os

import pytest

import verve_py as verve
from benchmarks import native
from tests.export import agents
from verve_py.export import to_c


@pytest.fixture(scope="session")
def default_agent():
    """An untrained agent with the default settings, and the spaces of CartPole and the examples."""
    return verve.Agent([verve.Continuous()] * 4, 2, seed=0)


@pytest.fixture(scope="session")
def default_sources(default_agent):
    return to_c(default_agent)


@pytest.fixture(scope="session")
def default_library_path(default_sources, find_program, tmp_path_factory):
    """The export of `default_agent`, built with `cc -O2` once for all xdist workers."""
    base_directory = tmp_path_factory.getbasetemp()
    is_worker = "PYTEST_XDIST_WORKER" in os.environ
    path = (base_directory.parent if is_worker else base_directory) / "default_export.so"
    if not path.exists():
        build_directory = tmp_path_factory.mktemp("default_export")
        native.build_library(default_sources, build_directory, [find_program("cc"), "-O2"])
        (build_directory / "npc.so").replace(path)  # Atomic, in case another worker also builds it.
    return path


@pytest.fixture
def default_npc(default_library_path, default_agent):
    return native.NativeAgent(native.load_library(default_library_path), default_agent)


@pytest.fixture(scope="session")
def model_free_agent():
    """A briefly trained `rl` agent with every kind of sensor and head, and awkward names."""
    with agents.disable_xla_optimizations():
        agent = verve.Agent(agents.SENSORS, agents.ACTIONS, architecture="rl", units=64, seed=0)
        agent.wait_until_ready()
    for obs, reward in agents.generate_steps(300):
        agent.update(obs, reward)
    return agent


@pytest.fixture(scope="session")
def model_free_sources(model_free_agent):
    return to_c(model_free_agent)


@pytest.fixture(scope="session")
def model_free_library(model_free_sources, find_program, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model_free_export")
    return native.build_library(model_free_sources, directory, [find_program("clang"), "-O1"])


@pytest.fixture
def npc(model_free_library, model_free_agent):
    return native.NativeAgent(model_free_library, model_free_agent)


@pytest.fixture(scope="session")
def build_export(find_program, tmp_path_factory):
    command = [find_program("clang")]
    return lambda sources: native.build_library(sources, tmp_path_factory.mktemp("npc"), command)
