"""Validates a loaded or assigned state, with NumPy leaves. Raises ValueError if inconsistent."""

import numpy as np

from verve_py.agent import replay
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.state import Approximator, EpisodeState, State
from verve_py.agent.table import table_model
from verve_py.agent.table.value_table import ValueTable
from verve_py.core.pace import MIN_PERIOD
from verve_py.features.rbf import RbfState
from verve_py.runtime.algorithm import check_bounds


def validate_state(blueprint: Blueprint, state: State) -> None:
    statistics, units, approximator, table = state.learner
    check_bounds("mean_interval", statistics.mean_interval, np.float32(MIN_PERIOD))
    check_bounds("step_count", statistics.step_count, 0)
    check_bounds("positive_count", statistics.positive_count, 0)
    check_bounds("mean_abs_reward", statistics.mean_abs_reward, 0)
    check_bounds("mean_squared_reward", statistics.mean_squared_reward, 0)
    check_bounds("termination_rate", statistics.termination_rate, 0, 1)
    check_bounds("static_rate", statistics.idleness.static_rate, 0, 1)
    check_bounds("idleness.step_count", statistics.idleness.step_count, 0)
    check_bounds("override_rate", statistics.overrides.override_rate, 0, 1)
    check_bounds("off_policy_rate", statistics.overrides.off_policy_rate, 0, 1)
    check_bounds("out_of_range_frames", statistics.burst_filter.out_of_range_frames, 0)
    check_bounds("stats.steps", state.stats.steps, 0)
    if isinstance(units, RbfState):
        check_bounds("units.visit_counts", units.visit_counts, 0)
        check_bounds("units.total_visits", units.total_visits, 0)
        check_bounds("units.active_count", units.active_count, 0, blueprint.features.size)
    if approximator is not None:
        _validate_approximator(blueprint, approximator)
    if table is not None:
        _validate_table(blueprint, table)
    validate_episode(blueprint, state.episode)


def validate_episode(blueprint: Blueprint, episode: EpisodeState) -> None:
    """Validate one episode state, or a stack of them."""
    check_bounds("location.unit_index", episode.location.unit_index, 0, blueprint.features.size - 1)
    check_bounds("action_index", episode.action_index, 0, blueprint.heads.sizes - 1)
    # A mean of the actions in an interval may exceed the last index by rounding error.
    check_bounds("tally.credited", episode.tally.credited, -0.01, blueprint.heads.sizes - 0.99)
    check_bounds("replay_index", episode.replay_index, -1, replay.get_capacity(blueprint) - 1)


def _validate_approximator(blueprint: Blueprint, approximator: Approximator) -> None:
    normalizer, critic, buffer, planner, imitation, update_count, update_credit = approximator
    capacity = replay.get_capacity(blueprint)
    check_bounds("normalizer.scale", normalizer.scale, 0)
    check_bounds("normalizer.update_count", normalizer.update_count, 0)
    check_bounds("value_unit", critic.value_unit, np.finfo(np.float32).tiny)
    check_bounds("action_counts", critic.action_counts, 0)
    check_bounds("local_updates_left", critic.local_updates_left, 0)
    check_bounds("replay.cursor", buffer.cursor, 0, capacity - 1)
    check_bounds("replay.size", buffer.size, 0, capacity)
    check_bounds("replay.stale_count", buffer.stale_count, 0, buffer.size)
    check_bounds("replay.successors", buffer.successors, 0, capacity - 1)
    check_bounds("update_count", update_count, 0)
    check_bounds("update_credit", update_credit, 0, 1)
    check_bounds("imitation.indices", imitation.indices, 0, capacity - 1)
    check_bounds("imitation.cursor", imitation.cursor, 0, capacity - 1)
    check_bounds("imitation.size", imitation.size, 0, buffer.size)
    check_bounds("imitation.fade_count", imitation.fade_count, 0)
    check_bounds("imitation.own_fraction", imitation.own_fraction, -1e-6, 1)
    networks = [critic.online, imitation.network]
    if planner is not None:
        networks.append(planner.model.network)
        check_bounds("model.mean_change", planner.model.mean_change, 0)
        check_bounds("restart_rate", planner.restart_rate, 1e-3, 1)
    for network in networks:
        check_bounds("optimizer.count", network.optimizer.count, 0)
        check_bounds("optimizer.nu", network.optimizer.nu, 0)


def _validate_table(blueprint: Blueprint, table: ValueTable) -> None:
    state_count = blueprint.features.size
    check_bounds("action_counts", table.action_counts, 0)
    check_bounds("demonstration_counts", table.demonstration_counts, 0)
    check_bounds("visited_states", table.visited_states, 0, state_count - 1)
    check_bounds("visited_count", table.visited_count, 0, state_count)
    if table.model is not None:
        successors, terminated, counts = (
            table.model.entries[..., start : start + table_model.OUTCOME_COUNT]
            for start in table_model.OUTCOME_COUNT * np.arange(3)
        )
        check_bounds("a successor in table.model", successors, 0, state_count - 1)
        check_bounds("a termination flag in table.model", terminated, 0, 1)
        check_bounds("an outcome count in table.model", counts, 0)
