"""The `solve` command: the optimal values and policy of a grid map."""

import os
import re
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from verve_py.cli.outputs import OutputPaths

if TYPE_CHECKING:
    from verve_py.tabular import GridMap, Slip


def solve_map(
    source: Annotated[
        str, Argument(metavar="MAP", help='A text file, or the map itself: "***R / *O*p / ****".')
    ],
    discount: Annotated[float, Option(metavar="X", help="The discount factor, 0 to 1.")] = 1.0,
    step_reward: Annotated[float, Option(metavar="X", help="The reward for each move.")] = -0.04,
    slip: Annotated[
        str, Option(metavar="X", help="The probability of a sideways move, or LEFT,RIGHT,BACK.")
    ] = "0.2",
    method: Annotated[
        Literal["fastest", "value", "policy", "modified"],
        Option(metavar="NAME", help="fastest, or value, policy or modified (policy) iteration."),
    ] = "fastest",
    tolerance: Annotated[float, Option(metavar="X", help="The maximum error of a value.")] = 1e-6,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Plot the result (.png, .svg, .pdf).")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let the plot replace an existing file.")
    ] = False,
) -> None:
    """Print the optimal state values and policy of a map: * free, O wall, R +1, p -1."""
    OutputPaths(plot=plot).validate(overwrite=overwrite)

    import numpy as np

    from verve_py import tabular
    from verve_py.cli.display.solutions import print_solution

    solvers = {
        "fastest": tabular.solve,
        "value": tabular.value_iteration,
        "policy": tabular.policy_iteration,
        "modified": tabular.modified_policy_iteration,
    }
    grid = load_map(source)
    mdp = tabular.MDP.from_map(grid, discount, slip=_parse_slip(slip), step_reward=step_reward)
    try:
        with warnings.catch_warnings(record=True) as caught_warnings:
            warnings.simplefilter("always", tabular.ConvergenceWarning)
            solution = solvers[method](mdp, tolerance)
    except tabular.NoFiniteAnswerError as error:
        row, column = np.argwhere(grid.passable)[error.state] + 1
        raise ValueError(f"The cell in row {row}, column {column} {error.reason}") from None

    print_solution(grid, solution)
    for warning in caught_warnings:
        print("verve:", warning.message, file=sys.stderr)
    if plot:
        from verve_py.cli.display.plots import plot_solution

        plot_solution(plot, grid, solution)
        print(f"Plotted the values and policy in {plot}.")


def load_map(source: str) -> "GridMap":
    """Read the file `source`, or parse `source` itself if it looks like a map."""
    from verve_py.tabular import GridMap

    # `Path.exists` raises an error for a string that is too long to be a file name.
    if not os.path.exists(source) and re.search(r"[*#\n]| / ", source):  # noqa: PTH110
        return GridMap.parse(source)
    return GridMap.read(source)


def _parse_slip(text: str) -> "float | Slip":
    from verve_py.tabular import Slip

    try:
        probabilities = [float(part) for part in text.split(",")]
    except ValueError:
        probabilities = []
    if len(probabilities) not in (1, 3):
        raise ValueError(
            f"--slip takes a probability such as 0.2, or LEFT,RIGHT,BACK; got {text!r}."
        )
    return Slip(*probabilities) if len(probabilities) == 3 else probabilities[0]
