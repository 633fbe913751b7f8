"""Replays a segment of transitions, latest first, by Q(lambda) or expected Sarsa(lambda).

Returns are not cut at exploratory actions (Peng and Williams 1996): a region often takes several
steps to cross, and only then does an action's effect show. They are cut before an overridden
action, whose rewards say nothing about the agent's policy.

Given the greedy actions, an update is linear in the rewards. So the same update on the novelty
bonus alone tracks its part of each value, which `value` subtracts. It affects no action.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core.arrays import PerSensor, Scalar
from verve_py.core.averages import lerp
from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.core.reductions import reduce_sum_folded
from verve_py.core.selection import compute_epsilon_greedy_probs, get_best_score, select_greedy
from verve_py.core.tables import read_row_before_write, read_slice, stack_fields, write_slice
from verve_py.core.td import compute_td_target
from verve_py.revision.buffer import NO_STEP, OVERRIDDEN_STEP, SEGMENT_LENGTH, ReplayBuffer
from verve_py.revision.config import StaticConfig
from verve_py.revision.exploration import ExplorationState
from verve_py.revision.heads import PerRule
from verve_py.revision.regions import RegionRules, RegionTree, Split
from verve_py.revision.settings import Hyperparameters
from verve_py.revision.splitting import Sample, SweepContext, accumulate_sample, evaluate_split
from verve_py.xla.kernels import apply_if, keep_in_kernel

# Targets are lowered by this fraction of the action gap, so that the greedy action is robust to the
# aliasing within a region (advantage learning: Baird 1995, Bellemare et al. 2016).
_ADVANTAGE_LEARNING_ALPHA = 0.25
# The lambda of the returns. Regions over discrete sensors alias less, so they bootstrap more.
_TRACE_DECAY, _DISCRETE_TRACE_DECAY = 0.88, 0.65
_MIN_STEP_SIZE_FRACTION = 0.0125


class ReplayContext(NamedTuple):
    """What stays constant during one decision's replays."""

    hparams: Hyperparameters
    buffer: ReplayBuffer
    exploration: ExplorationState
    reward_scale: Scalar


class ErrorSums(NamedTuple):
    """Sums over the TD errors of replayed transitions."""

    squared: Scalar
    impact: Scalar  # Absolute error times influence.
    signed: Scalar
    offset_sensitivity: Scalar  # How far `signed` would fall if all values rose by 1.
    bonus_signed: Scalar  # The part of `signed` that is due to the novelty bonus.

    def compute_offset_correction(self, signed: Scalar) -> Scalar:
        """Return half of the shift in all values that would make the sum `signed` zero."""
        sensitivity = self.offset_sensitivity
        return jnp.where(sensitivity > 0, signed / (2 * sensitivity), 0)


class _ReplayCarry(NamedTuple):
    regions: RegionTree
    errors: ErrorSums
    buffer_index: Scalar
    sample: Sample  # For the observation at `buffer_index`.
    trace_decay: Scalar  # The weight of its target in the previous step's return.
    offset_sensitivity: Scalar  # 1 minus the total weight of bootstrapped values in its target.
    bonus_target: Scalar  # The part of its target that is due to the novelty bonus.


class _RuleUpdate(NamedTuple):
    """One replayed update, with the discount and the bonus of the step into its observation."""

    region: Scalar
    old_rules: RegionRules
    new_rules: RegionRules
    action_mask: PerRule
    is_taken: PerRule
    discount: Scalar
    bonus: Scalar


def init_error_sums() -> ErrorSums:
    return ErrorSums(*[jnp.float32(0)] * len(ErrorSums._fields))


