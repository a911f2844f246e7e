"""Map generators.

A layout is a function ``draw(walls, rng, density)`` that numba can compile. It is handed an empty
room with its border, (H, W) int8, and sets cells to 1. Its only source of chance is ``rng``.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from gridnav_env.grid import OFFSETS, TERRAIN, WALLS
from gridnav_env.jit import Kernel, inline, kernel
from gridnav_env.randomness import Record, below, uniform


@inline
def _stamp(plane: np.ndarray, row: int, col: int, radius: float, value: int) -> None:
    """Fills a disc."""
    reach = int(radius)
    for r in range(max(0, row - reach), min(plane.shape[0], row + reach + 1)):
        for c in range(max(0, col - reach), min(plane.shape[1], col + reach + 1)):
            inside = (r - row) ** 2 + (c - col) ** 2 <= radius * radius
            plane[r, c] = value if inside else plane[r, c]


@register_jitable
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
            _stamp(walls, row, col, (reach + 0.4) * math.sqrt(shape / 0.6), 1)
        else:
            height, width = 1 + below(rng, 2 * reach), 1 + below(rng, 2 * reach)
            top, left = row - height // 2, col - width // 2
            for r in range(max(0, top), min(rows, top + height)):
                for c in range(max(0, left), min(cols, left + width)):
                    walls[r, c] = 1


@register_jitable
def scatter(walls: np.ndarray, rng: Record, density: float) -> None:
    """Single cells, each a wall with chance 0.4 × density. Beyond 0.4 the floor falls apart."""
    for row in range(1, walls.shape[0] - 1):
        for col in range(1, walls.shape[1] - 1):
            walls[row, col] = uniform(rng) < 0.4 * density


@register_jitable
def maze(walls: np.ndarray, rng: Record, density: float) -> None:
    """A depth-first maze with one route between any two cells. Density is the share of it kept."""
    rows, cols = walls.shape
    junction_rows, junction_cols = _junctions(rows, rng), _junctions(cols, rng)
    high, wide = len(junction_rows), len(junction_cols)
    # A ring of junctions that count as visited saves the checks of bounds.
    unvisited = np.zeros((high + 2, wide + 2), np.bool_)
    unvisited[1:-1, 1:-1] = True
    trail, options = np.empty((high * wide, 2), np.int64), np.empty(4, np.int64)
    trail[0, 0], trail[0, 1], depth = below(rng, high), below(rng, wide), 0
    walls[:] = 1
    walls[junction_rows[trail[0, 0]], junction_cols[trail[0, 1]]] = 0
    while depth >= 0:
        row, col, count = trail[depth, 0], trail[depth, 1], 0
        unvisited[row + 1, col + 1] = False
        for direction in range(0, 8, 2):
            options[count] = direction
            count += unvisited[row + 1 + OFFSETS[direction, 0], col + 1 + OFFSETS[direction, 1]]
        depth += 1 if count else -1
        if count:
            step = OFFSETS[options[below(rng, count)]]
            down, right = step[0], step[1]
            trail[depth, 0], trail[depth, 1] = row + down, col + right
            r, c = junction_rows[row], junction_cols[col]
            while r != junction_rows[row + down] or c != junction_cols[col + right]:
                r, c = r + down, c + right
                walls[r, c] = 0
    if density < 1:
        for r in range(1, rows - 1):
            for c in range(1, cols - 1):
                walls[r, c] &= uniform(rng) < density


@kernel
def _junctions(side: int, rng: Record) -> np.ndarray:
    """Every second line. An even side has one to spare, which thickens a wall."""
    lines = np.arange(1, side - 1, 2)
    if side % 2 == 0 and len(lines) > 1:
        for index in range(1 + below(rng, len(lines) - 1), len(lines)):
            lines[index] += 1
    return lines


@register_jitable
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


@register_jitable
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
    """A generator and its default density."""

    draw: Kernel
    density: float


LAYOUTS = {
    "obstacles": Layout(obstacles, 0.5),
    "scatter": Layout(scatter, 0.5),
    "maze": Layout(maze, 1.0),
    "rooms": Layout(rooms, 0.5),
    "mixed": Layout(mixed, 0.5),
}


@kernel
def draw_terrain(planes: np.ndarray, rng: Record) -> None:
    """Covers about 40% of the floor with round patches, shared among the kinds of terrain."""
    _, rows, cols = planes.shape
    kinds = len(planes) - TERRAIN
    radius = max(1.0, math.sqrt(min(rows, cols)) / 2)
    cover = np.zeros((rows, cols), np.int8)
    first = below(rng, kinds)
    for patch in range(max(kinds, int(0.55 * rows * cols / (math.pi * radius**2)))):
        row, col, size = below(rng, rows), below(rng, cols), radius * (0.5 + uniform(rng))
        _stamp(cover, row, col, size, 1 + (first + patch) % kinds)
    for kind, row, col in np.ndindex(kinds, rows, cols):
        planes[TERRAIN + kind, row, col] = (cover[row, col] == kind + 1) > planes[WALLS, row, col]
