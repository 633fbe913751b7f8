"""Agents in another process, whose JAX flags are not the defaults."""

import importlib
import multiprocessing
import pkgutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import pytest

import verve_py as verve
import verve_tasks
from tests.reliability.kinds import Game, create_agent, get_state_bytes, parametrize_kinds
from verve_py.storage.reader import read
from verve_py.training.member import Member

pytestmark = pytest.mark.slow

FORMAT_1_PATH = Path(__file__).with_name("saved") / "format-1" / "curious.xml"
JAX_FLAGS = {
    "jax_enable_x64": True,
    "jax_threefry_partitionable": False,
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
}


def import_all_modules():
    for package in (verve, verve_tasks):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)


def initialize_worker():
    """Set `JAX_FLAGS` and use the library. Return (whether a backend started, changed flags)."""
    for name, value in JAX_FLAGS.items():
        jax.config.update(name, value)
    expected = dict(jax.config.values)
    import_all_modules()
    Member.from_saved(read(FORMAT_1_PATH), verve.Agent)
    for kind in ("curious", "crowd"):
        run_new_agent(kind)
    changed_flags = [name for name in expected if jax.config.values[name] != expected[name]]
    return jax._src.xla_bridge.backends_are_initialized(), changed_flags


def run_new_agent(kind):
    agent = create_agent(kind)
    return Game(agent).run_steps(agent, 55)


def resume_agent(agent, game, step_count):
    return game.run_steps(agent, step_count), agent


def resume_from_file(path, game, step_count):
    return resume_agent(verve.load(path), game, step_count)


@pytest.fixture(scope="module")
def worker():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.side_effects = pool.submit(initialize_worker).result()
        yield pool


def test_import_upgrade_and_update_start_no_backend_and_change_no_flag(worker):
    assert worker.side_effects == (False, [])  # Any use of a GPU would start a backend.


@parametrize_kinds
def test_seed_pickle_and_file_reproduce_run_in_another_process(kind, worker, tmp_path):
    agent = create_agent(kind)
    game = Game(agent)
    assert game.run_steps(agent, 55) == worker.submit(run_new_agent, kind).result()
    agent.save(tmp_path / "agent.xml")
    results = [
        worker.submit(resume_agent, agent, game, 30).result(),
        worker.submit(resume_from_file, tmp_path / "agent.xml", game, 30).result(),
    ]
    expected_actions = game.run_steps(agent, 30)
    for actions, resumed_agent in results:
        assert actions == expected_actions
        assert get_state_bytes(resumed_agent) == get_state_bytes(agent)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_solving_100_000_states_uses_under_500_megabytes():
    script = """if True:
        import numpy as np
        from verve_py import tabular
        cells = np.random.default_rng(0).choice(list("*OR"), (360, 360), p=[0.799, 0.2, 0.001])
        mdp = tabular.MDP.from_map("/".join(map("".join, cells)), 0.99)
        assert mdp.num_states > 100_000 and tabular.solve(mdp).converged
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    peak_kibibytes = int(subprocess.check_output([sys.executable, "-c", script]))
    assert peak_kibibytes * 1024 < 500e6
