"""Builds the new agent's state from the old one. All leaves are NumPy arrays."""

import math
from typing import Any

import numpy as np

from verve_py.agent.settings import Settings
from verve_py.agent.space_change import networks, replay_buffer, table, table_policy, units
from verve_py.agent.space_change.actions import ActionConverter
from verve_py.agent.space_change.arrays import concatenate_maps
from verve_py.agent.space_change.matching import SpaceChange
from verve_py.agent.space_change.sensors import SensorConverter
from verve_py.runtime.packing import NamedArrays, get_named_leaves

# The learning rates and exploration resume from these update counts. An added sensor's weights
# grow from 0, which needs nearly the initial rates. Those disturb a good policy for a while, so any
# other change gets lower ones.
SENSOR_RESTART_COUNT = 100
RESTART_COUNT = 10_000


def convert_state(change: SpaceChange, settings: Settings, old: Any, initial: Any) -> NamedArrays:
    """Return the new agent's leaves. `initial` is its untrained state.

    A field that no conversion names is carried over. The new agent starts between episodes.
    """
    converted = get_named_leaves(
        old._replace(
            learner=_convert_learner(change, settings, old.learner, initial.learner),
            episode=initial.episode,
        )
    )
    return {
        name: np.array(converted[name], leaf.dtype, order="C")
        for name, leaf in get_named_leaves(initial).items()
    }


def _convert_learner(change: SpaceChange, settings: Settings, old: Any, initial: Any) -> Any:
    if change.old.has_network:
        recorded = replay_buffer.read_transitions(change.old, old.approximator.replay)
    else:
        recorded = table_policy.sample_transitions(change.old, old)
    sensors, actions = SensorConverter(change), ActionConverter(change, recorded)
    new_units, unit_map, keeps_table = units.convert_units(change, old, initial.units, sensors)
    acts_by_table = units.acts_by_table(change.old, old)

    new_table = initial.table
    if not (change.new.has_network or (acts_by_table and keeps_table)):
        transitions, _ = replay_buffer.convert_transitions(recorded, sensors, actions)
        discount = math.exp(-old.statistics.mean_interval / settings.horizon)
        new_table = table.build_table(change, initial.table, transitions, sensors, discount)
        new_units = new_table.visit_counts > 0
    elif keeps_table:
        new_table = table.convert_table(change, old.table, initial.table, unit_map, actions)
    if not change.new.has_network:
        return old._replace(units=new_units, approximator=None, table=new_table)

    approximator = _convert_approximator(
        change, old.approximator, initial.approximator, recorded, sensors, actions
    )
    critic = _convert_unit_weights(change, old, approximator.actor_critic, unit_map, actions)
    if acts_by_table and not (keeps_table and change.old.has_network):
        critic = table_policy.adopt_table_policy(change, old, critic, unit_map, actions)
        if not units.is_enumerated(change.new):
            new_units = units.narrow_units(new_units)
    approximator = approximator._replace(actor_critic=critic)
    return old._replace(units=new_units, approximator=approximator, table=new_table)


def _convert_approximator(
    change: SpaceChange,
    old: Any,
    initial: Any,
    recorded: Any,
    sensors: SensorConverter,
    actions: ActionConverter,
) -> Any:
    transitions, sources = replay_buffer.convert_transitions(recorded, sensors, actions)
    buffer = replay_buffer.fill_buffer(initial.replay, transitions)
    if old is None:
        new = initial._replace(replay=buffer, update_count=SENSOR_RESTART_COUNT)
    else:
        input_map = sensors.create_input_map(old.normalizer, recorded.before.vector)
        proximity_map = sensors.create_proximity_map(old.normalizer)
        buffer, imitation = replay_buffer.convert_indices(old, buffer, sources)
        new = old._replace(
            normalizer=sensors.convert_normalizer(old.normalizer),
            actor_critic=networks.convert_actor_critic(
                change, old.actor_critic, concatenate_maps(input_map, proximity_map), actions
            ),
            replay=buffer,
            imitation=networks.convert_imitation(
                change, imitation, input_map, proximity_map, actions
            ),
        )
        if old.planner is not None:
            model = networks.convert_model(
                change, old.planner.model, input_map, proximity_map, sensors, actions
            )
            planner = old.planner._replace(model=model, rollouts=initial.planner.rollouts)
            new = new._replace(planner=planner)
    if change.changes_task:
        max_count = SENSOR_RESTART_COUNT if change.adds_sensors else RESTART_COUNT
        new = new._replace(update_count=min(new.update_count, max_count))
    if change.adds_sensors or change.changes_heads:
        new = new._replace(replay=buffer._replace(stale_count=buffer.size))
    return new


def _convert_unit_weights(
    change: SpaceChange, old: Any, critic: Any, unit_map: units.UnitMap, actions: ActionConverter
) -> Any:
    """Return `critic` with the old learner's action counts and local weights, per new unit."""
    sources, variants, targets = unit_map
    option_count, unit_count = change.new.heads.action_count, change.new.features.size
    action_counts = np.zeros((option_count, unit_count))
    local_weights = np.zeros((1 + option_count, unit_count))
    if old.approximator is None:
        old_counts = (old.table.action_counts @ table.get_joint_options(change.old.heads)).T
    else:
        old_counts = old.approximator.actor_critic.action_counts
        values, advantages = np.split(old.approximator.actor_critic.local_weights[:, sources], [1])
        local_weights[:, targets] = np.vstack([values, actions.weights.T @ advantages])
    counts = actions.convert_counts(old_counts[:, sources]) / (variants.max(initial=0) + 1)
    np.add.at(action_counts.T, targets, counts.T)
    return critic._replace(action_counts=action_counts, local_weights=local_weights)
