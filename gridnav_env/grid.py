"""The grid's geometry, and what the planes of a map and of an observation hold.

A map is what stays put during an episode: walls, goal, then a plane for each extra kind of ground.
An observation has the agent's plane third. After the map's it has four for any movers, one for the
unseen cells if there is fog, and then one for each pose if there are several.
"""

import numpy as np

Cell = tuple[int, int]

WALLS, GOAL = 0, 1
AGENT = 2
"""In an observation."""
TERRAIN = 2
"""The first plane of terrain in a map."""
MOVER_PLANES = 4
"""One for each heading: N, E, S and W."""
PIT = "pit"
"""In ``terrain``, in place of a cost."""

COMPASS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
OFFSETS = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])
LENGTHS = np.hypot(OFFSETS[:, 0], OFFSETS[:, 1])
HEADINGS = OFFSETS[::2].copy()

NO_MOVERS = np.zeros((0, 3), np.int16)
NOW, AT_START = 0, 1
"""An episode's movers, (2, M, 3), are kept as they are and as they began."""


def locate(planes: np.ndarray) -> np.ndarray:
    """The marked (row, col) of each one-hot plane: (..., H, W) to (..., 2)."""
    flat = planes.reshape(*planes.shape[:-2], -1).argmax(-1)
    return np.stack(np.divmod(flat, planes.shape[-1]), axis=-1)


def compose(walls: np.ndarray, goals: np.ndarray, terrains: int = 0) -> np.ndarray:
    """Builds maps (B, 2 + terrains, H, W) from walls (H, W) or (B, H, W), and goals (B, 2)."""
    maps = np.zeros((len(goals), TERRAIN + terrains, *walls.shape[-2:]), np.int8)
    maps[:, WALLS] = walls
    maps[np.arange(len(goals)), GOAL, goals[:, 0], goals[:, 1]] = 1
    return maps
