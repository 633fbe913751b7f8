"""Tabular methods: finite MDPs, exact solvers, the classic learners and the explorer."""

from verve_py.tabular.agents import QLearningAgent, SarsaAgent, TableSettings
from verve_py.tabular.explorer.agent import Explorer
from verve_py.tabular.explorer.occupancy import Cell
from verve_py.tabular.learners.api import (
    active_adp,
    direct_utility_estimation,
    monte_carlo_control,
    passive_adp,
    passive_td,
    q_learning,
    sarsa,
)
from verve_py.tabular.learners.metrics import reachable_states, rmse, semi_greedy
from verve_py.tabular.learners.runner import Runs
from verve_py.tabular.mdp.grid import GridMap
from verve_py.tabular.mdp.loaders import Outcomes
from verve_py.tabular.mdp.model import MDP
from verve_py.tabular.mdp.moves import MOVES, Slip
from verve_py.tabular.solvers.api import (
    ConvergenceWarning,
    Solution,
    evaluate_policy,
    modified_policy_iteration,
    policy_iteration,
    solve,
    value_iteration,
)
from verve_py.tabular.solvers.undiscounted import NoFiniteAnswerError

__all__ = [
    "MDP",
    "MOVES",
    "Cell",
    "ConvergenceWarning",
    "Explorer",
    "GridMap",
    "NoFiniteAnswerError",
    "Outcomes",
    "QLearningAgent",
    "Runs",
    "SarsaAgent",
    "Slip",
    "Solution",
    "TableSettings",
    "active_adp",
    "direct_utility_estimation",
    "evaluate_policy",
    "modified_policy_iteration",
    "monte_carlo_control",
    "passive_adp",
    "passive_td",
    "policy_iteration",
    "q_learning",
    "reachable_states",
    "rmse",
    "sarsa",
    "semi_greedy",
    "solve",
    "value_iteration",
]
