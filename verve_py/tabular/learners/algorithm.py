"""The interface between a tabular learning algorithm and the loop that runs its episodes."""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.core.selection import sample_softmax
from verve_py.core.tables import read_slice
from verve_py.tabular.mdp.simulator import StepResult

LearnerT = TypeVar("LearnerT")


class ProblemSpec(NamedTuple):
    """What a learner knows in advance, which excludes the transitions and rewards."""

    discount: Scalar
    # (states, actions): the action mask, or the policy's probabilities for a passive learner.
    action_weights: jax.Array
    hyperparameters: dict[str, Scalar]
    has_mask: bool  # Whether any action is unavailable. Steps are faster if none is.

    def get_action_mask(self, state: Scalar) -> jax.Array | bool:
        return read_slice(self.action_weights, state) if self.has_mask else True

    def sample_policy_action(self, key: chance.Key, state: Scalar) -> Scalar:
        """Sample an action from the fixed policy of a passive (prediction) learner."""
        probabilities = read_slice(self.action_weights, state)
        noise = chance.uniform(key, probabilities.shape)
        logits = jnp.log(probabilities)
        return sample_softmax(logits, probabilities > 0, temperature=1.0, noise=noise)


class TabularAlgorithm(ABC, Generic[LearnerT]):
    """Pure functions over a `learner` state. Subclass it as a frozen dataclass of constants."""

    @abstractmethod
    def init(self, spec: ProblemSpec) -> LearnerT:
        """Return the initial learner state."""

    @abstractmethod
    def step(
        self,
        spec: ProblemSpec,
        learner: LearnerT,
        key: chance.Key,
        result: StepResult,
        done: Scalar,
    ) -> tuple[LearnerT, Scalar]:
        """Learn from `result` and select an action, which is unused if the episode is `done`."""

    def finish_episode(self, spec: ProblemSpec, learner: LearnerT) -> LearnerT:
        """Apply the updates that need the whole episode."""
        return learner

    @abstractmethod
    def estimate_values(self, spec: ProblemSpec, learner: LearnerT) -> jax.Array:
        """Return the current state values (prediction) or action values (control)."""
