"""Maps stored as pixels or numbers: images and ``.npy``."""

import warnings
from pathlib import Path

import numpy as np

from gridnav_env import checks
from gridnav_env.maps.files import GridMap, Legend, decoding

# Listed, because Pillow hands some other formats to outside programs.
_FORMATS = "PNG", "PPM", "BMP", "GIF", "JPEG", "TIFF", "WEBP"
_FREE, _OCCUPIED = 0.196, 0.65
"""The thresholds on darkness that ROS's map savers write."""
_UNDO = {6: 8, 8: 6}
"""The orientations that are not their own inverses: the two quarter turns."""


def _read_rgba(path: Path, upright: bool) -> np.ndarray:
    """An image's pixels (H, W, 4) from 0 to 255. ``upright`` turns it as its tag says."""
    from PIL import ExifTags, Image, ImageOps

    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a turned one.
    with path.open("rb") as file:
        with decoding("an image"), warnings.catch_warnings(action="ignore"):
            image = Image.open(file, formats=_FORMATS)
        checks.map_shape(image.height, image.width)
        if image.mode == "F":
            raise ValueError("a floating-point image has no fixed white; save it as 8 or 16 bits")
        with decoding("an image"):
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            ImageOps.exif_transpose(image, in_place=True)
            if not upright and orientation in range(2, 9):  # Pillow turns a TIFF unasked.
                image.getexif()[ExifTags.Base.Orientation] = _UNDO.get(orientation, orientation)
                ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # 16 bits, which convert() would clip.
                deep = np.asarray(image)
                clear = deep == image.info.get("transparency", -1)
                grey = deep / np.float32(257)
                return np.dstack([grey, grey, grey, np.where(clear, 0, 255).astype(np.float32)])
            return np.asarray(image.convert("RGBA"))


def read_pixels(path: Path, upright: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """An image's grey (0 to 255, its luma as in Nav2) and alpha (0 to 255), each (H, W)."""
    red, green, blue, alpha = np.moveaxis(_read_rgba(path, upright), -1, 0)
    grey = 299 * red.astype(np.float32) + 587 * green.astype(np.float32)
    return (grey + 114 * blue.astype(np.float32)) / 1000, alpha


def read_colours(path: Path) -> np.ndarray:
    """An image's colours (H, W, 3) as bytes, on white where it is transparent."""
    pixels = _read_rgba(path, upright=True)
    colours, alpha = pixels[..., :3].astype(np.uint16), pixels[..., 3:].astype(np.uint16)
    return (255 - (255 - colours) * alpha // 255).astype(np.uint8)


def darkness_walls(darkness: np.ndarray, legend: Legend) -> np.ndarray:
    """Near-white (0) is free, dark (1) is wall, and grey is unknown."""
    return legend.blocked(darkness >= _OCCUPIED, unknown=darkness > _FREE)


def read_image(path: Path, legend: Legend) -> GridMap:
    """Walls by their darkness. What is transparent counts as white."""
    grey, alpha = read_pixels(path)
    darkness = (255 - grey) * alpha / 255**2
    unexplored = (darkness > _FREE) & (darkness < _OCCUPIED)
    return GridMap(darkness_walls(darkness, legend), unexplored=unexplored)


def read_npy(path: Path, _legend: Legend) -> GridMap:
    """A 2-D array, nonzero for walls."""
    with decoding("a .npy array of numbers"):
        array = np.lib.format.open_memmap(path, mode="r")
    return GridMap(checks.wall_array(array))
