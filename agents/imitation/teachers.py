"""Teachers, which give imitation its batches. The same step always gives the same batch."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from agents.imitation.demonstrations import Demonstrations
from agents.planners.base import HORIZON, Batch, ImitationConfig
from gridnav_env.dynamics.movers import mover_planes, roll_on, with_movers
from gridnav_env.dynamics.rules import route_return
from gridnav_env.playing import play
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.expert import Solution, solve
from gridnav_env.solvers.replanner import solve_known
from gridnav_env.solvers.through_time import solve_among
from gridnav_env.tasks.movers import CLEARANCE

_SMALL = 16
_GROWTH = ((0.2, 8), (0.6, _SMALL))
"""Up to which share of the training the maps are cut down to which side."""
_LARGEST_AT_FULL_COUNT = 32 * 32
"""Of larger maps, a batch has fewer in proportion."""
_LEAST_EPOCH_STEPS = 40
_SEQUENCE_STEPS = 8
_REUSE = 8
"""For how many batches one round of episodes under fog serves."""
_MINGLING = 3
"""The steps that movers take before a lesson, since at first they keep apart and off the start."""


def longest_route(settings: Settings) -> float:
    """A length that all but a thousandth of the training split's shortest paths stay within."""
    settings = settings.replace(split="train", max_distance=None)
    simulator = Simulator(settings, settings.how_many(2**16, 256))
    simulator.seed(0)
    simulator.reset()
    distance = solve(simulator.maps, settings.rules).distance
    return float(np.quantile(distance[distance < np.inf], 0.999))


class Explorer:
    """Maps as the replanner knew them at random moments of its episodes, and as they were."""

    def __init__(self, settings: Settings, maps: int, seed: int) -> None:
        sure = settings.replace(split="train", slip=0.0, shaping=False)
        self._simulator, self._maps, self._seed = Simulator(sure, 2 * maps), maps, seed
        self._round, self._moments = -1, list[tuple[np.ndarray, int]]()

    def __call__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        number, part = divmod(step, _REUSE)
        if number != self._round:
            self._round = number
            self._moments = self._play(np.random.default_rng([self._seed, number]))
        known, episodes = zip(*self._moments[part::_REUSE] or self._moments, strict=True)
        return np.array(known), self._simulator.maps[list(episodes)]

    def _play(self, rng: np.random.Generator) -> list[tuple[np.ndarray, int]]:
        simulator, wanted = self._simulator, _REUSE * self._maps
        simulator.seed(int(rng.integers(2**63)))
        simulator.reset()
        kept: list[tuple[float, np.ndarray, int]] = []
        for live, _ in play(simulator, simulator.replanner_actions):
            # The lowest lots are an even sample, without every moment being held.
            kept += zip(
                rng.random(len(live)), map(np.copy, simulator.known(live)), live, strict=True
            )
            kept = sorted(kept, key=lambda moment: moment[0])[:wanted]
        return [(known, episode) for _, known, episode in kept]


