"""Tastes in routes, learned on small maps.

    python -m benchmarks.tastes [TASTE...] [SEED...] [MAP...]

The demonstrators are exact planners with costs of their own, which the learner never sees.
"""

import itertools
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from agents import Demonstrations, Navigator
from agents.layers import distance_map
from gridnav_env.grid import LENGTHS, OFFSETS, TERRAIN, WALLS, Cell
from gridnav_env.maps import read_map
from gridnav_env.settings import Settings
from gridnav_env.simulator import Episode, Simulator
from train.config import RunConfig
from train.runs import train

Taste = Callable[[np.ndarray], np.ndarray]
"""From a map's planes to what multiplies the cost of entering each cell by each move, (8, H, W)."""
ROUTES_A_MAP = 8


def shifted(plane: np.ndarray, offset: np.ndarray, beyond: float) -> np.ndarray:
    """What lies at an offset from each cell."""
    padded = np.pad(plane, 3, constant_values=beyond)
    return padded[3 + offset[0] :, 3 + offset[1] :][: plane.shape[0], : plane.shape[1]]


def clearance(cells: int, planes: np.ndarray) -> np.ndarray:
    away = ndimage.distance_transform_edt(np.pad(planes[WALLS] == 0, 1))[1:-1, 1:-1]
    return np.broadcast_to(np.where(away <= cells, 4.0, 1.0), (8, *away.shape))


def side(turn: int, planes: np.ndarray) -> np.ndarray:
    """Moves cost double unless a wall is within two cells on one hand."""
    hands = np.roll(OFFSETS, -turn, axis=0)
    near = [shifted(planes[WALLS], hand, 1) | shifted(planes[WALLS], 2 * hand, 1) for hand in hands]
    return 2.0 - np.array(near)


def zone(planes: np.ndarray) -> np.ndarray:
    return np.broadcast_to(1 + 4.0 * planes[TERRAIN], (8, *planes.shape[1:]))


TASTES: dict[str, Taste] = {
    **{f"clearance-{cells}": partial(clearance, cells) for cells in (2, 3, 4, 5)},
    "left": partial(side, -2),
    "right": partial(side, 2),
    "zone": zone,
}


def move_costs(taste: Taste, planes: np.ndarray) -> np.ndarray:
    """Of each move out of each cell, (8, H, W). No corner may be cut."""
    costs, walls = [], planes[WALLS]
    for entering, offset, length in zip(taste(planes), OFFSETS, LENGTHS, strict=True):
        sides = [shifted(walls, offset * part, 1) for part in ((1, 1), (1, 0), (0, 1))]
        costs.append(np.where(np.any(sides, axis=0), np.inf, length * shifted(entering, offset, 1)))
    return np.array(costs)


def cheapest(costs: np.ndarray, goal: Cell) -> np.ndarray:
    marks = torch.zeros(1, *costs.shape[1:], dtype=torch.bool)
    marks[0][goal] = True
    return distance_map(torch.from_numpy(costs)[None], marks)[0].numpy()


def demonstrate(taste: Taste, routes: int, size: int = 24, seed: int = 0) -> Demonstrations:
    """One route on each of some maps. A fifth are held out."""
    settings = Settings(size=size, terrain=(1,) * (taste is zone))
    simulator, episodes = Simulator(settings, routes), []
    simulator.seed(seed * 10**6)
    simulator.reset()
    for planes, task in zip(simulator.maps, simulator.episodes, strict=True):
        costs, here, goal = move_costs(taste, planes), task["start"][1:], tuple(task["goal"])
        distance, steps = cheapest(costs, goal), []
        while tuple(here) != goal:
            action = (costs[:, *here] + distance[*(here + OFFSETS).T]).round(9).argmin()
            steps.append((0, *here, action))
            here = here + OFFSETS[action]
        episodes.append(Episode(planes, np.array(steps)[:, :3], np.array(steps)[:, 3]))
    return Demonstrations.from_episodes(episodes, settings)


def excess(agent: object, taste: Taste, walls: np.ndarray, routes: int = ROUTES_A_MAP) -> float:
    """By how much the agent's routes on a map cost the demonstrator more than its own."""
    rng = np.random.default_rng(0)
    noise = ndimage.gaussian_filter(rng.random(walls.shape), 4)
    zones = [(noise > np.quantile(noise, 0.7)) & ~walls] * (taste is zone)
    costs = move_costs(taste, np.array([walls, walls, *zones], np.int8))
    navigator = Navigator(walls, agent, **({"zones": zones} if zones and agent else {}))
    regions, _ = ndimage.label(~walls)
    cells = np.argwhere(regions == np.bincount(regions[~walls]).argmax())
    ours = theirs = 0.0
    for goal in map(tuple, rng.choice(cells, 2).tolist()):
        distance = cheapest(costs, goal)
        for start in map(tuple, rng.choice(cells, routes // 2).tolist()):
            path = navigator.route(start, goal).cells
            actions = (np.diff(path, axis=0)[:, None] == OFFSETS).all(axis=2).argmax(axis=1)
            ours, theirs = ours + costs[actions, *path[:-1].T].sum(), theirs + distance[start]
    return ours / theirs - 1


if __name__ == "__main__":
    names = [name for name in sys.argv[1:] if name in TASTES] or list(TASTES)
    seeds = [int(one) for one in sys.argv[1:] if one.isdecimal()] or [0]
    files = [one for one in sys.argv[1:] if one not in TASTES and not one.isdecimal()]
    maps = {Path(one).stem: read_map(one).walls for one in files}
    for name, seed in itertools.product(names, seeds):
        with tempfile.TemporaryDirectory() as folder:
            demos, run = Path(folder, "demos.npz"), Path(folder, "run")
            demonstrate(TASTES[name], 1200, seed=seed).save(demos)
            result = train(RunConfig.inheriting(planner="converged", demos=demos, seed=seed), run)
            print(f"{name}, seed {seed}, {result.seconds:.0f} s. {result.following}")
            for agent in (run, None):
                found = {title: excess(agent, TASTES[name], walls) for title, walls in maps.items()}
                scores = ", ".join(f"{title} {value:z.1%}" for title, value in found.items())
                print(f"  {'learned' if agent else 'shortest paths'}: {scores}", flush=True)
