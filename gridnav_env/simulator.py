"""The batched simulator behind every interface. It never resets an episode by itself."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded

from gridnav_env import checks
from gridnav_env.dynamics.episodes import EPISODE, begin_all
from gridnav_env.dynamics.observations import observe_some
from gridnav_env.dynamics.rules import open_moves
from gridnav_env.grid import GOAL, Cell, locate
from gridnav_env.randomness import scramble
from gridnav_env.settings import Settings
from gridnav_env.stepping import follow, step_all, step_one
from gridnav_env.tasks.source import TaskSource


class Scene(NamedTuple):
    """What a picture shows: a map, the cells visited from the start on, and the way faced."""

    planes: np.ndarray
    route: Sequence[Cell]
    crashed: bool = False
    heading: Cell = (0, 0)


class Tasks(NamedTuple):
    """Maps with their goals, and a start (pose, row, col) on each, (B, 3)."""

    maps: np.ndarray
    starts: np.ndarray


class Simulator:
    """A batch of episodes.

    Args:
        settings: The world.
        count: The number of episodes, B.
        tasks: Tasks to play, in place of those drawn by ``reset``.
        record_routes: Whether to remember the cells visited, for ``scene``.

    Attributes:
        maps: Each episode's walls, goal and terrain, (B, planes, H, W) int8.
        episodes: One ``EPISODE`` record each, (B,).
    """

    def __init__(
        self,
        settings: Settings,
        count: int = 1,
        tasks: Tasks | None = None,
        record_routes: bool = False,
    ) -> None:
        count = checks.whole("the number of envs", count, 1, checks.MAX_ENVS)
        if count * settings.cells > checks.MAX_BATCH_CELLS:
            raise ValueError(
                f"{count} envs of {settings.cells:,} cells are past the limit of "
                f"{checks.MAX_BATCH_CELLS:,} cells in all; use fewer envs or a smaller size"
            )
        self.settings, self._rules = settings, settings.rules
        self._shape, self._actions = settings.shape, settings.motion.actions
        self.episodes, self._all = np.zeros(count, EPISODE), np.ones(count, bool)
        self._indices = np.arange(count)
        self._routes: list[list[Cell]] | None = [[]] * count if record_routes else None
        if tasks is None:
            self._source = _checked_source(settings)
            self.maps = np.repeat(self._source.blank[None], count, axis=0)
        else:
            self.maps = np.array(tasks.maps, np.int8, order="C").reshape(count, *settings.map_shape)
            starts = np.array(tasks.starts, np.int64).reshape(count, 3)
            begin_all(self.episodes, self._rules, starts, locate(self.maps[:, GOAL]))
            self._record()
        self.started = tasks is not None
        self.seed(secrets.randbits(63))

    def seed(self, seed: int | Sequence[int | None], which: np.ndarray | None = None) -> None:
        """Seeds env i with ``seed + i``, or each from a list in which None changes nothing."""
        count, which = len(self.episodes), self._all if which is None else which
        if isinstance(seed, Sequence):
            if len(seed) != count:
                raise ValueError(f"seed must be a number or a list of {count}; got {len(seed)}")
            which = which & [one is not None for one in seed]
            seeds = [checks.whole("seed", one or 0, 0) % 2**64 for one in seed]
            values = np.array(seeds, np.uint64)
        else:
            first = np.uint64(checks.whole("seed", seed, 0) % 2**64)
            values = first + np.arange(count, dtype=np.uint64)
        self.episodes["seed"][which] = self.episodes["stream"][which] = scramble(values)[which]

    def reset(
        self, options: Mapping[str, Any] | None = None, which: np.ndarray | None = None
    ) -> None:
        """Begins the next task in the envs that ``which`` (B,) marks; by default in all.

        ``options`` may fix the ``"start"`` and the ``"goal"`` for this once.
        """
        which = self._all if which is None else which
        if not options:
            self._source.draw(self.maps, self.episodes, which)
        else:
            for name in options:
                checks.one_of("an option", name, ("start", "goal"))
            # On copies, so that a refused task leaves the running episodes as they are.
            maps, episodes = self.maps.copy(), self.episodes.copy()
            TaskSource(self.settings.replace(**options)).draw(maps, episodes, which)
            self.maps, self.episodes = maps, episodes
        self.started = True
        if self._routes is not None:
            self._record()

    def step(self, actions: Any) -> None:
        """Takes one action (B,) in each episode. Those that are done stay, with reward 0."""
        actions = np.asarray(actions)
        fits = actions.shape == self.episodes.shape and actions.dtype.kind in "iu"
        self._require_start()
        if not (fits and step_all(self.maps, self.episodes, self._rules, actions.astype(int))):
            raise ValueError(
                f"actions must be {len(self.episodes)} whole numbers from 0 to "
                f"{self._actions - 1}; got {np.array2string(actions, threshold=8)}"
            )
        if self._routes is not None:
            self._record()

    def step_single(self, action: Any) -> tuple[np.ndarray, tuple[float, bool, bool, bool]]:
        """``step`` and ``observe`` for a batch of one.

        Returns:
            The observation; and the reward, terminated, truncated and success.
        """
        if isinstance(action, np.ndarray | np.integer) and action.size == 1:
            action = action.item()
        if type(action) is not int or not 0 <= action < self._actions:
            action = checks.whole("action", action, 0, self._actions - 1)
        self._require_start()
        observation = np.empty(self._shape, np.int8)
        result = step_one(self.maps, self.episodes, self._rules, action, observation)
        if self._routes is not None:
            self._record()
        return observation, result

    def observe(self, which: np.ndarray | None = None) -> np.ndarray:
        """What the agents see, as a new array (B, P, H, W); or only those of some indices."""
        which = self._indices if which is None else which
        observations = np.empty((len(which), *self._shape), np.int8)
        observe_some(self.maps, self.episodes, which, observations)
        return observations

    def follow(self, table: np.ndarray) -> np.ndarray:
        """Steps every episode to its end, by an action for each state (B, O, H, W).

        Returns:
            The first episode's state at its start and after each step, (T + 1, 3).
        """
        self._require_start()
        shape = len(self.episodes), self.settings.motion.poses, *self.settings.size
        fits = table.shape == shape and table.dtype.kind in "iu"
        if not (fits and 0 <= table.min() <= table.max() < self._actions):
            raise ValueError(f"expected an action for each state, of shape {shape}")
        return follow(self.maps, self.episodes, self._rules, np.ascontiguousarray(table, np.int8))

    def set_max_distance(self, max_distance: float | None) -> None:
        """Bounds the length of the tasks drawn from now on. None lifts the bound."""
        settings = self.settings.replace(max_distance=max_distance)
        self._source, self.settings = _checked_source(settings), settings

    def action_masks(self) -> np.ndarray:
        """True for each action that aims at no obstacle. Shape (B, A)."""
        return open_moves(self.maps, self._rules, self.episodes["state"].copy())

    def scene(self, index: int = 0) -> Scene:
        """One episode as it stands, for drawing."""
        self._require_start()
        episode = self.episodes[index]
        pose, row, col = episode["state"].tolist()
        route = self._routes[index] if self._routes else [(row, col)]
        crashed = episode["terminated"] and not episode["success"]
        return Scene(self.maps[index], route, crashed, self.settings.motion.heading(pose))

    def _require_start(self) -> None:
        if not self.started:
            raise ResetNeeded("call reset() first")

    def _record(self) -> None:
        if self._routes is None:
            return
        columns = self.episodes["state"].tolist(), self.episodes["steps"].tolist()
        for index, ((_, row, col), steps) in enumerate(zip(*columns, strict=True)):
            if steps == 0:
                self._routes[index] = [(row, col)]
            elif self._routes[index][-1] != (row, col):
                self._routes[index].append((row, col))


def _checked_source(settings: Settings) -> TaskSource:
    """A source that has drawn one task, so that impossible settings fail at once."""
    source = TaskSource(settings)
    source.draw(source.blank[None].copy(), np.zeros(1, EPISODE), np.ones(1, bool))
    return source
