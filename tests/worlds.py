"""Maps, and a solver that shares no code with the project."""

import math
from pathlib import Path

import gymnasium as gym
import numpy as np
from scipy.sparse import lil_matrix
from scipy.sparse.csgraph import dijkstra

import gridnav_env  # noqa: F401

AWKWARD = Path(__file__).with_name("awkward")
STEPS = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]
N, NE, E, SE, S, SW, W, NW = range(8)


def drawn(*rows):
    return np.array([[cell == "#" for cell in row] for row in rows])


ROOM = drawn(".....", ".#...", ".....", "...#.")
CLIFF = {"map": drawn(*["........"] * 4, ".######."), "start": (4, 0), "goal": (4, 7), "moves": 4}


def make(**settings):
    return gym.make("GridNav-v0", **settings)


def cell_of(plane):
    return tuple(int(index) for index in np.argwhere(plane)[0])


def target(walls, cell, step, corner_cutting):
    """Where a step leads, or None if it collides."""
    row, col = cell[0] + step[0], cell[1] + step[1]
    if not (0 <= row < walls.shape[0] and 0 <= col < walls.shape[1]) or walls[row, col]:
        return None
    if all(step) and not corner_cutting and (walls[cell[0], col] or walls[row, cell[1]]):
        return None
    return row, col


def reference_distances(walls, goal, moves=8, corner_cutting=False, ground=None):
    index = np.arange(walls.size).reshape(walls.shape)
    graph = lil_matrix((walls.size, walls.size))
    for cell in map(tuple, np.argwhere(walls == 0)):
        for step in STEPS[:: 8 // moves]:
            if to := target(walls, cell, step, corner_cutting):
                graph[index[to], index[cell]] = math.hypot(*step) * (
                    1 if ground is None else ground[to]
                )
    return dijkstra(graph.tocsr(), indices=index[goal]).reshape(walls.shape)


def observations(count, seed=0, **settings):
    return gym.make_vec("GridNav-v0", num_envs=count, **settings).reset(seed=seed)[0]


def values_of(table, sweeps=500):
    """The optimal, undiscounted values of a toy-text ``P``."""
    values = np.zeros(len(table))
    for _ in range(sweeps):
        for state, actions in table.items():
            values[state] = max(
                sum(chance * (reward + values[to] * (not ends)) for chance, to, reward, ends in one)
                for one in actions.values()
            )
    return values
