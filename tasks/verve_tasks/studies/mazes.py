"""The two mazes of Streeter's Verve talk (2005)."""

from collections.abc import Sequence

from verve_py import train
from verve_py.studies import Report, held_out, median_reached, summary
from verve_tasks import Maze1, Maze2
from verve_tasks.studies.common import (
    SENSOR_LINE_STYLES,
    SOLVED_CRITERION,
    count_steps_until_solved,
    select_architectures,
    select_sensor_types,
)


def study(seeds: Sequence[int] = held_out(20), *, quick: bool = False) -> Report:
    """How many steps does the agent need to find the shortest path in each maze?"""
    (architecture,) = select_architectures(quick, "curious_model_rl")
    report, rows = Report("Mazes", seeds, columns=2), []
    for title, task_class in {"Maze 1": Maze1, "Maze 2": Maze2}.items():
        panel = report.panel(title, x="episode", y="steps to the goal", log=True)
        shortest_length = task_class().optimum
        assert shortest_length is not None
        for sensor_type, continuous in select_sensor_types(quick).items():
            task = task_class(continuous=continuous)
            lengths = train(task, seeds=seeds, architecture=architecture).lengths
            panel.curve(
                f"{sensor_type} sensors", lengths, linestyle=SENSOR_LINE_STYLES[sensor_type]
            )
            solved_steps = median_reached(count_steps_until_solved(lengths, shortest_length))
            rows.append(
                (
                    title,
                    sensor_type,
                    shortest_length,
                    summary(lengths[:, -10:].mean(axis=1), 1),
                    solved_steps,
                )
            )
        panel.level("shortest path", shortest_length, linestyle=":")

    report.say(f"The agent is `{architecture}`. A maze is solved by {SOLVED_CRITERION}.")
    report.table(
        ["Maze", "Sensors", "Shortest path", "Steps, last 10 episodes", "Steps until solved"], rows
    )
    return report
