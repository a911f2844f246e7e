"""A route, in cells and in metres."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from agents.navigation.legs import Rates, along, corners, leg_gap
from agents.navigation.stops import Stop, Units
from gridnav_env.grid import Cell


class NoRouteError(Exception):
    """The agent did not reach the goal.

    Attributes:
        exists: Whether it could have.
        path: The cells that it went through.
    """

    def __init__(self, message: str, exists: bool = False, path: list[Cell] | None = None) -> None:
        super().__init__(message)
        self.exists, self.path = exists, path or []


class BadPointError(NoRouteError, ValueError):
    """There is no route, since a point that was given cannot be stood on."""


class Stretch(NamedTuple):
    """The part of a route between two points that it must pass.

    Attributes:
        steps: The cells (T, 2) that moves lead through, from the first point's to the last's.
        rates: What its legs must keep to.
        ends: The two points.
    """

    steps: np.ndarray
    rates: Rates
    ends: tuple[Stop, Stop]

    def cells(self, units: Units) -> np.ndarray:
        """Neighbouring cells (T, 2). Moves that jump are no path, so then they follow the legs."""
        if not self.rates.jumps:
            return self.steps
        return along(np.array([turn.cell for turn in self.turns(units)]), self.rates.blocked)

    def turns(self, units: Units) -> list[Stop]:
        """The ends of its straight legs. Each of its own ends may come twice."""
        # The exact ends come before the first centre and after the last, for legs to skip those.
        path = np.concatenate([self.steps[:1], self.steps, self.steps[-1:]])
        points, radius, ends = path.astype(float), self.rates.radius, list(self.ends)
        for end in (0, -1):
            if ends[end].point is not None:
                exact = units.position(ends[end])
                if leg_gap(self.rates.walls, exact, points[end], radius) > radius:
                    points[end] = exact
                else:
                    ends[end] = ends[end]._replace(point=None)
        between = path[corners(self.rates, path, points)[1:-1]].tolist()
        return [ends[0], *[Stop((row, col)) for row, col in between], ends[1]]


class Route:
    """A way from a start to a goal.

    Attributes:
        frame: The map's place in the world, if the route was asked for in metres.
    """

    def __init__(self, stretches: list[Stretch], units: Units) -> None:
        self._stretches, self._units, self.frame = stretches, units, units.frame

    @cached_property
    def cells(self) -> np.ndarray:
        """Neighbouring (row, col), from the start to the goal, as an array (T, 2)."""
        first, *others = (stretch.cells(self._units) for stretch in self._stretches)
        return np.concatenate([first, *(cells[1:] for cells in others)])

    @cached_property
    def path(self) -> list[Cell]:
        """``cells`` as a list."""
        return list(zip(*self.cells.T.tolist(), strict=True))

    @cached_property
    def length(self) -> float:
        """The path's length, in cells."""
        return float(np.hypot(*np.diff(self.cells, axis=0).T).sum())

    @cached_property
    def world_path(self) -> list[tuple[float, float]] | None:
        """The (x, y) of the path's centres, if the route was asked for in metres."""
        return self.frame and [self.frame.centre_of(*cell) for cell in self.path]

    @property
    def world_length(self) -> float | None:
        """The path's length, if the route was asked for in metres."""
        return self.frame and self.length * self.frame.resolution

    def _place(self, stop: Stop) -> tuple[Any, Any]:
        return stop.point or (self.frame.centre_of(*stop.cell) if self.frame else stop.cell)

    @cached_property
    def _turns(self) -> list[Stop]:
        """Of those at one place, the last."""
        turns = [turn for stretch in self._stretches for turn in stretch.turns(self._units)]
        places = [*map(self._place, turns), None]
        return [turn for at, turn in enumerate(turns) if places[at] != places[at + 1]]

    @cached_property
    def corners(self) -> list[Cell]:
        """The cells of the ``waypoints``."""
        return [turn.cell for turn in self._turns]

    @cached_property
    def waypoints(self) -> list[Any]:
        """The corners of straight legs that clear the radius and cost no more than the path.

        They are (row, col), or in metres (x, y, yaw). Those in metres pass through the very points
        that were asked for, unless one is too near a wall. A yaw that was not asked for points
        along the next leg, and at the goal along the last.
        """
        if self.frame is None:
            return self.corners
        points = [self._place(turn) for turn in self._turns]
        yaws = [math.atan2(north, east) for east, north in np.diff(points, axis=0)] or [0.0]
        return [
            (*point, yaw if turn.yaw is None else turn.yaw)
            for point, turn, yaw in zip(points, self._turns, yaws + yaws[-1:], strict=False)
        ]

    def to_json(self) -> dict[str, Any]:
        """Plain data. In metres it has ``world_path`` and ``world_length`` too."""
        data = {"path": self.path, "length": self.length, "waypoints": self.waypoints}
        if self.frame is not None:
            data |= {"world_path": self.world_path, "world_length": self.world_length}
        return data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Route) and self.to_json() == other.to_json()

    def __repr__(self) -> str:
        return f"Route(length={self.length:.2f}, waypoints={self.waypoints})"
