"""Drawing tasks: a map of the right split, then a start and a goal."""

import functools
import json
from typing import Any

import numpy as np

from gridnav_env.dynamics.episodes import EPISODE
from gridnav_env.grid import GOAL, PIT, TERRAIN, WALLS
from gridnav_env.jit import Kernel, copy, fill, helper, inline, kernel
from gridnav_env.layouts import LAYOUTS
from gridnav_env.randomness import INCREMENT, RNG, Record, below, mix, scramble
from gridnav_env.settings import Settings
from gridnav_env.solvers.expert import TIE, distances
from gridnav_env.tasks.collections import members
from gridnav_env.tasks.movers import release
from gridnav_env.tasks.placement import joined, new_workspace, place
from gridnav_env.tasks.splits import SPLITS, fingerprint, share_of
from gridnav_env.terrain import draw_terrain

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Maps, their movers (B, 2, M, 3), and their episodes."""

_ORDER = np.dtype(
    [
        ("generate", np.bool_),
        ("density", np.float64),
        ("connected", np.bool_),  # Whether every free cell is sure to be joined to every other.
        ("lots", np.int64, 2),  # The range of fingerprints, modulo 100, that the split owns.
        ("start", np.int64, 2),  # Negative unless given.
        ("goal", np.int64, 2),
        ("max_distance", np.float64),
        ("attempts", np.int64),
        ("first_level", np.int64),  # Negative unless the pool is dealt in order.
    ],
    align=True,
)


_ALL_LOTS = 0, 100
_TRIES_A_MAP = 64
"""On one of a pool. A small map among large ones needs many, and must not come up less often."""
_TRIES_WITH_MOVERS = 5000
"""Fewer, since one that fails costs a search through time."""


def new_batch(blank: np.ndarray, count: int, movers: int = 0) -> Batch:
    """Room for so many tasks, with seeds from 0 on."""
    episodes = np.zeros(count, EPISODE)
    episodes["seed"] = np.arange(count)
    return (
        np.repeat(blank[None], count, axis=0),
        np.zeros((count, 2, movers, 3), np.int16),
        episodes,
    )


def _order(**fields: Any) -> np.ndarray:
    """An array of one, which numba is handed far faster than a record."""
    return np.array([tuple(fields[name] for name in _ORDER.names or ())], _ORDER)


class TaskSource:
    """Draws the tasks that some settings describe.

    Attributes:
        blank: The map that every task starts from.
        goals: The cells that a goal is drawn from, as flat indices.
        pool: The maps that are drawn from, without their goals; empty if they are not listed.
        split_by_walls: False where there are too few maps, so that goals are split instead.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings, self._rules = settings, np.array([settings.rules])
        self.blank = np.zeros(settings.map_shape, np.int8)
        self.blank[WALLS] = settings.floor_plan
        layout = LAYOUTS[settings.layout]
        self._layout = layout.draw
        density = layout.density if settings.density is None else settings.density
        self.split_by_walls, floor = settings.has_collection, None
        if settings.map is None:
            self.split_by_walls, floor = _sample_layout(layout.draw, settings.size, density)
        elif settings.zones is not None:
            self.blank[TERRAIN:] = settings.zones
        elif settings.terrain and settings.has_one_map:  # A fixed map keeps its ground too.
            _draw_fixed_terrain(self.blank[None], settings)
        self.pool = _pool(settings)
        has_fixed_end = bool(settings.start or settings.goal)  # Clearing one can leave an island.
        self._order = _order(
            generate=settings.map is None and not len(self.pool),
            density=density,
            connected=density in layout.connected_at and settings.map is None and not has_fixed_end,
            lots=SPLITS[settings.split] if self.split_by_walls else _ALL_LOTS,
            start=settings.start or -1,
            goal=settings.goal or -1,
            max_distance=settings.max_distance or np.inf,
            attempts=settings.how_many(
                2**25, _TRIES_WITH_MOVERS if settings.movers else 50_000, least=250
            ),
            first_level=-1,
        )
        if settings.one_episode:
            self._order["attempts"] = 1
        self.goals = self._possible_goals(floor)

    def _possible_goals(self, floor: np.ndarray | None) -> np.ndarray:
        settings, reach = self.settings, self._order["max_distance"][0] + TIE
        if settings.goal is not None:
            if (
                settings.start is not None
                and np.abs(np.subtract(settings.start, settings.goal)).max() > reach
            ):
                raise self._no_task()
            return np.array([np.ravel_multi_index(settings.goal, settings.size)])
        floor = _passable(self.blank[WALLS], settings.rules) if floor is None else floor
        floor = floor & ~settings.pits_on(self.blank)
        goals = np.flatnonzero(floor)
        if not self.split_by_walls:
            goals = share_of(goals, settings.split)
        if settings.start is not None:
            away = distances(self.blank, settings.rules, settings.start, False, reach)
            away = away.min(axis=0).ravel()
            goals = goals[(away[goals] > 0) & (away[goals] < np.inf)]
        if len(goals) == 0:
            raise self._no_task()
        return goals

    def deal_from(self, first: int) -> None:
        """Takes the pool's maps in order, from one of them on."""
        self._order["first_level"] = first

    def draw(self, batch: Batch, which: np.ndarray) -> None:
        """Begins the next task, in place, for each episode that ``which`` (B,) marks."""
        arguments = self._rules, self._order, self.goals, self.pool, which
        if not _drawer(self._layout, self.settings.movers > 0)(*batch, *arguments):
            raise self._no_task()

    def _no_task(self) -> ValueError:
        settings = self.settings
        names = ["start", "goal", "max_distance", "terrain", "density"]
        causes = [f"{name}={getattr(settings, name)}" for name in names if getattr(settings, name)]
        if settings.goal is None:
            causes.append(f"split={settings.split!r}")
        if settings.movers:
            return ValueError(
                f"this {settings.size[0]}x{settings.size[1]} map has no room for "
                f"movers={settings.movers} with {', '.join(causes)}: each needs a free cell of its "
                "own, more than two from the start, and a route to the goal must remain; use fewer "
                "movers, or a larger map"
            )
        return ValueError(
            f"no task exists on this {settings.size[0]}x{settings.size[1]} map with "
            f"{', '.join(causes)}: no route joins a start to a goal; loosen one of these, "
            "or use a map with more free cells"
        )


