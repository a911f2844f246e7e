"""The CPU kernel of ``distances``.

No cost is negative, so the fixed point is one Dijkstra pass with every state as a source. Its
gradient is one pass back along the tree of shortest paths. A tree is each state's choice: an
action, A for stopping, or ``NO_ROUTE``.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from gridnav_env.jit import copy, fill, helper, inline, kernel, parallel
from gridnav_env.solvers.heap import Heap, new_heap, pop, push

Arrays = tuple[np.ndarray, ...]
NO_ROUTE = -1
_IDLE = -1
"""In place of a count of children, for a state that has no gradient to hand on."""


class Search(NamedTuple):
    """One map's states in a line, with a margin that saves the checks of bounds."""

    kinds: np.ndarray  # Each state's row in the costs, with their first two axes joined.
    ground: np.ndarray  # Empty for 1.
    distance: np.ndarray  # −inf in the margin, which no offer can beat.
    choices: np.ndarray
    ahead: np.ndarray  # How far an action moves a state in a pose, (O, A).
    back: np.ndarray  # The same, by the pose that it ends in.
    area: int


@helper
def _jumps(motion: Arrays, rows: int, cols: int) -> np.ndarray:
    """How far each pose's actions move a flat index into (O, rows, cols). Shape (O, A)."""
    next_pose, offset = motion
    jumps = np.empty(next_pose.shape, np.int64)
    for pose, action in np.ndindex(*next_pose.shape):
        down = (next_pose[pose, action] - pose) * rows + offset[pose, action, 0]
        jumps[pose, action] = down * cols + offset[pose, action, 1]
    return jumps


@kernel
def new_search(motion: Arrays, shape: tuple[int, int, int], has_ground: bool) -> Search:
    """For states (O, H, W), which include the margin. So far all are margin."""
    (poses, rows, cols), ahead = shape, _jumps(motion, shape[1], shape[2])
    back, size = np.empty_like(ahead), poses * rows * cols
    for pose, action in np.ndindex(*ahead.shape):
        back[motion[0][pose, action], action] = ahead[pose, action]
    kinds, ground = np.zeros(size, np.uint32), np.ones(size if has_ground else 0)
    distance, choices = np.full(size, -np.inf), np.full(size, NO_ROUTE, np.int8)
    return Search(kinds, ground, distance, choices, ahead, back, rows * cols)


@inline
def offer(
    search: Search, costs: np.ndarray, state: int, limit: float, heap: Heap, count: int
) -> int:
    """Offers a state's distance to those that lead to it, and queues any that gain to a limit."""
    kinds, ground, distance, choices, _, back, area = search
    pose = np.uint32(state) // np.uint32(area) if len(back) > 1 else np.uint32(0)
    onward, weight = distance[np.uint32(state)], ground[np.uint32(state)] if len(ground) else 1.0
    for action in range(back.shape[1]):
        source = np.uint32(state - back[pose, action])
        through = costs[kinds[source], action] * weight + onward
        if through < distance[source]:
            distance[source], choices[source] = through, action
            if through < limit:
                count = push(heap, count, source, through)
    return count


@inline
def _settle(search: Search, costs: np.ndarray, heap: Heap) -> None:
    """Dijkstra's algorithm, from distances that hold the costs of stopping."""
    distance, cheapest, dearer, count = search.distance, np.inf, np.inf, 0
    for value in distance:
        cheapest = min(cheapest, value if value >= 0 else np.inf)
    for value in distance:
        dearer = min(dearer, value if value > cheapest else np.inf)
    # The cheapest sources go first, until the others could matter. In a trained planner that
    # settles all that the goal reaches, with a heap that holds only the frontier.
    for state in range(len(distance) if cheapest < np.inf else 0):
        if distance[state] == cheapest:
            count = push(heap, count, state, cheapest)
    while count:
        state, count = pop(heap, count)
        count = offer(search, costs, state, dearer, heap, count)
    # The others first make their offers unsorted. Only a state that gains enters the heap.
    for state in range(len(distance) if dearer < np.inf else 0):
        if dearer <= distance[state] < np.inf:
            count = offer(search, costs, state, np.inf, heap, count)
    while count:
        state, count = pop(heap, count)
        count = offer(search, costs, state, np.inf, heap, count)


