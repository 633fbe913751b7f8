"""Chen and Jeong's flag-maze exercise (2017): its sweeps, and the answers to its questions."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from matplotlib import colormaps

from verve_py import tabular
from verve_py.studies import Report, held_out, interval, summary
from verve_tasks import FlagMaze

_STEP_SIZES = 0.01, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3
_N0_VALUES = 1, 10, 100, 1_000, 10_000
_EXERCISE_STATE_IDS = 1, 30, 65, 95, 112
_METRIC_LABELS = "RMSE", "steps to the exit", "reward"

_Learner = Callable[..., tabular.Runs]
_OTHER_LEARNERS: dict[str, _Learner] = {
    "Monte Carlo, first visit, n0 100": partial(tabular.monte_carlo_control, first_visit=True),
    "Monte Carlo, off-policy, n0 100, 1,000 steps at most": partial(
        tabular.monte_carlo_control, off_policy=True, max_steps=1_000
    ),
    "Sarsa, step size 0.3, n0 1,000": partial(tabular.sarsa, step_size=0.3, n0=1_000),
    "Active ADP": tabular.active_adp,
}


class _Scores(NamedTuple):
    """Metrics of shape (seeds, recorded episodes)."""

    rmse: npt.NDArray[np.float64]
    steps: npt.NDArray[np.float64]
    reward: npt.NDArray[np.float64]
    reachable_rmse: npt.NDArray[np.float64]


def study(seeds: Sequence[int] = held_out(100), *, quick: bool = False) -> Report:
    """Monte Carlo control against Q-learning in the flag maze, and the best settings of each."""
    mdp, episodes = FlagMaze().mdp, 20 if quick else 1_000
    optimal = tabular.policy_iteration(mdp, initial_policy=np.zeros(mdp.num_states, int))
    reachable, record_episodes = tabular.reachable_states(mdp), np.arange(10, episodes + 1, 10)

    def evaluate_learner(learner: _Learner, **options: Any) -> _Scores:
        history = learner(mdp, episodes, seeds=seeds, **options).history
        errors = (tabular.rmse(history, optimal.q, states) for states in (None, reachable))
        return _Scores(next(errors), *tabular.semi_greedy(mdp, history), next(errors))

    monte_carlo = {
        n0: evaluate_learner(tabular.monte_carlo_control, n0=n0, record_every=10)
        for n0 in _N0_VALUES
    }
    sweep = {
        (step_size, n0): evaluate_learner(tabular.q_learning, step_size=step_size, n0=n0)
        for step_size, n0 in product(_STEP_SIZES, _N0_VALUES)
    }
    _, best_n0 = _get_best_key(sweep)
    q_curves = {
        f"step size {step_size}": evaluate_learner(
            tabular.q_learning, step_size=step_size, n0=best_n0, record_every=10
        )
        for step_size in _STEP_SIZES
    }
    by_step_size = {
        f"n0 {n0:,}": _Scores(
            *np.concatenate([sweep[step_size, n0] for step_size in _STEP_SIZES], axis=-1)
        )
        for n0 in _N0_VALUES
    }

    report = Report("The flag maze", seeds, rows=3, columns=3)
    optimal_scores = tabular.semi_greedy(mdp, optimal.q)
    plot_row = partial(_plot_row, report, optimal_scores=(None, *map(float, optimal_scores)))
    plot_row(
        "Monte Carlo",
        {f"n0 {n0:,}": scores for n0, scores in monte_carlo.items()},
        "episode",
        record_episodes,
    )
    plot_row(
        f"Q-learning, n0 {best_n0:,}", q_curves, "episode", record_episodes, colormap="viridis"
    )
    plot_row(
        f"Q-learning after {episodes:,} episodes",
        by_step_size,
        "step size",
        _STEP_SIZES,
        legend_column=0,
    )

    _add_solver_answers(report, mdp, optimal, reachable)
    named_scores = [
        {f"Monte Carlo, n0 {n0:,}": scores for n0, scores in monte_carlo.items()},
        {
            f"Q-learning, step size {step_size}, n0 {n0:,}": scores
            for (step_size, n0), scores in sweep.items()
        },
    ]
    report.say(
        f"Learners are scored after {episodes:,} episodes, by the exact mean steps and reward of "
        f"play at epsilon 0.1 for at most 100 steps. Q* itself takes "
        f"{optimal_scores.steps:.1f} steps for a reward of {optimal_scores.reward:.2f}. "
        "Fewer steps mostly means fewer flags, so reward decides."
    )
    _add_learner_answers(report, *named_scores)
    table_scores = named_scores[0] | {
        name: scores for name, scores in named_scores[1].items() if "size 0.3," in name
    }
    other_scores = (
        {}
        if quick
        else {name: evaluate_learner(learner) for name, learner in _OTHER_LEARNERS.items()}
    )
    report.table(
        ["Learner", "RMSE", "RMSE, reachable states", "Steps", "Reward"],
        [_format_row(name, scores) for name, scores in (table_scores | other_scores).items()],
    )
    return report


def _plot_row(
    report: Report,
    title: str,
    series: Mapping[str, _Scores],
    x_label: str,
    x: npt.ArrayLike,
    *,
    optimal_scores: tuple[float | None, ...],
    legend_column: int = 1,
    colormap: str | None = None,
) -> None:
    for column, (y_label, reference) in enumerate(zip(_METRIC_LABELS, optimal_scores, strict=True)):
        panel = report.panel(title, x=x_label, y=y_label, legend=column == legend_column)
        if colormap:
            panel.axes.set_prop_cycle(color=colormaps[colormap](np.linspace(0.9, 0, len(series))))
        for name, scores in series.items():
            panel.curve(name, scores[column], x)
        if reference is not None:
            panel.level("Q* itself", reference)


def _add_solver_answers(
    report: Report, mdp: tabular.MDP, optimal: tabular.Solution, reachable: npt.NDArray[np.bool_]
) -> None:
    min_rmse = tabular.rmse(optimal.q * reachable[:, None], optimal.q)
    report.say(
        f"**1. The MDP** has {mdp.num_states} states, each a cell and a set of flags, and "
        f"{len(FlagMaze.actions)} actions. A move slips clockwise with probability 0.1. The "
        f"exit gives reward 1 for each flag held and ends the episode. "
        f"The discount is {mdp.discount}. "
        f"States that no episode reaches keep any learner's RMSE above {min_rmse:.3f}."
    )
    report.say(
        f"**2. Policy iteration** takes {optimal.iterations} rounds from the policy that always "
        "goes up, evaluating each policy exactly and counting the last, unchanged round. The "
        "exercise does not define IDs: here an ID is `FlagMaze.state(row, column, flags) + 1`."
    )
    rows = []
    for state in np.array(_EXERCISE_STATE_IDS) - 1:
        row, column, flags = FlagMaze.describe(state)
        action = FlagMaze.actions[optimal.policy[state]]
        rows.append(
            (state + 1, row, column, flags or "none", f"{optimal.values[state]:.6f}", action)
        )
    report.table(["ID", "Row", "Column", "Flags", "Optimal value", "Optimal action"], rows)


def _add_learner_answers(
    report: Report, monte_carlo: Mapping[str, _Scores], q_learning: Mapping[str, _Scores]
) -> None:
    report.say(f"**3. Monte Carlo control.** {_summarize_sweep(monte_carlo)}")
    report.say(f"**4. Q-learning.** {_summarize_sweep(q_learning)}")
    q_best, mc_best = (results[_get_best_key(results)] for results in (q_learning, monte_carlo))
    report.say(
        "**Compared** at their best settings, Q-learning's reward minus Monte Carlo's is "
        f"{summary(q_best.reward[:, -1] - mc_best.reward[:, -1])}, and the same difference in "
        f"RMSE is {summary(q_best.rmse[:, -1] - mc_best.rmse[:, -1])}."
    )


def _summarize_sweep(results: Mapping[str, _Scores]) -> str:
    settings = {name.partition(", ")[2]: scores for name, scores in results.items()}
    best_name = _get_best_key(settings)
    reward = settings[best_name].reward[:, -1]
    tied_names = [
        name
        for name, scores in settings.items()
        if name != best_name and interval(reward - scores.reward[:, -1]).low <= 0
    ]
    lowest_rmse_name = min(settings, key=lambda name: settings[name].rmse[:, -1].mean())
    lowest_rmse = summary(settings[lowest_rmse_name].rmse[:, -1], 3)
    return (
        f"The most reward, {summary(reward)}, comes with {best_name}. "
        + (f"It is not significantly above {'; '.join(tied_names)}. " if tied_names else "")
        + f"The lowest RMSE, {lowest_rmse}, comes with {lowest_rmse_name}."
    )


def _get_best_key(results: Mapping[Any, _Scores]) -> Any:
    """Return the key with the highest mean final reward."""
    return max(results, key=lambda key: results[key].reward[:, -1].mean())


def _format_row(name: str, scores: _Scores) -> tuple[str, ...]:
    rmse, steps, reward, reachable = (metric[:, -1] for metric in scores)
    return name, summary(rmse, 3), f"{reachable.mean():.3f}", f"{steps.mean():.1f}", summary(reward)
