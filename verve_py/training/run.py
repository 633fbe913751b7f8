"""Runs one agent in the compiled loop, and yields each episode's trajectory when it ends."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from verve_py.core import chance
from verve_py.core.arrays import PerHead
from verve_py.core.chance import Key
from verve_py.core.selection import select_greedy
from verve_py.spaces.frame import Frame, Layout
from verve_py.spaces.specs import Discrete
from verve_py.task import Task
from verve_py.training.loop import UNLIMITED, Player
from verve_py.training.rollout import BatchedRollout
from verve_py.training.sharding import DeviceSharding, get_cpu_devices
from verve_py.training.trees import index_tree


class Episode(NamedTuple):
    """The trajectory of a finished episode."""

    rewards: npt.NDArray[np.float32]  # One per step.
    terminated: bool  # False if it was truncated at the time limit.
    states: Any  # The task's states, stacked along a leading axis of length `steps + 1`.

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def total_reward(self) -> float:
        """The undiscounted return."""
        return float(self.rewards.sum(dtype=np.float64))

    def get_state(self, frame_index: int) -> Any:
        return index_tree(self.states, frame_index)


class Run:
    """A sequence of episodes of `player` on `task`, from the agent state `brain`.

    It runs on the CPU unless `device` is given. Runs with equal `seed` have the same initial
    states, for any player. If the algorithm supports `one_kernel`, that makes a frame on the CPU
    several times faster.
    """

    def __init__(
        self,
        task: Task[Any],
        player: Player,
        brain: Any,
        *,
        seed: int = 0,
        first_episode: int = 0,
        device: Any = None,
        one_kernel: bool = False,
    ) -> None:
        sharding = DeviceSharding.from_devices(1, [device or get_cpu_devices()[0]])
        players, agent_states = jax.tree.map(lambda leaf: np.array([leaf]), (player, brain))
        self.task, self._stop_requested = task, False
        self._rollout = BatchedRollout(
            task,
            sharding,
            players,
            sharding.scatter(agent_states),
            np.array([seed], np.uint32),
            one_kernel=one_kernel,
            record_states=True,
        )
        self.skip_to_episode(first_episode)

    @property
    def brain(self) -> Any:
        """A copy of the agent's state, with NumPy leaves."""
        return index_tree(self._rollout.sharding.gather(self._rollout.agent_states), np.s_[0, ...])

    def compile(self) -> None:
        """Compile the loop now instead of in the first `play`."""
        self._rollout.compile()

    def play(self, episodes: int, *, learning: bool = True) -> Iterator[Episode]:
        """Run and yield the next `episodes`. To end early, call `stop` and keep iterating."""
        chunks = self._rollout.run_episodes(min(episodes, UNLIMITED), learning=learning)
        while not self._stop_requested and (finished := next(chunks, None)) is not None:
            for records in finished.values():
                first_frame = 0
                for last_frame in np.flatnonzero(records.done).tolist():
                    states = index_tree(records.task_state, slice(first_frame, last_frame + 1))
                    rewards = records.reward[first_frame + 1 : last_frame + 1]
                    yield Episode(rewards, bool(records.terminated[last_frame]), states)
                    first_frame = last_frame + 1
        self._stop_requested = False
        self._rollout.truncate_episodes(learning=learning)

    def stop(self) -> None:
        """End `play` after this chunk, truncating the current episode. Safe in a signal handler."""
        self._stop_requested = True

    def skip_to_episode(self, episode_index: int) -> None:
        """Reset the environment to the start of episode `episode_index`."""
        self._rollout.skip_to_episode(episode_index)

    def reset_agent_episode(self) -> None:
        """Truncate, without learning, any episode that the agent started outside this run."""
        self._rollout.reset_agent_episodes()


def random_run(task: Task[Any], *, seed: int = 0, first_episode: int = 0) -> Run:
    """Return a run of the uniform random policy over the legal actions."""
    player = Player(_sample_random_action, task.layout)
    return Run(task, player, chance.create_key(seed), seed=seed, first_episode=first_episode)


def _sample_random_action(
    layout: Layout, hyperparameters: None, counter: Key, frame: Frame
) -> tuple[Key, PerHead]:
    (head,), key = layout.heads, chance.hash_uint32(counter)
    if isinstance(head, Discrete):
        action = select_greedy(chance.uniform(key, (head.size,)), frame.mask)
    else:
        assert head.low is not None
        assert head.high is not None
        action = head.low + (head.high - head.low) * chance.uniform(key)
    # Unlike an iterated hash, a counter has no short cycles.
    return counter + 1, action[None].astype(jnp.float32)
