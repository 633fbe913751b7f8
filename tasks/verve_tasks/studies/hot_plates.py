"""The hot plates of Streeter's Verve talk (2005), each for the original's number of trials."""

from collections.abc import Sequence

from verve_py import train
from verve_py.studies import Report, held_out, summary
from verve_tasks import HotPlate, HotPlate2D, SignaledHotPlate, SignaledHotPlate2D
from verve_tasks.studies.common import (
    SENSOR_LINE_STYLES,
    compute_block_means,
    select_architectures,
    select_sensor_types,
)

_PLATES = {
    "1D": HotPlate,
    "1D, signaled": SignaledHotPlate,
    "2D": HotPlate2D,
    "2D, signaled": SignaledHotPlate2D,
}
_TEST_EPISODES = 300


def study(seeds: Sequence[int] = held_out(10), *, quick: bool = False) -> Report:
    """How many episodes does the agent need on each of the four hot plates?"""
    (architecture,) = select_architectures(quick, "curious_model_rl")
    report, rows = Report("Hot plates", seeds, rows=2, columns=2), []
    for title, task_class in _PLATES.items():
        episodes, test_summaries = 30 if quick else task_class.episodes, []
        block_size = max(episodes // 30, 1)
        x_label = "episode" if block_size == 1 else f"episode, in blocks of {block_size}"
        panel = report.panel(title, x=x_label, y="steps to the goal", log=True)
        for sensor_type, continuous in select_sensor_types(quick).items():
            task = task_class(continuous=continuous)
            population = train(
                task,
                seeds=seeds,
                episodes=episodes,
                tests=_TEST_EPISODES,
                architecture=architecture,
            )
            panel.curve(
                f"{sensor_type} sensors",
                *compute_block_means(population.lengths, block_size),
                linestyle=SENSOR_LINE_STYLES[sensor_type],
            )
            test_summaries.append(summary(population.test_lengths.mean(axis=(1, 2))))
        panel.level("best possible", task_class.optimum, linestyle=":")
        rows.append((title, f"{episodes:,}", f"{task_class.optimum:.2f}", *test_summaries))

    report.say(
        f"Steps to the goal for `{architecture}` after training, from {_TEST_EPISODES} random "
        "starts with learning off. Sampling noise can put a mean slightly below the optimum."
    )
    sensor_headings = [
        f"{sensor_type.capitalize()} sensors" for sensor_type in select_sensor_types(quick)
    ]
    report.table(["Plate", "Episodes", "Best possible", *sensor_headings], rows)
    return report