def _pool(settings: Settings) -> np.ndarray:
    levels = settings.levels if settings.split == "train" else None
    if settings.has_collection:
        walls = members(settings.map, settings.split)[:levels]
        pool = np.zeros((len(walls), *settings.map_shape), np.int8)
        pool[:, WALLS] = walls
        if settings.terrain:
            _draw_fixed_terrain(pool, settings)
        return pool
    if levels is None:
        return np.zeros((0, *settings.map_shape), np.int8)
    # Only what describes a map counts, so that the levels are the same under any rules.
    names = "size", "layout", "density", "start", "goal"
    described = {name: getattr(settings, name) for name in names}
    described["terrain"] = [PIT if kind == PIT else 1 for kind in settings.terrain]
    return _levels(json.dumps(described), levels)


def _draw_fixed_terrain(maps: np.ndarray, settings: Settings) -> None:
    rng, ends = np.zeros(1, RNG)[0], [settings.start or (-1, -1), settings.goal or (-1, -1)]
    for planes in maps:
        draw_terrain(planes, rng, settings.rules["pits"], *np.array(ends))


@functools.lru_cache(4)
def _levels(described: str, count: int) -> np.ndarray:
    """The first distinct maps of one fixed sequence. There are fewer if the layout has no more."""
    settings = Settings(**json.loads(described), moves=4)
    source, batch = TaskSource(settings), settings.how_many(2**18, 1024)
    found: dict[bytes, np.ndarray] = {}
    for first in range(0, 8 * count + 4 * batch, batch):
        maps, _, episodes = tasks = new_batch(source.blank, batch)
        episodes["seed"] = scramble(np.arange(first, first + batch, dtype=np.uint64) + INCREMENT)
        source.draw(tasks, np.ones(batch, bool))
        maps[:, GOAL] = 0
        for planes in maps:
            found.setdefault(planes[WALLS].tobytes(), planes)
        if len(found) >= count:
            break
    return np.array(list(found.values())[:count])


