"""Our maps beside the VIN paper's: ``python -m benchmarks.paper_maps FILE.mat...``."""

import sys

import numpy as np

from gridnav_env.grid import WALLS, compose
from gridnav_env.maps.task_files import read_tasks
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator, Tasks
from gridnav_env.solvers.expert import shortest_all
from gridnav_env.tasks.splits import split_of


def statistics(tasks: Simulator) -> str:
    share = 100 * tasks.maps[:5000, WALLS, 1:-1, 1:-1].mean(axis=(1, 2))
    _, steps = shortest_all(tasks.maps[:5000], tasks.settings.rules, tasks.episodes[:5000])
    return f"{share.mean():.1f} ± {share.std():.1f} | {steps.mean():.1f} ± {steps.std():.1f}"


def images(walls: np.ndarray) -> set[bytes]:
    return {np.rot90(side, turns).tobytes() for side in (walls, walls.T) for turns in range(4)}


if __name__ == "__main__":
    print(
        "| size | wall % | steps | our wall % | our steps | in our train split | met in training |"
    )
    print("| --- " * 7 + "|")
    for path in sys.argv[1:]:
        walls, starts, goals, *_ = map(np.array, zip(*read_tasks(path).tasks, strict=True))
        settings = Settings(size=walls.shape[1:], corner_cutting=True)
        simulator = Simulator(settings, 48_000)  # As many maps as the VIN's imitation draws.
        simulator.seed(0)
        simulator.reset()
        drawn = {one.tobytes() for one in simulator.maps[:, WALLS] != 0}
        tasks = Tasks(compose(walls, goals), np.pad(starts, ((0, 0), (1, 0))))
        in_split = sum(split_of(one) == "train" for one in walls)
        met = sum(not drawn.isdisjoint(images(one)) for one in walls)
        both = f"{statistics(Simulator(settings, len(walls), tasks))} | {statistics(simulator)}"
        print(f"| {walls.shape[1]} | {both} | {in_split} | {met} |")
