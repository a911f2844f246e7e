"""The model's state, and the part of it that a rule may depend on or change.

A cell is C small numbers. A *situation* is 26 cells, (26, C): the agent's own, which holds what it
carries, and then the 5×5 around it. Its rows are called slots. An *edit* has the same shape, and
says what each number becomes.
"""

from typing import NamedTuple

import numpy as np

from agents.layers.expectation_kernel import REACH
from gridnav_env.jit import inline, kernel

OWN = 0
OFFSETS = np.array([(0, 0), *(np.argwhere(np.ones((2 * REACH + 1,) * 2)) - REACH)])
"""Each slot's (row, col) from the agent. In a view's frame, north is ahead."""
SLOTS = len(OFFSETS)
NEAR = np.flatnonzero(np.abs(OFFSETS).max(axis=1) <= 1)[1:]
"""The slots of the 3×3 patch."""
TURNED = np.array(
    [OFFSETS @ np.linalg.matrix_power([[0, -1], [1, 0]], turns) for turns in range(4)]
)
"""``OFFSETS`` on the map, for an agent that faces N, E, S or W. Shape (4, 26, 2)."""
MARGIN = REACH + 1
"""Around a board. It saves checks of bounds, and leaves its first cell out of every patch."""

UNSEEN, EMPTY = 0, 1
"""What the first of a view's three numbers may be, besides a kind of thing."""
SAME = 256
"""In a test, in place of a value: whether a thing's number equals that of the thing carried."""
KEEP, COPY = -1, 256
"""In an edit, in place of a value: no change; and, plus a slot, what that slot held."""


def slot_at(offset: np.ndarray | tuple[int, int]) -> int:
    """The slot of a (row, col) within ``REACH``."""
    return int(1 + (offset[0] + REACH) * (2 * REACH + 1) + offset[1] + REACH)


AHEAD = slot_at((-1, 0))


class Board(NamedTuple):
    """A state: the map and the agent.

    Attributes:
        cells: (H, W, C) uint8, with its ``MARGIN``. The first cell is the agent's ``OWN`` slot.
        pose: For a view, the heading.
        row: On ``cells``.
        col: Likewise.
    """

    cells: np.ndarray
    pose: int
    row: int
    col: int


@inline
def cell_of(slot: int, at: int, around: np.ndarray) -> int:
    """Where a slot lies among cells in a line, from the agent's place and the slots' distances."""
    return 0 if slot == OWN else at + around[slot]


@inline
def passes(cells: np.ndarray, cell: int, channel: int, value: int) -> bool:
    """Whether one of a cell's numbers has a value."""
    if value != SAME:
        return cells[cell, channel] == value
    are_things = cells[cell, 0] > EMPTY and cells[0, 0] > EMPTY
    return are_things and cells[cell, channel] == cells[0, channel]


@kernel
def run_tests(situations: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """Each test (F, 3), as (slot, channel, value), in each situation. Shape (N, F)."""
    results = np.empty((len(situations), len(tests)), np.uint8)
    for row in range(len(situations)):
        for test in range(len(tests)):
            results[row, test] = passes(
                situations[row], tests[test, 0], tests[test, 1], tests[test, 2]
            )
    return results


@kernel
def situation_at(cells: np.ndarray, row: int, col: int, offsets: np.ndarray) -> np.ndarray:
    """Of a board's cells, with its slots at some offsets (26, 2)."""
    situation = np.empty((SLOTS, cells.shape[2]), np.uint8)
    for slot in range(SLOTS):
        r, c = (0, 0) if slot == OWN else (row + offsets[slot, 0], col + offsets[slot, 1])
        for channel in range(cells.shape[2]):
            situation[slot, channel] = cells[r, c, channel]
    return situation


@kernel
def count_marks(cells: np.ndarray) -> None:
    """Planes show nothing carried. So the own slot says how many marks each has left on the map.

    It holds 1 for none, 2 for one and 3 for more. ``cells`` are a board's, in a line.
    """
    for channel in range(cells.shape[1]):
        marks = 0
        for cell in range(1, len(cells)):
            marks += cells[cell, channel]
        cells[0, channel] = 1 + min(marks, 2)
