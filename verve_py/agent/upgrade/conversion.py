"""Builds the current state from format 1's arrays, by overwriting fields of an initial state.

Format 1's actor-critic was linear in the same RBF features. Its weights become `local_weights`, and
the network, whose outputs start at 0, adds nothing until it is trained.
"""

import contextlib
from collections.abc import Iterator
from typing import TypeVar

import jax
import numpy as np

from verve_py.agent import actor_critic
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.crowd import batched_step
from verve_py.agent.crowd.batched_step import CrowdState
from verve_py.agent.settings import MIN_UPDATE_RATE
from verve_py.agent.state import Approximator, EpisodeState, State, Stats, init, replace_fields
from verve_py.agent.transitions import Statistics
from verve_py.agent.upgrade import features, format_1, model, replay_buffer, table
from verve_py.features.tabular import TabularFeatures
from verve_py.runtime.algorithm import check_bounds
from verve_py.runtime.packing import NamedArrays, Packing, get_named_leaves
from verve_py.storage.record import SavedAgent
from verve_py.xla import aot, cpu

Tree = TypeVar("Tree")

_init_state = jax.jit(init, static_argnums=0)
_init_crowd_state = jax.jit(batched_step.init_crowd_state, static_argnums=(0, 1))

# `local_weights` decay over this many updates, slowly enough to preserve the policy.
LOCAL_DECAY_UPDATES = 50_000
# The minimum update count. The initial learning rates would destabilise a trained agent, and its
# `value_offset` would move.
MIN_UPDATE_COUNT = 2500


def convert_state(blueprint: Blueprint, old: NamedArrays) -> NamedArrays:
    """Return the current leaves for the finite arrays `old`. Raises ValueError if inconsistent."""
    with _use_host():
        format_1.check_state(blueprint, old)
        initial: State = jax.device_get(_init_state(blueprint, old["key"]))
        learner = initial.learner
        statistics = _cast_like(learner.statistics, _convert_statistics(old, learner.statistics))
        if isinstance(blueprint.features, TabularFeatures):
            learner = learner._replace(units=old["brain.units"] > 0)
        else:
            learner = learner._replace(units=features.convert_units(blueprint, old, learner.units))
        if learner.approximator is not None:
            converted = _convert_approximator(blueprint, old, learner.approximator, statistics)
            learner = learner._replace(approximator=converted)
        if learner.table is not None:
            learner = learner._replace(table=table.convert_table(blueprint, old, learner.table))
        stats = {name: old[f"stats.{name}"] for name in Stats._fields if f"stats.{name}" in old}
        episode = _convert_episode(blueprint, old, "body", initial.episode)
        state = replace_fields(
            initial,
            learner=learner._replace(statistics=statistics),
            episode=replace_fields(episode, action_value=old["stats.value"]),
            key=old["key"],
            stats=replace_fields(initial.stats, **stats),
        )
        return get_named_leaves(_cast_like(initial, state))


def load_crowd_state(
    blueprint: Blueprint, saved: SavedAgent, packing: Packing, slot_count: int
) -> CrowdState:
    """Return the crowd state in a file of any format. `packing` is that of the current format."""
    if saved.source_format > 1:
        arrays = packing.decompress_arrays(saved.bodies)
    else:
        old_packing = Packing(format_1.describe_crowd_state(blueprint, slot_count), header_size=0)
        old = old_packing.from_arrays(old_packing.decompress_arrays(saved.bodies))
        if not isinstance(blueprint.features, TabularFeatures):
            old["brain.units.centres"] = saved.arrays["brain.units.centres"].read()
        with _use_host():
            initial: CrowdState = jax.device_get(_init_crowd_state(blueprint, slot_count))
            slots = _convert_episode(blueprint, old, "slots", initial.slots)
        arrays = get_named_leaves(replace_fields(initial, slots=slots, first_slot=old["first"]))
    loaded: CrowdState = packing.from_arrays(arrays)
    return loaded


@contextlib.contextmanager
def _use_host() -> Iterator[None]:
    """Compute on the private CPU device. Overflow is ignored here; validation rejects it later."""
    with jax.default_device(cpu.get_device()), aot.override_jax_config(), np.errstate(all="ignore"):
        yield


