"""The curiosity task of Streeter's Verve talk (2005)."""

from collections.abc import Sequence

from verve_py import train
from verve_py.studies import Report, held_out, summary
from verve_tasks import Curiosity
from verve_tasks.studies.common import ARCHITECTURE_COLORS, select_architectures

_LOCAL_OPTIMUM = 9.8  # The return for staying on the nearest small reward.


def study(seeds: Sequence[int] = held_out(20), *, quick: bool = False) -> Report:
    """Does curiosity lead past the small rewards nearby to the large one far away?"""
    task, architectures = Curiosity(), select_architectures(quick, *ARCHITECTURE_COLORS)
    population = train(task, seeds=seeds, architecture=architectures)

    report, rows = Report("Curiosity", seeds), []
    panel = report.panel(x="episode of 100 steps", y="return")
    for name, returns in zip(architectures, population.returns, strict=True):
        panel.curve(name, returns, color=ARCHITECTURE_COLORS[name])
        final_returns = returns[:, -10:].mean(axis=1)
        success_count = f"{(final_returns > task.optimum / 2).sum()}/{len(seeds)}"
        rows.append(
            (f"`{name}`", summary(final_returns, 1), f"{final_returns.min():.1f}", success_count)
        )
    panel.level("best possible", task.optimum)
    panel.level("nearest small reward", _LOCAL_OPTIMUM, linestyle=":")

    report.say(f"The best possible return is {task.optimum}.")
    report.table(
        ["Architecture", "Return, last 10 episodes", "Worst seed", "Seeds above half the best"],
        rows,
    )
    return report
