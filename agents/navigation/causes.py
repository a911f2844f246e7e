"""What really stands in the way, for messages."""

import itertools
from typing import Any

import numpy as np

from agents.navigation.legs import leg_gap
from agents.navigation.margins import Margins
from agents.navigation.stops import Units
from gridnav_env.grid import Cell

_WALL, _UNEXPLORED, _MASK = "a wall", "unexplored space", "the keep-out mask"


class Causes:
    """Explains why a cell cannot be stood on or reached.

    Args:
        margins: The robot's room.
        unexplored: The cells (H, W) that the map knows nothing of, if it has such.
        units: The user's.
    """

    def __init__(self, margins: Margins, unexplored: np.ndarray | None, units: Units) -> None:
        self._margins, self._radius = margins, f"the radius {units.say_length(margins.radius)}"
        self._unexplored = margins.walls & (False if unexplored is None else unexplored)
        self._walls = margins.walls & ~self._unexplored

    def at(self, cell: Cell) -> str:
        """Where a blocked cell is, as in "on a wall"."""
        margins, centre = self._margins, np.array(cell, float)
        solids = {
            "the map's edge": np.zeros_like(self._walls),
            _WALL: self._walls,
            _UNEXPLORED: self._unexplored,
            _MASK: margins.solid & ~margins.walls,
        }
        gaps = {name: leg_gap(one, centre, centre, margins.reach) for name, one in solids.items()}
        nearest = min(gaps, key=lambda name: gaps[name])
        if gaps[nearest] > margins.reach:
            return "where costs is infinite"
        if gaps[nearest] > 0:
            return f"within {self._radius} of {nearest}"
        return f"{'on' if nearest == _WALL else 'in'} {nearest}"

    def between(self, start: Cell, goal: Cell, corner_cutting: bool) -> str:
        """The fewest things without which two cells would be joined; "" if it can only be walls."""
        margins = self._margins
        given = {name: getattr(margins, name) for name in ("walls", "radius", "keepout", "costs")}
        suspects: dict[str, dict[str, Any]] = {}
        if margins.keepout is not None:
            suspects[f"{_MASK} is in the way"] = {"keepout": None}
        if margins.costs is not None:
            suspects["infinite costs are in the way"] = {"costs": None}
        if margins.radius:
            suspects[f"the gaps are too narrow for {self._radius}"] = {"radius": 0}
        if self._unexplored.any():
            suspects[f"{_UNEXPLORED} is in the way (--unknown free opens it)"] = {
                "walls": self._walls
            }

        def are_joined_without(causes: tuple[str, ...]) -> bool:
            changes = {name: one for cause in causes for name, one in suspects[cause].items()}
            regions = Margins(**given | changes).regions(corner_cutting)
            return bool(regions[start] == regions[goal])

        if suspects and not are_joined_without(tuple(suspects)):
            return "walls are in the way"
        for count in range(1, len(suspects)):
            if found := list(filter(are_joined_without, itertools.combinations(suspects, count))):
                return ", or ".join(map(" and ".join, found))
        return " and ".join(suspects)
