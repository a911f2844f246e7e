"""Learning a demonstrator's taste in routes, such as a margin to keep or a side to keep to."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.costs.route_loss import Routes, route_distance, route_loss
from agents.imitation.demonstrations import Demonstrations
from agents.planners.converged import Converged
from agents.policies.cache import best_actions, plan_everywhere
from gridnav_env.dynamics.rules import open_moves_everywhere
from gridnav_env.grid import GOAL, locate
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator, Tasks
from gridnav_env.solvers.expert import TIE, shortest_all

_DETOURING_SHARE = 0.02
_CELLS_A_STEP, _SAMPLE = 32 * 24 * 24, 300
_MARGIN = 0.1
"""At first. It fades, since among equally good routes it would only distort the costs."""
_WEIGHT_DECAY = 5e-5
"""Small weights carry over best to maps unlike the demonstrator's."""


class Following(NamedTuple):
    """How closely an agent follows held-out demonstrations, and the same without what it learned.

    Attributes:
        distance: From its own route to the demonstrated one, in cells, by ``route_distance``.
        excess: How much more the demonstrated route costs it than its own, as a share.
        plain_distance: The first, for a shortest path.
        plain_excess: The second, for a shortest path.
    """

    distance: float
    excess: float
    plain_distance: float
    plain_excess: float

    @property
    def learned(self) -> bool:
        """Whether its costs explain most of the detours, and bring its routes nearer."""
        return self.excess < self.plain_excess / 2 and self.distance < self.plain_distance

    def __str__(self) -> str:
        verdict = "Learned" if self.learned else "Has NOT learned"
        return (
            f"{verdict} the demonstrator's taste: its routes lie {self.distance:.2f} cells from "
            f"held-out ones (shortest paths {self.plain_distance:.2f}), which cost it "
            f"{self.excess:.1%} more than its own ({self.plain_excess:.1%} by length)."
        )


class _Episodes:
    """The demonstrations, an episode at a time."""

    def __init__(self, data: Demonstrations, settings: Settings) -> None:
        self.data = data
        self.settings = settings.replace(
            map=np.zeros(data.maps.shape[2:]), slip=0, view_radius=None
        )
        ends = np.cumsum(data.episode_length)
        states = np.column_stack([data.step_poses, data.positions]).astype(np.int64)
        self.starts = states[ends - data.episode_length]
        onward = data.positions + data.motion.offset[data.step_poses, data.actions]
        self.goals = onward[ends - 1].clip(0, np.array(data.maps.shape[2:]) - 1)
        parts = zip(np.split(data.positions, ends[:-1]), self.goals, strict=True)
        self.cells = [np.vstack([positions, goal]) for positions, goal in parts]
        self.walked = data.remaining(settings.lengths)[ends - data.episode_length]
        self.held_out = data.held_out[data.episode_map]

    def sample(self, among: np.ndarray) -> list[np.ndarray]:
        """Some of the episodes that arrived, in batches."""
        goals = locate(self.data.maps[:, GOAL])[self.data.episode_map]
        (chosen,) = np.nonzero(
            among & ~np.isnan(self.walked) & (self.starts[:, 1:] != goals).any(1)
        )
        chosen = chosen[:: len(chosen) // self.settings.how_many(2**22, _SAMPLE, least=4) + 1]
        size = self.settings.how_many(_CELLS_A_STEP * 2, 64)
        return [chosen[first : first + size] for first in range(0, len(chosen), size)]

    def simulator(self, chosen: np.ndarray) -> Simulator:
        tasks = Tasks(self.data.maps[self.data.episode_map[chosen]], self.starts[chosen])
        return Simulator(self.settings, len(chosen), tasks)

    def routes(self, chosen: np.ndarray) -> tuple[np.ndarray, Routes]:
        """The maps of some episodes, and those as ``Routes``."""
        maps, which = np.unique(self.data.episode_map[chosen], return_inverse=True)
        straying = np.ones((len(chosen), *self.settings.size))
        for marks, episode in zip(straying, chosen, strict=True):
            marks[*self.cells[episode].T] = 0
        return self.data.maps[maps], Routes(
            which, self.starts[chosen], self.goals[chosen], straying
        )


def shows_taste(data: Demonstrations, settings: Settings) -> bool:
    """Whether the demonstrator takes detours, and so has more to teach than shortest paths."""
    episodes, detours = _Episodes(data, settings), []
    for chosen in episodes.sample(~episodes.held_out):
        tasks = episodes.simulator(chosen)
        lengths, _ = shortest_all(tasks.maps, tasks.settings.rules, tasks.episodes)
        detours += list(episodes.walked[chosen] > lengths + 100 * TIE)
    return bool(detours) and np.mean(detours) > _DETOURING_SHARE


class TasteObjective:
    """Teaches a converged planner's context net, from whole routes."""

    rate = 0.008

    def __init__(
        self, planner: Converged, settings: Settings, data: Demonstrations, seed: int
    ) -> None:
        assert planner.context_net is not None
        self._planner, self._context = planner, planner.context_net
        self._episodes, self._seed = _Episodes(data, settings), seed
        self._training = np.flatnonzero(~self._episodes.held_out)

    def _loss(self, chosen: np.ndarray, margin: float, turns: int = 0) -> Tensor:
        (maps, routes), planner = self._episodes.routes(chosen), self._planner
        settings = self._episodes.settings
        factors = self._context.factors(planner.on_device(maps), turns)
        costs = planner.floats(settings.lengths) * factors
        allowed = planner.on_device(open_moves_everywhere(maps, settings.rules))
        return route_loss(torch.where(allowed, costs, math.inf), settings.motion, routes, margin)

    def __call__(self, step: int, progress: float) -> Tensor:
        count = self._episodes.settings.how_many(_CELLS_A_STEP, 64, least=2)
        chosen = np.random.default_rng([self._seed, step]).choice(self._training, count)
        weights = (one for one in self._context.parameters() if one.ndim > 1)
        decay = _WEIGHT_DECAY * sum(one.square().sum() for one in weights)
        return self._loss(chosen, _MARGIN * max(0.0, 1 - progress / 0.8), step % 4) + decay

    @torch.no_grad()
    def finish(self) -> Following | None:
        """Judges the taste on held-out routes, and drops one that is worse than none."""
        batches = self._episodes.sample(self._episodes.held_out)
        if not batches:
            return None
        context, weights = self._context, [len(chosen) for chosen in batches]

        def judge() -> tuple[float, float]:
            gaps = [gap for chosen in batches for gap in self._gaps(chosen)]
            losses = [self._loss(chosen, 0).item() for chosen in batches]
            return float(np.mean(gaps)), math.expm1(np.average(losses, weights=weights))

        learned, own = {name: one.clone() for name, one in context.state_dict().items()}, judge()
        context.forget()
        plain = judge()
        if own[0] >= plain[0]:
            return Following(*plain, *plain)
        context.load_state_dict(learned)
        return Following(*own, *plain)

    def _gaps(self, chosen: np.ndarray) -> list[float]:
        tasks = self._episodes.simulator(chosen)
        tables, gaps = best_actions(plan_everywhere(self._planner, tasks.maps)), []
        for table, episode in zip(tables, chosen, strict=True):
            walker = self._episodes.simulator(episode[None])
            walker.episodes["limit"] = table.size
            gaps.append(
                route_distance(walker.follow(table[None])[:, 1:], self._episodes.cells[episode])
            )
        return gaps
