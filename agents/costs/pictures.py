"""Costs that are read off a picture."""

import hashlib
import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from agents.costs.base import MoveCosts
from agents.planners.context import ContextNet, factors_of_leaving
from gridnav_env import checks
from gridnav_env.dynamics.motion import SIXTEEN
from gridnav_env.maps import GridMap
from gridnav_env.maps.pictures import read_picture

_DILATIONS = 1, 1, 2, 1


class PictureCosts(nn.Module):
    """What ``learn_costs`` learns: a net on any picture, and a memory of each that it learned from.

    Args:
        cell: The side, in pixels, of the cells that have a cost.
        places: For each picture remembered: its ``digest``, and its rows and columns of cells.
        drawn_walls: Whether what is dark or grey in a line drawing is a wall.
    """

    def __init__(
        self,
        cell: int = 1,
        places: list[list[Any]] | None = None,
        drawn_walls: bool = False,
    ) -> None:
        super().__init__()
        self.cell, self.drawn_walls = (
            checks.whole("cell", cell, 1, checks.MAX_SIDE),
            bool(drawn_walls),
        )
        self.places: list[Any] = [
            [str(digest), int(rows), int(cols)] for digest, rows, cols in places or ()
        ]
        checks.whole(
            "the places' cells", sum(abs(rows * cols) for _, rows, cols in self.places), 0, 2**23
        )
        self.net = ContextNet(4, SIXTEEN, _DILATIONS)
        # Half precision halves the file, and is plenty for a log cost.
        self.memories = nn.ParameterList(
            nn.Parameter(torch.zeros(SIXTEEN.actions, rows, cols).half(), requires_grad=False)
            for _, rows, cols in self.places
        )

    @property
    def blueprint(self) -> dict[str, Any]:
        """The arguments that build it again, as plain data."""
        return {"cell": self.cell, "places": self.places, "drawn_walls": self.drawn_walls}

    def read_map(self, source: Any) -> GridMap:
        """A user's map or photo, with its colours."""
        return read_picture(source, self.drawn_walls)

    @staticmethod
    def digest(grid: GridMap) -> str:
        """What a picture is known again by."""
        assert grid.colours is not None
        content = repr(grid.colours.shape).encode() + grid.colours.tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    def encode(self, grid: GridMap) -> Tensor:
        """A picture's planes (1, 4, rows, cols): each cell's share of wall, and its mean colour."""
        assert grid.colours is not None
        pixels = torch.from_numpy(np.dstack([grid.walls * np.uint8(255), grid.colours]))
        means = avg_pool2d(pixels.permute(2, 0, 1)[None].float() / 255, self.cell, ceil_mode=True)
        return torch.cat([means[:, :1], 4 * (means[:, 1:] - 0.5)], dim=1)

    @staticmethod
    def costs_of(log_factors: Tensor) -> Tensor:
        """From log factors (B, A, rows, cols) to the moves' costs, (B, rows, cols, 1, A)."""
        return factors_of_leaving(log_factors, SIXTEEN) * log_factors.new_tensor(SIXTEEN.length)

    @torch.no_grad()
    def move_costs(self, planes: np.ndarray, grid: GridMap) -> MoveCosts:
        """Pixel by pixel, so that a wall blocks however thin it is, and a door stays open."""
        log_factors, digest = self.net(self.encode(grid)), self.digest(grid)
        for (known, *_), memory in zip(self.places, self.memories, strict=True):
            log_factors += memory if known == digest else 0
        costs = self.costs_of(log_factors).flatten(0, 3).double().numpy(force=True)
        rows, cols = (np.arange(side, dtype=np.int32) // self.cell for side in planes.shape[1:])
        kinds = rows[:, None] * np.int32(log_factors.shape[3]) + cols
        return MoveCosts(SIXTEEN, costs, kinds, clear_moves(planes[0] != 0))


def clear_moves(blocked: np.ndarray) -> np.ndarray:
    """A bit for each of the sixteen moves whose straight line touches no blocked cell. (H, W)."""
    (rows, cols), reach = blocked.shape, SIXTEEN.reach
    free, moves = np.pad(~blocked, reach), np.zeros(blocked.shape, np.uint16)
    for move, offset in enumerate(SIXTEEN.offset[0]):
        # Its target, and the cells on both sides of its midpoint.
        halves = [{int(np.floor(part / 2)), int(np.ceil(part / 2))} for part in offset]
        clear = np.ones(blocked.shape, bool)
        for down, right in {tuple(offset), *itertools.product(*halves)}:
            clear &= free[reach + down :, reach + right :][:rows, :cols]
        moves |= clear * np.uint16(1 << move)
    return moves
