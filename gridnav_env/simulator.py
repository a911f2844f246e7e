"""The batched simulator behind every interface. It never resets an episode by itself."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded

from gridnav_env import checks
from gridnav_env.dynamics.episodes import EPISODE, begin_all
from gridnav_env.dynamics.observations import observe_some, take_apart
from gridnav_env.dynamics.rules import open_moves, quitting_return, route_return
from gridnav_env.grid import GOAL, Cell, locate
from gridnav_env.randomness import scramble
from gridnav_env.settings import Settings
from gridnav_env.solvers.expert import shortest_all
from gridnav_env.solvers.replanner import replan
from gridnav_env.stepping import default_limit, follow, open_eyes, step_all, step_one
from gridnav_env.tasks.source import TaskSource

_FUTILE_SHARE = 0.05


class Scene(NamedTuple):
    """What a picture shows: a map, the cells visited from the start on, and the way faced.

    Under fog the map is as the agent knows it, and ``seen`` marks the cells that it has seen.
    """

    planes: np.ndarray
    route: Sequence[Cell]
    crashed: bool = False
    heading: Cell = (0, 0)
    seen: np.ndarray | None = None

    @classmethod
    def of(cls, known: np.ndarray, has_fog: bool, *rest: Any) -> "Scene":
        """From a map as it is known, whose last plane under fog marks what is not."""
        return cls(known[:-1], *rest)._replace(seen=1 - known[-1]) if has_fog else cls(known, *rest)


class Tasks(NamedTuple):
    """Maps with their goals, and a start (pose, row, col) on each, (B, 3)."""

    maps: np.ndarray
    starts: np.ndarray


class Episode(NamedTuple):
    """A map, and the state (T, 3) and the action (T,) of each step on it."""

    planes: np.ndarray
    states: np.ndarray
    actions: np.ndarray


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
        if tasks is None:
            self._source = _checked_source(settings)
            self.maps = np.repeat(self._source.blank[None], count, axis=0)
        else:
            self.maps = np.array(tasks.maps, np.int8, order="C").reshape(count, *settings.map_shape)
            starts = np.array(tasks.starts, np.int64).reshape(count, 3)
            begin_all(self.episodes, self._rules, starts, locate(self.maps[:, GOAL]))
        self._world = self.maps, self.seen, self.episodes
        if tasks is not None:
            self._begin()
        self.started, self._has_borrowed = tasks is not None, False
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

        ``options`` may fix the ``"start"``, the ``"goal"`` and the ``"map"`` for this once.
        """
        which = self._all if which is None else which
        if not options:
            if self._has_borrowed:  # A map that was given for one episode must go again.
                self.maps[which] = self._source.blank
            self._source.draw(self.maps, self.episodes, which)
        else:
            # On copies, so that a refused task leaves the running episodes as they are.
            source, maps, episodes = (
                self._source_for(options),
                self.maps.copy(),
                self.episodes.copy(),
            )
            maps[which] = source.blank
            source.draw(maps, episodes, which)
            self.maps[:], self.episodes[:] = maps, episodes
            self._has_borrowed |= "map" in options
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
        if not (fits and step_all(self._world, self._boxed, np.ascontiguousarray(actions, int))):
            raise ValueError(
                f"actions must be {len(self.episodes)} whole numbers from 0 to "
                f"{self._actions - 1}; got {np.array2string(actions, threshold=8)}"
            )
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
        result = step_one(*self._world, self._boxed, action, observation)
        if self._routes is not None:
            self._record()
        return observation.astype(self._dtype) if self._dtype else observation, result

    def observe(self, which: np.ndarray | None = None) -> np.ndarray:
        """What the agents see, as a new array (B, P, H, W); or only those of some indices."""
        which = self._indices if which is None else which
        observations = np.empty((len(which), *self._shape), np.int8)
        observe_some(*self._world, self._hide_goal, which, observations)
        return observations.astype(self._dtype) if self._dtype else observations

    def starts(self) -> np.ndarray:
        """Whether each episode has yet to take its first step, (B,)."""
        return self.episodes["steps"] == 0

    def true_maps(self) -> np.ndarray:
        """``maps``, once there are any."""
        self._require_start()
        return self.maps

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
        return follow(self._world, self._rules, np.ascontiguousarray(table, np.int8))

    def replanner_actions(self, live: np.ndarray) -> np.ndarray:
        """What the classical replanner does in some episodes, from what their agents know."""
        return replan(self.known(live), self.episodes["state"][live], self._rules)

    def deal_levels(self, first: int) -> None:
        """From now on gives env i the listed map ``first`` + i, rather than one by chance."""
        self._source.deal_from(first)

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
        known = self.known(np.array([index]))[0] if self._has_fog else self.maps[index]
        return Scene.of(known, self._has_fog, route, crashed, self.settings.motion.heading(pose))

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
    """A source that has drawn some tasks, so that impossible settings fail at once."""
    own_rewards = (settings.goal_reward, settings.step_cost) != (1, None)
    own_rewards |= settings.collision_reward is not None
    source, count = TaskSource(settings), settings.how_many(2**16, 64) if own_rewards else 1
    maps, episodes = np.repeat(source.blank[None], count, axis=0), np.zeros(count, EPISODE)
    episodes["seed"] = np.arange(count)
    source.draw(maps, episodes, np.ones(count, bool))
    if own_rewards:
        lengths, steps = shortest_all(maps, settings.rules, episodes)
        limits = np.array([default_limit(settings.size, one) for one in steps.tolist()])
        futile = route_return(settings.rules, lengths) <= quitting_return(settings.rules, limits)
        if futile.mean() > _FUTILE_SHARE:
            raise ValueError(
                f"with these rewards, never arriving pays at least as well as the shortest path on "
                f"{futile.mean():.0%} of the tasks; raise goal_reward, or change collision_reward "
                "or step_cost"
            )
    return source
