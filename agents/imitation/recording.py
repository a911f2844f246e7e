"""Recording the expert's routes as demonstrations."""

import itertools
from typing import Any

import numpy as np

from agents.imitation.demonstrations import MAX_UNPACKED_BYTES, Demonstrations
from agents.progress import progress_bar
from gridnav_env import checks
from gridnav_env.playing import play
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator, Tasks
from gridnav_env.solvers.expert import solve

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
    drawn, lengths, states, actions = (np.concatenate(part) for part in zip(*parts, strict=True))
    index, rules = np.arange(maps), (world.moves, world.corner_cutting, world.layout)
    routes = index.repeat(starts), lengths, states[:, 1:], actions
    held = (index >= kept) | (world.split != "train")
    poses = states[:, 0] if world.motion.poses > 1 else None
    return Demonstrations(drawn, held, *routes, *rules, poses, world.view_radius, world.hide_goal)


def _routes(source: Simulator, starts: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Walks from several starts on each map: the episodes' lengths, states and actions."""
    settings = source.settings.replace(slip=0.0, max_steps=None)
    distance, optimal = solve(source.maps, settings.rules)
    near = (distance > 0) & (distance < np.inf) & (distance <= (settings.max_distance or np.inf))
    origins = source.episodes["start"].repeat(starts, axis=0)
    if settings.start is None:
        shuffled = [rng.permutation(np.flatnonzero(one)) for one in near]
        flat = np.concatenate([np.resize(one, starts) for one in shuffled])
        origins = np.stack(np.unravel_index(flat, near.shape[1:]), axis=1)
    walks = []
    for which in np.split(
        np.arange(len(origins)), range(checks.MAX_ENVS, len(origins), checks.MAX_ENVS)
    ):
        tasks = Tasks(source.maps[which // starts], origins[which])
        walks.append(_walk(Simulator(settings, len(which), tasks), optimal, which // starts))
    lengths, steps = (np.concatenate(part) for part in zip(*walks, strict=True))
    return lengths, steps[:, :3], steps[:, 3]


def _walk(
    walker: Simulator, optimal: np.ndarray, maps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The episodes' lengths, and each step's state and action (T, 4), episode after episode."""
    states = walker.episodes["state"]

    def expert(live: np.ndarray) -> np.ndarray:
        """Of equal actions it takes the first, so the same state always has the same label."""
        return optimal[maps[live], *states[live].T].argmax(axis=1)

    act = expert if walker.settings.is_static else walker.replanner_actions
    steps = np.vstack(
        [np.column_stack([live, states[live], taken]) for live, taken in play(walker, act)]
    )
    return walker.episodes["steps"], steps[steps[:, 0].argsort(kind="stable"), 1:]
