"""Learned costs as a ROS map, for use without torch."""

import io
import os
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from agents.storage.files import write_atomically
from gridnav_env.maps import GridMap
from gridnav_env.maps.world import WorldFrame

_DEAREST, _BLOCKED = 99, 100
_UNIFORM = 0.01
"""Costs that differ by less than this share are rounding, and are not stretched over the scale."""


def write_cost_map(costs: np.ndarray, grid: GridMap, path: str | os.PathLike[str]) -> None:
    """A pixel is 100 where ``costs`` are inf, and otherwise 0 (the cheapest) to 99."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise ValueError(f"a cost map's name must end in .yaml; got {path.name}")
    image = path.with_suffix(".pgm")
    for file in (path, image):
        if file.exists() and not (
            path.exists() and "cost_at_0" in path.read_text("utf-8", "replace")
        ):
            raise FileExistsError(f"{file} exists, and is no cost map; choose another name")
    free = np.isfinite(costs)
    least = float(costs.min(where=free, initial=np.inf)) if free.any() else 1.0
    most = float(costs.max(where=free, initial=least))
    most = most if most > least * (1 + _UNIFORM) else 2 * least
    pixels = np.where(free, (costs - least) / (most - least) * _DEAREST, _BLOCKED).round()
    content, frame = io.BytesIO(), grid.frame or WorldFrame(1.0, 0.0, 0.0, 0.0, len(costs))
    Image.fromarray(pixels.astype(np.uint8)).save(content, "PPM")
    fields = {
        "image": image.name,
        "mode": "raw",
        "resolution": frame.resolution,
        "origin": [frame.x, frame.y, frame.yaw],
        "negate": 0,
        "occupied_thresh": 1.0,
        "free_thresh": _DEAREST / 100,
        "cost_at_0": least,
        "cost_at_99": most,
    }
    write_atomically(image, content.getvalue())
    write_atomically(path, yaml.safe_dump(fields, sort_keys=False, default_flow_style=None))
