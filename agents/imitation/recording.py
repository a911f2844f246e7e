"""Recording the expert's routes as demonstrations."""

import itertools
from typing import Any

import numpy as np
from tqdm import tqdm

from agents.imitation.demonstrations import MAX_UNPACKED_BYTES, Demonstrations
from agents.policies.cache import without_agent
from gridnav_env import checks
from gridnav_env.grid import AGENT
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.expert import solve

_BATCH_CELLS = 2**20


def expert_demonstrations(
    maps: int = 5000,
    starts: int = 7,
    held_out: float = 0.2,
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
        **settings: The env's arguments. The expert's routes do not slip.
    """
    world = Settings.of(**settings)
    checks.whole("maps", maps, 1, min(10**7, MAX_UNPACKED_BYTES // int(np.prod(world.shape))))
    checks.whole("starts", starts, 1, 10**8 // (maps * sum(world.size)) + 1)
    kept = max(1, maps - round(maps * checks.number("held_out", held_out, 0, 1)))
    rng = np.random.default_rng(checks.whole("seed", seed, 0))
    size = world.how_many(_BATCH_CELLS // starts, 1024)
    edges = sorted({*range(0, maps, size), kept, maps})
    parts = []
    for first, last in itertools.pairwise(tqdm(edges, "recording", disable=not progress)):
        split = "validation" if world.split == "train" and first >= kept else world.split
        simulator = Simulator(world.replace(split=split), last - first)
        simulator.seed(int(rng.integers(2**63)))
        simulator.reset()
        parts.append((without_agent(simulator.planes), *_routes(simulator, starts, rng)))
    drawn, lengths, positions, actions = (np.concatenate(part) for part in zip(*parts, strict=True))
    index, rules = np.arange(maps), (world.moves, world.corner_cutting, world.layout)
    routes = index.repeat(starts), lengths, positions, actions
    held = (index >= kept) | (world.split != "train")
    return Demonstrations(drawn, held, *routes, *rules)


def _routes(source: Simulator, starts: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Walks from several starts on each map: the episodes' lengths, positions and actions."""
    settings = source.settings.replace(slip=0.0, max_steps=None)
    distance, optimal = solve(source.planes, settings.rules)
    near = (distance > 0) & (distance <= (settings.max_distance or settings.cells * 2))
    tasks = source.planes.repeat(starts, axis=0)
    if settings.start is None:
        shuffled = [rng.permutation(np.flatnonzero(one)) for one in near]
        cells = np.concatenate([np.resize(one, starts) for one in shuffled])
        tasks[:, AGENT] = 0
        tasks[np.arange(len(tasks)), AGENT, *np.divmod(cells, settings.size[1])] = 1
    lengths, positions, actions = [], [], []
    for first in range(0, len(tasks), checks.MAX_ENVS):
        batch = tasks[first : first + checks.MAX_ENVS]
        walker, record = Simulator(settings, len(batch), tasks=batch), []
        episodes, which = walker.episodes, (first + np.arange(len(batch))) // starts
        while not episodes["done"].all():
            # Of equal moves it takes the first, so the same cell always has the same label.
            taken = optimal[which, episodes["row"], episodes["col"]].argmax(axis=1)
            record.append(np.stack([episodes["row"], episodes["col"], taken], axis=1))
            walker.step(taken)
        steps = np.stack(record, axis=1)[np.arange(len(record)) < episodes["steps"][:, None]]
        lengths.append(episodes["steps"])
        positions.append(steps[:, :2])
        actions.append(steps[:, 2])
    return np.concatenate(lengths), np.concatenate(positions), np.concatenate(actions)
