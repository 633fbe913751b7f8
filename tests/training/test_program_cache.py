"""`train` keeps its machine code between processes, and never loads another task's."""

import jax
import numpy as np
import pytest

import verve_py as verve
from verve_py.training import sharding
from verve_tasks import HotPlate

pytestmark = pytest.mark.slow


@pytest.fixture
def run_training(tmp_path, monkeypatch, caplog):
    """Train as a new process would. Return the returns, and whether the loop was compiled."""
    monkeypatch.setenv("VERVE_CACHE_DIR", str(tmp_path))

    def run_training():
        sharding._jit_sharded.cache_clear()
        caplog.clear()
        with jax.log_compiles():
            population = verve.train(HotPlate(), "q-learning", seeds=2, episodes=5)
        return population.returns, "XLA compilation of jit(run_shard" in caplog.text

    yield run_training
    sharding._jit_sharded.cache_clear()


def test_loop_is_compiled_again_only_after_the_task_changes(run_training, monkeypatch):
    expected, was_compiled = run_training()
    assert was_compiled
    returns, was_compiled = run_training()
    assert not was_compiled
    np.testing.assert_array_equal(returns, expected)

    def step_with_constant_reward(*arguments, step=HotPlate.step):
        state, time_step = step(*arguments)
        return state, time_step._replace(reward=time_step.reward * 0 + 1000)

    monkeypatch.setattr(HotPlate, "step", step_with_constant_reward)
    returns, was_compiled = run_training()
    assert was_compiled
    assert returns.max() >= 1000 > expected.max()
