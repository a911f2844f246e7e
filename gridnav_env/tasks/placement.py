"""Choosing a start and a goal that a route joins."""

import numpy as np

from gridnav_env.dynamics.episodes import as_cell, begin
from gridnav_env.dynamics.rules import blocked, dearest_route, is_pit
from gridnav_env.grid import GOAL, OFFSETS, TERRAIN, WALLS, Cell
from gridnav_env.jit import divide, fill, helper, inline
from gridnav_env.randomness import Record, below
from gridnav_env.solvers.expert import TIE, distances

Workspace = tuple[np.ndarray, np.ndarray]

_TRIES = 32
# The compass direction by the signs of a (row, col) offset, and the turns to try from it.
_HEADING = np.array([[7, 0, 1], [6, 0, 2], [5, 4, 3]])
_TURNS = np.array([0, 1, 7, 2, 6, 3, 5, 4])


@helper
def new_workspace(rows: int, cols: int) -> Workspace:
    """Room for ``place`` to work in."""
    return np.empty((rows, cols), np.bool_), np.empty((rows * cols, 2), np.int16)


@inline
def place(
    planes: np.ndarray,
    episode: Record,
    rules: Record,
    goals: np.ndarray,
    start: Cell,
    max_distance: float,
    connected: bool,
    workspace: Workspace,
) -> bool:
    """Begins an episode on a map, or returns False if this try found no task.

    The goal is uniform over the free cells in ``goals``. The start, unless it is given, is
    uniform over the cells that qualify for that goal. Its pose is uniform too. If the floor is
    known to be ``connected``, no route need be sought.
    """
    walls = planes[WALLS]
    rows, cols = walls.shape
    for _ in range(_TRIES):
        goal = divide(goals[below(episode, len(goals))], cols)
        if not (walls[goal] or is_pit(planes, rules, goal[0], goal[1])):
            break
    else:
        return False
    given = start[0] >= 0
    for _ in range(0 if given else _TRIES):
        start = below(episode, rows), below(episode, cols)
        if not walls[start] and start != goal:
            break

    pose = below(episode, rules.poses) if rules.poses > 1 else 0
    qualifies, trail = workspace
    has_dear_ground = rules.pits != (1 << len(planes) - TERRAIN) - 1  # Not every kind is a pit.
    if max_distance < np.inf or has_dear_ground:
        _mark_within_reach(planes, rules, goal, pose, max_distance, has_dear_ground, qualifies)
    elif connected and not rules.pits and not walls[start] and start != goal:
        qualifies[start] = True
    else:
        fill(qualifies, False)
        _search(planes, rules, goal, start, qualifies, trail)
    qualifies[goal] = False
    if not qualifies[start]:
        cell = -1 if given else _pick(qualifies.reshape(-1), episode)
        if cell < 0:
            return False
        start = divmod(cell, cols)

    planes[GOAL][as_cell(episode.goal)] = 0
    planes[GOAL][goal] = 1
    begin(episode, rules, (pose, start[0], start[1]), goal)
    return True


@inline
def _pick(marks: np.ndarray, rng: Record) -> int:
    """The index of a random true entry, or −1."""
    count = 0
    for mark in marks:
        count += mark
    skip = below(rng, count) if count else 0
    for index in range(len(marks)):
        skip -= marks[index]
        if skip < 0:
            return index
    return -1


@helper
def _mark_within_reach(
    planes: np.ndarray,
    rules: Record,
    goal: Cell,
    pose: int,
    max_distance: float,
    has_dear_ground: bool,
    qualifies: np.ndarray,
) -> None:
    """Marks the cells that are near enough, and whose cheapest route pays better than a crash."""
    fill(qualifies, True)
    # One call serves both, since numba would compile the search anew for each literal flag.
    near = max_distance < np.inf, False, max_distance + TIE
    cheap = has_dear_ground, True, dearest_route(rules) - TIE
    for applies, weigh_terrain, limit in (near, cheap):
        if applies:
            _keep_finite(qualifies, distances(planes, rules, goal, weigh_terrain, limit)[pose])


@inline
def _keep_finite(marks: np.ndarray, distance: np.ndarray) -> None:
    for cell in np.ndindex(*marks.shape):
        marks[cell] &= distance[cell] < np.inf


@inline
def joined(walls: np.ndarray, rules: Record, cell: Cell, direction: int) -> bool:
    """Whether the agent can get straight to its neighbour in a compass direction, in some pose."""
    if direction % 2 and not rules.diagonals:
        return False
    neighbour = cell[0] + OFFSETS[direction, 0], cell[1] + OFFSETS[direction, 1]
    return not blocked(walls, rules, cell, neighbour)


@inline
def _search(
    planes: np.ndarray,
    rules: Record,
    origin: Cell,
    target: Cell,
    seen: np.ndarray,
    trail: np.ndarray,
) -> None:
    """Marks cells depth first, heading for the target, until it or all in reach are ``seen``.

    On open maps this visits a few cells where a flood would visit them all.
    """
    (row, col), depth, walls = origin, 0, planes[WALLS]
    seen[origin] = True
    while (row, col) != target:
        heading = _HEADING[np.sign(target[0] - row) + 1, np.sign(target[1] - col) + 1]
        for turn in _TURNS:
            direction = (heading + turn) & 7
            neighbour = row + OFFSETS[direction, 0], col + OFFSETS[direction, 1]
            is_new = joined(walls, rules, (row, col), direction) and not seen[neighbour]
            if is_new and not is_pit(planes, rules, neighbour[0], neighbour[1]):
                trail[depth, 0], trail[depth, 1] = row, col
                (row, col), depth = neighbour, depth + 1
                seen[row, col] = True
                break
        else:
            if depth == 0:
                return
            depth -= 1
            row, col = int(trail[depth, 0]), int(trail[depth, 1])
