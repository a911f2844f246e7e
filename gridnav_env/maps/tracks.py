"""Recorded routes as tables, such as tracked people or a robot's poses."""

import csv
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gridnav_env.maps.columns import Columns, find_columns
from gridnav_env.maps.files import reading
from gridnav_env.maps.world import WorldFrame

_SEPARATORS = ";", "\t", "|", ",", " "
"""Those last that also turn up within cells."""
_COMMENTS = "#", "%"
_GAPS = {"", "-", "na", "n/a", "#n/a", "none", "null"}
_HEAD = 200
"""The lines among which a table must begin."""


def read_tracks(
    path: str | os.PathLike[str], frame: WorldFrame | None, columns: Sequence[str] = ()
) -> dict[str, np.ndarray]:
    """Each route's points (T, 2) as (row, col), by its name, in the order of the file's lines.

    Args:
        path: A table. With no column that names routes, it holds one, whose name is "".
        frame: That of its map, which points in metres need.
        columns: The names of its first columns, in place of any header.
    """
    with reading(path) as file, file.open(encoding="utf-8-sig") as text:
        head = list(itertools.islice(text, _HEAD))
        first, separator, found = _layout(head, columns)
        if found.metres and frame is None:
            raise ValueError(
                "x and y are metres, which need a ROS map; if they are pixels, call them col and "
                "row, in the header or with --columns"
            )
        rows = _rows(itertools.chain(head[first:], text), separator, first)
        routes = _routes(rows, separator, found, has_header=not columns)
    if found.metres and frame:
        return {
            name: np.column_stack(frame.position_of(*(points * found.metres).T))
            for name, points in routes.items()
        }
    return routes


def _rows(lines: Iterable[str], separator: str, above: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells. A quoted cell may span lines."""
    if separator == " ":  # A unit in brackets belongs to the name before it.
        lines = (re.sub(r" (?=[\[(])", "", " ".join(line.split())) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield above + reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise ValueError(f"line {above + reader.line_num}: not readable as CSV: {error}") from error


def _split(line: str, separator: str) -> list[str]:
    return next(_rows([line.lstrip("".join(_COMMENTS))], separator))[1]


def _layout(head: list[str], columns: Sequence[str]) -> tuple[int, str, Columns]:
    """The line at which the rows begin, their separator, and the header that they fit."""
    given = find_columns(columns)
    if columns and given is None:
        raise ValueError(f"--columns must name x and y, or row and col; got {' '.join(columns)}")
    headers, below = dict.fromkeys(_SEPARATORS, given) if given else {}, 0
    for index, line in enumerate(head):
        splits = {separator: _split(line, separator) for separator in _SEPARATORS}
        for separator, header in headers.items():
            if not line.startswith(_COMMENTS) and _numbers(splits[separator], separator, header):
                return index if given else below, separator, header
        named = {key: one for key, cells in splits.items() if (one := find_columns(cells))}
        if named and not given:
            headers, below = named, index + 1
    if headers:  # Reading it will name the line at fault.
        separator = max(headers, key=lambda one: len(_split(head[-1], one)))
        return below, separator, headers[separator]
    raise ValueError(
        f"no header names the columns x and y, or row and col, once each; {_found(head)}. Name "
        "them in order with --columns, as in --columns - route x y, where - skips one"
    )


def _found(head: list[str]) -> str:
    """What stands above the first line that has no words."""
    lines = [line for line in head if line.strip()]
    tables = [max((_split(line, one) for one in _SEPARATORS), key=len) for line in lines]
    for above, cells in itertools.pairwise([[], *tables]):
        if sum(_number(cell, ";") is not None for cell in cells if cell) >= max(2, len(cells) / 2):
            if above:
                return f"the columns are {', '.join(above)[:600]}"
            return f"it has {len(cells)} columns with no names, beginning {' '.join(cells)[:60]}"
    return f"it begins {''.join(lines[:1]).strip()[:200]!r}"


def _routes(
    rows: Iterator[tuple[int, list[str]]], separator: str, columns: Columns, has_header: bool
) -> dict[str, np.ndarray]:
    names, route, fault = columns.names, columns.route, None
    points, labels = list[list[float]](), list[str]()
    for line, cells in rows:
        if not any(cells) or cells[0].startswith(_COMMENTS):
            continue
        if not points and not re.search(r"\d", "".join(cells)):  # Units, or a rule.
            continue
        if fault:  # It waited, since a logger that is stopped may leave its last line unfinished.
            raise fault
        # Decimal commas make a row too long. Among spaces, a stray word shifts a header's names.
        is_short = separator == " " and len(cells) < len(names)
        misfits = has_header and (is_short or any(cells[len(names) :]))
        if not misfits and (numbers := _numbers(cells, separator, columns)):
            if route is not None and not cells[route] and not np.isnan(numbers[0]):
                raise ValueError(f"line {line}: its {names[route]} is empty; name it on every line")
            points.append(numbers)
            labels.append("" if route is None else cells[route])
        elif not find_columns(cells):  # Logs that were joined repeat their header.
            wanted = ", ".join(names) if misfits else "a number for each of x and y, or row and col"
            got = separator.join(cells)[:60]
            fault = ValueError(f"line {line}: expected {wanted[:200]}; got {got!r}")
            if len(cells) >= len(names):
                raise fault
    if len(set(labels)) == len(labels) and route is not None and names[route].lower() == "id":
        labels = [""] * len(labels)  # It only counts the rows.
    routes: dict[str, list[list[float]]] = {}
    for label, point in zip(labels, points, strict=True):
        routes.setdefault(label, []).append(point)
    return {label: np.array(own) for label, own in routes.items()} or {"": np.empty((0, 2))}


def _numbers(cells: list[str], separator: str, columns: Columns) -> list[float] | None:
    """A row's point, if it has one."""
    if len(cells) <= max(*columns.point, columns.route or 0) or not any(cells):
        return None
    first, second = (_number(cells[index], separator) for index in columns.point)
    return None if first is None or second is None else [first, second]


def _number(text: str, separator: str) -> float | None:
    """NaN for a gap in the track. Unless commas part the cells, one may be a decimal point."""
    try:
        return float((text if separator == "," else text.replace(",", ".")).replace("−", "-"))
    except ValueError:
        return np.nan if text.lower() in _GAPS else None
