"""Files of tasks: MovingAI's ``.scen`` and the VIN paper's ``.mat``."""

import math
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from gridnav_env import checks
from gridnav_env.maps.files import decoding, numbered_lines, reading
from gridnav_env.maps.matlab import read_variables
from gridnav_env.maps.readers import as_map, read_map

# The map's name may hold spaces, so the fields are counted from both ends.
_SCENARIO = re.compile(r"\S+\s+(\S.*?)((?:\s+-?[0-9]{1,12}){6})\s+(-?[0-9.]+(?:[eE][-+]?[0-9]+)?)")
_MAX_LINE = 1024


class Task(NamedTuple):
    """A task from a file: its walls (H, W), its cells, and the length that the file states."""

    walls: np.ndarray
    start: tuple[int, int]
    goal: tuple[int, int]
    length: float
    max_steps: int | None = None


class TaskFile(NamedTuple):
    """Tasks, and the env's arguments under which their source scores them.

    ``skipped`` counts the lines that stand on a wall or have no route.
    """

    tasks: list[Task]
    rules: dict[str, Any]
    skipped: int = 0


def read_tasks(path: str | os.PathLike[str], map: Any = None) -> TaskFile:
    """Reads a ``.scen`` or ``.mat`` file. ``map`` stands in for the map that a scenario names."""
    with reading(path) as file:
        kind = checks.one_of("a task file's extension", file.suffix.lower(), (".scen", ".mat"))
        if kind == ".mat" and map is not None:
            raise ValueError("it holds its own maps; drop map")
        tasks, skipped = _read_scenario(file, map) if kind == ".scen" else (_read_paper(file), 0)
        if not tasks:
            unsolvable = f"; {skipped} lines stand on a wall or have no route" if skipped else ""
            raise ValueError(f"it holds no task{unsolvable}")
    rules = {"moves": 8, "corner_cutting": kind == ".mat", "on_collision": "terminate", "slip": 0.0}
    return TaskFile(tasks, rules | {"max_steps": None}, skipped)


def _read_scenario(path: Path, given: Any) -> tuple[list[Task], int]:
    from scipy.ndimage import label

    lines = numbered_lines(path)
    number, first = next(lines, (1, ""))
    if first.lower().split() not in (["version", "1"], ["version", "1.0"]):
        raise ValueError(f"line {number}: expected 'version 1'; got {first[:30]!r}")
    maps: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    tasks, skipped = [], 0
    for number, line in lines:
        try:
            if len(line) > _MAX_LINE or not (found := _SCENARIO.fullmatch(" ".join(line.split()))):
                raise ValueError(
                    "expected bucket, map, width, height, start x, start y, goal x, goal y and "
                    f"length; got {line[:60]!r}"
                )
            name = "" if given is not None else found[1]
            if name not in maps:
                walls = _scenario_map(path, name, given)
                maps[name] = walls, label(~walls)[0]  # With no corner cut, diagonals join nothing.
            walls, regions = maps[name]
            width, height, x, y, goal_x, goal_y = (int(field) for field in found[2].split())
            if (height, width) != walls.shape:
                raise ValueError(f"the task is for a {height}x{width} map, not {walls.shape}")
            start = checks.inside("start", (y, x), walls)
            goal = checks.inside("goal", (goal_y, goal_x), walls)
            if walls[start] or regions[start] != regions[goal]:
                skipped += 1
            elif start != goal:  # Some published files have such lines, with nothing to solve.
                tasks.append(Task(walls, start, goal, float(found[3])))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error
    return tasks, skipped


def _scenario_map(scenario: Path, name: str, given: Any) -> np.ndarray:
    if given is not None:
        return as_map(given).walls
    # The name may carry folders that exist only on its author's machine.
    beside = scenario.parent / PureWindowsPath(name).name
    if not beside.is_file():
        raise ValueError(f"its map {beside.name} is not beside it; put it there, or give the map")
    return read_map(beside).walls


def _read_paper(path: Path) -> list[Task]:
    with decoding("a MATLAB file"):
        data = read_variables(path)
    images, routes = data.get("all_im_data"), data.get("all_states_xy")
    if not isinstance(images, np.ndarray) or images.ndim != 2 or not isinstance(routes, list):
        raise ValueError("expected the VIN paper's matrix all_im_data and its cells all_states_xy")
    side = math.isqrt(images.shape[-1])
    if images.shape != (len(routes), side * side):
        raise ValueError("all_im_data must have one square map in each row, one for each route")
    tasks = []
    for number, (image, route) in enumerate(zip(images, routes, strict=True), start=1):
        if not isinstance(route, np.ndarray) or route.shape[1:] != (2,) or len(route) < 2:
            raise ValueError(f"route {number} must be two or more (row, col) pairs")
        walls, cells = ~checks.wall_array(image.reshape(side, side).T), route.astype(int) - 1
        start = checks.cell(f"the start of route {number}", cells[0], walls)
        goal = checks.cell(f"the goal of route {number}", cells[-1], walls)
        if start == goal:
            raise ValueError(f"route {number} ends where it starts")
        length = float(np.hypot(*np.diff(cells, axis=0).T).sum())
        # An episode fails on visiting twice as many cells as the route has, start included.
        tasks.append(Task(walls, start, goal, length, max_steps=2 * len(cells) - 2))
    return tasks
