"""Rectangles of cells, for working on a part of a map."""

from typing import Any, NamedTuple

import numpy as np


class Box(NamedTuple):
    """It ends before its bottom row and its right column."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def near(cls, row: int, col: int, reach: int, size: tuple[int, ...]) -> Box:
        """Holds all within some reach of a cell. Its shape depends only on the map's (H, W)."""
        rows, cols = (min(side, 2 * reach + 1) for side in size)
        top = min(max(row - reach, 0), size[0] - rows)
        left = min(max(col - reach, 0), size[1] - cols)
        return cls(top, left, top + rows, left + cols)

    @property
    def cells(self) -> Any:
        """An index into planes (…, H, W)."""
        return np.s_[..., self.top : self.bottom, self.left : self.right]

    def grown(self, reach: int) -> Box:
        """On every side."""
        return Box(self.top - reach, self.left - reach, self.bottom + reach, self.right + reach)

    def within(self, outer: Box) -> Box:
        """Where it lies in another."""
        top, left, _, _ = outer
        return Box(self.top - top, self.left - left, self.bottom - top, self.right - left)

    def rounded(self, unit: int) -> Box:
        """Grown down and to the right, until its sides are multiples of a unit."""
        top, left, bottom, right = self
        return Box(top, left, bottom + (top - bottom) % unit, right + (left - right) % unit)

    def around(self, marks: np.ndarray) -> Box | None:
        """The part of it that holds all marks, of planes (1, C, h, w) that fill it."""
        marked = marks[0].any(axis=0)
        rows = self.top + np.flatnonzero(marked.any(axis=1))
        cols = self.left + np.flatnonzero(marked.any(axis=0))
        if not len(rows):
            return None
        return Box(int(rows[0]), int(cols[0]), int(rows[-1]) + 1, int(cols[-1]) + 1)

    def __and__(self, other: Box) -> Box:
        top_left = map(max, self[:2], other[:2], strict=True)
        return Box(*top_left, *map(min, self[2:], other[2:], strict=True))
