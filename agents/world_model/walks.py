"""The search's lower level: every pose and cell that the agent can reach without changing a cell.

Chance is determinised: each outcome that is not too rare is an edge, at the cost of trying until
it comes (Yoon, Fern and Givan, 2007). A state is pose × area + cell.
"""

from typing import NamedTuple

import numpy as np

from agents.world_model.experience import ENDS
from agents.world_model.rules import ask
from agents.world_model.situations import AHEAD, UNSEEN
from agents.world_model.successors import OFF_THE_MAP, Model, follow, possible
from gridnav_env.jit import helper, inline, kernel
from gridnav_env.randomness import INCREMENT
from gridnav_env.solvers.heap import Heap, new_heap, pop, push

RARE = 0.05
"""An outcome of less than this chance is not planned on."""


class Prices(NamedTuple):
    """In the units of the reward.

    Attributes:
        step: What a step usually costs.
        least: What every step costs at least, so that none is taken for nothing.
        prize: The best ending's reward.
        least_success: An ending that pays less fails.
    """

    step: float
    least: float
    prize: float
    least_success: float


class Exit(NamedTuple):
    """An outcome that changes a cell, or ends the episode well. ``cost`` includes the way there."""

    cost: float
    gain: float
    chance: float
    state: int
    action: int
    outcome: int
    ends: bool


class Walks(NamedTuple):
    """A tree of cheapest walks, by state, and room to make it.

    Attributes:
        costs: Infinite where it has not come.
        came: The state before, and the action taken there, (S, 2).
        chances: That the action leads here.
        order: The states that were reached, in the order that they were first touched.
        heap: Dijkstra's.
    """

    costs: np.ndarray
    came: np.ndarray
    chances: np.ndarray
    order: np.ndarray
    heap: Heap


@helper
def new_walks(states: int) -> Walks:
    """With no state reached."""
    came, order = np.empty((states, 2), np.int64), np.empty(states, np.int64)
    return Walks(np.full(states, np.inf), came, np.empty(states), order, new_heap(states))


@kernel
def attempt_key(cells: np.ndarray, state: int, action: int) -> int:
    """A hash of an action in a state, with what is carried."""
    code = np.uint64(state) * INCREMENT + np.uint64(action)
    for number in cells[0]:
        code = code * INCREMENT + np.uint64(number)
    return int(np.int64(code))


@inline
def is_banned(bans: np.ndarray, cells: np.ndarray, state: int, action: int) -> bool:
    """Among sorted ``attempt_key``s."""
    if not len(bans):
        return False
    key = attempt_key(cells, state, action)
    return bans[min(int(np.searchsorted(bans, key)), len(bans) - 1)] == key


@inline
def faces_unseen(model: Model, cells: np.ndarray, pose: int, at: int) -> bool:
    """Whether getting into a state would show more of the map."""
    return model.is_view and cells[at + model.around[pose, AHEAD], 0] == UNSEEN


@inline
def risk_of(
    model: Model,
    prices: Prices,
    cells: np.ndarray,
    state: tuple[int, int],
    span: tuple[int, int],
    chances: np.ndarray,
) -> float:
    """What an action's failures and jumps lose, on average."""
    (pose, at), risk = state, 0.0
    for outcome in range(span[0], span[1]):
        if chances[outcome] > 0 and model.outcomes[outcome, ENDS]:
            reward = ask(model.trees, len(model.outcomes) + outcome, cells, at, model.around[pose])
            if not _succeeds(prices, model.outcomes[outcome, ENDS], reward):
                risk += chances[outcome] * max(prices.prize - reward, prices.step)
    return risk


@inline
def _succeeds(prices: Prices, ends: int, reward: float) -> bool:
    return ends == 1 and reward >= prices.least_success


@kernel
def walk(
    model: Model,
    prices: Prices,
    bans: np.ndarray,
    cells: np.ndarray,
    origin: int,
    limit: float,
    walks: Walks,
) -> tuple[int, list[Exit]]:
    """Dijkstra's algorithm, as far as a cost. ``walks`` must have no state reached.

    Returns:
        How many states it reached, and the exits.
    """
    costs, area, exits = walks.costs, len(cells), [Exit(0.0, 0.0, 0.0, 0, 0, 0, False)][:0]
    chances, no_room = np.empty(len(model.outcomes)), np.empty((0, 0), np.uint8)
    costs[origin], walks.order[0] = 0.0, origin
    reached, queued = 1, push(walks.heap, 0, origin, 0.0)
    while queued:
        nearest, queued = pop(walks.heap, queued)
        state = int(np.int64(nearest))
        here = divmod(state, area)
        is_blind = faces_unseen(model, cells, here[0], here[1])
        for action in range(model.spans.shape[1]):
            span = possible(model, cells, here[0], here[1], action, chances)
            so_far = costs[state] + risk_of(model, prices, cells, here, span, chances)
            for outcome in range(span[0], span[1]):
                chance = chances[outcome]
                if chance < RARE or model.is_idle[here[0], outcome]:
                    continue
                pose, at, reward, ends, edits = follow(model, cells, here, outcome, action, no_room)
                target, leaves = pose * area + at, ends != 0 or edits
                gain = reward if leaves and reward > 0 else 0.0
                once = 0.0 if gain else max(-reward, prices.least)
                cost = so_far + once + (1 / chance - 1) * prices.step
                if ends == OFF_THE_MAP or cost > limit or not (leaves or cost < costs[target]):
                    continue
                if is_banned(bans, cells, state, action):
                    break
                if not leaves:
                    if costs[target] == np.inf:
                        walks.order[reached], reached = target, reached + 1
                    costs[target], walks.chances[target] = cost, chance
                    walks.came[target, 0], walks.came[target, 1] = state, action
                    queued = push(walks.heap, queued, target, cost)
                elif not is_blind and (not ends or _succeeds(prices, ends, reward)):
                    exits.append(Exit(cost, gain, chance, state, action, outcome, ends != 0))
    return reached, exits


@inline
def forget(walks: Walks, reached: int) -> None:
    """Readies them for the next ``walk``."""
    for index in range(reached):
        walks.costs[walks.order[index]] = np.inf
