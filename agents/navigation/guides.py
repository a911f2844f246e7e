"""The two ways in which an agent gives a route: by its costs, or by being played."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from agents.agent import Agent
from agents.costs.base import Costs, MoveCosts, clear_moves
from agents.evaluation.rollouts import play_out
from agents.navigation.field import CostField
from agents.navigation.legs import Rates
from agents.navigation.margins import Margins
from gridnav_env.dynamics.rules import first_collision
from gridnav_env.grid import GOAL, TERRAIN, WALLS, Cell
from gridnav_env.maps import GridMap
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator, Tasks

_USUAL_PRICE = 3.0
"""The most for a map's usual cell. Nav2's prices end near 5, and what is shunned needs room."""


class Guide(ABC):
    """Gives routes on one map.

    Attributes:
        planes: The map, with no goal.
        rates: What straight legs cost.
        place: The name of the remembered place that the map was taken for, if any.
        excuse: What to add to a message that it missed a route.
    """

    rates: Rates
    place: str | None = None
    excuse = ""

    def __init__(self, settings: Settings, planes: np.ndarray) -> None:
        self.settings, self.planes = settings, planes

    @abstractmethod
    def path(self, start: Cell, goal: Cell) -> tuple[np.ndarray, str | None]:
        """The cells (T, 2) of its moves; and if they end short of the goal, what happened there."""

    def with_goal(self, goal: Cell) -> np.ndarray:
        """The whole map of a task."""
        planes = self.planes.copy()
        planes[GOAL][goal] = 1
        return planes


class PlayedGuide(Guide):
    """Plays an agent in the simulator, which checks every move."""

    def __init__(
        self, settings: Settings, planes: np.ndarray, margins: Margins, agent: Agent
    ) -> None:
        super().__init__(settings, planes)
        self._agent, self.rates = agent, Rates.even(margins.blocked, margins.solid, margins.reach)
        if agent.origin.foreign:
            self.excuse = (
                "; it learned in another env, and here its actions are taken for GridNav's"
            )
        # Its own costs are unknown, so a leg must be no dearer by those of the terrain.
        if settings.zones is not None:
            ground = 1 + np.tensordot(np.subtract(settings.ground_costs, 1), settings.zones, 1)
            self.rates = self.rates._replace(ground=ground)

    def path(self, start: Cell, goal: Cell) -> tuple[np.ndarray, str | None]:
        if start == goal:
            return np.array([start]), None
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
        if episode["success"]:
            return cells, None
        return cells, "collided at" if episode["collisions"] else "was still wandering around"


class CostGuide(Guide):
    """Searches learned costs, and then checks the route against the walls."""

    def __init__(
        self, settings: Settings, planes: np.ndarray, margins: Margins, learned: MoveCosts
    ) -> None:
        super().__init__(settings, planes)
        self._field, motion = CostField(learned, margins.ground), learned.motion
        angles = np.arctan2(motion.offset[0, :, 1], -motion.offset[0, :, 0]) % (2 * math.pi)
        self.rates = Rates(
            margins.blocked,
            margins.solid,
            margins.reach,
            learned.kinds,
            learned.costs / motion.length,
            np.append(angles, 2 * math.pi),
            np.empty((0, 0)) if margins.ground is None else margins.ground,
            motion.reach > 1,
        )
        self.place, self._emphasis = learned.place, learned.emphasis

    def costs(self) -> np.ndarray:
        """The cost of crossing each cell, (H, W)."""
        return self._on_the_map(self.rates.by_direction.mean(axis=1))

    def prices(self) -> np.ndarray:
        """``costs`` for a planner with no directions and a short scale, on which 1 is the least."""
        rates = self.rates
        prices = rates.by_direction.mean(axis=1) * self._emphasis
        if (free := prices[rates.kinds[~rates.blocked]]).size:
            prices /= max(free.min(), np.median(free) / _USUAL_PRICE)
        return self._on_the_map(prices.clip(1))

    def _on_the_map(self, by_kind: np.ndarray) -> np.ndarray:
        rates = self.rates
        costs = by_kind[rates.kinds]
        return np.where(rates.blocked, np.inf, costs * rates.ground if rates.ground.size else costs)

    def path(self, start: Cell, goal: Cell) -> tuple[np.ndarray, str | None]:
        cells, blocked = self._field.path(start, goal), self.rates.blocked
        if not len(cells):
            return np.array([start]), "saw no way from"
        if (step := first_collision(blocked, self.settings.rules, cells)) < len(cells):
            return cells[:step], "collided at"
        return cells, None


def guide_for(source: Costs, grid: GridMap, margins: Margins, rules: dict[str, Any]) -> Guide:
    """The guide on a map whose blocked cells stand for its walls."""
    if isinstance(source, Agent):
        sure = {"slip": 0.0, "on_collision": "terminate", "max_steps": None}
        own = source.origin.settings
        task = {"goal": own.goal} if own and source.abilities.one_task else {}
        settings = source.world(**sure | task | rules, map=margins.blocked)
        if settings.movers:
            raise ValueError("a route is for a map that stands still; use an agent without movers")
    elif rules:
        raise ValueError(f"costs from pictures have no {next(iter(rules))}; drop it")
    else:
        settings = Settings(map=margins.blocked)
    planes = np.zeros(settings.map_shape, np.int8)
    planes[WALLS], planes[TERRAIN:] = settings.map, 0 if settings.zones is None else settings.zones
    learned = source.move_costs(planes, grid)
    if margins.radius and settings.corner_cutting:  # Only a point can cut a corner.
        settings = settings.replace(corner_cutting=False)
        if learned is not None:
            moves = learned.open & clear_moves(margins.blocked, learned.motion)
            learned = learned._replace(open=moves)
    if learned is not None:
        return CostGuide(settings, planes, margins, learned)
    assert isinstance(source, Agent)
    return PlayedGuide(settings, planes, margins, source)
