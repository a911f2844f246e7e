"""The simulator's kernels: steps of one episode or a batch, under their time limits."""

import numpy as np

from gridnav_env.dynamics.episodes import as_cell, as_state, move
from gridnav_env.dynamics.observations import observe
from gridnav_env.jit import inline, kernel
from gridnav_env.randomness import Record
from gridnav_env.solvers.expert import shortest


@kernel
def default_limit(shape: tuple[int, int], shortest_steps: int) -> int:
    """The time limit of a task when ``max_steps`` is not given."""
    return 2 * max(shortest_steps, shape[0] + shape[1])


@inline
def _step(planes: np.ndarray, episode: Record, rules: Record, action: int) -> None:
    if episode.done:
        episode.reward = 0.0
        return
    move(planes, episode, rules, action)
    # Few episodes last this long, so the others never pay for a shortest path.
    if episode.limit == 0 and episode.steps >= default_limit(planes.shape[1:], 0):
        _, steps = shortest(planes, rules, as_state(episode.start), as_cell(episode.goal))
        episode.limit = default_limit(planes.shape[1:], steps)
    episode.truncated = not episode.terminated and episode.steps == episode.limit
    episode.done = episode.terminated or episode.truncated


@inline
def step_one(
    maps: np.ndarray, episodes: np.ndarray, rules: Record, action: int, observation: np.ndarray
) -> tuple[float, bool, bool, bool]:
    """Steps and observes the first episode. Returns reward, terminated, truncated and success."""
    episode = episodes[0]
    _step(maps[0], episode, rules, action)
    observe(maps[0], episode.state, observation)
    return episode.reward, episode.terminated, episode.truncated, episode.success


@inline
def step_all(maps: np.ndarray, episodes: np.ndarray, rules: Record, actions: np.ndarray) -> bool:
    """Steps every episode that is not done. Steps none, and returns False, on a bad action."""
    for action in actions:
        if not 0 <= action < rules.actions:
            return False
    for index in range(len(episodes)):
        _step(maps[index], episodes[index], rules, actions[index])
    return True


@kernel
def follow(maps: np.ndarray, episodes: np.ndarray, rules: Record, table: np.ndarray) -> np.ndarray:
    """Steps each episode to its end, by an action for each of its states (B, O, H, W).

    Returns:
        The first episode's state at its start and after each step, (T + 1, 3).
    """
    trail = [as_state(episodes[0].state)]
    for index, episode in enumerate(episodes):
        while not episode.done:
            _step(maps[index], episode, rules, table[index][as_state(episode.state)])
            if index == 0:
                trail.append(as_state(episode.state))
    return np.array(trail)
