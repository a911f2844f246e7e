"""Obstacles that move. A mover is (heading, row, col), with headings 0 to 3 for N, E, S and W."""

import numpy as np

from gridnav_env.dynamics.motion import State
from gridnav_env.grid import HEADINGS, MOVER_PLANES, WALLS, Cell
from gridnav_env.jit import inline, kernel
from gridnav_env.randomness import Record, uniform

_LEFT, _RIGHT, ROUND = 3, 1, 2
"""In quarter turns."""


@inline
def mover_at(movers: np.ndarray, index: int) -> State:
    """A row of movers (M, 3)."""
    heading, row, col = movers[index, 0], movers[index, 1], movers[index, 2]
    return int(np.int64(heading)), int(np.int64(row)), int(np.int64(col))


@inline
def onward(walls: np.ndarray, mover: State, turn: int) -> State:
    """A mover after a ``turn`` and a step: a cell on, or turned round by a wall or the edge."""
    (_, row, col), heading = mover, (mover[0] + turn) & 3
    # Past the edge it aims at its own cell. That saves a branch, which would be mispredicted.
    to_row = min(max(row + HEADINGS[heading, 0], 0), walls.shape[0] - 1)
    to_col = min(max(col + HEADINGS[heading, 1], 0), walls.shape[1] - 1)
    goes = (walls[np.uint32(to_row), np.uint32(to_col)] == 0) & ((to_row != row) | (to_col != col))
    return heading ^ ROUND * (not goes), row + goes * (to_row - row), col + goes * (to_col - col)


@inline
def turns(wander: float) -> tuple[tuple[int, float], ...]:
    """The turns that a mover may make before its step, each with its chance."""
    return (_LEFT, wander / 2), (_RIGHT, wander / 2), (0, 1 - wander)


@inline
def _draw_turn(wander: float, rng: Record) -> int:
    lot = uniform(rng)
    for turn, chance in turns(wander):
        if lot < chance:
            return turn
        lot -= chance
    return 0


@inline
def meet(before: Cell, after: Cell, mover_before: Cell, mover_after: Cell) -> bool:
    """Whether the agent and a mover end a step on one cell, or swap cells."""
    swap = _same(after, mover_before) & _same(before, mover_after)
    return _same(after, mover_after) | swap


@inline
def _same(one: Cell, other: Cell) -> bool:
    return (one[0] == other[0]) & (one[1] == other[1])


@inline
def advance(
    walls: np.ndarray, movers: np.ndarray, wander: float, rng: Record, before: Cell, after: Cell
) -> bool:
    """Steps movers (M, 3) in place, and says whether any meets the agent on its own step."""
    met = False
    for index in range(len(movers)):
        mover = mover_at(movers, index)
        moved = onward(walls, mover, _draw_turn(wander, rng) if wander else 0)
        movers[index, 0], movers[index, 1], movers[index, 2] = moved
        met |= meet(before, after, mover[1:], moved[1:])
    return met


@kernel
def roll_on(
    maps: np.ndarray, movers: np.ndarray, wander: float, rngs: np.ndarray, steps: int
) -> np.ndarray:
    """Where movers (B, M, 3) are after each of some steps, by chance. Shape (B, T, M, 3)."""
    later, nowhere = np.empty((len(maps), steps, *movers.shape[1:]), np.int16), (-1, -1)
    for index in range(len(maps)):
        now = movers[index].copy()
        for step in range(steps):
            advance(maps[index, WALLS], now, wander, rngs[index], nowhere, nowhere)
            later[index, step] = now
    return later


def mover_planes(movers: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """From movers (…, M, 3) to their planes (…, 4, H, W), for maps of a shape (…, H, W)."""
    planes = np.zeros((*movers.shape[:-2], MOVER_PLANES, *shape[-2:]), np.int8)
    planes[*np.indices((*movers.shape[:-2], 1), sparse=True)[:-1], *np.moveaxis(movers, -1, 0)] = 1
    return planes


def with_movers(maps: np.ndarray, movers: np.ndarray) -> np.ndarray:
    """Maps (…, P, H, W), followed by the planes of any movers (…, M, 3)."""
    if not movers.size:
        return maps
    return np.concatenate([maps, mover_planes(movers, maps.shape)], axis=-3)
