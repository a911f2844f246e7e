"""The classical way through a world that is not static: plan as if it were, at every step.

Under fog, unseen cells are taken for free. If the goal has not been seen, the nearest unseen cell
stands in for it, which is Yamauchi's frontier exploration. It reads only what the agent has seen.

Among movers, it keeps off each of them and off the cell ahead of each.
"""

import numpy as np

from gridnav_env.dynamics.episodes import as_state
from gridnav_env.dynamics.rules import arrive
from gridnav_env.grid import GOAL, HEADINGS, TERRAIN, WALLS
from gridnav_env.jit import kernel
from gridnav_env.randomness import Record
from gridnav_env.solvers.expert import TIE, Solution, solve

_NO_ROUTE, _UNSAFE = 1e6, 2e6
"""What a step costs if it leads to no clear route, and if it leads to a cell that is shunned."""


def solve_known(known: np.ndarray, rules: Record) -> Solution:
    """``solve`` for maps as far as they are known. Without fog that is ``solve`` itself."""
    if not rules["view_radius"]:
        return solve(known, rules)
    assumed = known[:, :-1].copy()
    lost = ~assumed[:, GOAL].any(axis=(1, 2))
    assumed[lost, GOAL] = known[lost, -1]
    return solve(assumed, rules)


def replan(known: np.ndarray, states: np.ndarray, rules: Record) -> np.ndarray:
    """The replanner's actions (B,) in states (B, 3). Of equal actions it takes the first."""
    return solve_known(known, rules).optimal[np.arange(len(known)), *states.T].argmax(axis=1)


def cells_ahead(movers: np.ndarray) -> np.ndarray:
    """Where movers (B, M, 3) stand, and where they face: (B, 2 M, 2)."""
    return np.hstack([movers[..., 1:], movers[..., 1:] + HEADINGS[movers[..., 0]]])


def replan_round(
    maps: np.ndarray, shunned: np.ndarray, states: np.ndarray, rules: Record
) -> np.ndarray:
    """``replan`` for a route that enters none of some cells (B, N, 2).

    Where there is none, it takes the step towards the goal that enters none, or failing that any.
    """
    marks = np.zeros_like(maps[:, :1])
    rows, cols = np.moveaxis(shunned.clip(0, np.subtract(maps.shape[2:], 1)), -1, 0)
    marks[np.arange(len(maps))[:, None], 0, rows, cols] = 1
    # They are one more kind of pit, since like pits they block no corner.
    wary = np.array([rules])[0]
    wary["pits"] |= 1 << (maps.shape[1] - TERRAIN)
    clear = np.hstack([maps, marks])
    clear[:, GOAL] &= 1 - marks[:, 0]
    detour, direct = solve(clear, wary).distance, solve(maps, rules).distance
    costs = np.minimum(detour, _NO_ROUTE + _UNSAFE * marks + direct)
    return _cheapest_steps(maps, rules, costs, states)


@kernel
def _cheapest_steps(
    maps: np.ndarray, rules: Record, costs: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """The actions (B,) that lead to the least of some costs (B, O, H, W)."""
    actions = np.zeros(len(maps), np.int64)
    for index in range(len(maps)):
        least = np.inf
        for action in range(rules.actions):
            after, bumped = arrive(maps[index, WALLS], rules, as_state(states[index]), action)
            cost = rules.length[action] + costs[index][after]
            if not bumped and cost < least - TIE:
                actions[index], least = action, cost
    return actions
