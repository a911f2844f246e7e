"""Metres and cells."""

import math
from typing import NamedTuple

import numpy as np

from gridnav_env.grid import Cell
from gridnav_env.jit import kernel


class WorldFrame(NamedTuple):
    """A map's place in the world. (x, y, yaw) is the pose of its lower-left corner."""

    resolution: float
    x: float
    y: float
    yaw: float
    rows: int

    def position_of(self, x: float, y: float) -> tuple[float, float]:
        """A point as (row, col), in which a cell's centre has whole numbers."""
        east, north = x - self.x, y - self.y
        right = (east * math.cos(self.yaw) + north * math.sin(self.yaw)) / self.resolution
        up = (north * math.cos(self.yaw) - east * math.sin(self.yaw)) / self.resolution
        return self.rows - 0.5 - up, right - 0.5

    def cell_at(self, x: float, y: float) -> Cell:
        """The cell that holds a point. It may lie outside the map."""
        row, col = self.position_of(x, y)
        # Rounding first keeps a point on a grid line, such as 0.15 / 0.05, in the cell it opens.
        return math.ceil(round(row - 0.5, 9)), math.floor(round(col + 0.5, 9))

    def centre_of(self, row: int, col: int) -> tuple[float, float]:
        """A cell's centre in metres."""
        right, up = (col + 0.5) * self.resolution, (self.rows - row - 0.5) * self.resolution
        x = self.x + right * math.cos(self.yaw) - up * math.sin(self.yaw)
        y = self.y + right * math.sin(self.yaw) + up * math.cos(self.yaw)
        return round(x, 9), round(y, 9)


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
