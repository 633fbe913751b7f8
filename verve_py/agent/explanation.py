"""The frozen policy's action values, and their conversion to dicts by option name."""

import struct
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from verve_py.agent import policy, stepping
from verve_py.agent.action_heads import ActionHeads
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.policy import EncodedObservation
from verve_py.agent.state import LearnerState, State
from verve_py.agent.table import value_table
from verve_py.agent.transitions import MaskedObservation
from verve_py.core import selection
from verve_py.core.arrays import PerAction, PerHead
from verve_py.core.reductions import reduce_max
from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import ScalarSpace, Space, iter_labelled_scalars
from verve_py.xla.kernels import apply_if

_RELATIVE_MARGIN = 1e-6  # A difference that survives float32 rounding.

ValueDecoder = Callable[[Any, Sequence[bool] | None], dict[Any, Any]]


class OptionEstimates(NamedTuple):
    """The frozen policy at one state. `values` and `scores` are in reward units."""

    action_index: PerHead
    values: PerAction
    scores: PerAction  # What the policy maximises in each head, including the imitation prior.


def compute_action_values(
    blueprint: Blueprint, state: State, observation: ArrayLike, mask: ArrayLike = True
) -> PerAction:
    """Return the Q-value of each option of each head, with the other heads greedy.

    The greedy option has the highest value of its head: an option that the policy rules out, as
    untried or not demonstrated, is capped below it. A masked option's value is only finite.
    """
    basis = policy.precompute_basis(blueprint, state.learner)
    parsed = stepping.parse_query(blueprint, state, observation, mask)
    return estimate_options(blueprint, state.learner, basis, parsed).values


def estimate_options(
    blueprint: Blueprint, learner: LearnerState, basis: Any, observation: MaskedObservation
) -> OptionEstimates:
    """Evaluate the table or the network, whichever `policy.estimate_greedy` uses."""
    encoded = policy.encode_observation(blueprint, learner, basis, observation)
    if learner.approximator is None:
        return _estimate_by_table(blueprint, learner, encoded)
    greedy = policy.estimate_greedy(blueprint, learner, basis, encoded)
    return apply_if(
        greedy.is_tabular,
        lambda _: _estimate_by_table(blueprint, learner, encoded),
        _estimate_by_network(blueprint, learner, greedy),
    )


def _estimate_by_network(
    blueprint: Blueprint, learner: LearnerState, greedy: policy.GreedyEstimate
) -> OptionEstimates:
    assert learner.approximator is not None
    heads, critic = blueprint.heads, learner.approximator.actor_critic
    action_index, advantages = greedy.action_index, greedy.advantages
    scores = advantages + greedy.prior
    baseline = heads.sum_within_heads(advantages * heads.compute_action_weights(action_index))
    values = greedy.value + (advantages - baseline) * critic.value_unit

    # The critic has no data on an option that the imitation prior has always suppressed.
    is_selected = heads.get_selection_mask(jnp.floor(action_index + 0.5))
    is_outscored = ~is_selected & (scores < heads.sum_within_heads(scores * is_selected))
    best_values = heads.sum_within_heads(values * is_selected)
    caps = _subtract_margin(best_values, _RELATIVE_MARGIN * learner.statistics.reward_scale)
    values = jnp.where(is_outscored, jnp.minimum(values, caps), values)
    return OptionEstimates(action_index, values, scores * critic.value_unit)


def _estimate_by_table(
    blueprint: Blueprint, learner: LearnerState, encoded: EncodedObservation
) -> OptionEstimates:
    assert learner.table is not None
    heads, table, unit_index = blueprint.heads, learner.table, encoded.location.unit_index
    action_mask = heads.get_joint_mask(encoded.observation.action_mask)
    action, best_value = value_table.select_greedy(table, unit_index, action_mask)
    values, is_tried = table.action_values[unit_index], table.action_counts[unit_index] > 0
    is_candidate = value_table.restrict_to_demonstrated(table, unit_index, action_mask)

    # An untried action still has its initial value, so it is ranked below every tried one.
    min_tried_value = -selection.get_best_score(-values, is_tried)
    ceilings = jnp.where(is_tried, best_value, jnp.minimum(min_tried_value, best_value))
    caps = _subtract_margin(ceilings, learner.statistics.reward_scale)
    has_tried_candidate = reduce_max(is_tried & is_candidate)
    is_excluded = jnp.where(is_tried, ~is_candidate & (values >= best_value), has_tried_candidate)
    values = jnp.where(is_excluded, jnp.minimum(values, caps), values)

    # Each option's joint action is the greedy one with that option's head replaced.
    action_index = jnp.asarray(heads.joint_action_indices)[action]
    strides = np.cumprod([1, *heads.sizes], dtype=np.float32)[heads.head_indices]
    offsets = (heads.index_in_head - heads.expand_to_actions(action_index)) * strides
    values = values[action + offsets.astype(jnp.int32)]
    return OptionEstimates(action_index, values, values)


def _subtract_margin(values: jax.Array, margin: jax.Array) -> jax.Array:
    return values - (margin + _RELATIVE_MARGIN * jnp.abs(values))


def create_value_decoder(action_space: Space, heads: ActionHeads) -> ValueDecoder:
    """Return a function from a buffer of action values and a flat mask, or None, to a dict."""
    read_values = struct.Struct(f"{heads.action_count}f").unpack_from
    layouts, mask_start = [], 0
    for (label, head), start, size in zip(
        iter_labelled_scalars(action_space, "action"),
        heads.starts.tolist(),
        heads.sizes.tolist(),
        strict=True,
    ):
        mask_span = None  # The mask has no flags for a continuous head.
        if isinstance(head.spec, Discrete):
            mask_span, mask_start = slice(mask_start, mask_start + size), mask_start + size
        layouts.append((label, _list_options(head, size), slice(start, start + size), mask_span))

    def decode_values(buffer: Any, mask: Sequence[bool] | None) -> dict[Any, Any]:
        values, by_head = read_values(buffer), {}
        for label, options, span, mask_span in layouts:
            items = zip(options, values[span], strict=True)
            by_head[label] = dict(compress(items, mask[mask_span]) if mask and mask_span else items)
        return by_head if len(layouts) > 1 else by_head[label]

    return decode_values


def _list_options(head: ScalarSpace, size: int) -> Sequence[Any]:
    if isinstance(head.spec, Discrete):
        return head.value_names or [index + head.start for index in range(size)]
    assert head.spec.low is not None
    assert head.spec.high is not None
    levels: list[float] = np.linspace(head.spec.low, head.spec.high, size).tolist()
    return levels
