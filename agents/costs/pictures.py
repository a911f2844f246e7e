"""Costs that are read off a picture."""

import functools
import hashlib
import itertools
import math
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from agents.costs.base import MoveCosts, clear_moves
from agents.costs.tilings import MOST_CELLS, Tiling, View, likeness, overlap
from agents.planners.context import ContextNet
from gridnav_env import checks
from gridnav_env.dynamics.motion import SIXTEEN
from gridnav_env.maps import GridMap
from gridnav_env.maps.pictures import is_drawing, read_picture

CELLS_A_SIDE = 128
_DILATIONS = 1, 1, 2, 1
_BOUND = 4.5
"""Of a log factor."""
_TURN = 2.5
"""The blur over directions, in sixteenths of a turn."""
_EMPHASIS = 2.0
"""How many more times a memory counts once its directions are averaged, which dilutes it."""
_ALIKE = 0.8
"""The ``likeness`` from which a picture shows a remembered place."""
_FAINT = 32
"""A smaller change in a remembered cell's colour, out of 255, is not the place's own."""
_SHARED = 0.5
"""How much of the smaller of the two must be in both."""


class PictureCosts(nn.Module):
    """What ``learn_costs`` learns: a net on any picture, and a memory of each that it learned from.

    Args:
        cell: The side, in pixels, of the cells that have a cost, on a drawing that is new to it.
        places: For each picture remembered: its ``digest``, and its rows and columns of cells.
        drawn_walls: Whether what is dark or grey in a line drawing is a wall.
        views: For each of the places, a ``View``. Without these, which early files lack, a picture
            is known only by its digest, and all pictures have the same ``cell``.
    """

    def __init__(
        self,
        cell: int = 1,
        places: list[list[Any]] | None = None,
        drawn_walls: bool = False,
        views: list[Any] | None = None,
    ) -> None:
        super().__init__()
        self.cell = checks.whole("cell", cell, 1, checks.MAX_SIDE)
        self.drawn_walls = bool(drawn_walls)
        self.places: list[Any] = [
            [str(digest), int(rows), int(cols)] for digest, rows, cols in places or ()
        ]
        self.views = [View.checked(*view) for view in views or ()]
        shapes = [(rows, cols) for _, rows, cols in self.places]
        checks.whole("the places' cells", sum(abs(math.prod(one)) for one in shapes), 0, 2**23)
        self.net = ContextNet(4, SIXTEEN, _DILATIONS)
        # Half precision halves the file, and is plenty for a log cost.
        self.memories = _blank([(SIXTEEN.actions, *shape) for shape in shapes], torch.half)
        self.looks = _blank([(*shape, 3) for shape in shapes[: len(self.views)]], torch.uint8)

    @property
    def blueprint(self) -> dict[str, Any]:
        """The arguments that build it again, as plain data."""
        return {name: getattr(self, name) for name in ("cell", "places", "drawn_walls", "views")}

    def read_map(self, source: Any) -> GridMap:
        """A user's map or photo, with its colours."""
        return read_picture(source, self.drawn_walls)

    @staticmethod
    def digest(grid: GridMap) -> str:
        """What only the very same pixels share."""
        assert grid.colours is not None
        content = repr(grid.colours.shape).encode() + grid.colours.tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    @staticmethod
    def encode(walls: np.ndarray, look: np.ndarray) -> Tensor:
        """Planes (1, 4, rows, cols), from each cell's share of wall and its mean colour."""
        planes = np.dstack([walls, 4 * (look / 255 - 0.5)])
        return torch.from_numpy(planes).permute(2, 0, 1)[None]

    def general(self, planes: Tensor, is_drawn: bool, turns: int = 0) -> Tensor:
        """The net's log factors (1, A, rows, cols), as from ``ContextNet``.

        On a drawing they are blurred over the directions. Its lanes can be one cell wide, so slants
        across them are never tried while it learns; but a route on pixels could take them.
        """
        log_factors = self.net(planes, turns)
        if not (is_drawn and self.views):
            return log_factors
        blur = ndimage.gaussian_filter1d(np.eye(SIXTEEN.actions), _TURN, mode="wrap")
        return torch.einsum("ij,bjhw->bihw", log_factors.new_tensor(blur), log_factors)

    @staticmethod
    def costs_of(log_factors: Tensor) -> Tensor:
        """From log factors (B, A, rows, cols) to the moves' costs, (B, rows, cols, 1, A)."""
        factors = (_BOUND * (log_factors / _BOUND).tanh()).exp().permute(0, 2, 3, 1)
        return (factors * factors.new_tensor(SIXTEEN.length))[..., None, :]

    @torch.no_grad()
    def move_costs(self, planes: np.ndarray, grid: GridMap) -> MoveCosts:
        """Pixel by pixel, so that a wall blocks however thin it is, and a door stays open."""
        assert grid.colours is not None
        place, tiling = self._recognise(grid)
        walls, look = tiling.means(grid.walls[..., None]), tiling.means(grid.colours)
        memory, name = torch.zeros(SIXTEEN.actions, *look.shape[:2]), None
        if place is not None:
            own, remembered = overlap(tiling, grid.walls.shape, self.places[place][1:])
            memory[:, *own] = self.memories[place][:, *remembered]
            name = self.views[place].name if self.views else f"picture {place}"
            if self.views:  # Saving a photo again should not tip the balance between two routes.
                known = self.looks[place].numpy(force=True)[remembered]
                look[own] = np.where(np.abs(look[own] - known) < _FAINT, known, look[own])
        log_factors = (
            self.general(self.encode(walls, look), is_drawing(grid.colours)).cpu() + memory
        )
        # Learning kept out of cells with some wall in them. Their free pixels must be no bargain.
        walled = torch.from_numpy(walls[..., 0] > 0)
        beside = max_pool2d(log_factors.masked_fill(walled, -math.inf), 3, 1, padding=1)
        log_factors = torch.where(walled, log_factors.maximum(beside), log_factors)
        costs = _without_tacking(self.costs_of(log_factors).flatten(0, 3).double().numpy())
        rows, cols = (cells - cells[0] for cells in tiling.cells_of(grid.walls.shape))
        kinds = rows[:, None] * np.int32(log_factors.shape[3]) + cols
        moves = clear_moves(planes[0] != 0, SIXTEEN)
        emphasis = (_EMPHASIS * memory.mean(dim=0)).exp().flatten().numpy()
        return MoveCosts(SIXTEEN, costs, kinds, moves, name, emphasis)

    def _recognise(self, grid: GridMap) -> tuple[int | None, Tiling]:
        """The place that a picture is most like, if it is like any, and the cells to lay on it."""
        assert grid.colours is not None
        if not self.views:
            digests, digest = [known for known, *_ in self.places], self.digest(grid)
            return digests.index(digest) if digest in digests else None, Tiling(self.cell)
        look_of = functools.cache(lambda tiling: tiling.means(grid.colours))
        found = []
        for place, (view, known) in enumerate(zip(self.views, self.looks, strict=True)):
            for tiling in view.tilings_on(grid):
                own, remembered = overlap(tiling, grid.walls.shape, known.shape)
                look, shared = look_of(tiling), known.numpy(force=True)[remembered]
                if shared.size >= _SHARED * min(look.size, known.numel()):
                    found.append((likeness(look[own], shared), place, tiling))
        alike, place, tiling = max(found, key=lambda one: one[0], default=(0, 0, Tiling(1)))
        return (place, tiling) if alike >= _ALIKE else (None, Tiling(self._cell_on(grid)))

    def _cell_on(self, grid: GridMap) -> float:
        """For a new picture, the cell that shows things to the net at the size that it knows."""
        assert grid.colours is not None
        cell, sizes = float(self.cell), [one.cell * one.world[0] for one in self.views if one.world]
        if grid.frame and sizes:
            cell = float(np.median(sizes)) / grid.frame.resolution
        elif not is_drawing(grid.colours):
            cell = max(grid.walls.shape) / CELLS_A_SIDE
        return max(1.0, cell, math.sqrt(grid.walls.size / MOST_CELLS))


def _without_tacking(costs: np.ndarray) -> np.ndarray:
    """Costs (U, A) under which no move is dearer than a zigzag of two others to the same end.

    A route would make that zigzag from pixel to pixel. Now a straight leg does as well.
    """
    (offsets,), least = SIXTEEN.offset, costs.T.copy()
    for move, left, right in itertools.product(range(len(offsets)), (1, 2, 3), (1, 2, 3)):
        pair = [move - left, (move + right) % len(offsets)]
        shares = np.linalg.solve(offsets[pair].T, offsets[move])
        np.minimum(least[move], shares @ least[pair], out=least[move])
    return least.T.copy()


def _blank(shapes: list[tuple[int, ...]], dtype: torch.dtype) -> nn.ParameterList:
    zeros = (torch.zeros(shape, dtype=dtype) for shape in shapes)
    return nn.ParameterList(nn.Parameter(one, requires_grad=False) for one in zeros)
