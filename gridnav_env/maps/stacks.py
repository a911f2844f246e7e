"""A user's own maps, several at once: a folder, a list or a stack."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from gridnav_env import checks
from gridnav_env.maps.files import GridMap
from gridnav_env.maps.readers import READERS, as_map, is_text_rows, read_map


def is_collection(source: Any) -> bool:
    """Whether it is a folder, a list of files or of maps, or a 3-D array, rather than one map."""
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser().is_dir()
    if isinstance(source, np.ndarray):
        return source.ndim == 3
    if isinstance(source, GridMap) or not isinstance(source, list | tuple) or not source:
        return False
    first = source[0]
    if isinstance(first, str | os.PathLike | GridMap):
        return not is_text_rows(source)
    return (
        isinstance(first, list | tuple | np.ndarray) and len(first) > 0 and not _is_cell(first[0])
    )


def _is_cell(item: Any) -> bool:
    return not isinstance(item, str | list | tuple) and np.ndim(item) == 0


def read_collection(source: Any, **legend: Any) -> np.ndarray:
    """The walls (M, H, W) of a collection. Smaller maps are padded with wall, below and right."""
    if isinstance(source, np.ndarray) and source.dtype == bool and not source.flags.writeable:
        stacked = source  # As when settings are copied.
    else:
        stacked = _stack(source, legend)
    free = ~stacked
    paired = (free[:, 1:] & free[:, :-1]).any((1, 2)) | (free[..., 1:] & free[..., :-1]).any((1, 2))
    if not paired.all():
        name = _items(source)[paired.argmin()][0]
        raise ValueError(f"{name} has no two free cells side by side, and so no task; remove it")
    return stacked


def _stack(source: Any, legend: dict[str, Any]) -> np.ndarray:
    found: list[np.ndarray] = []
    rows = cols = 1
    for _, item in _items(source):
        is_file = isinstance(item, str | os.PathLike)
        found.append((read_map(item, **legend) if is_file else as_map(item)).walls)
        rows, cols = max(rows, found[-1].shape[0]), max(cols, found[-1].shape[1])
        if len(found) * rows * cols > checks.MAX_CELLS:
            raise ValueError(f"the maps are past the limit of {checks.MAX_CELLS:,} cells in all")
    maps = np.ones((len(found), rows, cols), bool)
    for padded, walls in zip(maps, found, strict=True):
        padded[: walls.shape[0], : walls.shape[1]] = walls
    return maps


def _items(source: Any) -> list[tuple[str, Any]]:
    if not isinstance(source, str | os.PathLike):
        files = str | os.PathLike
        return [
            (str(one) if isinstance(one, files) else f"map {at}", one)
            for at, one in enumerate(source)
        ]
    folder = Path(source).expanduser()
    found = [one for one in sorted(folder.iterdir()) if one.suffix.lower() in READERS]
    found = [one for one in found if one.is_file() and not one.name.startswith(".")]
    images = {read_map(one).image for one in found if one.suffix.lower() in (".yaml", ".yml")}
    if not found:
        raise ValueError(f"the folder {folder} holds no map; it may hold {', '.join(READERS)}")
    return [(str(one), one) for one in found if one not in images]
