"""Adaptive dynamic programming (ADP): value iteration in a maximum-likelihood model."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.selection import get_best_score, sample_epsilon_greedy
from verve_py.core.tables import add_to_slice, read_slice, write_slice
from verve_py.core.td import compute_td_target
from verve_py.tabular.ell_matrix import ELLMatrix
from verve_py.tabular.learners.algorithm import ProblemSpec, TabularAlgorithm
from verve_py.tabular.mdp.simulator import StepResult

_BASE_SWEEP_LIMIT = 10_000
_SWEEPS_PER_HORIZON = 20  # The error decays by a factor of e per horizon.
_MAX_HORIZON = 1e6
_RELATIVE_TOLERANCE = 1e-7  # Of the residual, relative to the largest value.

_SweepCarry = tuple[jax.Array, jax.Array, jax.Array]  # The sweep count, q, and whether to continue.


class CountModel(NamedTuple):
    """The learned model. A passive learner has one action, which is to follow its policy."""

    visit_counts: jax.Array  # (states, actions)
    reward_sums: jax.Array  # (states, actions)
    next_states: jax.Array  # (states, actions, max_successors): the successors observed so far.
    transition_counts: jax.Array  # Of `next_states`. Terminating transitions are not counted.


class ADPState(NamedTuple):
    model: CountModel
    q: jax.Array
    previous_state: Scalar
    previous_action: Scalar
    has_transition: Scalar  # False at the start of an episode.


@dataclass(frozen=True)
class ADP(TabularAlgorithm[ADPState]):
    """Unless `passive`, rarely tried actions get an optimistic value (Russell and Norvig 2003)."""

    max_successors: int  # Of one state-action pair.
    passive: bool = False

    def init(self, spec: ProblemSpec) -> ADPState:
        state_count, action_count = spec.action_weights.shape
        zeros = jnp.zeros((state_count, 1 if self.passive else action_count))
        slots = jnp.zeros((*zeros.shape, self.max_successors))
        q = zeros if self.passive else zeros + spec.hyperparameters["optimistic_value"]
        model = CountModel(zeros, zeros, slots.astype(jnp.int32), slots)
        return ADPState(model, q, jnp.int32(0), jnp.int32(0), jnp.bool_(False))

    def step(
        self,
        spec: ProblemSpec,
        learner: ADPState,
        key: chance.Key,
        result: StepResult,
        done: Scalar,
    ) -> tuple[ADPState, Scalar]:
        index = learner.previous_state, learner.previous_action
        model = _update_model(learner.model, index, result, learner.has_transition)
        learner = learner._replace(model=model)
        if self.passive:
            action = spec.sample_policy_action(key, result.state)
        else:
            # Replan when an action's visit count reaches `min_visits`, and whenever it doubles.
            visit_count = read_slice(model.visit_counts, *index)
            min_visits = spec.hyperparameters["min_visits"]
            has_doubled = jnp.frexp(visit_count / jnp.ceil(min_visits))[0] == 0.5
            should_plan = learner.has_transition & (visit_count >= min_visits) & has_doubled
            q = self._solve_model(spec, model, learner.q, optimistic=True, enabled=should_plan)
            action_mask = spec.get_action_mask(result.state)
            action = sample_epsilon_greedy(
                read_slice(q, result.state), action_mask, epsilon=0.0, key=key
            )
            learner = learner._replace(q=q, previous_action=action)
        return learner._replace(previous_state=result.state, has_transition=~done), action

    def estimate_values(self, spec: ProblemSpec, learner: ADPState) -> jax.Array:
        q = self._solve_model(spec, learner.model, jnp.zeros_like(learner.q), optimistic=False)
        return q[:, 0] if self.passive else jnp.where(spec.action_weights, q, -jnp.inf)

    def _solve_model(
        self,
        spec: ProblemSpec,
        model: CountModel,
        initial_q: jax.Array,
        *,
        optimistic: bool,
        enabled: Scalar | bool = True,
    ) -> jax.Array:
        """Run value iteration in `model`. Return `initial_q` unchanged unless `enabled`."""
        action_mask = True if self.passive else spec.action_weights
        count_matrix = ELLMatrix(model.next_states, model.transition_counts)
        # Optimistic values only guide exploration, but the recorded estimates must converge.
        horizon = 0 if optimistic else _estimate_horizon(model, spec.discount)
        max_sweeps = _BASE_SWEEP_LIMIT + _SWEEPS_PER_HORIZON * horizon

        def run_sweep(carry: _SweepCarry) -> _SweepCarry:
            sweep_count, q, _ = carry
            # With discount 1, stale optimistic values would persist on a cycle.
            q = jnp.where((sweep_count == 0) & (spec.discount == 1), 0, q)
            value_sums = count_matrix.multiply_vector(get_best_score(q, action_mask))
            sums = compute_td_target(
                reward=model.reward_sums, discount=spec.discount, next_value=value_sums
            )
            new_q = sums / jnp.maximum(model.visit_counts, 1)
            if optimistic:
                is_unknown = model.visit_counts < spec.hyperparameters["min_visits"]
                new_q = jnp.where(is_unknown, spec.hyperparameters["optimistic_value"], new_q)
            changed = jnp.abs(new_q - q).max() > _RELATIVE_TOLERANCE * jnp.abs(new_q).max()
            return sweep_count + 1, new_q, changed & (sweep_count < max_sweeps)

        initial = jnp.int32(0), initial_q, jnp.asarray(enabled)
        return lax.while_loop(lambda carry: carry[2], run_sweep, initial)[1]


def _estimate_horizon(model: CountModel, discount: Scalar) -> Scalar:
    """Return the mean discounted episode length in `model`, or 0 if it is infinite."""
    continuation = model.transition_counts.sum() / jnp.maximum(model.visit_counts.sum(), 1)
    decay_rate = 1 - discount * continuation
    return jnp.where(decay_rate > 0, jnp.minimum(1 / decay_rate, _MAX_HORIZON), 0)


def _update_model(
    model: CountModel, index: tuple[Scalar, Scalar], result: StepResult, has_transition: Scalar
) -> CountModel:
    """Count the transition from the state-action pair `index` to `result`, if `has_transition`."""
    # Slots are filled in order, so the first one that matches or is empty is used.
    is_match = read_slice(model.next_states, *index) == result.state
    is_empty = read_slice(model.transition_counts, *index) == 0
    slot = (*index, (is_match | is_empty).argmax().astype(jnp.int32))
    has_successor = has_transition & ~result.terminated
    next_state = jnp.where(has_successor, result.state, read_slice(model.next_states, *slot))
    return CountModel(
        visit_counts=add_to_slice(model.visit_counts, has_transition, *index),
        reward_sums=add_to_slice(model.reward_sums, has_transition * result.reward, *index),
        next_states=write_slice(model.next_states, next_state, *slot),
        transition_counts=add_to_slice(model.transition_counts, has_successor, *slot),
    )
