"""The agent's step in stages, so that a frame waits only for the selection of its action."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from verve_py.agent import decision, policy, recording, specialization, stepping
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.settings import Rates
from verve_py.agent.state import State
from verve_py.core import chance
from verve_py.core.arrays import PerHead, Scalar
from verve_py.runtime.algorithm import Preselection, SplitStep
from verve_py.runtime.packing import Stage
from verve_py.spaces.frame import Frame
from verve_py.xla.kernels import apply_if

# Substrings of the names of the state's leaves, by the first stage that uses them.
_LEARN_LEAVES = ".optimizer.", ".actor_critic.target", ".planner.model.", ".imitation.network."
_ACT_LEAVES = ".replay.", ".table.", ".centers", ".local_weights", ".action_counts", ".indices"


def get_split_step(blueprint: Blueprint) -> SplitStep | None:
    if not blueprint.has_network:
        return None
    return SplitStep(
        preselect=preselect_action,
        act=stepping.begin_step,
        learn=(_run_specialized_work, stepping.run_work),
        work_size=stepping.WORK_SIZE,
        get_first_stage=_get_first_stage,
        select_first_action=_select_first_action,
    )


def specialize_step(
    blueprint: Blueprint, state: State | None
) -> Callable[..., tuple[State, PerHead]]:
    needs_rare_features = state is not None and (
        specialization.uses_rare_features(state.learner) | state.episode.is_demonstration
    )
    return (
        _run_specialized_step
        if blueprint.has_network and not needs_rare_features
        else stepping.step
    )


def preselect_action(
    blueprint: Blueprint, rates: Rates, state: State, frame: Frame
) -> Preselection:
    """Return the action of a learning step, valid where the network alone determines it.

    It then needs none of the RBF units, whose computation XLA removes as dead code.
    """
    assert state.learner.approximator is not None
    has_local_weights = state.learner.approximator.actor_critic.has_local_weights
    state, context = stepping.advance_clock(blueprint, rates, state, frame)
    learner, episode, key, _ = specialization.omit_local_weights(state)
    may_be_idle = episode.has_decision & recording.is_unchanged(
        blueprint, episode.observation, context.observation
    )
    needs_step = context.is_decision_step & (
        may_be_idle | has_local_weights | policy.is_table_active(blueprint, learner)
    )

    def select_action(_: PerHead) -> PerHead:
        basis = policy.precompute_basis(blueprint, learner)
        encoded = policy.encode_observation(blueprint, learner, basis, context.observation)
        result = decision.decide_by_network(blueprint, rates, learner, basis, encoded, 0.0, key)
        return result.action_index

    action_index = apply_if(
        context.is_decision_step & ~needs_step, select_action, episode.action_index
    )
    return Preselection(~needs_step, blueprint.heads.decode_action(action_index), action_index)


def _run_specialized_step(
    blueprint: Blueprint, rates: Rates, state: State, frame: Frame
) -> tuple[State, PerHead]:
    state, action = stepping.step(blueprint, rates, specialization.omit_rare_features(state), frame)
    return specialization.restore_rare_features(state), action


def _run_specialized_work(
    blueprint: Blueprint, rates: Rates, state: State, work: jax.Array
) -> State:
    state = stepping.run_work(blueprint, rates, specialization.omit_rare_features(state), work)
    return specialization.restore_rare_features(state)


def _get_first_stage(name: str) -> Stage:
    if any(part in name for part in _LEARN_LEAVES):
        return Stage.LEARN
    return Stage.ACT if any(part in name for part in _ACT_LEAVES) else Stage.PRESELECT


def _select_first_action(blueprint: Blueprint, rates: Rates, seed: Scalar, frame: Frame) -> PerHead:
    """Return the first action of `init(blueprint, seed)`, all of whose advantages are 0."""
    heads, key = blueprint.heads, chance.create_key(seed)
    scores, action_mask = jnp.zeros(heads.action_count, jnp.float32), heads.expand_mask(frame.mask)
    return heads.decode_action(
        decision.explore_scores(blueprint, rates, scores, action_mask, 0, 0.0, key)
    )
