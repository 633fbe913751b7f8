"""The pendulum swing-up of Streeter's Verve talk (2005), with the learned value and policy."""

from collections.abc import Sequence

from verve_py import train
from verve_py.studies import Report, held_out, median_reached, summary
from verve_py.studies.maps import draw_maps
from verve_tasks import Pendulum
from verve_tasks.studies.common import ARCHITECTURE_COLORS, find_first_true, select_architectures


def study(seeds: Sequence[int] = held_out(20), *, quick: bool = False) -> Report:
    """How many episodes does the swing-up take, and what values and policy are learned?"""
    task, architectures = Pendulum(), select_architectures(quick, "curious_model_rl", "rl")
    population = train(task, seeds=seeds, episodes=20 if quick else 40, architecture=architectures)
    rewards = population.returns / task.time_limit

    report = Report("Pendulum swing-up", seeds, columns=3)
    panel = report.panel("Learning", x="episode of 20 s", y="reward per step")
    for name, samples in zip(architectures, rewards, strict=True):
        panel.curve(name, samples, color=ARCHITECTURE_COLORS[name])
    map_axes = report.panel().axes, report.panel().axes
    draw_maps(*map_axes, task, population.members[0, 0])
    for axes in map_axes:
        axes.set_title(f"{axes.get_title()}: {architectures[0]}, seed {seeds[0]}")

    report.table(
        ["Architecture", f"First episode in which it {task.goal}", "Reward per step, last 10"],
        [
            (
                f"`{name}`",
                median_reached(find_first_true(succeeded)),
                summary(samples[:, -10:].mean(axis=1)),
            )
            for name, succeeded, samples in zip(
                architectures, population.succeeded, rewards, strict=True
            )
        ],
    )
    return report
