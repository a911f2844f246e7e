"""A robot's room among obstacles: where it may stand, how gladly, and the way back there."""

import itertools
from collections.abc import Iterable
from functools import cached_property, reduce

import numpy as np
from scipy import ndimage

from agents.costs.base import MoveCosts, clear_moves
from agents.navigation.field import CostField
from agents.navigation.legs import Rates, leg_gap
from gridnav_env.dynamics.motion import Motion
from gridnav_env.grid import Cell
from gridnav_env.maps.world import wall_gaps

_DEAREST_MARGIN = 10.0
"""What a step costs at the very edge of the radius, in steps elsewhere."""
_EDGE = 1e-9
"""In cells. A disc that is this near to a wall touches it."""


class Margins:
    """The cells where a disc may stand, and how gladly.

    Args:
        walls: (H, W) bool.
        radius: The disc's, in cells.
        clearance: A further margin, which costs more the deeper it is entered.
        keepout: Factors on costs (H, W). Where one is infinite, the whole disc keeps out.
        costs: The same, but an infinite one only keeps its centre out.

    Attributes:
        solid: The walls, and what ``keepout`` blocks.
        blocked: Those, and every cell where the disc would touch one or the map's edge.
        ground: What multiplies the cost of entering each cell; None for 1.
        reach: What the gap between the disc's centre and anything solid must exceed.
    """

    def __init__(
        self,
        walls: np.ndarray,
        radius: float = 0,
        clearance: float = 0,
        keepout: np.ndarray | None = None,
        costs: np.ndarray | None = None,
    ) -> None:
        self.walls, self.radius, self.keepout, self.costs = walls, radius, keepout, costs
        self.blocked = self.solid = walls if keepout is None else walls | np.isinf(keepout)
        self.reach = radius + _EDGE
        factors = [np.where(one < np.inf, one, 1) for one in (keepout, costs) if one is not None]
        factors = [one for one in factors if (one != 1).any()]
        if self.reach + clearance >= 0.5:
            gaps = wall_gaps(self.solid, radius + clearance)
            self.blocked = gaps <= self.reach
            if clearance:
                depth = ((radius + clearance - gaps) / clearance).clip(0, 1)
                # Even the margin's rim costs double, so that it is kept to where there is room.
                factors.append(np.where(depth > 0, 2 + (_DEAREST_MARGIN - 2) * depth, 1.0))
        if costs is not None:
            self.blocked = self.blocked | np.isinf(costs)
        self.ground: np.ndarray | None = reduce(np.multiply, factors) if factors else None

    def regions(self, corner_cutting: bool) -> np.ndarray:
        """A number (H, W) that cells share if the disc can go between them; 0 if blocked."""
        return ndimage.label(~self.blocked, np.ones((3, 3)) if corner_cutting else None)[0]

    def near(self, position: np.ndarray, distance: float) -> np.ndarray:
        """The cells (N, 2) to stand on within a distance of a (row, col), the nearest first."""
        low, high = (np.ceil(position + side).clip(0).astype(int) for side in (-distance, distance))
        cells = low + np.argwhere(~self.blocked[low[0] : high[0] + 1, low[1] : high[1] + 1])
        away = np.hypot(*(cells - position).T)
        return cells[away.argsort(kind="stable")[: np.count_nonzero(away <= distance + _EDGE)]]

    @cached_property
    def _gaps(self) -> list[np.ndarray]:
        """To the walls, and to any mask."""
        masks = [] if self.keepout is None else [np.isinf(self.keepout)]
        return [wall_gaps(one, self.radius) for one in (self.walls, *masks)]

    def way_out(
        self, start: Cell, position: np.ndarray, goals: Iterable[np.ndarray], motion: Motion
    ) -> tuple[np.ndarray, Rates] | None:
        """The shortest way from a blocked cell to one to stand on, that gets no nearer to anything.

        Args:
            start: The cell.
            position: The exact (row, col) in it.
            goals: Regions (H, W) to come out in, the best first. If the way to each is far longer
                than the shortest way out, it would squeeze through a gap, and that one is taken.
            motion: Compass moves.

        Returns:
            Its cells (T, 2), and what its legs must keep to; or None if there is no way out.
        """
        shut = self.walls.copy()
        for gaps in self._gaps:
            shut |= gaps < min(gaps[start] - _EDGE, self.reach)
        moves = clear_moves(shut, motion) * self.blocked  # It ends at the first free cell.
        field = CostField(MoveCosts.even(motion, moves))
        exits = np.where(self.blocked, np.inf, field.distances(start))
        if (shortest := exits.min()) == np.inf:
            return None
        for goal in itertools.chain(goals, [~self.blocked]):
            if (own := np.where(goal, exits, np.inf)).min() < np.inf:
                cells = field.path(start, divmod(int(own.argmin()), shut.shape[1]))
                # Within a mask there is room to go anywhere, so only the margins count.
                if np.count_nonzero(~self.solid[*cells[1:].T]) <= 2 * shortest:
                    break
        gap = min(leg_gap(self.walls, position, np.array(start, float), self.reach), self.radius)
        return cells, Rates.even(shut, self.walls, max(gap - _EDGE, 0.0))
