"""The batched simulator behind every interface. It never resets an episode by itself."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded

from gridnav_env import checks
from gridnav_env.dynamics.episodes import EPISODE, begin_all, follow, step_all, step_one
from gridnav_env.dynamics.rules import open_moves
from gridnav_env.grid import AGENT, GOAL, Cell, locate
from gridnav_env.randomness import scramble
from gridnav_env.settings import Settings
from gridnav_env.tasks.source import TaskSource


class Scene(NamedTuple):
    """What a picture shows: an observation (P, H, W) and the cells visited, from the start on."""

    planes: np.ndarray
    route: Sequence[Cell]
    crashed: bool = False


class Simulator:
    """A batch of episodes.

    Args:
        settings: The world.
        count: The number of episodes, B.
        tasks: Observations (B, P, H, W) to play, in place of tasks drawn by ``reset``.
        record_routes: Whether to remember the cells visited, for ``scene``.

    Attributes:
        planes: The live observations, (B, P, H, W) int8. Copy before handing them out.
        episodes: One ``EPISODE`` record each, (B,).
    """

    def __init__(
        self,
        settings: Settings,
        count: int = 1,
        tasks: np.ndarray | None = None,
        record_routes: bool = False,
    ) -> None:
        count = checks.whole("the number of envs", count, 1, checks.MAX_ENVS)
        if count * settings.cells > checks.MAX_BATCH_CELLS:
            raise ValueError(
                f"{count} envs of {settings.cells:,} cells are past the limit of "
                f"{checks.MAX_BATCH_CELLS:,} cells in all; use fewer envs or a smaller size"
            )
        self.settings, self._rules = settings, settings.rules
        self.episodes, self._all = np.zeros(count, EPISODE), np.ones(count, bool)
        self._routes: list[list[Cell]] | None = [[]] * count if record_routes else None
        if tasks is None:
            self._source = _checked_source(settings)
            self.planes = np.repeat(self._source.blank[None], count, axis=0)
        else:
            self.planes = np.array(tasks, np.int8, order="C").reshape(count, *settings.shape)
            starts, goals = locate(self.planes[:, AGENT]), locate(self.planes[:, GOAL])
            begin_all(self.episodes, self._rules, starts, goals)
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
            self._source.draw(self.planes, self.episodes, which)
        else:
            for name in options:
                checks.one_of("an option", name, ("start", "goal"))
            # On copies, so that a refused task leaves the running episodes as they are.
            planes, episodes = self.planes.copy(), self.episodes.copy()
            TaskSource(self.settings.replace(**options)).draw(planes, episodes, which)
            self.planes, self.episodes = planes, episodes
        self.started = True
        if self._routes is not None:
            self._record()

    def step(self, actions: Any) -> None:
        """Takes one action (B,) in each episode. Those that are done stay, with reward 0."""
        actions = np.asarray(actions)
        fits = actions.shape == self.episodes.shape and actions.dtype.kind in "iu"
        self._require_start()
        if not (fits and step_all(self.planes, self.episodes, self._rules, actions.astype(int))):
            raise ValueError(
                f"actions must be {len(self.episodes)} whole numbers from 0 to "
                f"{self.settings.moves - 1}; got {np.array2string(actions, threshold=8)}"
            )
        if self._routes is not None:
            self._record()

    def step_single(self, action: Any) -> tuple[float, bool, bool, bool]:
        """``step`` for a batch of one. Returns reward, terminated, truncated and success."""
        if isinstance(action, np.ndarray | np.integer) and action.size == 1:
            action = action.item()
        if type(action) is not int or not 0 <= action < self.settings.moves:
            action = checks.whole("action", action, 0, self.settings.moves - 1)
        self._require_start()
        result = step_one(self.planes, self.episodes, self._rules, action)
        if self._routes is not None:
            self._record()
        return result

    def follow(self, table: np.ndarray) -> np.ndarray:
        """Steps every episode to its end, by an action for each cell (B, H, W).

        Returns:
            The first episode's cell at its start and after each step, as flat indices.
        """
        self._require_start()
        fits = table.shape == self.planes[:, 0].shape and table.dtype.kind in "iu"
        if not (fits and 0 <= table.min() <= table.max() < self.settings.moves):
            raise ValueError(
                f"expected an action for each cell, of shape {self.planes[:, 0].shape}"
            )
        return follow(self.planes, self.episodes, self._rules, table.astype(np.int64, copy=False))

    def set_max_distance(self, max_distance: float | None) -> None:
        """Bounds the length of the tasks drawn from now on. None lifts the bound."""
        settings = self.settings.replace(max_distance=max_distance)
        self._source, self.settings = _checked_source(settings), settings

    def action_masks(self) -> np.ndarray:
        """True for each action that aims at no obstacle. Shape (B, A)."""
        return open_moves(self.planes, self._rules, self.episodes["row"], self.episodes["col"])

    def scene(self, index: int = 0) -> Scene:
        """One episode as it stands, for drawing."""
        self._require_start()
        episode = self.episodes[index]
        here = int(episode["row"]), int(episode["col"])
        route = self._routes[index] if self._routes else [here]
        return Scene(self.planes[index], route, episode["terminated"] and not episode["success"])

    def _require_start(self) -> None:
        if not self.started:
            raise ResetNeeded("call reset() first")

    def _record(self) -> None:
        if self._routes is None:
            return
        for index, (row, col, steps) in enumerate(self.episodes[["row", "col", "steps"]].tolist()):
            if steps == 0:
                self._routes[index] = [(row, col)]
            elif self._routes[index][-1] != (row, col):
                self._routes[index].append((row, col))


def _checked_source(settings: Settings) -> TaskSource:
    """A source that has drawn one task, so that impossible settings fail at once."""
    source = TaskSource(settings)
    source.draw(source.blank[None].copy(), np.zeros(1, EPISODE), np.ones(1, bool))
    return source
