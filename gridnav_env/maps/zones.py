"""Where each kind of terrain lies on a fixed map: by a mask, or by a text map's character."""

import os
from typing import Any

import numpy as np

from gridnav_env.maps.files import GridMap
from gridnav_env.maps.readers import as_map
from gridnav_env.maps.stacks import is_collection
from gridnav_env.maps.text import marked


def _is_character(zone: Any) -> bool:
    return isinstance(zone, str) and len(zone) == 1


def _entries(zones: Any) -> list[Any]:
    if isinstance(zones, list | tuple) and any(map(_is_character, zones)):
        return list(zones)
    return (
        list(zones)
        if is_collection(zones) and not isinstance(zones, str | os.PathLike)
        else [zones]
    )


def characters_of(zones: Any) -> str:
    """Those among the env's argument ``zones``."""
    return "" if zones is None else "".join(filter(_is_character, _entries(zones)))


def read_zones(zones: Any, grid: GridMap) -> np.ndarray:
    """Their masks on a map, (terrains, H, W). Where they overlap, the first counts."""
    masks = np.array([_mask(zone, grid) for zone in _entries(zones)])
    return masks & (np.cumsum(masks, axis=0) == 1)


def _mask(zone: Any, grid: GridMap) -> np.ndarray:
    if not _is_character(zone):
        if (mask := as_map(zone).walls).shape != grid.walls.shape:
            raise ValueError(f"a zone has shape {mask.shape}, and the map {grid.walls.shape}")
        return mask & ~grid.walls
    if grid.characters is None:
        raise ValueError(f"the zone {zone!r} is a text map's character; give that text as map")
    if not (mask := marked(grid.characters, zone)).any():
        found = " ".join(map(chr, np.unique(grid.characters).tolist())).strip()
        raise ValueError(f"the map has no {zone!r} for a zone to mark; its characters are {found}")
    return mask
