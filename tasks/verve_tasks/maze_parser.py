"""The maze parser, for block walls (#) and for the original Verve's thin-wall format."""

import re
import textwrap
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from verve_py.storage.text import read_text
from verve_tasks.grid import create_border_walls

MAX_SIDE = 500
MAX_CHARACTERS = 4_000_000

_MAX_LINES = 2 * MAX_SIDE + 3  # Two header lines, the rows, and a wall line around each row.
_MIN_INDENT = 2  # One leading space on every line is a column of floor.
_HEADER = re.compile(r"\s*(rows|columns)\b\s*(.*)", re.IGNORECASE)


class MazeError(ValueError):
    """The maze text is invalid. The message gives the position and the cause."""


class ParsedMaze(NamedTuple):
    start: tuple[int, int]  # (x, y)
    goals: npt.NDArray[np.bool_]  # (rows, columns)
    walls: npt.NDArray[np.bool_]  # As in `Board`.


class _Line(NamedTuple):
    number: int
    text: str
    indent: int = 0

    def make_error(self, offset: int, message: str) -> MazeError:
        return MazeError(f"line {self.number}, column {self.indent + offset + 1}: {message}")


_Row = tuple[_Line, list[int]]  # A line, and the offset in it of each cell.


def read_maze_text(path: Path) -> str:
    """Return a maze file's text, truncated just past `MAX_CHARACTERS`, which the parser rejects."""
    try:
        return read_text(path, MAX_CHARACTERS)
    except ValueError as error:
        raise MazeError(str(error)) from None


def parse_maze(text: str) -> ParsedMaze:
    """Parse `text` in either format. Whitespace is significant only where it may be floor."""
    if len(text) > MAX_CHARACTERS:
        raise MazeError(f"the maze text exceeds {MAX_CHARACTERS:,} characters")
    text_lines = text.removeprefix("\ufeff").splitlines()
    numbered_lines = enumerate(text_lines, start=1)
    nonblank_lines = (
        _Line(number, line.rstrip()) for number, line in numbered_lines if line.strip()
    )
    lines = list(islice(nonblank_lines, _MAX_LINES))
    if extra_line := next(nonblank_lines, None):
        raise extra_line.make_error(0, f"the maze has too many rows, and the limit is {MAX_SIDE}")
    if not lines:
        raise MazeError("the maze is empty")
    if _HEADER.match(lines[0].text):
        return _parse_thin_walls(lines)
    # Where dots are the floor, spaces only pad the drawing. Without dots, they are the floor.
    if "." in text:
        _check_padding_alignment(lines, text_lines)
        return _parse_blocks(_dedent_lines(lines), padding=" \t")
    lines = _dedent_lines(lines)
    outline = _get_outline_characters(lines)
    if lines[0].indent >= _MIN_INDENT:
        if " " in outline:
            raise lines[0].make_error(
                -lines[0].indent,
                "the leading spaces may be an indent or floor; remove them, or use . for floor",
            )
        return _parse_blocks(lines)
    return _parse_blocks(lines if outline == {"#"} else _get_verbatim_rows(text_lines))


def _check_padding_alignment(lines: list[_Line], text_lines: list[str]) -> None:
    """Reject a rectangle of text in which dropping the spaces would shift cells between columns."""
    raw_lengths = {len(text_lines[line.number - 1]) for line in lines}
    if len(raw_lengths) > 1 and len({len(line.text) for line in lines}) > 1:
        return
    first_pattern = re.sub(r"\S", "x", lines[0].text.lstrip())
    for line in lines:
        if re.sub(r"\S", "x", line.text.lstrip()) != first_pattern:
            spaced_line = line if " " in line.text.strip() else lines[0]
            if gap := re.search(r"(?<=\S) ", spaced_line.text):
                raise spaced_line.make_error(
                    gap.start(), "both spaces and dots seem to be floor; use . for all of it"
                )


def _get_outline_characters(lines: list[_Line]) -> set[str]:
    """Return the characters on the drawing's edge. Whitespace outside a border is not floor."""
    sides = "".join(line.text[0] + line.text[-1] for line in lines)
    return set(lines[0].text + lines[-1].text + sides)


def _get_verbatim_rows(text_lines: list[str]) -> list[_Line]:
    """Return the lines from the first to the last that is not empty, with all their spaces."""
    first = next(index for index, text in enumerate(text_lines) if text)
    stop = len(text_lines) - next(index for index, text in enumerate(reversed(text_lines)) if text)
    _check_side_length(stop - first, "rows", _Line(stop, ""))
    lines = [_Line(index + 1, text_lines[index]) for index in range(first, stop)]
    for line in lines:
        if len(line.text) != len(lines[0].text):
            raise line.make_error(
                len(line.text),
                f"this line has {len(line.text)} characters but the first has "
                f"{len(lines[0].text)}. Without dots or a border of #, every space is floor and "
                "every line is a row; make the lines equally long, or use . for floor",
            )
    return lines


