"""The critic that goes with every planner.

It reads the planner's output and the agent's surroundings, and sends no gradient back: an error
in the values cannot harm what the planner has learned.
"""

import math

import numpy as np
from torch import nn

from gridnav_env.grid import AGENT, GOAL, LENGTHS, OFFSETS, WALLS
from gridnav_env.jit import kernel

_HIDDEN = 64


def make_critic(planes: int, moves: int) -> nn.Module:
    """A net from ``views`` (..., F) to values (..., 1), for observations of ``planes`` planes."""
    last = nn.Linear(_HIDDEN, 1)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(5 + moves + 8 * (planes - 1), _HIDDEN), nn.Tanh(), last)


@kernel
def views(observations: np.ndarray, plans: np.ndarray, each_action: bool) -> np.ndarray:
    """What the critic sees, turned to face an action, so that all directions learn together.

    Args:
        observations: (B, P, H, W).
        plans: The planner's output at the agent's cells, (B, A + 1).
        each_action: Whether to face every action, for Q(s, a), or the best one, for V(s).

    Returns:
        Features (B, A or 1, F): the planner's value, the goal's distance and bearing, how far
        each move's score falls short of the best, and the eight neighbours in each plane.
    """
    count, planes, rows, cols = observations.shape
    moves = plans.shape[1] - 1
    facings = moves if each_action else 1
    result = np.empty((count, facings, 5 + moves + 8 * (planes - 1)), np.float32)
    for index in range(count):
        seen, scores, value = observations[index], plans[index, :moves], plans[index, moves]
        row, col = divmod(seen[AGENT].argmax(), cols)
        goal_row, goal_col = divmod(seen[GOAL].argmax(), cols)
        away, best = max(1.0, math.hypot(goal_row - row, goal_col - col)), scores.argmax()
        for slot, view in enumerate(result[index]):
            action = slot if each_action else best
            facing = action * 8 // moves
            along = OFFSETS[facing, 0] * (goal_row - row) + OFFSETS[facing, 1] * (goal_col - col)
            view[0], view[1] = math.asinh(value), math.log(away)
            view[2], view[3] = away / max(rows, cols), along / (LENGTHS[facing] * away)
            view[4] = facing % 2
            for turn in range(moves):
                view[5 + turn] = math.log1p(scores[best] - scores[(action + turn) % moves])
            for turn in range(8):
                r, c = row + OFFSETS[(facing + turn) % 8, 0], col + OFFSETS[(facing + turn) % 8, 1]
                inside = 0 <= r < rows and 0 <= c < cols
                for kind in range(planes - 1):
                    plane = kind + (kind >= AGENT)
                    marked = seen[plane, r, c] if inside else plane == WALLS
                    view[5 + moves + 8 * kind + turn] = marked
    return result
