"""Agents fall back to plain `jit` when a private interface of JAX or XLA changes."""

import sys

import jax
import pytest
from jaxlib import xla_client

import verve_py as verve
from verve_py.runtime import program
from verve_py.xla import compatibility, cpu


def run_new_agent():
    program.get_program.cache_clear()
    agent = verve.QLearningAgent(verve.Discrete(3), 2, seed=0)
    actions = [agent.update(step % 3, step % 2, mask=[step % 5 > 0, True]) for step in range(50)]
    agent.state = agent.state
    return actions, agent.value(0)


@pytest.fixture(scope="module")
def expected():
    return run_new_agent()


def break_interfaces(monkeypatch):
    monkeypatch.delattr(type(jax.device_put(0)), "unsafe_buffer_pointer")
    monkeypatch.setattr(cpu, "_create_device", cpu._create_device.__wrapped__)
    monkeypatch.delattr(xla_client, "make_cpu_client")
    monkeypatch.setitem(sys.modules, "jax.experimental.xla_metadata", None)
    monkeypatch.setitem(sys.modules, "jax.experimental.serialize_executable", None)


def break_compiler_option(monkeypatch):
    monkeypatch.setitem(cpu.ONE_KERNEL_OPTIONS, "xla_cpu_removed_option", True)


@pytest.mark.parametrize("break_jax", [break_interfaces, break_compiler_option])
@pytest.mark.slow
def test_fallback_gives_identical_actions_and_one_warning(
    break_jax, expected, monkeypatch, tmp_path
):
    monkeypatch.setenv("VERVE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compatibility, "_has_warned", False)
    break_jax(monkeypatch)
    try:
        with pytest.warns(RuntimeWarning, match="plain jax.jit") as warnings:
            actions, value = run_new_agent()
        assert not cpu.supports_one_kernel.__wrapped__()
    finally:
        program.get_program.cache_clear()
    assert len(warnings) == 1
    assert (actions, value) == (expected[0], pytest.approx(expected[1]))


@pytest.mark.slow
def test_installed_jax_supports_one_kernel():
    assert cpu.supports_one_kernel()