def replay_segment(
    config: StaticConfig,
    context: ReplayContext,
    regions: RegionTree,
    errors: ErrorSums,
    end_index: Scalar,
    sweep: SweepContext | None = None,
) -> tuple[RegionTree, ErrorSums]:
    """Learn from the transitions up to `end_index`. Within a `sweep`, also evaluate splits."""
    buffer, step_size = context.buffer, context.hparams.step_size
    decay = np.float32(_DISCRETE_TRACE_DECAY if config.is_discrete.all() else _TRACE_DECAY)

    def replay_transition(_: Scalar, carry: _ReplayCarry) -> _ReplayCarry:
        transition, sample = buffer.get_transition(config, carry.buffer_index), carry.sample
        observation, discount = transition.observation, transition.discount
        regions, region = carry.regions, carry.regions.find_leaf(observation)
        if sweep is not None:
            regions, region = _evaluate_split_if_due(config, regions, region, observation, sweep)
        rules, action_mask = (
            RegionRules(*read_row_before_write(regions.rules, region)),
            ~transition.is_masked,
        )
        is_taken = config.heads.encode_one_hot(sample.action) & sample.is_valid
        old_rules = rules
        rules, error = _update_rules(rules, action_mask, is_taken, sample, step_size)
        if sweep is not None:
            regions, counts = accumulate_sample(config, regions, region, observation, sample, error)
            rules = rules._replace(samples=jnp.maximum(rules.samples, is_taken * counts[:, None]))
        regions = regions._replace(rules=write_slice(regions.rules, stack_fields(rules), region))

        value = _compute_state_value(config, context, rules.value, action_mask)
        bonus = context.exploration.compute_bonus(observation, context.reward_scale)
        target = compute_td_target(
            reward=transition.reward + bonus - (1 - discount) * regions.value_offset,
            discount=discount,
            next_value=lerp(value, sample.target, carry.trace_decay),
        )
        update = _RuleUpdate(region, old_rules, rules, action_mask, is_taken, discount, bonus)
        bonus_values, bonus_error, bonus_target = apply_if(
            context.exploration.has_searched,
            lambda old: _update_bonus_values(config, context, carry, update, old[0]),
            (regions.bonus_values, zero, zero),
        )
        regions = regions._replace(bonus_values=bonus_values)
        sensitivity = sample.is_valid * carry.offset_sensitivity
        terms = ErrorSums(error**2, abs(error) * sample.influence, error, sensitivity, bonus_error)
        errors = jax.tree.map(jnp.add, carry.errors, terms)
        previous_index = buffer.rewind_index(carry.buffer_index)
        # In a full buffer, the row before the oldest is the newest.
        is_valid = (transition.step_kind != NO_STEP) & (previous_index != buffer.newest_index)
        next_region = jnp.where(sample.is_valid, region, -1)
        sample = Sample(is_valid, transition.action, transition.influence, target, next_region)
        sensitivity = 1 - discount * (1 - carry.trace_decay * sensitivity)
        trace_decay = decay * (is_valid & (transition.step_kind != OVERRIDDEN_STEP))
        return _ReplayCarry(
            regions, errors, previous_index, sample, trace_decay, sensitivity, bonus_target
        )

    action, zero = jnp.zeros(len(config.heads), jnp.int32), jnp.float32(0)
    invalid_sample = Sample(jnp.bool_(False), action, zero, zero, jnp.int32(-1))
    carry = jax.lax.fori_loop(
        np.int32(0),
        np.int32(SEGMENT_LENGTH + 1),
        keep_in_kernel(replay_transition),
        _ReplayCarry(regions, errors, end_index, invalid_sample, zero, zero, zero),
    )
    return carry.regions, carry.errors


def sum_greedy_values(
    config: StaticConfig, values: PerRule, q_values: PerRule, action_mask: PerRule
) -> Scalar:
    """Return the sum over heads of `values` at the actions that are greedy in `q_values`."""
    return _sum_rules(values * config.heads.encode_one_hot(select_greedy(q_values, action_mask)))


def _sum_rules(values: PerRule) -> Scalar:
    return reduce_sum_folded(reduce_sum_folded(values))


