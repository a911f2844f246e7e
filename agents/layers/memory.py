"""Large arrays that are needed again at every gradient step.

The allocator hands such memory back to the system, and touching it anew takes as long as a kernel's
own work on it.
"""

import math
import weakref
from collections import deque

import numpy as np
import torch

BLOCK = 2**23
"""The most numbers in an array that is recycled. Only those that are used take any memory."""
_SMALL = 2**15
_spare: deque[np.ndarray] = deque(maxlen=2)


def recycled(shape: tuple[int, ...]) -> np.ndarray:
    """An uninitialised float32 array, on a cache line. No view of it may outlive it."""
    size = math.prod(shape)
    if not _SMALL <= size <= BLOCK:
        return _aligned(size).reshape(shape)
    try:
        block = _spare.pop()
    except IndexError:
        block = _aligned(BLOCK)
    array = block[:size].reshape(shape)
    weakref.finalize(array, _spare.append, block)
    return array


def _aligned(size: int) -> np.ndarray:
    return torch.empty(size, dtype=torch.float32, device="cpu").numpy()
