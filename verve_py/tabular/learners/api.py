"""The public learners. Each only samples transitions of its MDP.

They share these keywords:

- `seeds`: the number of runs, with seeds from 0, or a list of seeds.
- `record_every`: the episodes between records of the estimates; by default only the last is kept.
- `max_steps`: the number of steps after which an episode is truncated.

A numeric hyperparameter may be a list. Every combination is then run, and each list adds an axis
to the result, in the order of the signature.
"""

from typing import TypedDict, Unpack

import numpy as np
import numpy.typing as npt

from verve_py.spaces.specs import parse_integer
from verve_py.tabular.learners.adp import ADP
from verve_py.tabular.learners.monte_carlo import MonteCarlo
from verve_py.tabular.learners.runner import (
    DEFAULT_MAX_STEPS,
    MAX_RESULT_SIZE,
    Runs,
    Seeds,
    parse_hyperparameter,
    run_trials,
)
from verve_py.tabular.learners.td import TDControl, TDPrediction
from verve_py.tabular.mdp.model import MDP

_MAX_BUFFER_SIZE = MAX_RESULT_SIZE // 10


class Schedule(TypedDict, total=False):
    seeds: Seeds
    record_every: int | None
    max_steps: int


def direct_utility_estimation(
    mdp: MDP,
    policy: npt.ArrayLike,
    episodes: int,
    *,
    first_visit: bool = False,
    **schedule: Unpack[Schedule],
) -> Runs:
    """Monte Carlo prediction: estimate each state's value under `policy` as its mean return."""
    algorithm = MonteCarlo(_get_max_steps(schedule), first_visit, passive=True)
    return run_trials(algorithm, mdp, mdp.parse_policy(policy), {}, episodes, **schedule)


def passive_td(
    mdp: MDP,
    policy: npt.ArrayLike,
    episodes: int,
    *,
    n0: npt.ArrayLike = 10,
    **schedule: Unpack[Schedule],
) -> Runs:
    """TD(0) prediction for `policy`. After n updates, a state's learning rate is n0 / (n0 + n)."""
    hyperparameters = {"n0": parse_hyperparameter("n0", n0)}
    probabilities = mdp.parse_policy(policy)
    return run_trials(TDPrediction(), mdp, probabilities, hyperparameters, episodes, **schedule)


def passive_adp(
    mdp: MDP, policy: npt.ArrayLike, episodes: int, **schedule: Unpack[Schedule]
) -> Runs:
    """Model-based prediction: evaluate `policy` in the maximum-likelihood model."""
    probabilities = mdp.parse_policy(policy)
    algorithm = ADP(_count_max_successors(mdp.apply_policy(probabilities)), passive=True)
    return run_trials(algorithm, mdp, probabilities, {}, episodes, **schedule)


def active_adp(
    mdp: MDP,
    episodes: int,
    *,
    tries: npt.ArrayLike = 10,
    optimism: npt.ArrayLike | None = None,
    **schedule: Unpack[Schedule],
) -> Runs:
    """Model-based control: act greedily in the maximum-likelihood model, with R-max exploration.

    An action with fewer than `tries` visits has the optimistic value `optimism`, by default the
    largest reward magnitude times the horizon. The recorded action values exclude this optimism.
    """
    if optimism is None:
        horizon = 1 / (1 - mdp.discount) if mdp.discount < 1 else mdp.num_states
        optimism = horizon * np.abs(mdp.rewards[mdp.action_mask]).max() or 1.0
    hyperparameters = {
        "min_visits": parse_hyperparameter("tries", tries),
        "optimistic_value": parse_hyperparameter("optimism", optimism),
    }
    algorithm = ADP(_count_max_successors(mdp))
    return run_trials(algorithm, mdp, mdp.action_mask, hyperparameters, episodes, **schedule)


def monte_carlo_control(
    mdp: MDP,
    episodes: int,
    *,
    n0: npt.ArrayLike = 100,
    first_visit: bool = False,
    off_policy: bool = False,
    **schedule: Unpack[Schedule],
) -> Runs:
    """Estimate action values as mean returns, with epsilon n0 / (n0 + visits to the state).

    With `off_policy` it learns the greedy policy's values, by weighted importance sampling.
    """
    algorithm = MonteCarlo(_get_max_steps(schedule), first_visit, off_policy)
    hyperparameters = {"n0": parse_hyperparameter("n0", n0)}
    return run_trials(algorithm, mdp, mdp.action_mask, hyperparameters, episodes, **schedule)


def q_learning(
    mdp: MDP,
    episodes: int,
    *,
    step_size: npt.ArrayLike = 0.1,
    n0: npt.ArrayLike = 100,
    **schedule: Unpack[Schedule],
) -> Runs:
    """Q-learning with learning rate `step_size`, and epsilon n0 / (n0 + visits to the state)."""
    return _run_td_control(mdp, episodes, step_size, n0, schedule, on_policy=False)


def sarsa(
    mdp: MDP,
    episodes: int,
    *,
    step_size: npt.ArrayLike = 0.1,
    n0: npt.ArrayLike = 100,
    **schedule: Unpack[Schedule],
) -> Runs:
    """As `q_learning`, but on-policy: it learns the values of the epsilon-greedy policy."""
    return _run_td_control(mdp, episodes, step_size, n0, schedule, on_policy=True)


def _run_td_control(
    mdp: MDP,
    episodes: int,
    step_size: npt.ArrayLike,
    n0: npt.ArrayLike,
    schedule: Schedule,
    *,
    on_policy: bool,
) -> Runs:
    hyperparameters = {
        "step_size": parse_hyperparameter("step_size", step_size, maximum=1),
        "n0": parse_hyperparameter("n0", n0),
    }
    algorithm = TDControl(on_policy)
    return run_trials(algorithm, mdp, mdp.action_mask, hyperparameters, episodes, **schedule)


def _get_max_steps(schedule: Schedule) -> int:
    max_steps = schedule.get("max_steps", DEFAULT_MAX_STEPS)
    return parse_integer("max_steps", max_steps, 1, _MAX_BUFFER_SIZE)


def _count_max_successors(mdp: MDP) -> int:
    successor_count = max(int(np.diff(mdp.sparse_transitions.indptr).max()), 1)
    if successor_count * mdp.rewards.size > _MAX_BUFFER_SIZE:
        raise ValueError(
            f"mdp has {mdp.rewards.size:,} state-action pairs with up to {successor_count:,} "
            f"successors each; ADP stores at most {_MAX_BUFFER_SIZE:,} transition counts."
        )
    return successor_count
