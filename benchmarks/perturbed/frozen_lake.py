"""Exact success rates on slippery FrozenLake-v1 under its time limit, by backward induction."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np


def _compute_success_rate(select_values: Callable[[np.ndarray], np.ndarray]) -> float:
    """Run backward induction. `select_values` maps Q-values to state values."""
    env = gym.make("FrozenLake-v1")
    lake = env.unwrapped
    values = np.zeros(env.observation_space.n)
    for _ in range(env.spec.max_episode_steps):
        q_values = np.zeros((len(values), env.action_space.n))
        for state, action in np.ndindex(q_values.shape):
            for probability, next_state, reward, terminated in lake.P[state][action]:
                q_values[state, action] += probability * (
                    reward if terminated else values[next_state]
                )
        values = select_values(q_values)
    return float(lake.initial_state_distrib @ values)


def compute_frozen_lake_optimum() -> float:
    """Return the success probability of the optimal time-dependent policy."""
    return _compute_success_rate(lambda q_values: q_values.max(axis=1))


def evaluate_frozen_lake_policy(policy: Callable[[int], int]) -> float:
    """Return the success probability of a deterministic `policy`, such as `agent.act`."""
    states = range(16)
    actions = [policy(state) for state in states]
    return _compute_success_rate(lambda q_values: q_values[states, actions])
