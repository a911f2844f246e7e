"""The distinct 3×3 patches of binary maps, so that a local net runs once for each."""

import numpy as np

from gridnav_env.grid import WALLS
from gridnav_env.jit import kernel
from gridnav_env.randomness import INCREMENT

MAX_PLANES = 7
"""A patch is kept in 63 bits."""


@kernel
def distinct_patches(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Finds the patch around each cell of maps (B, P, H, W). Beyond the edge there is wall.

    Returns:
        The distinct patches (U, P, 9) as float32, and each cell's row among them (B, H, W).
    """
    count, planes, rows, cols = maps.shape
    kinds = np.empty((count, rows, cols), np.int32)
    # A cell is P bits, a column of three cells 3P, and a patch three columns.
    cells = np.full((rows + 2, cols + 2), 1 << WALLS, np.uint8)
    columns = np.empty(cols + 2, np.int64)
    # An open hash table with room for every patch that there can be.
    most = min(kinds.size, 1 << min(9 * planes, 40))
    bits = int(np.log2(most)) + 2
    slots, codes, found = np.zeros(1 << bits, np.int32), np.empty(most + 1, np.int64), 0
    for index in range(count):
        for row in range(rows):
            line = cells[row + 1, 1:]
            line[:cols] = 0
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
                while slots[slot] and codes[np.uint32(slots[slot])] != code:
                    slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
                if not slots[slot]:
                    found += 1
                    slots[slot], codes[found] = found, code
                kinds[index, row, col] = slots[slot] - 1

    patches = np.empty((found, planes, 9), np.float32)
    for kind in range(found):
        for plane in range(planes):
            for tap in range(9):
                bit = (tap % 3 * 3 + tap // 3) * planes + plane
                patches[kind, plane, tap] = (codes[kind + 1] >> bit) & 1
    return patches, kinds
