"""The revising agent's state, its initialisation and its validation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from verve_py.core import chance, clock, dependence, idle, outliers, overrides
from verve_py.core.arrays import Scalar
from verve_py.revision.buffer import ReplayBuffer, Sweep, check_buffer, init_buffer, init_sweep
from verve_py.revision.config import StaticConfig
from verve_py.revision.exploration import ExplorationState, RepeatedAction, init_exploration
from verve_py.revision.regions import RegionTree, check_tree, init_tree
from verve_py.revision.replay import ErrorSums, init_error_sums
from verve_py.runtime.algorithm import check_bounds


class Stats(NamedTuple):
    """What `agent.stats` reports."""

    td_error: Scalar  # Of the latest decision, over one step.
    impasse: Scalar  # Whether the latest decision was among tied actions.
    rules: Scalar
    exploration: Scalar  # Epsilon: the fraction of decisions that are random.
    searching: Scalar  # Whether the novelty bonus is on, because the reward has been constant.
    steps: Scalar
    episodes: Scalar
    discarded: Scalar  # Idle transitions skipped, and reward outliers clipped.


class EpisodeState(NamedTuple):
    """The latest decision, and what has accumulated since."""

    action: RepeatedAction
    tally: overrides.ActionTally  # Of fractional indices.
    is_overridden: Scalar  # Whether the game replaced the decision's action.
    reward: Scalar
    seconds: Scalar
    q_value: Scalar  # Of `action`, when it was selected.
    influence: Scalar
    in_episode: Scalar
    has_decision: Scalar  # Whether `action` was taken at the replay buffer's newest observation.


class RewardStatistics(NamedTuple):
    outlier_filter: outliers.OutlierFilterState
    latest: Scalar
    has_latest: Scalar
    mean: Scalar  # Over recent steps that were not long intervals.


class State(NamedTuple):
    regions: RegionTree
    replay: ReplayBuffer
    sweep: Sweep
    errors: ErrorSums  # Of the current sweep.
    previous_errors: ErrorSums
    exploration: ExplorationState
    rewards: RewardStatistics
    period: Scalar  # The mean seconds between decisions.
    long_intervals: dependence.DelayCounts
    idleness: idle.IdleStatistics
    static_run: idle.StaticRun
    episode: EpisodeState
    key: chance.Key
    stats: Stats


def init_state(config: StaticConfig, seed: jax.Array) -> State:
    zero, count, false = jnp.float32(0), jnp.int32(0), jnp.bool_(False)
    per_head = jnp.zeros(len(config.heads), jnp.int32)
    action = RepeatedAction(per_head, per_head)
    tally = overrides.start_tally(per_head.astype(jnp.float32))
    return State(
        init_tree(config),
        init_buffer(config),
        init_sweep(),
        init_error_sums(),
        init_error_sums(),
        init_exploration(len(config.sensors)),
        RewardStatistics(outliers.init_outlier_filter(), zero, false, zero),
        jnp.float32(clock.DEFAULT_DT),
        dependence.init_counts(),
        idle.init_statistics(),
        idle.init_run(context_count=2 + len(config.heads)),
        EpisodeState(action, tally, false, zero, zero, zero, zero, false, false),
        chance.create_key(seed),
        Stats(
            zero, false, jnp.int32(config.heads.action_count), jnp.float32(1), false, *[count] * 3
        ),
    )


def check_state(config: StaticConfig, state: Any) -> None:
    """Raise ValueError if a loaded or assigned `state` is inconsistent."""
    check_tree(config, state.regions)
    check_buffer(config, state.replay, state.sweep)
    check_bounds("episode.action.indices", state.episode.action.indices, 0, config.heads.sizes - 1)
    check_bounds("episode.seconds", state.episode.seconds, 0)
