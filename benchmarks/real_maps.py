"""The shipped planner on real maps: ``python -m benchmarks.real_maps FILE...``.

It takes MovingAI ``.scen`` files and ROS ``.yaml`` maps, and any other map's file. Then, for
several radii, it measures how near each leg of random routes comes to a wall's square.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from agents import Navigator, Route, load_agent
from agents.agent import Agent
from gridnav_env.grid import compose, locate
from gridnav_env.maps import as_map, read_map
from gridnav_env.maps.task_files import Task, read_tasks
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.expert import shortest, solve

TASKS = 50
RADII = 0.3, 0.45, 0.8, 1.5, 2.7, 4.4, 9.0
"""In cells."""


def exact_length(task: Task) -> float:
    planes = compose(task.walls, np.array([task.goal]))[0]
    return shortest(planes, Settings().rules, (0, *task.start), task.goal)[0]


def scenario_tasks(path: Path) -> list[Task]:
    """Tasks spread evenly over the file's lengths, the longest included."""
    tasks = sorted(read_tasks(path).tasks, key=lambda task: task.length)
    return [tasks[index] for index in np.linspace(0, len(tasks) - 1, TASKS).astype(int)]


def drawn_tasks(path: Path) -> list[Task]:
    """Random tasks. Every second one starts at the cell farthest from its goal."""
    walls, tasks = read_map(path).walls, []
    simulator = Simulator(Settings(map=walls, split="test"))
    for seed in range(TASKS):
        simulator.seed(seed)
        simulator.reset()
        goal, start = map(tuple, locate(simulator.observe()[0, 1:]).tolist())
        distance = solve(simulator.maps, simulator.settings.rules).distance[0, 0]
        if seed % 2:
            start = tuple(locate(np.nan_to_num(distance, posinf=0)).tolist())
        tasks.append(Task(walls, start, goal, distance[start]))
    return tasks


def legs_are_sound(route: Route, walls: np.ndarray) -> bool:
    """Whether no leg touches a wall's square, or is longer than the cells that it replaces."""
    at = [route.path.index(corner) for corner in route.corners]
    for first, last in itertools.pairwise(at):
        cells = route.cells[first : last + 1]
        way = cells[-1] - cells[0]
        low = cells[[0, -1]].min(axis=0)
        high = cells[[0, -1]].max(axis=0)
        near = np.argwhere(walls[low[0] : high[0] + 1, low[1] : high[1] + 1]) + low - cells[0]
        touched = 2 * np.abs(near @ (way[1], -way[0])) <= np.abs(way).sum()
        if touched.any() or np.hypot(*way) > np.hypot(*np.diff(cells, axis=0).T).sum() + 1e-9:
            return False
    return True


def nearest_wall(walls: np.ndarray, start: np.ndarray, end: np.ndarray, within: float) -> float:
    """From a leg to the walls' squares and the map's edge, with none of the project's geometry.

    The distance to a square is convex along a leg, so a ternary search finds its least.
    """
    spans = np.sort([start, end], axis=0).T
    window = tuple(slice(max(0, int(low - within)), int(high + within) + 4) for low, high in spans)
    squares = np.argwhere(np.pad(walls, 1, constant_values=True)[window])
    squares, way = squares + [part.start - 1 for part in window] - start, end - start
    squares = squares[np.abs(squares @ (way[1], -way[0])) <= (within + 1) * np.hypot(*way)]

    def gaps(shares: np.ndarray) -> np.ndarray:
        return np.hypot(*(np.abs(shares[:, None] * way - squares) - 0.5).clip(0).T)

    low, high = np.zeros(len(squares)), np.ones(len(squares))
    for _ in range(70):
        one, other = (2 * low + high) / 3, (low + 2 * high) / 3
        rises = gaps(one) < gaps(other)
        low, high = np.where(rises, low, one), np.where(rises, other, high)
    return gaps(low).min(initial=within)


def spare_room(navigator: Navigator, radius: float, routes: int, seed: int = 0) -> list[float]:
    """By how many cells each leg clears a radius. In metres, ends lie anywhere in a cell."""
    rng, (regions, count) = np.random.default_rng(seed), ndimage.label(~navigator.blocked)
    cells = np.argwhere(regions == np.bincount(regions.ravel(), regions.ravel() > 0).argmax())
    spare, frame = [], navigator.grid.frame if navigator.world else None
    for ends in rng.choice(cells, (routes if count else 0, 2)):
        if frame:
            ends = [frame.centre_of(*cell + rng.uniform(-0.49, 0.49, 2)) for cell in ends]
        points = navigator.route(*ends).waypoints
        points = np.array([frame.position_of(*one[:2]) for one in points] if frame else points)
        legs = itertools.pairwise(points)
        spare += [nearest_wall(navigator.grid.walls, *leg, radius + 1) - radius for leg in legs]
    return spare


def report_legs(path: Path) -> str:
    grid = as_map(read_tasks(path).tasks[0].walls if path.suffix == ".scen" else path)
    cell, spare = grid.frame.resolution if grid.frame else 1, []
    for radius in RADII:
        navigator = Navigator(grid, radius=radius * cell, world=bool(grid.frame))
        spare += spare_room(navigator, radius, 20)
    return f"| {path.name} | {len(spare)} | {sum(one <= 0 for one in spare)} | {min(spare):.1e} |"


def report(agent: Agent, path: Path) -> str:
    tasks = scenario_tasks(path) if path.suffix == ".scen" else drawn_tasks(path)
    exact = np.array([exact_length(task) for task in tasks])
    navigator = Navigator(tasks[0].walls, agent)
    routes = [navigator.route(task.start, task.goal) for task in tasks]
    walked = np.array([route.length for route in routes])
    sound = sum(legs_are_sound(route, tasks[0].walls) for route in routes)
    corners = np.mean([len(route.waypoints) for route in routes])
    disagreement = np.abs(exact / [task.length for task in tasks] - 1).max()
    return (
        f"| {path.name} | {'×'.join(map(str, tasks[0].walls.shape))} | {exact.max():.0f} | "
        f"{len(walked)} of {TASKS} | {(walked / exact - 1).max():z.4%} | {disagreement:.0e} | "
        f"{corners:.0f} | {sound} |"
    )


if __name__ == "__main__":
    print(
        "| map | size | longest | solved | worst excess | solver against file | waypoints | "
        "with sound legs |\n" + "| --- " * 8 + "|"
    )
    for name in sys.argv[1:]:
        print(report(load_agent("converged"), Path(name)), flush=True)
    print("\n| map | legs | within the radius | least to spare, in cells |\n" + "| --- " * 4 + "|")
    for name in sys.argv[1:]:
        print(report_legs(Path(name)), flush=True)
