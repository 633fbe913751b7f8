import re
from pathlib import Path

import pytest
from PIL import Image

from verve_py.cli import main

EXPECTED_OUTPUT = """\
Input  Output
***R   >>>R
*O*p   ^O^p
****   ^<<<

Utilities
 0.812   0.868   0.918   1.000
 0.762       O   0.660  -1.000
 0.705   0.655   0.611   0.388
"""
MANUAL_PAGE = (Path(__file__).parents[2] / "docs" / "tabular.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def create_map_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("map.txt").write_bytes(b"\xef\xbb\xbf***R\r\n*O*p\r\n****\r\n")
    Path("ragged.txt").write_text("***R\n*O*\n")
    Path("utf16.txt").write_text("***R\n", encoding="utf-16")


@pytest.mark.parametrize(
    "arguments", [["map.txt"], ["***R / *O*p / ****"], ["map.txt", "--method", "policy"]]
)
def test_solve_prints_policy_and_values(arguments, capsys):
    assert main(["solve", *arguments]) == 0
    assert capsys.readouterr().out.startswith(EXPECTED_OUTPUT)


@pytest.mark.slow
def test_solve_accepts_model_options_and_writes_plot(capsys):
    options = ["--slip", "0,0,0", "--step-reward", "-0.25", "--plot", "map.png"]
    assert main(["solve", "*O**R", *options]) == 0
    output = capsys.readouterr().out
    assert re.search(r"-inf +O +0.500 +0.750 +1.000", output)
    assert "1 of 4 cells with no sure way" in output
    assert len(Image.open("map.png").getcolors(10**6)) > 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", "ragged.txt"], "ragged.txt: Line 2, column 4"),
        (["solve", "utf16.txt"], "not UTF-8"),
        (["solve", "missing.txt"], "missing.txt: No such file"),
        (["solve", "**x"], "column 3: unknown character 'x'"),
        (["solve", "map.txt", "--step-reward", "1"], "row 1, column 1 can collect reward for ever"),
        (["solve", "map.txt", "--slip", "lots"], "--slip takes"),
        (["solve", "map.txt", "--discount", "2"], "discount must be"),
        (["solve", "map.txt", "--plot", "map.txt"], "must end in .png"),
        (["run", "explore", "--level", "5"], "size must be a whole number from 12"),
        (["run", "explore", "--save", "a.xml"], "name an --agent or an --architecture"),
        (["run", "pendulum", "--level", "20"], "only for the explorer"),
    ],
)
def test_invalid_arguments_print_one_line_error(arguments, message, capsys):
    assert main(arguments) == 1
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err


@pytest.mark.slow
def test_explore_prints_map_beside_policy(capsys):
    assert main(["run", "explore", "--level", "14", "--gif", "level.gif"]) == 0
    output = capsys.readouterr().out
    assert re.search(r"World +Policy", output)
    assert re.search(r"^\S*\*\*\*\S*  \S*[<>^v]{3}", output, re.MULTILINE)
    assert re.search(r"visited (\d+) of \1 reachable", output)
    assert Image.open("level.gif").n_frames > 20


def test_manual_contains_solve_output():
    assert EXPECTED_OUTPUT in MANUAL_PAGE
