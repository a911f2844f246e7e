"""``learn_costs``: what makes some ways across a picture dearer than others, from routes on it."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from agents.costs.pictures import PictureCosts
from agents.costs.places import Place, Recording, clean
from agents.costs.scenes import Scene, cell_for
from agents.costs.tilings import View
from agents.progress import progress_bar
from agents.trainer import Trainer
from gridnav_env import checks

_ROUTES_A_STEP = 8
_SIGHT = 10
"""How far the net sees a wall, in cells."""
_NET_STEPS, _NET_RATE, _NET_MARGIN, _NET_DECAY = 600, 0.002, 0.1, 0.1
_MEMORY_STEPS, _MEMORY_RATE, _MEMORY_MARGIN, _MEMORY_DECAY = 40, 0.7, 0.2, 0.01
_TRODDEN = 0.5
"""What a memory takes off the log cost of well-used ground, before any gradient."""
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
        arrays = {f"{name}: route {at}": np.asarray(one, float) for at, one in enumerate(own)}
        for label, array in arrays.items():
            if array.ndim != 2 or array.shape[1] != 2:
                raise ValueError(f"{label} must have shape (T, 2); got {array.shape}")
        recordings.append(Recording(name, picture, arrays))
    return fit_costs(*clean(recordings), seed, progress)


def fit_costs(
    places: list[Place], drawn_walls: bool, seed: int, progress: bool = False
) -> PictureCosts:
    """The net learns what holds in any picture, and then a memory of each place the rest."""
    checks.whole("seed", seed, 0, 2**31 - 1)
    merged = _merged(places)
    views = [View.of(Path(one.name).name, one.grid, cell_for(one)) for one in merged.values()]
    scenes = [Scene(one, view.cell) for one, view in zip(merged.values(), views, strict=True)]
    remembered = [[digest, *one.look.shape[:2]] for digest, one in zip(merged, scenes, strict=True)]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        cell = round(np.median([view.cell for view in views]))
        learned = PictureCosts(cell, remembered, drawn_walls, views)
    for look, scene in zip(learned.looks, scenes, strict=True):
        look.copy_(torch.from_numpy(scene.look))
    with progress_bar("learning costs", progress) as bar:
        for _ in _net_trainer(learned, scenes, seed):
            bar.update(0.9999 / _NET_STEPS)
    remember(learned.eval(), places, seed, progress)
    return learned


def remember(learned: PictureCosts, places: list[Place], seed: int, progress: bool = False) -> None:
    """Makes the memories of some of its places anew, from these routes."""
    merged, digests = _merged(places), [digest for digest, *_ in learned.places]
    with progress_bar("remembering places", progress) as bar:
        for digest, place in merged.items():
            number = digests.index(digest)
            scene = Scene(place, learned.views[number].cell)
            memory = _memory(learned, scene, np.random.default_rng([seed, number]))
            learned.memories[number].copy_(memory)
            bar.update(0.9999 / len(merged))


def _merged(places: list[Place]) -> dict[str, Place]:
    """One place for each picture, by its digest."""
    merged: dict[str, Place] = {}
    for place in places:
        same = merged.setdefault(PictureCosts.digest(place.grid), place._replace(routes=[]))
        same.routes.extend(place.routes)
    return merged


def _net_trainer(learned: PictureCosts, scenes: list[Scene], seed: int) -> Trainer:
    shares = np.array([len(scene.points) for scene in scenes], float)

    def loss(step: int, _progress: float) -> Tensor:
        rng = np.random.default_rng([seed, step, 0])
        scene = scenes[rng.choice(len(scenes), p=shares / shares.sum())]
        sample = scene.sample(rng, _ROUTES_A_STEP)
        # The picture is turned, but never mirrored, since people keep to one side.
        turns = int(rng.integers(4))
        # The net takes the edge of its planes for a wall, so it is shown more than the window.
        rows, cols = sample.window
        top, left = max(0, rows.start - _SIGHT), max(0, cols.start - _SIGHT)
        planes = scene.planes[..., top : rows.stop + _SIGHT, left : cols.stop + _SIGHT]
        within = (
            slice(rows.start - top, rows.stop - top),
            slice(cols.start - left, cols.stop - left),
        )
        log_factors = learned.general(planes, scene.is_drawn, turns)[..., *within]
        restraint = _NET_DECAY * log_factors.square().mean()
        return sample.loss(log_factors, _NET_MARGIN) + restraint

    return Trainer(learned, [(list(learned.net.parameters()), 1.0)], loss, _NET_RATE, _NET_STEPS)


def _memory(learned: PictureCosts, scene: Scene, rng: np.random.Generator) -> Tensor:
    """What must be added to the net's log factors at one place: the mean of a gradient descent.

    Each gradient is a route's own cells, less those of its rival. It is blurred, since the next
    person will walk near this one, and not in the same steps.
    """
    with torch.no_grad():
        general = learned.general(scene.planes, scene.is_drawn)[0]
    # Nothing speaks for ground where no one went, so it begins dearer than where anyone did.
    near = ndimage.gaussian_filter(scene.passes(), _BLUR) * _BLUR * math.sqrt(2 * math.pi)
    trodden = _TRODDEN * torch.from_numpy(np.expm1(-near))
    general += trodden
    memory, total = torch.zeros_like(general), torch.zeros_like(general)
    steps = _MEMORY_STEPS * scene.windows
    for step in range(steps):
        sample = scene.sample(rng, 4 * _ROUTES_A_STEP)
        seen = memory[:, *sample.window]
        log_factors = (general[:, *sample.window] + seen).requires_grad_()
        loss = sample.loss(log_factors[None], _MEMORY_MARGIN) * len(sample.stretches)
        (gradient,) = torch.autograd.grad(loss, log_factors)
        spread = ndimage.gaussian_filter(
            gradient.numpy(), (_TURN, _BLUR, _BLUR), mode=("wrap", "constant", "constant")
        )
        scale = _MEMORY_RATE * _TURN * _BLUR * 2 * math.pi
        seen -= _MEMORY_DECAY * seen + scale * torch.from_numpy(spread)
        if step >= steps // 2:
            total += memory
    return trodden + total / (steps - steps // 2)
