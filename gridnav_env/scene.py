"""What a picture of an episode shows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gridnav_env.grid import MOVER_PLANES, NO_MOVERS, Cell
from gridnav_env.settings import Settings


class Scene(NamedTuple):
    """One moment.

    Attributes:
        planes: The map; under fog, as the agent knows it.
        route: The cells visited, from the start on.
        crashed: Whether the episode has ended in failure.
        heading: The way that the agent faces, or zeros.
        seen: Under fog, the cells that have been seen, (H, W).
        pits: Which cells are pits, (H, W).
        movers: Each one's (heading, row, col), (M, 3).
    """

    planes: np.ndarray
    route: Sequence[Cell]
    crashed: bool = False
    heading: Cell = (0, 0)
    seen: np.ndarray | None = None
    pits: np.ndarray | None = None
    movers: np.ndarray = NO_MOVERS

    @classmethod
    def of(
        cls, known: np.ndarray, settings: Settings, route: Sequence[Cell], crashed: bool, pose: int
    ) -> Self:
        """From a map of the settings' ``known_shape``."""
        return cls(
            known[: settings.map_shape[0]],
            route,
            crashed,
            settings.motion.heading(pose),
            1 - known[-1] if settings.has_fog else None,
            settings.pits_on(known) if settings.rules["pits"] else None,
            np.argwhere(known[-MOVER_PLANES:]) if settings.movers else NO_MOVERS,
        )
