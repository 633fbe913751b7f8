import copy
import dataclasses
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.runtime import toy
from tests.runtime.toy import ToyAgent
from verve_py import Continuous, Discrete
from verve_py.runtime.packing import Packing
from verve_py.xla import aot, cpu

SENSORS = {"speed": Continuous(), "door": Discrete(3)}


def run_script(script):
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(script)]
    root = Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def create_agent_class(**fields):
    class ModifiedAgent(ToyAgent):
        learner = dataclasses.replace(ToyAgent.learner, **fields)

    return ModifiedAgent


@pytest.mark.slow
def test_nothing_compiles_after_the_first_agent_of_a_shape(tmp_path, caplog):
    agent = ToyAgent(SENSORS, 3)
    agent.wait_until_ready()
    with jax.log_compiles():
        for reward in (1, 1.0, np.float32(1), np.int64(1), True):
            for obs in ([0, 1], np.zeros(2), np.zeros(2, np.float32), {"speed": 0, "door": 1}):
                agent.update(obs, reward)
        agent.update([0, 0], terminated=True, dt=1, mask=[1, 0, 0])
        agent.settings = dataclasses.replace(agent.settings, step_size=1)
        agent.state = agent.state
        agent.save(tmp_path / "a.xml")
        renamed = ToyAgent(list(SENSORS.values()), ["a", "b", "c"], step_size=0.1)
        for other in (agent, renamed, copy.deepcopy(agent), ToyAgent.load(tmp_path / "a.xml")):
            other.update([0, 0])
            other.act([0, 0])
        assert not caplog.records
        ToyAgent(SENSORS, 3, rows=7).update([0, 0])
        assert caplog.records


@pytest.mark.slow
def test_a_step_is_one_kernel_that_updates_its_table_in_place():
    runner = ToyAgent(SENSORS, 3)._runner
    runner.set_state(runner.get_state())  # As after loading.
    buffers = runner.state_buffers[0]
    request = aot.CompileRequest(
        runner.program._step, (buffers, *runner.input_buffers), donate_argnums=(0,)
    )
    hlo_text = aot.lower_request(request).compile().as_text()
    assert "xla_cpu_small_call" in hlo_text[hlo_text.index("ENTRY") :]
    assert not [
        line for line in hlo_text.splitlines() if "= f32[5000]" in line and " copy(" in line
    ]
    address = buffers[1].unsafe_buffer_pointer()
    runner.get_state()
    runner.step([0, 0], 1.0, False, False, -1.0, None)
    assert runner.state_buffers[0][1].unsafe_buffer_pointer() == address


def test_an_assigned_state_is_copied():
    agent = ToyAgent(SENSORS, 3)
    table, _ = cpu.create_shared_array(5000)  # Aligned, so that JAX could alias it.
    agent.state = agent.state._replace(table=table)
    table[:] = 1
    assert not agent.state.table.any()


@pytest.mark.slow
def test_functions_may_ignore_their_arguments():
    agent = create_agent_class(
        init=lambda blueprint, seed: toy.init(blueprint, 0),
        step=lambda blueprint, rates, state, frame: (toy.init(blueprint, 0), jnp.ones(1)),
        evaluate=lambda *_: (jnp.ones(1), 2.0),
    )(None, 2)
    assert (agent.update(None), agent.value(None)) == (1, 2.0)


@pytest.mark.filterwarnings("ignore:.*single-kernel compilation is unavailable")
@pytest.mark.slow
def test_a_step_that_cannot_be_one_kernel_still_runs():
    def evaluate(blueprint, state, observation, mask):
        return jnp.zeros(1), jnp.sort(observation)[0]

    assert create_agent_class(evaluate=evaluate)([Continuous()] * 3, 2).value([3, 1, 2]) == 1


@pytest.mark.slow
def test_multi_kernel_algorithm_has_an_equivalent_frozen_step():
    multi_kernel, single_kernel = (
        create_agent_class(one_kernel=False)(SENSORS, 3, seed=0),
        ToyAgent(SENSORS, 3, seed=0),
    )
    for learning in (True, False, True):
        multi_kernel.learning = single_kernel.learning = learning
        assert multi_kernel.update([0, 1], 1.0) == single_kernel.update([0, 1], 1.0)
        jax.tree.map(np.testing.assert_array_equal, multi_kernel.state, single_kernel.state)
    assert multi_kernel._runner.program.functions.is_loaded("frozen_step")


def test_packing_preserves_every_bit():
    state = {
        "ints": np.array([-1, 0x7FA00001, 1], np.int32),  # As floats: two NaNs and a subnormal.
        "floats": np.array([[-0.0, 1e-45]], np.float32),
        "flag": np.array(True),
        "pixels": np.arange(3, dtype=np.uint8),
    }
    packing = Packing(state, header_size=1)
    buffers = jax.jit(lambda packed: packing.pack(packing.unpack(packed), [0]))(
        packing.pack(state, [0], np)
    )
    for name, leaf in packing.unpack(jax.device_get(buffers)).items():
        assert (leaf.dtype, leaf.tobytes()) == (state[name].dtype, state[name].tobytes())


@pytest.mark.slow
def test_package_imports_lazily_and_changes_no_jax_state():
    script = """
        import sys, verve_py
        verve_py.Continuous, verve_py.AgentFileError
        assert "jax" not in sys.modules
        import jax
        jax.config.update("jax_enable_x64", True)
        before = dict(jax.config.values)
        from tests.runtime.toy import ToyAgent
        agent = ToyAgent([verve_py.Continuous(), verve_py.Discrete(3)], 3, seed=0)
        print([agent.update([0, 0]) for _ in range(20)])
        assert not {"lxml", "gymnasium"} & sys.modules.keys()
        assert not jax._src.xla_bridge.backends_are_initialized()  # No GPU is initialised.
        assert before.items() <= dict(jax.config.values).items()
    """
    agent = ToyAgent(SENSORS, 3, seed=0)
    assert run_script(script) == str([agent.update([0, 0]) for _ in range(20)])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_forked_worker_raises_rather_than_hangs():
    script = """
        import multiprocessing
        from tests.runtime.toy import ToyAgent
        agent = ToyAgent(None, 2)
        agent.update(None)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for call in ((ToyAgent.update, (agent, None)), (ToyAgent, (None, 3))):
                try:
                    pool.apply_async(*call).get(timeout=30)
                except RuntimeError as error:
                    print(error)
        agent.update(None)
    """
    assert run_script(script).count('get_context("spawn")') == 2
