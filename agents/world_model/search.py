"""The search's upper level: best-first over the boards that edits lead to.

A board counts as new only if it lets the agent reach something, with what it carries, that no
cheaper board did, or with more reward in hand. That is width-based search (Lipovetzky and Geffner,
2012). Without it, the places to drop a thing multiply without end. The other boards wait, and are
searched for a better plan while there are nodes to spare.
"""

import heapq
from typing import NamedTuple

import numpy as np

from agents.world_model.curiosity import Curiosity, read_tries
from agents.world_model.experience import EDIT
from agents.world_model.situations import EMPTY
from agents.world_model.successors import Model, edited, possible
from agents.world_model.walks import (
    Exit,
    Prices,
    Walks,
    faces_unseen,
    forget,
    is_banned,
    new_walks,
    risk_of,
    walk,
)
from gridnav_env.jit import copy, helper, inline, kernel
from gridnav_env.randomness import INCREMENT, mix

NO_ACTION = -1
_NEW, _WAITING, _NONE_LEFT = range(3)
"""The tiers of boards."""
_MOST_NEW, _MOST_IF_STUCK = 2000, 4
"""New boards in one search. A retry is a long shot, and not worth a long search."""
_DROPS = 4
"""Of the places to put a thing down, only the nearest few are tried."""
# What an aim is charged beside its way, in steps. A successful ending is charged nothing.
_UNTRIED, _LOOK, _RETRY, _DESTRUCTIVE = -16.0, 16.0, 24.0, 64.0
_FAMILIARITY = 8.0
"""More steps for a retry, each time that the tries double."""


class Aims(NamedTuple):
    """What a plan may lead to, besides a successful ending, a gain, or an unseen cell.

    Attributes:
        quota: An action with fewer tries than this is worth one.
        is_stuck: Whether it has no better idea than to retry the least tried of the safe actions.
        spare_nodes: How many boards may be searched that are not new.
        further_nodes: How many more new ones, besides as many as those, once it has some aim.
        has_gains: Whether edits can pay, so that a dearer plan may still be better.
        watched: The slots that count as reached.
        drops: Whether each edit only puts down what is carried, (E,).
        destroys: Whether it does away with a thing, (E,).
        bans: The sorted ``attempt_key``s of what has failed in this episode.
    """

    quota: float
    is_stuck: bool
    spare_nodes: int
    further_nodes: int
    has_gains: bool
    watched: np.ndarray
    drops: np.ndarray
    destroys: np.ndarray
    bans: np.ndarray


class _Node(NamedTuple):
    """A board and a state on it, by an exit of its parent's. ``loss`` is costs less gains."""

    cells: np.ndarray
    origin: int
    loss: float
    gain: float
    parent: int
    exit: Exit


class _Frontier(NamedTuple):
    """What is still to be searched.

    Attributes:
        queue: The exits to follow, as (tier, cost, node, exit).
        losses: The least at which each state has been met, by its board's hash plus the state. No
            state is 0, so the hash alone marks a board that has been searched.
        left: How many more nodes each tier may have.
    """

    queue: list
    losses: dict
    left: np.ndarray


class _Aim(NamedTuple):
    """A state on a node's board, and any last action there."""

    loss: float
    node: int
    state: int
    action: int
    chance: float


