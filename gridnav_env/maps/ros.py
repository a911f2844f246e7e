"""ROS occupancy maps: a YAML file and its image."""

import os
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from gridnav_env import checks
from gridnav_env.maps.arrays import read_pixels
from gridnav_env.maps.files import GridMap, Legend, decoding, reading
from gridnav_env.maps.world import WorldFrame

SUFFIXES = ".yaml", ".yml"
OCCUPIED, UNKNOWN = 100, -1
COST_KEY = "cost_at_0"
"""What tells the YAML of a cost map that GridNav wrote from that of any other map."""
_KEYS = "image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh"
_MAX_YAML_BYTES = 2**16
_UNEXPLORED = 205
"""The grey that savers write. Some also write a ``free_thresh`` under which it would be free."""
_TRUTH = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}


class Occupancy(NamedTuple):
    """A ROS map as Nav2's map server publishes it.

    Attributes:
        values: From 0 for free to ``OCCUPIED``, or ``UNKNOWN``. (H, W) int8.
        frame: Where it lies.
        image: The file that holds its pixels.
        limits: The highest value that is free on a map, and the lowest that is a wall.
    """

    values: np.ndarray
    frame: WorldFrame
    image: Path
    limits: tuple[float, float]


def is_ros(source: Any) -> bool:
    """Whether this names a ROS map's YAML."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in SUFFIXES


def read_ros(path: Path, legend: Legend) -> GridMap:
    """Only cells known to be free are free: graded and unexplored ones count as unknown."""
    values, frame, image, (free, occupied) = read_occupancy(path)
    taken = values >= occupied
    unknown = ~taken & ((values == UNKNOWN) | (values > free))
    return GridMap(legend.blocked(taken, unknown), frame=frame, image=image, unexplored=unknown)


def read_occupancy(path: Path) -> Occupancy:
    """Reads a map, a keep-out mask or a cost map."""
    fields = read_fields(path)
    resolution = _number("resolution", fields["resolution"], 1e-9, 1e9)
    if not isinstance(fields["origin"], list) or len(fields["origin"]) != 3:
        raise ValueError("origin must be [x, y, yaw]")
    origin = fields["origin"]
    if _word("origin", origin[2]).lower().lstrip("-+.") == "nan":  # As some savers write no turn.
        origin = [*origin[:2], "0"]
    x, y, yaw = (_number("origin", part, -1e12, 1e12) for part in origin)
    negate = _TRUTH[checks.one_of("negate", _word("negate", fields["negate"]).lower(), _TRUTH)]
    mode = _word("mode", fields.get("mode", "trinary")).lower()
    checks.one_of("mode", mode, ("trinary", "scale", "raw"))
    occupied = _number("occupied_thresh", fields["occupied_thresh"], 0, 1)
    free = _number("free_thresh", fields["free_thresh"], 0, occupied)

    image = image_of(path, fields)
    with reading(image):
        grey, alpha = read_pixels(image, upright=False)  # ROS turns no image.
    shades, limits = np.arange(256), (0.0, float(OCCUPIED))
    if mode == "raw":  # The pixel is the occupancy in percent, and anything past 100 is unknown.
        table = np.where(shades <= OCCUPIED, shades, UNKNOWN)
        limits = round(OCCUPIED * free, 6), round(OCCUPIED * occupied, 6)
    else:
        chance = (shades if negate else 255 - shades) / 255
        graded = np.interp(chance, (free, occupied), (0, OCCUPIED)).round().clip(1, OCCUPIED - 1)
        between = graded if mode == "scale" else UNKNOWN
        table = np.select([chance >= occupied, chance <= free], [OCCUPIED, 0], between)
        if mode == "trinary" and table[shade := 255 - _UNEXPLORED if negate else _UNEXPLORED] == 0:
            table[shade] = UNKNOWN
    values = table.astype(np.int8)[grey.round().astype(np.uint8)]
    values[alpha < 255] = UNKNOWN
    return Occupancy(values, WorldFrame(resolution, x, y, yaw, len(values)), image, limits)


def image_of(path: Path, fields: dict[str, Any]) -> Path:
    """The image that a YAML's fields name."""
    named = PureWindowsPath(_word("image", fields["image"]))
    image = path.parent / named.as_posix()
    if not image.exists() and (beside := path.with_name(named.name or "-")).exists():
        image = beside  # The map was moved from the machine that saved it.
    if not image.exists():
        raise ValueError(f"its image {image} does not exist; the path is relative to the YAML")
    return image


def read_fields(path: Path) -> dict[str, Any]:
    """A map's YAML, with each value as text."""
    import yaml

    if path.stat().st_size > _MAX_YAML_BYTES:
        raise ValueError(f"a map's YAML is a few lines; this is past {_MAX_YAML_BYTES >> 10} KiB")
    text = path.read_text(encoding="utf-8-sig").replace("\t", " ")
    with decoding("YAML"):
        # This loader builds only strings, lists and dicts. ROS too reads 5e-2 as a number,
        # which YAML 1.1 does not.
        fields = yaml.load(text, yaml.BaseLoader)
    if missing := [key for key in _KEYS if not isinstance(fields, dict) or key not in fields]:
        raise ValueError(f"a ROS map needs the keys {', '.join(_KEYS)}; {missing[0]} is missing")
    return fields


def _word(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{name} must be a single value")
    return value


def _number(name: str, value: Any, low: float, high: float) -> float:
    word = _word(name, value)
    try:
        value = float(word)
    except ValueError:
        value = word
    return checks.number(name, value, low, high)