@kernel
def forward(inputs: Arrays, motion: Arrays, results: Arrays, first: int, last: int) -> None:
    """Writes the distances and the trees of maps ``first`` to ``last``."""
    (costs, kinds, ground), (distances, trees) = inputs, results
    (_, poses, rows, cols), stop = distances.shape, costs.shape[2] - 1
    reach = max(motion[1].max(), -motion[1].min())
    stride, table = cols + 2 * reach, costs.reshape(-1, stop + 1)
    search = new_search(motion, (poses, rows + 2 * reach, stride), ground.size > 0)
    area, heap = search.area, new_heap(len(search.distance))
    for index in range(first, last):
        for pose, row in np.ndindex(poses, rows):
            line = pose * area + (row + reach) * stride + reach
            for col in range(cols):
                at, kind = np.uint32(line + col), np.uint32(kinds[index, row, col] * poses + pose)
                search.kinds[at], search.distance[at] = kind, table[kind, stop]
                search.choices[at] = stop if table[kind, stop] < np.inf else NO_ROUTE
                if ground.size:
                    search.ground[at] = ground[index, row, col]
        _settle(search, table, heap)
        for pose, row in np.ndindex(poses, rows):
            line = pose * area + (row + reach) * stride + reach
            for col in range(cols):
                distances[index, pose, row, col] = search.distance[np.uint32(line + col)]
                trees[index, pose, row, col] = search.choices[np.uint32(line + col)]


@parallel
def forward_in_parts(inputs: Arrays, motion: Arrays, results: Arrays, edges: np.ndarray) -> None:
    """``forward``, with a thread for each slice of the batch."""
    for part in prange(len(edges) - 1):
        forward(inputs, motion, results, edges[part], edges[part + 1])


@kernel
def backward(
    inputs: Arrays, motion: Arrays, trees: np.ndarray, gradient: np.ndarray, results: Arrays
) -> None:
    """Adds the gradients of the costs and of the ground."""
    (costs, kinds, ground), (d_costs, d_ground) = inputs, results
    (count, poses, rows, cols), stop = trees.shape, costs.shape[2] - 1
    area, jumps = rows * cols, _jumps(motion, rows, cols)
    flow, children = np.empty(poses * area), np.empty(poses * area, np.int8)
    for index in range(count):
        kind, choices = kinds[index].reshape(-1), trees[index].reshape(-1)
        copy(gradient[index], flow)
        fill(children, _IDLE)
        # Only the routes from states with a gradient take part. Each ends where it joins another.
        for source in range(poses * area):
            if flow[source] == 0 or children[source] != _IDLE:
                continue
            state, children[source], is_new = source, 0, True
            while is_new and NO_ROUTE < choices[state] < stop:
                state += jumps[state // area if poses > 1 else 0, choices[state]]
                is_new = children[state] == _IDLE
                children[state] = 1 if is_new else children[state] + 1
        # A state hands its gradient to its parent once all its children have handed in theirs.
        for leaf in range(poses * area):
            state = leaf
            while children[state] == 0 and choices[state] != NO_ROUTE:
                choice, share, children[state] = choices[state], flow[state], _IDLE
                pose, cell = divmod(state, area) if poses > 1 else (0, state)
                weight = 1.0
                if choice != stop:
                    state += jumps[pose, choice]
                    flow[state] += share
                    children[state] -= 1
                    if ground.size:
                        entered = index * area + (state % area if poses > 1 else state)
                        weight = ground.flat[entered]
                        d_ground.flat[entered] += share * costs[kind[cell], pose, choice]
                d_costs[kind[cell], pose, choice] += share * weight
