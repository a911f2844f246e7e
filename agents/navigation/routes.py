"""A route, in cells and in metres."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from agents.navigation.legs import Rates, corners
from gridnav_env.grid import Cell
from gridnav_env.maps.world import WorldFrame


class NoRouteError(Exception):
    """The agent did not reach the goal.

    Attributes:
        exists: Whether it could have.
        path: The cells that it went through.
    """

    def __init__(self, message: str, exists: bool = False, path: list[Cell] | None = None) -> None:
        super().__init__(message)
        self.exists, self.path = exists, path or []


class Route:
    """A way from a start to a goal.

    Attributes:
        cells: Neighbouring (row, col), from the start to the goal, as an array (T, 2).
        frame: The map's place in the world, if the route was asked for in metres.
    """

    def __init__(self, cells: np.ndarray, rates: Rates, frame: WorldFrame | None) -> None:
        self.cells, self._rates, self.frame = cells, rates, frame

    @cached_property
    def path(self) -> list[Cell]:
        """``cells`` as a list."""
        return list(zip(*self.cells.T.tolist(), strict=True))

    @cached_property
    def length(self) -> float:
        """The path's length, in cells."""
        return float(np.hypot(*np.diff(self.cells, axis=0).T).sum())

    @cached_property
    def corners(self) -> list[Cell]:
        """The cells of the ``waypoints``."""
        return [self.path[index] for index in corners(self._rates, self.cells)]

    @cached_property
    def waypoints(self) -> list[Any]:
        """The corners of straight legs that touch no blocked cell and cost no more than the path.

        They are (row, col), or in metres (x, y, yaw). The yaw points along the next leg, and at the
        goal along the last.
        """
        if self.frame is None:
            return self.corners
        points = [self.frame.centre_of(*cell) for cell in self.corners]
        yaws = [math.atan2(north, east) for east, north in np.diff(points, axis=0)] or [0.0]
        return [(*point, yaw) for point, yaw in zip(points, yaws + yaws[-1:], strict=False)]

    def to_json(self) -> dict[str, Any]:
        """Plain data. In metres it has ``world_path`` and ``world_length`` too."""
        data = {"path": self.path, "length": self.length, "waypoints": self.waypoints}
        if self.frame is not None:
            data["world_path"] = [self.frame.centre_of(*cell) for cell in self.path]
            data["world_length"] = self.length * self.frame.resolution
        return data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Route) and self.to_json() == other.to_json()

    def __repr__(self) -> str:
        return f"Route(length={self.length:.2f}, waypoints={self.waypoints})"
