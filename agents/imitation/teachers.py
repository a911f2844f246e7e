"""Teachers, which give imitation its lessons. The same step always gives the same lesson."""

from collections.abc import Iterator

import numpy as np

from agents.imitation.demonstrations import Demonstrations
from agents.planners.base import Lesson, Schooling
from agents.policies.cache import without_agent
from gridnav_env.grid import GOAL
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.expert import solve

_SMALL = 16
_GROWTH = ((0.2, 8), (0.6, _SMALL))
"""Up to which share of the training the maps are cut down to which side."""
_FULL_BATCH_CELLS = 32 * 32
_LEAST_EPOCH_STEPS = 40


class ExpertTeacher:
    """Fresh maps of the training split, labelled with every optimal move."""

    def __init__(self, settings: Settings, schooling: Schooling, seed: int) -> None:
        self._settings = settings.replace(split="train")
        self._schooling, self._seed = schooling, seed
        self._simulators: dict[tuple[int | None, str], Simulator] = {}

    def _simulator(self, step: int, progress: float) -> Simulator:
        own, side, layout = self._settings, None, self._settings.layout
        if self._schooling.vary:
            layout = "mixed" if step % 2 else layout
            side = _SMALL if step % 2 or own.cells > _SMALL**2 else None
        elif self._schooling.grow and own.map is None and own.start is None and own.goal is None:
            side = next((side for until, side in _GROWTH if progress < until), None)
        if (side, layout) not in self._simulators:
            settings = own
            if side is not None and (self._schooling.vary or max(own.size) > side):
                size = side if self._schooling.vary else tuple(np.minimum(own.size, side).tolist())
                settings = own.replace(size=size, layout=layout, start=None, goal=None)
            maps = np.ceil(self._schooling.maps * min(1, _FULL_BATCH_CELLS / settings.cells))
            self._simulators[side, layout] = Simulator(settings, int(maps))
        return self._simulators[side, layout]

    def __call__(self, step: int, progress: float) -> Lesson:
        rng = np.random.default_rng([self._seed, step])
        simulator = self._simulator(step, progress)
        simulator.seed(int(rng.integers(2**63)))
        simulator.reset()
        distance, optimal = solve(simulator.planes, simulator.settings.rules)
        distance, optimal = distance.ravel(), optimal.reshape(distance.size, -1)
        (cells,) = np.nonzero((distance > 0) & (distance < np.inf))
        if self._schooling.cells is not None:
            cells = rng.choice(cells, self._schooling.cells * len(simulator.planes))
        maps, ends = without_agent(simulator.planes), np.flatnonzero(distance == 0)
        return Lesson(maps, cells, optimal[cells], distance[cells], ends)


class RecordedTeacher:
    """Demonstrations, a few maps at a time, in a new order each epoch.

    Attributes:
        epoch_steps: The lessons in one pass over the training maps.
    """

    def __init__(self, demonstrations: Demonstrations, schooling: Schooling, seed: int) -> None:
        self._data, self._seed = demonstrations, seed
        self._cells, self._remaining = demonstrations.cells, demonstrations.remaining()
        step_map = demonstrations.step_map
        self._order = np.argsort(step_map, kind="stable")
        self._bounds = np.searchsorted(step_map[self._order], range(len(demonstrations.maps) + 1))
        used = np.diff(self._bounds) > 0
        self._training = np.flatnonzero(used & ~demonstrations.held_out)
        self._held_out = np.flatnonzero(used & demonstrations.held_out)
        if not len(self._training):
            raise ValueError("every demonstration is held out; record some on the train split")
        # A net that runs once for each cell gets as many cells a step as from the expert.
        per_map = len(step_map) / used.sum()
        self._maps = schooling.maps * min(1, (schooling.cells or per_map) / per_map)
        # A small file is taken in smaller batches, so that its epochs still make many steps.
        batches = max(np.ceil(len(self._training) / self._maps), _LEAST_EPOCH_STEPS)
        self.epoch_steps = int(min(len(self._training), batches))

    def __call__(self, step: int, progress: float) -> Lesson:
        epoch, part = divmod(step, self.epoch_steps)
        shuffled = np.random.default_rng([self._seed, epoch]).permutation(self._training)
        return self._lesson(shuffled[part :: self.epoch_steps])

    def exam(self) -> Iterator[Lesson]:
        """The held-out maps."""
        size = max(1, int(self._maps))
        for first in range(0, len(self._held_out), size):
            yield self._lesson(self._held_out[first : first + size])

    def _lesson(self, chosen: np.ndarray) -> Lesson:
        data, area = self._data, self._data.maps[0, 0].size
        parts = [self._order[self._bounds[one] : self._bounds[one + 1]] for one in chosen]
        steps, slots = np.concatenate(parts), np.repeat(range(len(parts)), list(map(len, parts)))
        right = np.eye(data.moves, dtype=bool)[data.actions[steps]]
        cells = slots * area + self._cells[steps] % area
        maps = data.maps[chosen]
        return Lesson(maps, cells, right, self._remaining[steps], np.flatnonzero(maps[:, GOAL]))
