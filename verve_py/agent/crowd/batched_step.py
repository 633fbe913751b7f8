"""A crowd's pure step: select an action for each environment, then update the shared learner.

Every environment adds its transition to the replay buffer or the table. The gradient updates
of a frame grow with the cube root of the environments, so most of them cost one action selection.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from verve_py.agent import policy, stepping
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.settings import Rates
from verve_py.agent.state import EpisodeState, State, init_episode
from verve_py.core import outliers
from verve_py.core.arrays import Scalar
from verve_py.spaces.frame import Frame
from verve_py.xla.kernels import apply_if, keep_in_kernel, select_tree

MIN_UPDATE_BUDGET = 3  # Per frame. In a smaller crowd, every decision triggers an update.


class CrowdState(NamedTuple):
    slots: EpisodeState  # With a leading axis of one entry per environment.
    first_slot: Scalar  # The slot that is stepped first, in round-robin order.


class BatchedStepInput(NamedTuple):
    """The input of one frame. Each field has one row per slot."""

    observation: Any
    reward: Any
    terminated: Any
    truncated: Any
    dt: Any
    mask: Any
    active: Any
    # True where an episode ended in `final`, and `observation` starts the next one.
    restarted: Any
    final: Any
    has_observation: Any  # If False, the slot terminates, and its last observation stands in.


class BatchedOverride(NamedTuple):
    """The actions that the game applied. Each field has one row per slot."""

    action: Any
    is_overridden: Any
    is_demonstration: Any


class _LoopCarry(NamedTuple):
    state: State
    crowd_state: CrowdState
    updating_count: Scalar  # Environments that have triggered an update so far.
    stepped_count: Scalar  # Slots that have been stepped.
    is_restart: Scalar  # Whether the current slot has ended an episode and now starts the next.
    outlier: tuple[Scalar, Scalar]  # The frame's last outlying reward, or 0, and its `terminated`.


def init_crowd_state(blueprint: Blueprint, slot_count: int) -> CrowdState:
    episode = init_episode(blueprint)
    slots = jax.tree.map(lambda leaf: jnp.repeat(leaf[None], slot_count, axis=0), episode)
    return CrowdState(slots, jnp.int32(0))


def step_crowd(
    blueprint: Blueprint,
    rates: Rates,
    state: State,
    crowd_state: CrowdState,
    batch: BatchedStepInput,
    learning: Scalar,
) -> tuple[State, CrowdState, jax.Array, jax.Array]:
    """Step every active slot. Return both states, the actions and the work for `run_work`."""
    slot_count, first_slot, slots = len(batch.active), crowd_state.first_slot, crowd_state.slots
    slots = slots._replace(
        in_episode=slots.in_episode & batch.active, has_decision=slots.has_decision & batch.active
    )
    # RBF units added during this frame are found by exact match, and enter `basis` on the next.
    basis = policy.precompute_basis(blueprint, state.learner)
    active_count = batch.active.sum(dtype=jnp.float32)

    def step_slot(carry: _LoopCarry) -> _LoopCarry:
        slot = (first_slot + carry.stepped_count) % slot_count
        row: BatchedStepInput = jax.tree.map(lambda rows: rows[slot], batch)
        is_final = row.active & row.restarted & ~carry.is_restart
        frame = Frame(
            observation=jnp.where(is_final, row.final, row.observation),
            reward=row.reward,
            terminated=row.terminated & ~carry.is_restart,
            truncated=row.truncated & ~carry.is_restart,
            dt=row.dt,
            mask=row.mask | is_final,
            learning=learning,
        )
        carry = apply_if(
            row.active,
            lambda carry: _step_environment(
                blueprint, rates, carry, slot, frame, row.has_observation, basis, active_count
            ),
            carry,
        )
        return carry._replace(stepped_count=carry.stepped_count + ~is_final, is_restart=is_final)

    zero, false = jnp.int32(0), jnp.bool_(False)
    initial = _LoopCarry(
        state, CrowdState(slots, first_slot), zero, zero, false, (jnp.float32(0), false)
    )
    final = jax.lax.while_loop(
        lambda carry: carry.stepped_count < slot_count, keep_in_kernel(step_slot), initial
    )
    crowd_state = final.crowd_state
    actions = jax.vmap(blueprint.heads.decode_action)(crowd_state.slots.action_index)
    decision_count = final.updating_count.astype(jnp.float32)
    last_episode = _get_slot(crowd_state.slots, (crowd_state.first_slot - 1) % slot_count)
    outlier_filter, _ = outliers.filter_reward_outlier(
        final.state.learner.statistics.outlier_filter, *final.outlier
    )
    updated = _set_outlier_filter(final.state, outlier_filter)
    unit_index = last_episode.location.unit_index
    updated, work = stepping.describe_work(blueprint, rates, updated, decision_count, unit_index)
    return updated, crowd_state, actions, work


def override_actions(
    blueprint: Blueprint, crowd_state: CrowdState, batch: BatchedOverride
) -> CrowdState:
    """Replace the pending action of each overridden slot with the one that the game applied."""

    def override_slot(episode: EpisodeState, row: BatchedOverride) -> EpisodeState:
        overridden = stepping.override_episode_action(
            blueprint, episode, row.action, row.is_demonstration
        )
        return select_tree(row.is_overridden, overridden, episode)

    return crowd_state._replace(slots=jax.vmap(override_slot)(crowd_state.slots, batch))


def _get_slot(slots: EpisodeState, slot: Scalar) -> EpisodeState:
    episode: EpisodeState = jax.tree.map(
        lambda rows: jax.lax.dynamic_index_in_dim(rows, slot, 0, False), slots
    )
    return episode


def _set_outlier_filter(state: State, outlier_filter: outliers.OutlierFilterState) -> State:
    statistics = state.learner.statistics._replace(outlier_filter=outlier_filter)
    return state._replace(learner=state.learner._replace(statistics=statistics))


def _step_environment(
    blueprint: Blueprint,
    rates: Rates,
    carry: _LoopCarry,
    slot: Scalar,
    frame: Frame,
    has_observation: Scalar,
    basis: Any,
    active_count: Scalar,
) -> _LoopCarry:
    (slots, first_slot), update_count = carry.crowd_state, carry.updating_count.astype(jnp.float32)
    has_budget = (update_count < MIN_UPDATE_BUDGET) | (update_count**3 < active_count)
    state = carry.state._replace(episode=_get_slot(slots, slot))
    old_filter = state.learner.statistics.outlier_filter
    state, context = stepping.advance_clock(blueprint, rates, state, frame)
    observation = select_tree(has_observation, context.observation, state.episode.observation)
    context = context._replace(observation=observation)
    # The filter accepts an outlier that repeats. One glitch can reach every environment, so the
    # outliers of a frame update the filter once, after the last slot.
    new_filter, is_outlier = state.learner.statistics.outlier_filter, context.is_reward_outlier
    state = _set_outlier_filter(state, select_tree(is_outlier, old_filter, new_filter))
    outlier = select_tree(
        is_outlier, (jnp.float32(frame.reward), context.terminated), carry.outlier
    )
    # In tabular mode every new state needs its own unit, whichever environment visits it.
    updates_centers = has_budget | blueprint.features.is_tabular(state.learner.units)
    state, should_learn = apply_if(
        context.is_decision_step,
        lambda old: stepping.run_decision_step(
            blueprint,
            rates,
            old[0],
            context,
            basis,
            updates_centers=updates_centers,
            environment_count=active_count,
        ),
        (state, jnp.bool_(False)),
    )
    slots = jax.tree.map(
        lambda rows, row: jax.lax.dynamic_update_index_in_dim(rows, row, slot, 0),
        slots,
        state.episode,
    )
    triggers_update, next_slot = should_learn & has_budget, (slot + 1) % len(slots.reward)
    return carry._replace(
        state=state._replace(episode=carry.state.episode),
        crowd_state=CrowdState(slots, jnp.where(triggers_update, next_slot, first_slot)),
        updating_count=carry.updating_count + triggers_update,
        outlier=outlier,
    )
