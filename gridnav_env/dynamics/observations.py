"""Observations from states, and back. ``gridnav_env.grid`` lists the planes of each."""

import numpy as np

from gridnav_env.dynamics.motion import State
from gridnav_env.grid import AGENT
from gridnav_env.jit import inline, kernel


@inline
def observe(planes: np.ndarray, state: np.ndarray, observation: np.ndarray) -> None:
    """Writes what an agent in a state (3,) sees of a map into an observation (P, H, W)."""
    area, source, target = planes[0].size, planes.reshape(-1), observation.reshape(-1)
    first_pose = len(planes) + 1
    # Slices whose indices start at 0 compile to block copies.
    _copy(source[: AGENT * area], target)
    _copy(source[AGENT * area :], target[(AGENT + 1) * area :])
    _clear(target[AGENT * area : (AGENT + 1) * area])
    _clear(target[first_pose * area :])
    observation[AGENT, state[1], state[2]] = 1
    if len(observation) > first_pose:
        observation[first_pose + state[0], state[1], state[2]] = 1


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inline
def _clear(target: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] = 0


@inline
def observe_some(
    maps: np.ndarray, episodes: np.ndarray, which: np.ndarray, observations: np.ndarray
) -> None:
    """``observe`` for the episodes with some indices."""
    for slot, index in enumerate(which):
        observe(maps[index], episodes[index].state, observations[slot])


def observation_of(planes: np.ndarray, state: State, pose_planes: int) -> np.ndarray:
    """``observe``, into a new array."""
    observation = np.empty((len(planes) + 1 + pose_planes, *planes.shape[1:]), np.int8)
    observe(planes, np.array(state, np.int64), observation)
    return observation


def map_planes(planes: int, pose_planes: int) -> list[int]:
    """Which of an observation's planes show the map."""
    return [plane for plane in range(planes - pose_planes) if plane != AGENT]


@kernel
def take_apart(observations: np.ndarray, pose_planes: int) -> tuple[np.ndarray, np.ndarray]:
    """The maps and the states (B, 3) that contiguous observations (B, P, H, W) show.

    The agent is where its plane is highest, and its pose is the highest plane at that cell.
    """
    count, planes, rows, cols = observations.shape
    first_pose, area = planes - pose_planes, rows * cols
    maps = np.empty((count, first_pose - 1, rows, cols), observations.dtype)
    states = np.zeros((count, 3), np.int64)
    for index in range(count):
        source, target = observations[index].reshape(-1), maps[index].reshape(-1)
        _copy(source[: AGENT * area], target)
        _copy(source[(AGENT + 1) * area : first_pose * area], target[AGENT * area :])
        row, col = divmod(observations[index, AGENT].argmax(), cols)
        states[index, 1], states[index, 2] = row, col
        if pose_planes:
            states[index, 0] = observations[index, first_pose:, row, col].argmax()
    return maps, states
