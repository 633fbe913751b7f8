"""The interface of every installed task: alone, batched and as a Gymnasium environment."""

import warnings
from functools import partial

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import verve_tasks
from verve_py import catalog
from verve_py.spaces.specs import Discrete

pytestmark = pytest.mark.unoptimized

GRID_TASKS = ["hot-plate", "signaled-hot-plate-2d", "maze-2", "curiosity"]
CASES = [
    *((name, {}) for name in catalog.names() if name != "maze"),
    *((name, {"continuous": True}) for name in GRID_TASKS),
    ("maze", {"drawing": "S.#\n..G"}),
]
each_task = pytest.mark.parametrize(("name", "options"), CASES, ids=lambda case: str(case))


def run_rollout(task, key, actions):
    def run_step(carry, action):
        key, state, _ = carry
        state, time_step = task.step(key, state, action)
        return (key + 1, state, time_step), time_step

    return jax.lax.scan(run_step, (key + 1, *task.reset(key)), actions)[1]


def sample_keys_and_actions(task):
    actions = np.random.default_rng(0).integers(len(task.actions), size=(8, 40, 1))
    return np.arange(8, dtype=np.uint32) * 1000, actions.astype(np.float32)


@each_task
@pytest.mark.slow
def test_batched_rollout_matches_single_rollout_and_declared_sensors(name, options):
    task = catalog.make(name, **options)
    assert {task} == {catalog.make(name, **options)}  # So that equal tasks share compilations.
    keys, actions = sample_keys_and_actions(task)
    batch = jax.jit(jax.vmap(partial(run_rollout, task)))(keys, actions)
    single_rollout = jax.jit(run_rollout, static_argnums=0)(task, keys[3], actions[3])

    for batched, single in zip(batch, single_rollout, strict=True):
        np.testing.assert_allclose(batched[3], single, atol=1e-3)
    assert batch.observation.shape == (8, 40, len(task.layout.sensors))
    assert np.isfinite(batch.reward).all()
    for sensor, values in zip(task.layout.sensors, np.asarray(batch.observation).T, strict=True):
        if isinstance(sensor, Discrete):
            assert set(values.flat) <= set(range(sensor.size))
        else:
            assert np.float32(sensor.low) <= values.min() <= values.max() <= np.float32(sensor.high)


@each_task
@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.slow
def test_dtypes_do_not_depend_on_x64_flag(name, options, x64):
    task = catalog.make(name, **options)
    keys, actions = sample_keys_and_actions(task)
    with jax.enable_x64(x64):
        time_steps = jax.eval_shape(lambda: run_rollout(task, jnp.asarray(keys[0]), actions[0]))
    assert [leaf.dtype for leaf in time_steps] == [np.float32, np.float32, bool, bool]


@each_task
@pytest.mark.slow
def test_environment_passes_gymnasium_checker(name, options):
    env = gymnasium.make(f"verve/{name}-v0", **options)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped)


@pytest.mark.parametrize("mode", ["ansi", "rgb_array"])
@pytest.mark.parametrize("name", ["pendulum", "cart-pole", "maze-2", "bandit", "sequence"])
@pytest.mark.slow
def test_rendering_changes_with_state(name, mode):
    env = gymnasium.make(f"verve/{name}-v0", render_mode=mode)
    env.reset(seed=0)
    before = env.render()
    for _ in range(3):
        env.step(0)
    assert not np.array_equal(before, env.render())


def test_environment_truncates_at_time_limit():
    env = gymnasium.make("verve/curiosity-v0")
    env.reset(seed=0)
    done_flags = [env.step(4)[2:4] for _ in range(100)]
    assert done_flags == [(False, False)] * 99 + [(False, True)]


def test_environment_never_starts_on_goal():
    env = gymnasium.make("verve/hot-plate-v0")
    assert {env.reset(seed=seed)[0] for seed in range(200)} == set(range(1, 19))


@pytest.mark.parametrize("action", [3, -1, 0.5, "left"])
def test_environment_rejects_invalid_action(action):
    env = verve_tasks.TaskEnv(verve_tasks.HotPlate())
    env.reset(seed=0)
    with pytest.raises(ValueError, match="action must be in Discrete"):
        env.step(action)


def test_unknown_task_name_or_option_raises_with_hint():
    with pytest.raises(ValueError, match="Did you mean 'pendulum'"):
        catalog.make("Pendelum")
    with pytest.raises(ValueError, match="continuous"):
        catalog.make("pendulum", continuous=True)
