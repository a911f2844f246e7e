"""Straight legs between cells: what they touch and cost, and the few that a path comes down to."""

import math
from typing import NamedTuple

import numpy as np

from gridnav_env.jit import fill, helper, inline, kernel

_ROUNDING = 1 + 1e-9
_LONGEST_STEP = 3
"""Of a path, in rows plus columns: a knight's move."""


class Rates(NamedTuple):
    """What a unit of length costs.

    Attributes:
        blocked: (H, W) bool.
        kinds: Each cell's row in ``by_direction``, (H, W).
        by_direction: For directions that go clockwise from north, (U, A).
        angles: Those directions in radians, and then 2π, (A + 1,).
        ground: A further factor for each cell, (H, W); empty for 1.
    """

    blocked: np.ndarray
    kinds: np.ndarray
    by_direction: np.ndarray
    angles: np.ndarray
    ground: np.ndarray


@inline
def _leg_cost(rates: Rates, start: np.ndarray, end: np.ndarray, checked: bool) -> float:
    """The rates along a line between two cells' centres; inf if it touches a blocked cell.

    A line through a corner touches all four cells there.
    """
    row, col, down, right = start[0], start[1], end[0] - start[0], end[1] - start[1]
    angle, before = math.atan2(right, -down) % (2 * math.pi), 0
    while rates.angles[before + 1] <= angle and before + 2 < len(rates.angles):
        before += 1
    share = (angle - rates.angles[before]) / (rates.angles[before + 1] - rates.angles[before])
    after = (before + 1) % rates.by_direction.shape[1]
    # In units of 1 / whole of the line, it crosses a row at odd multiples of |right|, and so on.
    rows, cols = max(abs(down), 1), max(abs(right), 1)
    whole, done, total = 2 * rows * cols, 0, 0.0
    next_row, next_col = cols if down else whole, rows if right else whole
    while True:
        until, kind = min(next_row, next_col, whole), rates.kinds[row, col]
        rate = (1 - share) * rates.by_direction[kind, before] + share * rates.by_direction[
            kind, after
        ]
        total += (until - done) * rate * (rates.ground[row, col] if rates.ground.size else 1.0)
        if until == whole:
            return total / whole * math.hypot(down, right)
        to_row = row + np.sign(down) * (next_row == until)
        to_col = col + np.sign(right) * (next_col == until)
        touches = (
            rates.blocked[to_row, to_col] | rates.blocked[row, to_col] | rates.blocked[to_row, col]
        )
        if checked and touches:
            return np.inf
        next_row, next_col = (
            next_row + 2 * cols * (to_row != row),
            next_col + 2 * rows * (to_col != col),
        )
        row, col, done = to_row, to_col, until


@helper
def _sight(blocked: np.ndarray, cell: np.ndarray, furthest: int) -> int:
    """A bound on the rows plus columns of any clear leg from a cell, looking only so far.

    A leg's cells are a staircase that leads ever further away, and in a maze few of those are open.
    """
    (rows, cols), bound, reached = blocked.shape, 0, np.empty(furthest + 1, np.bool_)
    for down, right in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        fill(reached, False)
        # reached[gone] is for the cell ``away`` steps off, of which ``gone`` are up or down.
        reached[0], away = True, 0
        while reached[: away + 1].any():
            if (away := away + 1) > furthest:
                return rows + cols
            for gone in range(away, -1, -1):
                row, col = cell[0] + down * gone, cell[1] + right * (away - gone)
                is_open = 0 <= row < rows and 0 <= col < cols and not blocked[row, col]
                reached[gone] = is_open and (reached[gone] or (gone > 0 and reached[gone - 1]))
        bound = max(bound, away - 1)
    return bound


@kernel
def corners(rates: Rates, path: np.ndarray) -> np.ndarray:
    """Which of a path's cells (T, 2) to keep, so that no leg is blocked or dearer than its part.

    Each leg reaches as far as any can, so no corner can be dropped.
    """
    spent = np.zeros(len(path))
    for step in range(1, len(path)):
        spent[step] = spent[step - 1] + _leg_cost(rates, path[step - 1], path[step], False)
    kept = [0]
    while kept[-1] < len(path) - 1:
        first, last = kept[-1], len(path) - 1
        sight = _sight(rates.blocked, path[first], int(math.sqrt(last - first)))
        while last > first + 1:
            away = abs(path[last, 0] - path[first, 0]) + abs(path[last, 1] - path[first, 1])
            if away > sight:  # The path needs some steps back to come within sight.
                last = max(first + 1, last - 1 - (away - sight - 1) // _LONGEST_STEP)
                continue
            allowed = (spent[last] - spent[first]) * _ROUNDING
            if _leg_cost(rates, path[first], path[last], True) <= allowed:
                break
            last -= 1
        kept.append(last)
    return np.array(kept)


def along(points: np.ndarray) -> np.ndarray:
    """The neighbouring cells (T, 2) along the legs between some cells."""
    steps = np.abs(np.diff(points, axis=0)).max(axis=1, initial=0)
    times, every = np.append(0, np.cumsum(steps)), np.arange(steps.sum() + 1)
    return (
        np.stack([np.interp(every, times, part) for part in points.T], axis=1).round().astype(int)
    )
