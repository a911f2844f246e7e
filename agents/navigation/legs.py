"""Straight legs between cells: what they touch and cost, and the few that a path comes down to."""

import math
from typing import NamedTuple

import numpy as np

from gridnav_env.jit import fill, helper, inline, kernel, lean

_ROUNDING = 1 + 1e-9
_LONGEST_STEP = 3
"""Of a path, in rows plus columns: a knight's move."""


class Rates(NamedTuple):
    """Where a leg may go, and what a unit of its length costs.

    Attributes:
        blocked: The cells that it may not touch, (H, W) bool.
        walls: Those that it must pass at more than ``radius``, (H, W) bool.
        radius: In cells.
        kinds: Each cell's row in ``by_direction``, (H, W).
        by_direction: For directions that go clockwise from north, (U, A).
        angles: Those directions in radians, and then 2π, (A + 1,).
        ground: A further factor for each cell, (H, W); empty for 1.
        jumps: Whether a move may pass over a cell, as a knight's does.
    """

    blocked: np.ndarray
    walls: np.ndarray
    radius: float
    kinds: np.ndarray
    by_direction: np.ndarray
    angles: np.ndarray
    ground: np.ndarray
    jumps: bool = False

    @classmethod
    def even(cls, blocked: np.ndarray, walls: np.ndarray, radius: float) -> Rates:
        """Under which a leg costs its length."""
        kinds, angles = np.zeros(blocked.shape, np.int32), np.array([0, 2 * math.pi])
        return cls(blocked, walls, radius, kinds, np.ones((1, 1)), angles, np.empty((0, 0)))


@inline
def _square_gap(row: float, col: float, down: float, right: float) -> float:
    """From the unit square around (0, 0) to the leg that goes from (row, col) by (down, right)."""
    astride = 2 * abs(row * right - col * down) <= abs(down) + abs(right)
    if astride and abs(2 * row + down) <= 1 + abs(down) and abs(2 * col + right) <= 1 + abs(right):
        return 0.0  # No axis separates them.
    # Two convex shapes that are apart come nearest at a corner of one of them.
    least, length = np.inf, max(down**2 + right**2, 1e-18)
    for y, x in ((row, col), (row + down, col + right)):
        least = min(least, max(abs(y) - 0.5, 0) ** 2 + max(abs(x) - 0.5, 0) ** 2)
    for y, x in ((-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)):
        share = min(max(((y - row) * down + (x - col) * right) / length, 0), 1)
        least = min(least, (row + share * down - y) ** 2 + (col + share * right - x) ** 2)
    return math.sqrt(least)


@lean
def leg_gap(walls: np.ndarray, start: np.ndarray, end: np.ndarray, furthest: float) -> float:
    """From a leg between any two (row, col) to the nearest wall's square or the map's edge.

    A gap of more than ``furthest`` is only known to be more than that.
    """
    (rows, cols), reach = walls.shape, furthest + 0.5
    top, bottom = min(start[0], end[0]), max(start[0], end[0])
    down, right = end[0] - start[0], end[1] - start[1]
    least = 0.5 + min(top, rows - 1 - bottom, start[1], end[1], cols - 1 - max(start[1], end[1]))
    for row in range(max(0, math.ceil(top - reach)), min(rows, math.floor(bottom + reach) + 1)):
        one, other = start[1], end[1]
        if down:  # The columns between which the leg is within reach of this row.
            one = start[1] + right * (max(top, row - reach) - start[0]) / down
            other = start[1] + right * (min(bottom, row + reach) - start[0]) / down
        first, last = math.ceil(min(one, other) - reach), math.floor(max(one, other) + reach)
        for col in range(max(0, first), min(cols, last + 1)):
            if walls[row, col]:
                least = min(least, _square_gap(start[0] - row, start[1] - col, down, right))
    return least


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
        next_row = next_row + 2 * cols * (to_row != row)
        next_col = next_col + 2 * rows * (to_col != col)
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
def corners(rates: Rates, path: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Which of a path's cells (T, 2) to keep, so that no leg is blocked or dearer than its part.

    Each leg reaches as far as any can, so no corner can be dropped. ``points`` (T, 2) say where
    in those cells the legs end. Of two in the same cell, the first is kept only if it must be.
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
            if (
                (last == len(path) - 1 or spent[last] < spent[last + 1])
                and _leg_cost(rates, path[first], path[last], True) <= allowed
                and leg_gap(rates.walls, points[first], points[last], rates.radius) > rates.radius
            ):
                break
            last -= 1
        kept.append(last)
    return np.array(kept)


def along(ends: np.ndarray, blocked: np.ndarray) -> np.ndarray:
    """The neighbouring cells (T, 2) along clear legs between some cells. No step cuts a corner."""
    steps = np.abs(np.diff(ends, axis=0)).max(axis=1, initial=0)
    times, every = np.append(0, np.cumsum(steps)), np.arange(steps.sum() + 1)
    cells = np.column_stack([np.interp(every, times, part) for part in ends.T]).round().astype(int)
    # A leg that passes a blocked cell on one side of a diagonal step crosses the other side.
    rows, cols = cells.T
    one, other = np.column_stack([rows[:-1], cols[1:]]), np.column_stack([rows[1:], cols[:-1]])
    (cut,) = np.nonzero(blocked[*one.T] | blocked[*other.T])
    return np.insert(cells, cut + 1, np.where(blocked[*one[cut].T, None], other[cut], one[cut]), 0)