@kernel
def search(
    model: Model, prices: Prices, aims: Aims, curiosity: Curiosity, cells: np.ndarray, origin: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The plan of the least loss that it finds, from a state. It has no steps if there is none.

    Returns:
        Each step's action, and the board and the state that should follow, (T, 3), or −1 where it
        expects none; the chance that they do, (T,); and the boards.
    """
    walks, none = new_walks(model.poses * len(cells)), Exit(0.0, 0.0, 1.0, 0, 0, 0, False)
    nodes, best = [_Node(cells, origin, 0.0, 0.0, -1, none)], _Aim(np.inf, -1, 0, NO_ACTION, 0.0)
    nodes_left = np.array([_MOST_IF_STUCK, 0] if aims.is_stuck else [_MOST_NEW, aims.spare_nodes])
    frontier = _Frontier([(0, 0.0, 0, none)][:0], {0: 0.0}, nodes_left)
    # No aim brings more than this, so no dearer way to one can be better.
    best_gain = (
        np.inf if aims.has_gains else prices.prize - _UNTRIED * prices.step * (aims.quota > 0)
    )
    # Where things can be put down, a bare cell is nothing new, whatever comes to lie there.
    counts, gains_at, tier = (cells[:, 0] != EMPTY) | ~aims.drops.any(), {0: 0.0}, _NEW
    while tier != _NONE_LEFT:
        number, node = len(nodes) - 1, nodes[-1]
        limit = best.loss + best_gain - node.loss
        reached, exits = walk(model, prices, aims.bans, node.cells, node.origin, limit, walks)
        aim = _best_aim(model, prices, aims, curiosity, node, exits, walks, reached)
        if node.loss + aim.loss < best.loss:
            best = _Aim(node.loss + aim.loss, number, aim.state, aim.action, aim.chance)
            nodes_left[_NEW] = min(nodes_left[_NEW], aims.spare_nodes + aims.further_nodes)
        if tier == _NEW:
            is_new = _is_new(model, aims, node, walks.order[:reached], counts, gains_at)
            tier = _NEW if is_new or not number else _WAITING
        forget(walks, reached)
        drops = 0
        for way in exits:
            is_drop = aims.drops[model.outcomes[way.outcome, EDIT]]
            drops += is_drop
            goes_on = not way.ends and not _is_gamble(model, aims, way)
            if frontier.left[tier] and goes_on and not (is_drop and drops > _DROPS):
                cost = node.loss + node.gain + way.cost
                heapq.heappush(frontier.queue, (tier, cost, number, way))
        tier = _open_next(model, frontier, nodes, best.loss + best_gain)
    return _trace(model, prices, aims, nodes, best, walks)


@helper
def _open_next(model: Model, frontier: _Frontier, nodes: list[_Node], limit: float) -> int:
    """Adds the next node that is worth a search to ``nodes``, and returns its tier."""
    while len(frontier.queue):
        tier, cost, parent, way = heapq.heappop(frontier.queue)
        if cost >= limit or not frontier.left[tier]:
            continue
        cells, gain = nodes[parent].cells, nodes[parent].gain + way.gain
        after, pose, at = edited(
            model, cells, divmod(way.state, len(cells)), way.outcome, way.action
        )
        state = pose * len(cells) + at
        board = _hash_of(after, nodes[0].cells)
        key = board + state
        if tier == _NEW and board in frontier.losses:  # It has only come there by another way.
            heapq.heappush(frontier.queue, (_WAITING, cost, parent, way))
        elif key not in frontier.losses or cost - gain < frontier.losses[key]:
            frontier.losses[key] = frontier.losses[board] = cost - gain
            frontier.left[tier] -= 1
            nodes.append(_Node(after, state, cost - gain, gain, parent, way))
            return tier
    return _NONE_LEFT


@helper
def _hash_of(cells: np.ndarray, first: np.ndarray) -> int:
    """Of the numbers in which a board differs from the first."""
    now, then, code = cells.ravel(), first.ravel(), np.uint64(0)
    for index in range(len(now)):
        if now[index] != then[index]:
            code = mix(code + np.uint64(256 * index + now[index]))
    return int(np.int64(code))


@helper
def _is_new(
    model: Model,
    aims: Aims,
    node: _Node,
    reached: np.ndarray,
    counts: np.ndarray,
    gains_at: dict[int, float],
) -> bool:
    """Notes each (cell that counts, its content, what is carried) in reach, and the gain."""
    cells, is_new = node.cells, False
    for state in reached:
        pose, at = divmod(state, len(cells))
        for slot in aims.watched:
            cell = at + model.around[pose, slot]
            if not counts[cell]:
                continue
            code = np.uint64(cell)
            for channel in range(cells.shape[1]):
                code = code * INCREMENT + np.uint64(256 * cells[cell, channel] + cells[0, channel])
            key = int(np.int64(code))
            if gains_at.get(key, -1.0) < node.gain:
                gains_at[key], is_new = node.gain, True
    return is_new


@inline
def _is_gamble(model: Model, aims: Aims, way: Exit) -> bool:
    """Whether a thing becomes who knows what, as a box does. That is a look, and ends a plan."""
    return not way.ends and way.chance <= 0.5 and aims.destroys[model.outcomes[way.outcome, EDIT]]


@helper
def _best_aim(
    model: Model,
    prices: Prices,
    aims: Aims,
    curiosity: Curiosity,
    node: _Node,
    exits: list[Exit],
    walks: Walks,
    reached: int,
) -> _Aim:
    """On one board, with its loss from there on. A look or a try is taken to win the prize."""
    best, cells = _Aim(0.0 if node.gain else np.inf, 0, node.origin, NO_ACTION, 1.0), node.cells
    for way in exits:
        loss = way.cost - way.gain
        if _is_gamble(model, aims, way):
            loss = walks.costs[way.state] + prices.step * _LOOK - prices.prize
        if (way.ends or _is_gamble(model, aims, way)) and loss < best.loss:
            best = _Aim(loss, 0, way.state, way.action, way.chance)
    tries, chances = np.empty(model.spans.shape[1]), np.empty(len(model.outcomes))
    for state in walks.order[:reached]:
        (pose, at), there = divmod(state, len(cells)), walks.costs[state] - prices.prize
        if faces_unseen(model, cells, pose, at):
            loss = there + prices.step * _LOOK
            if loss < best.loss:
                best = _Aim(loss, 0, state, NO_ACTION, 1.0)
        elif (aims.quota or aims.is_stuck) and there + _UNTRIED * prices.step < best.loss:
            own_pose = 0 if model.is_view else pose
            read_tries(curiosity, cells, at, model.around[pose], own_pose, tries)
            for action in range(len(tries)):
                if tries[action] < aims.quota or aims.is_stuck:
                    charge = _charge(
                        model, prices, aims, cells, (pose, at), action, tries[action], chances
                    )
                    loss = there + prices.step * charge
                    if loss < best.loss and not is_banned(aims.bans, cells, state, action):
                        best = _Aim(loss, 0, state, action, 1.0)
    return best


@inline
def _charge(
    model: Model,
    prices: Prices,
    aims: Aims,
    cells: np.ndarray,
    state: tuple[int, int],
    action: int,
    tries: float,
    chances: np.ndarray,
) -> float:
    """For a try, in steps. One that would spoil the episode comes last."""
    span, destroys = possible(model, cells, state[0], state[1], action, chances), 0.0
    for outcome in range(span[0], span[1]):
        destroys += chances[outcome] * aims.destroys[model.outcomes[outcome, EDIT]]
    if tries < aims.quota:
        return _UNTRIED + _DESTRUCTIVE * destroys
    if risk_of(model, prices, cells, state, span, chances):
        return np.inf
    return _RETRY + _FAMILIARITY * np.log2(1 + tries) + _DESTRUCTIVE * destroys


@helper
def _trace(
    model: Model, prices: Prices, aims: Aims, nodes: list[_Node], aim: _Aim, walks: Walks
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps to an aim, found from the last back. Each board's walks are made again."""
    steps, chances, boards = [(aim.action, -1, -1)], [aim.chance], [nodes[0].cells][:0]
    number, state = aim.node, aim.state
    while number >= 0:
        node, board = nodes[number], len(boards)
        boards.append(node.cells)
        forget(walks, walk(model, prices, aims.bans, node.cells, node.origin, np.inf, walks)[0])
        while state != node.origin:
            steps.append((walks.came[state, 1], board, state))
            chances.append(walks.chances[state])
            state = walks.came[state, 0]
        if node.parent >= 0:
            steps.append((node.exit.action, board, state))
            chances.append(node.exit.chance)
        number, state = node.parent, node.exit.state
    stacked = np.empty((len(boards), *nodes[0].cells.shape), np.uint8)
    for index, cells in enumerate(boards):
        copy(cells, stacked[index])
    last = int(aim.action == NO_ACTION)
    return np.array(steps)[last:][::-1], np.array(chances)[last:][::-1], stacked
