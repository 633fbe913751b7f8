"""The cart-pole of Streeter's Verve talk (2005)."""

from collections.abc import Sequence

from verve_py import train
from verve_py.studies import Report, held_out, median_reached, summary
from verve_tasks import CartPole
from verve_tasks.studies.common import (
    ARCHITECTURE_COLORS,
    compute_block_means,
    find_first_true,
    select_architectures,
)

_BLOCK_COUNT = 50
_EPISODES_PER_BLOCK = {"curious_model_rl": 1, "rl": 20}


def study(seeds: Sequence[int] = held_out(10), *, quick: bool = False) -> Report:
    """How many episodes does it take to balance the pole for a minute?"""
    task, architectures = CartPole(), select_architectures(quick, *_EPISODES_PER_BLOCK)
    report, rows = Report("Cart-pole", seeds, columns=len(architectures)), []
    for name in architectures:
        block_size = 1 if quick else _EPISODES_PER_BLOCK[name]
        population = train(task, seeds=seeds, episodes=_BLOCK_COUNT * block_size, architecture=name)
        seconds = population.lengths * task.seconds_per_step
        x_label = "episode" if block_size == 1 else f"episode, in blocks of {block_size}"
        panel = report.panel(name, x=x_label, y="seconds balanced")
        panel.curve(
            name, *compute_block_means(seconds, block_size), color=ARCHITECTURE_COLORS[name]
        )
        panel.level("time limit", task.seconds)
        first_success = median_reached(find_first_true(population.succeeded))
        final_seconds = summary(seconds[:, -10:].mean(axis=1), 1)
        rows.append((f"`{name}`", f"{_BLOCK_COUNT * block_size:,}", first_success, final_seconds))

    report.table(
        ["Architecture", "Episodes", f"First episode in which it {task.goal}", "Seconds, last 10"],
        rows,
    )
    return report
