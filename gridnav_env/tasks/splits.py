"""Which maps, or which goals, belong to training, validation and test."""

import numpy as np

from gridnav_env.checks import MAX_SIDE
from gridnav_env.jit import lean
from gridnav_env.randomness import INCREMENT, mix, scramble

SPLITS = {"train": (0, 70), "validation": (70, 80), "test": (80, 100)}
"""Each split's range of the hundred lots."""

_LINE_KEYS = scramble(np.arange(1, MAX_SIDE // 2 + 1, dtype=np.uint64) * INCREMENT) | np.uint64(1)


@lean
def fingerprint(walls: np.ndarray) -> int:
    """A hash that a map shares with its rotations and mirror images. Modulo 100 it is its lot.

    A cell's key is the product of one key for each of its distances to the nearest edges, so
    the cells of an orbit have the same key.
    """
    rows, cols = walls.shape
    total = np.uint64(0)
    for row in range((rows + 1) // 2):
        top, bottom, line = walls[row], walls[rows - 1 - row], np.uint64(0)
        for col in range((cols + 1) // 2):
            mirror = np.uint32(cols - 1 - col)
            count = top[col] + top[mirror] + bottom[col] + bottom[mirror]
            # A cell on a middle line is its own mirror image, and was counted twice.
            count >>= (2 * row + 1 == rows) + (2 * col + 1 == cols)
            line += np.uint64(count) * _LINE_KEYS[col]
        total += line * _LINE_KEYS[row]
    return int(np.int64(mix(total) >> np.uint64(1)))


def split_of(walls: np.ndarray) -> str:
    """The split that a map (H, W) falls in when maps are split by their walls."""
    lot = fingerprint(np.ascontiguousarray(walls != 0, np.int8)) % 100
    return next(name for name, (low, high) in SPLITS.items() if low <= lot < high)


def share_of(items: np.ndarray, split: str) -> np.ndarray:
    """A split's share of some distinct numbers, such as goals. Three are enough for all."""
    shuffled = items[np.argsort(scramble(items.astype(np.uint64) + INCREMENT))]
    count = len(items)
    test = max(round(0.2 * count), count > 1)
    validation = max(round(0.1 * count), count > 2)
    parts = np.split(shuffled, [count - test - validation, count - test])
    return np.sort(dict(zip(SPLITS, parts, strict=True))[split])
