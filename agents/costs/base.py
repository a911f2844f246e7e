"""What ``Navigator`` needs: a cost for each move."""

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
    """

    motion: Motion
    costs: np.ndarray
    kinds: np.ndarray
    open: np.ndarray


@runtime_checkable
class Costs(Protocol):
    """A source of ``MoveCosts``, such as an ``Agent`` or what ``learn_costs`` returns."""

    def read_map(self, source: Any) -> GridMap:
        """A user's map, with all of it that the costs depend on."""

    def move_costs(self, planes: np.ndarray, grid: GridMap) -> MoveCosts | None:
        """On planes with no goal that show ``grid``. None for an agent that must be played."""
