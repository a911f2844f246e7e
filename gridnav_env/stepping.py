"""The simulator's kernels: steps of one episode or a batch, under their time limits.

Those that run at every step take the rules ``boxed``, as an array of one. numba takes ten times as
long to be handed a bare record.
"""

import numpy as np

from gridnav_env.dynamics.episodes import as_cell, as_state, move
from gridnav_env.dynamics.observations import observe
from gridnav_env.dynamics.sight import look
from gridnav_env.grid import WALLS
from gridnav_env.jit import inline, kernel, lean
from gridnav_env.randomness import Record
from gridnav_env.solvers.expert import shortest

World = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A batch's maps, the cells seen on each (B, H, W), and its episodes."""


@kernel
def default_limit(shape: tuple[int, int], shortest_steps: int) -> int:
    """The time limit of a task when ``max_steps`` is not given."""
    return 2 * max(shortest_steps, shape[0] + shape[1])


@inline
def _step(
    planes: np.ndarray, seen: np.ndarray, episode: Record, rules: Record, action: int
) -> None:
    if episode.done:
        episode.reward = 0.0
        return
    move(planes, episode, rules, action)
    if rules.view_radius:
        look(planes[WALLS], seen, episode.state[1], episode.state[2], rules.view_radius)
    # Few episodes last this long, so the others never pay for a shortest path.
    if episode.limit == 0 and episode.steps >= default_limit(planes.shape[1:], 0):
        _, steps = shortest(planes, rules, as_state(episode.start), as_cell(episode.goal))
        episode.limit = default_limit(planes.shape[1:], steps)
    episode.truncated = not episode.terminated and episode.steps == episode.limit
    episode.done = episode.terminated or episode.truncated


@lean
def open_eyes(world: World, boxed: np.ndarray) -> None:
    """Leaves only what can be seen from the start, in each episode that has just begun."""
    maps, seen, episodes = world
    for index, episode in enumerate(episodes):
        if episode.steps == 0:
            seen[index] = 0
            _, row, col = as_state(episode.state)
            look(maps[index, WALLS], seen[index], row, col, boxed[0].view_radius)


@lean
def step_one(
    maps: np.ndarray,
    seen: np.ndarray,
    episodes: np.ndarray,
    boxed: np.ndarray,
    action: int,
    observation: np.ndarray,
) -> tuple[float, bool, bool, bool]:
    """Steps and observes the first episode. Returns reward, terminated, truncated and success."""
    planes, episode, rules = maps[0], episodes[0], boxed[0]
    _step(planes, seen[0], episode, rules, action)
    observe(planes, seen[0], rules.hide_goal, episode.state, observation)
    return episode.reward, episode.terminated, episode.truncated, episode.success


@lean
def step_all(world: World, boxed: np.ndarray, actions: np.ndarray) -> bool:
    """Steps every episode that is not done. Steps none, and returns False, on a bad action."""
    (maps, seen, episodes), rules = world, boxed[0]
    for action in actions:
        if not 0 <= action < rules.actions:
            return False
    for index in range(len(episodes)):
        _step(maps[index], seen[index], episodes[index], rules, actions[index])
    return True


@kernel
def follow(world: World, rules: Record, table: np.ndarray) -> np.ndarray:
    """Steps each episode to its end, by an action for each of its states (B, O, H, W).

    Returns:
        The first episode's state at its start and after each step, (T + 1, 3).
    """
    maps, seen, episodes = world
    trail = [as_state(episodes[0].state)]
    for index, episode in enumerate(episodes):
        while not episode.done:
            action = np.int64(table[index][as_state(episode.state)])
            _step(maps[index], seen[index], episode, rules, action)
            if index == 0:
                trail.append(as_state(episode.state))
    return np.array(trail)
