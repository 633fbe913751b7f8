"""The bundled studies at their quick size, and their metrics."""

import csv
import io

import numpy as np
import pytest

from verve_py import catalog
from verve_py.studies import held_out
from verve_tasks.studies.common import (
    compute_block_means,
    count_steps_until_solved,
    find_first_true,
)


def run_study(name, seed_count=2):
    """Return the Markdown, and each series as {(panel, series, y label): {x: mean}}."""
    report, curves = catalog.get_study(name)(held_out(seed_count), quick=True), {}
    assert report.png().startswith(b"\x89PNG")
    for row in csv.DictReader(io.StringIO(report.csv())):
        curve = curves.setdefault((row["panel"], row["series"], row["y_label"]), {})
        curve[float(row["x"])] = float(row["mean"])
    return report.markdown(), curves


def get_first_and_last_means(curves, panel):
    """Return the means of the first and the last five points of `panel`'s only curve."""
    (means,) = (list(curve.values()) for (title, *_), curve in curves.items() if title == panel)
    return np.mean(means[:5]), np.mean(means[-5:])


def assert_study_closes_gap(name, panel, optimum):
    text, curves = run_study(name)
    first_mean, last_mean = get_first_and_last_means(curves, panel)
    assert abs(last_mean - optimum) < 2 / 3 * abs(first_mean - optimum)
    assert "`rl`" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "panel", "optimum"),
    [
        ("mazes", "Maze 1", 22),
        ("planning", "Discrete sensors", 25),
    ],
)
def test_learning_curve_closes_a_third_of_its_gap_to_optimum(name, panel, optimum):
    assert_study_closes_gap(name, panel, optimum)


@pytest.mark.slow
def test_agent_without_curiosity_stays_on_small_rewards():
    text, curves = run_study("curiosity")
    _, last_mean = get_first_and_last_means(curves, "")
    # Staying on a small reward returns 9.8, and alternating between it and a neighbor about 4.9.
    assert 4 < last_mean < 9.81
    assert text.endswith("| 0/2 |\n")


@pytest.mark.slow
def test_value_iteration_reaches_tolerance_in_29_sweeps():
    _, curves = run_study("value-iteration", seed_count=1)
    errors = next(iter(curves.values()))
    assert errors[28] > 1e-6 > errors[29]


@pytest.mark.slow
def test_each_initial_policy_is_counted_once():
    _, curves = run_study("policy-iteration", seed_count=20)
    assert [sum(fractions.values()) for fractions in curves.values()] == pytest.approx([1, 1])


@pytest.mark.slow
def test_passive_curves_approach_their_cells_true_values():
    _, curves = run_study("passive", seed_count=50)
    final_values = {
        cell: curve[20] for (title, cell, _), curve in curves.items() if "Direct" in title
    }
    expected = {"cell (3, 3)": 0.918, "cell (1, 3)": 0.812, "cell (1, 1)": 0.705}
    assert {cell: final_values[cell] for cell in expected} == pytest.approx(expected, abs=0.03)


@pytest.mark.slow
def test_flag_maze_answers_match_curves():
    text, curves = run_study("flag-maze")
    assert "takes 6 rounds" in text
    assert "| 1 | 0 | 0 | none | 1.110928 | down |" in text
    assert "RMSE above 0.532" in text
    rewards = {
        f"step size {size}, {n0}": reward
        for (title, n0, label), curve in curves.items()
        for size, reward in curve.items()
        if "after" in title and label == "reward"
    }
    assert len(rewards) == 35
    reported_best = text.split("**4.")[1].split("comes with ")[1].split(". ")[0]
    assert rewards[reported_best] == max(rewards.values())


def test_curve_metrics():
    lengths = np.array([[50, 12, 12, 12, 12, 12, 90], [50, 12, 12, 13, 12, 12, 12]])
    assert count_steps_until_solved(lengths, shortest_length=10).tolist() == [50 + 5 * 12, np.inf]
    assert find_first_true(lengths == 13).tolist() == [np.inf, 4]
    means, ends = compute_block_means(np.array([[1, 3, 5, 7, 100]]), 2)
    assert (means.tolist(), ends.tolist()) == ([[2, 6]], [2, 4])
