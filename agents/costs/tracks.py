"""Pictures with recorded routes on them: found, cleaned of noise, and laid on a grid of cells."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from gridnav_env.maps import READERS, GridMap
from gridnav_env.maps.pictures import read_picture
from gridnav_env.maps.tracks import read_tracks

_SLACK = 0.03
"""How far noise may put a point into a wall or past the edge, as a share of the picture's side."""
_LEAST_SLACK, _STRAY_SHARE, _DARK_SHARE = 3.0, 0.1, 0.05


class Place(NamedTuple):
    """One picture, and routes on it as (row, col) in its pixels, each (T, 2)."""

    name: str
    grid: GridMap
    routes: list[np.ndarray]


Recording = tuple[str, Any, Mapping[str, np.ndarray]]
"""A name for messages, a picture as ``read_picture`` takes it, and routes by their names."""


def read_folder(folder: str | os.PathLike[str]) -> list[Recording]:
    """``NAME.csv`` goes with ``NAME.yaml`` if there is one, or else with an image or a map."""
    folder, recordings = Path(folder).expanduser(), list[Recording]()
    files = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    for table in (path for path in files if path.suffix.lower() == ".csv"):
        twins = [one for one in files if one.stem == table.stem and one != table]
        twins = [one for one in twins if one.suffix.lower() in READERS]
        twins = [one for one in twins if one.suffix.lower() in (".yaml", ".yml")] or twins
        if len(twins) != 1:
            found = " and ".join(one.name for one in twins) or "none"
            raise ValueError(f"{table} needs one picture or map of the same name; found {found}")
        frame = read_picture(twins[0], drawn_walls=False).frame
        recordings.append((str(table), twins[0], read_tracks(table, frame)))
    if not recordings:
        raise ValueError(f"{folder} holds no routes; put NAME.csv beside NAME.jpg, .png or .yaml")
    return recordings


def clean(recordings: list[Recording]) -> tuple[list[Place], bool]:
    """The places, and whether line drawings have walls: they do if the routes keep off them."""
    on_dark = []
    for _, picture, routes in recordings:
        drawn, bare = (read_picture(picture, drawn_walls).walls for drawn_walls in (True, False))
        if (drawn != bare).any():
            on_dark += [
                drawn[*_pixels(one, drawn.shape).T] for one in map(_finite, routes.values())
            ]
    points = np.concatenate([[], *on_dark])
    drawn_walls = bool(len(points) and points.mean() < _DARK_SHARE)
    places = [
        _cleaned(name, read_picture(picture, drawn_walls), routes)
        for name, picture, routes in recordings
    ]
    if not any(place.routes for place in places):
        raise ValueError(
            "no route is left to learn from; points are (row, col) in the picture's pixels, or "
            "x and y in metres"
        )
    return [place for place in places if place.routes], drawn_walls


def _finite(route: np.ndarray) -> np.ndarray:
    return route[np.isfinite(route).all(axis=1)]


def _pixels(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return points.clip(0, np.subtract(shape, 1)).round().astype(int)


def _cleaned(name: str, grid: GridMap, routes: Mapping[str, np.ndarray]) -> Place:
    if grid.walls.all():
        raise ValueError(f"{name}: its map has no free cell")
    nearest_free = ndimage.distance_transform_edt(
        grid.walls, return_distances=False, return_indices=True
    )
    slack, kept = max(_LEAST_SLACK, _SLACK * max(grid.walls.shape)), []
    for label, route in routes.items():
        points = _finite(route)
        moved = nearest_free[:, *_pixels(points, grid.walls.shape).T].T
        near = np.hypot(*(moved - points).T) <= slack
        if len(points) and 1 - near.mean() > _STRAY_SHARE:
            warnings.warn(f"{name}: route {label} is off its map, and is skipped", stacklevel=4)
        elif near.sum() < 2 or not np.ptp(moved[near], axis=0).any():
            warnings.warn(f"{name}: route {label} goes nowhere, and is skipped", stacklevel=4)
        else:
            kept.append(moved[near].astype(float))
    return Place(name, grid, kept)


def evenly(route: np.ndarray, spacing: float) -> np.ndarray:
    """Points along a route at equal distances, so that pauses and gaps weigh as anything else."""
    walked = np.append(0, np.cumsum(np.hypot(*np.diff(route, axis=0).T)))
    stops = np.linspace(0, walked[-1], int(walked[-1] / spacing) + 2)
    return np.stack([np.interp(stops, walked, part) for part in route.T], axis=1)
