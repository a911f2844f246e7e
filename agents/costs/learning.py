"""``learn_costs``: what makes some ways across a picture dearer than others, from routes on it."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from agents.costs.pictures import PictureCosts, clear_moves
from agents.costs.route_loss import Routes, route_loss
from agents.costs.tracks import Place, Recording, clean, evenly
from agents.progress import progress_bar
from agents.trainer import Trainer
from gridnav_env import checks
from gridnav_env.dynamics.motion import SIXTEEN

_CELLS_A_SIDE = 128
_CORRIDOR, _STRAYED, _FARTHEST = 1.0, 6.0, 24.0
"""In cells from a route: what counts as on it, where the margin is full, and the search's end."""
_ROUTES_A_STEP = 8
_NET_STEPS, _NET_RATE, _NET_MARGIN, _NET_DECAY = 600, 0.002, 0.1, 0.1
_MEMORY_STEPS, _MEMORY_RATE, _MEMORY_MARGIN, _MEMORY_DECAY = 40, 1.0, 0.2, 0.01
_BLUR, _TURN = 2.0, 3.0
"""How far a memory spreads from where it was earned: in cells, and in sixteenths of a turn."""


def learn_costs(
    pictures: Sequence[Any], routes: Sequence[Sequence[Any]], seed: int = 0, progress: bool = False
) -> PictureCosts:
    """Learns costs under which the given routes are the cheapest, for ``plan_route``.

    Args:
        pictures: Photos, plans or ROS maps, as files or as arrays (H, W, 3).
        routes: For each picture, a list of (T, 2) arrays of (row, col) in its pixels.
        seed: The same seed gives the same costs on one machine.
        progress: Whether to show a bar on stderr.
    """
    if isinstance(pictures, str) or len(pictures) != len(routes):
        raise ValueError("give a list of pictures, and a list of routes for each of them")
    recordings: list[Recording] = []
    for number, (picture, own) in enumerate(zip(pictures, routes, strict=True)):
        name = str(picture) if isinstance(picture, str | os.PathLike) else f"picture {number}"
        arrays = {str(index): np.asarray(route, float) for index, route in enumerate(own)}
        for label, array in arrays.items():
            if array.ndim != 2 or array.shape[1] != 2:
                raise ValueError(f"{name}: route {label} must have shape (T, 2); got {array.shape}")
        recordings.append((name, picture, arrays))
    return fit_costs(*clean(recordings), seed, progress)


