"""Limits, and checks that name the argument at fault. Kernels check no bounds, so these do."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from gridnav_env.grid import Cell

MAX_SIDE = 8192
MAX_CELLS = 2**25
MAX_ENVS = 2**16
MAX_BATCH_CELLS = 2**28
MAX_FILE_BYTES = 2**29
MAX_TERRAINS = 5
MAX_VIEW_RADIUS = 256
_WHOLE, _REAL = int | Integral, int | float | Real
"""Python's own types come first, since they are far quicker to recognise."""


def one_of(name: str, value: Any, allowed: Collection[Any]) -> Any:
    """Returns the allowed value that equals ``value``."""
    for choice in allowed:
        if np.isscalar(value) and value == choice:
            return choice
    raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}")


def whole(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """Returns ``value`` as an int from ``low`` to ``high``."""
    if isinstance(value, bool) or not isinstance(value, _WHOLE) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number {_span(low, high)}; got {value!r}")
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Returns ``value`` as a finite float from ``low`` to ``high``."""
    real = isinstance(value, _REAL) and not isinstance(value, bool)
    if not real or not max(low, -1e300) <= value <= min(high, 1e300):
        raise ValueError(f"{name} must be a number {_span(low, high)}; got {value!r}")
    return float(value)


def _span(low: float, high: float) -> str:
    if high < math.inf:
        return f"from {low} to {high}"
    return f"of at least {low}" if low > -math.inf else "that is finite"


def pair(name: str, value: Any, form: str) -> tuple[Any, Any]:
    """Returns the two items of ``value``."""
    items = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(items, tuple | list) or len(items) != 2:
        raise ValueError(f"{name} must be {form}; got {value!r}")
    return items[0], items[1]


def inside(name: str, value: Any, walls: np.ndarray) -> Cell:
    """Returns ``value`` as a (row, col) of ``walls``."""
    row, col = (whole(name, part, -(2**62), 2**62) for part in pair(name, value, "(row, col)"))
    rows, cols = walls.shape
    if not (0 <= row < rows and 0 <= col < cols):
        raise ValueError(
            f"{name} {row, col} is outside the map; "
            f"rows run from 0 to {rows - 1} and columns from 0 to {cols - 1}"
        )
    return row, col


def cell(name: str, value: Any, walls: np.ndarray) -> Cell:
    """Returns ``value`` as a free (row, col) of ``walls``."""
    row, col = inside(name, value, walls)
    if walls[row, col]:
        raise ValueError(f"{name} {row, col} is on a wall; choose a free cell")
    return row, col


def map_shape(rows: int, cols: int) -> None:
    """Refuses a map past the limits. Call it before allocating."""
    if not (1 <= min(rows, cols) <= max(rows, cols) <= MAX_SIDE and rows * cols <= MAX_CELLS):
        raise ValueError(
            f"a map of size {rows}x{cols} is past the limits: "
            f"1 to {MAX_SIDE} cells a side, and {MAX_CELLS:,} in all"
        )


def wall_array(value: Any) -> np.ndarray:
    """Returns a 2-D array of numbers as a fresh bool array, true where it is nonzero."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError("map has rows of different lengths; make it rectangular") from error
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise ValueError(
            "map must be a file's path or a 2-D array of numbers, nonzero for walls; "
            f"got shape {array.shape} of {array.dtype}"
        )
    map_shape(*array.shape)
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise ValueError("map holds NaN; use 0 for free cells and 1 for walls")
    return np.ascontiguousarray(array != 0)


def actions(given: np.ndarray, count: int, where: np.ndarray) -> np.ndarray:
    """Returns an action for each state (…, H, W) as ints. Only those ``where`` (H, W) matter."""
    chosen = np.where(where, given.astype(object), 0)
    if len(wrong := np.argwhere(~np.isin(chosen, range(count)))):
        raise ValueError(
            f"actions must be whole numbers from 0 to {count - 1}; got {chosen[*wrong[0]]!r} at "
            f"{tuple(wrong[0].tolist())}"
        )
    return chosen.astype(int)
