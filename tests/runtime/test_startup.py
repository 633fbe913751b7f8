"""An agent compiles only what it uses, in the background if there is time."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import numpy as np
import pytest

import verve_py as verve
from tests.reliability.kinds import (
    Game,
    create_agent,
    get_state_bytes,
    parametrize_kinds,
    unwrap_crowd,
)
from tests.runtime.test_program import run_script
from tests.runtime.test_worker import wait_until
from verve_py.runtime import program, runner
from verve_py.xla import aot, compiler_process, unrolling

pytestmark = pytest.mark.slow


@pytest.fixture
def forget_programs(monkeypatch):
    """Give new agents their own programs, as in a new process."""
    monkeypatch.setattr("verve_py.runtime.definition.get_program", program.Program)


@pytest.fixture
def empty_cache(forget_programs, tmp_path, monkeypatch):
    monkeypatch.setenv("VERVE_CACHE_DIR", str(tmp_path))


def list_loaded(agent):
    loaded = vars(unwrap_crowd(agent)._runner.program.functions)
    return {name for name in loaded if not name.startswith("_")} - {
        "one_kernel",
        "last_compile_time",
    }


def create_small_agent():
    return verve.QLearningAgent(verve.Discrete(3), 2, seed=0)


def test_constructor_compiles_nothing_and_first_action_only_its_own_function(empty_cache):
    agent = create_agent("curious")
    assert list_loaded(agent) == set()
    Game(agent).step(agent)
    assert list_loaded(agent) == {"first_action"}


@pytest.mark.parametrize("kind", ["curious", "model-heads", "rl"])
@pytest.mark.parametrize("exploration", [0, 0.5, 1])
def test_deferred_first_step_equals_the_ordinary_one(kind, exploration):
    for seed in range(10):
        ordinary, deferred = (create_agent(kind, seed, exploration=exploration) for _ in range(2))
        ordinary._runner.finish_work()
        deferred._runner.state_buffers.clear()  # As on a first start.
        mask = [index != seed % 2 or seed < 5 for index in range(ordinary.layout.mask_size)]
        assert Game(deferred).step(deferred, mask=mask) == Game(ordinary).step(ordinary, mask=mask)
        assert not deferred._runner.state_buffers
        assert Game(deferred).run_steps(deferred, 2) == Game(ordinary).run_steps(ordinary, 2)
        assert get_state_bytes(deferred) == get_state_bytes(ordinary)


def test_frozen_agent_compiles_no_learner_and_acts_identically(request, tmp_path, monkeypatch):
    trained = create_agent("model-heads")
    Game(trained).run_steps(trained, 40)
    trained.save(tmp_path / "agent.xml")
    request.getfixturevalue("empty_cache")
    frozen = verve.load(tmp_path / "agent.xml")
    frozen.learning = trained.learning = False
    assert Game(frozen).run_steps(frozen, 20) == Game(trained).run_steps(trained, 20)
    assert list_loaded(frozen) == {"init", "frozen_step"}
    assert not {"step", "learn_0", "learn_1"} & set(
        frozen._runner.program.list_all_functions(learning=False)
    )


def test_update_without_rare_features_matches_the_general_one():
    agent = create_agent("curious")
    Game(agent).run_steps(agent, 40)
    general = copy.deepcopy(agent)
    general._runner._functions = functions = copy.copy(general._runner._functions)
    functions.learn_0 = agent._runner._functions.learn_1
    for each in (agent, general):
        Game(each).run_steps(each, 3)
    for actual, expected in zip(*map(jax.tree.leaves, (agent.state, general.state)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)


def test_cached_start_does_not_import_flax():
    agent = verve.Agent([verve.Continuous()] * 4, 2, architecture="rl")
    for _ in range(2):
        agent.update([0] * 4)
    script = """
        import sys, verve_py as verve
        agent = verve.Agent([verve.Continuous()] * 4, 2, architecture="rl")
        for _ in range(3):
            agent.update([0] * 4)
        print(agent.stats.steps, "flax" in sys.modules)
    """
    assert run_script(script) == "2 False"


def test_polling_compiles_in_another_process(empty_cache, monkeypatch):
    monkeypatch.setattr(aot, "compile_functions", lambda *_, **__: pytest.fail("Compiled here."))
    agent = create_small_agent()
    assert not agent.wait_until_ready(timeout=0)
    wait_until(lambda: agent.wait_until_ready(timeout=0.05))
    assert agent.update(0) in (0, 1)
    assert agent.act(0) in (0, 1)


@parametrize_kinds
def test_program_can_be_sent_to_a_compiler_process(kind):
    original = unwrap_crowd(create_agent(kind))._runner.program
    restored = pickle.loads(pickle.dumps(original))
    assert repr(restored.functions._static) == repr(original.functions._static)  # The cache key.


def test_failed_background_process_is_replaced_by_this_one(empty_cache):
    agent = create_small_agent()
    assert not agent.wait_until_ready(timeout=0)
    compiler_process._kill_processes()
    assert agent.update(0) in (0, 1)


def test_wait_blocks_where_the_executable_is_not_python(empty_cache, monkeypatch):
    monkeypatch.setattr(sys, "executable", "game.exe")
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("A process started."))
    assert create_small_agent().wait_until_ready(timeout=0)


def test_only_an_idle_learning_agent_starts_a_background_compilation(empty_cache, monkeypatch):
    started = []
    monkeypatch.setattr(runner, "PREFETCH_DELAY", 1000.0)
    monkeypatch.setattr(compiler_process, "start_process", lambda *job: started.append(job[2]))
    agents = [create_agent("curious") for _ in range(4)]
    timers = [agent._runner._prefetch_timer for agent in agents]
    agents[1].learning = False
    Game(agents[2]).step(agents[2])  # It has just compiled, so its timer restarts.
    del agents[3]
    for timer in timers:
        timer.cancel()
        timer.function(*timer.args)
    assert started == [["learn_0", "step", "preselect", "init"]]
    assert agents[2]._runner._prefetch_timer is not timers[2]
    agents[2]._runner.schedule_prefetch(())


@pytest.mark.parametrize("timeout", [-1, float("nan"), "soon"])
def test_invalid_timeout_raises(timeout):
    with pytest.raises(ValueError, match="timeout"):
        create_small_agent().wait_until_ready(timeout)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", ["sys.exit(3)", "os.kill(os.getpid(), 9)"])
def test_compiler_process_ends_with_the_game(ending, tmp_path):
    script = f"""
        import os, sys, verve_py as verve
        from verve_py.xla import compiler_process
        verve.Agent([verve.Continuous()] * 5, 2).wait_until_ready(timeout=0.5)
        print(*(each._process.pid for each in compiler_process._processes), flush=True)
        {ending}
    """
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        env=os.environ | {"VERVE_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (result.returncode, result.stderr) in [(3, ""), (-signal.SIGKILL, "")]

    def has_ended():
        try:
            return "zombie" in Path(f"/proc/{int(result.stdout)}/status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    wait_until(has_ended)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1e6  # It did not finish.


@pytest.mark.skipif(jax.__version_info__ >= (0, 11), reason="applies to JAX 0.10")
def test_extra_options_reach_the_compiler(tmp_path):
    def multiply(matrix):
        return matrix @ matrix

    request = aot.CompileRequest(multiply, (np.zeros((16, 16), np.float32),))
    unrolling.compile_without_unrolling(aot.lower_request(request, {"xla_dump_to": str(tmp_path)}))
    options = "".join(path.read_text() for path in tmp_path.glob("*debug_options"))
    assert "xla_cpu_disable_loop_unrolling" in options
