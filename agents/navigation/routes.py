"""One route on one map."""

from typing import Any, NamedTuple

import numpy as np

from agents.agent import as_agent
from agents.evaluation.rollouts import cells_of, play
from agents.storage.agent_files import SHIPPED
from gridnav_env import checks
from gridnav_env.grid import Cell, compose
from gridnav_env.simulator import Scene, Simulator
from gridnav_env.solvers.expert import shortest


class Route(NamedTuple):
    """The cells from start to goal, their length in cells, and the scene for a picture."""

    path: list[Cell]
    length: float
    scene: Scene


class NoRouteError(Exception):
    """The agent did not reach the goal. ``exists`` says whether it could have."""

    def __init__(self, message: str, exists: bool = False) -> None:
        super().__init__(message)
        self.exists = exists


def plan_route(walls: Any, start: Cell, goal: Cell, agent: Any = None, **rules: Any) -> Route:
    """Runs an agent from start to goal, on a floor that does not slip.

    The simulator checks every move, so a route never passes through a wall.

    Args:
        walls: A map's file, or a 2-D array with nonzero for walls.
        start: (row, col).
        goal: (row, col).
        agent: As for ``evaluate``. By default the shipped converged agent.
        **rules: The env's arguments, where they differ from those that the agent learned in.

    Raises:
        NoRouteError: If no route exists, or the agent missed one.
    """
    agent = as_agent(SHIPPED["converged"] if agent is None else agent)
    sure = {"slip": 0.0, "on_collision": "terminate", "max_steps": None}
    ends = (
        {"start": None, "goal": None}
        if np.array_equal(start, goal)
        else {"start": start, "goal": goal}
    )
    settings = agent.world(**sure | rules | ends, map=walls)
    start, goal = checks.cell("start", start, settings.map), checks.cell("goal", goal, settings.map)
    task = compose(settings.map, np.array([start]), np.array([goal]), settings.shape[0])
    if start == goal:
        return Route([start], 0.0, Scene(task[0], [start]))

    simulator = Simulator(settings, tasks=task)
    episode = simulator.episodes[0]
    if agent.knows_every_cell:  # Its steps cost next to nothing, so any route may take its time.
        episode["limit"] = settings.cells
    trail = play(agent, simulator).trail
    if episode["success"]:
        path = cells_of(trail, settings.size[1])
        return Route(path, float(episode["length"]), Scene(simulator.planes[0], path))
    # The exact solver comes in only now, to tell the two kinds of failure apart.
    length, _ = shortest(task[0], settings.rules, start, goal)
    if np.isinf(length):
        raise NoRouteError(f"no route exists from {start} to {goal}")
    failure = "collided at" if episode["collisions"] else "was still wandering around"
    where = int(episode["row"]), int(episode["col"])
    message = f"the agent missed a route of length {length:.2f} that exists: it {failure} {where}"
    raise NoRouteError(message, exists=True)
