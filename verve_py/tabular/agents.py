"""Q-learning and Sarsa agents for a user's own loop, with the update rule of `learners.td`."""

import math
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from verve_py.core import chance, dependence, idle, outliers
from verve_py.core.arrays import PerHead, PerSensor, Scalar
from verve_py.core.averages import increment_count
from verve_py.core.selection import get_best_score, select_greedy
from verve_py.core.tables import read_row_before_write, read_slice
from verve_py.runtime.algorithm import Algorithm, check_bounds
from verve_py.runtime.base_agent import BaseAgent
from verve_py.runtime.renaming import build_renaming_migration
from verve_py.runtime.settings import check_limits
from verve_py.spaces.frame import Frame, Layout
from verve_py.spaces.specs import Discrete
from verve_py.storage.upgrades import UPGRADED_IDLE_STATE
from verve_py.tabular.learners.td import Hyperparameters, QTable, run_control_step
from verve_py.tabular.mdp.simulator import StepResult
from verve_py.xla.kernels import select_tree

MAX_TABLE_SIZE = 2**24  # Action values.
_MAX_N0 = 1e30
_LIMITS = {"step_size": (Real, 0, 1), "n0": (Real, 1e-30, _MAX_N0), "discount": (Real, 0, 1)}
_FORMAT_1_RENAMES = {
    "rewards.largest": "rewards.max_accepted_magnitude",
    "rewards.doubted": "rewards.last_outlier_magnitude",
}
_ADDED_IN_FORMAT_2 = UPGRADED_IDLE_STATE | {"stats.discarded": np.int32(0)}


@dataclass(frozen=True)
class TableSettings:
    """`step_size` is the learning rate. After n visits to a state, epsilon is n0 / (n0 + n)."""

    step_size: float = 0.1
    n0: float = 100.0
    discount: float = 0.95

    def __post_init__(self) -> None:
        check_limits(self, _LIMITS)

    def rates(self) -> Hyperparameters:
        """Return the traced hyperparameters, which can change without recompilation."""
        return Hyperparameters(self.step_size, self.n0, self.discount)


@dataclass(frozen=True)
class StaticConfig:
    """The shape of the Q-table."""

    sensor_sizes: tuple[int, ...]
    action_count: int

    @classmethod
    def from_layout(cls, layout: Layout, settings: TableSettings) -> "StaticConfig":
        specs = (*layout.sensors, *layout.heads)
        sizes = [spec.size for spec in specs if isinstance(spec, Discrete)]
        if len(sizes) < len(specs) or len(layout.heads) != 1:
            raise ValueError(
                "A tabular agent needs Discrete sensors and one set of discrete actions. "
                "Use verve_py.Agent for other spaces."
            )
        if math.prod(sizes) > MAX_TABLE_SIZE:
            raise ValueError(
                f"sensors and actions need a table of {math.prod(sizes):,} values; the maximum "
                f"is {MAX_TABLE_SIZE:,}. Use verve_py.Agent for larger spaces."
            )
        return cls(tuple(sizes[:-1]), sizes[-1])

    def compute_state_index(self, observation: PerSensor) -> Scalar:
        """Return the row of the Q-table for `observation`, in row-major order of the sensors."""
        state_index: Scalar = jnp.int32(0)
        for sensor_index, size in enumerate(self.sensor_sizes):
            state_index = state_index * size + observation[sensor_index].astype(jnp.int32)
        return state_index


class Stats(NamedTuple):
    td_error: Scalar
    discarded: Scalar  # Idle transitions skipped, and reward outliers clipped.


class AgentState(NamedTuple):
    """Its field names, and those of its members, are stored in saved agents."""

    table: QTable
    rewards: outliers.OutlierFilterState
    idleness: idle.IdleStatistics
    static_run: idle.StaticRun
    key: chance.Key
    stats: Stats


def init_state(config: StaticConfig, seed: jax.Array) -> AgentState:
    table = QTable.zeros(math.prod(config.sensor_sizes), config.action_count, jnp.float32)
    return AgentState(
        table,
        outliers.init_outlier_filter(),
        idle.init_statistics(),
        idle.init_run(context_count=2),
        chance.create_key(seed),
        Stats(jnp.float32(0), jnp.int32(0)),
    )


