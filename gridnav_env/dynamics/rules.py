"""What a move does. The simulator, the exact solvers and evaluation all ask here."""

import math

import numpy as np

from gridnav_env.checks import MAX_TERRAINS
from gridnav_env.grid import GOAL, LENGTHS, OFFSETS, TERRAIN, WALLS
from gridnav_env.jit import inline, kernel
from gridnav_env.randomness import Record

GOAL_REWARD = 1.0
COLLISION_REWARD = -1.0

RULES = np.dtype(
    [
        ("moves", np.int64),
        ("stride", np.int64),  # An action's compass direction is action × stride.
        ("corner_cutting", np.bool_),
        ("crash_ends", np.bool_),
        ("shaping", np.bool_),
        ("shaping_gamma", np.float64),
        ("slip", np.float64),
        ("step_cost", np.float64),
        ("terrain", np.float64, MAX_TERRAINS),
        ("max_steps", np.int64),  # 0 leaves it to the task.
    ],
    align=True,
)
"""The settings that kernels read, as one record. ``Settings.rules`` fills it."""


@inline
def blocked(walls: np.ndarray, rules: Record, row: int, col: int, direction: int) -> bool:
    """Whether a move in a compass direction meets the map's edge, a wall or a corner."""
    to_row, to_col = row + OFFSETS[direction, 0], col + OFFSETS[direction, 1]
    if not (0 <= to_row < walls.shape[0] and 0 <= to_col < walls.shape[1]):
        return True
    # The side cells of a straight move are its own two ends, so it needs no special case.
    corner = walls[row, to_col] | walls[to_row, col]
    return (walls[to_row, to_col] | (0 if rules.corner_cutting else corner)) != 0


@inline
def ground(planes: np.ndarray, rules: Record, row: int, col: int) -> float:
    """What multiplies the cost of entering a cell."""
    for kind in range(len(planes) - TERRAIN):
        if planes[TERRAIN + kind, row, col]:
            return rules.terrain[kind]
    return 1.0


@inline
def outcome(
    planes: np.ndarray, rules: Record, row: int, col: int, move: int
) -> tuple[int, int, float, bool, bool]:
    """The result of the move that is really made, after any slip.

    Returns:
        The new row and column, the unshaped reward, whether it collided, whether the episode ends.
    """
    direction = move * rules.stride
    cost = rules.step_cost * LENGTHS[direction]
    if blocked(planes[WALLS], rules, row, col, direction):
        return row, col, COLLISION_REWARD - cost, True, rules.crash_ends
    row, col = row + OFFSETS[direction, 0], col + OFFSETS[direction, 1]
    arrived = planes[GOAL, row, col] != 0
    return row, col, GOAL_REWARD * arrived - cost * ground(planes, rules, row, col), False, arrived


@inline
def veers(rules: Record, action: int) -> tuple[tuple[int, float], ...]:
    """The moves that an action may turn into, each with its chance: ahead, left and right."""
    left, right = (action - 1) & (rules.moves - 1), (action + 1) & (rules.moves - 1)
    return (action + 0, 1 - rules.slip), (left, rules.slip / 2), (right, rules.slip / 2)


@inline
def shaping(
    rules: Record, before: tuple[int, int], after: tuple[int, int], terminated: bool
) -> float:
    """γΦ(s′) − Φ(s) (Ng, Harada and Russell, 1999), from the offsets to the goal.

    Φ is −step cost × straight-line distance, and 0 once the episode has terminated.
    """
    if not rules.shaping:
        return 0.0
    remaining = 0.0 if terminated else math.sqrt(after[0] ** 2 + after[1] ** 2)
    earlier = math.sqrt(before[0] ** 2 + before[1] ** 2)
    return rules.step_cost * (earlier - rules.shaping_gamma * remaining)


@kernel
def open_moves(planes: np.ndarray, rules: Record, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Which actions aim at no obstacle, from one cell of each map (B, P, H, W). Shape (B, A)."""
    masks = np.empty((len(planes), rules.moves), np.bool_)
    for index, action in np.ndindex(*masks.shape):
        walls, direction = planes[index, WALLS], action * rules.stride
        masks[index, action] = not blocked(walls, rules, rows[index], cols[index], direction)
    return masks
