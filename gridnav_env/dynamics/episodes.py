"""An episode's state, and how a step changes it."""

import numpy as np

from gridnav_env.dynamics.rules import outcome, shaping, veers
from gridnav_env.grid import AGENT, LENGTHS, Cell
from gridnav_env.jit import inline, kernel
from gridnav_env.randomness import Record, uniform
from gridnav_env.solvers.expert import shortest

EPISODE = np.dtype(
    [
        ("seed", np.uint64),  # Advances once an episode, so tasks do not depend on actions.
        ("stream", np.uint64),  # This episode's random numbers.
        ("row", np.int64),
        ("col", np.int64),
        ("start_row", np.int64),
        ("start_col", np.int64),
        ("goal_row", np.int64),
        ("goal_col", np.int64),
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
def begin(episode: Record, rules: Record, start: Cell, goal: Cell) -> None:
    """Puts an episode at the start of a task."""
    episode.row, episode.col = start
    episode.start_row, episode.start_col = start
    episode.goal_row, episode.goal_col = goal
    episode.limit = rules.max_steps
    episode.steps = episode.collisions = 0
    episode.length = episode.reward = episode.total = 0.0
    episode.terminated = episode.truncated = episode.done = episode.success = False


@kernel
def begin_all(episodes: np.ndarray, rules: Record, starts: np.ndarray, goals: np.ndarray) -> None:
    """Puts each episode at the start of its given task."""
    for index in range(len(episodes)):
        start, goal = (starts[index, 0], starts[index, 1]), (goals[index, 0], goals[index, 1])
        begin(episodes[index], rules, start, goal)


@kernel
def default_limit(shape: tuple[int, int], shortest_steps: int) -> int:
    """The time limit of a task when ``max_steps`` is not given."""
    return 2 * max(shortest_steps, shape[0] + shape[1])


@inline
def _advance(planes: np.ndarray, episode: Record, rules: Record, move: int) -> None:
    if episode.done:
        episode.reward = 0.0
        return
    if rules.slip > 0:
        lot, options = uniform(episode), veers(rules, move)
        for move, chance in options:  # noqa: B007
            lot -= chance
            if lot < 0:
                break
    row, col, reward, collided, ends = outcome(planes, rules, episode.row, episode.col, move)
    goal = episode.goal_row, episode.goal_col
    before, after = (goal[0] - episode.row, goal[1] - episode.col), (goal[0] - row, goal[1] - col)
    planes[AGENT, episode.row, episode.col] = 0
    planes[AGENT, row, col] = 1
    episode.row, episode.col = row, col
    episode.reward = reward + shaping(rules, before, after, ends)
    episode.total += episode.reward
    episode.length += 0.0 if collided else LENGTHS[move * rules.stride]
    episode.collisions += collided
    episode.steps += 1
    # Few episodes last this long, so the others never pay for a shortest path.
    if episode.limit == 0 and episode.steps >= default_limit(planes.shape[1:], 0):
        _, steps = shortest(planes, rules, (episode.start_row, episode.start_col), goal)
        episode.limit = default_limit(planes.shape[1:], steps)
    episode.terminated = ends
    episode.success = ends and not collided
    episode.truncated = not ends and episode.steps == episode.limit
    episode.done = ends or episode.truncated


@inline
def step_one(
    planes: np.ndarray, episodes: np.ndarray, rules: Record, action: int
) -> tuple[float, bool, bool, bool]:
    """Steps the first episode. Returns its reward, terminated, truncated and success."""
    episode = episodes[0]
    _advance(planes[0], episode, rules, action)
    return episode.reward, episode.terminated, episode.truncated, episode.success


@inline
def step_all(planes: np.ndarray, episodes: np.ndarray, rules: Record, actions: np.ndarray) -> bool:
    """Steps every episode that is not done. Steps none, and returns False, on a bad action."""
    for action in actions:
        if not 0 <= action < rules.moves:
            return False
    for index in range(len(episodes)):
        _advance(planes[index], episodes[index], rules, actions[index])
    return True


@kernel
def follow(
    planes: np.ndarray, episodes: np.ndarray, rules: Record, table: np.ndarray
) -> np.ndarray:
    """Steps each episode to its end, by an action for each of its cells (B, H, W).

    Returns:
        The first episode's cells as flat indices, one for each step and one for its start.
    """
    cols = planes.shape[3]
    trail = [np.int32(episodes[0].row * cols + episodes[0].col)]
    for index, episode in enumerate(episodes):
        while not episode.done:
            _advance(planes[index], episode, rules, table[index, episode.row, episode.col])
            if index == 0:
                trail.append(np.int32(episode.row * cols + episode.col))
    return np.array(trail)