class ExpertTeacher:
    """Fresh maps of the training split, labelled with every optimal action.

    Under fog the maps are partly known, and the actions are the replanner's.
    """

    def __init__(self, settings: Settings, config: ImitationConfig, seed: int) -> None:
        self._settings = settings.replace(split="train")
        self._config, self._seed = config, seed
        self._sources: dict[tuple[int | None, str], Any] = {}

    def _choose_maps(self, step: int, progress: float) -> tuple[int | None, str]:
        """The side of a step's maps, or None for the env's own maps, and their layout."""
        own = self._settings
        if own.has_few_maps:
            return None, own.layout
        if self._config.vary and step % 2:
            return _SMALL, "mixed"
        if self._config.vary:
            return _SMALL if own.cells > _SMALL**2 else None, own.layout
        if self._config.grow and own.map is None and own.start is None and own.goal is None:
            return next((side for until, side in _GROWTH if progress < until), None), own.layout
        return None, own.layout

    def _make_source(self, side: int | None, layout: str) -> Simulator | Explorer:
        settings = self._settings
        if side is not None:
            size = (
                (side, side)
                if self._config.vary
                else tuple(np.minimum(settings.size, side).tolist())
            )
            movers = int(np.ceil(settings.movers * _room(size) / _room(settings.size)))
            changes = {"size": size, "layout": layout, "movers": movers}
            settings = settings.replace(**changes, start=None, goal=None)
        maps = np.ceil(self._config.maps * min(1, _LARGEST_AT_FULL_COUNT / settings.cells))
        if settings.has_fog:
            return Explorer(settings, int(maps), self._seed)
        return Simulator(settings, int(maps))

    def __call__(self, step: int, progress: float) -> Batch:
        rng, choice = np.random.default_rng([self._seed, step]), self._choose_maps(step, progress)
        if choice not in self._sources:
            self._sources[choice] = self._make_source(*choice)
        source, rules, future = self._sources[choice], self._settings.rules, None
        if isinstance(source, Explorer):
            maps, _ = source(step // (1 + self._config.vary))
        else:
            source.seed(int(rng.integers(2**63)))
            source.reset()
            maps = source.maps.copy()
        if self._settings.movers:
            movers = roll_on(
                maps, source.movers, rules["wander"], source.episodes, _MINGLING + HORIZON
            )
            now = movers[:, _MINGLING - 1].copy()
            future = mover_planes(movers[:, _MINGLING:], maps.shape)
            (distance, optimal), maps = solve_among(maps, now, rules), with_movers(maps, now)
        else:
            distance, optimal = solve_known(maps, rules)
        distance, optimal = distance.ravel(), optimal.reshape(distance.size, -1)
        (states,) = np.nonzero((distance > 0) & (distance < np.inf))
        if self._config.states is not None:
            states = rng.choice(states, self._config.states * len(maps))
        return Batch(maps, states, optimal[states], distance[states], future)


def _room(size: tuple[int, ...]) -> int:
    """The cells of an empty room where movers may start, at the least."""
    return max(1, (size[0] - 2) * (size[1] - 2) - (2 * CLEARANCE + 1) ** 2)


class RecordedTeacher:
    """Demonstrations, a few maps at a time, in a new order each epoch.

    Attributes:
        epoch_steps: The batches in one pass over the training maps.
    """

    def __init__(
        self, demonstrations: Demonstrations, settings: Settings, config: ImitationConfig, seed: int
    ) -> None:
        self._data, self._seed = demonstrations, seed
        self._states = demonstrations.states
        self._remaining = demonstrations.remaining(settings.lengths)
        step_map = demonstrations.step_map
        self._order = np.argsort(step_map, kind="stable")
        self._bounds = np.searchsorted(step_map[self._order], range(len(demonstrations.maps) + 1))
        used = np.diff(self._bounds) > 0
        self._training = np.flatnonzero(used & ~demonstrations.held_out)
        self._held_out = np.flatnonzero(used & demonstrations.held_out)
        if not len(self._training):
            raise ValueError("every demonstration is held out; record some on the train split")
        # A net that runs once for each state gets as many states a step as from the expert.
        per_map = len(step_map) / used.sum()
        wanted = (config.states or per_map) if settings.is_static else 4
        self._maps = config.maps * min(1, wanted / per_map)
        # A small file is taken in smaller batches, so that its epochs still make many steps.
        batches = max(np.ceil(len(self._training) / self._maps), _LEAST_EPOCH_STEPS)
        self.epoch_steps = int(min(len(self._training), batches))

    def __call__(self, step: int, progress: float) -> Batch:
        epoch, part = divmod(step, self.epoch_steps)
        shuffled = np.random.default_rng([self._seed, epoch]).permutation(self._training)
        return self._batch(shuffled[part :: self.epoch_steps])

    def held_out_batches(self) -> Iterator[Batch]:
        """The maps that are kept from training."""
        size = max(1, int(self._maps))
        for first in range(0, len(self._held_out), size):
            yield self._batch(self._held_out[first : first + size])

    def _batch(self, chosen: np.ndarray) -> Batch:
        data = self._data
        parts = [self._order[self._bounds[one] : self._bounds[one + 1]] for one in chosen]
        steps, slots = np.concatenate(parts), np.repeat(range(len(parts)), list(map(len, parts)))
        right = np.eye(data.motion.actions, dtype=bool)[data.actions[steps]]
        maps = data.maps[chosen]
        if (
            data.view_radius is not None or data.movers is not None
        ):  # Each step has a map of its own.
            maps, slots = data.known_maps(steps), np.arange(len(steps))
        states = slots * (data.motion.poses * data.maps[0, 0].size) + self._states[steps]
        return Batch(maps, states, right, self._remaining[steps], data.futures(steps, HORIZON))


class Sequences(NamedTuple):
    """T of the expert's steps in each of B episodes.

    Attributes:
        observations: (B, T, P, H, W).
        right: The optimal actions, (B, T, A).
        returns: What the expert still earns, (B, T).
        running: False once the episode has ended, (B, T).
    """

    observations: np.ndarray
    right: np.ndarray
    returns: np.ndarray
    running: np.ndarray


class SequenceTeacher:
    """The beginnings of the expert's episodes on the training split, for an agent with a memory."""

    def __init__(self, settings: Settings, episodes: int, gamma: float, seed: int) -> None:
        # From a fixed start, the first steps would be all that it ever saw.
        self._simulator = Simulator(settings.replace(split="train", start=None), episodes)
        self._gamma, self._seed = gamma, seed

    def __call__(self, step: int, progress: float) -> Sequences:
        rng, simulator = np.random.default_rng([self._seed, step]), self._simulator
        simulator.seed(int(rng.integers(2**63)))
        simulator.reset()
        settings, states = simulator.settings, simulator.episodes["state"]

        def lesson() -> Solution:
            return (
                solve_known(simulator.known(), settings.rules)
                if settings.has_fog
                else simulator.expert()
            )

        solution = lesson()
        everyone, record = np.arange(len(states)), []

        def expert(live: np.ndarray) -> np.ndarray:
            nonlocal solution
            if not settings.is_static:
                solution = lesson()
            right = solution.optimal[everyone, *states.T]
            return (right + rng.random(right.shape)).argmax(axis=1)[live]

        for live, _ in itertools.islice(play(simulator, expert), _SEQUENCE_STEPS):
            distance, right = (one[everyone, *states.T] for one in solution)
            returns = route_return(settings.rules, distance, self._gamma)
            running = np.isin(everyone, live) & (distance < np.inf)  # A slip may leave no way out.
            record.append((simulator.observe(), right, returns, running))
        return Sequences(*(np.stack(parts, axis=1) for parts in zip(*record, strict=True)))
