"""What an agent can see from its cell."""

import numpy as np

from gridnav_env.jit import inline, lean


@lean
def look(walls: np.ndarray, seen: np.ndarray, row: int, col: int, radius: int) -> None:
    """Marks as seen the cells of a square that no wall hides, and always the eight neighbours.

    Light passes only through cells that have been seen, so the shape of a shadow tells nothing
    about an unseen cell. Hence the order, from the agent outwards.
    """
    rows, cols = walls.shape
    for row_turn in range(2 * min(radius, rows) + 1):
        down = _outwards(row_turn)
        if not 0 <= row + down < rows:
            continue
        for col_turn in range(2 * min(radius, cols) + 1):
            right = _outwards(col_turn)
            if 0 <= col + right < cols and not seen[row + down, col + right]:
                # Where the line runs midway between two cells, either may let it through.
                seen[row + down, col + right] = (
                    max(abs(down), abs(right)) <= 1
                    or _is_clear(walls, seen, row, col, down, right, 0)
                    or _is_clear(walls, seen, row, col, down, right, 1)
                )


@inline
def _outwards(turn: int) -> int:
    """0, −1, 1, −2, 2 and so on."""
    return (turn >> 1) ^ -(turn & 1)


@inline
def _is_open(walls: np.ndarray, seen: np.ndarray, row: int, col: int) -> bool:
    return seen[row, col] != 0 and walls[row, col] == 0


@inline
def _is_clear(
    walls: np.ndarray, seen: np.ndarray, row: int, col: int, down: int, right: int, bias: int
) -> bool:
    """Bresenham's line. It passes no wall, and not between two walls that touch at a corner."""
    steps = max(abs(down), abs(right))
    row_error = col_error = steps - bias
    for step in range(steps):
        to_row, to_col = row, col
        row_error, col_error = row_error + 2 * abs(down), col_error + 2 * abs(right)
        if row_error >= 2 * steps:
            to_row, row_error = row + (1 if down > 0 else -1), row_error - 2 * steps
        if col_error >= 2 * steps:
            to_col, col_error = col + (1 if right > 0 else -1), col_error - 2 * steps
        if step and not _is_open(walls, seen, row, col):
            return False
        if not (_is_open(walls, seen, row, to_col) or _is_open(walls, seen, to_row, col)):
            return False
        row, col = to_row, to_col
    return True
