"""Routes on one map, for a robot of some size."""

import functools
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from agents.agent import Agent
from agents.navigation.guides import CostGuide, Guide, guide_for
from agents.navigation.journeys import Journeys
from agents.navigation.margins import Margins
from agents.navigation.overlays import read_costs, read_keepout
from agents.navigation.routes import Route
from agents.navigation.stops import Units
from agents.storage.agent_files import as_agent_or_costs, load_agent, shipped_for
from agents.storage.cost_maps import write_cost_map
from gridnav_env import checks
from gridnav_env.dynamics.observations import observation_of
from gridnav_env.grid import Cell
from gridnav_env.maps import GridMap, as_map, read_map
from gridnav_env.maps.zones import characters_of, read_zones

_shipped = functools.cache(load_agent)
"""Loading one takes longer than preparing most maps."""


class Navigator:
    """Prepares one map for many queries.

    A route never passes through a wall. An agent with a heading starts facing north, and a floor
    that slips in training does not here.

    Args:
        map: A file, what ``read_map`` returned, text rows, or a 2-D array with nonzero for walls.
            An agent from ``learn_costs`` also takes a photo.
        agent: As for ``evaluate``, or what ``learn_costs`` returned. By default the shipped
            converged agent for the rules.
        radius: The robot's. It touches no wall, nor the map's edge, anywhere along a route.
        world: Whether points are (x, y), and they and all distances are in metres. It needs a ROS
            map. Otherwise they are (row, col), in cells.
        clearance: A further margin, which costs extra but can be crossed.
        keepout: A mask as in Nav2: a ROS map whose occupied cells block and whose graded ones cost.
            Or any other map of this one's shape, whose walls block.
        tolerance: A goal that cannot be stood on or reached moves to the nearest cell that can,
            within this distance. So does a point of ``via``.
        costs: What multiplies each cell's cost: an array of the map's shape, in which infinity
            blocks, or a file from ``save_costs``.
        **rules: The env's arguments, where they differ from those that the agent learned in.

    Attributes:
        agent: As it was loaded. All navigators that use the default share it.
        world: As it was given.
    """

    def __init__(
        self,
        map: Any,
        agent: Any = None,
        radius: float = 0,
        world: bool = False,
        clearance: float = 0,
        keepout: Any = None,
        tolerance: float = 0,
        costs: Any = None,
        **rules: Any,
    ) -> None:
        self.agent = (
            _shipped(shipped_for(**rules)) if agent is None else as_agent_or_costs(agent, **rules)
        )
        if marks := characters_of(rules.get("zones")):
            map = as_map(map, marks)
        grid, self.world, self._rules = self.agent.read_map(map), world, rules
        if rules.get("zones") is not None:
            rules["zones"] = read_zones(rules["zones"], grid)
        sizes = {"radius": radius, "clearance": clearance, "tolerance": tolerance}
        self._sizes = [checks.number(name, size, 0) for name, size in sizes.items()]
        given = (read_keepout, keepout), (read_costs, costs)
        self._overlays = [read(source, grid) for read, source in given if source is not None]
        self._prepare(grid)

    def _prepare(self, grid: GridMap) -> None:
        units = Units(grid, self.world)
        radius, clearance, tolerance = (
            min(size / units.cell, 2 * checks.MAX_SIDE) for size in self._sizes
        )
        overlays = {overlay.name: overlay.on(grid) for overlay in self._overlays}
        margins = Margins(grid.walls | self._pits(), radius, clearance, **overlays)
        guide = guide_for(self.agent, grid, margins, self._rules)
        if margins.ground is not None:
            _with_costs(guide)
        self._journeys = Journeys(grid, units, margins, guide, tolerance)

    def _pits(self) -> Any:
        """A robot must keep as clear of those as of walls."""
        if (zones := self._rules.get("zones")) is None or not isinstance(self.agent, Agent):
            return False
        return zones[self.agent.world(**self._rules, map=np.zeros_like(zones[0])).pits].any(axis=0)

    def update(self, walls: Any) -> None:
        """Takes the map as it now is. A file is read as the first one was.

        A ROS map may have a new size, origin and resolution. Anything else must keep its shape.
        """
        old, is_file = self.grid, isinstance(walls, str | os.PathLike)
        new = read_map(walls, *old.legend) if is_file else as_map(walls)
        if old.frame and new.frame:
            if new.frame != old.frame and self._rules.get("zones") is not None:
                raise ValueError("the map has moved from under its zones; make a new Navigator")
            self._prepare(self.agent.read_map(new))
        elif new.walls.shape == old.walls.shape:
            self._prepare(old._replace(walls=new.walls, unexplored=new.unexplored))
        else:
            raise ValueError(
                f"the map had shape {old.walls.shape}, and now has {new.walls.shape}; make a new "
                "Navigator"
            )

    @property
    def grid(self) -> GridMap:
        """The map as it was read."""
        return self._journeys.grid

    @property
    def blocked(self) -> np.ndarray:
        """Where the robot cannot stand, (H, W) bool."""
        return self._journeys.margins.blocked

    @property
    def place(self) -> str | None:
        """The picture that an agent from ``learn_costs`` knows this map as, if it knows it."""
        return self._journeys.guide.place

    @property
    def costs(self) -> np.ndarray:
        """The learned cost of crossing each cell, times all others; inf if blocked. (H, W)."""
        return _with_costs(self._journeys.guide).costs()

    @property
    def has_costs(self) -> bool:
        """Whether the agent plans by costs, which ``costs`` and a clearance need."""
        return isinstance(self._journeys.guide, CostGuide)

    def values(self, goal: Any) -> np.ndarray | None:
        """What the agent makes of each cell (H, W) for a goal, in its own units, if it can say."""
        guide, stop = self._journeys.guide, self._journeys.units.stop("goal", goal)
        settings = guide.settings
        self._journeys.check("goal", stop)
        if not isinstance(self.agent, Agent) or not settings.is_static:
            return None
        planes, pose_planes = guide.with_goal(stop.cell), settings.motion.pose_planes
        insight = self.agent.inspect(observation_of(planes, (0, *stop.cell), pose_planes))
        return None if insight is None else insight.value.reshape(-1, *settings.size).max(axis=0)

    def save_costs(self, path: str | os.PathLike[str]) -> None:
        """Writes costs for Nav2, as a ROS map in raw mode: a ``.yaml``, and a ``.pgm`` beside it.

        A cell has one value, so the places to keep to are saved, but a side to keep to is not.
        """
        write_cost_map(_with_costs(self._journeys.guide).prices(), self.grid, path)

    def locate(self, start: Any = None, goal: Any = None) -> tuple[Cell, Cell]:
        """The cells of a start and a goal. Those that a text map marks are the defaults."""
        stop = self._journeys.units.stop
        first, last = stop("start", start), stop("goal", goal)
        self._journeys.check("start", first)
        if not self._journeys.tolerance:
            self._journeys.check("goal", last)
        return first.cell, last.cell

    def route(self, start: Any = None, goal: Any = None, via: Iterable[Any] = ()) -> Route:
        """The agent's route. From within a margin or a mask, it first drives out.

        Args:
            start: A point. By default the one that a text map marks.
            goal: Likewise. With ``world`` it may be a pose (x, y, yaw).
            via: Points or poses to pass through, in order.

        Raises:
            NoRouteError: If no route exists, or the agent missed one.
        """
        stop = self._journeys.units.stop
        first, stops = stop("start", start), [("via", stop("via", point)) for point in via]
        stops.append(("goal", stop("goal", goal)))
        return self._journeys.route(first, stops)


def _with_costs(guide: Guide) -> CostGuide:
    if not isinstance(guide, CostGuide):
        raise ValueError(
            "costs, a clearance and a graded mask need an agent that has a cost for each move; use "
            "a converged one with compass moves and no fog, or one from learn_costs"
        )
    return guide


def plan_route(
    walls: Any,
    start: Any = None,
    goal: Any = None,
    agent: Any = None,
    via: Iterable[Any] = (),
    **options: Any,
) -> Route:
    """One route. ``walls`` is ``Navigator``'s map, and the rest are as for it and its ``route``."""
    return Navigator(walls, agent, **options).route(start, goal, via)
