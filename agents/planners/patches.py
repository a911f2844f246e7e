"""The distinct 3×3 patches of binary maps, so that a local net runs once for each."""

import numpy as np

from gridnav_env.grid import WALLS
from gridnav_env.jit import kernel
from gridnav_env.randomness import INCREMENT

MAX_PLANES = 7
"""A patch is kept in 63 bits."""
_FIRST_BITS = 13
"""Most batches have few patches, and a small table stays in the cache."""


def distinct_patches(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Finds the patch around each cell of maps (B, P, H, W). Beyond the edge there is wall.

    Returns:
        The distinct patches (U, P × 9) as float32, and each cell's row among them (B, H, W).
    """
    kinds, bits = np.empty((len(maps), *maps.shape[2:]), np.int32), _FIRST_BITS
    while (patches := _number(maps, kinds, bits)) is None:
        bits += 3
    return patches, kinds


@kernel
def _number(maps: np.ndarray, kinds: np.ndarray, bits: int) -> np.ndarray | None:
    """By an open hash table with so many bits to an index. It gives up when that is half full."""
    count, planes, rows, cols = maps.shape
    # A cell is P bits, a column of three cells 3P, and a patch three columns.
    cells = np.full((rows + 2, cols + 2), 1 << WALLS, np.uint8)
    columns = np.empty(cols + 2, np.int64)
    slots, codes, found = np.zeros(1 << bits, np.uint32), np.empty(1 << (bits - 1), np.int64), 0
    codes[0] = -1  # What an empty slot holds.
    for index in range(count):
        for row in range(rows):
            line = cells[row + 1, 1:]
            for col in range(cols):
                line[col] = 0
            for plane in range(planes):
                for col in range(cols):
                    line[col] |= (maps[index, plane, row, col] != 0) << plane
        for row in range(rows):
            for col in range(cols + 2):
                lower = np.int64(cells[row + 1, col]) | np.int64(cells[row + 2, col]) << planes
                columns[col] = cells[row, col] | lower << planes
            for col in range(cols):
                right = columns[col + 1] | columns[col + 2] << 3 * planes
                code = columns[col] | right << 3 * planes
                slot = (np.uint64(code) * INCREMENT) >> np.uint64(64 - bits)
                while codes[slots[slot]] != code:
                    if slots[slot]:
                        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
                    elif found + 1 < len(codes):
                        found += 1
                        slots[slot], codes[found] = found, code
                    else:
                        return None
                kinds[index, row, col] = slots[slot] - 1

    patches = np.empty((found, planes * 9), np.float32)
    for kind in range(found):
        for plane in range(planes):
            for tap in range(9):
                bit = (tap % 3 * 3 + tap // 3) * planes + plane
                patches[kind, 9 * plane + tap] = (codes[kind + 1] >> bit) & 1
    return patches
