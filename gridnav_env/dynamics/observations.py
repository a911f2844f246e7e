"""Observations from states, and back. ``gridnav_env.grid`` lists the planes of each."""

import itertools
from collections.abc import Iterator

import numpy as np

from gridnav_env.dynamics.motion import State
from gridnav_env.dynamics.sight import look
from gridnav_env.grid import AGENT, GOAL, MOVER_PLANES, NO_MOVERS, NOW, WALLS
from gridnav_env.jit import argmax, copy, divide, fill, kernel, lean

NO_FOG = np.zeros((0, 0), np.int8)


@lean
def observe(
    planes: np.ndarray,
    seen: np.ndarray,
    movers: np.ndarray,
    hide_goal: bool,
    state: np.ndarray,
    observation: np.ndarray,
) -> None:
    """Writes what an agent knows of a map into an observation (P, H, W).

    Args:
        planes: The true map.
        seen: Which cells it has seen, (H, W) of 0 and 1; empty if there is no fog.
        movers: (M, 3). There are none under fog.
        hide_goal: Whether the goal too must have been seen.
        state: The agent's (pose, row, col).
        observation: Where to write.
    """
    area, known = planes[0].size, seen.flat
    first_pose = len(planes) + 1 + MOVER_PLANES * (movers.size > 0) + (seen.size > 0)
    fill(observation, 0)
    copy(planes[:AGENT], observation)
    copy(planes[AGENT:], observation[AGENT + 1 :])
    for index in range(len(movers)):
        heading, row, col = movers[index, 0], movers[index, 1], movers[index, 2]
        observation[np.uint32(len(planes) + 1 + heading), np.uint32(row), np.uint32(col)] = 1
    if seen.size:
        for plane in range(first_pose - 1):
            if plane != AGENT and (plane != GOAL or hide_goal):
                shown = observation[plane].flat
                for cell in range(area):
                    shown[cell] &= known[cell]
        unseen = observation[first_pose - 1].flat
        for cell in range(area):
            unseen[cell] = 1 - known[cell]
    observation[AGENT, state[1], state[2]] = 1
    if len(observation) > first_pose:
        observation[first_pose + state[0], state[1], state[2]] = 1


@lean
def observe_some(
    maps: np.ndarray,
    seen: np.ndarray,
    movers: np.ndarray,
    episodes: np.ndarray,
    hide_goal: bool,
    which: np.ndarray,
    observations: np.ndarray,
) -> None:
    """``observe`` for some indices into a batch's maps, seen cells, movers and episodes."""
    for slot, index in enumerate(which):
        now, state = movers[index, NOW], episodes[index].state
        observe(maps[index], seen[index], now, hide_goal, state, observations[slot])


def observation_of(planes: np.ndarray, state: State, pose_planes: int) -> np.ndarray:
    """The observation of a map as it is known, and of a state."""
    observation = np.empty((len(planes) + 1 + pose_planes, *planes.shape[1:]), np.int8)
    observe(planes, NO_FOG, NO_MOVERS, False, np.array(state, np.int64), observation)
    return observation


def known_along(
    planes: np.ndarray, cells: np.ndarray, view_radius: int | None, hide_goal: bool
) -> Iterator[np.ndarray]:
    """A map as it is known at each cell (T, 2) of a walk."""
    if view_radius is None:
        yield from itertools.repeat(planes, len(cells))
        return
    seen = np.zeros_like(planes[WALLS])
    observations = np.empty((1, len(planes) + 2, *seen.shape), np.int8)
    for row, col in cells.tolist():
        look(planes[WALLS], seen, row, col, view_radius)
        observe(planes, seen, NO_MOVERS, hide_goal, np.array([0, row, col]), observations[0])
        yield take_apart(observations, 0)[0][0]


def map_planes(planes: int, pose_planes: int) -> list[int]:
    """Which of an observation's planes show the map."""
    return [plane for plane in range(planes - pose_planes) if plane != AGENT]


@kernel
def take_apart(observations: np.ndarray, pose_planes: int) -> tuple[np.ndarray, np.ndarray]:
    """The maps and the states (B, 3) that contiguous observations (B, P, H, W) show.

    The agent is where its plane is highest, and its pose is the highest plane at that cell.
    """
    count, planes, rows, cols = observations.shape
    first_pose = planes - pose_planes
    maps = np.empty((count, first_pose - 1, rows, cols), observations.dtype)
    states = np.zeros((count, 3), np.int64)
    for index in range(count):
        copy(observations[index][:AGENT], maps[index])
        copy(observations[index][AGENT + 1 : first_pose], maps[index][AGENT:])
        row, col = divide(argmax(observations[index, AGENT]), cols)
        states[index, 1], states[index, 2] = row, col
        marks = observations[index, first_pose:, row, col]
        for pose in range(1, pose_planes):
            if marks[pose] > marks[states[index, 0]]:
                states[index, 0] = pose
    return maps, states
