"""Reports, statistics, and `verve study` with a study from another package."""

import sys

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image, ImageColor

from verve_py.cli import main
from verve_py.studies import Report, interval, median_reached, summary

STUDY_SOURCE = """
from verve_py.studies import Report, held_out

def study(seeds=held_out(3), *, quick=False):
    "Counts [bold] seeds."
    report = Report("Seeds", seeds)
    report.panel("Up, down", x="x", y="seed").curve("a", [[seed, -seed] for seed in seeds])
    report.table(["Quick"], [[quick]])
    return report
"""


@pytest.fixture(autouse=True)
def install_study(tmp_path, monkeypatch):
    metadata = tmp_path / "site" / "my_studies-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata.parent / "my_studies.py").write_text(STUDY_SOURCE)
    (metadata / "METADATA").write_text("Name: my-studies\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[verve.studies]\nmine = my_studies:study\nbroken = my_studies:missing\n"
    )
    monkeypatch.syspath_prepend(metadata.parent)
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("my_studies", None)


def test_study_command_writes_png_csv_and_markdown(tmp_path, capsys):
    assert main(["study", "mine", "--out", "new/results"]) == 0
    output_directory = tmp_path / "new" / "results"
    assert (output_directory / "mine.csv").read_text().splitlines() == [
        "panel,series,x_label,x,y_label,mean,low,high,seeds",
        # Seeds 100 to 102: the half-width is t(0.975, 2) / sqrt(3) = 2.484138.
        '"Up, down",a,x,1,seed,101,98.51586,103.4841,3',
        '"Up, down",a,x,2,seed,-101,-103.4841,-98.51586,3',
    ]
    assert (output_directory / "mine.md").read_text().endswith("| Quick |\n| --- |\n| False |\n")
    assert "| False |" in capsys.readouterr().out
    with Image.open(output_directory / "mine.png") as image:
        is_curve = (np.asarray(image.convert("RGB")) == ImageColor.getrgb("#1f77b4")).all(axis=-1)
    assert is_curve.any(axis=0).mean() > 0.5  # The curve, in color C0, spans most of the width.


def test_existing_files_are_replaced_only_with_overwrite(tmp_path, capsys):
    (tmp_path / "mine.csv").write_text("existing")
    assert main(["study", "mine"]) == 1
    assert "mine.csv: this file exists; add --overwrite" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.glob("mine.*")] == ["existing"]
    assert main(["study", "mine", "--overwrite", "--quick", "--seeds", "1"]) == 0
    assert (tmp_path / "mine.csv").read_text().endswith("-100,-100,-100,1\n")
    assert "| True |" in capsys.readouterr().out


@pytest.mark.slow
def test_listing_reports_broken_study_and_continues(capsys):
    assert main(["study"]) == 0
    output = " ".join(capsys.readouterr().out.split())
    for expected in (
        "mine Counts [bold] seeds.",
        "'broken' failed to load",
        "flag-maze Monte Carlo",
    ):
        assert expected in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Mazes --out new", "Did you mean 'mazes'"),
        ("mine --seeds 0", "--seeds"),
        ("mine --out site/my_studies.py", "not a directory"),
    ],
)
def test_invalid_arguments_print_one_line_and_write_nothing(tmp_path, capsys, arguments, message):
    assert main(["study", *arguments.split()]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["site"]


@pytest.mark.parametrize("seed_count", [2, 3, 5, 10, 49, 50, 100])
def test_interval_has_95_percent_coverage(seed_count):
    _, low, high = interval(np.random.default_rng(0).normal(size=(seed_count, 1000)))
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=0.025)


def test_summary_and_median_formatting():
    assert summary([1990, 2010], 0) == "2,000 (1,873 to 2,127)"  # t(0.975, 1) = 12.7.
    assert summary([4.5, 4.5]) == "4.50"
    assert median_reached([3, 1000, np.inf]) == "1,000 (3 to never; 2/3)"
    assert median_reached([np.inf]) == "never (0/1)"


@pytest.mark.parametrize("samples", [[1, 2], [[1, np.nan]]])
def test_curve_rejects_misshapen_or_non_finite_samples(samples):
    with pytest.raises(ValueError, match=r"finite samples of shape \(seeds, 2\)"):
        Report("", [0]).panel().curve("a", samples)


def test_table_cell_with_pipe_or_line_break_stays_one_cell():
    report = Report("", [0])
    report.table(["|error|", r"a\|b"], [["two\nlines", 1]])
    tokens = MarkdownIt().enable("table").parse(report.markdown())
    cells = [token.content for token in tokens if token.type == "inline"]
    assert cells[-4:] == ["|error|", "a|b", "two lines", "1"]
