"""What a move does and pays. The simulator, the exact solvers and evaluation all ask here."""

import math
from typing import Any

import numpy as np

from gridnav_env.checks import MAX_TERRAINS
from gridnav_env.dynamics.motion import WAITING, State
from gridnav_env.grid import GOAL, TERRAIN, WALLS, Cell
from gridnav_env.jit import inline, kernel, lean
from gridnav_env.randomness import Record

CRASH_REWARD = -1.0
"""What a collision pays by default, if it ends the episode."""

_TABLE = (
    max(motion.poses for motion in WAITING.values()),
    max(motion.actions for motion in WAITING.values()),
)
RULES = np.dtype(
    [
        ("poses", np.int64),
        ("actions", np.int64),
        # A ``Motion``, in the first rows and columns.
        ("next_pose", np.int64, _TABLE),
        ("previous_pose", np.int64, _TABLE),
        ("offset", np.int64, (*_TABLE, 2)),
        ("length", np.float64, _TABLE[1]),
        ("veers", np.int64, (_TABLE[1], 2)),
        ("diagonals", np.bool_),  # Whether any action moves diagonally.
        ("corner_cutting", np.bool_),
        ("crash_ends", np.bool_),
        ("shaping", np.bool_),
        ("shaping_gamma", np.float64),
        ("slip", np.float64),
        ("step_cost", np.float64),
        ("goal_reward", np.float64),
        ("collision_reward", np.float64),
        ("hazard_reward", np.float64),
        ("terrain", np.float64, MAX_TERRAINS),
        ("pits", np.int64),  # A bit for each kind of terrain.
        ("movers", np.int64),
        ("wander", np.float64),
        ("view_radius", np.int64),  # 0 for no fog.
        ("hide_goal", np.bool_),
        ("max_steps", np.int64),  # 0 leaves it to the task.
    ],
    align=True,
)
"""The settings that kernels read, as one record. ``Settings.rules`` fills it."""


@inline
def blocked(walls: np.ndarray, rules: Record, cell: Cell, target: Cell) -> bool:
    """Whether a move to a neighbouring cell meets the map's edge, a wall or a corner."""
    if not (0 <= target[0] < walls.shape[0] and 0 <= target[1] < walls.shape[1]):
        return True
    # The side cells of a straight move are its own two ends, so it needs no special case.
    corner = walls[cell[0], target[1]] | walls[target[0], cell[1]]
    return (walls[target] | (0 if rules.corner_cutting else corner)) != 0


@inline
def aim(rules: Record, state: State, action: int) -> State:
    """Where an action leads if nothing is in the way."""
    pose, row, col = state
    down, right = rules.offset[pose, action, 0], rules.offset[pose, action, 1]
    return rules.next_pose[pose, action], row + down, col + right


@inline
def ground(planes: np.ndarray, rules: Record, row: int, col: int) -> float:
    """What multiplies the cost of a move that ends in a cell."""
    for kind in range(len(planes) - TERRAIN):
        if planes[TERRAIN + kind, row, col]:
            return rules.terrain[kind]
    return 1.0


@lean
def is_pit(planes: np.ndarray, rules: Record, row: int, col: int) -> bool:
    """Whether entering a cell ends the episode."""
    for kind in range(len(planes) - TERRAIN if rules.pits else 0):
        if rules.pits >> kind & 1 and planes[TERRAIN + kind, row, col]:
            return True
    return False


@inline
def arrive(walls: np.ndarray, rules: Record, state: State, move: int) -> tuple[State, bool]:
    """Where the move that is really made, after any slip, ends; and whether it was blocked."""
    target = aim(rules, state, move)
    bumped = blocked(walls, rules, state[1:], target[1:])
    return state if bumped else target, bumped


@inline
def judge(
    planes: np.ndarray, rules: Record, after: State, move: int, bumped: bool, met_mover: bool
) -> tuple[float, bool, bool]:
    """A move's unshaped reward, whether it was a collision, and whether the episode ends."""
    _, row, col = after
    cost = rules.step_cost * rules.length[move] * (1 if bumped else ground(planes, rules, row, col))
    if met_mover or is_pit(planes, rules, row, col):
        return rules.hazard_reward - cost, True, True
    if bumped:
        return rules.collision_reward - cost, True, rules.crash_ends
    arrived = planes[GOAL, row, col] != 0
    return rules.goal_reward * arrived - cost, False, arrived


