"""The compiled agent-environment loop, for any pure step function and any pure task.

A frame is one call of the agent's step function. An episode of n steps has n + 1 frames, because
the agent also receives the final observation.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from verve_py.core import chance
from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.chance import Key
from verve_py.spaces.frame import Frame
from verve_py.task import Task, Tick
from verve_py.xla.kernels import apply_if, select_tree

CHUNK_FRAMES = 1024  # Control returns to Python between chunks, to show progress and handle SIGINT.
UNLIMITED = 2**31 - 1

_ENVIRONMENT_STREAM = 0x7A5C  # Separates the task's PRNG stream from an agent's with the same seed.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Player:
    """An agent's step function, `step(blueprint, rates, state, frame) -> (state, action)`.

    `blueprint` is the static configuration. `rates` holds the hyperparameters and is traced, so
    players that differ only in `rates` share one compilation.
    """

    step: Callable[[Any, Any, Any, Frame], tuple[Any, PerHead]] = field(metadata={"static": True})
    blueprint: Hashable = field(metadata={"static": True})
    rates: Any = None


class EnvironmentState(NamedTuple):
    """A task's state, and the time step that the agent receives next."""

    key: Key  # Constant during a run. Each frame's key is derived from it and the next two fields.
    episode_index: Scalar
    step_count: Scalar  # Within the episode.
    task_state: Any
    time_step: Tick


class RolloutLimits(NamedTuple):
    """The options of a rollout, which stops at `max_episodes` or at `max_steps`."""

    max_episodes: Any
    max_steps: Any
    time_limit: Any  # The step count at which an episode is truncated.
    learning: Any


class FrameRecord(NamedTuple):
    task_state: Any
    reward: Any  # 0 on an episode's first frame, and NaN if the observation is not finite.
    terminated: Any
    done: Any  # Terminated or truncated.


# The frame count, the frames' records, the agent's state and the environment's state.
_Carry = tuple[Scalar, FrameRecord, Any, EnvironmentState]


def init_environment(task: Task[Any], seed: Scalar, episode_index: Scalar) -> EnvironmentState:
    """Return the initial state of episode `episode_index` in the run with `seed`."""
    key = chance.fold(chance.create_key(seed), _ENVIRONMENT_STREAM)
    return _reset_environment(task, key, episode_index)


def run_chunk(
    task: Task[Any],
    record_states: bool,
    player: Player,
    agent_state: Any,
    environment: EnvironmentState,
    limits: RolloutLimits,
) -> _Carry:
    """Run `CHUNK_FRAMES` frames, or fewer if a limit is reached.

    Unlike a scan, a while loop can stop exactly at the end of an episode, to save the agent there.
    """
    first_episode = environment.episode_index

    def make_record(environment: EnvironmentState) -> FrameRecord:
        time_step = environment.time_step
        reward = jnp.where(environment.step_count > 0, time_step.reward, 0)
        return FrameRecord(
            task_state=environment.task_state if record_states else None,
            reward=jnp.where(jnp.isfinite(time_step.observation).all(), reward, jnp.nan),
            terminated=time_step.terminated,
            done=_is_done(environment, limits),
        )

    def should_continue(carry: _Carry) -> Scalar:
        frame_count, _, _, environment = carry
        episode_count = environment.episode_index - first_episode
        # An episode's final frame takes no step, so it runs even at `max_steps`.
        has_steps = (frame_count - episode_count < limits.max_steps) | _is_done(environment, limits)
        return jnp.asarray(
            (frame_count < CHUNK_FRAMES) & (episode_count < limits.max_episodes) & has_steps
        )

    def record_and_run_frame(carry: _Carry) -> _Carry:
        frame_count, records, agent_state, environment = carry
        records = jax.tree.map(
            lambda rows, row: rows.at[frame_count].set(row), records, make_record(environment)
        )
        return frame_count + 1, records, *_run_frame(task, player, agent_state, environment, limits)

    empty_records = jax.tree.map(
        lambda row: jnp.zeros((CHUNK_FRAMES, *row.shape), row.dtype), make_record(environment)
    )
    initial_carry = jnp.int32(0), empty_records, agent_state, environment
    return jax.lax.while_loop(should_continue, record_and_run_frame, initial_carry)


def _reset_environment(task: Task[Any], key: Key, episode_index: Scalar) -> EnvironmentState:
    reset_key = chance.fold(chance.fold(key, episode_index), 0)
    task_state, time_step = task.reset_episode(reset_key, episode_index)
    return EnvironmentState(key, episode_index, jnp.int32(0), task_state, time_step)


def _is_done(environment: EnvironmentState, limits: RolloutLimits) -> Scalar:
    done: Scalar = environment.time_step.terminated | (environment.step_count >= limits.time_limit)
    return done


def _run_frame(
    task: Task[Any],
    player: Player,
    agent_state: Any,
    environment: EnvironmentState,
    limits: RolloutLimits,
) -> tuple[Any, EnvironmentState]:
    """Step the agent, then step the environment, or reset it if the episode is done."""
    key, episode_index, step_count, task_state, time_step = environment
    done = _is_done(environment, limits)
    frame = Frame(
        observation=time_step.observation,
        reward=time_step.reward,
        terminated=time_step.terminated,
        truncated=done & ~time_step.terminated,
        mask=time_step.mask,
        learning=limits.learning != 0,
    )
    agent_state, action = player.step(player.blueprint, player.rates, agent_state, frame)
    step_key = chance.fold(chance.fold(key, episode_index), step_count + 1)
    stepped = EnvironmentState(
        key, episode_index, step_count + 1, *task.step(step_key, task_state, action)
    )
    # This also broadcasts a scalar action mask from `step` to the shape that `reset` returned.
    stepped = select_tree(done, environment, stepped)
    # The reset is a branch and not a select, because it may generate a whole level.
    return agent_state, apply_if(
        done, lambda _: _reset_environment(task, key, episode_index + 1), stepped
    )
