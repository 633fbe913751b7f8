"""The flag-maze paper's whole Q-learning sweep, compiled and as a plain Python loop.

    python -m benchmarks.tabular.sweep

Both learn for 1,000 episodes with 7 step sizes, 3 values of n0 and 10 seeds, and measure the RMSE
every 10 episodes. The plain loop uses only lists and `random`, which is several times faster than
the same loop over NumPy arrays. Runs are interleaved, and a row gives the median.
"""

import math
import random
import time
from itertools import product

import numpy as np

from benchmarks.harness import print_header, print_row
from benchmarks.tabular.timing import time_call
from verve_py import tabular
from verve_tasks import FlagMaze

STEP_SIZES, N0_VALUES = [0.01, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3], [100, 1_000, 10_000]
SEED_COUNT, EPISODE_COUNT, RECORD_INTERVAL = 10, 1_000, 10
ROUND_COUNT = 5
CLOCKWISE = [3, 2, 0, 1]


def run_python_trial(transitions, q_star, step_size, n0, seed):
    """Return the RMSE curve and step count. `transitions[s][a]` is (next state, reward, done)."""
    rng, q, visits = random.Random(seed), [[0.0] * 4 for _ in transitions], [0] * len(transitions)
    curve = []
    for episode in range(1, EPISODE_COUNT + 1):
        state, done = 0, False
        while not done:
            q_values = q[state]
            if rng.random() < n0 / (n0 + visits[state]):
                action = rng.randrange(4)
            else:
                max_q = max(q_values)
                action = rng.choice([move for move in range(4) if q_values[move] == max_q])
            visits[state] += 1
            state, reward, done = transitions[state][
                CLOCKWISE[action] if rng.random() < 0.1 else action
            ]
            target = reward if done else reward + 0.95 * max(q[state])
            q_values[action] += step_size * (target - q_values[action])
        if episode % RECORD_INTERVAL == 0:
            flat_q = [value for q_values in q for value in q_values]
            curve.append(math.dist(flat_q, q_star) / math.sqrt(len(flat_q)))
    return curve, sum(visits)


def run_python_sweep(mdp, q_star):
    intended = np.array(mdp.outcomes[3:], object).T[mdp.outcomes.probability > 0.5]
    transitions, flat_q = intended.reshape(-1, 4, 3).tolist(), q_star.ravel().tolist()
    trials = product(STEP_SIZES, N0_VALUES, range(SEED_COUNT))
    curves, steps = zip(
        *(run_python_trial(transitions, flat_q, *trial) for trial in trials), strict=True
    )
    return np.reshape(curves, (len(STEP_SIZES), len(N0_VALUES), SEED_COUNT, -1)), sum(steps)


def run_compiled_sweep(mdp, q_star):
    runs = tabular.q_learning(
        mdp,
        EPISODE_COUNT,
        step_size=STEP_SIZES,
        n0=N0_VALUES,
        seeds=SEED_COUNT,
        record_every=RECORD_INTERVAL,
    )
    return tabular.rmse(runs.history, q_star), runs.lengths.sum()


def main():
    mdp = FlagMaze().mdp
    q_star = tabular.policy_iteration(mdp).q
    print_header("", "CPU seconds", "Elapsed seconds", "Steps", "CPU ns a step", "Mean final RMSE")

    def measure_sweep(run_sweep):
        start = time.perf_counter()
        (curves, steps), cpu_seconds = time_call(lambda: run_sweep(mdp, q_star))
        return cpu_seconds, time.perf_counter() - start, steps, curves[..., -1].mean()

    first_call = [measure_sweep(run_compiled_sweep)]
    rounds = [
        (measure_sweep(run_compiled_sweep), measure_sweep(run_python_sweep))
        for _ in range(ROUND_COUNT)
    ]
    names = "Compiled, first call", "Compiled", "Plain Python"
    for name, samples in zip(names, [first_call, *zip(*rounds, strict=True)], strict=True):
        cpu_seconds, wall_seconds, steps, error = np.median(samples, axis=0)
        step_nanoseconds = f"{1e9 * cpu_seconds / steps:.0f}"
        print_row(
            name,
            f"{cpu_seconds:.2f}",
            f"{wall_seconds:.2f}",
            f"{steps:,.0f}",
            step_nanoseconds,
            f"{error:.3f}",
        )


if __name__ == "__main__":
    main()
