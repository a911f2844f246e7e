"""A robot's room among walls: what its radius blocks, and what its clearance makes dearer."""

import numpy as np

from gridnav_env.grid import Cell
from gridnav_env.maps.world import wall_gaps

_DEAREST_MARGIN = 10.0
"""What a step costs at the very edge of the radius, in steps elsewhere."""
_EDGE = 1e-9


class Margins:
    """The cells where a disc may stand, and how gladly.

    Args:
        walls: (H, W) bool.
        radius: The disc's, in cells.
        clearance: A further margin, which costs more the deeper it is entered.

    Attributes:
        blocked: The walls, and every cell where the disc would touch one or the map's edge.
        ground: What multiplies the cost of entering each cell; None for 1.
    """

    def __init__(self, walls: np.ndarray, radius: float, clearance: float) -> None:
        self.walls, self.blocked, self._radius = walls, walls, radius
        self.ground: np.ndarray | None = None
        if radius + clearance >= 0.5:
            self._gaps = wall_gaps(walls, radius + clearance)
            self.blocked = self._gaps <= radius + _EDGE
            if clearance:
                depth = ((radius + clearance - self._gaps) / clearance).clip(0, 1)
                # Even the margin's rim costs double, so that it is kept to where there is room.
                self.ground = np.where(depth > 0, 2 + (_DEAREST_MARGIN - 2) * depth, 1.0)

    def with_way_out(self, start: Cell) -> tuple[np.ndarray, np.ndarray]:
        """``blocked`` and ``ground`` for a disc too near a wall, which must get no nearer."""
        reach = int(2 * self._radius) + 2
        near = tuple(slice(max(0, at - reach), at + reach + 1) for at in start)
        passable = np.zeros_like(self.blocked)
        passable[near] = self.blocked[near] & (self._gaps[near] >= self._gaps[start] - _EDGE)
        ground = np.ones(passable.shape) if self.ground is None else self.ground.copy()
        ground[passable] = 100 * _DEAREST_MARGIN * (1 + self._radius - self._gaps[passable])
        return self.blocked & ~passable, ground
