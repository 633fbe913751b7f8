"""`solve` beside QuantEcon's best method for each problem, at equal accuracy.

    python -m benchmarks.tabular.solvers [--only REGEX] [--seed N]

QuantEcon gets value iteration, policy iteration and modified policy iteration with several k,
each from its default start and from the best constant one. Methods that are far slower in a few
iterations are stopped early. Times are the minimum CPU time of interleaved runs, with BLAS limited
to one thread. With an empty VERVE_CACHE_DIR, a first solve includes compilation.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

from benchmarks.harness import FIRST_SEED, print_header, print_row
from benchmarks.tabular.problems import generate_dense_mdp, generate_sparse_mdp, generate_windy_mdp
from benchmarks.tabular.timing import time_call, time_interleaved
from verve_py import tabular
from verve_tasks.levels import generate_open_map

DISCOUNT, TOLERANCE = 0.99, 1e-6
MAX_STATES_FOR_POLICY_ITERATION = 2_000  # Beyond this it is slower, up to discount 0.99.


def generate_grid_mdp(size, seed):
    """Return a grid world with an explicit absorbing state, and initial values for QuantEcon."""
    mdp = tabular.MDP.from_map(generate_open_map(size, seed), DISCOUNT)
    termination = sparse.csr_array(mdp.termination_probabilities.reshape(-1, 1))
    blocks = [[mdp.transitions, termination], [None, sparse.csr_array(np.ones((4, 1)))]]
    initial_values = np.append(np.full(mdp.num_states, -0.04 / (1 - DISCOUNT)), 0)
    return (
        sparse.block_array(blocks, format="csr"),
        np.vstack([mdp.rewards, np.zeros(4)]),
        initial_values,
    )


class Problem(NamedTuple):
    generate_arrays: Callable
    discount: float = DISCOUNT
    sweep_counts: tuple[int, ...] = (2, 5, 10, 20)  # The values of QuantEcon's k.


def define_windy_problem(shape, reward_density, discount, **keywords):
    sweep_counts = (10, 20, 50) if discount <= 0.95 else (50, 150)
    generate_arrays = partial(generate_windy_mdp, shape, reward_density, **keywords)
    return Problem(generate_arrays, discount, sweep_counts)


PROBLEMS = {
    "world 100x100": Problem(partial(generate_grid_mdp, 100), sweep_counts=(5, 10, 20, 50)),
    "world 300x300": Problem(partial(generate_grid_mdp, 300), sweep_counts=(10, 20, 50)),
    "windy 250x250, 0.9": define_windy_problem((250, 250), 0.01, 0.9),
    "windy 90x400, 0.95": define_windy_problem((90, 400), 0.05, 0.95, torus=True, wind=0.8),
    "windy 180x180, 0.99": define_windy_problem((180, 180), 0.02, 0.99, slip=0),
    "windy 120x120, 0.999": define_windy_problem((120, 120), 0.005, 0.999),
    "calm 220x220, 0.9": define_windy_problem((220, 220), 0.002, 0.9, wind=0),
    "sparse 100 x 4 x 5": Problem(partial(generate_sparse_mdp, 100, 4, 5)),
    "sparse 1,000 x 4 x 5": Problem(partial(generate_sparse_mdp, 1_000, 4, 5)),
    "sparse 50,000 x 4 x 3": Problem(partial(generate_sparse_mdp, 50_000, 4, 3)),
    "sparse 10,000 x 10 x 10": Problem(partial(generate_sparse_mdp, 10_000, 10, 10)),
    "sparse 2,000 x 10 x 50": Problem(partial(generate_sparse_mdp, 2_000, 10, 50)),
    "dense 100 x 4": Problem(partial(generate_dense_mdp, 100, 4)),
    "dense 300 x 20": Problem(partial(generate_dense_mdp, 300, 20)),
    "dense 1,500 x 5": Problem(partial(generate_dense_mdp, 1_500, 5)),
}


def build_peer_model(transitions, rewards, discount):
    if not sparse.issparse(transitions):
        return DiscreteDP(rewards, transitions, discount)
    state, action = np.indices(rewards.shape).reshape(2, -1)
    return DiscreteDP(rewards.ravel(), sparse.csr_matrix(transitions), discount, state, action)


def list_peer_methods(model, initial_values, sweep_counts):
    methods = {f"MPI k={k}": partial(model.modified_policy_iteration, k=k) for k in sweep_counts}
    methods["VI"] = model.value_iteration
    if model.num_states <= MAX_STATES_FOR_POLICY_ITERATION or model.beta > 0.99:
        methods["PI"] = lambda epsilon, **keywords: model.policy_iteration(**keywords)
    starts = {", tuned start": initial_values, "": None}
    return {
        name + suffix: partial(method, v_init=start, epsilon=TOLERANCE)
        for suffix, start in starts.items()
        for name, method in methods.items()
    }


def select_fastest_methods(methods, true_values):
    """Return the two fastest `methods` whose values are within the tolerance."""
    seconds_by_name = {}
    for name, method in methods.items():
        method(max_iter=1)  # Lets numba compile.
        iteration_seconds = time_call(partial(method, max_iter=2))[1] / 2
        time_limit = 1.3 * min(seconds_by_name.values(), default=1e3)
        max_iterations = int(time_limit / iteration_seconds) + 3
        result, seconds = time_call(partial(method, max_iter=max_iterations))
        if result.num_iter < max_iterations and np.abs(result.v - true_values).max() <= TOLERANCE:
            seconds_by_name[name] = seconds
    return {
        name: partial(methods[name], max_iter=10**6)
        for name in sorted(seconds_by_name, key=seconds_by_name.get)[:2]
    }


def compare_solvers(name, problem, transitions, rewards, initial_values=None):
    constructor = (
        tabular.MDP.from_sparse if sparse.issparse(transitions) else tabular.MDP.from_dense
    )
    build_mdp = partial(constructor, transitions, rewards, problem.discount)
    build_model = partial(build_peer_model, transitions, rewards, problem.discount)
    mdp, model = build_mdp(), build_model()
    solution, first_seconds = time_call(lambda: tabular.solve(mdp, TOLERANCE))
    if initial_values is None:
        initial_values = np.full(len(rewards), np.median(rewards.max(axis=1)) / (1 - model.beta))
    true_values = model.modified_policy_iteration(solution.values, epsilon=1e-8, max_iter=10**4).v
    methods = list_peer_methods(model, initial_values, problem.sweep_counts)
    peers = select_fastest_methods(methods, true_values)
    functions = {
        "solve": lambda: tabular.solve(mdp, TOLERANCE),
        "build and solve": lambda: tabular.solve(build_mdp(), TOLERANCE),
        "peer build": build_model,
    }
    milliseconds = {
        label: 1e3 * seconds for label, seconds in time_interleaved(functions | peers).items()
    }
    best_peer = min(peers, key=milliseconds.get)
    peer_solve = milliseconds[best_peer]
    pairs = [
        (milliseconds["solve"], peer_solve),
        (milliseconds["build and solve"], milliseconds["peer build"] + peer_solve),
    ]
    print_row(
        name,
        *(f"{ours:.3g} / {theirs:.3g} ({theirs / ours:.1f}x)" for ours, theirs in pairs),
        f"{1e3 * first_seconds:,.1f}",
        best_peer,
        f"{np.abs(solution.values - true_values).max():.0e}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the problems whose name matches this")
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    arguments = parser.parse_args()
    print("Pairs are ours / QuantEcon's best.")
    print_header(
        "Problem",
        "Solve again, ms",
        "Build and solve, ms",
        "Our first solve, ms",
        "Their best",
        "Error",
    )
    for name, problem in PROBLEMS.items():
        if re.search(arguments.only, name):
            compare_solvers(name, problem, *problem.generate_arrays(arguments.seed))


if __name__ == "__main__":
    main()
