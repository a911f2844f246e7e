"""The CPU kernel of ``FixedPoint``.

Costs are positive, so the fixed point is one Dijkstra pass with every cell as a source. Its
gradient is one pass back along the tree of shortest paths. A tree is each cell's choice (a move,
or A for stopping).
"""

import numpy as np
from numba import prange

from gridnav_env.jit import inline, kernel, parallel
from gridnav_env.solvers.heap import Heap, new_heap, pop, push

Arrays = tuple[np.ndarray, ...]

BEYOND = 1e12
"""D outside the grid. No cost reaches it."""


@inline
def _neighbour(shape: tuple[int, ...], row: int, col: int) -> int:
    """A cell's flat index, or −1 outside the grid."""
    return row * shape[2] + col if (0 <= row < shape[1]) & (0 <= col < shape[2]) else -1


@inline
def _settle(
    shape: tuple[int, ...], steps: np.ndarray, costs: np.ndarray, state: Arrays, heap: Heap
) -> None:
    kinds, distance, choices = state
    stop, cheapest, dearer = len(steps), np.inf, np.inf
    for cell in range(len(kinds)):
        distance[cell], choices[cell] = costs[kinds[cell], stop], stop
        cheapest = min(cheapest, distance[cell])
    for cell in range(len(kinds)):
        dearer = min(dearer, distance[cell] if distance[cell] > cheapest else np.inf)

    # The cheapest sources go first, until the others could matter. In a trained planner that
    # settles all that the goal reaches, with a heap that holds only the frontier.
    for low, high in ((-np.inf, dearer), (dearer, np.inf)):
        count = scanned = 0
        while count or scanned < len(kinds):
            # Each source first makes its offers unsorted. Only a cell that gains enters the heap.
            if scanned < len(kinds):
                cell, scanned = scanned, scanned + 1
                if not low <= distance[cell] < high:
                    continue
            else:
                cell, count = pop(heap, count)
            row, col = divmod(np.uint32(cell), np.uint32(shape[2]))
            for move in range(stop):
                source = _neighbour(shape, row - steps[move, 0], col - steps[move, 1])
                if source >= 0:
                    through = costs[np.uint32(kinds[source]), move] + distance[cell]
                    if through < distance[source]:
                        distance[source], choices[source] = through, move
                        if through < high:
                            count = push(heap, count, source, through)


@kernel
def forward(
    kinds: np.ndarray,
    steps: np.ndarray,
    reading: Arrays,
    trees: np.ndarray,
    costs: np.ndarray,
    result: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Writes the trees of maps ``first`` to ``last``, and the result (N, A + 1) of their cells."""
    (cells, order, bounds), size = reading, kinds[0].size
    distance, heap = np.empty(size), new_heap(size)
    for index in range(first, last):
        kind = kinds[index].reshape(size)
        _settle(kinds.shape, steps, costs, (kind, distance, trees[index]), heap)
        for number in order[bounds[index] : bounds[index + 1]]:
            cell = cells[number] - index * size
            row, col = divmod(cell, kinds.shape[2])
            for move in range(len(steps)):
                target = _neighbour(kinds.shape, row + steps[move, 0], col + steps[move, 1])
                onward = distance[target] if target >= 0 else BEYOND
                result[number, move] = costs[kind[cell], move] + onward - distance[cell]
            result[number, len(steps)] = distance[cell]


@parallel
def forward_in_parts(
    kinds: np.ndarray,
    steps: np.ndarray,
    reading: Arrays,
    trees: np.ndarray,
    costs: np.ndarray,
    result: np.ndarray,
    edges: np.ndarray,
) -> None:
    """``forward``, with a thread for each slice of the batch."""
    for part in prange(len(edges) - 1):
        forward(kinds, steps, reading, trees, costs, result, edges[part], edges[part + 1])


@kernel
def backward(
    kinds: np.ndarray,
    steps: np.ndarray,
    reading: Arrays,
    trees: np.ndarray,
    gradient: np.ndarray,
    d_costs: np.ndarray,
) -> None:
    """Adds the gradient of the costs (U, A + 1)."""
    (cells, order, bounds), size, stop = reading, kinds[0].size, len(steps)
    d_distance, children = np.empty(size), np.empty(size, np.int8)
    jumps = np.append(steps[:, 0] * kinds.shape[2] + steps[:, 1], 0)
    for index in range(len(kinds)):
        kind, choices = kinds[index].reshape(size), trees[index]
        d_distance[:] = 0
        for number in order[bounds[index] : bounds[index + 1]]:
            cell = cells[number] - index * size
            row, col = divmod(cell, kinds.shape[2])
            d_distance[cell] += gradient[number, stop]
            for move in range(stop):
                d_costs[kind[cell], move] += gradient[number, move]
                d_distance[cell] -= gradient[number, move]
                target = _neighbour(kinds.shape, row + steps[move, 0], col + steps[move, 1])
                if target >= 0:
                    d_distance[target] += gradient[number, move]
        children[:] = 0
        for cell in range(size):
            children[cell + jumps[choices[cell]]] += choices[cell] != stop
        # A cell hands its gradient to its parent once all its children have handed in theirs.
        for leaf in range(size):
            cell = leaf
            while children[cell] == 0:
                move, children[cell] = choices[cell], -1
                d_costs[kind[cell], move] += d_distance[cell]
                if move != stop:
                    d_distance[cell + jumps[move]] += d_distance[cell]
                    cell += jumps[move]
                    children[cell] -= 1
