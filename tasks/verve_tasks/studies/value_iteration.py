"""Value iteration's error curve, from Ganzhorn and de Beaumont (2004)."""

import warnings
from collections.abc import Sequence

import numpy as np

from verve_py import tabular
from verve_py.studies import Report, held_out, median_reached
from verve_tasks import Grid4x3
from verve_tasks.levels import generate_open_map
from verve_tasks.studies.common import find_first_true

_TOLERANCE = 1e-6  # As in the paper.
_MAP_SIZE = 20


def study(seeds: Sequence[int] = held_out(20), *, quick: bool = False) -> Report:
    """How fast does the error of value iteration fall?"""
    random_mdps = [tabular.MDP.from_map(generate_open_map(_MAP_SIZE, seed)) for seed in seeds]
    cases = {
        "The 4x3 world": ([Grid4x3().mdp], 35),
        f"A random {_MAP_SIZE}x{_MAP_SIZE} world for each seed": (
            random_mdps,
            10 if quick else 100,
        ),
    }
    report, rows = Report("Value iteration", seeds, columns=2), []
    for title, (mdps, sweep_count) in cases.items():
        errors = np.array([_compute_max_errors(mdp, sweep_count) for mdp in mdps])
        panel = report.panel(title, x="sweep", y="largest error", log=True)
        panel.curve("value iteration", errors)
        panel.level("the paper's tolerance", _TOLERANCE)
        sweeps_needed = [
            median_reached(find_first_true(errors < bound)) for bound in (0.01, _TOLERANCE)
        ]
        rows.append((title, *sweeps_needed))

    report.say("There is no discount, and values start at 0.")
    report.table(["World", "Sweeps to an error below 0.01", f"Below {_TOLERANCE:.6f}"], rows)
    return report


def _compute_max_errors(mdp: tabular.MDP, sweep_count: int) -> list[float]:
    """Return the max-norm error after each sweep, excluding states that cannot terminate."""
    optimal_values = tabular.policy_iteration(mdp).values
    is_finite = np.isfinite(optimal_values)
    with warnings.catch_warnings(action="ignore", category=tabular.ConvergenceWarning):
        iterates = [
            tabular.value_iteration(mdp, 1e-12, max_iterations=limit).values[is_finite]
            for limit in range(1, sweep_count + 1)
        ]
    return [np.abs(values - optimal_values[is_finite]).max() for values in iterates]
