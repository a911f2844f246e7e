"""The grid's geometry: where moves lead, and what an observation's planes hold."""

import numpy as np

Cell = tuple[int, int]

WALLS, GOAL, AGENT, TERRAIN = range(4)
"""An observation's planes. One terrain plane follows for each extra kind of ground."""

COMPASS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
OFFSETS = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])
LENGTHS = np.hypot(OFFSETS[:, 0], OFFSETS[:, 1])


def offsets(moves: int) -> np.ndarray:
    """The (row, col) step of each action, shape (A, 2)."""
    return OFFSETS[:: 8 // moves]


def locate(planes: np.ndarray) -> np.ndarray:
    """The marked (row, col) of each one-hot plane: (..., H, W) to (..., 2)."""
    flat = planes.reshape(*planes.shape[:-2], -1).argmax(-1)
    return np.stack(np.divmod(flat, planes.shape[-1]), axis=-1)


def compose(walls: np.ndarray, starts: np.ndarray, goals: np.ndarray, depth: int = 3) -> np.ndarray:
    """Builds observations (B, depth, H, W) from walls (H, W) or (B, H, W), and cells (B, 2)."""
    planes = np.zeros((len(goals), depth, *walls.shape[-2:]), np.int8)
    batch = np.arange(len(goals))
    planes[:, WALLS] = walls
    planes[batch, GOAL, goals[:, 0], goals[:, 1]] = 1
    planes[batch, AGENT, starts[:, 0], starts[:, 1]] = 1
    return planes
