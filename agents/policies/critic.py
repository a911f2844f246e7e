"""The critic that goes with every planner.

It reads the planner's output and the agent's surroundings, and sends no gradient back: an error
in the values cannot harm what the planner has learned.
"""

import math

import numpy as np
from torch import nn

from agents.layers.operators import operator
from gridnav_env.dynamics.motion import Motion
from gridnav_env.grid import GOAL, LENGTHS, OFFSETS, WALLS
from gridnav_env.jit import argmax, divide, kernel

_HIDDEN = 64


def make_critic(planes: int, actions: int) -> nn.Module:
    """A net from ``critic_inputs`` (..., F) to values (..., 1), for maps of so many planes."""
    last = nn.Linear(_HIDDEN, 1)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(5 + actions + 8 * planes, _HIDDEN), nn.Tanh(), last)


def facings(motion: Motion) -> np.ndarray:
    """The compass direction of each action (O, A): the way it moves, or else turns to."""
    moves = motion.offset.any(axis=-1, keepdims=True)
    way = np.where(moves, motion.offset, motion.headings[motion.next_pose])
    return (way[:, :, None] == OFFSETS).all(axis=-1).argmax(axis=-1)


@kernel
def critic_inputs(
    maps: np.ndarray, states: np.ndarray, plans: np.ndarray, facing: np.ndarray, each_action: bool
) -> np.ndarray:
    """What the critic sees, turned to face an action, so that all directions learn together.

    Args:
        maps: (B, P, H, W).
        states: The agents' (pose, row, col), (B, 3).
        plans: The planner's output there, (B, A + 1).
        facing: From ``facings``.
        each_action: Whether to face every action, for Q(s, a), or the best one, for V(s).

    Returns:
        Features (B, A or 1, F): the planner's value, the goal's distance and bearing, how far
        each action's score falls short of the best, and the eight neighbours in each plane.
    """
    (count, planes, rows, cols), actions = maps.shape, plans.shape[1] - 1
    result = np.empty((count, actions if each_action else 1, 5 + actions + 8 * planes), np.float32)
    for index in range(count):
        seen, scores, value = maps[index], plans[index][:actions], plans[index, actions]
        pose, row, col = states[index, 0], states[index, 1], states[index, 2]
        goal_row, goal_col = divide(argmax(seen[GOAL]), cols)
        away = max(1.0, math.sqrt((goal_row - row) ** 2 + (goal_col - col) ** 2))
        best = argmax(scores)
        for slot, view in enumerate(result[index]):
            action = slot if each_action else best
            ahead = facing[pose, action]
            along = OFFSETS[ahead, 0] * (goal_row - row) + OFFSETS[ahead, 1] * (goal_col - col)
            view[0], view[1] = math.asinh(value), math.log(away)
            view[2], view[3] = away / max(rows, cols), along / (LENGTHS[ahead] * away)
            view[4] = ahead % 2
            for turn in range(actions):
                view[5 + turn] = math.log1p(scores[best] - scores[(action + turn) % actions])
            for turn in range(8):
                r, c = row + OFFSETS[(ahead + turn) % 8, 0], col + OFFSETS[(ahead + turn) % 8, 1]
                inside = 0 <= r < rows and 0 <= c < cols
                for plane in range(planes):
                    marked = seen[plane, r, c] if inside else plane == WALLS
                    view[5 + actions + 8 * plane + turn] = marked
    return result


@operator(
    "(Tensor maps, Tensor states, Tensor plans, Tensor facing, bool each_action) -> Tensor",
    lambda maps, _, plans, facing, each_action: plans.new_empty(
        maps.shape[0], facing.shape[1] if each_action else 1, plans.shape[1] + 4 + 8 * maps.shape[1]
    ),
)
def traceable_critic_inputs(*arguments: np.ndarray) -> np.ndarray:
    """``critic_inputs`` on tensors."""
    return critic_inputs(*arguments)
