"""The CPU kernel of ``expected_values``.

V rises from the floor by Gauss–Seidel sweeps that visit the best states first, and only those whose
value has changed. Without chance that is Dijkstra's algorithm, and one sweep is enough, however a
route winds. States lie in a line, with a margin that saves the checks of bounds.
"""

from typing import Any, NamedTuple

import numpy as np

from gridnav_env.jit import helper, inline, kernel
from gridnav_env.solvers.heap import Heap, new_heap, pop, push

REACH = 2
_MARGIN = -1
_PRECISION = 1e-4
"""The share of a step's cost or discount below which a change is not passed on."""
_MOST_SWEEPS = 2000
"""Under a discount near 1, the worth of walking in circles for ever would take millions."""


class _Graph(NamedTuple):
    """The outcomes, indexed for one size of map."""

    jumps: np.ndarray  # How far each moves a state's index.
    first: np.ndarray  # The outcomes of (pose, action) are first[i] to first[i + 1].
    incoming: np.ndarray  # The outcomes that lead to another state, by the pose that they lead to.
    first_incoming: np.ndarray
    area: int


@helper
def _index(dynamics: Any, rows: int, cols: int) -> _Graph:
    outcomes, (_, poses, actions) = dynamics.outcomes, dynamics.rewards.shape
    jumps, first = np.empty(len(outcomes), np.int64), np.zeros(poses * actions + 1, np.int64)
    for number in range(len(outcomes)):
        pose, action, next_pose, down, right = outcomes[number]
        jumps[number] = ((next_pose - pose) * rows + down) * cols + right
        first[pose * actions + action + 1 :] += 1
    incoming, first_incoming = np.empty(len(outcomes), np.int64), np.zeros(poses + 1, np.int64)
    for pose in range(poses):
        count = first_incoming[pose]
        for number in range(len(outcomes)):
            if outcomes[number, 2] == pose and jumps[number]:
                incoming[count], count = number, count + 1
        first_incoming[pose + 1] = count
    return _Graph(jumps, first, incoming, first_incoming, rows * cols)


@inline
def _onward(
    dynamics: Any, graph: _Graph, values: np.ndarray, state: int, kind: int, pose: int, action: int
) -> tuple[float, float]:
    """(away, stay), with Q(s, a) = away + stay × V(s), since an action may not move."""
    slot, total, stay = pose * dynamics.rewards.shape[2] + action, 0.0, 0.0
    for number in range(graph.first[slot], graph.first[slot + 1]):
        chance, jump = dynamics.chances[np.uint32(kind), np.uint32(number)], graph.jumps[number]
        total += chance * values[np.uint32(state + jump)] if jump else 0.0
        stay += 0.0 if jump else chance
    reward = dynamics.rewards[kind, pose, action]
    return reward + dynamics.discount * total, dynamics.discount * stay


@inline
def _improves(
    dynamics: Any, graph: _Graph, values: np.ndarray, state: int, kind: int, pose: int, action: int
) -> bool:
    """Raises a state's value to that of repeating an action until it has an effect."""
    away, stay = _onward(dynamics, graph, values, state, kind, pose, action)
    stay += dynamics.failures[kind, pose, action] if away < 0 else 0.0
    value = away / (1 - stay) if stay < 1 - 1e-12 else dynamics.floor
    step = dynamics.resolution + (1 - dynamics.discount) * abs(value)
    if value <= values[state] + _PRECISION * step:
        return False
    values[state] = value
    return True


@inline
def _begin(dynamics: Any, graph: _Graph, line: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
    """Tries every action in every state once."""
    (kinds, values, pending), (_, poses, actions) = line, dynamics.rewards.shape
    for pose, cell in np.ndindex(poses, graph.area):
        state = pose * graph.area + cell
        if kinds[cell] != _MARGIN:
            for action in range(actions):
                pending[state] |= _improves(
                    dynamics, graph, values, state, kinds[cell], pose, action
                )


@inline
def _sweep(
    dynamics: Any,
    graph: _Graph,
    line: tuple[np.ndarray, np.ndarray, np.ndarray],
    visited: np.ndarray,
    heap: Heap,
) -> int:
    """Passes on the values of the pending states. Returns how many it visited."""
    (kinds, values, pending), count, visits = line, 0, 0
    for state in range(len(values)):
        visited[state] = False
        if pending[state]:
            count = push(heap, count, state, -values[state])
    while count:
        state, count = pop(heap, count)
        visited[state], pending[state], visits = True, False, visits + 1
        pose = np.uint32(state) // np.uint32(graph.area)
        for slot in range(graph.first_incoming[pose], graph.first_incoming[pose + 1]):
            number = graph.incoming[slot]
            before, action = dynamics.outcomes[number, 0], dynamics.outcomes[number, 1]
            source = state - graph.jumps[number]
            kind = kinds[np.uint32(source - before * graph.area)]
            if kind == _MARGIN or dynamics.chances[np.uint32(kind), np.uint32(number)] == 0:
                continue
            if _improves(dynamics, graph, values, source, kind, before, action):
                pending[source] = True
                if not visited[source]:
                    count = push(heap, count, source, -values[source])
    return visits


@kernel
def solve(
    dynamics: Any,
    kinds: np.ndarray,
    values: np.ndarray,
    pending: np.ndarray,
    plans: np.ndarray,
    sweeps: int,
    most_visits: int,
) -> tuple[int, int]:
    """Writes the plans of as many maps as ``most_visits`` allow.

    The first map has had so many ``sweeps`` already. Returns how many maps are finished, and the
    sweeps that the next one has had.
    """
    (count, poses, rows, cols, _), actions = plans.shape, dynamics.rewards.shape[2]
    framed = np.full(values.shape[2:], _MARGIN, np.int32)
    graph, heap = _index(dynamics, *framed.shape), new_heap(values[0].size)
    visited = np.empty(values[0].size, np.bool_)
    for index in range(count):
        for row, col in np.ndindex(rows, cols):
            framed[REACH + row, REACH + col] = kinds[index, row, col]
        line = framed.reshape(-1), values[index].reshape(-1), pending[index].reshape(-1)
        _, value, changed = line
        if sweeps == 0:
            _begin(dynamics, graph, line)
        while sweeps < _MOST_SWEEPS and changed.any():
            most_visits -= _sweep(dynamics, graph, line, visited, heap)
            sweeps += 1
            if most_visits < 0:
                return index, sweeps
        sweeps = 0
        for pose, row, col in np.ndindex(poses, rows, cols):
            state = pose * graph.area + (REACH + row) * (cols + 2 * REACH) + REACH + col
            kind, plan = kinds[index, row, col], plans[index, pose, row, col]
            for action in range(actions):
                away, stay = _onward(dynamics, graph, value, state, kind, pose, action)
                failing = dynamics.failures[kind, pose, action] * min(0.0, value[state])
                plan[action] = away + (stay - 1) * value[state] + failing
            plan[actions] = value[state]
    return count, 0
