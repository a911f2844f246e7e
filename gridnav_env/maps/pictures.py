"""Maps with their colours: photos, floor plans and ROS maps."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from gridnav_env import checks
from gridnav_env.maps.arrays import darkness_walls, read_colours, read_image
from gridnav_env.maps.files import GridMap, Legend, reading
from gridnav_env.maps.readers import READERS, as_map

_PURE_SHARE, _SAMPLES_A_SIDE = 0.9, 512


def is_drawing(colours: np.ndarray) -> bool:
    """Whether nearly all of a picture (H, W, 3) is black, white, or ROS's unexplored grey."""
    stride = 1 + max(colours.shape) // _SAMPLES_A_SIDE
    sample = colours[::stride, ::stride]
    lightest, darkest = sample.max(axis=2), sample.min(axis=2)
    pure = (lightest < 40) | (darkest > 230) | ((darkest >= 200) & (lightest <= 210))
    return bool(pure.mean() >= _PURE_SHARE)


def read_picture(source: Any, drawn_walls: bool) -> GridMap:
    """A map with its ``colours``. A photo has no walls, and any other kind of map keeps its own.

    Args:
        source: An image's file; an array (H, W, 3) of 0 to 255 or 0.0 to 1.0; or any map.
        drawn_walls: Whether an image that is a line drawing has walls, as ``read_map`` finds them.
    """
    if isinstance(source, GridMap) and source.colours is not None:
        return source
    if (
        isinstance(source, str | os.PathLike)
        and READERS.get(Path(source).suffix.lower()) is read_image
    ):
        with reading(source) as path:
            colours = read_colours(path)
        _mention_any_turn(path)
    elif not isinstance(source, str | os.PathLike | GridMap) and np.ndim(source) == 3:
        colours = _as_colours(np.asarray(source))
    else:
        grid = as_map(source)
        # It looks the same whether or not unexplored space blocks.
        dark = grid.walls if grid.unexplored is None else grid.walls | grid.unexplored
        return grid._replace(colours=np.repeat(~dark[..., None] * np.uint8(255), 3, axis=2))
    walls = np.zeros(colours.shape[:2], bool)
    if drawn_walls and is_drawing(colours):
        walls = darkness_walls(1 - colours.mean(axis=2, dtype=np.float32) / 255, Legend())
    return GridMap(walls, colours=colours)


def _mention_any_turn(path: Path) -> None:
    from PIL import ExifTags, Image

    with Image.open(path) as image:
        if image.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9):
            warnings.warn(
                f"{path} has an orientation tag; rows and columns are those of the upright photo, "
                "as a viewer shows it",
                stacklevel=3,
            )


def shrunk(grid: GridMap, factor: int) -> GridMap:
    """A picture with one pixel for each square of so many a side. A wall in one fills it."""
    from PIL import Image

    assert grid.colours is not None
    if factor <= 1:
        return grid
    colours, walls = np.asarray(Image.fromarray(grid.colours).reduce(factor)), grid.walls
    for axis in range(2):
        walls = np.logical_or.reduceat(walls, range(0, walls.shape[axis], factor), axis)
    if frame := grid.frame:  # The top left corner stays put.
        bottom = frame.y + (frame.rows - factor * len(walls)) * frame.resolution
        frame = frame._replace(resolution=factor * frame.resolution, y=bottom, rows=len(walls))
    return GridMap(walls, frame=frame, colours=colours)


def _as_colours(array: np.ndarray) -> np.ndarray:
    checks.map_shape(*array.shape[:2])
    scale = 255 if array.dtype.kind in "fb" and array.max() <= 1 else 1
    if array.shape[2] not in (3, 4) or not 0 <= array.min() <= scale * array.max() <= 255:
        raise ValueError(
            f"a picture must be (rows, cols, 3), of 0 to 255 or 0.0 to 1.0; got {array.shape}"
        )
    return np.ascontiguousarray((array[..., :3] * np.uint8(scale)).round(), np.uint8)
