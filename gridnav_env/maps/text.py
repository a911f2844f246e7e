"""Maps drawn in characters, or written as a grid of numbers."""

import itertools
import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gridnav_env import checks
from gridnav_env.grid import Cell
from gridnav_env.maps.files import GridMap, Legend

WALL_MARKS, FLOOR_MARKS = "#%H█1", ".F0 "
END_MARKS = {"start": "SsAP", "goal": "GgBE"}
_KNOWN = WALL_MARKS + FLOOR_MARKS + "".join(END_MARKS.values())
_SEPARATOR = re.compile("[,;\t]")
_WIDEST_CELL = 32

Rows = list[tuple[int, str]]
"""Each row's line number and text."""


def read_text(path: Path, legend: Legend) -> GridMap:
    """``parse_text`` on a file."""
    with path.open(encoding="utf-8-sig") as file:
        return parse_text(file, legend)


def parse_text(lines: Iterable[str], legend: Legend) -> GridMap:
    """Reads one character a cell by the marks above, or cells with separators between them."""
    rows: Rows = []
    for number, line in enumerate(lines, start=1):
        if rows or line.strip("\r\n"):
            rows.append((number, line.rstrip("\r\n")))
        if len(rows) > 3 * checks.MAX_SIDE or len(line) > _WIDEST_CELL * checks.MAX_SIDE:
            raise ValueError(f"the map is past the limits: 1 to {checks.MAX_SIDE} cells a side")
    filled = [(number, line.strip()) for number, line in rows if line.strip()]
    if not filled:
        raise ValueError("the map has no rows")
    if (separated := _separated_cells(filled, legend)) is not None:
        rows = separated
    elif _has_spaces_for_floor(filled, legend):
        rows = _padded(rows)
    else:
        rows = filled
    grid = read_characters(rows, len(rows[0][1]), legend, _KNOWN, WALL_MARKS)
    cells = np.asarray(grid.characters)
    taken = grid.walls | marked(cells, legend.zones)
    ends: dict[str, Cell] = {}
    doubts: dict[str, str] = {}
    for name, marks in END_MARKS.items():
        found = np.flatnonzero(marked(cells, marks) & ~taken)
        if len(found) == 1:
            ends[name] = divmod(int(found[0]), cells.shape[1])
        elif len(found):
            number, mark = rows[found[1] // cells.shape[1]][0], chr(cells.flat[found[1]])
            doubts[name] = (
                f"line {number} marks a second {name}, {mark}; keep one, or give the {name}"
            )
    return grid._replace(start=ends.get("start"), goal=ends.get("goal"), doubts=doubts)


def _has_spaces_for_floor(filled: Rows, legend: Legend) -> bool:
    """If not, spaces around a line and blank lines mean nothing."""
    visible = [mark for mark in FLOOR_MARKS.strip() if mark not in (legend.walls or "")]
    has_other_floor = any(mark in line for _, line in filled for mark in visible)
    return not has_other_floor or any(" " in line for _, line in filled)


def _padded(rows: Rows) -> Rows:
    """Rows without the indentation that they share, and filled up with floor to one width."""
    texts = [line.rstrip() for _, line in rows if line.strip()]
    indents = [line[: len(line) - len(line.lstrip())] for line in texts]
    indent, end = min(map(len, indents)), max(map(len, texts))
    # Above and below the map, only a full row of spaces is part of it.
    inside = [at for at, (_, line) in enumerate(rows) if line.strip() or len(line) >= end > 2]
    rows = rows[inside[0] : inside[-1] + 1]
    if len(rows) > 3 and not any(line for _, line in rows[1::2]):  # Double spacing.
        rows = rows[::2]
    checks.map_shape(len(rows), end - indent)
    return [(number, line.rstrip()[indent:].ljust(end - indent)) for number, line in rows]


def _separated_cells(filled: Rows, legend: Legend) -> Rows | None:
    """A grid with commas, semicolons, tabs or spaces between its cells, as one character a cell."""
    first = filled[0][1]
    if (separator := _SEPARATOR.search(first)) and separator[0] not in (
        legend.walls or ""
    ) + legend.zones:
        lines = [(number, line.strip("[], ")) for number, line in filled]
        table = [(number, line.split(separator[0])) for number, line in lines if line]
        table = [(number, [cell.strip(' "') for cell in cells]) for number, cells in table]
        table = [(number, cells) for number, cells in table if any(cells)]
        while table and not any(cells[-1] for _, cells in table):  # A spreadsheet's empty column.
            table = [(number, cells[:-1]) for number, cells in table]
    else:
        if len(first.split()) < 2:
            return None
        table = [(number, line.strip("[]").split()) for number, line in filled]
        cells = set(itertools.chain.from_iterable(cells for _, cells in table))
        # Spaces are floor themselves, unless each cell stands alone and floor has its own mark.
        alone = all(len(cell) == 1 or _is_number(cell) for cell in cells)
        even = len({len(cells) for _, cells in table}) == 1
        if not (alone and (all(map(_is_number, cells)) or (even and cells & set(FLOOR_MARKS)))):
            return None
    return [(number, _as_marks(number, cells, legend)) for number, cells in table] or None


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _as_marks(number: int, cells: list[str], legend: Legend) -> str:
    marks = {}
    for cell in dict.fromkeys(cells):
        if _is_number(cell):
            value = float(cell)
            digit = value in range(10) and (
                legend.walls is not None or f"{value:.0f}" in legend.zones
            )
            marks[cell] = str(int(value)) if digit else "1" if value else "0"
        elif len(cell) == 1:
            marks[cell] = cell
        else:
            raise ValueError(
                f"line {number}, cell {cells.index(cell) + 1}: expected a number, 0 for floor, or "
                f"one character; got {cell[:20]!r}; remove any title or header"
            )
    return "".join(marks[cell] for cell in cells)


def read_characters(
    rows: Iterable[tuple[int, str]], width: int, legend: Legend, known: str, walls: str
) -> GridMap:
    """A map in a format that has some ``known`` characters, of which some are ``walls``."""
    cells = _code_points(rows, known + legend.zones if legend.walls is None else None, width)
    return GridMap(
        marked(cells, legend.walls or walls) & ~marked(cells, legend.zones), characters=cells
    )


def _code_points(rows: Iterable[tuple[int, str]], allowed: str | None, width: int) -> np.ndarray:
    """Rows as code points (H, W). With no ``allowed``, any character but a tab is."""
    texts: list[str] = []
    stranger = re.compile("\t" if allowed is None else f"[^{re.escape(allowed)}]")
    for number, line in rows:
        if found := stranger.search(line):
            cure = "replace it with spaces"
            if allowed is not None and found[0] != "\t":
                cure = (
                    f"use {' '.join(allowed.replace(' ', ''))}; or name the walls with --walls, "
                    "which makes all else plain floor; or, to train or to draw with another kind "
                    f"of ground, give terrain and zones, as in --terrain pit --zones {found[0]!r}"
                )
            raise ValueError(
                f"line {number}, column {found.start() + 1}: unknown character {found[0]!r}; {cure}"
            )
        if len(line) != width:
            raise ValueError(f"line {number} has {len(line)} cells; every row must have {width}")
        texts.append(line)
        checks.map_shape(len(texts), width)
    if not texts:
        raise ValueError("the map has no rows")
    text = "".join(texts)
    encoding, kind = ("ascii", "u1") if text.isascii() else ("utf-32-le", "<u4")
    return np.frombuffer(text.encode(encoding), kind).reshape(len(texts), -1)


def marked(cells: np.ndarray, marks: str) -> np.ndarray:
    """Where code points (H, W) are among some characters."""
    found = np.zeros(cells.shape, bool)
    for mark in marks:
        if ord(mark) <= np.iinfo(cells.dtype).max:
            found |= cells == ord(mark)
    return found
