import textwrap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from verve_tasks import Maze, MazeError

BLOCKS = "S.#G\n#.#.\n....\n"
THIN_WALLS = "rows 2\ncolumns 3\n\nS   e | G\n-\ne   e   e\n"

FORMATTING_VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "indented": lambda text: "  " + text.replace("\n", "\n  "),
    "swapped case": str.swapcase,
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("reformat", FORMATTING_VARIANTS.values(), ids=FORMATTING_VARIANTS)
@pytest.mark.parametrize(("text", "expected_length"), [(BLOCKS, 7), (THIN_WALLS, 4)])
def test_formatting_variant_parses_like_clean_file(tmp_path, text, expected_length, reformat):
    path = tmp_path / "maze.txt"
    path.write_bytes(reformat(text).encode())
    maze = Maze.from_file(path)
    assert maze.optimum == expected_length
    np.testing.assert_array_equal(maze.board.walls, Maze(text).board.walls)


@pytest.mark.parametrize(
    ("text", "expected_length"),
    [
        ("S . # G\n# . # .\n. . . .", 7),
        ("######\n#S #G#\n#    #\n######", 5),
        ("G..S.G", 2),
        ("rows 2\ncolumns 2\n\nS   e\n-\nG   e", 3),
        ("rows 2\ncolumns 3\n\nS   e   e\n------+\nG   e   e", 5),
    ],
)
def test_alternative_notations_parse(text, expected_length):
    assert Maze(text).optimum == expected_length


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n \n", "is empty"),
        ("\n  S.\n  xG", "line 3, column 3: unknown character 'x'"),
        ("S..\n.G", "line 2, column 3: this row has 2 cells but the first has 3"),
        ("S.\nGS", "line 2, column 2: a second S"),
        ("..G", "no start"),
        ("S..", "no goal"),
        ("S #\n\n# G", "line 2, column 1: .* every space is floor"),
        ("S #\n G", "line 2, column 3: .* every space is floor"),
        ("S#G", "no path"),
        ("rows two\ncolumns 2", "line 1, column 6: rows must be a positive integer"),
        ("rows 2\nS   G", "line 2, column 1: expected a line"),
        ("rows 2\ncolumns 2\n\nS   G", "ends after 1 of the 2 rows"),
        ("rows 1\ncolumns 2\n\nS   G\ne   e", "line 5, column 1: this is row 2"),
        ("rows 1\ncolumns 2\n\nS   G   e", "line 4, column 8: the line exceeds"),
        ("rows 1\ncolumns 2\n\nS  G", "line 4, column 4: cells must be 4 characters apart"),
        ("rows 2\ncolumns 2\n\nS   G\n -\ne   e", "line 5, column 2: a - must be directly below"),
        ("rows 999999\ncolumns 2", "limit is 500"),
        pytest.param("SG" + "." * 499, "limit is 500", id="wide"),
        pytest.param("SG\n" + "..\n" * 500, "limit is 500", id="tall"),
        pytest.param("." * 4_000_001, "4,000,000 characters", id="huge"),
    ],
)
def test_invalid_maze_error_names_cause_and_position(text, message):
    with pytest.raises(MazeError, match=message):
        Maze(text)


@pytest.mark.parametrize(
    ("text", "expected_rows"),
    [
        (BLOCKS, ["@.#G", "#.#.", "...."]),
        (THIN_WALLS, ["#######", "#@ .#G#", "### # #", "#. . .#", "#######"]),
    ],
)
def test_rendered_text_matches_input(text, expected_rows):
    maze = Maze(text)
    start, _ = maze.reset(np.uint32(0))
    assert [line[::2] for line in maze.text(start).splitlines()] == expected_rows


def test_non_utf8_file_error_names_file(tmp_path):
    path = tmp_path / "maze.txt"
    path.write_text(BLOCKS, encoding="utf-16")
    with pytest.raises(MazeError, match=r"maze\.txt: this is not UTF-8"):
        Maze.from_file(path)


@settings(derandomize=True, deadline=None)
@given(st.permutations("SG" + "#" * 5 + "." * 13))
def test_optimum_matches_scipy_shortest_path(characters):
    cells = np.array(characters)
    text = "\n".join(map("".join, cells.reshape(4, 5)))
    y, x = np.divmod(np.arange(20), 5)
    adjacent = abs(x - x[:, None]) + abs(y - y[:, None]) == 1
    distances = shortest_path(adjacent & np.outer(cells != "#", cells != "#"))
    distance = distances[characters.index("S"), characters.index("G")]
    if np.isfinite(distance):
        assert Maze(text).optimum == distance
    else:
        with pytest.raises(MazeError, match="no path"):
            Maze(text)


@pytest.mark.parametrize(
    "text", ["S# \n # \n G ", "S  #\n    \n#  G", " S#G\n    ", "   \r\nS#G\r\n", "\nS G\n\n"]
)
def test_spaces_as_floor_keep_every_row_and_column(text):
    expected = Maze(text.replace(" ", "."))
    np.testing.assert_array_equal(Maze(text).board.walls, expected.board.walls)


@pytest.mark.parametrize("reformat", FORMATTING_VARIANTS.values(), ids=FORMATTING_VARIANTS)
def test_whitespace_outside_border_is_ignored(reformat):
    text = "######\n#S #G#\n#    #\n######\n"
    np.testing.assert_array_equal(Maze(reformat(text)).board.walls, Maze(text).board.walls)


@pytest.mark.parametrize(
    ("text", "position"), [("S .#\n#. G", "line 2, column 3"), ("S. G\n#.. ", "line 1, column 3")]
)
def test_mixing_spaces_and_dots_as_floor_is_rejected(text, position):
    with pytest.raises(MazeError, match=f"{position}: both spaces and dots"):
        Maze(text)


@pytest.mark.parametrize("indent", ["  ", "    "])
def test_indent_does_not_become_floor(indent):
    text = "#S###\n#   #\n###G#\n"
    actual = Maze(textwrap.indent(text, indent))
    np.testing.assert_array_equal(actual.board.walls, Maze(text).board.walls)
    with pytest.raises(MazeError, match=r"line 1, column 1: .* an indent or floor"):
        Maze(textwrap.indent("S #\n# G\n", indent))
