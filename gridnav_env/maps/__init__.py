"""Map files. No reader runs code from a file, or allocates past the limits in ``checks``."""

import os
from collections.abc import Callable
from pathlib import Path

from gridnav_env.maps.arrays import read_image, read_npy
from gridnav_env.maps.files import GridMap, reading
from gridnav_env.maps.ros import read_ros
from gridnav_env.maps.text import read_movingai, read_text

READERS: dict[str, Callable[[Path], GridMap]] = {
    ".map": read_movingai,
    ".txt": read_text,
    ".npy": read_npy,
    **dict.fromkeys((".yaml", ".yml"), read_ros),
    **dict.fromkeys((".png", ".pgm", ".pbm", ".ppm", ".bmp", ".gif"), read_image),
    **dict.fromkeys((".jpg", ".jpeg", ".tif", ".tiff", ".webp"), read_image),
}


def read_map(path: str | os.PathLike[str]) -> GridMap:
    """Reads a map, in the format that its extension names. With none, it is plain text."""
    with reading(path) as file:
        reader = READERS.get(file.suffix.lower() or ".txt")
        if reader is None:
            raise ValueError(f"not a kind of map that can be read; use {', '.join(READERS)}")
        return reader(file)