@lean
def outcome(
    planes: np.ndarray, rules: Record, state: State, move: int
) -> tuple[State, float, bool, bool]:
    """On a map with no movers: the new state, and what ``judge`` says."""
    after, bumped = arrive(planes[WALLS], rules, state, move)
    reward, collided, ends = judge(planes, rules, after, move, bumped, False)
    return after, reward, collided, ends


@lean
def veers(rules: Record, action: int) -> tuple[tuple[Any, float], ...]:
    """The moves that an action may turn into, each with its chance: ahead, left and right."""
    ahead, left, right = np.int64(action), rules.veers[action, 0], rules.veers[action, 1]
    return (ahead, 1 - rules.slip), (left, rules.slip / 2), (right, rules.slip / 2)


@lean
def shaping(rules: Record, before: State, after: State, goal: Cell, terminated: bool) -> float:
    """γΦ(s′) − Φ(s) (Ng, Harada and Russell, 1999).

    Φ is −step cost × straight-line distance to the goal, and 0 once the episode has terminated.
    """
    if not rules.shaping:
        return 0.0
    earlier = math.sqrt((goal[0] - before[1]) ** 2 + (goal[1] - before[2]) ** 2)
    remaining = math.sqrt((goal[0] - after[1]) ** 2 + (goal[1] - after[2]) ** 2)
    return rules.step_cost * (earlier - rules.shaping_gamma * (0.0 if terminated else remaining))


@inline
def dearest_route(rules: Record) -> float:
    """The cost, in steps, at which a route to the goal pays no better than a crash.

    Where collisions end nothing, a crash is taken to cost what the goal pays.
    """
    crash = rules.collision_reward if rules.crash_ends else -rules.goal_reward
    prize = rules.goal_reward - crash
    return prize / rules.step_cost if prize > 0 and rules.step_cost > 0 else np.inf


def route_return(rules: Record, lengths: np.ndarray, gamma: float = 1.0) -> np.ndarray:
    """The return of routes to the goal over plain ground. Below γ = 1 it is an estimate."""
    return rules["goal_reward"] * gamma ** (lengths - 1) - rules["step_cost"] * lengths


def quitting_return(rules: Record, time_limits: np.ndarray) -> np.ndarray:
    """A bound on the return of episodes on plain ground that reach neither a goal nor a hazard."""
    bump, step = rules["collision_reward"], rules["step_cost"]
    if rules["crash_ends"]:
        return np.maximum(-step * time_limits, bump - step)
    return (max(bump, 0) - step) * time_limits


@kernel
def open_moves(maps: np.ndarray, rules: Record, states: np.ndarray) -> np.ndarray:
    """Which actions aim at no obstacle, from one state (B, 3) of each map. Shape (B, A)."""
    masks = np.empty((len(maps), rules.actions), np.bool_)
    for index, action in np.ndindex(*masks.shape):
        state = states[index, 0], states[index, 1], states[index, 2]
        target = aim(rules, state, action)
        masks[index, action] = not blocked(maps[index, WALLS], rules, state[1:], target[1:])
    return masks


@kernel
def open_moves_everywhere(maps: np.ndarray, rules: Record) -> np.ndarray:
    """Which actions aim at neither an obstacle nor a pit, in every state. Shape (B, H, W, O, A)."""
    count, _, rows, cols = maps.shape
    masks = np.empty((count, rows, cols, rules.poses, rules.actions), np.bool_)
    for index, row, col, pose in np.ndindex(count, rows, cols, rules.poses):
        for action in range(rules.actions):
            (_, to_row, to_col), bumped = arrive(
                maps[index, WALLS], rules, (pose, row, col), action
            )
            falls = is_pit(maps[index], rules, to_row, to_col)
            masks[index, row, col, pose, action] = not (bumped or falls)
    return masks


@lean
def first_collision(walls: np.ndarray, rules: Record, cells: np.ndarray) -> int:
    """The first of some cells (T, 2) that a move from the one before cannot reach, or T."""
    for step in range(1, len(cells)):
        cell, target = (cells[step - 1, 0], cells[step - 1, 1]), (cells[step, 0], cells[step, 1])
        if blocked(walls, rules, cell, target):
            return step
    return len(cells)
