"""A folder of logs: which of its files are tables, and on which picture each was recorded."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from agents.costs.places import Recording
from gridnav_env.maps import READERS, read_map
from gridnav_env.maps.files import reading
from gridnav_env.maps.ros import COST_KEY, image_of, is_ros, read_fields
from gridnav_env.maps.tracks import read_tracks

PICTURE_NAME = "costs.png"
"""How the name of the picture that ``gridnav learn`` draws ends."""
_SURE_TABLES = ".csv", ".tsv"
_TABLES = *_SURE_TABLES, ".txt", ".tum", ".dat", ".log"


def read_folder(folder: str | os.PathLike[str], columns: Sequence[str] = ()) -> list[Recording]:
    """Each picture with its routes. A table goes with the picture of its name, or the only one.

    Args:
        folder: It holds tables, and photos, plans or ROS maps.
        columns: As for ``read_tracks``.
    """
    folder = Path(folder).expanduser()
    files = [one for one in sorted(folder.iterdir()) if one.is_file() and one.name[0] != "."]
    pictures, found, skipped = list(_pictures(files)), dict[Path, dict](), []
    frames = {one: read_map(one).frame for one in pictures if is_ros(one)}
    for table in (one for one in files if one.suffix.lower() in _TABLES and one not in pictures):
        try:
            picture = _picture_of(table, pictures)
            routes = read_tracks(table, frames.get(picture), columns)
        except ValueError as error:
            if table.suffix.lower() in _SURE_TABLES:
                raise
            skipped.append(error)  # It may be a note, or a licence.
            continue
        for name, points in routes.items():
            found.setdefault(picture, {})[f"{table}: route {name}" if name else str(table)] = points
    if not found:
        advice = "put its logs beside a ROS map, or NAME.csv beside each NAME.jpg, .png or .yaml"
        raise skipped[0] if skipped else ValueError(f"{folder} holds no routes; {advice}")
    for reason in skipped:
        warnings.warn(f"skipped {reason}", stacklevel=2)
    return [Recording(str(picture), picture, routes) for picture, routes in found.items()]


def _pictures(files: list[Path]) -> Iterator[Path]:
    """The maps and photos, without the images of ROS maps, and without what GridNav wrote."""
    images, others = set(), [one for one in files if one.suffix.lower() in READERS]
    for path in filter(is_ros, files):
        if "resolution" in (text := path.read_text("utf-8", "replace")):  # A bag has a YAML too.
            with reading(path):
                images.add(image_of(path, read_fields(path)))
            if COST_KEY not in text:
                yield path
    others = [one for one in others if not is_ros(one) and not one.name.endswith(PICTURE_NAME)]
    drawn = [one for one in others if one.suffix.lower() not in _TABLES and one not in images]
    yield from drawn
    for path in others:  # A text map has the extension of a table.
        is_needed = path.with_suffix(".csv") in files or not (images or drawn)
        if path.suffix.lower() == ".txt" and is_needed:
            with contextlib.suppress(ValueError):
                read_map(path)
                yield path


def _picture_of(table: Path, pictures: list[Path]) -> Path:
    """A ROS map comes before an image, such as a screenshot beside it."""
    found = [one for one in pictures if one.stem == table.stem] or pictures
    found = list(filter(is_ros, found)) or found
    if len(found) != 1:
        names = ", ".join(one.name for one in found[:5]) or "none"
        raise ValueError(
            f"{table} needs one picture or map of the same name, or to be in a folder with only "
            f"one; found {names}"
        )
    return found[0]
