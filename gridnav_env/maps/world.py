"""Metres and cells."""

import math
from typing import Any, NamedTuple

import numpy as np

from gridnav_env.grid import Cell
from gridnav_env.jit import kernel

_ON_A_LINE = 1e-6
"""In cells. It keeps a point on a grid line, such as 0.15 / 0.05, in the cell that it opens."""


class WorldFrame(NamedTuple):
    """A map's place in the world. (x, y) is its lower-left corner.

    The origin's yaw turns nothing, since Nav2's costmap and AMCL ignore it too.
    """

    resolution: float
    x: float
    y: float
    yaw: float
    rows: int

    def position_of(self, x: Any, y: Any) -> tuple[Any, Any]:
        """A point, or arrays of them, as (row, col), in which a cell's centre has whole numbers."""
        right, up = (x - self.x) / self.resolution, (y - self.y) / self.resolution
        return self.rows - 0.5 - up, right - 0.5

    def cell_at(self, x: float, y: float) -> Cell:
        """The cell that holds a point. It may lie outside the map."""
        row, col = self.position_of(x, y)
        return math.ceil(row - 0.5 - _ON_A_LINE), math.floor(col + 0.5 + _ON_A_LINE)

    def centre_of(self, row: float, col: float) -> tuple[float, float]:
        """A cell's centre in metres."""
        right, up = (col + 0.5) * self.resolution, (self.rows - row - 0.5) * self.resolution
        return round(self.x + right, 9), round(self.y + up, 9)

    def cells_under(self, other: WorldFrame, cols: int) -> tuple[np.ndarray, np.ndarray]:
        """``cell_at`` for the centres of another map's rows, and for those of its columns."""
        x = other.x + (np.arange(cols) + 0.5) * other.resolution
        y = other.y + (np.arange(other.rows)[::-1] + 0.5) * other.resolution
        row, col = self.position_of(x, y)
        return np.ceil(row - 0.5 - _ON_A_LINE), np.floor(col + 0.5 + _ON_A_LINE)


def wall_gaps(walls: np.ndarray, furthest: float) -> np.ndarray:
    """From each cell's centre to the nearest wall's square or the map's edge, in cells. (H, W).

    Gaps of more than ``furthest`` are only known to be more than that.
    """
    reach = min(math.ceil(furthest) + 1, max(walls.shape))
    return _gaps(np.ascontiguousarray(walls), reach)


@kernel
def _gaps(walls: np.ndarray, reach: int) -> np.ndarray:
    """Down and up each column, and then along each row as far as a nearer wall could be."""
    rows, cols = walls.shape
    gaps, above = np.empty((rows, cols)), np.zeros(cols)
    for row, col in np.ndindex(rows, cols):
        above[col] = 0 if walls[row, col] else above[col] + (above[col] <= reach)
        gaps[row, col] = above[col]
    below, squared = np.zeros(cols), np.empty(cols)
    for row in range(rows - 1, -1, -1):
        for col in range(cols):
            below[col] = 0 if walls[row, col] else below[col] + 1
            squared[col] = max(0, min(gaps[row, col], below[col]) - 0.5) ** 2
        for col in range(cols):
            best, shift = min(squared[col], (min(col, cols - 1 - col) + 0.5) ** 2), 1
            while (shift - 0.5) ** 2 < best:
                best = min(
                    best, (shift - 0.5) ** 2 + min(squared[col - shift], squared[col + shift])
                )
                shift += 1
            gaps[row, col] = math.sqrt(best)
    return gaps