def _evaluate_split_if_due(
    config: StaticConfig,
    regions: RegionTree,
    region: Scalar,
    observation: PerSensor,
    sweep: SweepContext,
) -> tuple[RegionTree, Scalar]:
    """Evaluate `region` on its first visit in `sweep`. Also returns the leaf of `observation`."""

    def evaluate_region(carry: tuple[RegionTree, Scalar]) -> tuple[RegionTree, Scalar]:
        regions = evaluate_split(config, *carry, sweep)
        return regions, regions.find_leaf(observation, carry[1])

    is_due = Split(*read_slice(regions.splits, region)).sweep_number != sweep.number
    return apply_if(is_due, evaluate_region, (regions, region))


def _update_rules(
    rules: RegionRules, action_mask: PerRule, is_taken: PerRule, sample: Sample, step_size: Scalar
) -> tuple[RegionRules, Scalar]:
    """Move the taken action's value towards `sample.target`. Also returns the TD error."""
    q_value = _sum_rules(jnp.where(is_taken, rules.value, 0))
    action_gap = reduce_sum_folded(get_best_score(rules.value, action_mask)) - q_value
    error = sample.target - _ADVANTAGE_LEARNING_ALPHA * action_gap - q_value
    # Clipped so that a sweep's sum of squares fits a float32.
    error = jnp.where(sample.is_valid, error, 0).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    value = rules.value + _compute_increments(rules, is_taken, step_size, error)
    return rules._replace(value=value, updates=rules.updates + is_taken), error


def _update_bonus_values(
    config: StaticConfig,
    context: ReplayContext,
    carry: _ReplayCarry,
    update: _RuleUpdate,
    bonus_values: jax.Array,
) -> tuple[jax.Array, Scalar, Scalar]:
    """Repeat `update` for the bonus alone. Also returns its error, and the earlier target."""
    region, old_rules, new_rules, action_mask, is_taken, discount, bonus = update
    values = read_row_before_write(bonus_values, region)
    q_value = _sum_rules(values * is_taken)
    action_gap = sum_greedy_values(config, values, old_rules.value, action_mask) - q_value
    error = carry.bonus_target - _ADVANTAGE_LEARNING_ALPHA * action_gap - q_value
    error *= carry.sample.is_valid
    values += _compute_increments(old_rules, is_taken, context.hparams.step_size, error)
    value = _compute_state_value(config, context, new_rules.value, action_mask, values)
    target = compute_td_target(
        reward=bonus - (1 - discount) * carry.regions.bonus_offset,
        discount=discount,
        next_value=lerp(value, carry.bonus_target, carry.trace_decay),
    )
    return write_slice(bonus_values, values, region), error, target


def _compute_increments(
    rules: RegionRules, is_taken: PerRule, step_size: Scalar, error: Scalar
) -> PerRule:
    sample_counts = reduce_sum_folded(jnp.where(is_taken, rules.samples, 0))
    annealing = jnp.maximum(1 / jnp.sqrt(sample_counts + 1), _MIN_STEP_SIZE_FRACTION)
    steps = step_size * annealing * error
    return is_taken * steps[:, None] / len(steps)


def _compute_state_value(
    config: StaticConfig,
    context: ReplayContext,
    q_values: PerRule,
    action_mask: PerRule,
    values: PerRule | None = None,
) -> Scalar:
    """Return the mean of `values`, by default `q_values`, under the policy of `q_values`."""
    if config.on_policy:
        # An expectation, because the stored next action came from an older policy.
        epsilon = context.exploration.compute_epsilon(context.hparams.exploration)
        probabilities = compute_epsilon_greedy_probs(q_values, action_mask, epsilon=epsilon)
        return _sum_rules((q_values if values is None else values) * probabilities)
    if values is None:
        return reduce_sum_folded(get_best_score(q_values, action_mask))
    return sum_greedy_values(config, values, q_values, action_mask)
