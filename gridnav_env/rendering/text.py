"""Scenes as text."""

import numpy as np

from gridnav_env.grid import GOAL, TERRAIN, WALLS
from gridnav_env.scene import Scene

_ARROWS = {(-1, 0): "^", (0, 1): ">", (1, 0): "v", (0, -1): "<"}
_MOVERS = np.array(list("nesw"))


def draw_text(scene: Scene) -> str:
    """# wall, . floor, digits terrain, * route, S start, G goal, A agent, X crash, ? unseen.

    A pit is O, and a mover n, e, s or w, by its heading. An agent with one is ^, >, v or <.
    """
    cells = np.where(scene.planes[WALLS], "#", ".")
    for kind, plane in enumerate(scene.planes[TERRAIN:], start=1):
        cells[plane != 0] = str(kind)
    if scene.pits is not None:
        cells[scene.pits] = "O"
    if scene.seen is not None:
        cells[scene.seen == 0] = "?"
    cells[tuple(np.transpose(scene.route))] = "*"
    cells[scene.route[0]] = "S"
    cells[scene.planes[GOAL] != 0] = "G"
    cells[*scene.movers.T[1:]] = _MOVERS[scene.movers[:, 0]]
    cells[scene.route[-1]] = "X" if scene.crashed else _ARROWS.get(scene.heading, "A")
    return "".join("".join(row) + "\n" for row in cells)
