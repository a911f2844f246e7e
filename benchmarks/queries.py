"""``Navigator`` against w9-pathfinding's A*: ``python -m benchmarks.queries FILE.scen...``.

In each of three rounds each side gets a fresh map, and then each query once, so what the
navigator spends on landmarks is counted.
"""

import statistics
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from agents import Navigator
from benchmarks.timing import duration, seconds
from gridnav_env.maps import read_map

QUERIES = 200


def w9_finder(walls: np.ndarray) -> Any:
    from w9_pathfinding.envs import DiagonalMovement, Grid
    from w9_pathfinding.pf import AStar

    diagonals = DiagonalMovement.only_when_no_obstacle
    weights = np.where(walls, -1, 1)
    return AStar(
        Grid(weights, diagonal_movement=diagonals, diagonal_movement_cost_multiplier=2**0.5)
    )


def answer(find: Any, queries: list, found: list) -> None:
    found += [find(tuple(start), tuple(goal)) for start, goal in queries]


if __name__ == "__main__":
    ratios = []
    print("| map | a query | w9's | ratio | set-up | w9's |\n" + "| --- " * 6 + "|")
    for path in map(Path, sys.argv[1:]):
        lines = np.loadtxt(path, skiprows=1, usecols=(4, 5, 6, 7), dtype=int, delimiter="\t")
        points = np.random.default_rng(0).permutation(lines)[:QUERIES].reshape(-1, 2, 2)
        walls = read_map(
            path.with_name(path.read_text().splitlines()[1].split()[1].split("/")[-1])
        ).walls
        queries, ours, theirs = points[..., ::-1].tolist(), list[Any](), list[Any]()
        answer(Navigator(walls).route, queries[:20], [])  # Loads the kernels.
        makers = partial(Navigator, walls), partial(w9_finder, walls)
        set_ups = [statistics.median(seconds(make) for _ in range(25)) for make in makers]
        laps = [
            (
                seconds(partial(answer, makers[0]().route, queries, ours)),
                seconds(partial(answer, makers[1]().find_path, points.tolist(), theirs)),
            )
            for _ in range(3)
        ]
        our_time, their_time = map(statistics.median, zip(*laps, strict=True))
        lengths = [np.hypot(*np.diff(cells, axis=0).T).sum() for cells in theirs]
        assert np.allclose([route.length for route in ours], lengths)
        ratios.append(their_time / our_time)
        times = f"{duration(our_time / len(points))} | {duration(their_time / len(points))}"
        print(
            f"| {path.name} | {times} | {ratios[-1]:.1f}× | {' | '.join(map(duration, set_ups))} |"
        )
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f}×")
