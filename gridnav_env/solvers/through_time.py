"""The expert among movers, who plans through time.

It forecasts the movers for T steps, and runs value iteration back through those:

    Dₜ(s) = minₐ [length(a) + price × riskₜ(s, a)ᵗ⁺¹ + Dₜ₊₁(s′)]

from the distances of the map without movers. A risk is the chance of a meeting. Without ``wander``
it is 0 or 1 and the price is infinite, so D₀(s) is exact wherever it is at most T: no step is
shorter than 1, and so that route has arrived. With ``wander``, the power makes a risk count for
less the later and the less sure it is, since the agent will have seen more by then.
"""

from typing import Any, NamedTuple

import numpy as np

from gridnav_env.dynamics.motion import State
from gridnav_env.dynamics.movers import meet, mover_at, onward, turns
from gridnav_env.dynamics.rules import arrive
from gridnav_env.grid import AT_START, GOAL, WALLS, Cell
from gridnav_env.jit import argmax, divide, helper, inline, kernel
from gridnav_env.randomness import Record
from gridnav_env.solvers.expert import TIE, Solution, distances, shortest_all

Step = tuple[Cell, State, float]
"""One that a mover may take: the cell that it leaves, its state after, and the chance."""

_PATIENCE = 4
"""A route counts as none if it is this many times as long as both the still one and rows + cols."""
_EVERYWHERE = -1, -1, -1
_FIRST_SLACK, _SLACK_SHARE = 4, 0.05
"""The detour that the first horizon leaves room for: so many steps, or this share of the route."""
_WANDER_HORIZON, _FAINT = 8, 0.005
"""How many steps ahead a wandering mover is followed, and down to which chance."""
_DEAREST = 1e4
"""The price of a meeting, in steps, where steps cost next to nothing."""


def solve_among(maps: np.ndarray, movers: np.ndarray, rules: Record) -> Solution:
    """``expert.solve`` among movers (B, M, 3). With ``wander`` a distance includes priced risks."""
    plans = [
        plan(planes, own, rules, rules["wander"], _EVERYWHERE, np.inf)[:2]
        for planes, own in zip(maps, movers, strict=True)
    ]
    distance, costs = map(np.array, zip(*plans, strict=True))
    return Solution(distance, costs < np.where(distance < np.inf, distance + TIE, 0)[..., None])


def first_moves(
    maps: np.ndarray, movers: np.ndarray, rules: Record, states: np.ndarray
) -> np.ndarray:
    """The expert's action (B,) in one state (B, 3) of each map. Of equals it takes the first."""
    return np.array(
        [
            plan(planes, own, rules, rules["wander"], state, np.inf)[1][state].round(6).argmin()
            for planes, own, state in zip(maps, movers, map(tuple, states.tolist()), strict=True)
        ]
    )


