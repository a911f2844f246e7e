"""Drawing terrain on a map: patches of dear ground, and pits."""

import math

import numpy as np

from gridnav_env.grid import OFFSETS, TERRAIN, WALLS
from gridnav_env.jit import inline, kernel
from gridnav_env.layouts import stamp
from gridnav_env.randomness import Record, below, uniform

_CELLS_A_PIT = 16
"""A pit is tried for every so many cells, and then until there is one of each kind."""


@kernel
def draw_terrain(
    planes: np.ndarray, rng: Record, pits: int, start: np.ndarray, goal: np.ndarray
) -> None:
    """Covers about 40% of the floor with round patches, shared among the kinds of dear ground.

    ``pits`` has a bit for each kind that is a pit. Those get single cells, other than a given start
    or goal.
    """
    (_, rows, cols), kinds = planes.shape, range(len(planes) - TERRAIN)
    grounds = [kind for kind in kinds if not pits >> kind & 1]
    holes = [kind for kind in kinds if pits >> kind & 1]
    cover, radius = np.full((rows, cols), -1, np.int8), max(1.0, math.sqrt(min(rows, cols)) / 2)
    if grounds:
        first = below(rng, len(grounds))
        for patch in range(max(len(grounds), int(0.55 * rows * cols / (math.pi * radius**2)))):
            row, col, size = below(rng, rows), below(rng, cols), radius * (0.5 + uniform(rng))
            stamp(cover, row, col, size, grounds[(first + patch) % len(grounds)])
    if holes:
        shut, dug = planes[WALLS].copy(), 0
        for tried in range(rows * cols):
            if tried >= rows * cols // _CELLS_A_PIT and dug >= len(holes):
                break
            cell = below(rng, rows), below(rng, cols)
            is_end = cell == (start[0], start[1]) or cell == (goal[0], goal[1])
            if not (is_end or shut[cell]) and _has_a_way_round(shut, cell[0], cell[1]):
                shut[cell], cover[cell], dug = 1, holes[dug % len(holes)], dug + 1
    for kind, row, col in np.ndindex(len(kinds), rows, cols):
        planes[TERRAIN + kind, row, col] = (cover[row, col] == kind) > planes[WALLS, row, col]


@inline
def _has_a_way_round(shut: np.ndarray, row: int, col: int) -> bool:
    """Whether a cell's open neighbours form one run, so that shutting it parts none of them."""
    runs = 0
    for way in range(8):
        runs += _is_open(shut, row, col, way) and not _is_open(shut, row, col, (way + 1) & 7)
    return runs <= 1


@inline
def _is_open(shut: np.ndarray, row: int, col: int, way: int) -> bool:
    row, col = row + OFFSETS[way, 0], col + OFFSETS[way, 1]
    return 0 <= row < shut.shape[0] and 0 <= col < shut.shape[1] and not shut[row, col]
