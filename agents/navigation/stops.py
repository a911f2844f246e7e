"""The points that a user asks for, and how to speak of them: in cells, or in metres."""

from typing import Any, NamedTuple

import numpy as np

from gridnav_env import checks
from gridnav_env.grid import Cell
from gridnav_env.maps import GridMap

_FARTHEST = 10**9


class Stop(NamedTuple):
    """A point on a route.

    Attributes:
        cell: The cell that holds it, which may lie outside the map.
        point: Its (x, y) as it was asked for; None for the cell's centre.
        yaw: The heading that was asked for there, if any.
    """

    cell: Cell
    point: tuple[float, float] | None = None
    yaw: float | None = None


class Units:
    """A user's view of a map: (x, y) in metres if ``world``, and otherwise (row, col) in cells.

    Attributes:
        frame: The map's, if points are in metres.
        cell: The side of a cell.
    """

    def __init__(self, grid: GridMap, world: bool) -> None:
        if world and grid.frame is None:
            raise ValueError(
                "metres need a ROS map, whose .yaml gives the scale; use rows and columns"
            )
        self._grid, self.frame = grid, grid.frame if world else None
        self._shape = grid.walls.shape
        self.cell = self.frame.resolution if self.frame else 1

    def stop(self, name: str, point: Any) -> Stop:
        """A user's point or pose. For None, the start or the goal that a text map marks."""
        if point is None and name != "via":
            if (marked := self._grid.end(name)) is None:
                raise ValueError(f"the map marks no {name}; give one")
            return Stop(marked)
        yaw = None
        if self.frame and np.shape(point) == (3,):
            point, yaw = point[:2], checks.number(f"{name}'s yaw", point[2])
            yaw = None if name == "start" else yaw  # There it turns to face the first leg.
        first, second = cell = checks.pair(name, point, "(x, y)" if self.frame else "(row, col)")
        if not self.frame and type(first) is type(second) is int and self.is_inside(cell):
            return Stop(cell)  # On a small map, the checks take as long as the search.
        first = checks.number(name, first, -_FARTHEST, _FARTHEST)
        second = checks.number(name, second, -_FARTHEST, _FARTHEST)
        if self.frame:
            return Stop(self.frame.cell_at(first, second), (first, second), yaw)
        cell = round(first), round(second)
        # On a picture, tracks are not on whole pixels.
        if cell != (first, second) and self._grid.colours is None:
            raise ValueError(f"{name} must be a whole row and column; for metres, add --world")
        return Stop(cell)

    def position(self, stop: Stop) -> np.ndarray:
        """Its exact (row, col)."""
        exact = self.frame.position_of(*stop.point) if self.frame and stop.point else stop.cell
        return np.array(exact, float)

    def is_inside(self, cell: Cell) -> bool:
        """Whether a cell is on the map."""
        rows, cols = self._shape
        return 0 <= cell[0] < rows and 0 <= cell[1] < cols

    def say(self, stop: Stop) -> str:
        """A point, for a message."""
        if self.frame is None:
            return str(stop.cell)
        x, y = stop.point or self.frame.centre_of(*stop.cell)
        return f"({_short(x)}, {_short(y)}) m"

    def say_length(self, cells: float) -> str:
        """A length, for a message."""
        return f"{_short(cells * self.cell)} m" if self.frame else f"{round(cells, 2):.12g}"

    def say_extent(self) -> str:
        """Where the map lies, for a message."""
        rows, cols = self._shape
        if self.frame is None:
            return f"rows run from 0 to {rows - 1} and columns from 0 to {cols - 1}"
        left, bottom = map(_short, self.frame.centre_of(rows - 0.5, -0.5))
        right, top = map(_short, self.frame.centre_of(-0.5, cols - 0.5))
        return f"x runs from {left} to {right} m and y from {bottom} to {top} m"


def _short(metres: float) -> str:
    """To the millimetre, however many digits that takes, as it does in UTM."""
    return f"{round(metres, 3):z.12g}"
