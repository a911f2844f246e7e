"""Which of a user's own maps belong to each split."""

import numpy as np

from gridnav_env.jit import kernel
from gridnav_env.tasks.splits import SPLITS, fingerprint, share_of


@kernel
def _fingerprints(maps: np.ndarray) -> np.ndarray:
    """Of each map's floor with one wall around it, so that no padding changes a map's split."""
    prints = np.empty(len(maps), np.int64)
    for index in range(len(maps)):
        rows, cols = np.nonzero(maps[index] == 0)
        top, left = rows.min(), cols.min()
        framed = np.ones((rows.max() - top + 3, cols.max() - left + 3), np.int8)
        for cell in range(len(rows)):
            framed[rows[cell] - top + 1, cols[cell] - left + 1] = 0
        prints[index] = fingerprint(framed)
    return prints


def members(maps: np.ndarray, split: str) -> np.ndarray:
    """The maps of a split. They go by their lots, unless that would leave a split empty."""
    prints = _fingerprints(maps)
    if (distinct := len(np.unique(prints))) < len(SPLITS):
        raise ValueError(
            f"{distinct} different maps, counting turned and mirrored ones as one, are too few to "
            "split into train, validation and test; give at least 3, or one map by itself"
        )
    by_lot = {
        name: (low <= prints % 100) & (prints % 100 < high) for name, (low, high) in SPLITS.items()
    }
    if all(one.any() for one in by_lot.values()):
        return maps[by_lot[split]]
    return maps[np.isin(prints, share_of(np.unique(prints), split))]
