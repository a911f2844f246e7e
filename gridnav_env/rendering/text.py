"""Scenes as text."""

import numpy as np

from gridnav_env.grid import GOAL, TERRAIN, WALLS
from gridnav_env.simulator import Scene


def draw_text(scene: Scene) -> str:
    """# wall, . floor, digits terrain, * route, S start, G goal, A agent, X crash."""
    cells = np.where(scene.planes[WALLS], "#", ".")
    for kind, plane in enumerate(scene.planes[TERRAIN:], start=1):
        cells[plane != 0] = str(kind)
    cells[tuple(np.transpose(scene.route))] = "*"
    cells[scene.route[0]] = "S"
    cells[scene.planes[GOAL] != 0] = "G"
    cells[scene.route[-1]] = "X" if scene.crashed else "A"
    return "".join("".join(row) + "\n" for row in cells)
