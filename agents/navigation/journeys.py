"""From the points that were asked for to a route: out of a margin, and then from stop to stop."""

from functools import cached_property

import numpy as np

from agents.navigation.causes import Causes
from agents.navigation.guides import Guide
from agents.navigation.margins import Margins
from agents.navigation.routes import BadPointError, NoRouteError, Route, Stretch
from agents.navigation.stops import Stop, Units
from gridnav_env.dynamics.motion import MOTIONS
from gridnav_env.maps import GridMap
from gridnav_env.solvers.expert import shortest


class Journeys:
    """Makes routes on one map as it is now, or says why there is none.

    Args:
        grid: The map.
        units: The user's.
        margins: The robot's room on it.
        guide: What finds the way between two cells to stand on.
        tolerance: How far a stop may move, in cells.
    """

    def __init__(
        self, grid: GridMap, units: Units, margins: Margins, guide: Guide, tolerance: float
    ) -> None:
        self.grid, self.units, self.margins, self.guide = grid, units, margins, guide
        self.tolerance = tolerance

    @cached_property
    def _regions(self) -> np.ndarray:
        return self.margins.regions(self.guide.settings.corner_cutting)

    @cached_property
    def _causes(self) -> Causes:
        return Causes(self.margins, self.grid.unexplored, self.units)

    def route(self, start: Stop, stops: list[tuple[str, Stop]]) -> Route:
        """From a start through some stops, each with its name for messages."""
        here, stretches = start, []
        if not self._is_free(start):
            stretches.append(self._way_out(start, stops[0][1]))
            here = stretches[0].ends[1]
        for name, asked in stops:
            stop = self._within_reach(here, asked) if self.tolerance else asked
            if not self._is_free(stop):
                self.check(name, stop)
                point = f"{name} {self.units.say(stop)} is {self._causes.at(stop.cell)}"
                raise BadPointError(f"no route exists: {point}; move it, or raise the tolerance")
            cells, mishap = self.guide.path(here.cell, stop.cell)
            stretches.append(Stretch(cells, self.guide.rates, (here, stop)))
            if mishap:
                raise self._failure(start, stretches, mishap)
            start = here = stop
        return Route(stretches, self.units)

    def _is_free(self, stop: Stop) -> bool:
        return self.units.is_inside(stop.cell) and not self.margins.blocked[stop.cell]

    def _stand_ins(self, stop: Stop) -> np.ndarray:
        """The cells (N, 2) that would do for a stop, the best first."""
        near = self.margins.near(self.units.position(stop), self.tolerance)
        return np.vstack([stop.cell, near]) if self._is_free(stop) else near

    def _within_reach(self, here: Stop, stop: Stop) -> Stop:
        """The stop, moved by up to the tolerance if that is what it takes to get there."""
        region = self._regions[here.cell]
        if self._is_free(stop) and self._regions[stop.cell] == region:
            return stop
        cells = self._stand_ins(stop)
        cells = cells[self._regions[*cells.T] == region]
        return Stop(tuple(cells[0].tolist()), yaw=stop.yaw) if len(cells) else stop

    def _way_out(self, start: Stop, stop: Stop) -> Stretch:
        """From within a margin or a mask, on the side of the next stop if that is as near."""
        self.check("start", start)
        wanted = dict.fromkeys(self._regions[*self._stand_ins(stop).T].tolist())
        goals = (self._regions == region for region in wanted)
        motion = MOTIONS[8 if self.guide.settings.moves == 8 else 4]
        found = self.margins.way_out(start.cell, self.units.position(start), goals, motion)
        if found is None:
            where = f"{self.units.say(start)} is {self._causes.at(start.cell)}"
            raise NoRouteError(f"start {where}, and has no way out", False, [start.cell])
        cells, rates = found
        return Stretch(cells, rates, (start, Stop(tuple(cells[-1].tolist()))))

    def check(self, name: str, stop: Stop) -> None:
        """Refuses a point that is off the map, or a start in a wall."""
        point = f"{name} {self.units.say(stop)}"
        if not self.units.is_inside(stop.cell):
            raise BadPointError(f"{point} is outside the map; {self.units.say_extent()}")
        if name == "start" and self.grid.walls[stop.cell]:
            raise BadPointError(f"{point} is {self._causes.at(stop.cell)}; choose a free cell")

    def _failure(self, start: Stop, stretches: list[Stretch], mishap: str) -> NoRouteError:
        """The exact solver comes in only now, to tell the two kinds of failure apart."""
        guide, units, (here, stop) = self.guide, self.units, stretches[-1].ends
        path = Route(stretches, units).path
        length, _ = shortest(guide.planes, guide.settings.rules, (0, *here.cell), stop.cell)
        if np.isinf(length):
            cause = self._causes.between(here.cell, stop.cell, guide.settings.corner_cutting)
            message = f"no route exists from {units.say(start)} to {units.say(stop)}"
            done = Route(stretches[:-1], units).path if stretches[:-1] else [here.cell]
            return NoRouteError(f"{message}: {cause}" if cause else message, False, done)
        missed = f"the agent missed a route of length {units.say_length(length)} that exists"
        message = f"{missed}: it {mishap} {units.say(Stop(path[-1]))}{guide.excuse}"
        return NoRouteError(message, True, path)
