"""A map, built from views. How the agent moved is how its new view best fits that map."""

from typing import NamedTuple

import numpy as np

from agents.layers.expectation_kernel import REACH
from agents.world_model.situations import EMPTY, MARGIN, UNSEEN, Board
from gridnav_env.jit import inline, kernel

MOVES = np.array([(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)])
"""What a step may have been, in the frame that it began in: none, ahead, right, back or left."""
KINDS = 256
_ROOM = 6
"""The cells by which a map grows beyond need."""


class View(NamedTuple):
    """Minigrid's ``image`` (V, V, 3), and its ``direction`` counted from the north."""

    image: np.ndarray
    heading: int


def begin_map(view: View) -> Board:
    """From one view. The cell that the agent stands on shows nothing, and is taken to be empty."""
    middle = _border(view) + _ROOM
    cells = np.zeros((2 * middle + 1, 2 * middle + 1, 3), np.uint8)
    cells[middle, middle, 0] = EMPTY
    return laid_in(Board(cells, view.heading, middle, middle), view, 0)


def _border(view: View) -> int:
    return len(view.image) + 1 + MARGIN


def laid_in(board: Board, view: View, move: int) -> Board:
    """A new board, after one of ``MOVES``."""
    down, right = _turned(*MOVES[move], board.pose)
    after = Board(board.cells.copy(), view.heading, board.row + down, board.col + right)
    _draw(after.cells, view.image, after[1:])
    return after


def with_room(board: Board, view: View) -> Board:
    """Grown, if the next view might not fit."""
    cells, pose, row, col = board
    gaps = np.array([(row, len(cells) - 1 - row), (col, cells.shape[1] - 1 - col), (0, 0)])
    if gaps[:2].min() >= _border(view):
        return board
    padding = _ROOM * (gaps < _border(view)) * [[1], [1], [0]]
    grown = np.pad(cells, padding)
    grown[padding[0, 0], padding[1, 0]], grown[0, 0] = UNSEEN, cells[0, 0]
    return Board(grown, pose, int(row + padding[0, 0]), int(col + padding[1, 0]))


@kernel
def _turned(down: int, right: int, heading: int) -> tuple[int, int]:
    for _ in range(heading):
        down, right = right, -down
    return down, right


@inline
def _place(side: int, across: int, along: int, state: tuple[int, int, int]) -> tuple[int, int]:
    """Where a cell of a view lies. The agent is in the middle of the view's near edge."""
    down, right = _turned(along + 1 - side, across - side // 2, state[0])
    return state[1] + down, state[2] + right


@inline
def _number(image: np.ndarray, across: int, along: int, channel: int) -> int:
    """An empty cell has no colour and no state, whatever its view says."""
    return image[across, along, channel] if channel == 0 or image[across, along, 0] != EMPTY else 0


@kernel
def _draw(cells: np.ndarray, image: np.ndarray, state: tuple[int, int, int]) -> None:
    for across, along in np.ndindex(len(image), len(image)):
        row, col = _place(len(image), across, along, state)
        if (row, col) == state[1:]:  # There the view shows what is carried.
            row = col = 0
        if image[across, along, 0] != UNSEEN:
            for channel in range(3):
                cells[row, col, channel] = _number(image, across, along, channel)


@kernel
def compare(
    cells: np.ndarray,
    state: tuple[int, int, int],
    image: np.ndarray,
    heading: int,
    restless: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A view against the map, for each of ``MOVES`` from a state.

    The cell that was ahead is left out. In a corridor, opening a door would look like a step.

    Returns:
        The cells that differ, within reach and beyond, (5, 2). And of those beyond that held each
        kind of thing, how many were seen again and how many differ, (5, ``KINDS``, 2).
    """
    misfits = np.zeros((len(MOVES), 2), np.int64)
    changes = np.zeros((len(MOVES), KINDS, 2), np.int32)
    (pose, top, left), side = state, len(image)
    ahead = _turned(-1, 0, pose)
    for move in range(len(MOVES)):
        down, right = _turned(MOVES[move, 0], MOVES[move, 1], pose)
        for across, along in np.ndindex(side, side):
            row, col = _place(side, across, along, (heading, top + down, left + right))
            offset, was, now = (row - top, col - left), cells[row, col, 0], image[across, along, 0]
            if offset == ahead or offset == (down, right) or was == UNSEEN or now == UNSEEN:
                continue
            differs, is_far = False, int(max(abs(offset[0]), abs(offset[1])) > REACH)
            for channel in range(3):
                differs |= cells[row, col, channel] != _number(image, across, along, channel)
            misfits[move, is_far] += differs and not (restless[was] or restless[now])
            changes[move, was, 0] += is_far
            changes[move, was, 1] += is_far and differs
    return misfits, changes
