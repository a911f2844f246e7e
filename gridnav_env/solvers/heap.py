"""A binary min-heap with decrease-key, for Dijkstra passes inside kernels.

A heap is three arrays: its ``keys`` and ``items`` in heap order, and each item's ``slot``.
The caller keeps the count.
"""

import numpy as np

from gridnav_env.jit import inline, kernel

Heap = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def new_heap(capacity: int) -> Heap:
    """An empty heap for the items 0 to ``capacity`` − 1."""
    return np.empty(capacity + 1), np.empty(capacity + 1, np.uint32), np.zeros(capacity, np.uint32)


@inline
def _rise(heap: Heap, slot: int, item: int, key: float) -> None:
    keys, items, slots = heap
    while slot > 1 and keys[slot >> 1] > key:
        keys[slot], items[slot] = keys[slot >> 1], items[slot >> 1]
        slots[items[slot]] = slot
        slot >>= 1
    keys[slot], items[slot], slots[item] = key, item, slot


@inline
def push(heap: Heap, count: int, item: int, key: float) -> int:
    """Adds an item, or lowers its key. Returns the new count."""
    slot = int(heap[2][item])
    if slot == 0:
        count += 1
        slot = count
    _rise(heap, slot, item, key)
    return count


@inline
def pop(heap: Heap, count: int) -> tuple[int, int]:
    """Removes the item with the least key. Returns it and the new count."""
    keys, items, slots = heap
    least, slot = int(items[1]), 1
    # The hole sinks to a leaf without a branch to mispredict, and the last item rises from there.
    while 2 * slot < count:
        child = 2 * slot + (keys[2 * slot + 1] < keys[2 * slot])
        keys[slot], items[slot] = keys[child], items[child]
        slots[items[slot]] = slot
        slot = child
    if slot < count:
        _rise(heap, slot, int(items[count]), keys[count])
    slots[least] = 0
    return least, count - 1
