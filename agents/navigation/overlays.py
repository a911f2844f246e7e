"""What a user lays over a map: a keep-out mask, or costs."""

import os
import warnings
from typing import Any, NamedTuple

import numpy as np

from agents.storage.cost_maps import price_of, read_cost_map
from gridnav_env.maps import GridMap, as_map, read_map
from gridnav_env.maps.files import reading
from gridnav_env.maps.ros import is_ros, read_occupancy
from gridnav_env.maps.world import WorldFrame


class Overlay(NamedTuple):
    """Factors on the cost of cells, of which infinity blocks.

    Attributes:
        name: The argument that gave it.
        factors: (rows, cols).
        frame: Where they lie. Without one, they must have the shape of the map.
    """

    name: str
    factors: np.ndarray
    frame: WorldFrame | None

    def on(self, grid: GridMap) -> np.ndarray:
        """Its factors (H, W) on a map. As in Nav2, a cell takes the one at its centre."""
        shape = grid.walls.shape
        if self.frame is None or grid.frame is None:
            if self.factors.shape != shape:
                raise ValueError(
                    f"{self.name} has shape {self.factors.shape}, and the map {shape}; give it the "
                    "map's shape, or give both as ROS maps"
                )
            return self.factors
        under = zip(self.frame.cells_under(grid.frame, shape[1]), self.factors.shape, strict=True)
        # All that lies beyond an edge falls on a border of ones.
        indices = [part.clip(-1, side).astype(int) + 1 for part, side in under]
        if not np.pad(np.ones(self.factors.shape, bool), 1)[np.ix_(*map(np.unique, indices))].any():
            warnings.warn(
                f"{self.name} lies wholly outside the map; check its origin", stacklevel=4
            )
        return np.pad(self.factors, 1, constant_values=1)[np.ix_(*indices)]


def read_keepout(source: Any, grid: GridMap) -> Overlay:
    """A mask for a map. As in Nav2, its unknown cells keep no one out, and graded ones cost."""
    if is_ros(source):
        with reading(source) as path:
            found = read_occupancy(path)
        return Overlay("keepout", price_of(found.values), found.frame)
    is_file = isinstance(source, str | os.PathLike)
    mask = read_map(source, unknown="free") if is_file else as_map(source)
    return _overlay("keepout", np.where(mask.walls, np.inf, 1.0), mask.frame, grid)


def read_costs(source: Any, grid: GridMap) -> Overlay:
    """An array of factors for a map, or a file from ``save_costs``."""
    if isinstance(source, str | os.PathLike):
        return Overlay("costs", *read_cost_map(source))
    factors = np.asarray(source)
    if factors.ndim != 2 or factors.dtype.kind not in "iuf" or not (factors > 0).all():
        raise ValueError(
            "costs must be a file from save_costs, or a 2-D array of numbers above 0: 1 leaves a "
            "cell's cost as it is, and inf blocks it"
        )
    return _overlay("costs", factors.astype(float, order="C"), None, grid)


def _overlay(name: str, factors: np.ndarray, frame: WorldFrame | None, grid: GridMap) -> Overlay:
    """One with no frame takes the map's, so that it stays put when the map's origin moves."""
    return Overlay(
        name, factors, frame or (grid.frame if factors.shape == grid.walls.shape else None)
    )
