"""Map generators.

A layout is a function ``draw(walls, rng, density)`` that numba can compile. It is handed an empty
room with its border, (H, W) int8, and sets cells to 1. Its only source of chance is ``rng``.
"""

import math
from typing import NamedTuple

import numpy as np

from gridnav_env.grid import OFFSETS
from gridnav_env.jit import Kernel, fill, helper, inline
from gridnav_env.randomness import Record, below, uniform

_OPEN = [[way for way in range(4) if ways >> way & 1] or [0] for ways in range(16)]
_WAYS = np.array([np.repeat(ways, 12 // len(ways)) for ways in _OPEN], np.uint8)
"""For each set of the ways N, E, S and W, as bits, twelve lots shared evenly among those ways. So a
lot can be drawn before it is known how many there are."""


@inline
def stamp(plane: np.ndarray, row: int, col: int, radius: float, value: int) -> None:
    """Fills a disc."""
    reach = int(radius)
    if reach == 0:  # Most are, on small maps, and loops of uncertain length are slow.
        plane[row, col] = value
        return
    for r in range(max(0, row - reach), min(plane.shape[0], row + reach + 1)):
        for c in range(max(0, col - reach), min(plane.shape[1], col + reach + 1)):
            inside = (r - row) ** 2 + (c - col) ** 2 <= radius * radius
            cell = np.uint32(r), np.uint32(c)
            plane[cell] = value if inside else plane[cell]


@helper
def obstacles(walls: np.ndarray, rng: Record, density: float) -> None:
    """Discs and boxes, as in the VIN paper. Their number is uniform, up to a most.

    The most is proportional to the density. At 0.5, the share of walls and the lengths of paths
    match the paper's test files. Obstacles grow with the map, as they do there.
    """
    rows, cols = walls.shape
    side = min(rows, cols)
    reach = min((side + 2) // 12, 2) if side < 64 else int(math.sqrt(side) / 2)
    area = 1.0 + reach * (0.2 + 1.6 * reach)
    cover = 0.42 if reach == 0 else 0.96
    most = density * cover * (rows - 2) * (cols - 2) / area
    for _ in range(1 + int(uniform(rng) * most)):
        row, col = 1 + below(rng, rows - 2), 1 + below(rng, cols - 2)
        shape = uniform(rng)
        if shape < 0.6:
            stamp(walls, row, col, (reach + 0.4) * math.sqrt(shape / 0.6), 1)
        else:
            height, width = 1 + below(rng, 2 * reach), 1 + below(rng, 2 * reach)
            top, left = row - height // 2, col - width // 2
            # Every box takes the same steps, so that no branch is mispredicted.
            for down in range(max(1, 2 * reach)):
                r = np.uint32(min(max(top + min(down, height - 1), 0), rows - 1))
                for right in range(max(1, 2 * reach)):
                    walls[r, np.uint32(min(max(left + min(right, width - 1), 0), cols - 1))] = 1


@helper
def scatter(walls: np.ndarray, rng: Record, density: float) -> None:
    """Single cells, each a wall with chance 0.4 × density. Beyond 0.4 the floor falls apart."""
    for row in range(1, walls.shape[0] - 1):
        for col in range(1, walls.shape[1] - 1):
            walls[row, col] = uniform(rng) < 0.4 * density


@helper
def maze(walls: np.ndarray, rng: Record, density: float) -> None:
    """A depth-first maze with one route between any two cells. Density is the share of it kept."""
    fill(walls, 1)
    _carve_maze(walls, rng)
    rows, cols = walls.shape
    if density < 1:
        for r in range(1, rows - 1):
            for c in range(1, cols - 1):
                walls[r, c] &= uniform(rng) < density


@helper
def _carve_maze(walls: np.ndarray, rng: Record) -> None:
    """Junctions lie on every second line. They are numbered, with a ring round them."""
    rows, cols = walls.shape
    high, wide = (rows - 1) // 2, (cols - 1) // 2
    thick_row, thick_col, span = _thick_line(rows, rng), _thick_line(cols, rng), wide + 2
    # The ring counts as visited, which saves the checks of bounds.
    unvisited, places, trail = np.zeros((3, (high + 2) * span), np.uint32)
    for row in range(high):
        for col in range(wide):
            junction = np.uint32((row + 1) * span + col + 1)
            top, left = 2 * row + 1 + (row >= thick_row), 2 * col + 1 + (col >= thick_col)
            unvisited[junction], places[junction], walls[top, left] = 1, top * cols + left, 0
    here = np.uint32((below(rng, high) + 1) * span + below(rng, wide) + 1)
    neighbours, cells, depth = (-span, 1, span, -1), walls.reshape(-1), 0
    for _ in range(high * wide - 1):
        unvisited[here] = 0
        while True:
            ways = np.uint32(0)
            for way in range(4):
                ways = np.uint32(ways | unvisited[np.uint32(here + neighbours[way])] << way)
            if ways:
                break
            depth -= 1
            here = trail[np.uint32(depth)]
        way = 2 * _WAYS[ways, np.uint32(below(rng, 12))]  # The compass has eight.
        down, right = OFFSETS[way, 0], OFFSETS[way, 1]
        there, step = np.uint32(here + down * span + right), down * cols + right
        # One cell parts two junctions, or two cells where the wall is thick.
        cells[np.uint32(places[here] + step)] = cells[np.uint32(places[there] - step)] = 0
        trail[np.uint32(depth)], depth, here = here, depth + 1, there


@inline
def _thick_line(side: int, rng: Record) -> int:
    """An even side has a line to spare, which thickens the wall before one line of junctions."""
    junctions = (side - 1) // 2
    return 1 + below(rng, junctions - 1) if side % 2 == 0 and junctions > 1 else junctions


@helper
def rooms(walls: np.ndarray, rng: Record, density: float) -> None:
    """Rooms joined by doors. Walls divide the floor until no side is longer than 3 / density."""
    pending = [(1, 1, walls.shape[0] - 1, walls.shape[1] - 1)]
    while pending:
        top, left, bottom, right = pending.pop()
        height, width = bottom - top, right - left
        if max(height, width) * density <= 3:
            continue
        # Walls stand on even lines and doors on odd ones, so no later wall blocks a door.
        if height > width or (height == width and below(rng, 2)):
            row = top + _dividing_line(height, rng)
            _build_wall(walls[row, left:right], rng)
            pending.append((top, left, row, right))
            pending.append((row + 1, left, bottom, right))
        else:
            col = left + _dividing_line(width, rng)
            _build_wall(walls[top:bottom, col], rng)
            pending.append((top, left, bottom, col))
            pending.append((top, col + 1, bottom, right))


@inline
def _dividing_line(side: int, rng: Record) -> int:
    """Leaves three cells on both sides where it can, so that rooms are not mere corridors."""
    margin = 3 if side >= 7 else 1
    return margin + 2 * below(rng, (side + 1 - 2 * margin) // 2)


@inline
def _build_wall(line: np.ndarray, rng: Record) -> None:
    line[:] = 1
    for _ in range(1 + len(line) // 10):
        line[2 * below(rng, (len(line) + 1) // 2)] = 0


@helper
def mixed(walls: np.ndarray, rng: Record, density: float) -> None:
    """One of the other four, by lot. Mazes take twice the density, so 0.5 gives every default."""
    lot = below(rng, 4)
    if lot == 0:
        obstacles(walls, rng, density)
    elif lot == 1:
        scatter(walls, rng, density)
    elif lot == 2:
        maze(walls, rng, min(1.0, 2 * density))
    else:
        rooms(walls, rng, density)


class Layout(NamedTuple):
    """A generator, its default density, and any at which its floor is always in one piece."""

    draw: Kernel
    density: float
    connected_at: tuple[float, ...] = ()


LAYOUTS = {
    "obstacles": Layout(obstacles, 0.5),
    "scatter": Layout(scatter, 0.5),
    "maze": Layout(maze, 1.0, connected_at=(1.0,)),
    "rooms": Layout(rooms, 0.5),
    "mixed": Layout(mixed, 0.5),
}
