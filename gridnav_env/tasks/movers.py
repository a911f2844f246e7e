"""Putting movers on a task, in such a way that it can still be solved."""

import numpy as np

from gridnav_env.dynamics.episodes import as_cell, as_state
from gridnav_env.dynamics.motion import State
from gridnav_env.dynamics.movers import ROUND, meet, mover_at, onward
from gridnav_env.dynamics.rules import arrive, is_pit
from gridnav_env.grid import AT_START, NOW, WALLS, Cell
from gridnav_env.jit import copy, divide, fill, helper, inline
from gridnav_env.randomness import Record, below
from gridnav_env.solvers.expert import distances
from gridnav_env.solvers.through_time import plan

CLEARANCE = 2
"""No mover starts within so many cells of the agent."""
_DRAWS_A_CELL = 16
_REVISIT = 2.0
"""How many cells further from the goal a state seems, for each time that a walk has been there."""


@helper
def release(
    planes: np.ndarray, movers: np.ndarray, episode: Record, rules: Record, marks: np.ndarray
) -> bool:
    """Places an episode's movers (2, M, 3). ``marks`` (O, H, W) is room to work in.

    It fails if they have no room, or lengthen the shortest route by more than rows + cols. Any
    route proves that they do not. So two quick walks come first, and the expert is seldom asked.
    """
    start, goal, detour = as_state(episode.start), as_cell(episode.goal), sum(planes.shape[1:])
    if not _scatter(planes[WALLS], movers[AT_START], start, episode, marks[0]):
        return False
    found = _walk(planes, movers, rules, (start, goal, float(detour)), marks, None)
    if not found:
        still = distances(planes, rules, goal, False, np.inf)
        longest = still[start] + detour
        found = _walk(planes, movers, rules, (start, goal, longest), marks, still)
        found = (
            found or plan(planes, movers[AT_START], rules, 0.0, start, longest)[0][start] < np.inf
        )
    copy(movers[AT_START], movers[NOW])
    return found


@inline
def _scatter(
    walls: np.ndarray, movers: np.ndarray, start: State, rng: Record, taken: np.ndarray
) -> bool:
    """Each gets a cell of its own, and a heading along which it can move, ahead or back."""
    fill(taken, 0)
    placed = 0
    for _ in range(_DRAWS_A_CELL * walls.size):
        lot = below(rng, 4 * walls.size)
        row, col = divide(lot >> 2, walls.shape[1])
        mover = lot & 3, row, col
        is_far = max(abs(row - start[1]), abs(col - start[2])) > CLEARANCE
        goes = (onward(walls, mover, 0)[0] == mover[0]) | (
            onward(walls, mover, ROUND)[0] != mover[0]
        )
        fits = is_far & goes & (walls[row, col] == 0) & (taken[row, col] == 0)
        movers[placed, 0], movers[placed, 1], movers[placed, 2] = mover
        taken[row, col] |= fits
        placed += fits
        if placed == len(movers):
            return True
    return False


@inline
def _walk(
    planes: np.ndarray,
    movers: np.ndarray,
    rules: Record,
    task: tuple[State, Cell, float],
    visits: np.ndarray,
    distance: np.ndarray | None,
) -> bool:
    """Whether a greedy walk gets from a start to a goal within a length.

    It takes the safe step that ends nearest, by some ``distance`` or as the crow flies, and shuns
    where it has been.
    """
    (state, goal, length), walls = task, planes[WALLS]
    copy(movers[AT_START], movers[NOW])
    fill(visits, 0)
    while state[1:] != goal:
        visits[state] += 1
        unsafe = _step_movers(walls, movers[NOW], rules, state)
        best, least, after = -1, np.inf, state
        for action in range(rules.actions):
            to, bumped = arrive(walls, rules, state, action)
            away = (
                np.sqrt((to[1] - goal[0]) ** 2 + (to[2] - goal[1]) ** 2)
                if distance is None
                else distance[to]
            )
            away += _REVISIT * visits[to]
            fails = bumped | (unsafe >> action & 1) | is_pit(planes, rules, to[1], to[2])
            if (away < least) & (fails == 0):
                best, least, after = action, away, to
        state, length = after, length - rules.length[best]
        if best < 0 or length < 0:
            return False
    return True


@inline
def _step_movers(walls: np.ndarray, movers: np.ndarray, rules: Record, state: State) -> int:
    """Steps them without turns. Returns a bit for each of the agent's actions that meets one."""
    (pose, row, col), unsafe = state, 0
    for index in range(len(movers)):
        mover = mover_at(movers, index)
        moved = onward(walls, mover, 0)
        movers[index, 0], movers[index, 1], movers[index, 2] = moved
        if max(abs(moved[1] - row), abs(moved[2] - col)) <= 1:
            for action in range(rules.actions):
                to = row + rules.offset[pose, action, 0], col + rules.offset[pose, action, 1]
                unsafe |= meet((row, col), to, mover[1:], moved[1:]) << action
    return unsafe