def run_step(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    state: AgentState,
    frame: Frame,
    *,
    on_policy: bool,
) -> tuple[AgentState, PerHead]:
    """Learn from `frame`, and return the new state and the next action."""
    terminated, is_step = jnp.asarray(frame.terminated), state.table.pending & frame.learning
    state_index = config.compute_state_index(jnp.asarray(frame.observation))
    raw_reward = jnp.asarray(frame.reward, jnp.float32)
    filter_state, reward = outliers.filter_reward_outlier(state.rewards, raw_reward, terminated)
    filter_state = select_tree(is_step, filter_state, state.rewards)
    step = idle.Step(
        is_valid=is_step,
        is_unchanged=state_index == state.table.state,
        reward=reward,
        seconds=jnp.asarray(frame.dt, jnp.float32),
        terminated=terminated,
        contexts=dependence.get_contexts([state.table.state], state.table.action[None]),
    )
    idleness, static_run, is_idle = idle.detect_idle(state.idleness, state.static_run, step)
    # While idle it learns nothing, and epsilon is 1: the game may be waiting for another action.
    hyperparameters = hyperparameters._replace(
        step_size=jnp.where(is_idle, 0, jnp.float32(hyperparameters.step_size)),
        n0=jnp.where(is_idle, _MAX_N0, jnp.float32(hyperparameters.n0)),
    )
    table, error = run_control_step(
        hyperparameters,
        state.table,
        chance.hash_uint32(state.key),
        StepResult(state_index, reward, terminated),
        action_mask=frame.mask,
        done=terminated | frame.truncated,
        on_policy=on_policy,
        learning=frame.learning,
        read_table_row=read_row_before_write,
    )
    is_discarded = is_idle | (is_step & (reward != raw_reward))
    stats = Stats(error.astype(jnp.float32), increment_count(state.stats.discarded, is_discarded))
    new_state = AgentState(table, filter_state, idleness, static_run, state.key + 1, stats)
    return new_state, table.action[None].astype(jnp.float32)


def override_action(
    config: StaticConfig, state: AgentState, action: PerHead, is_demonstration: Scalar
) -> AgentState:
    """Return `state` with the pending action replaced by the one that the game applied.

    Sarsa has already bootstrapped from its own choice, so it still evaluates its own policy.
    """
    table = state.table
    index = jnp.where(table.pending, action[0].astype(jnp.int32), table.action)
    expected = jnp.where(table.pending, read_slice(table.q, table.state, index), table.expected)
    return state._replace(table=table._replace(action=index, expected=expected))


def evaluate_observation(
    config: StaticConfig, state: AgentState, observation: PerSensor, mask: jax.Array
) -> tuple[PerHead, Scalar]:
    """Return the greedy action that `mask` allows, and its value."""
    q_values = read_slice(state.table.q, config.compute_state_index(observation))
    return select_greedy(q_values, mask)[None].astype(jnp.float32), get_best_score(q_values, mask)


def validate_state(config: StaticConfig, state: Any) -> None:
    """Raise ValueError if an index or a count in a loaded `state` is out of range."""
    table = state.table
    check_bounds("table.state", table.state, 0, len(table.q) - 1)
    check_bounds("table.action", table.action, 0, config.action_count - 1)
    check_bounds("table.visits", table.visits, 0)


def _build_algorithm(*, on_policy: bool) -> Algorithm:
    migration = build_renaming_migration(
        init_state, source_format=1, renamed=_FORMAT_1_RENAMES, added=_ADDED_IN_FORMAT_2
    )
    return Algorithm(
        TableSettings,
        StaticConfig.from_layout,
        init_state,
        partial(run_step, on_policy=on_policy),
        evaluate_observation,
        validate_state,
        override=override_action,
        migrations=(migration,),
    )


class _TabularAgent(BaseAgent[TableSettings, AgentState]):
    @property
    def q(self) -> npt.NDArray[np.float32]:
        """A copy of the Q-table, with one axis per sensor and then one for the actions."""
        with self._get_lock():
            action_values = np.array(self._runner.get_state().table.q)
        return action_values.reshape(*self.blueprint.sensor_sizes, -1)


class QLearningAgent(_TabularAgent):
    """Epsilon-greedy tabular Q-learning on discrete sensors. Call `update` every step."""

    kind = "q-learning"
    learner = _build_algorithm(on_policy=False)


class SarsaAgent(_TabularAgent):
    """As `QLearningAgent`, but on-policy: it learns the values of the epsilon-greedy policy."""

    kind = "sarsa"
    learner = _build_algorithm(on_policy=True)