@functools.lru_cache(8)
def _sample_layout(
    layout: Kernel, size: tuple[int, int], density: float
) -> tuple[bool, np.ndarray]:
    """Draws sample maps: are there enough to split by walls, and which cells can be goals?"""
    room = Settings(size=size)
    interior, count = ~room.floor_plan, room.how_many(2**17, 512, least=4)
    maps, *_ = batch = new_batch(np.zeros(room.map_shape, np.int8), count)
    anywhere = {"lots": _ALL_LOTS, "start": -1, "goal": -1, "max_distance": np.inf}
    order = _order(
        generate=True, density=density, connected=False, attempts=1, first_level=-1, **anywhere
    )
    goals, everyone = np.flatnonzero(interior), np.ones(count, bool)
    _drawer(layout, False)(*batch, np.array([room.rules]), order, goals, maps[:0], everyone)
    prints = [fingerprint(walls) for walls in maps[:, WALLS]]
    reached = all(any(low <= one % 100 < high for one in prints) for low, high in SPLITS.values())
    if reached or len(set(prints)) >= max(4, count // 4):
        return True, interior
    return False, (maps[:, WALLS] == 0).any(axis=0)


@functools.cache
def _drawer(layout: Kernel, has_movers: bool) -> Kernel:
    """The drawing kernel, compiled around one layout, and with the movers' part only if needed."""
    helper(layout)

    def draw(
        maps: np.ndarray,
        movers: np.ndarray,
        episodes: np.ndarray,
        boxed_rules: np.ndarray,
        boxed_order: np.ndarray,
        goals: np.ndarray,
        pool: np.ndarray,
        which: np.ndarray,
    ) -> bool:
        rules, order = boxed_rules[0], boxed_order[0]
        complete, workspace = True, new_workspace(maps.shape[2], maps.shape[3])
        marks = np.empty((rules.poses * has_movers, maps.shape[2], maps.shape[3]), np.int16)
        for index in range(len(episodes)):
            if not which[index]:
                continue
            episode, task, walls = episodes[index], maps[index], maps[index, WALLS]
            episode.seed += INCREMENT
            episode.stream = mix(episode.seed)
            start = order.start[0], order.start[1]
            for attempt in range(order.attempts):
                if len(pool):
                    if attempt % _TRIES_A_MAP == 0:
                        dealt = order.first_level >= 0 and attempt == 0
                        level = order.first_level + index if dealt else below(episode, len(pool))
                        copy(pool[level % len(pool)], task)
                elif order.generate:
                    _clear(walls)
                    if order.density > 0:
                        layout(walls, episode, order.density)
                    if not _admit(walls, order):
                        continue
                    if len(task) > TERRAIN:
                        draw_terrain(task, episode, rules.pits, order.start, order.goal)
                reach, connected = order.max_distance, order.connected
                if not place(task, episode, rules, goals, start, reach, connected, workspace):
                    continue
                if has_movers and not release(task, movers[index], episode, rules, marks):
                    continue
                break
            else:
                complete = False
                if order.attempts > 1:
                    break
        return complete

    draw.__qualname__ = f"draw_{layout.__name__}_{has_movers:d}"  # For its own files in the cache.
    return kernel(draw, calls=[layout])


@inline
def _clear(walls: np.ndarray) -> None:
    """Leaves an empty room with its border."""
    rows, cols = walls.shape
    fill(walls, 0)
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
