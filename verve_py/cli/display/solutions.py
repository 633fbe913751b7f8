"""Prints the solution of a grid MDP."""

import numpy as np

from verve_py.tabular import GridMap, Solution


def print_solution(grid: GridMap, solution: Solution) -> None:
    """Print the map beside its policy, then the state values and the error bound."""
    width = max(grid.cells.shape[1], len("Input"))
    map_lines = ["Input", *map("".join, grid.cells)]
    policy_lines = ["Output", *grid.format_policy(solution.policy).splitlines()]
    for map_line, policy_line in zip(map_lines, policy_lines, strict=True):
        print(f"{map_line:{width}}  {policy_line}")
    print(f"\nUtilities\n{grid.format_values(solution.values)}\n")
    if infinite_count := np.count_nonzero(np.isinf(solution.values)):
        print(
            f"-inf marks the {infinite_count:,} of {len(solution.values):,} cells "
            "with no sure way to a terminal state."
        )
    if solution.converged:
        print(f"Error at most {solution.error_bound:.1e}; iterations: {solution.iterations:,}.")