def shortest_routes(
    maps: np.ndarray, movers: np.ndarray, rules: Record, episodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``expert.shortest_all`` among any movers (B, 2, M, 3), as if they did not wander."""
    if not rules["movers"]:
        return shortest_all(maps, rules, episodes)
    lengths, steps = np.empty(len(maps)), np.empty(len(maps), np.int64)
    for index, start in enumerate(map(tuple, episodes["start"].tolist())):
        distance, _, counts = plan(maps[index], movers[index, AT_START], rules, 0.0, start, np.inf)
        lengths[index], steps[index] = distance[start], counts[start]
    return lengths, steps


@kernel
def plan(
    planes: np.ndarray,
    movers: np.ndarray,
    rules: Record,
    wander: float,
    start: State,
    longest: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """D₀, what each action costs in all, and the route's steps; at a start, or ``_EVERYWHERE``.

    The horizon grows until D₀ is exact, or until no route can be within ``longest``.
    """
    still = distances(planes, rules, divide(argmax(planes[GOAL]), planes.shape[2]), False, np.inf)
    least, forgone = _furthest(still, start), rules.goal_reward - rules.hazard_reward
    price = min(_DEAREST, forgone / rules.step_cost) if wander else np.inf
    most = int(min(longest, _PATIENCE * max(least, sum(still.shape[1:]))))
    slack = max(_FIRST_SLACK, int(_SLACK_SHARE * least))
    while True:
        horizon = _WANDER_HORIZON if wander else min(int(least) + slack, most)
        forecast = _forecast(planes[WALLS], movers, wander, horizon)
        graph = _graph(planes[WALLS], rules, still, start, np.inf if wander else horizon)
        distance, costs, steps = _sweep(graph, rules, price, forecast, still)
        if wander or _furthest(distance, start) <= horizon:
            return distance, costs, steps
        if horizon == most:
            return np.where(distance <= most, distance, np.inf), costs, steps
        slack *= 3


@helper
def _furthest(distance: np.ndarray, start: State) -> float:
    """The largest finite distance that is asked for, or 0."""
    furthest = 0.0
    for one in distance.ravel() if start == _EVERYWHERE else np.full(1, distance[start]):
        furthest = max(furthest, one if one < np.inf else 0.0)
    return furthest


@helper
def _forecast(
    walls: np.ndarray, movers: np.ndarray, wander: float, horizon: int
) -> tuple[list[Step], np.ndarray]:
    """All that the movers may do. The steps of time t run from bounds[t] to bounds[t + 1]."""
    steps = [((0, 0), mover_at(movers, index), 1.0) for index in range(len(movers))]
    bounds, first = np.full(horizon + 1, len(steps)), 0
    for time in range(horizon):
        for index in range(first, bounds[time]):
            _, mover, chance = steps[index]
            for turn, share in turns(wander):
                if chance * share > _FAINT:
                    steps.append((mover[1:], onward(walls, mover, turn), chance * share))
        first, bounds[time + 1] = bounds[time], len(steps)
    return steps, bounds


class _Graph(NamedTuple):
    """The states, by their flat indices.

    Attributes:
        targets: Where each action leads, (S, A); to a last, infinitely far state if it is blocked.
        times: The first and last time at which a route within the horizon can be in each, (S, 2).
        states: Those that have such a time.
    """

    targets: np.ndarray
    times: np.ndarray
    states: np.ndarray


@helper
def _graph(
    walls: np.ndarray, rules: Record, still: np.ndarray, start: State, longest: float
) -> _Graph:
    (_, rows, cols), targets = still.shape, np.empty((still.size, rules.actions), np.uint32)
    times = np.zeros((still.size, 2))
    for number, state in enumerate(np.ndindex(*still.shape)):
        if start != _EVERYWHERE:
            times[number, 0] = max(abs(state[1] - start[1]), abs(state[2] - start[2]))
        times[number, 1] = longest - still[state] if 0 < still[state] < np.inf else -1
        for action in range(rules.actions if times[number, 0] <= times[number, 1] else 0):
            (pose, row, col), bumped = arrive(walls, rules, state, action)
            targets[number, action] = still.size if bumped else (pose * rows + row) * cols + col
    return _Graph(targets, times, np.flatnonzero(times[:, 0] <= times[:, 1]))


@helper
def _sweep(
    graph: _Graph,
    rules: Record,
    price: float,
    forecast: tuple[list[Step], np.ndarray],
    still: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The module's equation. A state keeps its still distance until it is first live."""
    (mover_steps, bounds), size = forecast, still.size
    distance, steps = np.full((2, size + 1), np.inf), np.zeros((2, size + 1), np.int64)
    distance[:, :size] = still.ravel()
    risks, costs = np.zeros(graph.targets.shape), np.full(graph.targets.shape, np.inf)
    for time in range(len(bounds) - 2, -1, -1):
        for index in range(bounds[time], bounds[time + 1]):
            _add_risks(graph, rules, still.shape, time, mover_steps[index], risks)
        _back_up(graph, rules, price, time, (distance, steps, risks, costs))
    shape = still.shape
    return (
        distance[0, :size].reshape(shape),
        costs.reshape(*shape, -1),
        steps[0, :size].reshape(shape),
    )


@inline
def _add_risks(
    graph: _Graph,
    rules: Record,
    shape: tuple[int, int, int],
    time: int,
    step: Step,
    risks: np.ndarray,
) -> None:
    """Adds a step's chance to the states and actions (S, A) that would meet it."""
    (left, (_, row, col), chance), (poses, rows, cols) = step, shape
    for end in range(1 if left == (row, col) else 2):
        cell = left if end else (row, col)
        for pose in range(poses):
            for action in range(rules.actions):
                origin = (
                    cell[0] - rules.offset[pose, action, 0],
                    cell[1] - rules.offset[pose, action, 1],
                )
                if (
                    meet(origin, cell, left, (row, col))
                    and 0 <= origin[0] < rows
                    and 0 <= origin[1] < cols
                ):
                    state = np.uint32((pose * rows + origin[0]) * cols + origin[1])
                    risks[state, action] += chance * _is_live(graph, state, time)


@inline
def _is_live(graph: _Graph, state: Any, time: int) -> bool:
    return (graph.times[state, 0] <= time) & (time <= graph.times[state, 1])


@inline
def _back_up(
    graph: _Graph, rules: Record, price: float, time: int, work: tuple[np.ndarray, ...]
) -> None:
    """One step back. Distances and steps (2, S + 1) have a row for even times, and one for odd."""
    (distance, steps, risks, costs), now, later = work, time & 1, ~time & 1
    for state in graph.states:
        if _is_live(graph, state, time):
            least, after = np.inf, graph.targets[state, 0]
            for action in range(rules.actions):
                target, risk = graph.targets[state, action], min(1.0, risks[state, action])
                cost = rules.length[action] + distance[later, target]
                cost += price * risk ** (time + 1) if risk else 0.0
                costs[state, action], risks[state, action] = cost, 0
                least, after = (cost, target) if cost < least - TIE else (least, after)
            distance[now, state], steps[now, state] = least, steps[later, after] + 1
