"""Monte Carlo prediction and control (Sutton and Barto 2018, chapter 5)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.selection import (
    compute_epsilon_greedy_probs,
    sample_epsilon_greedy,
    select_greedy,
)
from verve_py.core.tables import add_to_slice, read_slice, write_slice
from verve_py.core.td import compute_td_target
from verve_py.tabular.learners.algorithm import ProblemSpec, TabularAlgorithm
from verve_py.tabular.learners.td import compute_harmonic_decay, count_visit
from verve_py.tabular.mdp.simulator import StepResult
from verve_py.xla.kernels import keep_in_kernel


class TrajectoryStep(NamedTuple):
    state: jax.Array
    action: jax.Array
    probability: jax.Array  # Of `action` under the behaviour policy.
    reward: jax.Array  # Received on entering `state`.


class MonteCarloState(NamedTuple):
    q: jax.Array  # (states, actions), or one column for prediction.
    weight_sums: jax.Array  # Of the returns averaged into each entry of `q`.
    pending_counts: jax.Array  # Each entry's occurrences in the unprocessed part of `trajectory`.
    visits: jax.Array  # (states,)
    trajectory: TrajectoryStep  # The current episode, with a leading time axis.
    length: Scalar


class _BackwardPass(NamedTuple):
    learner: MonteCarloState
    time: Scalar
    discounted_return: Scalar  # From `time` onwards.
    importance_weight: Scalar


@dataclass(frozen=True)
class MonteCarlo(TabularAlgorithm[MonteCarloState]):
    """Averages returns: per state under a fixed policy if `passive`, and otherwise per action."""

    max_steps: int
    first_visit: bool
    off_policy: bool = False
    passive: bool = False

    def init(self, spec: ProblemSpec) -> MonteCarloState:
        state_count, action_count = spec.action_weights.shape
        q = jnp.zeros((state_count, 1 if self.passive else action_count))
        integers, floats = jnp.zeros(self.max_steps + 1, jnp.int32), jnp.zeros(self.max_steps + 1)
        return MonteCarloState(
            q=q,
            weight_sums=q,
            pending_counts=q.astype(jnp.int32),
            visits=jnp.zeros(state_count, jnp.int32),
            trajectory=TrajectoryStep(integers, integers, floats, floats),
            length=jnp.int32(0),
        )

    def step(
        self,
        spec: ProblemSpec,
        learner: MonteCarloState,
        key: chance.Key,
        result: StepResult,
        done: Scalar,
    ) -> tuple[MonteCarloState, Scalar]:
        state, visits = result.state, count_visit(learner.visits, ~done, result.state)
        if self.passive:
            action = spec.sample_policy_action(key, state)
            step = TrajectoryStep(state, jnp.int32(0), jnp.float64(1), result.reward)
        else:
            q_values, action_mask = read_slice(learner.q, state), spec.get_action_mask(state)
            epsilon = compute_harmonic_decay(spec.hyperparameters["n0"], read_slice(visits, state))
            action = sample_epsilon_greedy(q_values, action_mask, epsilon=epsilon, key=key)
            probabilities = compute_epsilon_greedy_probs(q_values, action_mask, epsilon=epsilon)
            step = TrajectoryStep(state, action, read_slice(probabilities, action), result.reward)
        learner = learner._replace(
            pending_counts=add_to_slice(learner.pending_counts, ~done, state, step.action),
            visits=visits,
            trajectory=jax.tree.map(
                lambda column, value: write_slice(column, value, learner.length),
                learner.trajectory,
                step,
            ),
            length=learner.length + 1,
        )
        return learner, action

    def finish_episode(self, spec: ProblemSpec, learner: MonteCarloState) -> MonteCarloState:
        def process_previous_step(carry: _BackwardPass) -> _BackwardPass:
            time, learner = carry.time - 1, carry.learner
            step = TrajectoryStep(*(read_slice(column, time) for column in learner.trajectory))
            index = step.state, step.action
            discounted_return = compute_td_target(
                reward=read_slice(learner.trajectory.reward, carry.time),
                discount=spec.discount,
                next_value=carry.discounted_return,
            )
            pending_counts = add_to_slice(learner.pending_counts, jnp.int32(-1), *index)
            weight = importance_weight = carry.importance_weight
            if self.first_visit:
                weight = weight * (read_slice(pending_counts, *index) == 0)
            weight_sums = add_to_slice(learner.weight_sums, weight, *index)
            step_size = jnp.where(weight > 0, weight / read_slice(weight_sums, *index), 0)
            q = add_to_slice(
                learner.q, step_size * (discounted_return - read_slice(learner.q, *index)), *index
            )
            if self.off_policy:
                # The greedy target policy gives every other action probability 0.
                greedy_action = select_greedy(
                    read_slice(q, step.state), spec.get_action_mask(step.state)
                )
                importance_weight = jnp.where(
                    step.action == greedy_action, importance_weight / step.probability, 0
                )
            learner = learner._replace(q=q, weight_sums=weight_sums, pending_counts=pending_counts)
            return _BackwardPass(learner, time, discounted_return, importance_weight)

        initial = _BackwardPass(learner, learner.length - 1, jnp.float64(0), jnp.float64(1))
        final = lax.while_loop(
            lambda carry: carry.time > 0, keep_in_kernel(process_previous_step), initial
        )
        return final.learner._replace(length=jnp.int32(0))

    def estimate_values(self, spec: ProblemSpec, learner: MonteCarloState) -> jax.Array:
        if self.passive:
            return learner.q[:, 0]
        return jnp.where(spec.action_weights, learner.q, -jnp.inf)
