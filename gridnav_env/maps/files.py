"""What the readers share: their result, their size limit and their errors."""

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridnav_env.checks import MAX_FILE_BYTES
from gridnav_env.grid import Cell
from gridnav_env.maps.world import WorldFrame


class Legend(NamedTuple):
    """How to read what a file leaves open. ``read_map`` says what each field means."""

    walls: str | None = None
    unknown: str = "blocked"
    zones: str = ""

    def blocked(self, occupied: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        """The walls of an occupancy grid."""
        return occupied if self.unknown == "free" else occupied | unknown


class GridMap(NamedTuple):
    """A map from a file.

    Attributes:
        walls: (H, W) bool. Row 0 is the top.
        start: A text map's ``S``.
        goal: A text map's ``G``.
        frame: Where a ROS map lies in the world.
        image: The file that holds a ROS map's pixels.
        doubts: For a start or a goal that is marked more than once, where.
        colours: Its pixels (H, W, 3), if it was read as a picture.
        unexplored: The cells (H, W) that are neither free nor occupied, if a file can have such.
        legend: How the file was read.
        characters: A text map's, as code points (H, W).
    """

    walls: np.ndarray
    start: Cell | None = None
    goal: Cell | None = None
    frame: WorldFrame | None = None
    image: Path | None = None
    doubts: Mapping[str, str] = {}
    colours: np.ndarray | None = None
    unexplored: np.ndarray | None = None
    legend: Legend = Legend()
    characters: np.ndarray | None = None

    def end(self, name: str, given: Any = None) -> Any:
        """The ``"start"`` or the ``"goal"``: the one that is given, or else the one marked."""
        if given is None and name in self.doubts:
            raise ValueError(self.doubts[name])
        return {"start": self.start, "goal": self.goal}[name] if given is None else given


@contextlib.contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Checks a file's size, and puts its name before any ``ValueError`` raised inside."""
    file = Path(path).expanduser()
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("not a plain file")
        if not 0 < status.st_size <= MAX_FILE_BYTES:
            limit = f"is past the limit of {MAX_FILE_BYTES >> 20} MiB"
            raise ValueError(f"the file {limit if status.st_size else 'is empty'}")
        yield file
    except UnicodeDecodeError as error:
        raise ValueError(f"{file}: byte {error.start} is not UTF-8; save it as UTF-8") from error
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error


@contextlib.contextmanager
def decoding(what: str) -> Iterator[None]:
    """Turns whatever another library's decoder raises on a broken file into a ``ValueError``."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"not readable as {what}: {' '.join(str(error).split())}") from error


def numbered_lines(path: Path, strip: str | None = None) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers from 1."""
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, start=1):
            if stripped := line.strip(strip):
                yield number, stripped
