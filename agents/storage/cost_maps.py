"""Learned costs as a ROS map, for use without torch."""

import io
import os
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from agents.storage.files import write_atomically
from gridnav_env import checks
from gridnav_env.maps import GridMap
from gridnav_env.maps.files import decoding, reading
from gridnav_env.maps.ros import COST_KEY, OCCUPIED, is_ros, read_fields, read_occupancy
from gridnav_env.maps.world import WorldFrame

_DEAREST = 98
"""Nav2's static layer takes 99 for a wall."""
_SLOPE = 2 / 50
"""NavFn prices a cell at about 50 + 2 × its value."""


def price_of(values: np.ndarray, slope: float = _SLOPE) -> np.ndarray:
    """What cells of some occupancy cost, if a free or an unknown one costs 1."""
    return np.where(values < OCCUPIED, 1 + slope * values.clip(0), np.inf)


def write_cost_map(costs: np.ndarray, grid: GridMap, path: str | os.PathLike[str]) -> None:
    """The inverse of ``price_of``, as far as its prices go: from 1 to nearly 5, or inf."""
    if not is_ros(path := Path(path).expanduser()):
        raise ValueError(f"a cost map's name must end in .yaml; got {path.name}")
    image = path.with_suffix(".pgm")
    for file in (path, image):
        if file.exists() and not (path.exists() and COST_KEY in path.read_text("utf-8", "replace")):
            raise FileExistsError(f"{file} exists, and is no cost map; choose another name")
    pixels = np.where(costs < np.inf, ((costs - 1) / _SLOPE).clip(0, _DEAREST), OCCUPIED).round()
    content, frame = io.BytesIO(), grid.frame or WorldFrame(1.0, 0.0, 0.0, 0.0, len(costs))
    Image.fromarray(pixels.astype(np.uint8)).save(content, "PPM")
    fields = {
        "image": image.name,
        "mode": "raw",
        "resolution": frame.resolution,
        "origin": [frame.x, frame.y, frame.yaw],
        "negate": 0,
        "occupied_thresh": 1.0,
        "free_thresh": 0.99,
        COST_KEY: 1.0,
        "cost_at_99": 1 + 99 * _SLOPE,
    }
    write_atomically(image, content.getvalue())
    write_atomically(path, yaml.safe_dump(fields, sort_keys=False, default_flow_style=None))


def read_cost_map(path: str | os.PathLike[str]) -> tuple[np.ndarray, WorldFrame]:
    """The factors on costs (H, W) that ``write_cost_map`` wrote, and where they lie."""
    with reading(path) as file:
        if not is_ros(file) or COST_KEY not in (fields := read_fields(file)):
            raise ValueError("it is no .yaml from save_costs; give a mask as keepout")
        with decoding("a cost map"):
            ratio = float(fields["cost_at_99"]) / float(fields[COST_KEY])
        found = read_occupancy(file)
        return price_of(
            found.values, (checks.number("cost_at_99 / cost_at_0", ratio, 1) - 1) / 99
        ), found.frame
