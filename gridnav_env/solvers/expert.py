"""The exact shortest-path expert. It shuns pits, and is blind to slip and to what terrain costs."""

from typing import NamedTuple

import numpy as np

from gridnav_env.dynamics.episodes import as_cell, as_state
from gridnav_env.dynamics.motion import State
from gridnav_env.dynamics.rules import aim, blocked, ground, is_pit
from gridnav_env.grid import GOAL, WALLS, Cell
from gridnav_env.jit import divide, helper, inline, kernel
from gridnav_env.randomness import Record
from gridnav_env.solvers.heap import new_heap, pop, push

TIE = 1e-7
"""Lengths closer than this are equal. Distinct sums of 1 and √2 on a grid lie further apart."""


class Solution(NamedTuple):
    """Shortest paths to the goal from every state.

    Attributes:
        distance: The path's length; inf on walls and pits, and where there is none. (..., H, W).
        optimal: Whether an action begins a shortest path. Shape (..., H, W, A), bool.
    """

    distance: np.ndarray
    optimal: np.ndarray


def solve(maps: np.ndarray, rules: Record) -> Solution:
    """Solves a batch of maps under ``Settings.rules``. The distances have shape (B, O, H, W).

    A map may mark any number of goals.
    """
    return Solution(*_solve(np.ascontiguousarray(maps, np.int8), rules))


@kernel
def distances(
    planes: np.ndarray, rules: Record, goal: Cell, weigh_terrain: bool, limit: float
) -> np.ndarray:
    """Dijkstra's algorithm backwards from the goal. Shape (O, H, W); inf beyond ``limit``."""
    goals = np.full(1, goal[0] * planes.shape[2] + goal[1])
    return _distances(planes, rules, goals, weigh_terrain, limit, -1)


@helper
def _distances(
    planes: np.ndarray,
    rules: Record,
    goals: np.ndarray,
    weigh_terrain: bool,
    limit: float,
    until: int,
) -> np.ndarray:
    """It stops at the state ``until``, a flat index, and is right for all that are nearer."""
    walls = planes[WALLS]
    rows, cols = walls.shape
    distance = np.full((rules.poses, rows, cols), np.inf)
    flat, heap, count = distance.reshape(-1), new_heap(distance.size), 0
    for pose in range(rules.poses):
        for goal in goals:
            flat[pose * walls.size + goal] = 0.0
            count = push(heap, count, pose * walls.size + goal, 0.0)
    while count:
        index, count = pop(heap, count)
        if index == until:
            break
        line, col = divide(index, cols)
        pose, row = divide(line, rows)
        weight = ground(planes, rules, row, col) if weigh_terrain else 1.0
        for action in range(rules.actions):
            before = rules.previous_pose[pose, action]
            step = rules.offset[before, action]
            origin = row - step[0], col - step[1]
            # What blocks a move blocks its reverse.
            if not (
                blocked(walls, rules, (row, col), origin)
                or is_pit(planes, rules, origin[0], origin[1])
            ):
                source = (before * rows + origin[0]) * cols + origin[1]
                length = flat[index] + weight * rules.length[action]
                if length < flat[source] - TIE / 16 and length <= limit:
                    flat[source] = length
                    count = push(heap, count, source, length)
    return distance


@inline
def _descends(
    walls: np.ndarray, rules: Record, distance: np.ndarray, state: State, action: int
) -> bool:
    target = aim(rules, state, action)
    if blocked(walls, rules, state[1:], target[1:]):
        return False
    return distance[target] + rules.length[action] < distance[state] + TIE


@kernel
def _solve(maps: np.ndarray, rules: Record) -> tuple[np.ndarray, np.ndarray]:
    count, _, rows, cols = maps.shape
    distance = np.empty((count, rules.poses, rows, cols))
    optimal = np.zeros((count, rules.poses, rows, cols, rules.actions), np.bool_)
    for index in range(count):
        walls, copy, marks = maps[index, WALLS], distance[index], optimal[index]
        field = _distances(maps[index], rules, np.flatnonzero(maps[index, GOAL]), False, np.inf, -1)
        for pose, row, col in np.ndindex(*field.shape):
            copy[pose, row, col] = field[pose, row, col]
            if field[pose, row, col] < np.inf:
                for action in range(rules.actions):
                    descends = _descends(walls, rules, field, (pose, row, col), action)
                    marks[pose, row, col, action] = descends
    return distance, optimal


@kernel
def shortest(planes: np.ndarray, rules: Record, start: State, goal: Cell) -> tuple[float, int]:
    """The length and the number of steps of one task's shortest path; (inf, 0) if it has none."""
    _, rows, cols = planes.shape
    goals = np.full(1, goal[0] * cols + goal[1])
    until = (start[0] * rows + start[1]) * cols + start[2]
    distance = _distances(planes, rules, goals, False, np.inf, until)
    state, steps = start, 0
    while 0 < distance[state] < np.inf:
        action = 0
        while not _descends(planes[WALLS], rules, distance, state, action):
            action += 1
        state, steps = aim(rules, state, action), steps + 1
    return distance[start], steps


@kernel
def shortest_all(
    maps: np.ndarray, rules: Record, episodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``shortest`` for the tasks of a batch of episodes: lengths (B,) and steps (B,)."""
    lengths, steps = np.empty(len(maps)), np.empty(len(maps), np.int64)
    for index, episode in enumerate(episodes):
        start, goal = as_state(episode.start), as_cell(episode.goal)
        lengths[index], steps[index] = shortest(maps[index], rules, start, goal)
    return lengths, steps
