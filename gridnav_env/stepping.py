"""The simulator's kernels: steps of one episode or a batch, under their time limits.

Those that run at every step take the rules ``boxed``, as an array of one. numba takes ten times as
long to be handed a bare record.
"""

from typing import Any

import numpy as np

from gridnav_env.dynamics.episodes import as_state, move
from gridnav_env.dynamics.observations import observe
from gridnav_env.dynamics.sight import look
from gridnav_env.grid import NOW, WALLS
from gridnav_env.jit import inline, kernel, lean
from gridnav_env.randomness import Record

World = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""A batch's maps, the cells seen on each (B, H, W), its movers (B, 2, M, 3) and its episodes."""


@inline
def default_limit(shape: tuple[int, int], shortest_steps: Any) -> Any:
    """The time limit of a task, or of an array of them, when ``max_steps`` is not given."""
    return 2 * np.maximum(shortest_steps, shape[0] + shape[1])


@inline
def _step(world: World, index: int, rules: Record, action: int) -> bool:
    """Returns whether the episode needs a time limit now, which it is yet to be given."""
    planes, seen, episode = world[0][index], world[1][index], world[3][index]
    if episode.done:
        episode.reward = 0.0
        return False
    move(planes, world[2][index, NOW], episode, rules, action)
    if rules.view_radius:
        look(planes[WALLS], seen, episode.state[1], episode.state[2], rules.view_radius)
    episode.truncated = not episode.terminated and episode.steps == episode.limit
    episode.done = episode.terminated or episode.truncated
    # Few episodes last this long, so the others never pay for a shortest path.
    is_long = episode.steps + 1 >= default_limit(planes.shape[1:], 0)
    return is_long and episode.limit == 0 and not episode.done


@lean
def open_eyes(world: World, boxed: np.ndarray) -> None:
    """Leaves only what can be seen from the start, in each episode that has just begun."""
    maps, seen, _, episodes = world
    for index, episode in enumerate(episodes):
        if episode.steps == 0:
            seen[index] = 0
            _, row, col = as_state(episode.state)
            look(maps[index, WALLS], seen[index], row, col, boxed[0].view_radius)


@lean
def step_one(
    maps: np.ndarray,
    seen: np.ndarray,
    movers: np.ndarray,
    episodes: np.ndarray,
    boxed: np.ndarray,
    action: int,
    observation: np.ndarray,
) -> tuple[bool, tuple[float, bool, bool, bool]]:
    """Steps and observes the first episode.

    Returns:
        Whether it needs a time limit; and the reward, terminated, truncated and success.
    """
    episode, rules = episodes[0], boxed[0]
    needs_limit = _step((maps, seen, movers, episodes), 0, rules, action)
    observe(maps[0], seen[0], movers[0, NOW], rules.hide_goal, episode.state, observation)
    return needs_limit, (episode.reward, episode.terminated, episode.truncated, episode.success)


@lean
def step_all(world: World, boxed: np.ndarray, actions: np.ndarray) -> int:
    """Steps every episode that is not done, and returns how many need a time limit.

    On a bad action it steps none, and returns −1.
    """
    rules, needy = boxed[0], 0
    for action in actions:
        if not 0 <= action < rules.actions:
            return -1
    for index, action in enumerate(actions):
        needy += _step(world, index, rules, action)
    return needy


@kernel
def follow(world: World, rules: Record, table: np.ndarray) -> np.ndarray:
    """Steps each episode to its end, by an action for each of its states (B, O, H, W).

    Each must have its time limit.

    Returns:
        The first episode's state at its start and after each step, (T + 1, 3).
    """
    episodes = world[3]
    trail = [as_state(episodes[0].state)]
    for index, episode in enumerate(episodes):
        while not episode.done:
            _step(world, index, rules, np.int64(table[index][as_state(episode.state)]))
            if index == 0:
                trail.append(as_state(episode.state))
    return np.array(trail)
