"""The frozen policy: greedy in the extrinsic advantages, with no exploration."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from verve_py.agent import actor_critic, imitation
from verve_py.agent.actor_critic import EXTRINSIC
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.state import Approximator, LearnerState
from verve_py.agent.table import value_table
from verve_py.agent.transitions import MaskedObservation
from verve_py.core.arrays import PerAction, PerHead, Scalar
from verve_py.features import normalization
from verve_py.features.representation import Location
from verve_py.xla.kernels import apply_if


class EncodedObservation(NamedTuple):
    """An observation with its normalised inputs and its nearest RBF unit."""

    observation: MaskedObservation
    inputs: jax.Array
    location: Location


class GreedyEstimate(NamedTuple):
    """The greedy action, and the estimates that it was selected by."""

    action_index: PerHead
    value: Scalar  # Of the state, in reward units.
    advantages: PerAction  # The network's. This and `prior` are in the critic's units.
    prior: PerAction
    is_tabular: Scalar | bool  # Whether the action and the value come from the table instead.


def precompute_basis(blueprint: Blueprint, learner: LearnerState) -> Any:
    if learner.approximator is None:
        return None
    return blueprint.features.precompute_basis(learner.units, learner.approximator.normalizer)


def encode_observation(
    blueprint: Blueprint, learner: LearnerState, basis: Any, observation: MaskedObservation
) -> EncodedObservation:
    inputs = vector = observation.vector
    if learner.approximator is not None:
        inputs = normalization.normalize_vector(
            blueprint.encoder, learner.approximator.normalizer, vector
        )
    location = blueprint.features.locate_vector(learner.units, basis, vector, inputs)
    return EncodedObservation(observation, inputs, location)


def is_table_active(blueprint: Blueprint, learner: LearnerState) -> Scalar | bool:
    """Return whether tabular values apply anywhere, as a bool if that is known statically."""
    if learner.table is None or learner.approximator is None:
        return learner.table is not None
    return blueprint.features.is_tabular(learner.units)


def uses_table(blueprint: Blueprint, learner: LearnerState, location: Location) -> Scalar | bool:
    """Return whether tabular values apply at `location`, as a bool if that is known statically."""
    is_active = is_table_active(blueprint, learner)
    return is_active if isinstance(is_active, bool) else is_active & location.is_exact


def compute_prior(
    blueprint: Blueprint, approximator: Approximator, encoded: EncodedObservation
) -> PerAction:
    """Return the imitation term that is added to the extrinsic advantages at `encoded`."""
    return imitation.compute_prior(
        blueprint,
        approximator.imitation,
        approximator.normalizer,
        encoded.inputs,
        encoded.observation.action_mask,
    )


def estimate_greedy(
    blueprint: Blueprint, learner: LearnerState, basis: Any, encoded: EncodedObservation
) -> GreedyEstimate:
    """Evaluate the table where it has experience of `encoded`, and else the network."""
    heads, action_mask, unit_index = (
        blueprint.heads,
        encoded.observation.action_mask,
        encoded.location.unit_index,
    )
    greedy = jnp.zeros(len(heads), jnp.float32), jnp.float32(0)
    advantages = prior = jnp.zeros(heads.action_count, jnp.float32)
    if learner.approximator is not None:
        critic = learner.approximator.actor_critic
        estimates, _ = actor_critic.compute_estimates(
            blueprint,
            critic,
            critic.averaged,
            learner.approximator.normalizer,
            basis,
            encoded.inputs[None],
        )
        value = estimates.values[0, EXTRINSIC] * critic.value_unit + critic.value_offset
        advantages = estimates.advantages[0, EXTRINSIC]
        prior = compute_prior(blueprint, learner.approximator, encoded)
        greedy = heads.select_greedy(advantages + prior, action_mask), value
    if learner.table is None:
        return GreedyEstimate(*greedy, advantages, prior, is_tabular=False)

    def look_up_greedy(
        _: Any, table: value_table.ValueTable = learner.table
    ) -> tuple[PerHead, Scalar]:
        action, value = value_table.select_greedy(
            table, unit_index, heads.get_joint_mask(action_mask)
        )
        return jnp.asarray(heads.joint_action_indices)[action], value

    is_exact = uses_table(blueprint, learner, encoded.location)
    if learner.approximator is not None:  # The network generalises to a state with no experience.
        is_exact &= learner.table.action_counts[unit_index].sum() > 0
    return GreedyEstimate(*apply_if(is_exact, look_up_greedy, greedy), advantages, prior, is_exact)
