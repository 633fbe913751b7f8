"""One-step tabular temporal-difference learning: Q-learning, Sarsa and TD(0) prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.selection import get_best_score, sample_epsilon_greedy
from verve_py.core.tables import read_slice, write_slice
from verve_py.core.td import compute_td_error
from verve_py.tabular.arrays import MAX_INT32
from verve_py.tabular.learners.algorithm import ProblemSpec, TabularAlgorithm
from verve_py.tabular.mdp.simulator import StepResult


class Hyperparameters(NamedTuple):
    step_size: ArrayLike
    n0: ArrayLike
    discount: ArrayLike


class QTable(NamedTuple):
    """A Q-table and the previous step. The field names are stored in saved agents."""

    q: jax.Array  # (states, actions)
    visits: jax.Array  # (states,)
    state: Scalar  # The previous state.
    action: Scalar  # The previous action.
    expected: Scalar  # Its expected return: q[state, action].
    pending: Scalar  # Whether that action awaits its update. False at the start of an episode.

    @classmethod
    def zeros(cls, state_count: int, action_count: int, dtype: type) -> "QTable":
        return cls(
            q=jnp.zeros((state_count, action_count), dtype),
            visits=jnp.zeros(state_count, jnp.int32),
            state=jnp.int32(0),
            action=jnp.int32(0),
            expected=jnp.zeros((), dtype),
            pending=jnp.bool_(False),
        )


def compute_harmonic_decay(n0: ArrayLike, visit_count: Scalar) -> Scalar:
    """Return n0 / (n0 + visit_count), the schedule of epsilon and of TD(0)'s learning rate."""
    return jnp.asarray(n0 / (n0 + visit_count.astype(jnp.float32)))


def count_visit(visits: jax.Array, is_visited: Scalar, state: Scalar) -> jax.Array:
    """Return `visits` with that of `state` incremented if `is_visited`, saturating in an int32."""
    count = read_slice(visits, state)
    return write_slice(visits, count + (is_visited & (count < MAX_INT32)), state)


def run_control_step(
    hyperparameters: Hyperparameters,
    table: QTable,
    key: chance.Key,
    result: StepResult,
    *,
    action_mask: ArrayLike,
    done: Scalar,
    on_policy: bool,
    learning: ArrayLike = True,
    read_table_row: Callable[[jax.Array, Scalar], jax.Array] = read_slice,
) -> tuple[QTable, Scalar]:
    """Learn from `result` and select `table.action`. Return the new table and the TD error.

    Sarsa (Rummery and Niranjan 1994) bootstraps from the action that it takes next, and Q-learning
    (Watkins 1989) from the greedy one.
    """
    # XLA updates a table in place only if all other reads follow the write, but this state's rows
    # are needed before it. A `Kernel`'s compiler options allow that; other callers must pass a
    # `read_table_row` that forces the order.
    step_size, n0, discount = hyperparameters
    state, is_counted = result.state, ~done & learning
    visit_count = jnp.minimum(read_table_row(table.visits, state), MAX_INT32 - 1)
    # Adding 1 instead of `is_counted` avoids a data dependency on `done`.
    epsilon = jnp.where(learning, compute_harmonic_decay(n0, visit_count + 1), 0)
    visits = write_slice(table.visits, visit_count + is_counted, state)
    q_values = read_table_row(table.q, state)
    action = sample_epsilon_greedy(q_values, action_mask, epsilon=epsilon, key=key)
    bootstrap_mask = jnp.arange(len(q_values)) == action if on_policy else action_mask
    next_value = get_best_score(q_values, bootstrap_mask)
    q, error = _apply_td_update(table, result, next_value, discount, step_size * learning)
    if not on_policy:  # Q-learning can select after the update, which matters on a self-loop.
        action = sample_epsilon_greedy(read_slice(q, state), action_mask, epsilon=epsilon, key=key)
    return QTable(q, visits, state, action, read_slice(q, state, action), ~done), error


def _apply_td_update(
    table: QTable, result: StepResult, next_value: Scalar, discount: ArrayLike, step_size: ArrayLike
) -> tuple[jax.Array, Scalar]:
    """Return the updated action values and the TD error, which is 0 unless `table.pending`."""
    value = table.expected
    error = compute_td_error(
        value=value,
        reward=result.reward,
        discount=discount,
        next_value=jnp.where(result.terminated, 0, next_value),
    )
    error = jnp.where(table.pending, error, 0)
    return write_slice(table.q, value + step_size * error, table.state, table.action), error


@dataclass(frozen=True)
class TDControl(TabularAlgorithm[QTable]):
    """Sarsa if `on_policy`, and otherwise Q-learning."""

    on_policy: bool

    def init(self, spec: ProblemSpec) -> QTable:
        state_count, action_count = spec.action_weights.shape
        return QTable.zeros(state_count, action_count, jnp.float64)

    def step(
        self, spec: ProblemSpec, learner: QTable, key: chance.Key, result: StepResult, done: Scalar
    ) -> tuple[QTable, Scalar]:
        table, _ = run_control_step(
            Hyperparameters(**spec.hyperparameters, discount=spec.discount),
            learner,
            key,
            result,
            action_mask=spec.get_action_mask(result.state),
            done=done,
            on_policy=self.on_policy,
        )
        return table, table.action

    def estimate_values(self, spec: ProblemSpec, learner: QTable) -> jax.Array:
        return jnp.where(spec.action_weights, learner.q, -jnp.inf)


@dataclass(frozen=True)
class TDPrediction(TabularAlgorithm[QTable]):
    """TD(0) (Sutton 1988), in a table with one column."""

    def init(self, spec: ProblemSpec) -> QTable:
        return QTable.zeros(len(spec.action_weights), 1, jnp.float64)

    def step(
        self, spec: ProblemSpec, learner: QTable, key: chance.Key, result: StepResult, done: Scalar
    ) -> tuple[QTable, Scalar]:
        visits = count_visit(learner.visits, learner.pending, learner.state)
        update_count = jnp.maximum(read_slice(visits, learner.state) - 1, 0)
        step_size = compute_harmonic_decay(spec.hyperparameters["n0"], update_count)
        next_value = read_slice(learner.q, result.state, 0)
        q, _ = _apply_td_update(learner, result, next_value, spec.discount, step_size)
        table = QTable(
            q, visits, result.state, learner.action, read_slice(q, result.state, 0), ~done
        )
        return table, spec.sample_policy_action(key, result.state)

    def estimate_values(self, spec: ProblemSpec, learner: QTable) -> jax.Array:
        return learner.q[:, 0]
