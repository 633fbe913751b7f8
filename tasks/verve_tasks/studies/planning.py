"""Planning in maze 2, from Streeter's Verve talk (2005)."""

from collections.abc import Sequence

from verve_py import train
from verve_py.studies import Report, held_out, median_reached, summary
from verve_tasks import Maze2
from verve_tasks.studies.common import (
    ARCHITECTURE_COLORS,
    SOLVED_CRITERION,
    count_steps_until_solved,
    select_architectures,
    select_sensor_types,
)

_EPISODES = 30


def study(seeds: Sequence[int] = held_out(20), *, quick: bool = False) -> Report:
    """How many real steps does planning save in maze 2?"""
    architectures = select_architectures(quick, *ARCHITECTURE_COLORS)
    shortest_length = Maze2().optimum
    assert shortest_length is not None
    report, rows = Report("Planning in maze 2", seeds, columns=len(select_sensor_types(quick))), []
    for sensor_type, continuous in select_sensor_types(quick).items():
        task, title = Maze2(continuous=continuous), f"{sensor_type.capitalize()} sensors"
        population = train(task, seeds=seeds, episodes=_EPISODES, architecture=architectures)
        panel = report.panel(title, x="episode", y="steps to the goal", log=True)
        for name, lengths in zip(architectures, population.lengths, strict=True):
            panel.curve(name, lengths, color=ARCHITECTURE_COLORS[name])
            solved_steps = median_reached(count_steps_until_solved(lengths, shortest_length))
            rows.append((sensor_type, f"`{name}`", solved_steps, summary(lengths[:, -1], 1)))
        panel.level("shortest path", shortest_length)

    report.say(f"The maze is solved by {SOLVED_CRITERION}, which has {shortest_length} steps.")
    report.table(
        ["Sensors", "Architecture", "Steps until solved", f"Steps in episode {_EPISODES}"], rows
    )
    return report
