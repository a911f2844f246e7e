"""The classical way through fog: plan on what is known, and plan again on seeing more.

Unseen cells are taken for free. If the goal has not been seen, the nearest unseen cell stands in
for it, which is Yamauchi's frontier exploration. It reads only what the agent has seen.
"""

import numpy as np

from gridnav_env.grid import GOAL, TERRAIN
from gridnav_env.randomness import Record
from gridnav_env.solvers.expert import Solution, solve


def solve_known(known: np.ndarray, rules: Record) -> Solution:
    """``solve`` for maps as far as they are known. Without fog that is ``solve`` itself."""
    if not rules["view_radius"]:
        return solve(known, rules)
    assumed = known[:, :TERRAIN].copy()
    lost = ~assumed[:, GOAL].any(axis=(1, 2))
    assumed[lost, GOAL] = known[lost, -1]
    return solve(assumed, rules)


def replan(known: np.ndarray, states: np.ndarray, rules: Record) -> np.ndarray:
    """The replanner's actions (B,) in states (B, 3). Of equal actions it takes the first."""
    return solve_known(known, rules).optimal[np.arange(len(known)), *states.T].argmax(axis=1)
