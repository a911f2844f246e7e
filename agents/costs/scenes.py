"""A place in cells, and the stretches of its routes that each step of learning looks at."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from agents.costs.base import clear_moves
from agents.costs.pictures import CELLS_A_SIDE, PictureCosts
from agents.costs.places import Place, evenly
from agents.costs.route_loss import Routes, route_loss
from agents.costs.tilings import MOST_CELLS, Tiling
from gridnav_env.dynamics.motion import SIXTEEN
from gridnav_env.maps.pictures import is_drawing

_CELLS_A_PASSAGE, _CELLS_A_STRETCH = 8, 64
_CORRIDOR, _STRAYED, _FARTHEST = 1.0, 6.0, 24
"""In cells from a route: what counts as on it, where the margin is full, and the search's end."""
_DETOUR = 4
"""A stretch of more than this many times the distance between its ends is on its way back."""
POINTS_A_CELL = 2
LONGEST = 192 * POINTS_A_CELL
"""How far a stretch may reach either way, in points."""

Window = tuple[slice, slice]


def cell_for(place: Place) -> float:
    """A cell's side in pixels: a share of the picture's, or less where passages are narrow."""
    walls = place.grid.walls
    cell = max(walls.shape) / CELLS_A_SIDE
    tracks = [evenly(route, cell) for route in place.routes]
    points = np.concatenate([one[:-1] for one in tracks])
    ahead = np.concatenate([np.diff(one, axis=0) for one in tracks])
    # A ray to each side of each point finds the passage's width.
    sideways = ahead[:, ::-1] * (1, -1) / np.hypot(*ahead.T).clip(1e-9)[:, None]
    steps, widths = np.arange(math.ceil(_CELLS_A_PASSAGE * cell)), 0
    every = slice(None, None, 1 + len(points) // 1000)
    for side in (sideways, -sideways):
        rays = points[every].T[..., None] + side[every].T[..., None] * steps
        hit = ndimage.map_coordinates(walls, rays, order=0)
        widths += np.count_nonzero(~np.logical_or.accumulate(hit, axis=1), axis=1)
    cell = min(cell, float(np.median(widths)) / _CELLS_A_PASSAGE)
    return max(1.0, cell, math.sqrt(walls.size / MOST_CELLS))


def thinned(route: np.ndarray, spacing: float) -> np.ndarray:
    """Without the points that are near the last one kept, such as the jitter of a robot at rest."""
    kept = route[:1].tolist()
    for point in route.tolist():
        if math.dist(point, kept[-1]) >= spacing:
            kept.append(point)
    return np.array([*kept, route[-1]])


def is_one_way(stretch: np.ndarray, spacing: float) -> bool:
    """Whether evenly spaced points could be a way from the first to the last, and are no loop."""
    return (len(stretch) - 1) * spacing <= _DETOUR * math.dist(stretch[0], stretch[-1])


def _reach(stretch: np.ndarray) -> int:
    """How far from a stretch its rivals are sought, in cells."""
    return max(_FARTHEST, len(stretch) // POINTS_A_CELL // 3)


class Sample(NamedTuple):
    """Stretches of routes, in the cells of a window on their scene. ``open`` is (rows, cols, A)."""

    window: Window
    stretches: list[np.ndarray]
    open: np.ndarray

    def _straying(self, stretch: np.ndarray) -> np.ndarray:
        off = np.ones(self.open.shape[:2], bool)
        off[*stretch.T] = False
        distance = ndimage.distance_transform_edt(off)
        straying = ((distance - _CORRIDOR) / (_STRAYED - _CORRIDOR)).clip(0, 1)
        return np.where(distance <= _reach(stretch), straying, math.inf)

    def loss(self, log_factors: Tensor, margin: float) -> Tensor:
        """``route_loss``, for the log factors (1, A, rows, cols) of the window."""
        starts, goals = (np.array([one[end] for one in self.stretches]) for end in (0, -1))
        straying = np.array([self._straying(one) for one in self.stretches])
        routes = Routes(
            np.zeros(len(starts), int), np.pad(starts, ((0, 0), (1, 0))), goals, straying
        )
        is_open = torch.from_numpy(self.open)[None, :, :, None]
        costs = torch.where(is_open, PictureCosts.costs_of(log_factors), math.inf)
        return route_loss(costs, SIXTEEN, routes, margin)


class Scene:
    """A place in cells.

    Attributes:
        is_drawn: Whether it is a map or a line drawing, and no photo.
        look: Each cell's mean colour, (rows, cols, 3).
        planes: As the net takes them.
        points: Along all its routes, evenly and one route after another, in cells. (N, 2).
    """

    def __init__(self, place: Place, cell: float) -> None:
        assert place.grid.colours is not None
        self.is_drawn = is_drawing(place.grid.colours)
        self.look = Tiling(cell).means(place.grid.colours).round()
        walls = Tiling(cell).means(place.grid.walls[..., None])
        self.planes = PictureCosts.encode(walls, self.look)
        routes = [evenly(thinned(one, cell), cell / POINTS_A_CELL) for one in place.routes]
        self.points = (np.concatenate(routes) + 0.5) / cell
        self._route = np.repeat(np.arange(len(routes)), list(map(len, routes)))
        self._shape = np.array(self.planes.shape[2:])
        self._cells = self.points.astype(int).clip(0, self._shape - 1)
        # A cell with any wall in it blocks, so that thin walls hold, unless a route shows a way.
        blocked = walls[..., 0] > 0
        walked = np.zeros_like(blocked)
        walked[*self._cells.T] = True
        partly_free = walls[..., 0] < 1
        blocked &= ~(walked | (ndimage.binary_dilation(walked) & partly_free))
        self._moves = clear_moves(blocked, SIXTEEN)

    def passes(self) -> np.ndarray:
        """About how many routes go through each cell, (rows, cols)."""
        counts = np.zeros(self._shape, np.float32)
        np.add.at(counts, tuple(self._cells.T), 1 / POINTS_A_CELL)
        return counts

    @property
    def windows(self) -> int:
        """About how many windows it takes to cover its routes."""
        return len(np.unique((self._cells - self._cells.min(axis=0)) // CELLS_A_SIDE, axis=0))

    def sample(self, rng: np.random.Generator, most: int) -> Sample:
        """Stretches near a random point, so that no map or log makes a step take longer."""
        centre = self._cells[rng.integers(len(self._cells))]
        low = (centre - CELLS_A_SIDE // 2).clip(0, (self._shape - CELLS_A_SIDE).clip(0))
        inside = ((self._cells >= low) & (self._cells < low + CELLS_A_SIDE)).all(axis=1)
        # Each run of points that stay in the window and on one route has a number of its own.
        runs = self._route + np.cumsum(~inside) + np.cumsum(np.append(False, ~inside[:-1]))
        among = np.flatnonzero(inside)
        count = min(most, 2 + len(among) // (_CELLS_A_STRETCH * POINTS_A_CELL))
        anchors = among[((np.arange(count) + rng.random()) * len(among) / count).astype(int)]
        stretches = [self._stretch(at, runs, rng) for at in anchors]
        cells, reach = np.concatenate(stretches), max(map(_reach, stretches))
        high = np.minimum(cells.max(axis=0) + reach + 1, low + CELLS_A_SIDE)
        low = np.maximum(cells.min(axis=0) - reach, low)
        window = slice(low[0], high[0]), slice(low[1], high[1])
        is_open = self._moves[window][..., None] >> np.arange(SIXTEEN.actions) & 1 != 0
        return Sample(window, [one - low for one in stretches], is_open)

    def _stretch(self, at: int, runs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The cells of a random stretch around a point. A short route often comes whole."""
        first, end = np.searchsorted(runs, (runs[at], runs[at] + 1))
        back, ahead = np.minimum(rng.integers(LONGEST, size=2), (at - first, end - 1 - at))
        while not is_one_way(self.points[at - back : at + ahead + 1], 1 / POINTS_A_CELL):
            back, ahead = back * 3 // 4, ahead * 3 // 4
        return self._cells[at - back : at + ahead + 1]
