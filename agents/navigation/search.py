"""A* on learned costs: one route, with no more of the map searched than it needs.

Two bounds guide it, both from the costs themselves: the cheapest moves anywhere on the map, and
distances to landmarks (Goldberg and Harrelson, 2005). Cells lie in a line. No open move leaves the
map, so there are no checks of bounds.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gridnav_env.jit import divide, helper, inline, kernel, lean
from gridnav_env.solvers.heap import Heap, pop, push

_TIE_BREAK = 1 + 1e-6
"""Of routes that differ by rounding alone, the one nearest the goal is followed first."""
_ACTIVE_LANDMARKS = 4


class Graph(NamedTuple):
    """A map's moves and their costs.

    Attributes:
        moves: A bit for each open move out of each cell, (H × W,) uint16.
        kinds: Each cell's row in ``costs``, (H × W,) uint32.
        costs: Of each move, (U, A).
        ground: What multiplies the cost of entering each cell; empty for 1.
        offsets: Each move's (row, col), (A, 2).
        facets: Vectors (F, 2). The largest product of one with the way still to go, in rows and
            columns without their signs, is a lower bound on its cost.
        cols: W.
    """

    moves: np.ndarray
    kinds: np.ndarray
    costs: np.ndarray
    ground: np.ndarray
    offsets: np.ndarray
    facets: np.ndarray
    cols: int


class Work(NamedTuple):
    """What a search needs for each cell. It leaves this as it found it."""

    distance: np.ndarray
    came_by: np.ndarray
    touched: np.ndarray
    heap: Heap


@lean
def shut_the_edges(moves: np.ndarray, offsets: np.ndarray) -> None:
    """Clears the bits (H, W) of the moves that would leave the map."""
    rows, cols = moves.shape
    for move in range(len(offsets)):
        down, right = offsets[move, 0], offsets[move, 1]
        for row in range(rows):
            first, last = (0, -right) if right <= 0 else (max(0, cols - right), cols)
            if not 0 <= row + down < rows:
                first, last = 0, cols
            for col in range(first, min(last, cols)):
                moves[row, col] &= ~(1 << move)


@inline
def _bound(graph: Graph, landmarks: np.ndarray, aim: tuple, cell: int, row: int, col: int) -> float:
    goal_row, goal_col, active, at_goal = aim
    rows, cols, best = abs(goal_row - row), abs(goal_col - col), 0.0
    for facet in range(len(graph.facets)):
        best = max(best, graph.facets[facet, 0] * rows + graph.facets[facet, 1] * cols)
    for slot in range(len(active)):
        best = max(best, landmarks[np.uint32(cell), active[slot]] - at_goal[slot])
    return best * _TIE_BREAK


@inline
def _expand(
    graph: Graph, landmarks: np.ndarray, work: Work, aim: tuple, start: int, goal: int
) -> int:
    """Searches until the goal is reached. Returns how many cells it touched."""
    distance, came_by, touched, heap = work
    distance[start], touched[0], count, found = 0.0, start, push(heap, 0, start, 0.0), 1
    while count:
        cell, count = pop(heap, count)
        if cell == goal:
            break
        (row, col), here = divide(cell, graph.cols), distance[np.uint32(cell)]
        moves, kind = graph.moves[np.uint32(cell)], graph.kinds[np.uint32(cell)]
        distance[np.uint32(cell)] = -here  # Settled, so that no offer can beat it.
        while moves:
            move = trailing_zeros(moves)
            moves &= moves - np.uint16(1)
            down, right = graph.offsets[move, 0], graph.offsets[move, 1]
            target = np.uint32(cell + down * graph.cols + right)
            weight = graph.ground[target] if len(graph.ground) else 1.0
            through = here + graph.costs[kind, move] * weight
            if through < distance[target]:
                touched[found] = target
                found += distance[target] == np.inf
                distance[target], came_by[target] = through, move
                bound = _bound(graph, landmarks, aim, target, row + down, col + right)
                count = push(heap, count, target, through + bound)
    return found


@kernel
def find_path(
    graph: Graph, landmarks: np.ndarray, work: Work, start: int, goal: int
) -> tuple[np.ndarray, int]:
    """The cheapest path's cells (T, 2), or none; and how many cells the search touched.

    ``landmarks`` (H × W, L) are potentials: none falls by more than its cost along any move.
    """
    active = _most_telling(landmarks[start] - landmarks[goal])
    goal_row, goal_col = divide(goal, graph.cols)
    aim = goal_row, goal_col, active, landmarks[goal][active]
    found, steps, cell = _expand(graph, landmarks, work, aim, start, goal), 0, goal
    reached = work.distance[goal] < np.inf
    for touched in work.touched[:found]:
        work.distance[touched], work.heap[2][touched] = np.inf, 0
    while reached and cell != start:
        work.touched[steps], steps, offset = cell, steps + 1, graph.offsets[work.came_by[cell]]
        cell -= offset[0] * graph.cols + offset[1]
    work.touched[steps] = start
    path = np.empty((steps + 1 if reached else 0, 2), np.int64)
    for step in range(len(path)):
        path[step, 0], path[step, 1] = divide(work.touched[steps - step], graph.cols)
    return path, found


@helper
def _most_telling(bounds: np.ndarray) -> np.ndarray:
    """The few landmarks that give the highest bounds for the whole route."""
    active = np.empty(min(len(bounds), _ACTIVE_LANDMARKS), np.uint32)
    for slot in range(len(active)):
        active[slot] = bounds.argmax()
        bounds[active[slot]] = -np.inf
    return active


@kernel
def distances_from(graph: Graph, work: Work, origin: int) -> np.ndarray:
    """The cost of the cheapest path from one cell to each, (H × W,); inf where there is none."""
    unguided = Graph(*graph[:5], graph.facets[:0], graph.cols)
    aim = 0, 0, np.empty(0, np.uint32), np.empty(0)
    found = _expand(unguided, np.empty((0, 0)), work, aim, origin, -1)
    result = np.abs(work.distance)
    for touched in work.touched[:found]:
        work.distance[touched] = np.inf
    return result
