"""Compiles the training loop, or as much of it as XLA allows, into one native CPU kernel."""

import enum
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import starmap
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import PerHead
from verve_py.spaces.frame import Frame
from verve_py.task import Task
from verve_py.training.loop import EnvironmentState, Player, RolloutLimits, run_chunk
from verve_py.training.sharding import override_tracing_config
from verve_py.xla import cpu, hlo


class FusionLevel(enum.IntEnum):
    """The code that becomes one kernel. Each level saves at least a few microseconds per frame."""

    NONE = 0
    AGENT_STEP = 1
    LOOP = 2


@lru_cache(maxsize=128)
def select_fusion_level(task: Task[Any]) -> FusionLevel:
    """Return the level to try first on `task`, for an agent whose step can be one kernel."""
    if not hlo.LOOP_FUSION_IS_FASTER:
        return FusionLevel.AGENT_STEP

    @override_tracing_config()
    def reset_and_step(key: jax.Array, episode: jax.Array, action: PerHead) -> Any:
        state, time_step = task.reset_episode(key, episode)
        return time_step, task.step(key, state, action)

    examples = jax.device_put(
        (np.uint32(0), np.int32(0), np.zeros(1, np.float32)), cpu.get_device()
    )
    if hlo.has_unfusable_operations(reset_and_step, *examples):
        return FusionLevel.AGENT_STEP
    return FusionLevel.LOOP


def run_fused_chunk(
    level: FusionLevel,
    task: Task[Any],
    record_states: bool,
    player: Player,
    agent_state: Any,
    environment: EnvironmentState,
    limits: jax.Array,
) -> Any:
    """Call `loop.run_chunk`, fused to `level`. `limits` holds the fields of `RolloutLimits`."""

    def run_loop(operands: Any, limits: jax.Array) -> Any:
        player, agent_state, environment = operands
        return run_chunk(
            task, record_states, player, agent_state, environment, RolloutLimits(*limits)
        )

    if level is FusionLevel.LOOP:
        return _call_as_kernel(run_loop, (player, agent_state, environment), limits)
    if level is FusionLevel.AGENT_STEP:
        player = Player(_run_fused_step, (player.step, player.blueprint), player.rates)
    return run_loop((player, agent_state, environment), limits)


def _run_fused_step(
    step_and_config: Any, hyperparameters: Any, agent_state: Any, frame: Frame
) -> tuple[Any, PerHead]:
    step = partial(*step_and_config)

    # A kernel's last argument and first result must be small: here the reward and the action.
    def run_step(operands: Any, reward: jax.Array) -> Any:
        hyperparameters, agent_state, frame = operands
        return step(hyperparameters, agent_state, frame._replace(reward=reward))[::-1]

    operands = hyperparameters, agent_state, frame
    action, agent_state = _call_as_kernel(run_step, operands, frame.reward)
    return agent_state, action


def _call_as_kernel(function: Callable[[Any, Any], Any], operands: Any, small_array: Any) -> Any:
    """Return `function(operands, small_array)`, compiled as one kernel."""
    leaves, treedef = jax.tree.flatten(operands)
    # A kernel accepts only non-empty numeric arrays. Other leaves become constants inside it.
    arrays = {
        index: jax.random.key_data(leaf) if _is_prng_key(leaf) else leaf
        for index, leaf in enumerate(leaves)
        if isinstance(leaf, jax.Array) and leaf.size
    }

    def run_kernel(arrays: dict[int, jax.Array], small_array: jax.Array) -> Any:
        def restore_leaf(index: int, leaf: Any) -> Any:
            if index not in arrays:
                return leaf if jnp.size(leaf) else jnp.zeros(leaf.shape, leaf.dtype)
            if _is_prng_key(leaf):
                return jax.random.wrap_key_data(arrays[index], impl=jax.random.key_impl(leaf))
            return arrays[index]

        restored = jax.tree.unflatten(treedef, starmap(restore_leaf, enumerate(leaves)))
        return function(restored, small_array)

    return cpu.wrap_as_kernel(run_kernel)(arrays, small_array)


def _is_prng_key(leaf: jax.Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
