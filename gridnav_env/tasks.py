"""Drawing tasks: a map of the right split, then a start and a goal."""

import functools
import inspect
from pathlib import Path

import numpy as np
from numba.extending import register_jitable

from gridnav_env.episodes import EPISODE
from gridnav_env.expert import TIE, distances
from gridnav_env.grid import TERRAIN, WALLS
from gridnav_env.jit import Kernel, inline, kernel
from gridnav_env.layouts import LAYOUTS, draw_terrain
from gridnav_env.placement import place
from gridnav_env.randomness import INCREMENT, RNG, Record, mix
from gridnav_env.rules import blocked
from gridnav_env.settings import Settings
from gridnav_env.splits import SPLITS, fingerprint, share_of_goals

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


class TaskSource:
    """Draws the tasks that some settings describe.

    Attributes:
        blank: The planes (P, H, W) that every task starts from.
        split_by_walls: False where there are too few maps, so that goals are split instead.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.blank = np.zeros(settings.shape, np.int8)
        self.blank[WALLS] = settings.floor_plan
        layout = LAYOUTS[settings.layout]
        self._layout = layout.draw
        self._order = order = np.zeros(1, _ORDER)[0]
        order["generate"] = settings.map is None
        order["density"] = layout.density if settings.density is None else settings.density
        order["lots"] = 0, 100
        order["start"] = order["goal"] = -1
        order["max_distance"] = np.inf
        order["attempts"] = 1

        if settings.map is None:
            self.split_by_walls, floor = self._survey()
        else:
            self.split_by_walls, floor = False, _passable(self.blank[WALLS], settings.rules)
            if settings.terrain:  # A fixed map keeps its ground too.
                draw_terrain(self.blank, np.zeros(1, RNG)[0])
        if self.split_by_walls:
            order["lots"] = SPLITS[settings.split]
        order["start"], order["goal"] = settings.start or -1, settings.goal or -1
        order["max_distance"] = settings.max_distance or np.inf
        order["attempts"] = np.clip(2**25 // settings.cells, 250, 50_000)
        self._goals = self._possible_goals(floor)

    def _survey(self) -> tuple[bool, np.ndarray]:
        """Draws sample maps: are there enough to split by walls, and which cells can be goals?"""
        interior = self.blank[WALLS] == 0
        count = int(np.clip(2**16 // self.settings.cells, 4, 256))
        planes = np.repeat(self.blank[None, :TERRAIN], count, axis=0)
        episodes = np.zeros(count, EPISODE)
        episodes["seed"] = np.arange(count)
        arguments = self.settings.rules, self._order, np.flatnonzero(interior), False
        _drawer(self._layout)(planes, episodes, *arguments)
        kinds = len({fingerprint(walls) for walls in planes[:, WALLS]})
        if kinds >= max(4, count // 4):
            return True, interior
        return False, (planes[:, WALLS] == 0).any(axis=0)

    def _possible_goals(self, floor: np.ndarray) -> np.ndarray:
        settings, goals = self.settings, np.flatnonzero(floor)
        if settings.goal is not None:
            goals = np.array([np.ravel_multi_index(settings.goal, settings.size)])
        elif not self.split_by_walls:
            goals = share_of_goals(goals, settings.split)
        if settings.start is not None:
            reach = self._order["max_distance"] + TIE
            away = distances(self.blank, settings.rules, settings.start, False, reach).ravel()[
                goals
            ]
            goals = goals[(away > 0) & (away < np.inf)]
        if settings.map is not None:
            goals = goals[floor.ravel()[goals]]
        if len(goals) == 0:
            raise self._no_task()
        return goals

    def draw(self, planes: np.ndarray, episodes: np.ndarray, only_done: bool = False) -> None:
        """Begins each episode's next task in place; with ``only_done``, just the ended ones'."""
        arguments = self.settings.rules, self._order, self._goals, only_done
        if not _drawer(self._layout)(planes, episodes, *arguments):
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


@functools.cache
def _drawer(layout: Kernel) -> Kernel:
    """The drawing kernel, compiled around one layout."""
    register_jitable(layout)
    source = Path(inspect.getfile(layout))
    edited = source.stat().st_mtime if source.exists() else 0.0

    def draw(
        planes: np.ndarray,
        episodes: np.ndarray,
        rules: Record,
        order: Record,
        goals: np.ndarray,
        only_done: bool,
    ) -> bool:
        _ = edited  # Part of the cache's key, for a layout in a file of the user's.
        complete = True
        for index in range(len(episodes)):
            episode, task, walls = episodes[index], planes[index], planes[index, WALLS]
            if only_done and not episode.done:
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

    return kernel(draw)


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
        for direction in range(0, 0 if walls[row, col] else 8, rules.stride):
            passable[row, col] |= not blocked(walls, rules, row, col, direction)
    return passable
