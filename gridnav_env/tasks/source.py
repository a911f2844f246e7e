"""Drawing tasks: a map of the right split, then a start and a goal."""

import functools
import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from gridnav_env.dynamics.episodes import EPISODE
from gridnav_env.grid import TERRAIN, WALLS
from gridnav_env.jit import Kernel, inline, kernel
from gridnav_env.layouts import LAYOUTS, draw_terrain
from gridnav_env.randomness import INCREMENT, RNG, Record, mix
from gridnav_env.settings import Settings
from gridnav_env.solvers.expert import TIE, distances
from gridnav_env.tasks.placement import joined, place
from gridnav_env.tasks.splits import SPLITS, fingerprint, share_of_goals

_ORDER = np.dtype(
    [
        ("generate", np.bool_),
        ("density", np.float64),
        ("lots", np.int64, 2),  # The range of fingerprints, modulo 100, that the split owns.
        ("start", np.int64, 2),  # Negative unless given.
        ("goal", np.int64, 2),
        ("max_distance", np.float64),
        ("attempts", np.int64),
    ],
    align=True,
)


_ALL_LOTS = 0, 100


def _order(**fields: Any) -> Record:
    return np.array([tuple(fields[name] for name in _ORDER.names or ())], _ORDER)[0]


class TaskSource:
    """Draws the tasks that some settings describe.

    Attributes:
        blank: The map that every task starts from.
        goals: The cells that a goal is drawn from, as flat indices.
        split_by_walls: False where there are too few maps, so that goals are split instead.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.blank = np.zeros(settings.map_shape, np.int8)
        self.blank[WALLS] = settings.floor_plan
        layout = LAYOUTS[settings.layout]
        self._layout = layout.draw
        density = layout.density if settings.density is None else settings.density
        self.split_by_walls, floor = False, None
        if settings.map is None:
            self.split_by_walls, floor = _survey(layout.draw, settings.size, density)
        elif settings.terrain:  # A fixed map keeps its ground too.
            draw_terrain(self.blank, np.zeros(1, RNG)[0])
        self._order = _order(
            generate=settings.map is None,
            density=density,
            lots=SPLITS[settings.split] if self.split_by_walls else _ALL_LOTS,
            start=settings.start or -1,
            goal=settings.goal or -1,
            max_distance=settings.max_distance or np.inf,
            attempts=settings.how_many(2**25, 50_000, least=250),
        )
        if settings.one_task and settings.motion.poses == 1:
            self._order["attempts"] = 1  # Nothing is left to chance.
        self.goals = self._possible_goals(floor)

    def _possible_goals(self, floor: np.ndarray | None) -> np.ndarray:
        settings, reach = self.settings, self._order["max_distance"] + TIE
        if settings.goal is not None:
            if settings.start is not None and math.dist(settings.start, settings.goal) > reach:
                raise self._no_task()
            return np.array([np.ravel_multi_index(settings.goal, settings.size)])
        floor = _passable(self.blank[WALLS], settings.rules) if floor is None else floor
        goals = np.flatnonzero(floor)
        if not self.split_by_walls:
            goals = share_of_goals(goals, settings.split)
        if settings.start is not None:
            away = distances(self.blank, settings.rules, settings.start, False, reach)
            away = away.min(axis=0).ravel()
            goals = goals[(away[goals] > 0) & (away[goals] < np.inf)]
        if len(goals) == 0:
            raise self._no_task()
        return goals

    def draw(self, maps: np.ndarray, episodes: np.ndarray, which: np.ndarray) -> None:
        """Begins the next task, in place, for each episode that ``which`` (B,) marks."""
        arguments = self.settings.rules, self._order, self.goals, which
        if not _drawer(self._layout)(maps, episodes, *arguments):
            raise self._no_task()

    def _no_task(self) -> ValueError:
        settings = self.settings
        names = ["start", "goal", "max_distance", "terrain", "density"]
        causes = [f"{name}={getattr(settings, name)}" for name in names if getattr(settings, name)]
        if settings.goal is None:
            causes.append(f"split={settings.split!r}")
        return ValueError(
            f"no task exists on this {settings.size[0]}x{settings.size[1]} map with "
            f"{', '.join(causes)}: no route joins a start to a goal; loosen one of these, "
            "or use a map with more free cells"
        )


@functools.lru_cache(8)
def _survey(layout: Kernel, size: tuple[int, int], density: float) -> tuple[bool, np.ndarray]:
    """Draws sample maps: are there enough to split by walls, and which cells can be goals?"""
    room = Settings(size=size)
    interior, count = ~room.floor_plan, room.how_many(2**17, 512, least=4)
    maps, episodes = np.zeros((count, *room.map_shape), np.int8), np.zeros(count, EPISODE)
    episodes["seed"] = np.arange(count)
    anywhere = {"lots": _ALL_LOTS, "start": -1, "goal": -1, "max_distance": np.inf}
    order = _order(generate=True, density=density, attempts=1, **anywhere)
    goals, everyone = np.flatnonzero(interior), np.ones(count, bool)
    _drawer(layout)(maps, episodes, room.rules, order, goals, everyone)
    prints = [fingerprint(walls) for walls in maps[:, WALLS]]
    reached = all(any(low <= one % 100 < high for one in prints) for low, high in SPLITS.values())
    if reached or len(set(prints)) >= max(4, count // 4):
        return True, interior
    return False, (maps[:, WALLS] == 0).any(axis=0)


@functools.cache
def _drawer(layout: Kernel) -> Kernel:
    """The drawing kernel, compiled around one layout."""
    register_jitable(layout)

    def draw(
        maps: np.ndarray,
        episodes: np.ndarray,
        rules: Record,
        order: Record,
        goals: np.ndarray,
        which: np.ndarray,
    ) -> bool:
        complete = True
        for index in range(len(episodes)):
            episode, task, walls = episodes[index], maps[index], maps[index, WALLS]
            if not which[index]:
                continue
            episode.seed += INCREMENT
            episode.stream = mix(episode.seed)
            start = order.start[0], order.start[1]
            for _attempt in range(order.attempts):
                if order.generate:
                    _clear(walls)
                    if order.density > 0:
                        layout(walls, episode, order.density)
                    if not _admit(walls, order):
                        continue
                    if len(task) > TERRAIN:
                        draw_terrain(task, episode)
                if place(task, episode, rules, goals, start, order.max_distance):
                    break
            else:
                complete = False
                if order.attempts > 1:
                    break
        return complete

    draw.__qualname__ = f"draw_{layout.__name__}"  # So that each has its own files in the cache.
    return kernel(draw, calls=[layout])


@inline
def _clear(walls: np.ndarray) -> None:
    """Leaves an empty room with its border."""
    rows, cols = walls.shape
    flat = walls.reshape(-1)
    for cell in range(len(flat)):
        flat[cell] = 0
    for col in range(cols):
        walls[0, col] = walls[rows - 1, col] = 1
    for row in range(rows):
        walls[row, 0] = walls[row, cols - 1] = 1


@inline
def _admit(walls: np.ndarray, order: Record) -> bool:
    """Frees a given start and goal, and says whether the map is then in the split."""
    for cell in (order.start, order.goal):
        if cell[0] >= 0:
            walls[cell[0], cell[1]] = 0
    return order.lots[0] <= fingerprint(walls) % 100 < order.lots[1]


@kernel
def _passable(walls: np.ndarray, rules: Record) -> np.ndarray:
    """The free cells that have an open move."""
    passable = np.zeros(walls.shape, np.bool_)
    for row, col in np.ndindex(*walls.shape):
        if not walls[row, col]:
            for direction in range(8):
                passable[row, col] |= joined(walls, rules, (row, col), direction)
    return passable
