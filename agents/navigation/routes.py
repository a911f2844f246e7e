"""One route on one map."""

from typing import Any, NamedTuple

import numpy as np

from agents.agent import Agent
from agents.evaluation.rollouts import play
from agents.storage.agent_files import SHIPPED, as_agent
from gridnav_env import checks
from gridnav_env.dynamics.motion import MOTIONS
from gridnav_env.grid import Cell, compose
from gridnav_env.simulator import Scene, Simulator, Tasks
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


def shipped_for(moves: int | str = 8, corner_cutting: bool = False, **_: Any) -> Agent:
    """The shipped converged agent that learned under some rules."""
    moves = checks.one_of("moves", moves, MOTIONS)
    variant = f"-{moves}" if moves != 8 else "-corner-cutting" if corner_cutting else ""
    return as_agent(SHIPPED[f"converged{variant}"])


def plan_route(walls: Any, start: Cell, goal: Cell, agent: Any = None, **rules: Any) -> Route:
    """Runs an agent from start to goal, on a floor that does not slip.

    The simulator checks every move, so a route never passes through a wall. An agent with a
    heading starts facing north.

    Args:
        walls: A map's file, what ``read_map`` returned, or a 2-D array with nonzero for walls.
        start: (row, col).
        goal: (row, col).
        agent: As for ``evaluate``. By default the shipped converged agent for the rules.
        **rules: The env's arguments, where they differ from those that the agent learned in.

    Raises:
        NoRouteError: If no route exists, or the agent missed one.
    """
    agent = shipped_for(**rules) if agent is None else as_agent(agent)
    sure = {"slip": 0.0, "on_collision": "terminate", "max_steps": None}
    apart = not np.array_equal(start, goal)
    ends = {"start": start if apart else None, "goal": goal if apart else None}
    settings = agent.world(**sure | rules | ends, map=walls)
    start, goal = checks.cell("start", start, settings.map), checks.cell("goal", goal, settings.map)
    maps = compose(settings.map, np.array([goal]), len(settings.terrain))
    if start == goal:
        return Route([start], 0.0, Scene(maps[0], [start]))

    simulator = Simulator(settings, tasks=Tasks(maps, np.array([(0, *start)])))
    episode = simulator.episodes[0]
    if (
        agent.abilities.knows_every_state
    ):  # Its steps cost next to nothing, so it may take its time.
        episode["limit"] = settings.cells * settings.motion.poses
    played = play(agent, simulator)
    if episode["success"]:
        steps = np.diff(played.trail[:, 1:], axis=0)
        moved = played._replace(trail=played.trail[np.append(True, steps.any(axis=1))])
        path, length = moved.cells, float(np.hypot(*steps.T).sum())
        return Route(path, length, simulator.scene()._replace(route=path))
    # The exact solver comes in only now, to tell the two kinds of failure apart.
    length, _ = shortest(maps[0], settings.rules, (0, *start), goal)
    if np.isinf(length):
        raise NoRouteError(f"no route exists from {start} to {goal}")
    failure = "collided at" if episode["collisions"] else "was still wandering around"
    message = f"the agent missed a route of length {length:.2f} that exists: it {failure}"
    raise NoRouteError(f"{message} {played.cells[-1]}", exists=True)