def fit_costs(
    places: list[Place], drawn_walls: bool, seed: int, progress: bool = False
) -> PictureCosts:
    """The net learns what holds in any picture, and then a memory of each place the rest."""
    checks.whole("seed", seed, 0, 2**31 - 1)
    cell = max(1, round(np.median([max(one.grid.walls.shape) for one in places]) / _CELLS_A_SIDE))
    merged: dict[str, Place] = {}
    for place in places:
        same = merged.setdefault(PictureCosts.digest(place.grid), place._replace(routes=[]))
        same.routes.extend(place.routes)
    remembered = [
        [digest, *(-(-side // cell) for side in one.grid.walls.shape)]
        for digest, one in merged.items()
    ]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        learned = PictureCosts(cell, remembered, drawn_walls)
    scenes = [_Scene(learned, place) for place in merged.values()]
    with progress_bar("learning costs", progress) as bar:
        for _ in _net_trainer(learned, scenes, seed):
            bar.update(0.6 / _NET_STEPS)
        for number, (scene, memory) in enumerate(zip(scenes, learned.memories, strict=True)):
            memory.copy_(_remember(learned, scene, np.random.default_rng([seed, number])))
            bar.update(0.3999 / len(scenes))
    return learned.eval()


class _Scene:
    """A place in cells.

    Attributes:
        planes: As the net takes them.
        routes: Each one's cells (T, 2).
    """

    def __init__(self, learned: PictureCosts, place: Place) -> None:
        self.planes, cell = learned.encode(place.grid), learned.cell
        self.routes = [(evenly(route, cell / 2) + 0.5) // cell for route in place.routes]
        self.routes = [route.astype(int) for route in self.routes]
        # A cell with any wall in it blocks, so that thin walls hold, unless a route shows a way.
        blocked = self.planes[0, 0].numpy() > 0
        walked = np.zeros_like(blocked)
        walked[*np.concatenate(self.routes).T] = True
        partly_free = self.planes[0, 0].numpy() != 1
        blocked &= ~(walked | (ndimage.binary_dilation(walked) & partly_free))
        bits = clear_moves(blocked)[None, ..., None, None] >> np.arange(SIXTEEN.actions)
        self._open = torch.from_numpy(bits & 1 != 0)

    def _straying(self, route: np.ndarray) -> np.ndarray:
        off = np.ones(self.planes.shape[2:], bool)
        off[*route.T] = False
        distance = ndimage.distance_transform_edt(off)
        straying = ((distance - _CORRIDOR) / (_STRAYED - _CORRIDOR)).clip(0, 1)
        return np.where(distance <= _FARTHEST, straying, math.inf)

    def loss(
        self, log_factors: Tensor, rng: np.random.Generator, count: int, margin: float
    ) -> Tensor:
        """``route_loss`` on some of the routes."""
        chosen = [self.routes[index] for index in rng.permutation(len(self.routes))[:count]]
        starts, goals = (np.array([route[end] for route in chosen]) for end in (0, -1))
        straying = np.array([self._straying(route) for route in chosen])
        routes = Routes(
            np.zeros(len(chosen), int), np.pad(starts, ((0, 0), (1, 0))), goals, straying
        )
        costs = torch.where(self._open, PictureCosts.costs_of(log_factors), math.inf)
        return route_loss(costs, SIXTEEN, routes, margin)


def _net_trainer(learned: PictureCosts, scenes: list[_Scene], seed: int) -> Trainer:
    shares = np.array([len(scene.routes) for scene in scenes], float)

    def loss(step: int, _progress: float) -> Tensor:
        rng = np.random.default_rng([seed, step, 0])
        scene = scenes[rng.choice(len(scenes), p=shares / shares.sum())]
        # The picture is turned, but never mirrored, since people keep to one side.
        log_factors = learned.net(scene.planes, int(rng.integers(4)))
        restraint = _NET_DECAY * log_factors.square().mean()
        return scene.loss(log_factors, rng, _ROUTES_A_STEP, _NET_MARGIN) + restraint

    return Trainer(learned, [(list(learned.net.parameters()), 1.0)], loss, _NET_RATE, _NET_STEPS)


def _remember(learned: PictureCosts, scene: _Scene, rng: np.random.Generator) -> Tensor:
    """What must be added to the net's log factors at one place: the mean of a gradient descent.

    Each gradient is a route's own cells, less those of its rival. It is blurred, since the next
    person will walk near this one, and not in the same steps.
    """
    with torch.no_grad():
        general = learned.net(scene.planes)
    memory, total = torch.zeros_like(general), torch.zeros_like(general)
    for step in range(_MEMORY_STEPS):
        memory.requires_grad_()
        count = min(len(scene.routes), 4 * _ROUTES_A_STEP)
        loss = scene.loss(general + memory, rng, count, _MEMORY_MARGIN) * count
        (gradient,) = torch.autograd.grad(loss, memory)
        spread = ndimage.gaussian_filter(
            gradient[0].numpy(), (_TURN, _BLUR, _BLUR), mode=("wrap", "constant", "constant")
        )
        scale = _MEMORY_RATE * _TURN * _BLUR * 2 * math.pi
        memory = (1 - _MEMORY_DECAY) * memory.detach() - scale * torch.from_numpy(spread)
        total += memory * (step >= _MEMORY_STEPS // 2)
    return total[0] / (_MEMORY_STEPS - _MEMORY_STEPS // 2)
