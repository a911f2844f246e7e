"""Metres and cells."""

import math
from typing import NamedTuple

import numpy as np

from gridnav_env import checks
from gridnav_env.grid import Cell


class WorldFrame(NamedTuple):
    """A map's place in the world. (x, y, yaw) is the pose of its lower-left corner."""

    resolution: float
    x: float
    y: float
    yaw: float
    rows: int

    def cell_at(self, x: float, y: float) -> Cell:
        """The cell that holds a point. It may lie outside the map."""
        east, north = x - self.x, y - self.y
        right = (east * math.cos(self.yaw) + north * math.sin(self.yaw)) / self.resolution
        up = (north * math.cos(self.yaw) - east * math.sin(self.yaw)) / self.resolution
        # Rounding first keeps a point on a grid line, such as 0.15 / 0.05, in the cell it opens.
        return self.rows - 1 - math.floor(round(up, 9)), math.floor(round(right, 9))

    def centre_of(self, row: int, col: int) -> tuple[float, float]:
        """A cell's centre in metres."""
        right, up = (col + 0.5) * self.resolution, (self.rows - row - 0.5) * self.resolution
        x = self.x + right * math.cos(self.yaw) - up * math.sin(self.yaw)
        y = self.y + right * math.sin(self.yaw) + up * math.cos(self.yaw)
        return round(x, 9), round(y, 9)


def inflate(walls: np.ndarray, radius: float) -> np.ndarray:
    """Blocks each cell where a disc of ``radius`` cells would touch a wall or the map's edge.

    The disc stands on the cell's centre, and a wall fills its whole square.
    """
    from scipy import ndimage

    if checks.number("radius", radius, 0) < 0.5:
        return walls
    # A square's nearest point to a cell's centre is a corner or the middle of a side, so
    # distances on a lattice of half cells are exact. Strips bound the memory.
    reach = min(math.ceil(radius) + 1, max(walls.shape))
    bordered, inflated = np.pad(walls, 1, constant_values=True), np.empty_like(walls)
    height = max(256, 2 * reach)
    for top in range(0, len(walls), height):
        first = max(0, top + 1 - reach)
        strip = bordered[first : top + 1 + height + reach]
        lattice = np.zeros((2 * strip.shape[0] + 1, 2 * strip.shape[1] + 1), bool)
        for row, col in np.ndindex(3, 3):
            lattice[row::2, col::2][: strip.shape[0], : strip.shape[1]] |= strip
        clearance = ndimage.distance_transform_edt(~lattice)[1::2, 1::2] / 2
        part = inflated[top : top + height]
        part[:] = clearance[top + 1 - first :, 1:-1][: len(part)] <= radius + 1e-9
    return inflated
