"""Detects that a game is idle, as on a menu screen, from an improbably long run of static steps.

A step is static if it repeats the observation and a reward of 0 or less, and does not terminate.
The caller discards an idle step and acts at random. How the run then ends reveals two kinds of run
that are part of the task, and that are not idle when they recur:

- *Waiting* ends whatever the action, and depends on the step that entered it.
- *Resting* earns more than the mean reward, and ends as soon as the action changes.
"""

from typing import NamedTuple

import jax.numpy as jnp

from verve_py.core import dependence
from verve_py.core.arrays import Scalar
from verve_py.core.averages import compute_ema_rate, lerp
from verve_py.core.dependence import Contexts, DelayCounts
from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.core.reductions import reduce_all
from verve_py.xla.kernels import apply_if

IDLE_LOG_ODDS = 7.0  # A run less probable than exp(-7) means that the game is idle.
REWARD_TOLERANCE = 0.1  # Rewards that differ by less than this fraction count as equal.
# A run that outlasts this many random actions does not respond to them.
MAX_RESPONSE_STEPS = 16
# A wait or a rest is idle once it is this many times as long as those before it.
MAX_LENGTH_RATIO = 5.0
_MIN_EMA_RATE = _MIN_STATIC_RATE = 1e-3


class IdleStatistics(NamedTuple):
    """What is usual in this game. All environments of a crowd share one."""

    static_rate: Scalar  # The fraction of static steps, outside improbable runs.
    step_count: Scalar
    mean_reward: Scalar  # Of the steps that were not static.
    max_rest_length: Scalar
    waits: DelayCounts  # By the step that entered each, with its `excess_length`.


class StaticRun(NamedTuple):
    """One environment's consecutive static steps."""

    length: Scalar
    excess_length: Scalar  # The steps since it became improbable.
    idle_length: Scalar  # The steps since it became idle.
    previous_reward: Scalar
    previous_seconds: Scalar
    previous_contexts: Contexts
    entry_contexts: Contexts  # Of the latest step that changed the observation.
    has_entry: Scalar  # Whether this episode has had such a step.


class Step(NamedTuple):
    is_valid: Scalar  # False if no decision led here, as at an episode's start. That ends a run.
    is_unchanged: Scalar  # Whether the observation repeated.
    reward: Scalar
    seconds: Scalar  # Negative if the caller gave no `dt`.
    terminated: Scalar
    contexts: Contexts  # Of the state that it started in, and of its action.


def init_statistics() -> IdleStatistics:
    zero = jnp.float32(0)
    return IdleStatistics(jnp.float32(0.5), zero, zero, zero, dependence.init_counts())


def init_run(context_count: int) -> StaticRun:
    zero, contexts = jnp.float32(0), jnp.zeros(context_count, jnp.int32)
    return StaticRun(zero, zero, zero, zero, zero, contexts, contexts, jnp.bool_(False))


def is_improbable_run(static_rate: Scalar, run_length: Scalar) -> Scalar:
    return -jnp.log(jnp.maximum(static_rate, _MIN_STATIC_RATE)) * run_length > IDLE_LOG_ODDS


def is_above_mean(statistics: IdleStatistics, reward: Scalar) -> Scalar:
    return reward - statistics.mean_reward > REWARD_TOLERANCE * jnp.abs(statistics.mean_reward)


def detect_idle(
    statistics: IdleStatistics,
    run: StaticRun,
    step: Step,
    *,
    environment_count: Scalar | int = 1,
    min_run_length: int = 0,
) -> tuple[IdleStatistics, StaticRun, Scalar]:
    """Return `statistics` and `run` after `step`, and whether `step` is idle."""
    step = step._replace(
        reward=jnp.clip(step.reward, -MAX_MAGNITUDE, MAX_MAGNITUDE),
        seconds=jnp.minimum(step.seconds, MAX_MAGNITUDE),
    )
    is_static = step.is_valid & step.is_unchanged & ~step.terminated
    is_static &= (step.reward <= 0) & _is_reward_repeated(run, step)
    length = (run.length + 1) * is_static
    is_improbable = (length > min_run_length) & is_improbable_run(statistics.static_rate, length)
    excess_length = (run.excess_length + 1) * is_improbable
    is_entry = step.is_valid & ~step.is_unchanged

    def classify_run(old: tuple[IdleStatistics, Scalar]) -> tuple[IdleStatistics, Scalar]:
        statistics = _record_exit(old[0], run, step, environment_count)
        wait_length = dependence.predict_delay(statistics.waits, run.entry_contexts)
        is_waiting = run.has_entry & (excess_length <= MAX_LENGTH_RATIO * wait_length)
        is_resting = is_above_mean(statistics, step.reward) & (length <= statistics.max_rest_length)
        return statistics, is_improbable & ~is_waiting & ~is_resting

    statistics, is_idle = apply_if(
        is_improbable | (run.excess_length > 0), classify_run, (statistics, jnp.bool_(False))
    )
    is_counted = step.is_valid & ~is_improbable
    # The averages span 1,000 frames, or a large crowd's idle frames would soon look normal.
    rate = is_counted * compute_ema_rate(
        statistics.step_count + environment_count, _MIN_EMA_RATE / environment_count
    )
    statistics = statistics._replace(
        static_rate=lerp(statistics.static_rate, is_static, rate),
        step_count=statistics.step_count + is_counted,
        mean_reward=lerp(statistics.mean_reward, step.reward, rate * ~is_static),
        waits=dependence.count_step(statistics.waits, step.contexts, is_entry),
    )
    run = StaticRun(
        length,
        excess_length,
        idle_length=(run.idle_length + 1) * is_idle,
        previous_reward=step.reward * step.is_valid,
        previous_seconds=step.seconds,
        previous_contexts=step.contexts,
        entry_contexts=jnp.where(is_entry, step.contexts, run.entry_contexts),
        has_entry=is_entry | (step.is_valid & run.has_entry),
    )
    return statistics, run, is_idle


def _is_reward_repeated(run: StaticRun, step: Step) -> Scalar:
    """Return whether the reward is about the previous one, either per step or per second."""

    def is_close(value: Scalar, reference: Scalar) -> Scalar:
        return jnp.abs(value - reference) <= REWARD_TOLERANCE * jnp.abs(reference)

    has_rates = (step.seconds > 0) & (run.previous_seconds > 0)
    is_same_rate = is_close(step.reward * run.previous_seconds, run.previous_reward * step.seconds)
    return is_close(step.reward, run.previous_reward) | (has_rates & is_same_rate)


def _record_exit(
    statistics: IdleStatistics, run: StaticRun, step: Step, environment_count: Scalar | int
) -> IdleStatistics:
    """Record a wait or a rest, if `step` is the game's own exit from an improbable `run`."""
    is_exit = ~step.is_unchanged | step.terminated | (step.reward > 0)
    is_exit &= step.is_valid & (run.excess_length > 0)
    is_same_action = reduce_all(step.contexts == run.previous_contexts)
    is_response = ~is_same_action & (run.idle_length < MAX_RESPONSE_STEPS)
    is_rest = is_exit & is_response & (run.idle_length > 0)
    is_rest &= is_above_mean(statistics, run.previous_reward)
    waits = apply_if(
        is_exit & ~is_response & run.has_entry,
        lambda old: dependence.count_delay(
            old, run.entry_contexts, run.excess_length, environment_count
        ),
        statistics.waits,
    )
    max_rest_length = jnp.maximum(
        statistics.max_rest_length, is_rest * MAX_LENGTH_RATIO * run.length
    )
    return statistics._replace(max_rest_length=max_rest_length, waits=waits)
