"""Which columns of a log hold its points, and which one names its routes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_AXES = {"x": {"x", "tx"}, "y": {"y", "ty"}, "row": {"row"}, "col": {"col", "column"}}
_PLACES = {"position", "pos", "p", "translation", "center", "centre"}
_NO_PLACES = re.compile(
    "q|quat.*|orient.*|rot.*|v|vel.*|speed|twist|linear|angular|acc.*|cov.*|std|var|err.*"
)
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_PIXELS = {"px", "pixel", "pixels"}
_ROUTES = "route", "track", "trajectory", "drive", "person", "pedestrian", "ped", "agent", ""
"""The best first. Each may be followed by "id"."""


class Columns(NamedTuple):
    """Where a table keeps what is wanted of it.

    Attributes:
        names: Those of all its columns.
        point: The indices of x and y, or of the row and the column.
        metres: The unit of x and y; None for pixels.
        route: The index of the column that names routes, if one does.
    """

    names: Sequence[str]
    point: tuple[int, int]
    metres: float | None
    route: int | None


def find_columns(names: Sequence[str]) -> Columns | None:
    """What a header's names stand for; None unless they give one point."""
    words = [re.findall("[a-z]+|[0-9]+", _parted(name).lower()) for name in names]
    joined = ["".join(own) for own in words]
    routes = [kind + end for kind in _ROUTES for end in ("", "id") if kind + end]
    route = next((joined.index(name) for name in routes if name in joined), None)
    x, y, row, col = (_column(axis, words) for axis in _AXES.values())
    if row is not None and col is not None and row != col:
        return Columns(names, (row, col), None, route)
    if x is None or y is None or x == y:
        return None
    if _PIXELS & {*words[x]}:
        return Columns(names, (y, x), None, route)
    return Columns(names, (x, y), _METRES.get(words[x][-1], 1.0), route)


def _parted(name: str) -> str:
    """From "xCenter" to "x Center"."""
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name)


def _column(axis: set[str], words: list[list[str]]) -> int | None:
    """The one that is named by the axis alone, or else as a position, or else at all."""
    named = {
        index: {*own} - axis - _METRES.keys() - _PIXELS
        for index, own in enumerate(words)
        if axis & {*own} and not any(map(_NO_PLACES.fullmatch, own))
    }
    found = (
        [index for index, rest in named.items() if not rest]
        or [index for index, rest in named.items() if rest & _PLACES]
        or list(named)
    )
    return found[0] if len(found) == 1 else None
