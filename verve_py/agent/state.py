"""All of the agent's state, as one immutable pytree."""

from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
from jax.typing import ArrayLike

from verve_py.agent import actor_critic, replay, transitions
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.history import History
from verve_py.agent.imitation import Imitation, init_imitation
from verve_py.agent.model import dynamics, rollouts
from verve_py.agent.table import q_lambda, value_table
from verve_py.agent.transitions import MaskedObservation, Statistics
from verve_py.core import chance, idle, overrides
from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.chance import Key
from verve_py.features import normalization
from verve_py.features.representation import Location

Record = TypeVar("Record")


class Planner(NamedTuple):
    model: dynamics.Model
    rollouts: rollouts.Rollouts
    mean_loss: Scalar  # The moving average of the model's loss.
    restart_rate: Scalar  # The mean fraction of rollouts that end in an update.


class Approximator(NamedTuple):
    """The state of function approximation, which is used where states do not recur."""

    normalizer: normalization.Normalizer
    actor_critic: actor_critic.ActorCritic
    replay: replay.ReplayBuffer
    planner: Planner | None
    imitation: Imitation
    update_count: Scalar  # The learning rates and exploration decay with it.
    update_credit: Scalar  # The fraction of an update that is carried to the next decision.


class LearnerState(NamedTuple):
    """The learned parameters and statistics. All environments of a crowd share one."""

    statistics: Statistics
    units: Any
    approximator: Approximator | None
    table: value_table.ValueTable | None


class EpisodeState(NamedTuple):
    """One environment's last decision, and the reward and duration accumulated since."""

    observation: MaskedObservation
    location: Location
    action_index: PerHead  # The action being applied.
    tally: overrides.ActionTally
    is_overridden: Scalar  # Whether the game replaced the decision's action.
    is_demonstration: Scalar
    action_value: Scalar  # The Q-value of `action_index`, in reward units.
    uncertainty: Scalar  # Of `action_index`, from 0 to 1.
    curiosity: Scalar  # Its intrinsic reward, in reward units.
    reward: Scalar
    duration: Scalar
    in_episode: Scalar
    has_decision: Scalar  # Whether that decision was made while learning, in this episode.
    episode_return: Scalar  # So far, undiscounted.
    static_run: idle.StaticRun
    replay_index: Scalar  # Of the transition into `observation`, or -1.
    trace: q_lambda.Trace | None
    history: History | None

    @property
    def holds_action(self) -> Scalar:
        """Whether `action_index` is repeated until the next decision, and can be overridden.

        A frozen agent holds no action, so that several characters can share it. One with a history
        serves a single character, and must decide at the interval that it was trained with.
        """
        return self.has_decision if self.history is None else self.in_episode

    @property
    def is_off_policy(self) -> Scalar:
        return self.is_overridden & ~self.is_demonstration


class Stats(NamedTuple):
    """Diagnostics of the last decision that the agent learned from."""

    td_error: Scalar  # In reward units.
    value: Scalar  # Of the state reached, in reward units.
    uncertainty: Scalar  # Of the step just taken, from 0 to 1.
    curiosity: Scalar  # That step's curiosity reward, in reward units.
    plan_length: Scalar  # The mean steps in a rollout.
    model_error: Scalar  # The model's recent mean loss.
    units: Scalar  # The number of active RBF units.
    steps: Scalar  # Transitions learned from.
    episodes: Scalar  # Ended while learning.
    discarded: Scalar  # Idle or thinned transitions skipped, and outlying rewards clipped.
    last_return: Scalar  # Of the latest episode that ended while learning.
    mean_return: Scalar  # A moving average over about the latest 20 such episodes.


class State(NamedTuple):
    learner: LearnerState
    episode: EpisodeState
    key: Key
    stats: Stats


def init(blueprint: Blueprint, seed: ArrayLike) -> State:
    """Return the initial state of an untrained agent."""
    key = chance.create_key(jnp.asarray(seed, jnp.uint32))
    learner = LearnerState(
        statistics=transitions.init_statistics(),
        units=blueprint.features.init_units(),
        approximator=_init_approximator(blueprint, key) if blueprint.has_network else None,
        table=value_table.init_table(blueprint) if blueprint.has_table else None,
    )
    stats = Stats(*[jnp.float32(0)] * 6, *[jnp.int32(0)] * 4, *[jnp.float32(0)] * 2)
    return State(learner, init_episode(blueprint), key, stats)


def init_episode(blueprint: Blueprint) -> EpisodeState:
    zero, false = jnp.float32(0), jnp.bool_(False)
    vector = jnp.zeros(len(blueprint.encoder), jnp.float32)
    action_index = jnp.zeros(len(blueprint.heads), jnp.float32)
    return EpisodeState(
        observation=MaskedObservation(vector, jnp.ones(blueprint.heads.action_count, bool)),
        location=Location(jnp.int32(0), false),
        action_index=action_index,
        tally=overrides.start_tally(action_index),
        is_overridden=false,
        is_demonstration=false,
        action_value=zero,
        uncertainty=zero,
        curiosity=zero,
        reward=zero,
        duration=zero,
        in_episode=false,
        has_decision=false,
        episode_return=zero,
        static_run=idle.init_run(1 + len(blueprint.heads)),
        replay_index=jnp.int32(-1),
        trace=q_lambda.init_trace() if blueprint.has_table and not blueprint.uses_model else None,
        history=blueprint.history_encoder.init_history() if blueprint.use_history else None,
    )


def replace_fields(record: Record, **fields: Any) -> Record:
    """Call `record._replace` with NumPy values for fields that are typed as JAX arrays."""
    replaced: Record = record._replace(**fields)  # type: ignore[attr-defined]
    return replaced


def _init_approximator(blueprint: Blueprint, key: Key) -> Approximator:
    key, planner = chance.hash_uint32(key), None
    if blueprint.uses_model:
        model = dynamics.init_model(blueprint, chance.fold(key, 0))
        planner = Planner(model, rollouts.init_rollouts(blueprint), jnp.float32(1), jnp.float32(1))
    return Approximator(
        normalizer=normalization.init_normalizer(blueprint.encoder),
        actor_critic=actor_critic.init_actor_critic(blueprint, chance.fold(key, 1)),
        replay=replay.init_buffer(blueprint),
        planner=planner,
        imitation=init_imitation(blueprint, chance.fold(key, 2)),
        update_count=jnp.int32(0),
        update_credit=jnp.float32(0),
    )
