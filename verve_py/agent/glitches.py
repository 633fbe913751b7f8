"""Classifies a transition as unusual or out of range, for `burst_filter` to discard."""

import jax.numpy as jnp

from verve_py.agent import burst_filter
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.model import dynamics
from verve_py.agent.policy import EncodedObservation
from verve_py.agent.state import State
from verve_py.core import idle
from verve_py.core.arrays import Scalar
from verve_py.core.reductions import reduce_any
from verve_py.features.normalization import MAX_INPUT, flag_unseen_values, normalize_vector


def detect_glitch(
    blueprint: Blueprint,
    state: State,
    after: EncodedObservation,
    step: idle.Step,
    environment_count: Scalar | int,
) -> tuple[burst_filter.BurstFilter, Scalar]:
    """Return the new burst filter, and whether to discard the step into `after`."""
    statistics, approximator = state.learner.statistics, state.learner.approximator
    assert approximator is not None
    before = state.episode.observation.vector
    inputs = normalize_vector(blueprint.encoder, approximator.normalizer, before)
    is_clipped = jnp.abs(inputs) >= MAX_INPUT
    change, is_jump = jnp.abs(after.inputs - inputs), jnp.zeros_like(is_clipped)
    if approximator.planner is not None:
        scale = dynamics.get_change_scale(blueprint, approximator.planner.model)
        is_jump = (change > dynamics.JUMP_ERROR * scale) & ~step.terminated
    is_unseen = flag_unseen_values(
        blueprint.encoder, approximator.normalizer, after.observation.vector
    )
    # A run of such steps begins with a jump, so a smooth drift out of range is recorded.
    begins_run = is_jump & (change > burst_filter.MIN_JUMP)
    continues_run = is_clipped & (state.episode.replay_index < 0)
    is_out_of_range = reduce_any(is_unseen & (begins_run | continues_run))
    # A large reward or a recurring state is part of the task, wherever it is.
    is_out_of_range &= (
        jnp.abs(step.reward) <= 2 * statistics.reward_scale
    ) & ~after.location.is_exact
    has_warmed_up = approximator.update_count >= burst_filter.WARM_UP_UPDATES
    new_filter, is_discarded = burst_filter.skip_out_of_range(
        statistics.burst_filter, is_out_of_range & step.is_valid & has_warmed_up, environment_count
    )
    if isinstance(environment_count, int):  # Not in a crowd.
        return new_filter, is_discarded
    new_filter, is_thinned = burst_filter.filter_transition(
        new_filter,
        is_valid=step.is_valid,
        is_unusual=reduce_any(is_clipped | is_jump),
        step_count=statistics.step_count,
        environment_count=environment_count,
    )
    return new_filter, is_discarded | (is_thinned & has_warmed_up)
