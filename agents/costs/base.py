"""What ``Navigator`` needs: a cost for each move."""

import itertools
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from gridnav_env.dynamics.motion import Motion
from gridnav_env.maps import GridMap


class MoveCosts(NamedTuple):
    """What each move costs on one map, whatever the goal.

    Attributes:
        motion: The moves.
        costs: For each kind of cell, those of the moves if they are open, (U, A) float64.
        kinds: Each cell's kind, (H, W) int32.
        open: A bit for each move out of each cell that nothing blocks, (H, W) uint16.
        place: The name of the remembered place that the map was taken for, if any.
        emphasis: A factor for each kind of cell (U,) that keeps a planner to the same places when
            it is given only the mean of a cell's moves.
    """

    motion: Motion
    costs: np.ndarray
    kinds: np.ndarray
    open: np.ndarray
    place: str | None = None
    emphasis: np.ndarray | float = 1.0

    @classmethod
    def even(cls, motion: Motion, moves: np.ndarray) -> MoveCosts:
        """Under which each of the open ``moves`` costs its length."""
        return cls(motion, motion.length[None], np.zeros(moves.shape, np.int32), moves)


def clear_moves(blocked: np.ndarray, motion: Motion) -> np.ndarray:
    """``MoveCosts.open`` for the moves that have no blocked cell in the rectangle that they span.

    No point between the centres of such a rectangle is nearer to a wall than all of those are. So
    a disc that can stand on them can make the move.
    """
    (rows, cols), reach = blocked.shape, motion.reach
    free, moves = np.pad(~blocked, reach), np.zeros(blocked.shape, np.uint16)
    for move, offset in enumerate(motion.offset[0]):
        clear, spans = ~blocked, [range(min(part, 0), max(part, 0) + 1) for part in offset]
        for down, right in itertools.product(*spans):
            clear &= free[reach + down :, reach + right :][:rows, :cols]
        moves |= clear * np.uint16(1 << move)
    return moves


@runtime_checkable
class Costs(Protocol):
    """A source of ``MoveCosts``, such as an ``Agent`` or what ``learn_costs`` returns."""

    def read_map(self, source: Any) -> GridMap:
        """A user's map, with all of it that the costs depend on."""

    def move_costs(self, planes: np.ndarray, grid: GridMap) -> MoveCosts | None:
        """On planes with no goal that show ``grid``. None for an agent that must be played."""