def _parse_blocks(lines: list[_Line], padding: str = "") -> ParsedMaze:
    _check_side_length(len(lines), "rows", lines[-1])
    rows: list[_Row] = []
    for line in lines:
        _check_characters(line, "#.SG " + padding, "use # for a wall, . for floor, S and G")
        _check_side_length(len(line.text) - sum(map(line.text.count, padding)), "columns", line)
        offsets = [offset for offset, character in enumerate(line.text) if character not in padding]
        if rows and len(offsets) != len(rows[0][1]):
            raise line.make_error(
                len(line.text),
                f"this row has {len(offsets)} cells but the first has {len(rows[0][1])}; "
                "fill every row with # or .",
            )
        rows.append((line, offsets))
    cells = _get_cell_characters(rows)
    walls = create_border_walls(*cells.shape)
    for y, x in np.argwhere(cells == "#"):
        walls[2 * y : 2 * y + 3, 2 * x : 2 * x + 3] = True
    return _build_maze(rows, cells, walls)


def _parse_thin_walls(lines: list[_Line]) -> ParsedMaze:
    height, width = _parse_header(lines[:2])
    walls = create_border_walls(height, width)
    rows: list[_Row] = []
    for line in _dedent_lines(lines[2:]):
        y = len(rows)
        if len(line.text) > 4 * width - 1:
            raise line.make_error(4 * width - 1, f"the line exceeds the {width} columns declared")
        if line.text.strip("-|+ "):
            if y == height:
                raise line.make_error(0, f"this is row {y + 1}, but {height} rows were declared")
            _check_cell_row(line, width)
            rows.append((line, list(range(0, 4 * width, 4))))
            for x in np.flatnonzero([character == "|" for character in line.text[2::4]]):
                walls[2 * y : 2 * y + 3, 2 * x + 2] = True
        else:
            for match in re.finditer("-+", line.text):
                wall_columns = range(-(-match.start() // 4), (match.end() + 3) // 4)
                if not wall_columns:
                    raise line.make_error(match.start(), "a - must be directly below a cell")
                walls[2 * y, 2 * wall_columns.start : 2 * wall_columns.stop + 1] = True
    if len(rows) < height:
        raise lines[-1].make_error(
            0, f"the maze ends after {len(rows)} of the {height} rows declared"
        )
    return _build_maze(rows, _get_cell_characters(rows), walls)


def _parse_header(header: list[_Line]) -> tuple[int, int]:
    sizes = {}
    for line in header:
        if match := _HEADER.match(line.text):
            if not re.fullmatch("0{0,9}[1-9][0-9]{0,8}", match[2]):
                raise line.make_error(match.start(2), f"{match[1]} must be a positive integer")
            sizes[match[1].lower()] = size = int(match[2])
            _check_side_length(size, match[1].lower(), line)
    if len(sizes) < 2:
        raise header[-1].make_error(0, "expected a line 'rows R' and a line 'columns C'")
    return sizes["rows"], sizes["columns"]


def _check_cell_row(line: _Line, width: int) -> None:
    _check_characters(line, "E.SG| ", "use e for an empty cell, | for a wall, S and G")
    for offset, character in enumerate(line.text.upper().ljust(4 * width - 3)):
        if offset % 4 == 0 and character in "| ":
            raise line.make_error(
                offset, "expected a cell (e, S or G); cells are 4 characters apart"
            )
        if offset % 4 and character not in ("| " if offset % 4 == 2 else " "):
            raise line.make_error(
                offset, "cells must be 4 characters apart, with a | midway for a wall"
            )


def _check_characters(line: _Line, allowed: str, hint: str) -> None:
    if match := re.search(f"[^{re.escape(allowed + allowed.lower())}]", line.text):
        raise line.make_error(match.start(), f"unknown character {match[0]!r}; {hint}")


def _check_side_length(size: int, name: str, line: _Line) -> None:
    if size > MAX_SIDE:
        raise line.make_error(0, f"the maze has {size:,} {name}, and the limit is {MAX_SIDE}")


def _dedent_lines(lines: list[_Line]) -> list[_Line]:
    dedented = textwrap.dedent("\n".join(line.text for line in lines)).splitlines()
    return [
        _Line(line.number, text, indent=len(line.text) - len(text))
        for line, text in zip(lines, dedented, strict=True)
    ]


def _get_cell_characters(rows: list[_Row]) -> npt.NDArray[np.str_]:
    return np.array([[line.text[offset].upper() for offset in offsets] for line, offsets in rows])


def _build_maze(
    rows: list[_Row], cells: npt.NDArray[np.str_], walls: npt.NDArray[np.bool_]
) -> ParsedMaze:
    starts, goals = np.argwhere(cells == "S"), cells == "G"
    if len(starts) > 1:
        line, offsets = rows[starts[1, 0]]
        raise line.make_error(offsets[starts[1, 1]], "a second S; a maze has one start")
    if not len(starts):
        raise MazeError("the maze has no start; mark one cell S")
    if not goals.any():
        raise MazeError("the maze has no goal; mark a cell G")
    return ParsedMaze((int(starts[0, 1]), int(starts[0, 0])), goals, walls)
