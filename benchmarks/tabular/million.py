"""The time and peak memory of a process that solves a grid world of a million states.

python -m benchmarks.tabular.million [DISCOUNT]
"""

import resource
import sys

from benchmarks.tabular.timing import time_call
from verve_py import tabular
from verve_tasks.levels import generate_open_map


def main():
    discount, text = float(sys.argv[1]) if sys.argv[1:] else 0.99, generate_open_map(1120, seed=100)
    mdp, build_seconds = time_call(lambda: tabular.MDP.from_map(text, discount))
    solution, solve_seconds = time_call(lambda: tabular.solve(mdp))
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(
        f"{mdp}: built in {build_seconds:.1f} s, first solved in {solve_seconds:.1f} s, "
        f"error at most {solution.error_bound:.0e}, peak memory {peak_bytes / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
