"""``distances`` for one map whose costs change a little at a time, read where an agent stands.

As in Ramalingam and Reps's algorithm, a change undoes only the routes that pass through it.
Dijkstra's algorithm then goes on from where it left off, until it has passed the agent.
"""

import numpy as np
import torch
from torch import Tensor

from agents.layers.advantages import advantages
from agents.layers.distance_kernel import Search, new_search, offer
from gridnav_env.dynamics.motion import Motion
from gridnav_env.jit import inline, kernel
from gridnav_env.solvers.heap import new_heap, pop, push

SHUT = 1e4
"""A move that costs as much as this many steps meets a wall."""


class MendedDistances:
    """The distances of a map (H, W), under a motion that goes a cell at most."""

    def __init__(self, motion: Motion, size: tuple[int, ...]) -> None:
        self._moves, shape = motion.table, (motion.poses, size[0] + 2, size[1] + 2)
        self._search = search = new_search((motion.next_pose, motion.offset), shape, False)
        self._costs = np.zeros((*size, motion.poses, motion.actions + 1))
        self._table = self._costs.reshape(-1, motion.actions + 1)
        self._kinds = torch.arange(size[0] * size[1], dtype=torch.int32).view(1, *size)
        self._offered = np.empty_like(search.distance)
        # The search has a margin around the map.
        self._states = np.arange(np.prod(shape)).reshape(shape)[:, 1:-1, 1:-1]
        self._distance = search.distance.reshape(shape)[:, 1:-1, 1:-1]
        search.kinds[self._states.transpose(1, 2, 0).ravel()] = np.arange(len(self._table))

    def change(self, top: int, left: int, costs: np.ndarray) -> None:
        """Gives costs (h, w, O, A + 1) to the cells from a corner on; at first, to all."""
        box = np.s_[top : top + costs.shape[0], left : left + costs.shape[1]]
        self._costs[box] = costs
        _undo(self._search, self._table, self._offered, self._states[:, *box].flatten())

    def advantages(self, pose: int, row: int, col: int) -> Tensor:
        """As from the layer, (1, A + 1). Behind a move that is shut, D may be too high."""
        _go_on(self._search, self._table, self._offered, self._states[pose, row, col])
        costs, distance = torch.from_numpy(self._costs), torch.from_numpy(self._distance[None])
        state = torch.tensor([np.ravel_multi_index((pose, row, col), self._distance.shape)])
        return advantages(costs.flatten(0, 1), self._kinds, distance, state, self._moves)


@kernel
def _undo(search: Search, costs: np.ndarray, offered: np.ndarray, changed: np.ndarray) -> None:
    """Forgets the routes through some states. Those that these lead to must make offers anew."""
    distance, choices, stop = search.distance, search.choices, costs.shape[1] - 1
    choices[changed], lost = stop, list(changed)
    while lost:
        state = lost.pop()
        distance[state], offered[state] = costs[search.kinds[state], stop], np.inf
        pose = state // search.area
        for action in range(stop):
            offered[state + search.ahead[pose, action]] = np.inf
            source = state - search.back[pose, action]
            if choices[source] == action:
                choices[source] = stop
                lost.append(source)


@kernel
def _go_on(search: Search, costs: np.ndarray, offered: np.ndarray, agent: int) -> None:
    """Makes D right at a state, and at those that its open moves lead to.

    A state waits its turn while its distance is less than the last that it has ``offered``.
    """
    distance, is_open = search.distance, costs[search.kinds[agent], :-1] < SHUT
    wanted = np.append(agent + search.ahead[agent // search.area][is_open], agent)
    heap, count = new_heap(len(distance)), 0
    # States where stopping is as dear as a wall offer nothing, unless no other reaches the agent.
    for limit in (SHUT, np.inf):
        for state in range(len(distance)):
            if 0 <= distance[state] < min(offered[state], limit):  # The margin is at −inf.
                count = push(heap, count, state, distance[state])
        while count and heap[0][1] < _furthest(distance, wanted):
            state, count = pop(heap, count)
            offered[state] = distance[state]
            count = offer(search, costs, state, limit, heap, count)
        if _furthest(distance, wanted) < limit:
            return


@inline
def _furthest(distance: np.ndarray, states: np.ndarray) -> float:
    furthest = 0.0
    for state in states:
        furthest = max(furthest, distance[state])
    return furthest
