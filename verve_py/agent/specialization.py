"""A variant of the state without imitation and format-1 local weights, which most agents lack.

Those two take a third of the update's compilation. Each is behind an `apply_if`, which traces
nothing for a condition that is the constant False, as it is in these subclasses.
"""

from typing import Any

from verve_py.agent.actor_critic import ActorCritic
from verve_py.agent.imitation import Imitation
from verve_py.agent.state import LearnerState, State
from verve_py.core.arrays import Scalar


class _InactiveImitation(Imitation):
    is_active: Any = False


class _NetworkOnlyActorCritic(ActorCritic):
    has_local_weights: Any = False


def uses_rare_features(learner: LearnerState) -> Scalar | bool:
    """Return whether the result of `omit_rare_features` is invalid for `learner`."""
    if (approximator := learner.approximator) is None:
        return False
    return approximator.imitation.is_active | approximator.actor_critic.has_local_weights


def omit_rare_features(state: State) -> State:
    return _cast_records(state, _InactiveImitation, _NetworkOnlyActorCritic)


def restore_rare_features(state: State) -> State:
    return _cast_records(state, Imitation, ActorCritic)


def omit_local_weights(state: State) -> State:
    return _cast_records(state, Imitation, _NetworkOnlyActorCritic)


def _cast_records(
    state: State, imitation_type: type[Imitation], critic_type: type[ActorCritic]
) -> State:
    approximator = state.learner.approximator
    assert approximator is not None
    approximator = approximator._replace(
        imitation=imitation_type(*approximator.imitation),
        actor_critic=critic_type(*approximator.actor_critic),
    )
    return state._replace(learner=state.learner._replace(approximator=approximator))
