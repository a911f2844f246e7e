"""Maps stored as pixels or numbers: images and ``.npy``."""

import warnings
from pathlib import Path

import numpy as np

from gridnav_env import checks
from gridnav_env.maps.files import GridMap, decoding

# Listed, because Pillow hands some other formats to outside programs.
_FORMATS = "PNG", "PPM", "BMP", "GIF", "JPEG", "TIFF", "WEBP"


def read_pixels(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """An image's grey (0 to 255, the mean of its colours) and alpha (0 to 255), each (H, W)."""
    from PIL import Image, ImageOps

    with decoding("an image"), warnings.catch_warnings(action="ignore"):
        image = Image.open(path, formats=_FORMATS)
    with image:
        checks.map_shape(image.height, image.width)
        if image.mode == "F":
            raise ValueError("a floating-point image has no fixed white; save it as 8 or 16 bits")
        with decoding("an image"):
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # 16 bits, which convert() would clip.
                deep = np.asarray(image)
                clear = deep == image.info.get("transparency", -1)
                return deep / np.float32(257), np.where(clear, np.uint8(0), np.uint8(255))
            pixels = np.asarray(image.convert("RGBA"))
    red, green, blue, alpha = np.moveaxis(pixels, -1, 0)
    return (red.astype(np.float32) + green + blue) / 3, alpha


def read_image(path: Path) -> GridMap:
    """A pixel darker than mid-grey is a wall. What is transparent counts as white."""
    grey, alpha = read_pixels(path)
    return GridMap((255 - grey) * alpha > 255 * 255 / 2)


def read_npy(path: Path) -> GridMap:
    """A 2-D array, nonzero for walls."""
    with decoding("a .npy array of numbers"):
        array = np.lib.format.open_memmap(path, mode="r")
    return GridMap(checks.wall_array(array))
