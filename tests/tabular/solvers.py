"""The solvers, as parameters for the tests that all of them must pass."""

from unittest import mock

import pytest

from verve_py import tabular


def solve_with_gauss_seidel(mdp):
    """Run `solve` with its compiled sweeps, on an MDP that is small enough to verify."""
    with mock.patch("verve_py.tabular.solvers.api._MIN_STATES_TO_COMPILE", 0):
        return tabular.solve(mdp)


POLICY_SOLVERS = [tabular.policy_iteration, tabular.modified_policy_iteration]
TEXTBOOK_SOLVERS = [tabular.value_iteration, *POLICY_SOLVERS]
UNCOMPILED_SOLVERS = [tabular.solve, *TEXTBOOK_SOLVERS]
ALL_SOLVERS = [*UNCOMPILED_SOLVERS, solve_with_gauss_seidel]
COMPILED_SOLVER = pytest.param(solve_with_gauss_seidel, marks=pytest.mark.slow)
parametrize_solvers = pytest.mark.parametrize("solver", [*UNCOMPILED_SOLVERS, COMPILED_SOLVER])
