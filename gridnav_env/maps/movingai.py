"""The ``.map`` files of Sturtevant's benchmarks, and of the multi-agent ones that follow them."""

import re
from pathlib import Path

from gridnav_env import checks
from gridnav_env.maps.files import GridMap, Legend, numbered_lines
from gridnav_env.maps.text import read_characters

_FREE, _BLOCKED = ".GSE", "@OTW"
"""Swamp and stations are free. Water is never entered from land."""


def read_movingai(path: Path, legend: Legend) -> GridMap:
    """A header, and then a character for each cell."""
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
    if header.get("type", "octile") != "octile":
        raise ValueError(f"the map's type is {header['type']!r}; only 'octile' can be read")
    for key in ("height", "width"):
        if not re.fullmatch("[0-9]{1,12}", header.get(key, "")):
            raise ValueError(f"the header's {key} must be a whole number; got {header.get(key)!r}")
    height, width = int(header["height"]), int(header["width"])
    checks.map_shape(height, width)
    grid = read_characters(lines, width, legend, _FREE + _BLOCKED, _BLOCKED)
    if len(grid.walls) != height:
        raise ValueError(f"the header says height {height}, but the map has {len(grid.walls)} rows")
    return grid
