"""Random MDPs for the solver benchmarks. Each function returns (transitions, rewards)."""

import numpy as np
from scipy import sparse


def generate_sparse_mdp(state_count: int, action_count: int, successor_count: int, seed: int):
    """Each action has `successor_count` random next states and a standard normal reward."""
    rng = np.random.default_rng(seed)
    row_count = state_count * action_count
    probabilities = rng.dirichlet(np.ones(successor_count), row_count).ravel()
    next_states = rng.integers(state_count, size=row_count * successor_count, dtype=np.int32)
    indptr = np.arange(0, len(next_states) + 1, successor_count, dtype=np.int32)
    transitions = sparse.csr_array(
        (probabilities, next_states, indptr), shape=(row_count, state_count)
    )
    transitions.sum_duplicates()
    return transitions, rng.normal(size=(state_count, action_count))


def generate_dense_mdp(state_count: int, action_count: int, seed: int):
    rng, shape = np.random.default_rng(seed), (state_count, action_count)
    return rng.dirichlet(np.ones(state_count), shape), rng.normal(size=shape)


def generate_windy_mdp(shape, reward_density: float, seed: int, *, slip=0.2, wind=0.3, torus=False):
    """Return a grid world that never terminates, with four moves that slip sideways.

    Each column has its own probability, up to `wind`, of a further push upwards. A fraction
    `reward_density` of the cells have a standard normal reward, and the others 0.
    """
    rng, state_count = np.random.default_rng(seed), shape[0] * shape[1]
    states = np.arange(state_count)
    row, column = np.divmod(states, shape[1])
    push_probability = wind * rng.random(shape[1])[column]
    entries = []
    for action, (down, right) in enumerate([(-1, 0), (1, 0), (0, -1), (0, 1)]):
        moves = [(down, right, 1 - slip), (right, down, slip / 2), (-right, -down, slip / 2)]
        for row_step, column_step, probability in moves:
            for push, weight in enumerate([1 - push_probability, push_probability]):
                cell = row + row_step - push, column + column_step
                next_states = np.ravel_multi_index(cell, shape, mode="wrap" if torus else "clip")
                entries.append((probability * weight, 4 * states + action, next_states))
    probabilities, *indices = map(np.concatenate, zip(*entries, strict=True))
    transitions = sparse.csr_array(
        (probabilities, np.int32(indices)), shape=(4 * state_count, state_count)
    )
    transitions.eliminate_zeros()
    rewards = rng.normal(size=state_count) * (rng.random(state_count) < reward_density)
    return transitions, rewards[:, None].repeat(4, axis=1)
