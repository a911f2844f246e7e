"""An episode's state, and how a step changes it."""

import numpy as np

from gridnav_env.dynamics.motion import State
from gridnav_env.dynamics.movers import advance
from gridnav_env.dynamics.rules import arrive, judge, shaping, veers
from gridnav_env.grid import WALLS, Cell
from gridnav_env.jit import inline, kernel
from gridnav_env.randomness import Record, uniform

EPISODE = np.dtype(
    [
        ("seed", np.uint64),  # Advances once an episode, so tasks do not depend on actions.
        ("stream", np.uint64),  # This episode's random numbers.
        ("state", np.int64, 3),  # The agent's (pose, row, col).
        ("start", np.int64, 3),
        ("goal", np.int64, 2),
        ("steps", np.int64),
        ("limit", np.int64),  # 0 until it is needed.
        ("collisions", np.int64),
        ("length", np.float64),  # The distance walked.
        ("reward", np.float64),  # The last step's.
        ("total", np.float64),  # The return so far.
        ("terminated", np.bool_),
        ("truncated", np.bool_),
        ("done", np.bool_),
        ("success", np.bool_),
    ],
    align=True,
)


@inline
def as_state(numbers: np.ndarray) -> State:
    """An array of three as a tuple, which can index."""
    return numbers[0], numbers[1], numbers[2]


@inline
def as_cell(numbers: np.ndarray) -> Cell:
    """An array of two as a tuple."""
    return numbers[0], numbers[1]


@inline
def begin(episode: Record, rules: Record, start: State, goal: Cell) -> None:
    """Puts an episode at the start of a task."""
    episode.state[0], episode.state[1], episode.state[2] = start
    episode.start[0], episode.start[1], episode.start[2] = start
    episode.goal[0], episode.goal[1] = goal
    episode.limit = rules.max_steps
    episode.steps = episode.collisions = 0
    episode.length = episode.reward = episode.total = 0.0
    episode.terminated = episode.truncated = episode.done = episode.success = False


@kernel
def begin_all(episodes: np.ndarray, rules: Record, starts: np.ndarray, goals: np.ndarray) -> None:
    """Puts each episode at the start (B, 3) of its given task."""
    for index in range(len(episodes)):
        begin(episodes[index], rules, as_state(starts[index]), as_cell(goals[index]))


@inline
def move(
    planes: np.ndarray, movers: np.ndarray, episode: Record, rules: Record, action: int
) -> None:
    """Takes an action on a map, as any movers (M, 3) move. The caller keeps the time limit."""
    made = action
    if rules.slip > 0:
        lot = uniform(episode)
        for option, chance in veers(rules, action):
            made, lot = option, lot - chance
            if lot < 0:
                break
    before = as_state(episode.state)
    after, bumped = arrive(planes[WALLS], rules, before, made)
    met = advance(planes[WALLS], movers, rules.wander, episode, before[1:], after[1:])
    reward, collided, ends = judge(planes, rules, after, made, bumped, met)
    episode.state[0], episode.state[1], episode.state[2] = after
    episode.reward = reward + shaping(rules, before, after, as_cell(episode.goal), ends)
    episode.total += episode.reward
    episode.length += 0.0 if bumped else rules.length[made]
    episode.collisions += collided
    episode.steps += 1
    episode.terminated = ends
    episode.success = ends and not collided
