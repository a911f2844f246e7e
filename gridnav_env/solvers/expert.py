"""The exact shortest-path expert. As a teacher it is blind to slip and terrain."""

from typing import NamedTuple

import numpy as np

from gridnav_env.dynamics.rules import blocked, ground
from gridnav_env.grid import GOAL, LENGTHS, OFFSETS, WALLS, Cell, locate
from gridnav_env.jit import inline, kernel
from gridnav_env.randomness import Record
from gridnav_env.solvers.heap import new_heap, pop, push

TIE = 1e-7
"""Lengths closer than this are equal. Distinct sums of 1 and √2 on a grid lie further apart."""


class Solution(NamedTuple):
    """Shortest paths to the goal from every cell.

    Attributes:
        distance: The path's length, inf on walls and where none exists. Shape (..., H, W), float64.
        optimal: Whether an action begins a shortest path. Shape (..., H, W, A), bool.
    """

    distance: np.ndarray
    optimal: np.ndarray


def solve(planes: np.ndarray, rules: Record) -> Solution:
    """Solves an observation (P, H, W) or a batch (B, P, H, W) under ``Settings.rules``."""
    batch = np.ascontiguousarray(planes, np.int8).reshape(-1, *planes.shape[-3:])
    distance, optimal = _solve(batch, rules, locate(batch[:, GOAL]))
    return Solution(distance, optimal) if planes.ndim == 4 else Solution(distance[0], optimal[0])


@kernel
def distances(
    planes: np.ndarray, rules: Record, goal: Cell, weigh_terrain: bool, limit: float
) -> np.ndarray:
    """Dijkstra's algorithm outward from the goal. Shape (H, W); inf beyond ``limit``."""
    walls = planes[WALLS]
    cols = walls.shape[1]
    distance = np.full(walls.shape, np.inf)
    distance[goal] = 0.0
    heap = new_heap(walls.size)
    count = push(heap, 0, goal[0] * cols + goal[1], 0.0)
    while count:
        cell, count = pop(heap, count)
        row, col = divmod(cell, cols)
        weight = ground(planes, rules, row, col) if weigh_terrain else 1.0
        # A move is open exactly when its reverse is.
        for direction in range(0, 8, rules.stride):
            if not blocked(walls, rules, row, col, direction):
                source = row + OFFSETS[direction, 0], col + OFFSETS[direction, 1]
                length = distance[row, col] + weight * LENGTHS[direction]
                if length < distance[source] - TIE / 16 and length <= limit:
                    distance[source] = length
                    count = push(heap, count, source[0] * cols + source[1], length)
    return distance


@inline
def _descends(
    walls: np.ndarray, rules: Record, distance: np.ndarray, row: int, col: int, direction: int
) -> bool:
    if blocked(walls, rules, row, col, direction):
        return False
    onward = distance[row + OFFSETS[direction, 0], col + OFFSETS[direction, 1]]
    return onward + LENGTHS[direction] < distance[row, col] + TIE


@kernel
def _solve(planes: np.ndarray, rules: Record, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, _, rows, cols = planes.shape
    distance = np.empty((count, rows, cols))
    optimal = np.zeros((count, rows, cols, rules.moves), np.bool_)
    for index in range(count):
        walls = planes[index, WALLS]
        field = distances(planes[index], rules, (goals[index, 0], goals[index, 1]), False, np.inf)
        for row, col in np.ndindex(rows, cols):
            distance[index, row, col] = field[row, col]
            if field[row, col] < np.inf:
                for action in range(rules.moves):
                    descends = _descends(walls, rules, field, row, col, action * rules.stride)
                    optimal[index, row, col, action] = descends
    return distance, optimal


@kernel
def shortest(planes: np.ndarray, rules: Record, start: Cell, goal: Cell) -> tuple[float, int]:
    """The length and the number of steps of one task's shortest path; (inf, 0) if it has none."""
    distance = distances(planes, rules, goal, False, np.inf)
    (row, col), steps = start, 0
    while 0 < distance[row, col] < np.inf:
        direction = 0
        while not _descends(planes[WALLS], rules, distance, row, col, direction):
            direction += rules.stride
        row, col, steps = row + OFFSETS[direction, 0], col + OFFSETS[direction, 1], steps + 1
    return distance[start], steps


@kernel
def shortest_all(
    planes: np.ndarray, rules: Record, starts: np.ndarray, goals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``shortest`` for a batch of tasks: lengths (B,) and steps (B,)."""
    lengths, steps = np.empty(len(planes)), np.empty(len(planes), np.int64)
    for index in range(len(planes)):
        start, goal = (starts[index, 0], starts[index, 1]), (goals[index, 0], goals[index, 1])
        lengths[index], steps[index] = shortest(planes[index], rules, start, goal)
    return lengths, steps