def _convert_statistics(old: NamedArrays, initial: Statistics) -> Statistics:
    def get_rewards(*names: str) -> np.ndarray:
        return np.array([old[f"brain.rewards.{name}"] for name in names], float)

    mean_abs, mean_terminal, mean_nonterminal, termination_count = get_rewards(
        "typical", "usual_final", "usual_ongoing", "endings"
    )
    termination_rate = min(termination_count / max(int(old["stats.steps"]), 1), 1)
    # Format 1 has no mean square. This is exact if nonzero non-terminal rewards are equal in size.
    mean_abs_nonterminal = max(mean_abs - termination_rate * abs(mean_terminal), 0)
    mean_squared = mean_abs_nonterminal * format_1.get_max_reward(old, "ongoing")
    return replace_fields(
        initial,
        outlier_filter=replace_fields(
            initial.outlier_filter,
            max_accepted_magnitude=old["brain.gauge.largest"],
            last_outlier_magnitude=old["brain.gauge.doubted"],
        ),
        mean_interval=old["brain.period"],
        step_count=old["stats.steps"],
        # Not counted in format 1. Any large count ends the strong curiosity of the first steps.
        positive_count=old["stats.steps"] * get_rewards("ongoing.highest", "final.highest").any(),
        mean_reward=mean_nonterminal + termination_rate * (mean_terminal - mean_nonterminal),
        mean_abs_reward=mean_abs,
        mean_squared_reward=mean_squared + termination_rate * mean_terminal**2,
        nonterminal_bounds=get_rewards("ongoing.lowest", "ongoing.highest"),
        terminal_bounds=get_rewards("final.lowest", "final.highest"),
        termination_rate=termination_rate,
        idleness=replace_fields(initial.idleness, step_count=old["stats.steps"]),
    )


def _convert_approximator(
    blueprint: Blueprint, old: NamedArrays, initial: Approximator, statistics: Statistics
) -> Approximator:
    heads, step_count = blueprint.heads, int(old["brain.age"])
    weights = np.vstack([old["brain.weights.values"][:1], old["brain.weights.preferences"]])
    critic = replace_fields(
        initial.actor_critic,
        value_unit=actor_critic.VALUE_UNIT * float(statistics.reward_scale),
        local_weights=weights,
        local_updates_left=np.float32(LOCAL_DECAY_UPDATES if step_count else 0),
        action_counts=format_1.get_visit_counts(old) / heads.sizes[heads.head_indices, None],
    )
    updates_per_step = 1 if blueprint.uses_model else MIN_UPDATE_RATE
    update_count = int(max(step_count, MIN_UPDATE_COUNT) * updates_per_step)
    approximator = replace_fields(
        initial,
        normalizer=features.convert_normalizer(blueprint, old),
        actor_critic=critic,
        update_count=update_count if step_count else 0,
    )
    if initial.planner is None or not step_count:
        return approximator
    transitions = replay_buffer.read_transitions(blueprint, old)
    converted = model.convert_model(
        blueprint, old, initial.planner.model, statistics, approximator.normalizer, transitions
    )
    return approximator._replace(
        replay=replay_buffer.fill_buffer(transitions, initial.replay),
        planner=replace_fields(
            initial.planner, model=converted, mean_loss=old["brain.model.error"]
        ),
    )


def _convert_episode(
    blueprint: Blueprint, old: NamedArrays, prefix: str, initial: EpisodeState
) -> EpisodeState:
    """Convert the episode state, or the stack of them, whose arrays are under `prefix`."""
    vector, unit_index = old[f"{prefix}.situation.point"], old[f"{prefix}.unit"]
    check_bounds(f"{prefix}.unit", unit_index, 0, blueprint.features.size - 1)
    is_exact = np.ones(unit_index.shape, bool)
    if not isinstance(blueprint.features, TabularFeatures):
        is_exact = (old["brain.units.centres"].T[unit_index] == vector).all(-1)
    action_mask = old[f"{prefix}.situation.legal"]
    return replace_fields(
        initial,
        observation=replace_fields(initial.observation, vector=vector, action_mask=action_mask),
        location=replace_fields(initial.location, unit_index=unit_index, is_exact=is_exact),
        has_decision=old[f"{prefix}.decisions"] > 0,
        action_index=old[f"{prefix}.choice"],
        tally=replace_fields(initial.tally, credited=old[f"{prefix}.choice"]),
        reward=old[f"{prefix}.reward"],
        duration=old[f"{prefix}.seconds"],
        in_episode=old[f"{prefix}.in_episode"],
    )


def _cast_like(template: Tree, tree: Tree) -> Tree:
    cast: Tree = jax.tree.map(
        lambda template_leaf, leaf: np.array(leaf, template_leaf.dtype, order="C"), template, tree
    )
    return cast
