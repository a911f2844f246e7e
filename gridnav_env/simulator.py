"""The batched simulator behind every interface. It never resets an episode by itself."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded

from gridnav_env import checks
from gridnav_env.dynamics.episodes import EPISODE, begin_all
from gridnav_env.dynamics.observations import observe_some, take_apart
from gridnav_env.dynamics.rules import open_moves
from gridnav_env.grid import GOAL, NO_MOVERS, NOW, Cell, locate
from gridnav_env.randomness import scramble
from gridnav_env.scene import Scene
from gridnav_env.settings import Settings
from gridnav_env.solvers.expert import Solution, solve
from gridnav_env.solvers.replanner import cells_ahead, replan, replan_round
from gridnav_env.solvers.through_time import shortest_routes, solve_among
from gridnav_env.stepping import default_limit, follow, open_eyes, step_all, step_one
from gridnav_env.tasks.source import TaskSource
from gridnav_env.tasks.trial import checked_source


class Tasks(NamedTuple):
    """Maps with their goals, a start (pose, row, col) on each, (B, 3), and any movers (B, M, 3)."""

    maps: np.ndarray
    starts: np.ndarray
    movers: np.ndarray = NO_MOVERS


class Episode(NamedTuple):
    """A map; and the state (T, 3), the action (T,) and any movers (T, M, 3) of each step on it."""

    planes: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    movers: np.ndarray = NO_MOVERS


class Simulator:
    """A batch of episodes.

    Args:
        settings: The world.
        count: The number of episodes, B.
        tasks: Tasks to play, in place of those drawn by ``reset``.
        record_routes: Whether to remember the cells visited, for ``scene``.

    Attributes:
        maps: Each episode's walls, goal and terrain, (B, planes, H, W) int8.
        seen: The cells that each agent has seen, (B, H, W) int8; (B, 0, 0) if there is no fog.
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
        self._boxed = np.array([settings.rules])
        self._shape, self._actions = settings.shape, settings.motion.actions
        self.episodes, self._all = np.zeros(count, EPISODE), np.ones(count, bool)
        self._indices = np.arange(count)
        self._routes: list[list[Cell]] | None = [[]] * count if record_routes else None
        self.seen = np.zeros((count, *(settings.size if settings.has_fog else (0, 0))), np.int8)
        self._has_fog, self._hide_goal = settings.has_fog, settings.hide_goal
        self._dtype = np.float32 if settings.observation == "float" else None
        self._movers = np.zeros((count, 2, settings.movers, 3), np.int16)
        if tasks is None:
            self._source = checked_source(settings)
            self.maps = np.repeat(self._source.blank[None], count, axis=0)
        else:
            self.maps = np.array(tasks.maps, np.int8, order="C").reshape(count, *settings.map_shape)
            starts = np.array(tasks.starts, np.int64).reshape(count, 3)
            begin_all(self.episodes, self._rules, starts, locate(self.maps[:, GOAL]))
            self._movers[:] = np.reshape(tasks.movers, (count, 1, settings.movers, 3))
        self._world = self.maps, self.seen, self._movers, self.episodes
        self._batch = self.maps, self._movers, self.episodes
        if tasks is not None:
            self._begin()
        self.started, self._has_borrowed = tasks is not None, False
        self.seed(secrets.randbits(63))

    @property
    def movers(self) -> np.ndarray:
        """Each one's (heading, row, col), (B, M, 3) int16."""
        return self._movers[:, NOW]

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

        ``options`` may fix the ``"start"``, the ``"goal"`` and the ``"map"`` for this once.
        """
        which = self._all if which is None else which
        if not options:
            if self._has_borrowed:  # What options did to the map was for one episode.
                self.maps[which] = self._source.blank
            self._source.draw(self._batch, which)
        else:
            # On copies, so that a refused task leaves the running episodes as they are.
            source = self._source_for(options)
            maps, movers, episodes = (one.copy() for one in self._batch)
            maps[which] = source.blank
            source.draw((maps, movers, episodes), which)
            self.maps[:], self._movers[:], self.episodes[:] = maps, movers, episodes
            self._has_borrowed = True
        self.started = True
        self._begin()

    def _source_for(self, options: Mapping[str, Any]) -> TaskSource:
        for name in options:
            checks.one_of("an option", name, ("start", "goal", "map"))
        settings = self.settings.replace(**options)
        if settings.has_collection and "map" in options:
            raise ValueError("the option map is one map; give a collection to gym.make")
        if settings.size != self.settings.size:
            (rows, cols), (most_rows, most_cols) = settings.size, self.settings.size
            if rows > most_rows or cols > most_cols:
                raise ValueError(
                    f"a map of {settings.size} does not fit this env's {self.settings.size}; make "
                    "the env with a larger size"
                )
            padding = (0, most_rows - rows), (0, most_cols - cols)
            walls = np.pad(settings.map, padding, constant_values=True)
            settings = settings.replace(map=walls, start=settings.start, goal=settings.goal)
        return TaskSource(settings)

    def _begin(self) -> None:
        if self._has_fog:
            open_eyes(self._world, self._boxed)
        if self._routes is not None:
            self._record()

    def step(self, actions: Any) -> None:
        """Takes one action (B,) in each episode. Those that are done stay, with reward 0."""
        actions = np.asarray(actions)
        fits = actions.shape == self.episodes.shape and actions.dtype.kind in "iu"
        self._require_start()
        needy = step_all(self._world, self._boxed, actions.astype(int, order="C")) if fits else -1
        if needy < 0:
            raise ValueError(
                f"actions must be {len(self.episodes)} whole numbers from 0 to "
                f"{self._actions - 1}; got {np.array2string(actions, threshold=8)}"
            )
        if needy:
            self._set_time_limits(self.episodes["steps"] + 1 >= default_limit(self._shape[1:], 0))
        if self._routes is not None:
            self._record()

    def live(self) -> np.ndarray:
        """The indices of the episodes that are not done."""
        return np.flatnonzero(~self.episodes["done"])

    def advance(self, live: np.ndarray, actions: Any) -> None:
        """``step``, with actions for the ``live`` episodes alone."""
        every = np.zeros(len(self.episodes), np.asarray(actions).dtype)  # So that 2.5 is refused.
        every[live] = actions
        self.step(every)

    def step_single(self, action: Any) -> tuple[np.ndarray, tuple[float, bool, bool, bool]]:
        """``step`` and ``observe`` for a batch of one.

        Returns:
            The observation; and the reward, terminated, truncated and success.
        """
        if type(action) is not int and getattr(action, "size", None) == 1:
            action = action.item()
        if type(action) is not int or not 0 <= action < self._actions:
            action = checks.whole("action", action, 0, self._actions - 1)
        self._require_start()
        observation = np.empty(self._shape, np.int8)
        needs_limit, result = step_one(*self._world, self._boxed, action, observation)
        if needs_limit:
            self._set_time_limits(self._all)
        if self._routes is not None:
            self._record()
        return observation.astype(self._dtype) if self._dtype else observation, result

    def _set_time_limits(self, which: np.ndarray) -> None:
        if len(which := np.flatnonzero(which & (self.episodes["limit"] == 0))):
            self.episodes["limit"][which] = default_limit(self._shape[1:], self.shortest(which)[1])

    def shortest(self, which: Any = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """The length and the steps of each task's shortest route, were no mover to wander."""
        maps, movers, episodes = (one[which] for one in self._batch)
        return shortest_routes(maps, movers, self._rules, episodes)

    def expert(self) -> Solution:
        """The expert's plan for every state (B, O, H, W) of the true maps, as they are now."""
        self._require_start()
        if self.settings.movers:
            return solve_among(self.maps, self.movers, self._rules)
        return solve(self.maps, self._rules)

    def observe(self, which: np.ndarray | None = None) -> np.ndarray:
        """What the agents see, as a new array (B, P, H, W); or only those of some indices."""
        which = self._indices if which is None else which
        observations = np.empty((len(which), *self._shape), np.int8)
        observe_some(*self._world, self._hide_goal, which, observations)
        return observations.astype(self._dtype) if self._dtype else observations

    def starts(self) -> np.ndarray:
        """Whether each episode has yet to take its first step, (B,)."""
        return self.episodes["steps"] == 0

    def known(self, which: np.ndarray | None = None) -> np.ndarray:
        """The maps as the agents know them, of the settings' ``known_shape``, as a new array."""
        observations = self.observe(which).astype(np.int8, copy=False)
        return take_apart(observations, self.settings.motion.pose_planes)[0]

    def follow(self, table: np.ndarray) -> np.ndarray:
        """Steps every episode to its end, by an action for each state (B, O, H, W) of a static map.

        Returns:
            The first episode's state at its start and after each step, (T + 1, 3).
        """
        self._require_start()
        if not self.settings.is_static:
            raise ValueError("no table of actions holds while the map changes; play step by step")
        shape = len(self.episodes), self.settings.motion.poses, *self.settings.size
        fits = table.shape == shape and table.dtype.kind in "iu"
        if not (fits and 0 <= table.min() <= table.max() < self._actions):
            raise ValueError(f"expected an action for each state, of shape {shape}")
        self._set_time_limits(self._all)
        return follow(self._world, self._rules, np.ascontiguousarray(table, np.int8))

    def replanner_actions(self, live: np.ndarray) -> np.ndarray:
        """What the classical replanner does in some episodes, from what their agents know."""
        states = self.episodes["state"][live]
        if self.settings.movers:
            return replan_round(
                self.maps[live], cells_ahead(self.movers[live]), states, self._rules
            )
        return replan(self.known(live), states, self._rules)

    def deal_levels(self, first: int) -> None:
        """From now on gives env i the listed map ``first`` + i, rather than one by chance."""
        self._source.deal_from(first)

    def set_max_distance(self, max_distance: float | None) -> None:
        """Bounds the length of the tasks drawn from now on. None lifts the bound."""
        settings = self.settings.replace(max_distance=max_distance)
        self._source, self.settings = checked_source(settings), settings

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
        known = self.maps[index] if self.settings.is_static else self.known(np.array([index]))[0]
        return Scene.of(known, self.settings, route, crashed, pose)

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
