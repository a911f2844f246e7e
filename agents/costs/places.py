"""Pictures with recorded routes on them, cleaned of noise."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, spatial

from gridnav_env.maps import GridMap
from gridnav_env.maps.pictures import is_drawing, read_picture, shrunk

_PAST_THE_EDGE, _INTO_A_WALL, _LEAST_SLACK = 0.03, 0.003, 3.0
"""How far noise may put a point: as shares of the picture's side, and at least in pixels."""
_STRAY_SHARE, _DARK_SHARE = 0.1, 0.05
_PHOTO_SIDE = 512
"""In pixels. A photo of twice this or more is shrunk, since its costs are far coarser."""
_JUMP = 10
"""A step of this many usual ones, through a wall, is a gap in the log."""
_WRONG_FRAME = "is it in the map's frame, and not the odometry's?"


class Recording(NamedTuple):
    """A picture as ``read_picture`` takes it, and routes (T, 2) on it. Names are for messages."""

    name: str
    picture: Any
    routes: Mapping[str, np.ndarray]


class Place(NamedTuple):
    """One picture, and routes on it.

    Attributes:
        name: For messages.
        grid: The picture.
        routes: As (row, col) in its pixels, each (T, 2).
        scale: The side of a pixel, in those of the user's own picture.
    """

    name: str
    grid: GridMap
    routes: list[np.ndarray]
    scale: int = 1

    def shrunk(self, factor: int) -> Place:
        """With one pixel for each square of so many a side."""
        factor = max(1, factor)
        routes = [(route + 0.5) / factor - 0.5 for route in self.routes]
        return Place(self.name, shrunk(self.grid, factor), routes, self.scale * factor)


def clean(recordings: list[Recording]) -> tuple[list[Place], bool]:
    """The places, and whether line drawings have walls: they do if the routes keep off them."""
    places, drawings = [], []
    for name, picture, routes in recordings:
        finite = {label: one[np.isfinite(one).all(axis=1)] for label, one in routes.items()}
        grid = read_picture(picture, drawn_walls=False)
        assert grid.colours is not None
        if not is_drawing(grid.colours):  # At once, or a folder of photos would fill the memory.
            places.append(_cleaned(name, grid, finite).shrunk(max(grid.walls.shape) // _PHOTO_SIDE))
        elif grid.frame or grid.walls.any():
            places.append(_cleaned(name, grid, finite))
        else:
            drawings.append((name, grid, read_picture(picture, drawn_walls=True), finite))
    on_dark = [_at(drawn.walls, one) for *_, drawn, routes in drawings for one in routes.values()]
    points = np.concatenate([[], *on_dark])
    drawn_walls = bool(len(points) and points.mean() < _DARK_SHARE)
    for name, bare, drawn, routes in drawings:
        places.append(_cleaned(name, drawn if drawn_walls else bare, routes))
    if not any(place.routes for place in places):
        raise ValueError(
            "no route is left to learn from; points are (row, col) in the picture's pixels, or "
            "x and y in metres in the map's frame, not the odometry's"
        )
    return [place for place in places if place.routes], drawn_walls


def _pixels(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return points.clip(0, np.subtract(shape, 1)).round().astype(int)


def _at(walls: np.ndarray, points: np.ndarray) -> np.ndarray:
    return walls[*_pixels(points, walls.shape).T]


def _cleaned(name: str, grid: GridMap, routes: Mapping[str, np.ndarray]) -> Place:
    """Each point is moved to the nearest free pixel, or dropped if that is far."""
    walls, kept = grid.walls, []
    if walls.all():
        raise ValueError(f"{name}: its map has no free cell")
    shore = (
        np.argwhere(ndimage.binary_dilation(walls) & ~walls) if walls.any() else np.empty((0, 2))
    )
    tree = spatial.KDTree(shore)
    outside, inside = (
        max(_LEAST_SLACK, share * max(walls.shape)) for share in (_PAST_THE_EDGE, _INTO_A_WALL)
    )
    for label, points in routes.items():
        moved, buried = _pixels(points, walls.shape).astype(float), _at(walls, points)
        stray = np.hypot(*(moved - points).T) > outside
        depth, nearest = tree.query(moved[buried])
        stray[buried], moved[buried] = stray[buried] | (depth > inside), shore[nearest]
        share = f"{np.count_nonzero(stray | buried) / max(1, len(points)):.0%} of its points"
        if stray.sum() > _STRAY_SHARE * len(points):
            hint = f": {share} lie in walls or outside; {_WRONG_FRAME}" if grid.frame else ""
            warnings.warn(f"{label} is off its map, and is skipped{hint}", stacklevel=4)
            continue
        if buried.sum() > max(2, _DARK_SHARE * len(points)) or stray[buried].sum() > 2:
            hint = f"; {_WRONG_FRAME}" if grid.frame else ""
            warnings.warn(f"{label} has {share} in walls{hint}", stacklevel=4)
        parts = [one for one in _between_jumps(moved[~stray], walls) if (one != one[:1]).any()]
        if not parts:
            warnings.warn(f"{label} goes nowhere, and is skipped", stacklevel=4)
        kept += parts
    return Place(name, grid, kept)


def _between_jumps(route: np.ndarray, walls: np.ndarray) -> list[np.ndarray]:
    """A robot that is carried, or finds where it really is, has not driven through the wall."""
    steps = np.hypot(*np.diff(route, axis=0).T)
    long = np.flatnonzero(steps > (_JUMP * np.median(steps[steps > 0]) if steps.any() else 0))
    return np.split(route, [at + 1 for at in long if _at(walls, evenly(route[at:][:2], 0.5)).any()])


def walked(route: np.ndarray) -> np.ndarray:
    """How far along a route (T, 2) each of its points lies, (T,)."""
    return np.append(0, np.cumsum(np.hypot(*np.diff(route, axis=0).T)))


def evenly(route: np.ndarray, spacing: float) -> np.ndarray:
    """Points along a route at equal distances, so that pauses and gaps weigh as anything else."""
    along = walked(route)
    stops = np.linspace(0, along[-1], int(along[-1] / spacing) + 2)
    return np.stack([np.interp(stops, along, part) for part in route.T], axis=1)
