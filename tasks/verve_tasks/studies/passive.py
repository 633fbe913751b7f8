"""The passive learners of Ganzhorn and de Beaumont (2004), plus the ADP that they omit."""

from collections.abc import Callable, Sequence

import numpy as np

from verve_py import tabular
from verve_py.studies import Report, held_out, summary
from verve_tasks import Grid4x3

_LEARNERS: dict[str, Callable[..., tabular.Runs]] = {
    "Direct utility estimation": tabular.direct_utility_estimation,
    "Temporal difference": tabular.passive_td,
    "Adaptive dynamic programming": tabular.passive_adp,
}
_CELLS = (3, 3), (1, 3), (1, 1), (3, 2)  # (column, row) from the bottom left, as in the paper.


def study(seeds: Sequence[int] = held_out(100), *, quick: bool = False) -> Report:
    """How fast do three passive learners estimate the optimal policy's values on the 4x3 world?"""
    task, episodes = Grid4x3(), 20 if quick else 500
    mdp, states = task.mdp, task.grid.spread(np.arange(task.mdp.num_states))
    optimal = tabular.policy_iteration(mdp)
    reachable = tabular.reachable_states(mdp.apply_policy(mdp.parse_policy(optimal.policy)))

    report, errors = Report("Passive learning on the 4x3 world", seeds, rows=2, columns=2), {}
    for name, learner in _LEARNERS.items():
        history = learner(mdp, optimal.policy, episodes, seeds=seeds, record_every=1).history
        errors[name] = tabular.rmse(history, optimal.values, reachable)
        panel = report.panel(name, x="episode", y="utility (dashed: the true one)")
        for index, (column, row) in enumerate(_CELLS):
            state, color = int(states[-row, column - 1]), f"C{index}"
            panel.curve(f"cell ({column}, {row})", history[..., state], color=color)
            panel.level("", optimal.values[state], color=color)
        panel.axes.set_ylim(0, 1)
    panel = report.panel("Error", x="episode", y="RMSE", log=True)
    for name, color in zip(errors, ("C4", "C5", "C9"), strict=True):
        panel.curve(name, errors[name], color=color)

    checkpoints = episodes // 10, episodes
    report.say(f"The RMSE covers the {reachable.sum()} cells that the policy can reach.")
    report.table(
        ["Learner", *(f"RMSE after {checkpoint} episodes" for checkpoint in checkpoints)],
        [
            (name, *(summary(rmse[:, checkpoint - 1], 3) for checkpoint in checkpoints))
            for name, rmse in errors.items()
        ],
    )
    return report
