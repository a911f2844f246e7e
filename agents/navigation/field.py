"""What an agent has learned that each move costs on one map, ready for many searches."""

import itertools
from functools import cached_property, lru_cache

import numpy as np

from agents.costs.base import MoveCosts
from agents.navigation.search import Graph, Work, distances_from, find_path, shut_the_edges
from gridnav_env.grid import Cell
from gridnav_env.solvers.heap import new_heap

_LANDMARKS, _LANDMARK_BYTES = 12, 2**28
_PATIENCE = 0.5
"""A landmark is added whenever searches have touched this share of what making one would."""


class CostField:
    """Finds the cheapest routes under some costs. It gets faster as it is used.

    Args:
        learned: The costs.
        ground: What multiplies the cost of entering each cell, (H, W).
    """

    def __init__(self, learned: MoveCosts, ground: np.ndarray | None = None) -> None:
        self.learned, self.ground, self.shape = learned, ground, learned.kinds.shape
        (offsets,), size = learned.motion.offset, learned.kinds.size
        moves = learned.open.copy()
        shut_the_edges(moves, offsets)
        cheapest = learned.costs.min(axis=0) * (1 if ground is None else ground.min())
        self.graph = Graph(
            moves.reshape(-1),
            learned.kinds.reshape(-1).view(np.uint32),
            learned.costs,
            np.empty(0) if ground is None else ground.reshape(-1),
            offsets,
            _facets(tuple(map(tuple, offsets.tolist())), tuple(cheapest.tolist())),
            self.shape[1],
        )
        cells = np.full(size, np.inf), np.empty(size, np.int8), np.empty(size + 1, np.uint32)
        self._work = Work(*cells, new_heap(size))
        self._landmarks, self._touched = np.empty((size, 0)), 0

    def path(self, start: Cell, goal: Cell) -> np.ndarray:
        """The cheapest path's cells (T, 2), which are none if the costs leave no way."""
        cols = self.shape[1]
        first, last = start[0] * cols + start[1], goal[0] * cols + goal[1]
        if self._touched > 0 and self._touched > self._worth_a_landmark:
            self._add_landmark(first)
        path, touched = find_path(self.graph, self._landmarks, self._work, first, last)
        # No bound can spare the path's own neighbours.
        self._touched += max(0, touched - 3 * len(path))
        return path

    def distances(self, start: Cell) -> np.ndarray:
        """The cost of the cheapest path to each cell, (H, W); inf where there is none."""
        first = start[0] * self.shape[1] + start[1]
        return distances_from(self.graph, self._work, first).reshape(self.shape)

    @cached_property
    def _worth_a_landmark(self) -> float:
        return _PATIENCE * np.count_nonzero(self.graph.moves)

    def _add_landmark(self, origin: int) -> None:
        """At the cell furthest from those that there are; the first, furthest from ``origin``."""
        known, self._touched = self._landmarks, 0
        if known.shape[1] >= min(_LANDMARKS, _LANDMARK_BYTES // (8 * len(known))):
            self._worth_a_landmark = np.inf
            return
        if not known.shape[1]:
            self._nearest = distances_from(self.graph, self._work, origin)
        landmark = int(np.where(self._nearest < np.inf, self._nearest, 0).argmax())
        distance = distances_from(self.graph, self._work, landmark)
        self._nearest = np.minimum(self._nearest, distance) if known.shape[1] else distance
        # d(landmark, goal) − d(landmark, cell) ≤ d(cell, goal), also with the distances capped.
        capped = np.minimum(distance, distance[distance < np.inf].max())
        self._landmarks = np.column_stack([known, -capped])


@lru_cache(16)
def _facets(offsets: tuple[Cell, ...], cheapest: tuple[float, ...]) -> np.ndarray:
    """The bound of ``Graph.facets``, if each move cost everywhere the least that it costs anywhere.

    They are the corners of the set of vectors whose product with no move is above its cost.
    """
    least: dict[tuple[int, int], float] = {(-1, 0): 0.0, (0, -1): 0.0}  # No part is negative.
    for (rows, cols), cost in zip(np.abs(offsets).tolist(), cheapest, strict=True):
        least[rows, cols] = min(cost, least.get((rows, cols), cost))
    corners, slack = set(), 1e-12 * min(cheapest)
    for ((a, b), first), ((c, d), second) in itertools.combinations(least.items(), 2):
        if determinant := a * d - b * c:  # Cramer's rule, for where two limits meet.
            x, y = (first * d - second * b) / determinant, (second * a - first * c) / determinant
            if all(rows * x + cols * y <= cost + slack for (rows, cols), cost in least.items()):
                corners.add((x, y))
    # One that another beats in both parts never gives the largest product.
    best = [(x, y) for x, y in corners if sum(u >= x and v >= y for u, v in corners) == 1]
    return np.array(sorted(best))
