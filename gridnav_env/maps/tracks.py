"""Recorded routes as CSV, such as tracked people or a robot's odometry."""

import csv
import os
import re
from collections.abc import Iterator

import numpy as np

from gridnav_env.maps.files import numbered_lines, reading
from gridnav_env.maps.world import WorldFrame

_COLUMNS = ("route", "row", "col"), ("route", "x", "y")
_SEPARATORS = ",", ";", "\t", "|", " "


def read_tracks(path: str | os.PathLike[str], frame: WorldFrame | None) -> dict[str, np.ndarray]:
    """Each route's points (T, 2) as (row, col), by its name, in the order of the file's lines.

    The columns are ``route,row,col`` in pixels, or ``route,x,y`` in metres on a ROS map, in any
    order and case. Others are ignored, and so is whatever stands above the header.
    """
    with reading(path) as file:
        lines, routes = numbered_lines(file, strip=" \r\n"), dict[str, list[tuple[float, float]]]()
        separator, header, wanted = _find_header(lines)
        if "x" in wanted and frame is None:
            raise ValueError("x and y are metres, which need a ROS map; for pixels use row and col")
        columns = [header.index(name) for name in wanted]
        for number, line in lines:
            cells = _split(line, separator)
            if not any(cells) or [cell.lower() for cell in cells] == header:
                continue
            if any(cells[len(header) :]) or len(cells) <= max(columns) or not cells[columns[0]]:
                raise ValueError(f"line {number}: expected {', '.join(header)}; got {line[:40]!r}")
            first, second = (_number(cells[column], separator, number) for column in columns[1:])
            point = frame.position_of(first, second) if frame and "x" in wanted else (first, second)
            routes.setdefault(cells[columns[0]], []).append(point)
    return {name: np.array(points) for name, points in routes.items()}


def _split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"not readable as CSV: {error}") from error
    return [cell.strip() for cell in cells]


def _find_header(lines: Iterator[tuple[int, str]]) -> tuple[str, list[str], tuple[str, ...]]:
    for _, line in lines:
        for separator in _SEPARATORS:
            header = [cell.lower() for cell in _split(line.removeprefix("#"), separator)]
            for wanted in _COLUMNS:
                if all(header.count(name) == 1 for name in wanted):
                    return separator, header, wanted
    raise ValueError("no header names the columns route, row and col, or route, x and y, once each")


def _number(text: str, separator: str, line: int) -> float:
    """NaN for a gap in the track. Unless commas part the cells, one may be a decimal point."""
    if separator != ",":
        text = re.sub(r"^([-+]?\d*),(\d+)$", r"\1.\2", text)
    try:
        return float(text.replace("−", "-") or "nan")
    except ValueError as error:
        raise ValueError(f"line {line}: expected a number; got {text[:20]!r}") from error
