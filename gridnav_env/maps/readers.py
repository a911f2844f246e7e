"""Which reader a map's file, rows or array goes to."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gridnav_env import checks
from gridnav_env.maps.arrays import read_image, read_npy
from gridnav_env.maps.files import GridMap, Legend, reading
from gridnav_env.maps.movingai import read_movingai
from gridnav_env.maps.ros import SUFFIXES, read_ros
from gridnav_env.maps.text import parse_text, read_text

READERS: dict[str, Callable[[Path, Legend], GridMap]] = {
    ".map": read_movingai,
    **dict.fromkeys((".txt", ".lay", ".maze", ".csv", ".tsv"), read_text),
    ".npy": read_npy,
    **dict.fromkeys(SUFFIXES, read_ros),
    **dict.fromkeys((".png", ".pgm", ".pbm", ".ppm", ".bmp", ".gif"), read_image),
    **dict.fromkeys((".jpg", ".jpeg", ".tif", ".tiff", ".webp"), read_image),
}


def read_map(
    path: str | os.PathLike[str],
    walls: str | None = None,
    unknown: str = "blocked",
    zones: str = "",
) -> GridMap:
    """Reads a map, in the format that its extension names. With none, it is plain text.

    Args:
        path: The file.
        walls: For a text map: these characters are walls, and all others are free.
        unknown: What the grey cells of a ROS map or a picture are: ``"blocked"`` or ``"free"``.
        zones: For a text map: characters that mark terrain, and so are floor.
    """
    if walls is not None and not (isinstance(walls, str) and walls):
        raise ValueError(f"walls must be one or more characters, such as '#+-|'; got {walls!r}")
    legend = Legend(walls, checks.one_of("unknown", unknown, ("blocked", "free")), str(zones))
    with reading(path) as file:
        reader = READERS.get(file.suffix.lower() or ".txt", read_text if walls else None)
        if reader is None:
            raise ValueError(
                f"not a kind of map that can be read; use {', '.join(READERS)}, or give --walls to "
                "read it as text"
            )
        if walls and reader not in (read_text, read_movingai):
            raise ValueError("walls names the characters of a text map, and this is none; drop it")
        found = reader(file, legend)
    doubts = {name: f"{file}: {one}" for name, one in found.doubts.items()}
    return found._replace(doubts=doubts, legend=legend)


def is_text_rows(source: Any) -> bool:
    """Whether a list of strings draws a map, rather than names files."""
    if not (isinstance(source, list | tuple) and source and isinstance(source[0], str)):
        return False
    # os.path takes a string that is too long for a name, which pathlib does not.
    return not os.path.isfile(os.path.expanduser(source[0]))  # noqa: PTH111, PTH113


def as_map(source: Any, zones: str = "") -> GridMap:
    """Takes a file's path, what ``read_map`` returned, text rows, or a 2-D array of numbers."""
    if isinstance(source, str) and "\n" in source:
        raise ValueError("a string names a map's file; give rows as a list, from str.splitlines")
    if isinstance(source, str | os.PathLike):
        return read_map(source, zones=zones)
    if isinstance(source, GridMap):
        return source._replace(walls=checks.wall_array(source.walls))
    if is_text_rows(source):
        try:
            return parse_text(map(str, source), Legend(zones=zones))
        except ValueError as error:
            raise ValueError(
                f"map, read as rows since {source[0][:60]!r} is no file: {error}"
            ) from error
    return GridMap(checks.wall_array(source))
