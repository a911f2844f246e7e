"""The two ways in which an agent gives a route: by its costs, or by being played."""

import math
from typing import Any

import numpy as np

from agents.agent import Agent
from agents.evaluation.rollouts import play
from agents.navigation.field import CostField
from agents.navigation.legs import Rates, along, corners
from agents.navigation.routes import NoRouteError
from agents.policies.base import MoveCosts
from gridnav_env.dynamics.observations import observation_of
from gridnav_env.dynamics.rules import first_collision
from gridnav_env.grid import GOAL, TERRAIN, WALLS, Cell
from gridnav_env.maps import GridMap
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator, Tasks
from gridnav_env.solvers.expert import shortest


class Guide:
    """Plays an agent in the simulator, which checks every move.

    Attributes:
        planes: The map, with no goal.
        rates: What straight legs cost.
    """

    has_costs = False

    def __init__(self, agent: Agent, settings: Settings, planes: np.ndarray) -> None:
        self._agent, self._settings, self.planes = agent, settings, planes
        # Its own costs are unknown, so a leg must be no dearer by those of the terrain.
        ground = np.empty((0, 0))
        if settings.zones is not None:
            ground = 1 + np.tensordot(np.subtract(settings.terrain, 1), settings.zones, 1)
        kinds = np.zeros(settings.size, np.int32)
        self.rates = Rates(settings.map, kinds, np.ones((1, 1)), np.array([0, 2 * math.pi]), ground)

    def require_costs(self) -> None:
        """Refuses an agent that has no costs."""
        if not self.has_costs:
            raise ValueError(
                "costs and clearance need an agent that has a cost for each move; use a converged "
                "one with compass moves and no fog, or one from learn_costs"
            )

    def values(self, goal: Cell) -> np.ndarray | None:
        """The agent's value of each cell, in its best pose. Under fog it has none."""
        planes, settings = self.planes.copy(), self._settings
        planes[GOAL][goal] = 1
        observation = observation_of(planes, (0, *goal), settings.motion.pose_planes)
        insight = None if settings.has_fog else self._agent.inspect(observation)
        return None if insight is None else insight.value.reshape(-1, *settings.size).max(axis=0)

    def costs(self) -> np.ndarray:
        """The cost of crossing each cell, (H, W)."""
        self.require_costs()
        rates = self.rates
        costs = rates.by_direction.mean(axis=1)[rates.kinds]
        return np.where(rates.blocked, np.inf, costs * rates.ground if rates.ground.size else costs)

    def path(self, start: Cell, goal: Cell) -> np.ndarray:
        """Neighbouring cells (T, 2)."""
        if start == goal:
            return np.array([start])
        if self._agent.abilities.one_task:
            self._agent.world(map=self._settings.map, goal=goal)
        settings, planes = self._settings, self.planes.copy()
        planes[GOAL][goal] = 1
        simulator = Simulator(settings, tasks=Tasks(planes[None], np.array([(0, *start)])))
        episode = simulator.episodes[0]
        if self._agent.abilities.knows_every_state and not settings.has_fog:
            episode["limit"] = settings.cells * settings.motion.poses  # Its steps cost little.
            cells = simulator.follow(self._agent.policy.sure_actions(simulator.observe()))[:, 1:]
        else:
            cells = play(self._agent, simulator).trail[:, 1:]
        cells = cells[np.append(True, np.diff(cells, axis=0).any(axis=1))]  # Without its turns.
        if not episode["success"]:
            how = "collided at" if episode["collisions"] else "was still wandering around"
            raise self._failure(cells, goal, how)
        return cells

    def _failure(self, cells: np.ndarray, goal: Cell, how: str) -> NoRouteError:
        """The exact solver comes in only now, to tell the two kinds of failure apart."""
        path = [(row, col) for row, col in cells.tolist()]
        length, _ = shortest(self.planes, self._settings.rules, (0, *path[0]), goal)
        if np.isinf(length):
            return NoRouteError(f"no route exists from {path[0]} to {goal}", False, path[:1])
        message = (
            f"the agent missed a route of length {length:.2f} that exists: it {how} {path[-1]}"
        )
        if self._agent.origin.foreign and not self._agent.abilities.reads_pictures:
            message += "; it learned in another env, and here its actions are taken for GridNav's"
        return NoRouteError(message, True, path)


class CostGuide(Guide):
    """Searches an agent's learned costs, and then checks the route against the walls."""

    has_costs = True

    def __init__(
        self,
        agent: Agent,
        settings: Settings,
        planes: np.ndarray,
        learned: MoveCosts,
        ground: np.ndarray | None,
    ) -> None:
        self._agent, self._settings, self.planes = agent, settings, planes
        self._field, self._rules, motion = (
            CostField(learned, ground),
            settings.rules,
            learned.motion,
        )
        angles = np.arctan2(motion.offset[0, :, 1], -motion.offset[0, :, 0]) % (2 * math.pi)
        self.rates = Rates(
            settings.map,
            learned.kinds,
            learned.costs / motion.length,
            np.append(angles, 2 * math.pi),
            np.empty((0, 0)) if ground is None else ground,
        )
        self._jumps = motion.reach > 1

    def path(self, start: Cell, goal: Cell) -> np.ndarray:
        cells = self._field.path(start, goal)
        if not len(cells):
            raise self._failure(np.array([start]), goal, "saw no way from")
        if self._jumps:
            cells = along(cells[corners(self.rates, cells)])
        if (step := first_collision(self.rates.blocked, self._rules, cells)) < len(cells):
            raise self._failure(cells[:step], goal, "collided at")
        return cells


def guide_for(
    agent: Agent,
    grid: GridMap,
    blocked: np.ndarray,
    ground: np.ndarray | None,
    rules: dict[str, Any],
) -> Guide:
    """The guide for an agent on a map whose ``blocked`` cells stand for its walls."""
    if agent.abilities.reads_pictures:
        for name in rules:
            raise ValueError(f"costs from pictures have no {name}; drop it")
        settings = Settings(map=blocked)
    else:
        sure = {"slip": 0.0, "on_collision": "terminate", "max_steps": None}
        own = agent.origin.settings
        task = {"goal": own.goal} if own and agent.abilities.one_task else {}
        settings = agent.world(**sure | task | rules, map=blocked)
    planes = np.zeros(settings.map_shape, np.int8)
    planes[WALLS], planes[TERRAIN:] = blocked, 0 if settings.zones is None else settings.zones
    if (learned := agent.move_costs(planes, grid)) is not None:
        return CostGuide(agent, settings, planes, learned, ground)
    return Guide(agent, settings, planes)
