"""Routes on one map, for a robot of some size."""

import functools
import math
import os
from typing import Any

import numpy as np

from agents.agent import Agent
from agents.navigation.guides import CostGuide, guide_for
from agents.navigation.margins import Margins
from agents.navigation.routes import Route
from agents.storage.agent_files import as_agent_or_costs, load_agent, shipped_for
from agents.storage.cost_maps import write_cost_map
from gridnav_env import checks
from gridnav_env.dynamics.observations import observation_of
from gridnav_env.grid import Cell
from gridnav_env.maps import GridMap, as_map, read_map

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
        radius: The robot's. Cells where it would touch a wall or the map's edge are blocked.
        world: Whether points are (x, y), and they and all distances are in metres. It needs a ROS
            map. Otherwise they are (row, col), in cells.
        clearance: A further margin, which costs extra but can be crossed.
        keepout: A mask of the map's shape, which blocks: an array, or a file such as Nav2's.
        **rules: The env's arguments, where they differ from those that the agent learned in.

    Attributes:
        grid: The map as it was read.
        agent: As it was loaded. All navigators that use the default share it.
    """

    def __init__(
        self,
        map: Any,
        agent: Any = None,
        radius: float = 0,
        world: bool = False,
        clearance: float = 0,
        keepout: Any = None,
        **rules: Any,
    ) -> None:
        self.agent = (
            _shipped(shipped_for(**rules)) if agent is None else as_agent_or_costs(agent, **rules)
        )
        self.grid: GridMap = self.agent.read_map(map)
        if world and self.grid.frame is None:
            raise ValueError(
                "metres need a ROS map, whose .yaml gives the scale; use rows and columns"
            )
        self._frame, self._rules = self.grid.frame if world else None, rules
        self._radius, cell = radius, self._frame.resolution if self._frame else 1
        sizes = checks.number("radius", radius, 0), checks.number("clearance", clearance, 0)
        self._sizes = [min(size / cell, checks.MAX_SIDE) for size in sizes]
        self._keepout = None if keepout is None else self._read_keepout(keepout)
        self._prepare()
        if clearance:
            self._cost_guide()
        self._first_blocked = self._margins.blocked

    def _read_keepout(self, source: Any) -> np.ndarray:
        is_file = isinstance(source, str | os.PathLike)
        # As in Nav2, a mask's unknown cells keep no one out.
        mask = read_map(source, unknown="free") if is_file else as_map(source)
        if mask.walls.shape != self.grid.walls.shape:
            raise ValueError(
                f"keepout has shape {mask.walls.shape}, and the map {self.grid.walls.shape}"
            )
        if mask.frame and self.grid.frame and not np.allclose(mask.frame, self.grid.frame):
            raise ValueError(
                "keepout has another origin or resolution than the map; give it the map's"
            )
        return mask.walls

    def _prepare(self) -> None:
        walls = self.grid.walls if self._keepout is None else self.grid.walls | self._keepout
        margins = Margins(walls, *self._sizes)
        self._guide = guide_for(self.agent, self.grid, margins.blocked, margins.ground, self._rules)
        self._margins = margins

    def update(self, walls: Any) -> None:
        """Takes the map as it now is: an array of the same shape, or a file."""
        changed = as_map(walls).walls
        if changed.shape != self.grid.walls.shape:
            raise ValueError(
                f"the map had shape {self.grid.walls.shape}, and now has {changed.shape}; make a "
                "new Navigator"
            )
        self.grid = self.grid._replace(walls=changed)
        self._prepare()

    @property
    def blocked(self) -> np.ndarray:
        """Where the robot cannot stand, (H, W) bool."""
        return self._margins.blocked

    @property
    def costs(self) -> np.ndarray:
        """The learned cost of crossing each cell, with the clearance; inf if blocked. (H, W)."""
        return self._cost_guide().costs()

    @property
    def has_costs(self) -> bool:
        """Whether the agent plans by costs, which ``costs`` and a clearance need."""
        return isinstance(self._guide, CostGuide)

    def _cost_guide(self) -> CostGuide:
        if not isinstance(self._guide, CostGuide):
            raise ValueError(
                "costs and clearance need an agent that has a cost for each move; use a converged "
                "one with compass moves and no fog, or one from learn_costs"
            )
        return self._guide

    def values(self, goal: Cell) -> np.ndarray | None:
        """What the agent makes of each cell (H, W) for a goal, in its own units, if it can say."""
        settings = self._guide.settings
        if not isinstance(self.agent, Agent) or not settings.is_static:
            return None
        planes, pose_planes = self._guide.with_goal(goal), settings.motion.pose_planes
        insight = self.agent.inspect(observation_of(planes, (0, *goal), pose_planes))
        return None if insight is None else insight.value.reshape(-1, *settings.size).max(axis=0)

    def save_costs(self, path: str | os.PathLike[str]) -> None:
        """Writes ``costs`` as a ROS map in raw mode: a ``.yaml``, and a ``.pgm`` beside it."""
        write_cost_map(self.costs, self.grid, path)

    def locate(self, start: Any = None, goal: Any = None) -> tuple[Cell, Cell]:
        """The cells of a start and a goal. Those that a text map marks are the defaults."""
        return self._cell("start", start), self._cell("goal", goal)

    def route(self, start: Any = None, goal: Any = None) -> Route:
        """The agent's route. From within a new obstacle's radius, it first drives out.

        Raises:
            NoRouteError: If no route exists, or the agent missed one.
        """
        (start, goal), guide = self.locate(start, goal), self._guide
        if self._margins.blocked[start]:
            guide = guide_for(
                self.agent, self.grid, *self._margins.with_way_out(start), self._rules
            )
        return Route(guide.path(start, goal), guide.rates, self._frame)

    def _cell(self, name: str, point: Any) -> Cell:
        blocked = self._margins.blocked
        if (given := self.grid.end(name, point)) is None:
            raise ValueError(f"the map marks no {name}; give one")
        label, cell = (name, given) if point is None else self._interpret(name, point)
        cell = checks.cell(label, cell, self.grid.walls)
        if self._keepout is not None and self._keepout[cell]:
            raise ValueError(f"{label} {cell} is in the keep-out mask; choose another")
        if blocked[cell] and (name == "goal" or self._first_blocked[cell]):
            raise ValueError(
                f"{label} {cell} is within the radius {self._radius:g} of a wall or the map's "
                "edge; move it, or use a smaller radius"
            )
        return cell

    def _interpret(self, name: str, point: Any) -> tuple[str, Cell]:
        """How to speak of a point, and its cell."""
        if self._frame is not None and np.shape(point) == (3,):  # A pose, such as a waypoint.
            point = point[:2]
        parts = checks.pair(name, point, "(x, y)" if self._frame else "(row, col)")
        first, second = (checks.number(name, part, -(10**9), 10**9) for part in parts)
        if self._frame is not None:
            return f"{name} at ({first:g}, {second:g}) m, in cell", self._frame.cell_at(
                first, second
            )
        if self.grid.colours is not None:  # On a picture, tracks are not on whole pixels.
            first, second = round(first), round(second)
        if first != math.floor(first) or second != math.floor(second):
            raise ValueError(f"{name} must be a whole row and column; for metres, add --world")
        return name, (int(first), int(second))


def plan_route(
    walls: Any, start: Any = None, goal: Any = None, agent: Any = None, **options: Any
) -> Route:
    """One route. ``walls`` is ``Navigator``'s map, and the rest are as for it and its ``route``."""
    return Navigator(walls, agent, **options).route(start, goal)
