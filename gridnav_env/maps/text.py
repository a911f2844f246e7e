"""Maps drawn in characters: plain text and MovingAI's ``.map``."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gridnav_env import checks
from gridnav_env.grid import Cell
from gridnav_env.maps.files import GridMap, numbered_lines


def _characters(lines: Iterable[tuple[int, str]], allowed: str, width: int | None) -> np.ndarray:
    """The rows as an array (H, W) of single bytes."""
    rows: list[str] = []
    stranger = re.compile(f"[^{re.escape(allowed)}]")
    for number, line in lines:
        width = width or len(line)
        if found := stranger.search(line):
            raise ValueError(
                f"line {number}, column {found.start() + 1}: unknown character {found[0]!r}; "
                f"use {' '.join(allowed)}"
            )
        if len(line) != width:
            raise ValueError(f"line {number} has {len(line)} cells; every row must have {width}")
        rows.append(line)
        checks.map_shape(len(rows), width)
    if not rows:
        raise ValueError("the map has no rows")
    return np.frombuffer("".join(rows).encode(), "S1").reshape(len(rows), -1)


def read_text(path: Path) -> GridMap:
    """``#`` is a wall and ``.`` is free. One ``S`` and one ``G`` may mark the start and goal."""
    cells = _characters(numbered_lines(path), "#.SGsg", None)
    marks: list[Cell | None] = []
    for mark in (b"S", b"G"):
        found = np.argwhere((cells == mark) | (cells == mark.lower()))[:2].tolist()
        if len(found) > 1:
            number, _ = list(numbered_lines(path))[found[1][0]]
            raise ValueError(f"line {number} has a second {mark.decode()}; keep one")
        marks.append((found[0][0], found[0][1]) if found else None)
    return GridMap(cells == b"#", marks[0], marks[1])


def read_movingai(path: Path) -> GridMap:
    """A map of Sturtevant's benchmarks. Swamp is free; water, never entered from land, is wall."""
    lines, header = numbered_lines(path), {}
    for number, line in lines:
        key, *values = line.lower().split()
        if key == "map" and not values:
            break
        if key not in ("type", "height", "width") or key in header or len(values) != 1:
            raise ValueError(
                f"line {number}: expected 'type octile', 'height H', 'width W' and 'map', once "
                f"each; got {line[:30]!r} (a map of # and . belongs in a .txt file)"
            )
        header[key] = values[0]
    if header.get("type") != "octile":
        raise ValueError(f"the map's type is {header.get('type')!r}; only 'octile' can be read")
    for key in ("height", "width"):
        if not re.fullmatch("[0-9]{1,12}", header.get(key, "")):
            raise ValueError(f"the header's {key} must be a whole number; got {header.get(key)!r}")
    height, width = int(header["height"]), int(header["width"])
    checks.map_shape(height, width)
    cells = _characters(lines, ".GS@OTW", width)
    if len(cells) != height:
        raise ValueError(f"the header says height {height}, but the map has {len(cells)} rows")
    return GridMap((cells != b".") & (cells != b"G") & (cells != b"S"))
