"""``gridnav plan``'s question and answer, in cells or in metres."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gridnav_env import checks
from gridnav_env.grid import Cell
from gridnav_env.maps.files import GridMap
from gridnav_env.maps.world import WorldFrame, inflate


class Query(NamedTuple):
    """The first arguments of ``plan_route``."""

    walls: np.ndarray
    start: Cell
    goal: Cell


def prepare(
    grid: GridMap,
    start: Sequence[float] | None = None,
    goal: Sequence[float] | None = None,
    world: bool = False,
    radius: float = 0.0,
) -> Query:
    """Finds the start and goal cells, and thickens the walls by a robot's radius.

    With ``world``, the points are (x, y) and they and the radius are in metres.
    """
    if world and grid.frame is None:
        raise ValueError(
            "--world needs a ROS map, whose .yaml gives the scale; use rows and columns"
        )
    frame, radius = grid.frame if world else None, checks.number("radius", radius, 0)
    in_cells = radius / frame.resolution if frame else radius
    walls = inflate(grid.walls, min(in_cells, checks.MAX_SIDE))
    cells = []
    for name, point in (("start", start), ("goal", goal)):
        if (marked := grid.end(name, point)) is None:
            raise ValueError(f"the map marks no {name}; give --{name}")
        cell = marked if point is None else _cell(name, point, frame)
        label = f"{name} at ({point[0]:g}, {point[1]:g}) m, in cell" if frame and point else name
        cells.append(checks.cell(label, cell, grid.walls))
        if walls[cells[-1]]:
            raise ValueError(
                f"{label} {cells[-1]} is within the radius {radius:g} of a wall or the map's edge; "
                "move it, or use a smaller radius"
            )
    return Query(walls, *cells)


def _cell(name: str, point: Sequence[float], frame: WorldFrame | None) -> Cell:
    first, second = (checks.number(name, part, -(10**9), 10**9) for part in point)
    if frame is not None:
        return frame.cell_at(first, second)
    if not (first.is_integer() and second.is_integer()):
        raise ValueError(f"{name} must be a whole row and column; for metres, add --world")
    return int(first), int(second)


def describe(path: list[Cell], length: float, frame: WorldFrame | None, as_json: bool) -> str:
    """A route as JSON, or as a heading and one point a line."""
    answer: dict[str, Any] = {"path": path, "length": length}
    if frame is not None:
        answer["world_path"] = [frame.centre_of(*cell) for cell in path]
        answer["world_length"] = length * frame.resolution
    if as_json:
        return json.dumps(answer)
    size = f"{answer['world_length']:.3f} m; x y" if frame else f"{length:.3f} cells; row col"
    points = (f"{first} {second}" for first, second in answer.get("world_path", path))
    return "\n".join([f"# {len(path) - 1} moves, {size}", *points])
