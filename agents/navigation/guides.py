"""The two ways in which an agent gives a route: by its costs, or by being played."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from agents.agent import Agent
from agents.costs.base import Costs, MoveCosts
from agents.evaluation.rollouts import play_out
from agents.navigation.field import CostField
from agents.navigation.legs import Rates, along, corners
from agents.navigation.routes import NoRouteError
from gridnav_env.dynamics.rules import first_collision
from gridnav_env.grid import GOAL, TERRAIN, WALLS, Cell
from gridnav_env.maps import GridMap
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator, Tasks
from gridnav_env.solvers.expert import shortest


class Guide(ABC):
    """Gives routes on one map.

    Attributes:
        planes: The map, with no goal.
        rates: What straight legs cost.
    """

    rates: Rates
    _excuse = ""

    def __init__(self, settings: Settings, planes: np.ndarray) -> None:
        self.settings, self.planes = settings, planes

    @abstractmethod
    def path(self, start: Cell, goal: Cell) -> np.ndarray:
        """Neighbouring cells (T, 2)."""

    def with_goal(self, goal: Cell) -> np.ndarray:
        """The whole map of a task."""
        planes = self.planes.copy()
        planes[GOAL][goal] = 1
        return planes

    def _failure(self, cells: np.ndarray, goal: Cell, how: str) -> NoRouteError:
        """The exact solver comes in only now, to tell the two kinds of failure apart."""
        path = [(row, col) for row, col in cells.tolist()]
        length, _ = shortest(self.planes, self.settings.rules, (0, *path[0]), goal)
        if np.isinf(length):
            return NoRouteError(f"no route exists from {path[0]} to {goal}", False, path[:1])
        missed = f"the agent missed a route of length {length:.2f} that exists"
        return NoRouteError(f"{missed}: it {how} {path[-1]}{self._excuse}", True, path)


class PlayedGuide(Guide):
    """Plays an agent in the simulator, which checks every move."""

    def __init__(self, settings: Settings, planes: np.ndarray, agent: Agent) -> None:
        super().__init__(settings, planes)
        self._agent = agent
        if agent.origin.foreign:
            self._excuse = (
                "; it learned in another env, and here its actions are taken for GridNav's"
            )
        # Its own costs are unknown, so a leg must be no dearer by those of the terrain.
        ground = np.empty((0, 0))
        if settings.zones is not None:
            ground = 1 + np.tensordot(np.subtract(settings.terrain, 1), settings.zones, 1)
        kinds = np.zeros(settings.size, np.int32)
        self.rates = Rates(settings.map, kinds, np.ones((1, 1)), np.array([0, 2 * math.pi]), ground)

    def path(self, start: Cell, goal: Cell) -> np.ndarray:
        if start == goal:
            return np.array([start])
        agent, settings = self._agent, self.settings
        if agent.abilities.one_task:
            agent.world(map=settings.map, goal=goal)  # Which refuses another goal than its own.
        task = Tasks(self.with_goal(goal)[None], np.array([(0, *start)]))
        simulator = Simulator(settings, tasks=task)
        episode = simulator.episodes[0]
        if agent.abilities.knows_every_state and settings.is_static:
            episode["limit"] = settings.cells * settings.motion.poses  # Its steps cost little.
            cells = simulator.follow(agent.policy.sure_actions(simulator.observe()))[:, 1:]
        else:
            cells = play_out(agent, simulator).trail[:, 1:]
        cells = cells[np.append(True, np.diff(cells, axis=0).any(axis=1))]  # Without its turns.
        if not episode["success"]:
            how = "collided at" if episode["collisions"] else "was still wandering around"
            raise self._failure(cells, goal, how)
        return cells


class CostGuide(Guide):
    """Searches learned costs, and then checks the route against the walls."""

    def __init__(
        self, settings: Settings, planes: np.ndarray, learned: MoveCosts, ground: np.ndarray | None
    ) -> None:
        super().__init__(settings, planes)
        self._field, motion = CostField(learned, ground), learned.motion
        angles = np.arctan2(motion.offset[0, :, 1], -motion.offset[0, :, 0]) % (2 * math.pi)
        self.rates = Rates(
            settings.map,
            learned.kinds,
            learned.costs / motion.length,
            np.append(angles, 2 * math.pi),
            np.empty((0, 0)) if ground is None else ground,
        )
        self._jumps = motion.reach > 1

    def costs(self) -> np.ndarray:
        """The cost of crossing each cell, (H, W)."""
        rates = self.rates
        costs = rates.by_direction.mean(axis=1)[rates.kinds]
        return np.where(rates.blocked, np.inf, costs * rates.ground if rates.ground.size else costs)

    def path(self, start: Cell, goal: Cell) -> np.ndarray:
        cells = self._field.path(start, goal)
        if not len(cells):
            raise self._failure(np.array([start]), goal, "saw no way from")
        if self._jumps:
            cells = along(cells[corners(self.rates, cells)])
        if (step := first_collision(self.rates.blocked, self.settings.rules, cells)) < len(cells):
            raise self._failure(cells[:step], goal, "collided at")
        return cells


def guide_for(
    source: Costs,
    grid: GridMap,
    blocked: np.ndarray,
    ground: np.ndarray | None,
    rules: dict[str, Any],
) -> Guide:
    """The guide on a map whose ``blocked`` cells stand for its walls."""
    if isinstance(source, Agent):
        sure, own = (
            {"slip": 0.0, "on_collision": "terminate", "max_steps": None},
            source.origin.settings,
        )
        task = {"goal": own.goal} if own and source.abilities.one_task else {}
        settings = source.world(**sure | task | rules, map=blocked)
    elif rules:
        raise ValueError(f"costs from pictures have no {next(iter(rules))}; drop it")
    else:
        settings = Settings(map=blocked)
    planes = np.zeros(settings.map_shape, np.int8)
    planes[WALLS], planes[TERRAIN:] = blocked, 0 if settings.zones is None else settings.zones
    if (learned := source.move_costs(planes, grid)) is not None:
        return CostGuide(settings, planes, learned, ground)
    assert isinstance(source, Agent)
    return PlayedGuide(settings, planes, source)
