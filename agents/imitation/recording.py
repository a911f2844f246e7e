"""Recording the expert's routes as demonstrations."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from agents.imitation.demonstrations import MAX_UNPACKED_BYTES, Demonstrations, Routes
from agents.progress import progress_bar
from gridnav_env import checks
from gridnav_env.dynamics.movers import mover_planes
from gridnav_env.playing import play
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator, Tasks
from gridnav_env.solvers.through_time import first_moves
from gridnav_env.tasks.movers import CLEARANCE

_CELLS_A_DRAW = 2**20
"""Of all the episodes that are recorded side by side."""
_HELD_OUT = 0.2


def training_maps(maps: int, held_out: float = _HELD_OUT) -> int:
    """How many of some maps of demonstrations are trained on."""
    return max(1, maps - round(maps * held_out))


def expert_demonstrations(
    maps: int = 5000,
    starts: int = 7,
    held_out: float = _HELD_OUT,
    seed: int = 0,
    progress: bool = False,
    **settings: Any,
) -> Demonstrations:
    """The expert's routes. The defaults are the VIN paper's protocol.

    Args:
        maps: How many maps, each with one goal.
        starts: Routes on each map, from different cells where there are enough.
        held_out: The share of maps kept from training. They come from the validation split, so
            that none is a training map over again. With another ``split``, all are held out.
        seed: The same seed gives the same routes.
        progress: Whether to show a bar on stderr.
        **settings: The env's arguments. The routes do not slip. Under fog they are the replanner's.
            Under ``wander`` those that fail are left out.
    """
    world = Settings.of(**settings)
    checks.whole("maps", maps, 1, min(10**7, MAX_UNPACKED_BYTES // int(np.prod(world.shape))))
    checks.whole("starts", starts, 1, 10**8 // (maps * sum(world.size)) + 1)
    kept = training_maps(maps, checks.number("held_out", held_out, 0, 1))
    rng = np.random.default_rng(checks.whole("seed", seed, 0))
    size = world.how_many(_CELLS_A_DRAW // starts, 1024)
    edges = sorted({*range(0, maps, size), kept, maps})
    drawn, parts = [], []
    for first, last in itertools.pairwise(
        progress_bar("recording", progress, len(edges), iterable=edges)
    ):
        split = "validation" if world.split == "train" and first >= kept else world.split
        simulator = Simulator(world.replace(split=split), last - first)
        simulator.seed(int(rng.integers(2**63)))
        simulator.deal_levels(first)
        simulator.reset()
        drawn.append(simulator.maps)
        parts += [one._replace(maps=first + one.maps) for one in _routes(simulator, starts, rng)]
    routes = Routes(*(np.concatenate(part) for part in zip(*parts, strict=True)))
    held = (np.arange(maps) >= kept) | (world.split != "train")
    return Demonstrations.recorded(world, np.concatenate(drawn), held, routes)


def _routes(source: Simulator, starts: int, rng: np.random.Generator) -> Iterator[Routes]:
    """``_walk`` from several starts on each map."""
    settings = source.settings.replace(slip=0.0, max_steps=None)
    distance, optimal = source.expert()
    near = (distance > 0) & (distance < np.inf) & (distance <= (settings.max_distance or np.inf))
    if settings.movers:
        from scipy.ndimage import maximum_filter

        marks = mover_planes(source.movers, settings.size).any(axis=1, keepdims=True)
        near &= ~maximum_filter(marks, 2 * CLEARANCE + 1, axes=(2, 3))
    origins = source.episodes["start"].repeat(starts, axis=0)
    if settings.start is None:
        near[np.arange(len(near)), *source.episodes["start"].T] = True
        shuffled = [rng.permutation(np.flatnonzero(one)) for one in near]
        flat = np.concatenate([np.resize(one, starts) for one in shuffled])
        origins = np.stack(np.unravel_index(flat, near.shape[1:]), axis=1)
    for which in np.split(
        np.arange(len(origins)), range(checks.MAX_ENVS, len(origins), checks.MAX_ENVS)
    ):
        maps = which // starts
        walker = Simulator(
            settings, len(which), Tasks(source.maps[maps], origins[which], source.movers[maps])
        )
        walker.seed(int(source.episodes["seed"][maps[0]]))
        yield _walk(walker, optimal, maps)


def _walk(walker: Simulator, optimal: np.ndarray, maps: np.ndarray) -> Routes:
    """The episodes that arrive. Among movers that wander, not all do."""
    settings, states = walker.settings, walker.episodes["state"]

    def teacher(live: np.ndarray) -> np.ndarray:
        """Of equal actions it takes the first, so the same state always has the same label."""
        if settings.has_fog:
            return walker.replanner_actions(live)
        if settings.movers:
            return first_moves(walker.maps[live], walker.movers[live], settings.rules, states[live])
        return optimal[maps[live], *states[live].T].argmax(axis=1)

    moments = [
        (live, states[live], taken, walker.movers[live]) for live, taken in play(walker, teacher)
    ]
    episodes, *steps = (np.concatenate(part) for part in zip(*moments, strict=True))
    arrived, order = walker.episodes["success"], episodes.argsort(kind="stable")
    order = order[arrived[episodes[order]]]
    return Routes(maps[arrived], walker.episodes["steps"][arrived], *(one[order] for one in steps))
