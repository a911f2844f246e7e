"""Costs learned from tracked people: ``python -m benchmarks.walks FOLDER [TRIAL...]``.

A trial from 0 to 4 holds out that fifth of each photo's routes. Any other holds out the photos
whose names begin with it.
The score is ``route_distance``, as a share of a straight line's.
"""

import sys
import time
from pathlib import Path

import numpy as np

from agents import Navigator
from agents.agent import Agent
from agents.costs.learning import fit_costs
from agents.costs.route_loss import route_distance
from agents.costs.tracks import Recording, clean, evenly, read_folder

FOLDS = 5


def part(recordings: list[Recording], trial: str, held_out: bool) -> list[Recording]:
    """One side of a trial's split."""
    parts = []
    for name, picture, routes in recordings:
        place_is_out = Path(name).name.startswith(trial)
        kept = {
            label: route
            for number, (label, route) in enumerate(routes.items())
            if (place_is_out or str(number % FOLDS) == trial) == held_out
        }
        parts += [(name, picture, kept)] * bool(kept)
    return parts


def distances(agent: Agent, recordings: list[Recording]) -> np.ndarray:
    """From each real route to the agent's, and to a straight line, in pixels. Shape (N, 2)."""
    found = []
    for _, picture, routes in recordings:
        navigator = Navigator(picture, agent)
        for real in routes.values():
            ends = real[[0, -1]].clip(0, np.array(navigator.blocked.shape) - 1)
            rivals = navigator.route(*map(tuple, ends)).cells, evenly(ends, 1)
            found.append([route_distance(rival, real) for rival in rivals])
    return np.array(found)


if __name__ == "__main__":
    recordings = read_folder(sys.argv[1])
    for seed, trial in enumerate(sys.argv[2:] or map(str, range(FOLDS))):
        began = time.perf_counter()
        agent = fit_costs(*clean(part(recordings, trial, held_out=False)), seed)
        seconds, found = (
            time.perf_counter() - began,
            distances(agent, part(recordings, trial, True)),
        )
        ours, straight = found.mean(axis=0)
        scores = f"{ours:.1f} pixels against {straight:.1f}, a share of {ours / straight:.2f}"
        print(f"{trial}: {len(found)} routes, {scores}; {seconds:.0f} s of training", flush=True)
