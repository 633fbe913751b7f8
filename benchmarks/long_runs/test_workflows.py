"""Learning runs through demonstrations, studies and the command line."""

import pytest

from tests.agent.test_overrides import assert_reward_overrules_demonstrations
from tests.studies.test_studies import assert_study_closes_gap
from verve_py.cli import main
from verve_py.cli.run import experiment
from verve_py.studies import held_out
from verve_tasks.studies import revision


def test_reward_overrules_wrong_demonstrations_in_a_network():
    assert_reward_overrules_demonstrations("curious", 12_000)


@pytest.mark.parametrize(
    ("name", "panel", "optimum"),
    [("hot-plates", "1D", 4.5), ("pendulum", "Learning", 1), ("cart-pole", "rl", 60)],
)
def test_learning_curve_closes_a_third_of_its_gap_to_optimum(name, panel, optimum):
    assert_study_closes_gap(name, panel, optimum)


def test_verve_run_trains_a_rainbow_agent(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(experiment, "_TEST_EPISODES", 2)
    assert main(["run", "tower", "--episodes", "1", "--plot", str(tmp_path / "run.png")]) == 0
    printed = capsys.readouterr().out
    assert "tower: rainbow agent" in printed
    assert "Mean floor reached: 1" in printed


def test_optimal_policy_requires_revision():
    text = revision.study(held_out(5), quick=True).markdown()
    assert "| 3 | evidence (default) | 5 of 5 |" in text
    assert "| 3 | no revision | 0 of 5 |" in text
