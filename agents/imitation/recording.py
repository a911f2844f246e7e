"""Recording the expert's routes as demonstrations."""

import itertools
from typing import Any

import numpy as np

from agents.imitation.demonstrations import MAX_UNPACKED_BYTES, Demonstrations
from agents.progress import progress_bar
from gridnav_env import checks
from gridnav_env.dynamics.movers import mover_planes
from gridnav_env.playing import play
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator, Tasks
from gridnav_env.solvers.through_time import first_moves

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
    """
    world = Settings.of(**settings)
    checks.whole("maps", maps, 1, min(10**7, MAX_UNPACKED_BYTES // int(np.prod(world.shape))))
    checks.whole("starts", starts, 1, 10**8 // (maps * sum(world.size)) + 1)
    kept = training_maps(maps, checks.number("held_out", held_out, 0, 1))
    rng = np.random.default_rng(checks.whole("seed", seed, 0))
    size = world.how_many(_CELLS_A_DRAW // starts, 1024)
    edges = sorted({*range(0, maps, size), kept, maps})
    parts = []
    for first, last in itertools.pairwise(
        progress_bar("recording", progress, len(edges), iterable=edges)
    ):
        split = "validation" if world.split == "train" and first >= kept else world.split
        simulator = Simulator(world.replace(split=split), last - first)
        simulator.seed(int(rng.integers(2**63)))
        simulator.deal_levels(first)
        simulator.reset()
        parts.append((simulator.maps, *_routes(simulator, starts, rng)))
    drawn, *routes = (np.concatenate(part) for part in zip(*parts, strict=True))
    index = np.arange(maps)
    held = (index >= kept) | (world.split != "train")
    return Demonstrations.recorded(world, drawn, held, index.repeat(starts), *routes)


def _routes(source: Simulator, starts: int, rng: np.random.Generator) -> list[np.ndarray]:
    """``_walk`` from several starts on each map."""
    settings = source.settings.replace(slip=0.0, max_steps=None)
    distance, optimal = source.expert()
    near = (distance > 0) & (distance < np.inf) & (distance <= (settings.max_distance or np.inf))
    near &= ~mover_planes(source.movers, settings.size).any(axis=1, keepdims=True)
    origins = source.episodes["start"].repeat(starts, axis=0)
    if settings.start is None:
        near[np.arange(len(near)), *source.episodes["start"].T] = True
        shuffled = [rng.permutation(np.flatnonzero(one)) for one in near]
        flat = np.concatenate([np.resize(one, starts) for one in shuffled])
        origins = np.stack(np.unravel_index(flat, near.shape[1:]), axis=1)
    walks = []
    for which in np.split(
        np.arange(len(origins)), range(checks.MAX_ENVS, len(origins), checks.MAX_ENVS)
    ):
        maps = which // starts
        walker = Simulator(
            settings, len(which), Tasks(source.maps[maps], origins[which], source.movers[maps])
        )
        walker.seed(int(source.episodes["seed"][maps[0]]))
        walks.append(_walk(walker, optimal, maps))
    return [np.concatenate(part) for part in zip(*walks, strict=True)]


def _walk(walker: Simulator, optimal: np.ndarray, maps: np.ndarray) -> list[np.ndarray]:
    """The episodes' lengths, and each step's state, action and movers, episode after episode."""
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
    return [walker.episodes["steps"], *(one[episodes.argsort(kind="stable")] for one in steps)]
