"""Cells laid over a picture's pixels, and knowing a picture again by their colours."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from gridnav_env import checks
from gridnav_env.maps import GridMap

MOST_CELLS = 2**19
"""Of one picture."""
_SAME_SHAPE = 0.02
_DETAIL, _SHADING = 1.0, 4.0
"""In cells. Pictures are compared by what lies between these two scales."""
_TRIFLE = 50_000.0
"""A difference that counts for little even on a blank picture: about ten cells turned black."""
_TINT = 0.1
"""The weight of a difference in overall colour, which may be only the exposure."""


class Tiling(NamedTuple):
    """Square cells over a picture.

    Attributes:
        cell: Their side, in pixels.
        corner: The (row, col) of the first one's top left corner, from the picture's.
    """

    cell: float
    corner: tuple[float, float] = (0.0, 0.0)

    def cells_of(self, shape: tuple[int, ...]) -> list[np.ndarray]:
        """The cell that holds each row of a picture, and each column."""
        return [
            np.floor((np.arange(side) + 0.5 - start) / self.cell).astype(np.int32)
            for side, start in zip(shape, self.corner, strict=False)
        ]

    def means(self, pixels: np.ndarray) -> np.ndarray:
        """From (H, W, C) to the mean in each cell that the picture reaches, (rows, cols, C)."""
        for cells in self.cells_of(pixels.shape):
            # A cell that is smaller than a pixel may hold none, and then takes the next.
            starts = np.searchsorted(cells, np.arange(cells[0], cells[-1] + 1))
            counts = np.diff(starts, append=len(cells)).clip(1).astype(np.float32)
            sums = np.add.reduceat(pixels, starts, dtype=np.float32)
            pixels = (sums / counts[:, None, None]).swapaxes(0, 1)
        return pixels


class View(NamedTuple):
    """How a remembered place lay in its picture.

    Attributes:
        name: The picture's.
        shape: Its rows and columns of pixels.
        cell: The side of a cell, in pixels.
        world: On a ROS map, its resolution, and the x and y of its top left corner.
    """

    name: str
    shape: tuple[int, int]
    cell: float
    world: tuple[float, float, float] | None

    @classmethod
    def of(cls, name: str, grid: GridMap, cell: float) -> View:
        """Of a picture."""
        frame, (rows, cols) = grid.frame, grid.walls.shape
        world = frame and (frame.resolution, *frame.centre_of(-0.5, -0.5))
        return cls(name, (rows, cols), cell, world)

    @classmethod
    def checked(cls, name: Any, shape: Any, cell: Any, world: Any) -> View:
        """From a file's plain data."""
        rows, cols = (checks.whole("a place's side", side, 1) for side in shape)
        if world is not None:
            resolution, x, y = (checks.number("a place's frame", part) for part in world)
            world = checks.number("a place's resolution", resolution, 1e-9), x, y
        return cls(str(name), (rows, cols), checks.number("a place's cell", cell, 1), world)

    def tilings_on(self, grid: GridMap) -> list[Tiling]:
        """Where its cells may lie on a picture: by their place in the world, or all over it."""
        shape, found = grid.walls.shape, []
        if self.world and grid.frame:
            resolution, x, y = self.world
            top, left = (round(part + 0.5, 6) for part in grid.frame.position_of(x, y))
            if max(abs(top), abs(left)) < checks.MAX_SIDE:
                found.append(Tiling(self.cell * resolution / grid.frame.resolution, (top, left)))
        scale = max(shape) / max(self.shape)
        if np.allclose(shape, np.multiply(self.shape, scale), _SAME_SHAPE, 1):
            found.append(Tiling(round(self.cell * scale, 9)))
        return [one for one in found if math.prod(shape) <= 2 * MOST_CELLS * one.cell**2]


def overlap(
    tiling: Tiling, picture: tuple[int, ...], place: tuple[int, ...]
) -> list[tuple[slice, ...]]:
    """The cells that a picture and a place of these shapes share: among those of each."""
    own, remembered = [], []
    for cells, side in zip(tiling.cells_of(picture), place, strict=False):
        first = max(cells[0], 0)
        last = max(first, min(cells[-1] + 1, side))
        own.append(slice(first - cells[0], last - cells[0]))
        remembered.append(slice(first, last))
    return [tuple(own), tuple(remembered)]


def likeness(one: np.ndarray, other: np.ndarray) -> float:
    """Of two pictures (rows, cols, 3), by their edges: 1 if they are the same, 0 if unrelated."""
    first, second = (
        ndimage.gaussian_filter(grey, _DETAIL) - ndimage.gaussian_filter(grey, _SHADING)
        for grey in (one.mean(axis=2), other.mean(axis=2))
    )
    tint = _TINT * (one.mean(axis=(0, 1)) - other.mean(axis=(0, 1)))
    difference = np.square(first - second).sum() + np.square(tint).mean() * first.size
    return float(1 - difference / (np.square([first, second]).sum() + _TRIFLE))
